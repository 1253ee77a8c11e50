"""Fit a flow to the draws, then to its own points in tails that the draws do not reach."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import chdtri

from validation.core.arrays import Array, strided
from validation.core.chains import autocorrelation_time
from validation.evidence.flow.base import Flow, Training, squared_norm
from validation.evidence.flow.search import fit_flow, refit_flow
from validation.evidence.integrand import Integrand

_ROUNDS = 4
_OUTERMOST = 1e-5  # the tail probability past which a point is not worth fitting
_NEGLIGIBLE_MASS = 2e-5


def fitting_and_held(draws: Array) -> tuple[Array, Array]:
    """The first three quarters of each chain, pooled, and the rest.

    One split, not two crossed ones: the held draws only correct the tails, and the two sides of
    the bridge stay independent.
    """
    cut = draws.shape[1] * 3 // 4
    return draws[:, :cut].reshape(-1, draws.shape[2]), draws[:, cut:]


def training_set(integrand: Integrand, draws: Array, budget: int) -> Training:
    """The draws that a flow is fitted to, with the density evaluated at some of them."""
    fit = fitting_and_held(draws)[0]
    d = draws.shape[2]
    source = fit[strided(len(fit), max(4000, 20 * d, min(400 * d, 2_000_000 // d)))]
    time = float(np.median(autocorrelation_time(draws)))
    effective = min(max(len(fit) / time, 10), len(source))
    return Training(source, effective, *_evaluated(integrand, source, budget))


def _evaluated(integrand: Integrand, fit: Array, budget: int) -> tuple[Array, Array, Array | None]:
    """As many draws as the budget allows, with the density, and the gradient if affordable."""
    d = fit.shape[1]
    cost, fewest = _scoring_cost(integrand, d), 2 * d + 20
    differentiate = fewest <= min(budget // 2 // cost, len(fit))
    affordable = max(budget // 4 // cost, fewest) if differentiate else budget // 8
    count = min(max(1000, 10 * d), affordable)
    points = fit[strided(len(fit), count)]
    values = integrand.at_draws(points)
    return points, values, integrand.scores(points, values) if differentiate else None


def _scoring_cost(integrand: Integrand, dimension: int) -> int:
    return 1 + (integrand.gradient_cost if integrand.has_gradient else dimension)


@dataclass(frozen=True)
class Fitted:
    """A flow, with as its ``loss`` the variance of the log weights over the ``training`` draws."""

    training: Training
    flow: Flow
    loss: float
    tails_fitted: bool = False

    @classmethod
    def to(cls, training: Training) -> Self:
        return cls(training, *fit_flow(training))

    def explored(self, integrand: Integrand, budget: int, rng: np.random.Generator) -> Self:
        """Refitted at points wider than itself, until they find no mass that it misses.

        A fit to gradients needs no posterior draws, only points. So it can follow a tail step by
        step, even down the neck of a funnel that the sampler never entered.
        """
        known, flow, d = self.training, self.flow, self.training.points.shape[1]
        if known.gradient is None or not integrand.has_gradient or self.loss > 1:
            return self
        count = min(budget // 2 // _scoring_cost(integrand, d), 2000, 40_000 // d)
        stop = integrand.evaluations + budget
        for done in range(min(_ROUNDS, 40 // d + 1)):
            if integrand.evaluations + count * _scoring_cost(integrand, d) > stop:
                break
            level = float(np.median(_log_weights(flow, self.training)))
            x, values, masses, missed = _pilot(integrand, flow, level, (count, d), rng)
            if done and missed < _NEGLIGIBLE_MASS:
                break
            gradient = integrand.gradient(x)
            kept = np.isfinite(gradient).all(axis=1)
            emphasis = np.sqrt(count * masses[kept]).clip(max=1)
            known = known.with_points(x[kept], values[kept], gradient[kept], emphasis)
            flow = refit_flow(known, flow)
        loss = float(_log_weights(flow, self.training).var())
        return replace(self, flow=flow, loss=loss, tails_fitted=known is not self.training)


def log_oversampling(size: Array, dimension: int, widths: Iterable[tuple[float, float]]) -> Array:
    """Log ratio of a mixture of (sd, share) to a standard normal, at squared norms ``size``."""
    logs = [
        size * (1 - sd**-2) / 2 + math.log(share) - dimension * math.log(sd) for sd, share in widths
    ]
    return np.logaddexp.reduce(logs, axis=0)


def _log_weights(flow: Flow, known: Training) -> Array:
    z, log_det = flow.forward(known.points)
    return known.log_density + log_det + squared_norm(z) / 2


def _pilot(
    integrand: Integrand, flow: Flow, level: float, shape: tuple[int, int], rng: np.random.Generator
) -> tuple[Array, Array, Array, float]:
    """Draw wide points, and keep those where the posterior is neither negligible nor remote.

    ``level`` is the typical log weight. Returns the points, their log densities, the share of the
    posterior that each stands for, and the share that lies where the flow is over three times too
    thin.
    """
    count, d = shape
    widths = np.linspace(1, 1 + 4 / math.sqrt(2 * d), 5)[1:]
    z = rng.normal(size=shape) * rng.choice(widths, (count, 1))
    with np.errstate(all="ignore"):
        x, log_det = flow.inverse(z)
        sane = np.isfinite(x.sum(axis=1) + log_det)
        x, size, values = x[sane], squared_norm(z[sane]), integrand.log_density(x[sane])
        excess = values + log_det[sane] + size / 2 - level
    useful = (excess > -4) & (excess < np.inf) & (size - 2 * excess < chdtri(d, _OUTERMOST))
    excess, size = excess[useful].clip(max=100), size[useful]
    masses = np.exp(excess - log_oversampling(size, d, [(sd, 1 / 4) for sd in widths])) / count
    return x[useful], values[useful], masses, float(masses @ (1 - 3 * np.exp(-excess)).clip(min=0))
