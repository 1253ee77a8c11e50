"""The contract of `Backend`: each clause holds for every framework, and catches a planted fault.

In every model, y[i] ~ Normal(mean[i], sd) with sd ~ HalfNormal(1). The means are shares with a
Dirichlet(2, 3, 4) prior; or in Bambi, which has no simplex, a line in a centred x.
"""

import copy
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import bambi
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

from validation import NumPyroModel, StanModel
from validation.backends.base import Backend
from validation.backends.frameworks import as_backend, as_refittable
from validation.backends.records import Part
from validation.core.errors import InputError

X, Y, ALPHA = np.array([-1.0, 0, 1]), np.array([0.1, 0.9, 0.4]), [2.0, 3.0, 4.0]
POINTS = np.random.default_rng(0).normal(size=(5, 3))


def in_pymc():
    with pm.Model(coords={"place": ["north", "mid", "south"]}) as model:
        sd, shares = pm.HalfNormal("sigma"), pm.Dirichlet("shares", ALPHA, dims="place")
        pm.Normal("y", shares, sd, observed=Y)
    return model


def in_numpyro():
    def model():
        sd = numpyro.sample("sigma", dist.HalfNormal())
        shares = numpyro.sample("shares", dist.Dirichlet(np.array(ALPHA)))
        numpyro.sample("y", dist.Normal(shares, sd), obs=Y)

    return NumPyroModel(model)


def in_stan():
    return StanModel(Path(__file__).parent / "stan/shares.stan", {"alpha": ALPHA, "y": Y})


def in_bambi():
    normal = bambi.Prior("Normal", mu=0, sigma=1)
    priors = {"sigma": bambi.Prior("HalfNormal", sigma=1), "Intercept": normal, "x": normal}
    return bambi.Model("y ~ x", pd.DataFrame({"x": X, "y": Y}), priors=priors)


class Means(NamedTuple):
    """Of constrained values: the means, two numbers that fix them, and those numbers' prior."""

    of: Callable
    free: Callable
    log_prior: Callable
    first_cdf: Callable


SHARES = Means(
    lambda v: v["shares"],
    lambda v: v["shares"][:, :2],
    lambda v: stats.dirichlet(ALPHA).logpdf(v["shares"].T),
    stats.beta(2, 7).cdf,
)
LINE = Means(
    lambda v: v["Intercept"][:, None] + v["x"][:, None] * X,
    lambda v: np.column_stack([v["Intercept"], v["x"]]),
    lambda v: stats.norm.logpdf([v["Intercept"], v["x"]]).sum(0),
    stats.norm.cdf,
)
CASES = {
    in_pymc: (SHARES, ["shares[north]", "shares[mid]", "shares[south]"]),
    in_numpyro: (SHARES, ["shares[0]", "shares[1]", "shares[2]"]),
    in_stan: (SHARES, ["shares[0]", "shares[1]", "shares[2]"]),
    in_bambi: (LINE, ["Intercept_centred", "x"]),
}


class Case(NamedTuple):
    model: object
    backend: Backend
    means: Means
    labels: list[str]


@pytest.fixture(scope="module", params=CASES)
def case(request):
    return Case(model := request.param(), as_backend(model), *CASES[request.param])


def differences(function, points=POINTS):
    steps = 1e-6 * np.eye(points.shape[1])
    return np.stack([function(points + h) - function(points - h) for h in steps], -1) / 2e-6


def rows_at(means, values, y=Y):
    return stats.norm.logpdf(y, means.of(values), values["sigma"][:, None])


def is_drawn_from(cdf, draws):
    return stats.kstest(np.ravel(draws), cdf).pvalue > 1e-5


def the_prior_is_a_density_of_the_points(backend, means):
    def free(points):
        values = backend.constrain(points)
        return np.column_stack([values["sigma"], means.free(values)])

    values = backend.constrain(POINTS)
    stated = stats.halfnorm.logpdf(values["sigma"]) + means.log_prior(values)
    jacobian = np.linalg.slogdet(differences(free))[1]
    assert backend.part(list(values), jacobian=False).log_density(POINTS) == pytest.approx(stated)
    assert backend.part(list(values)).log_density(POINTS) == pytest.approx(stated + jacobian)


def the_density_is_the_sum_of_its_terms(backend, means):
    values = backend.constrain(POINTS)
    total = backend.part(list(values)).log_density(POINTS) + rows_at(means, values).sum(1)
    assert backend.log_likelihood(POINTS) == pytest.approx(rows_at(means, values))
    assert backend.log_density(POINTS) == pytest.approx(total)
    assert backend.density.frameworks_own(POINTS) == pytest.approx(total)


def gradients_are_the_slopes(backend, means):
    prior = backend.part([parameter.name for parameter in backend.parameters])
    for each in (backend, prior):
        assert each.gradient(POINTS) == pytest.approx(differences(each.log_density), 1e-5, 1e-7)


def forward_draws_follow_the_density(backend, means):
    rng = np.random.default_rng(0)
    drawn = [backend.simulate(rng) for _ in range(300)]
    values = {name: np.array([each[name] for each in drawn]) for name in drawn[0]}
    assert is_drawn_from(stats.halfnorm.cdf, values["sigma"])
    assert is_drawn_from(means.first_cdf, means.free(values)[:, 0])
    assert is_drawn_from("norm", (values["y"] - means.of(values)) / values["sigma"][:, None])


def replicates_follow_the_likelihood(backend, means):
    rng, values = np.random.default_rng(0), backend.constrain(POINTS[:1])
    y = np.array([backend.replicate(POINTS[0], rng)["y"] for _ in range(100)])
    assert is_drawn_from("norm", (y - means.of(values)) / values["sigma"])


def unconstrain_inverts_constrain(backend, means):
    values = backend.constrain(POINTS)
    assert backend.unconstrain(values) == pytest.approx(POINTS)
    outside = backend.unconstrain(values | {"sigma": -values["sigma"]})
    assert not np.isfinite(outside[:, backend.columns_of(["sigma"])]).any()


def a_term_can_be_evaluated_at_other_data(backend, means):
    values, joined = backend.constrain(POINTS), np.hstack([POINTS, y := POINTS[::-1]])
    part, slopes = backend.over_data("y"), (means.of(values) - y) / values["sigma"][:, None] ** 2
    assert part.pointwise(joined) == pytest.approx(rows_at(means, values, y))
    assert part.gradient(joined) == pytest.approx(slopes)


def dropped_jacobian(sound):
    return {"part": lambda _, names, jacobian=True: sound.part(names, jacobian=False)}


def missing_constant(sound):
    density = replace(sound.density, at=lambda points: sound.log_density(points) + 0.001)
    return {"density": property(lambda _: density)}


def wrong_gradient(sound):
    density = replace(sound.density, gradient=lambda points: 1.001 * sound.gradient(points))
    return {"density": property(lambda _: density)}


def draws_of_another_law(sound):
    def draw(_, rng, point):
        drawn = sound.draw(rng, point)
        return drawn | {"y": drawn["y"] + rng.normal(0, 2, 3)}

    return {"draw": draw}


def clipped_inverse(sound):
    return {"unconstrain": lambda _, values: np.nan_to_num(sound.unconstrain(values))}


def data_held_fixed(sound):
    fixed = Part(lambda joined: sound.log_likelihood(joined[:, :3]), None)
    return {"data": lambda _: {"y": replace(sound.data()["y"], over_data=lambda: fixed)}}


FAULTS = {
    the_prior_is_a_density_of_the_points: dropped_jacobian,
    the_density_is_the_sum_of_its_terms: missing_constant,
    gradients_are_the_slopes: wrong_gradient,
    forward_draws_follow_the_density: draws_of_another_law,
    replicates_follow_the_likelihood: draws_of_another_law,
    unconstrain_inverts_constrain: clipped_inverse,
    a_term_can_be_evaluated_at_other_data: data_held_fixed,
}


@pytest.mark.slow
@pytest.mark.parametrize("clause", FAULTS)
def test_each_clause_holds_and_catches_its_fault(case, clause):
    clause(case.backend, case.means)
    faulty = copy.copy(case.backend)
    faulty.__class__ = type("Faulty", (type(faulty),), FAULTS[clause](case.backend))
    with pytest.raises(AssertionError):
        clause(faulty, case.means)


def test_parameters_terms_and_data(case):
    backend, terms = case.backend, {term.name: term for term in case.backend.inspect().terms}
    names = {parameter.name for parameter in backend.parameters}
    assert backend.labels == ["sigma", *case.labels]
    assert backend.columns_of(names).tolist() == [0, 1, 2]
    assert {name: (term.kind, term.parents, term.entries) for name, term in terms.items()} == {
        "y": ("observed", names, 3),
        **dict.fromkeys(names, ("parameter", set(), 1)),
    }
    np.testing.assert_equal(backend.observed(), {"y": Y})


def test_a_copy_takes_on_new_data_and_leaves_the_model_alone(case):
    if isinstance(case.model, StanModel):
        with pytest.raises(InputError, match="exact draws from the prior"):
            as_refittable(case.model, "nutpie")
        return
    refits, values = as_refittable(case.model, "nutpie"), case.backend.constrain(POINTS)
    for y in (Y + 1, 2 * Y):
        refits.load({"y": y})
        expected = rows_at(case.means, values, y).sum(1)
        assert refits.total_log_likelihood(values) == pytest.approx(expected)
        np.testing.assert_equal(refits.observed(), {"y": y})
    np.testing.assert_equal(case.backend.observed(), {"y": Y})


def test_only_a_model_has_a_back_end():
    with pytest.raises(InputError, match="expected a PyMC model"):
        as_backend(pm.Normal.dist())
