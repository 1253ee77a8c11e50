"""What any model promises, with or without a reference. Each function asserts one promise."""

from dataclasses import replace

import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

from analytic.ensemble import Drawn
from tests.catalogue import MEAN, data_for

DRAWS = 20_000
_BOUNDED = {"q", "slope_sd", "correlation", "cutpoints"}


def assert_mean(values, expected, size=np.inf):
    """`size` is the number of draws behind `expected`, if that is a Monte Carlo figure too."""
    error = values.std(0) * np.sqrt(1 / len(values) + 1 / size)
    assert (np.abs(values.mean(0) - expected) <= 5 * error + 1e-12).all()


def assert_evidence(posterior, expected, error=0.0):
    reference = posterior.reference
    assert not reference.doubts
    assert abs(reference.value - expected) < 4 * np.hypot(reference.error, error), (
        reference,
        expected,
    )


def bend(monkeypatch, owner, method, fault):
    """Plant a fault: pass what a method returns through it."""
    right = getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda *args, **named: fault(right(*args, **named)))


def _repeated(model, count):
    """A draw of the prior, with weights of a size that the catalogue's data suit."""
    truth = model.simulate(*data_for(model), seed=0)[0]
    if np.shape(truth.get("w")) == np.shape(MEAN):
        truth["w"] = np.array(MEAN)
    return {name: np.repeat(value[None], count, axis=0) for name, value in truth.items()}


def likelihood_of(model):
    """That of three rows under one draw, repeated, and responses for those rows."""
    X, y, _ = data = data_for(model)
    return model.given(*data).likelihood(_repeated(model, DRAWS), X[:3], [1.0, 4.0, 0.5]), y[:3]


def derivatives_are_of_the_log_density(likelihood, y):
    for j, step in enumerate(1e-5 * np.eye(likelihood.predictor.shape[-1])):
        up, down = (replace(likelihood, predictor=likelihood.predictor + s) for s in (step, -step))
        slope = (up.log_density(y) - down.log_density(y)) / 2e-5
        assert_allclose(likelihood.slope(y)[..., j], slope, rtol=1e-6, atol=1e-8)
        curvature = (up.slope(y) - down.slope(y)) / 2e-5
        assert_allclose(likelihood.curvature(y)[..., j], curvature, rtol=1e-6)


def draws_follow_the_cdf(likelihood, y):
    below = (likelihood.draw(np.random.default_rng(0)) <= y.reshape(3, -1)).sum(0)
    chance = likelihood.cdf(y)[0]
    assert (stats.binom.ppf(1e-6, DRAWS, chance) <= below).all()
    assert (below <= stats.binom.isf(1e-6, DRAWS, chance)).all()


def moments_are_of_the_draws(likelihood, y):
    draws = likelihood.draw(np.random.default_rng(0))
    mean, variance = likelihood.mean[0], likelihood.variance[0]
    assert (np.abs(draws.mean(0) - mean) <= 5 * np.sqrt(variance / DRAWS) + 5 / DRAWS).all()
    squares = (draws - mean) ** 2
    assert (np.abs(squares.mean(0) - variance) <= 5 * squares.std(0) / DRAWS**0.5 + 5 / DRAWS).all()


def density_adds_up_to_the_cdf(likelihood, y):
    """So it has its constants. Of several responses the CDF says only what each does alone."""
    if y.ndim > 1:
        return
    y, half = (y + 2, 0.5) if likelihood.discrete else (y, 1e-5)
    mass = (likelihood.cdf(y + half) - likelihood.cdf(y - half))[0, :, 0]
    assert_allclose(np.exp(likelihood.log_density(y)[0]), mass / (2 * half), rtol=1e-6, atol=1e-10)


OF_LIKELIHOODS = (
    derivatives_are_of_the_log_density,
    draws_follow_the_cdf,
    moments_are_of_the_draws,
    density_adds_up_to_the_cdf,
)


def prior_draws_follow_the_density(model):
    """By Stein's identity: x·d/dx of a log density has the mean −1, for each entry x off zero."""
    joint = model.given(*data_for(model))
    drawn = joint.draw_prior(DRAWS, np.random.default_rng(0))
    for name in drawn.keys() - _BOUNDED:
        values = drawn[name].reshape(DRAWS, -1)
        for step, entry in zip(1e-6 * np.eye(values.shape[1]), values.T, strict=True):
            up, down = (
                joint.log_prior(drawn | {name: (values * np.exp(s)).reshape(drawn[name].shape)})
                for s in (step, -step)
            )
            assert_mean((up - down) / 2e-6 + (entry != 0), 0)


def predictions_average_the_likelihood(model):
    """Given someone's draws, here of the prior with the weights held near the data."""
    X, y, _ = data = data_for(model)
    joint, rng = model.given(*data), np.random.default_rng(0)
    draws = joint.draw_prior(200, rng) | {
        "w": rng.normal(MEAN, 0.2, (200, 3))[:, -joint.factor.columns :]
    }
    predictive, each = Drawn(joint, draws).predict(X), joint.likelihood(draws, X)
    assert_allclose(predictive.mean, each.mean.mean(0)[:, 0])
    assert_allclose(np.exp(predictive.log_density(y)), np.exp(each.log_density(y)).mean(0))
    quantile = predictive.quantile(0.9)
    assert (each.cdf(quantile - 1e-6).mean(0) < 0.9).all()
    assert (each.cdf(quantile + 1e-6).mean(0) >= 0.9).all()


def twin_has_the_exact_density(model, twin_model=None):
    """At some points, the twin's log density is the exact one plus the log Jacobian between them.

    The points are far enough from zero to lie in a spike and slab's slab.
    """
    from validation.backends.pymc.density import ModelDensity
    from validation.data import Design
    from validation.fit.pairs import shipped_twin

    structure = model.given(*(data := data_for(model)))
    twin = ModelDensity(shipped_twin(twin_model or model, Design.from_arrays(*data)))
    rng, size = np.random.default_rng(0), twin.dimension

    def flat(points):
        values = twin.values(list(structure.supports), points)
        for name, support in structure.supports.items():
            if support == "covariance":
                values[name] = values[name][:, *np.tril_indices(values[name].shape[1])]
        return np.hstack([each.reshape(len(points), -1) for each in values.values()])

    points = rng.choice([-1, 1], (4, size)) * rng.uniform(1.2, 1.6, (4, size))
    steps = 1e-5 * np.eye(size)
    jacobians = [(flat(point + steps) - flat(point - steps)) / 2e-5 for point in points]
    exact = structure.log_joint(twin.values(list(structure.supports), points))
    assert_allclose(
        twin.log_density(points),
        exact + np.linalg.slogdet(jacobians).logabsdet,
        atol=1e-5,
        rtol=1e-9,
    )
