"""Models whose chains kept to one mode, and what messages call their parameters."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

from tests.validation.backends.fitting import right
from tests.validation.backends.test_meaning import enumerated
from validation.backends.evidence import estimate_evidence
from validation.evidence.premises import Claim


def from_grid(grid, heights, rng):
    return rng.choice(grid, (4, 1000), p=heights / heights.sum())


@pytest.mark.slow
def test_a_decay_that_takes_each_value_twice(rng):
    with pm.Model() as model:
        k = pm.Uniform("k", 0, 10)
        pm.Normal("y", k * pm.math.exp(-k), 0.01, observed=0.2)
    grid = np.linspace(0.01, 1, 100_000)
    draws = {"k": from_grid(grid, stats.norm.pdf(0.2, grid * np.exp(-grid), 0.01), rng)}
    evidence = right(model, 0.0013, draws, digits=4)
    assert evidence.unvisited == pytest.approx(1 - np.exp(-1.7414 - 0.0013), abs=0.002)
    assert any("at other values of 'k'" in warning for warning in evidence.warnings)
    (modes,) = (premise for premise in evidence.premises if premise.claim is Claim.MODES)
    assert "starts found 1 mode" in modes.how


@pytest.mark.slow
@pytest.mark.parametrize("drawable", [True, False])
def test_a_mean_that_is_nearly_even(drawable, rng):
    with pm.Model() as model:
        if drawable:
            m = pm.Normal("m", 0, 3)
        else:
            m = pm.CustomDist("m", logp=lambda value: pm.logp(pm.Normal.dist(0, 3), value))
        pm.Normal("y", m**2 + m**3 / 20, 0.5, observed=9.0)
    grid = np.linspace(0, 5, 100_000)
    heights = stats.norm.pdf(grid, 0, 3) * stats.norm.pdf(9, grid**2 + grid**3 / 20, 0.5)
    right(model, -3.5953, {"m": from_grid(grid, heights, rng)}, digits=4)


@pytest.mark.slow
def test_a_mixture_with_a_component_to_spare(rng):
    """Its means change places freely through the empty component, and must be folded even so."""
    y = np.array([-3.1, -2.4, -2.9, -3.5, 2.6, 3.3, 2.8, 3.4])
    with pm.Model() as model:
        weights = pm.Dirichlet("weights", np.ones(3))
        pm.NormalMixture("y", weights, pm.Normal("means", np.zeros(3), 3), 0.5, observed=y)
    evidence = right(model, *enumerated(y, np.zeros(3), rng), max_evaluations=40_000)
    assert any("6 relabellings" in warning for warning in evidence.warnings)


def test_chains_that_have_not_mixed_name_the_entry(rng):
    with pm.Model(coords={"site": ["north", "south"]}) as model:
        pm.Normal("level", [0, 1], dims="site")
    draws = rng.normal([0, 1], 0.6, (4, 500, 2))
    draws[..., 1] += np.array([-0.8, -0.8, 0.8, 0.8])[:, None]
    evidence = estimate_evidence(model, {"level": draws}, max_evaluations=4000)
    assert any("for 'level[south]'" in warning for warning in evidence.warnings)


@pytest.mark.slow
@pytest.mark.parametrize(("upper", "others"), [(True, 1), (False, 5)])
def test_bent_ridges_that_lie_side_by_side_are_both_counted(upper, others, rng):
    """They overlap in every coordinate, and no plane parts them."""

    def past_the_vertex(a, b, tanh=np.tanh):
        return tanh(a / 2) + tanh(b / 2) - 0.45

    with pm.Model() as model:
        a, b = pm.Normal("a", 0, 1.5), pm.Logistic("b", 0, 0.7)
        pm.StudentT("c", 8, mu=a / 2, sigma=1, shape=others)
        pm.Normal("y", 9 * past_the_vertex(a, b, pm.math.tanh) ** 2, 0.1, observed=1.1)
    a, b = np.ix_(*[np.linspace(-14, 14, 1401)] * 2)
    cells = 0.02**2 * stats.norm.pdf(a, 0, 1.5) * stats.logistic.pdf(b, 0, 0.7)
    cells *= stats.norm.pdf(1.1, 9 * past_the_vertex(a, b) ** 2, 0.1)
    missed = cells[(past_the_vertex(a, b) > 0) != upper].sum() / cells.sum()

    a, b = rng.normal(0, 1.5, 300_000), rng.logistic(0, 0.7, 300_000)
    side = past_the_vertex(a, b)
    kept = (rng.exponential(size=len(a)) > (9 * side**2 - 1.1) ** 2 / 0.02) & ((side > 0) == upper)
    a, b = (each[kept][:2000].reshape(4, -1) for each in (a, b))
    c = a[..., None] / 2 + rng.standard_t(8, (*a.shape, others))
    found = estimate_evidence(model, {"a": a, "b": b, "c": c})

    low, high = found.interval(1 - 1e-4)
    assert found.reliable
    assert low < np.log(cells.sum()) < high < low + 0.03
    assert found.unvisited == pytest.approx(missed, abs=0.02)


@pytest.mark.slow
def test_a_summit_made_of_rounding_is_no_mode(rng):
    """Far out in a beta regression's precision, log-gammas cancel to any height at all."""
    x = rng.normal(size=60)
    y = rng.beta(6 * np.exp(x / 2), 9 * np.exp(x / 2))
    with pm.Model() as model:
        size = pm.math.exp(pm.Normal("level", 2, 2) + pm.Normal("slope") * x)
        pm.Beta("y", 0.4 * size, 0.6 * size, observed=y)
    level, slope = (each.ravel() for each in np.mgrid[1:4.5:0.01, -1:2:0.01])
    sizes = np.exp(level[:, None] + slope[:, None] * x)
    joint = stats.beta.logpdf(y, 0.4 * sizes, 0.6 * sizes).sum(axis=1)
    joint += stats.norm.logpdf(level, 2, 2) + stats.norm.logpdf(slope)
    for seed in range(3):
        cells = rng.choice(len(joint), (4, 1000), p=special.softmax(joint))
        blur = rng.uniform(-0.005, 0.005, (2, 4, 1000))
        trace = {"level": level[cells] + blur[0], "slope": slope[cells] + blur[1]}
        found = estimate_evidence(model, trace, seed=seed, target_mcse=0.001)
        assert found.reliable
        assert abs(found.log_evidence - special.logsumexp(joint, b=1e-4)) < 4 * found.mcse < 0.004
