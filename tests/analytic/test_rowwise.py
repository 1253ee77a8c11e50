"""References for any likelihood, prior and groups, against dense grids of SciPy's densities."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import analytic
from analytic import Covariates, Grouping
from analytic.routes.rowwise.nest import Lattice
from analytic.routes.rowwise.outer import OuterLikelihood
from analytic.routes.rowwise.search import Search
from analytic.routes.rowwise.working import Normal
from tests.catalogue import name
from tests.contracts import assert_evidence, assert_mean

WIDE = {"precision": 0.25}


def ones(count, **more):
    return Covariates(np.ones((count, 1)), **more)


def grid(*axes):
    """Midpoints along each (low, high, count), which broadcast; and the log of a cell's volume."""
    steps = [(high - low) / count for low, high, count in axes]
    points = [a[0] + step * (np.arange(a[2]) + 0.5) for a, step in zip(axes, steps, strict=True)]
    return *np.meshgrid(*points, indexing="ij", sparse=True), np.log(steps).sum()


@pytest.mark.parametrize(
    ("model", "X", "y", "expected"),
    [
        (
            analytic.NegativeBinomialRegression(shape=(2, 1), **WIDE),
            ones(5),
            [0, 2, 7, 1, 12],
            -15.151807,
        ),
        (
            analytic.OrdinalRegression(cutpoint_sd=2),
            ones(12),
            np.repeat([1, 2, 3], [4, 3, 5]),
            -15.037837,
        ),
        (
            analytic.WeibullRegression(shape=(2, 2), **WIDE),
            ones(6, event=[1, 1, 1, 0, 0, 0]),
            [1, 2, 3, 5, 5, 5],
            -11.123750,
        ),
        (
            analytic.RobustRegression(df=4, noise_sd=1, **WIDE),
            ones(5),
            [0.1, -0.4, 0.6, 0.3, 9],
            -14.624559,
        ),
        (analytic.GammaRegression(shape=(2, 1), **WIDE), ones(3), [0.5, 1.2, 3.4], -6.185458),
        (
            analytic.BetaRegression(concentration=(2, 0.2), **WIDE),
            ones(4),
            [0.2, 0.5, 0.35, 0.8],
            -1.661459,
        ),
        (
            analytic.PoissonRegression(zero_inflation=(1, 1), **WIDE),
            ones(6),
            [0, 0, 0, 4, 6, 5],
            -12.636922,
        ),
        (
            analytic.LogisticRegression(slopes=analytic.QNorm(q=1, sd=0.5)),
            np.c_[[-1, 0, 1, 2]],
            [0, 1, 0, 1],
            -2.825603,
        ),
    ],
    ids=lambda value: name(value) if isinstance(value, analytic.Model) else "",
)
def test_small_cases(model, X, y, expected):
    assert_evidence(posterior := model.fit(X, y), expected)
    assert posterior.reference.error < 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("centred", [False, True])
def test_an_ordinal_level_that_never_occurs(centred):
    x, y = np.array([3.0, 4, 4, 5, 6, 7]), np.array([-1, -1, 1, -1, 1, 1])
    w, low, gap, volume = grid((-4, 5, 90), (-25, 30, 140), (0, 8, 200))
    under, over = (special.expit(cut[..., None] - w[..., None] * x) for cut in (low, low + gap))
    cuts = stats.norm(centred * w * x.mean(), 2)
    prior = stats.norm.logpdf(w) + np.log(2) + cuts.logpdf(low) + cuts.logpdf(low + gap)
    with np.errstate(divide="ignore"):
        joint = np.log(np.where(y < 0, under, 1 - over)).sum(-1) + prior
    model = analytic.OrdinalRegression(
        precision=1, cutpoint_sd=2, centred=centred, levels=[-1, 0, 1]
    )
    assert_evidence(model.fit(x[:, None], y), special.logsumexp(joint) + volume, 1e-4)


def test_every_row_censored():
    t = np.array([1.0, 2, 2, 5])
    w, log_shape, volume = grid((-8, 14, 440), (-8, 3, 110))
    survival = stats.weibull_min.logsf(t[:, None, None], np.exp(log_shape), scale=np.exp(w)).sum(0)
    prior = stats.norm.logpdf(w, 0, 2) + stats.gamma.logpdf(np.exp(log_shape), 2, scale=0.5)
    posterior = analytic.WeibullRegression(shape=(2, 2), **WIDE).fit(ones(4, event=0 * t), t)
    assert_evidence(posterior, special.logsumexp(survival + prior + log_shape) + volume)


@pytest.mark.parametrize("apart", [3, 8, 40])
def test_two_clusters_give_a_student_two_modes(apart):
    y = np.r_[np.linspace(-0.4, 0.4, 5), apart + np.linspace(-0.5, 0.5, 5)]
    w, log_sd, volume = grid((-20, 60, 1600), (-4, 2, 60))
    fit = stats.t.logpdf(y[:, None, None], 1, w, np.exp(log_sd)).sum(0)
    prior = stats.norm.logpdf(w, 0, 50) + stats.halfnorm.logpdf(np.exp(log_sd), scale=0.3) + log_sd
    posterior = analytic.RobustRegression(precision=50**-2, df=1, noise_sd=0.3).fit(ones(10), y)
    assert_evidence(posterior, special.logsumexp(fit + prior) + volume)


@pytest.mark.slow
def test_outliers_with_leverage_give_a_second_line():
    x = np.r_[np.linspace(-1, 1, 8), 6, 6.1, 6.2]
    y = np.r_[x[:8] + 0.1 * np.cos(9 * x[:8]), -6, -6.05, -6.1]
    a, b, log_sd, volume = grid((-4, 4, 200), (-2.5, 2.5, 250), (-4.5, 1.5, 30))
    fit = sum(stats.t.logpdf(v, 1, a + b * u, np.exp(log_sd)) for u, v in zip(x, y, strict=True))
    prior = stats.norm.logpdf(a, 0, 2) + stats.norm.logpdf(b, 0, 2) + log_sd
    joint = fit + prior + stats.halfnorm.logpdf(np.exp(log_sd))
    posterior = analytic.RobustRegression(df=1, noise_sd=1, **WIDE).fit(np.vander(x, 2, True), y)
    assert 0.01 < special.softmax(joint)[:, :125].sum() < 0.99
    assert_evidence(posterior, special.logsumexp(joint) + volume, 1e-4)


@pytest.mark.parametrize("slope", [4, 30])
def test_noise_may_explain_what_a_tight_prior_forbids(slope):
    x = np.linspace(-1, 1, 20)
    y = slope * x + 0.1 * np.cos(9 * x)
    log_sd = np.linspace(-4, 4, 161)[:, None]
    w = np.unique(np.r_[-3:3:0.002, slope - 1 : slope + 1 : 0.002, 3 : slope - 1 : 0.02])
    squares = ((y - w[:, None] * x) ** 2).sum(1)
    fit = -squares / np.exp(2 * log_sd) / 2 - 20 * (log_sd + np.log(2 * np.pi) / 2)
    prior = (
        stats.laplace.logpdf(w, 0, 0.1) + stats.halfnorm.logpdf(np.exp(log_sd), scale=20) + log_sd
    )
    model = analytic.Mixed(slopes=analytic.QNorm(q=1, sd=0.1 * 2**0.5), noise_sd=20)
    expected = special.logsumexp(fit + prior, b=0.05 * np.gradient(w))
    assert_evidence(model.fit(x[:, None], y), expected, 1e-4)


PRIORS = [
    analytic.QNorm(q=0.5, sd=0.7),
    analytic.QNorm(q=6, sd=0.3),
    analytic.StudentT(df=1, scale=0.2),
    analytic.Horseshoe(scale=0.3),
    analytic.SpikeAndSlab(inclusion=0.3, sd=0.6),
    analytic.Horseshoe(global_scale=0.3),
    analytic.R2D2(),
]


@pytest.mark.parametrize("prior", PRIORS, ids=name)
@pytest.mark.parametrize("separated", [False, True])
def test_a_prior_on_the_slopes_against_its_own_draws(prior, separated):
    """With so few rows, the mean likelihood of the prior's draws is precise."""
    X = np.column_stack([np.ones(8), [0, 0, 0, 0, 0, 1, 1, 1], [-1, 0, 1, 2, 0, 1, 2, 3]])
    y = np.array([0, 1, 0, 1, 0, 1, separated, 1])
    model = analytic.LogisticRegression(mean=0, precision=1, slopes=prior)
    w = model.given(X, y).draw_prior(400_000, np.random.default_rng(0))["w"]
    likelihood = special.expit((2 * y - 1) * (w @ X.T)).prod(1)
    error = likelihood.std() / likelihood.mean() / len(w) ** 0.5
    assert_evidence(posterior := model.fit(X, y), np.log(likelihood.mean()), error)
    size = likelihood.sum() ** 2 / (likelihood @ likelihood)
    large = np.average(np.abs(w) > 0.3, 0, likelihood)
    assert_mean(
        np.abs(posterior.draw(4000, 0)["w"]) > 0.3,
        large,
        min(size, posterior.reference.effective_size),
    )


@pytest.mark.slow
@pytest.mark.parametrize("apart", [0.1, 0.2])
def test_under_a_sharp_prior_either_of_two_collinear_slopes_may_be_the_one(apart):
    rng = np.random.default_rng(8)
    X = rng.normal(size=(60, 1)) + [0, apart] * rng.normal(size=(60, 1))
    y, prior = rng.poisson(np.exp(1 + X.mean(1))), stats.t(3, 0, 0.01)
    w = 0.005 * np.sinh(t := np.arange(-7, 7, 0.025))
    fit = [
        stats.poisson.logpmf(y, np.exp(1 + a * X[:, 0] + np.outer(w, X[:, 1]))).sum(1) for a in w
    ]
    masses = prior.logpdf(w) + np.log(0.005 * 0.025 * np.cosh(t))
    model = analytic.PoissonRegression(slopes=analytic.StudentT(df=3, scale=0.01))
    posterior = model.fit(Covariates(X, offset=np.ones(60)), y)
    assert_evidence(posterior, special.logsumexp(fit + masses + masses[:, None]), 1e-4)


@pytest.mark.slow
def test_complete_separation_leaves_a_cone_that_widens_without_end():
    X = np.random.default_rng(1).normal(size=(14, 2))
    size, log_tau = np.exp(np.arange(-22, 18, 0.1)), np.arange(-16, 12, 0.4)
    w = np.r_[-size, size]
    fit = np.prod([special.expit(np.sign(a) * (a * w[:, None] + b * w)) for a, b in X], axis=0)
    each = np.exp([analytic.Horseshoe(scale=np.exp(t)).log_prior(w) for t in log_tau]) * np.abs(w)
    shares = 0.4 / np.pi / np.cosh(log_tau - np.log(0.3))
    model = analytic.LogisticRegression(slopes=analytic.Horseshoe(global_scale=0.3))
    expected = np.log(0.01 * shares @ np.vecdot(each @ fit, each))
    assert_evidence(model.fit(X, X[:, 0] > 0), expected, 5e-4)


A, B = np.arange(12) // 2, np.arange(12) % 3
SLOPED = np.column_stack([np.ones(12), np.arange(12) % 2 - 0.3])
GROUPS = {
    "slopes": [Grouping.of(A, SLOPED)],
    "a slope alone": [Grouping.of(A, SLOPED[:, 1:])],
    "nested": [Grouping.of(A // 2, name="upper"), Grouping.of(A)],
    "crossed": [Grouping.of(B, name="other"), Grouping.of(A)],
    "crossed slopes": [Grouping.of(A), Grouping.of(B, SLOPED, name="other")],
}


@pytest.mark.slow
@pytest.mark.parametrize("groups", GROUPS)
def test_groups_of_counts_against_the_priors_own_draws(groups):
    y = np.array([0, 1, 0, 0, 2, 3, 1, 1, 0, 2, 1, 0])
    model, rows = (
        analytic.PoissonRegression(precision=4, group_sd=0.6),
        ones(12, groups=GROUPS[groups]),
    )
    drawn = (joint := model.given(rows, y)).draw_prior(200_000, np.random.default_rng(0))
    likelihood = stats.poisson.pmf(y, joint.likelihood(drawn, rows).mean[..., 0]).prod(1)
    error = likelihood.std() / likelihood.mean() / len(likelihood) ** 0.5
    assert_evidence(posterior := model.fit(rows, y), np.log(likelihood.mean()), error)
    size = min(
        likelihood.sum() ** 2 / (likelihood @ likelihood), posterior.reference.effective_size
    )
    for key, values in posterior.draw(4000, 0).items():
        for power in (1, 2):
            assert_mean(values**power, np.average(drawn[key] ** power, 0, likelihood), size / 2)


@given(seed=st.integers(0, 10**6), groups=st.sampled_from(list(GROUPS)))
def test_under_gaussian_noise_the_effects_integrate_to_the_dense_normal(seed, groups):
    rng, terms = np.random.default_rng(seed), GROUPS[groups]
    y, precision = rng.normal(size=12), rng.uniform(0.5, 2, 12)
    joint = analytic.Mixed(precision=1, group_sd=1, noise_sd=1).given(
        ones(12, groups=terms), y, precision
    )
    outer = OuterLikelihood(joint, joint.family)
    point = rng.normal(0, 0.5, outer.size)
    outer.anchor(point, Search(outer, Normal(np.zeros(1), np.eye(1))).working(point, y))
    outer.lattices = [Lattice(21, 3)] * len(outer.lattices)
    named, log_prior = outer.parameters(point[None])
    covariance = np.diag(named["noise_sd"] ** 2 / precision)
    for term, (root,) in zip(terms, joint.effects.roots(named), strict=True):
        covariance += (term.codes[:, None] == term.codes) * (term.Z @ root @ root.T @ term.Z.T)
    expected = stats.multivariate_normal(point[-1] + 0 * y, covariance).logpdf(y) + log_prior[0]
    scores = rng.normal(size=(2000 if outer.scores else 1, outer.scores))
    values = outer.log_density(np.c_[np.tile(point, (len(scores), 1)), scores])
    ratios = np.exp(values - stats.norm.logpdf(scores).sum(1) - expected)
    assert abs(ratios.mean() - 1) < 5 * ratios.std() / len(ratios) ** 0.5 + 1e-5


@pytest.mark.slow
@pytest.mark.parametrize("gap", [1.5, 4])
def test_a_pair_with_an_outlier_has_an_effect_with_two_modes(gap):
    """Modes that are 40 noise sds apart may be past the quadrature's reach, but never missed."""
    rng, labels = np.random.default_rng(0), np.arange(16) // 2
    y = rng.normal(0, 3, 8)[labels] + rng.normal(0, 0.1, 16) + gap * (np.arange(16) == 0)
    log_sd, log_noise, u, volume = grid((-0.5, 3, 24), (-5, 1, 40), (-12, 12, 6000))
    density = partial(stats.t.pdf, df=2, loc=u, scale=np.exp(log_noise))
    effect = stats.norm.pdf(u, 0, np.exp(log_sd))
    joint = sum(
        np.log((density(a) * density(b) * effect).sum(2) * 0.004) for a, b in y.reshape(-1, 2)
    )
    for logs, scale in ((log_sd[..., 0], 3), (log_noise[..., 0], 0.3)):
        joint += stats.halfnorm.logpdf(np.exp(logs), scale=scale) + logs
    model = analytic.RobustRegression(precision=1e12, df=2, noise_sd=0.3, group_sd=3)
    with suppress(*[analytic.NoReferenceError] * (gap == 4)):
        posterior = model.fit(ones(16, groups=[Grouping.of(labels)]), y)
        assert_evidence(posterior, special.logsumexp(joint) + volume - np.log(0.004), 1e-4)


@pytest.mark.slow
def test_equal_rows_are_pooled_and_their_order_is_nothing():
    rng = np.random.default_rng(0)
    x, labels, y = rng.integers(2, size=60), rng.integers(4, size=60), rng.poisson(1.5, 60)
    model, order = analytic.NegativeBinomialRegression(zero_inflation=(1, 3)), rng.permutation(60)
    rows = Covariates(np.vander(x, 2, True), groups=[Grouping.of(labels)])
    apart = replace(rows, offset=1e-9 * np.arange(60))[order]
    first, second = model.fit(rows, y), model.for_data(rows, y).fit(apart, y[order])
    assert_evidence(first, second.log_evidence, second.reference.error)


@pytest.mark.parametrize(
    ("model", "event", "y", "message"),
    [
        (analytic.WeibullRegression(), None, [1, -2, 3], "time cannot be negative, but row 2"),
        (analytic.WeibullRegression(), [1, 0, 2], [1, 2, 3], "event must be 0 or 1, but row 3"),
        (analytic.GammaRegression(), None, [1, 0, 3], "above 0, but row 2"),
        (analytic.GammaRegression(), [1, 0, 1], [1, 2, 3], "no censoring"),
        (analytic.Mixed(), [1, 0, 1], [1, 2, 3], "no censoring"),
        (analytic.ZellnerSiow(), [1, 0, 1], [1, 2, 3], "no censoring"),
        (analytic.BetaRegression(), None, [0.1, 0.5, 1], "between 0 and 1, but row 3"),
        (analytic.NegativeBinomialRegression(), None, [1, 0.5, 3], "whole number, but row 2"),
        (analytic.OrdinalRegression(), None, [1, 1.5, 3], "whole number.*row 2"),
        (analytic.OrdinalRegression(), None, [2, 2, 2], "state the levels"),
        (analytic.OrdinalRegression(), None, [1, 2, 99], "over 50 levels"),
        (analytic.OrdinalRegression(levels=[1, 2]), None, [1, 2, 3], "are 1, 2, but row 3"),
    ],
)
def test_refusals(model, event, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(ones(3, event=event), y)


def test_past_its_reach_there_is_no_reference():
    rows = ones(2000, groups=[Grouping.of(np.arange(2000) % k, name=str(k)) for k in (499, 503)])
    with pytest.raises(analytic.NoReferenceError, match="up to 400 effects"):
        analytic.PoissonRegression().fit(rows, np.arange(2000) % 3)
