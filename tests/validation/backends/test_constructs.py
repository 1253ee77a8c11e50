"""Without data the evidence is exactly 1, so any estimate away from 0 is a lost constant."""

import re

import numpy as np
import pymc as pm
import pytensor.sparse
import pytensor.tensor as pt
import pytest
from pymc.distributions import transforms
from pytensor.graph.op import Op
from scipy import sparse, stats

from tests.validation.backends.fitting import right
from validation import Evidence, estimate_evidence
from validation.backends.pymc.density import ModelDensity
from validation.core.errors import InputError

SIZE = (2, 1000)


def estimate(model, draws, expected=0.0):
    return right(model, expected, draws)


def lkj_correlations(rng, eta):
    """A Wishart matrix's correlations are LKJ."""
    matrices = stats.wishart(2 * eta + 2, np.eye(3)).rvs(SIZE, random_state=rng)
    sd = np.sqrt(np.einsum("...ii->...i", matrices))
    return matrices / sd[..., None] / sd[..., None, :]


@pytest.mark.slow
def test_constrained_parameters_need_no_correction(rng):
    with pm.Model() as model:
        top = pm.Gamma("top", 3, 1)
        pm.Uniform("under", 0, top)
        pm.Dirichlet("shares", [2.0, 3.0, 4.0])
        pm.ZeroSumNormal("contrast", shape=3)
        pm.TruncatedNormal("cut", 0, 1, lower=-1, upper=2)
        pm.NormalMixture("mixed", [0.5, 0.5], [-1.0, 1.0], 1)
    top, normal = rng.gamma(3, size=SIZE), rng.normal(size=(*SIZE, 3))
    draws = {
        "top": top,
        "under": rng.uniform(0, top),
        "shares": rng.dirichlet([2, 3, 4], SIZE),
        "contrast": normal - normal.mean(axis=-1, keepdims=True),
        "cut": stats.truncnorm(-1, 2).rvs(SIZE, random_state=rng),
        "mixed": rng.normal(rng.choice([-1, 1], SIZE)),
    }
    assert estimate(model, draws).warnings == ()


@pytest.mark.slow
def test_lkj_covariance(rng):
    with pm.Model() as model:
        pm.LKJCholeskyCov("chol", n=3, eta=2, sd_dist=pm.Gamma.dist(3, 1), compute_corr=False)
    root = rng.gamma(3, size=(*SIZE, 3, 1)) * np.linalg.cholesky(lkj_correlations(rng, 2))
    evidence = estimate(model, {"chol": root[..., *np.tril_indices(3)]})
    assert len(evidence.corrections) == len(evidence.warnings) <= 1


@pytest.mark.slow
def test_lkj_correlation(rng):
    with pm.Model() as model:
        corr = pm.LKJCorr("corr", n=3, eta=2)
    matrices = lkj_correlations(rng, 2)
    draws = (
        matrices[..., *np.triu_indices(3, 1)] if corr.ndim == 1 else np.linalg.cholesky(matrices)
    )
    estimate(model, {"corr": draws})


@pytest.mark.slow
def test_transforms_that_cut_the_prior_are_corrected(rng):
    with pm.Model() as model:
        centre = pm.Normal("centre")
        pm.Normal("sorted", centre, shape=3, transform=transforms.ordered, initval=[-1, 0, 1])
        pm.Normal("positive", transform=transforms.log, initval=1)
        pm.HalfNormal("chained", transform=transforms.log, initval=2)
        pm.Uniform("narrow", -2, 2, default_transform=transforms.Interval(-1, 1))
    centre = rng.normal(size=SIZE)
    draws = {
        "centre": centre,
        "sorted": np.sort(rng.normal(centre[..., None], size=(*SIZE, 3))),
        "positive": np.abs(rng.normal(size=SIZE)),
        "chained": stats.truncnorm(1, np.inf).rvs(SIZE, random_state=rng),
        "narrow": rng.uniform(-1, 1, SIZE),
    }
    evidence = estimate(model, draws)
    masses = [1 / 6, 1 / 2, 2 * stats.norm.sf(1), 1 / 2]
    assert [each.value for each in evidence.corrections] == pytest.approx(-np.log(masses))
    assert len(evidence.warnings) == 4


def test_an_angle_counts_one_turn_even_across_the_seam(rng):
    with pm.Model() as model:
        pm.VonMises("angle", [3.0, 0.0], [4.0, 0.3])
    estimate(model, {"angle": rng.vonmises([3, 0], [4, 0.3], (*SIZE, 2))})


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
def test_imputed_data_give_the_evidence_of_the_observed_entries(rng):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mean"), observed=np.array([1.0, np.nan]))
    mean = rng.normal(0.5, 0.5**0.5, SIZE)
    draws = {"mean": mean, "y_unobserved": rng.normal(mean)[..., None]}
    estimate(model, draws, stats.norm.logpdf(1, scale=2**0.5))


class BlackBox(Op):
    itypes = otypes = (pt.dscalar,)

    def perform(self, node, inputs, outputs):
        outputs[0][0] = np.asarray(2 * inputs[0])


def test_a_model_without_a_gradient(rng):
    with pm.Model() as model:
        pm.Normal("y", BlackBox()(pm.Normal("x")), observed=1.0)
    assert not ModelDensity(model).has_gradient
    estimate(model, {"x": rng.normal(0.4, 0.2**0.5, SIZE)}, stats.norm.logpdf(1, scale=5**0.5))


def normal_dist(size):
    return pm.Normal.dist(size=size)


def unlike_pair(size):
    return pm.Normal.dist([0.0, 2.0], [1.0, 0.5], size=size)


RING = np.roll(np.eye(4, dtype=int), 1, axis=0) + np.roll(np.eye(4, dtype=int), -1, axis=0)
ORDERED = {"transform": transforms.ordered, "initval": [0.0, 1.0]}
POSITIVE = {"transform": transforms.Ordered(positive=True), "initval": [1.0, 2.0, 3.0]}
UNKNOWN_MASS = {
    "lost constant": lambda: pm.CustomDist("x", logp=lambda value: -(value**2) / 2),
    "own logp": lambda: pm.CustomDist("x", dist=normal_dist, logp=lambda value: -(value**2)),
    "CAR": lambda: pm.CAR("x", np.zeros(4), RING, 0.6, 2.0),
    "CAR with parents": lambda: pm.CAR(
        "x", np.zeros(4), RING, pm.Beta("alpha", 3, 3), pm.Gamma("tau", 5, 5)
    ),
    "sparse CAR": lambda: pm.CAR("x", np.zeros(4), sparse.csr_matrix(RING * 1.0), 0.6, 2.0),
    "unlike and ordered": lambda: pm.Normal("x", [-1.0, 1.0], **ORDERED),
    "derived and ordered": lambda: pm.CustomDist("x", dist=unlike_pair, shape=2, **ORDERED),
    "positive and ordered": lambda: pm.Normal("x", shape=3, **POSITIVE),
    "cut below a parent": lambda: pm.Normal(
        "x", pm.Normal("z", 1), transform=transforms.log, initval=1
    ),
    "zero sum": lambda: pm.Normal("x", shape=3, transform=transforms.ZeroSumTransform([-1])),
}


@pytest.mark.slow
@pytest.mark.parametrize("construct", UNKNOWN_MASS)
def test_unknown_mass_is_measured(construct):
    with pm.Model() as model:
        UNKNOWN_MASS[construct]()
    (correction,) = right(model).corrections
    assert correction.variable == "x"


@pytest.mark.slow
def test_harmless_constructs_raise_no_warning():
    with pm.Model() as model:
        pm.CustomDist("derived", dist=normal_dist)
        pm.Gamma("soft", 2, 1, default_transform=transforms.log_exp_m1)
        pm.GaussianRandomWalk("walk", init_dist=pm.Normal.dist(), steps=3)
        pm.Censored("y", pm.Normal.dist(), lower=0, upper=None, observed=[0.0, 1.0])
    assert right(model, np.log(0.5 * stats.norm.pdf(1))).warnings == ()


ATOMS = {
    "Censored": lambda: pm.Censored("x", pm.Normal.dist(), lower=-1, upper=1),
    "clip": lambda: pm.CustomDist("x", dist=lambda size: pt.clip(normal_dist(size), -1, 1)),
    "maximum": lambda: pm.CustomDist("x", dist=lambda size: pt.maximum(normal_dist(size), 0)),
}


@pytest.mark.slow
@pytest.mark.parametrize("construct", ATOMS)
def test_a_latent_with_point_masses_is_never_reliable(construct, rng):
    with pm.Model() as model:
        ATOMS[construct]()
    try:
        evidence = estimate_evidence(model, {"x": rng.uniform(0, 1, SIZE)}, max_evaluations=2000)
    except InputError as error:  # where this PyMC has no density for it
        evidence = Evidence(0, reliable=False, warnings=(str(error),))
    assert not evidence.reliable
    assert re.search("point masses|no density", evidence.warnings[0])


def through_a_sparse_design(w):
    design = pytensor.sparse.as_sparse_variable(sparse.csr_matrix(np.eye(2)))
    return pytensor.sparse.structured_dot(design, w[:, None])[:, 0]


UNUSUAL_MEANS = {
    "sparse": through_a_sparse_design,
    "sparse dot": lambda w: pytensor.sparse.dot(sparse.csr_matrix(np.eye(2)), w),
    "ifelse": lambda w: pytensor.ifelse(w[0] > 0, w, (2 * w + 2) / 2 - 1),
    "fixed mask": lambda w: pt.concatenate([w, w])[np.array([True, False, False, True])],
    "moving mask": lambda w: w + 0 * w[w > 0].sum(),
}


@pytest.mark.slow
@pytest.mark.parametrize("operation", UNUSUAL_MEANS)
def test_operations_that_do_not_vectorise(operation, rng):
    y = np.array([1.0, -0.5])
    with pm.Model() as model:
        pm.Normal("y", UNUSUAL_MEANS[operation](pm.Normal("w", shape=2)), observed=y)
    draws = {"w": rng.normal(y / 2, 0.5**0.5, (*SIZE, 2))}
    estimate(model, draws, stats.norm.logpdf(y, scale=2**0.5).sum())


@pytest.mark.slow
def test_variables_with_named_dimensions():
    import pymc.dims as pmd

    y = np.array([1.0, -0.5, 0.3])
    with pm.Model(coords={"unit": list("abc")}) as model:
        pmd.HalfNormal("spare", dims="unit")
        pmd.ZeroSumNormal("contrast", core_dims="unit")
        effect = pmd.Normal("effect", dims="unit")
        pmd.Normal("y", effect, 1, observed=pmd.as_xtensor(y, dims=("unit",)))
    assert right(model, stats.norm.logpdf(y, scale=2**0.5).sum()).warnings == ()


def minibatch(**options):
    pm.Normal("y", pm.Normal("x"), observed=pm.Minibatch(np.arange(9.0), batch_size=3), **options)


REFUSED = [
    ("improper", lambda: pm.HalfFlat("x")),
    ("improper", lambda: pm.GaussianRandomWalk("x", init_dist=pm.Flat.dist(), steps=2)),
    ("no last value", lambda: pm.Normal("y", pm.Poisson("x", 3), observed=1.0)),
    ("full data", lambda: pm.Normal("y", pm.Normal("x"), observed=[1.0, 2.0], total_size=9)),
    ("full data", lambda: minibatch(total_size=9)),
    ("needs its transform", lambda: pm.Dirichlet("x", [1.0, 1.0], default_transform=None)),
    ("tied by", lambda: pm.Dirichlet("x", [2, 3, 4], observed=np.array([0.2, 0.3, np.nan]))),
    ("no free parameters", lambda: pm.Normal("y", observed=1.0)),
]


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
@pytest.mark.parametrize(("phrase", "build"), REFUSED)
def test_refusals(phrase, build):
    with pm.Model() as model:
        build()
    with pytest.raises(InputError, match=phrase):
        estimate_evidence(model, {})
