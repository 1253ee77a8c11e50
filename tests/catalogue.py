"""One example of every Bayesian model and of some mixes, with small data, for the contracts."""

from dataclasses import replace

import numpy as np
from scipy import special

import analytic

PRECISION = [[2.0, 0.3, 0.0], [0.3, 1.0, -0.2], [0.0, -0.2, 0.5]]
MEAN = [0.5, -1.0, 0.2]
MODELS = [
    analytic.KnownNoise(mean=MEAN, precision=PRECISION, noise_precision=3),
    analytic.NormalInverseGamma(mean=MEAN, precision=[2, 1, 0.5], noise_shape=2.5, noise_scale=1.5),
    analytic.SemiConjugate(mean=MEAN, precision=PRECISION, noise_shape=2.5, noise_scale=1.5),
    analytic.Hierarchical(weight_shape=2.5, weight_rate=1.5, noise_shape=3, noise_rate=2),
    analytic.GPrior(g=7),
    analytic.HyperG(a=3.5),
    analytic.ZellnerSiow(),
    analytic.MultiOutput(
        mean=MEAN, precision=PRECISION, noise_df=5, noise_scale=[[1, 0.3], [0.3, 2]]
    ),
    analytic.JointGaussian(mean=MEAN, mean_precision=0.7, df=6, scale=PRECISION),
]


def name(model):
    own = getattr(model, "__name__", type(model).__name__)
    return f"{own}+{name(slopes)}" if (slopes := getattr(model, "slopes", None)) else own


def data_for(model, rows=14, seed=0):
    """X, y and row precisions, the last being None for a model that takes none."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.ones(rows), rng.normal(1, 1, (rows, 2))])
    Y = X @ [[1, 0], [-0.7, 0.4], [0.3, 1]] + rng.normal(0, 0.6, (rows, 2))
    weights = None if isinstance(model, analytic.JointGaussian) else rng.uniform(0.5, 2, rows)
    if isinstance(model, analytic.Regression | analytic.JZS):
        return _with_covariates(model, X, Y[:, 0], weights, rng)
    return X, Y if isinstance(model, analytic.MultiOutput) else Y[:, 0], weights


def _with_covariates(model, X, y, weights, rng):
    """Three groups if the model has a prior for them, with a random slope if it has two."""
    labels, n = np.arange(len(X)) % 3, np.full(len(X), 4)
    if isinstance(model, analytic.JZS):
        return analytic.Covariates(X, groups=[analytic.Grouping.of(labels)]), y, None
    groups = (
        [analytic.Grouping.of(labels, X[:, : np.size(model.group_sd)])] if model.group_sd else []
    )
    rows = analytic.Covariates(X, groups=groups, offset=rng.normal(0, 0.3, len(X)))
    if isinstance(model, analytic.OrdinalRegression):
        return rows, np.digitize(y, [0, 0.5, 1.5]) - 1.0, None
    if isinstance(model, analytic.WeibullRegression):
        return replace(rows, event=1.0 * (np.arange(len(X)) % 4 < 3)), np.exp(y), None
    if isinstance(model, analytic.GammaRegression | analytic.BetaRegression):
        return rows, model.family.response(y), None
    if model.takes_labels:
        return replace(rows, trials=n), rng.binomial(n, special.expit(y)).astype(float), None
    return (
        (rows, rng.poisson(np.exp(y / 2)).astype(float), None)
        if model.discrete
        else (rows, y, weights)
    )


_SHARED = {"intercept_mean": 0.5, "intercept_precision": 0.3}
SHRINKAGE_MODELS = [
    analytic.QNorm(q=0.5, alpha=5, noise_shape=2.5, noise_scale=1.5, **_SHARED),
    analytic.StudentT(df=3, scale=0.7, noise_precision=3, **_SHARED),
    analytic.Horseshoe(scale=0.7, noise_precision=3, **_SHARED),
]
_NOISE = {"noise_shape": 2.5, "noise_scale": 1.5, **_SHARED}
UNKNOWN_SCALES = [
    analytic.Horseshoe(global_scale=0.7, **_NOISE),
    analytic.RegularisedHorseshoe(global_scale=0.7, slab_scale=0.5, slab_df=6, **_NOISE),
    analytic.R2D2(r2_mean=0.3, r2_precision=3, concentration=0.7, **_NOISE),
    analytic.QNorm(q=(0.7, 2), sd=(0.2, 2), **_NOISE),
    analytic.SpikeAndSlab(inclusion=0.3, sd=0.6, **_NOISE),
]
APPLIED = [
    analytic.LogisticRegression(mean=MEAN, precision=PRECISION),
    analytic.ProbitRegression(mean=0.3, precision=[2, 1, 3], centred=True),
    analytic.PoissonRegression(mean=0.2, precision=4, group_sd=0.4),
    analytic.Mixed(mean=MEAN, precision=PRECISION, group_sd=[0.6, 0.3], noise_sd=1),
    analytic.JZS(),
]
FAMILIES = [
    analytic.NegativeBinomialRegression(mean=0, precision=2, shape=(6, 2)),
    analytic.NegativeBinomialRegression(precision=2, shape=3, zero_inflation=(2, 5), group_sd=0.5),
    analytic.PoissonRegression(precision=2, zero_inflation=(2, 5)),
    analytic.OrdinalRegression(precision=2, cutpoint_sd=2, levels=[-1, 0, 1, 2]),
    analytic.OrdinalRegression(precision=2, cutpoint_sd=2, centred=True, group_sd=[0.6, 0.3]),
    analytic.WeibullRegression(mean=MEAN, precision=PRECISION, shape=(8, 4)),
    analytic.RobustRegression(mean=MEAN, precision=PRECISION, df=(40, 4), noise_sd=1),
    analytic.GammaRegression(precision=2, shape=(6, 2), group_sd=0.5),
    analytic.BetaRegression(precision=2, centred=True, concentration=(6, 0.5)),
]
_INTERCEPT = {"mean": 0.5, "precision": 2}
GAUSSIAN_MIXES = [
    analytic.Mixed(
        slopes=analytic.Horseshoe(global_scale=0.7), group_sd=0.5, noise_sd=1, **_INTERCEPT
    ),
    analytic.Mixed(slopes=analytic.R2D2(r2_mean=0.3), centred=True, noise_sd=1, **_INTERCEPT),
    analytic.Mixed(slopes=analytic.QNorm(q=(0.7, 2), sd=0.6), noise_sd=1, **_INTERCEPT),
]
OTHER_MIXES = [
    analytic.LogisticRegression(slopes=analytic.QNorm(q=1, sd=0.5), **_INTERCEPT),
    analytic.LogisticRegression(slopes=analytic.R2D2(), group_sd=[1, 0.5], **_INTERCEPT),
    analytic.ProbitRegression(slopes=analytic.StudentT(df=4, scale=1), centred=True, **_INTERCEPT),
    analytic.PoissonRegression(
        slopes=analytic.Horseshoe(global_scale=0.3), group_sd=1, **_INTERCEPT
    ),
    analytic.Mixed(slopes=analytic.SpikeAndSlab(inclusion=0.3, sd=2), noise_sd=1, **_INTERCEPT),
]
EVERY = [
    *MODELS,
    *SHRINKAGE_MODELS,
    *UNKNOWN_SCALES,
    *APPLIED,
    *FAMILIES,
    *GAUSSIAN_MIXES,
    *OTHER_MIXES,
]


def study(kind, seed=0):
    """One of `validation.checks.validate.simulated.STUDIES`: a model and its design."""
    return kind(np.random.default_rng(seed))
