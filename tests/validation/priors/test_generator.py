"""A function prior's draws are held to its `logp`."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

from validation import audit_prior
from validation.fit.audit.exchangeable import rank_tallies
from validation.fit.audit.prior import check_tallies
from validation.fit.prior_alone import PriorAlone


def custom(logp, random):
    return lambda terms: pm.CustomDist("w", logp=logp, random=random, shape=len(terms))


@pytest.mark.slow
def test_a_laplace_density_with_normal_draws_fails():
    prior = custom(lambda w: -abs(w) - np.log(2), lambda rng, size: rng.normal(size=size))
    checks = {check.name: check.verdict for check in audit_prior(prior, slopes=3).checks}
    assert checks == {"normalisation": "pass", "generator": "fail", "gradients": "pass"}


def judged(alone, draws, rng):
    points = alone.density.unconstrain({f"prior::{k}": v for k, v in draws.items()})
    pilot, points = np.split(points, [len(points) // 12])
    tallies = rank_tallies(alone.density, alone.found.terms, pilot, points, rng)
    return check_tallies("generator", tallies)


SIZE = 9000, 3


def under_a_heavy_scale(terms):
    return pm.Laplace("w", 0, pm.HalfCauchy("scale", 1), shape=3)


def two_modes(terms):
    return pm.NormalMixture("w", [0.3, 0.7], [-20, 20], 0.5, shape=3)


def correlated(terms):
    return pm.MvNormal("w", np.zeros(3), 0.3 + 0.7 * np.eye(3))


def scaled(rng, unit):
    scale = np.abs(rng.standard_cauchy(SIZE[0]))
    return {"scale": scale, "w": scale[:, None] * unit}


def signs(rng, share):
    return {"w": rng.normal(np.where(rng.random(SIZE) < share, -20, 20), 0.5)}


# A prior, right draws and wrong ones.
CASES = {
    "a shape under a parent, with its variance kept": (
        under_a_heavy_scale,
        lambda rng: scaled(rng, rng.laplace(size=SIZE)),
        lambda rng: scaled(rng, rng.normal(0, 2**0.5, SIZE)),
    ),
    "a tenth too wide in one entry": (
        lambda terms: pm.Normal("w", shape=3),
        lambda rng: {"w": rng.normal(size=SIZE)},
        lambda rng: {"w": rng.normal(0, [1, 1.1, 1], SIZE)},
    ),
    "tails, with the quartiles kept": (
        lambda terms: pm.StudentT("w", nu=5, shape=3),
        lambda rng: {"w": rng.standard_t(5, SIZE)},
        lambda rng: {"w": rng.normal(0, stats.t.ppf(0.75, 5) / stats.norm.ppf(0.75), SIZE)},
    ),
    "the weights of far modes": (two_modes, lambda r: signs(r, 0.3), lambda r: signs(r, 0.36)),
    "a lost correlation": (
        correlated,
        lambda rng: {"w": rng.multivariate_normal(np.zeros(3), 0.3 + 0.7 * np.eye(3), SIZE[0])},
        lambda rng: {"w": rng.normal(size=SIZE)},
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_wrong_draws_fail_and_right_ones_pass(case, rng):
    prior, right, wrong = CASES[case]
    alone = PriorAlone(prior, "abc")
    assert judged(alone, right(rng), rng).verdict == "pass"
    assert judged(alone, wrong(rng), rng).verdict == "fail"


@pytest.mark.slow
def test_the_z_scores_of_right_draws_are_standard_normal(rng):
    """The entries are independent, so each is a replicate."""
    alone = PriorAlone(lambda terms: pm.Laplace("w", 0, 1, shape=len(terms)), ["x"] * 150)
    found = judged(alone, {"w": rng.laplace(size=(1000, 150))}, rng).z_scores
    z = np.array([v for k, v in found.items() if "w[" in k and "outer 5/16" in k])
    assert len(z) == 150
    assert abs(z.mean()) < 4 / 150**0.5
    assert stats.chi2.ppf(1e-4, 150) < z @ z < stats.chi2.isf(1e-4, 150)
