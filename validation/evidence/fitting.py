"""Fit a flow to the draws, then to its own points in tails that the draws do not reach."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import chdtri

from validation.core.arrays import Array, strided
from validation.core.chains import autocorrelation_time
from validation.evidence.flow.base import Flow, Training, log_normal, squared_norm
from validation.evidence.flow.search import fit_flow, refit_flow
from validation.evidence.integrand import Integrand
from validation.evidence.tails import LARGEST, Tails, walked

_ROUNDS, _TRIAL_POINTS = 4, 300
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
    """A flow, with as its ``loss`` the variance of the log weights over the ``training`` draws.

    The search stopped if the loss fell to what was ``wanted``. ``tails`` are what
    was found past the draws by another route, if that was tried.
    """

    training: Training
    flow: Flow
    loss: float
    wanted: float = 0.0
    tails_fitted: bool = False
    tails: Tails | None = None

    @classmethod
    def to(cls, training: Training, wanted: float = 0.0) -> Self:
        return cls(training, *fit_flow(training, wanted), wanted)

    def scouted(
        self, integrand: Integrand, draws: Array, budget: int, rng: np.random.Generator
    ) -> Self:
        d = draws.shape[2]
        if self.training.gradient is None or not integrand.has_gradient or d > LARGEST:
            return self
        return replace(
            self, tails=walked(integrand, draws.reshape(-1, d), self._level(self.flow), budget, rng)
        )

    @property
    def out_of_reach(self) -> float:
        """Roughly, the share of the mass in the `tails` that the flow would not find."""
        return self._out_of_reach(self.flow)

    def explored(
        self, integrand: Integrand, budget: int, target: float, rng: np.random.Generator
    ) -> Self:
        """Refitted at points wider than itself, until they find no mass that it misses.

        A fit to gradients needs no posterior draws, only points. So it can follow a tail step by
        step, even down the neck of a funnel that the sampler never entered. With a ``target``
        error, it stops once what is left would hardly add to that.
        """
        known, flow, d = self.training, self.flow, self.training.points.shape[1]
        if known.gradient is None or not integrand.has_gradient or self.loss > 1:
            return self
        count = min(budget // 3 // _scoring_cost(integrand, d), 2000, 40_000 // d)
        stop, fits = integrand.evaluations + budget, [flow]
        for done in range(min(_ROUNDS, 40 // d + 1)):
            if integrand.evaluations + count * _scoring_cost(integrand, d) > stop:
                break
            x, values, masses, missed = _pilot(integrand, flow, self._level(flow), (count, d), rng)
            if done and missed + self._out_of_reach(flow) < max(_NEGLIGIBLE_MASS, target):
                break
            if self.tails and not done:
                shares = np.exp((self.tails.log_masses - self._level(flow)).clip(max=0))
                some = np.argsort(-shares)[: min(count // 2, np.sum(shares > _OUTERMOST / 100))]
                x = np.vstack([x, self.tails.points[some]])
                values = np.r_[values, self.tails.log_density[some]]
                masses = np.r_[masses, shares[some]]
            gradient = integrand.gradient(x)
            kept = np.isfinite(gradient).all(axis=1)
            emphasis = np.sqrt(count * masses[kept]).clip(max=1)
            known = known.with_points(x[kept], values[kept], gradient[kept], emphasis)
            fits.append(flow := refit_flow(known, flow, self.wanted))
        # A later fit can break down just past its points, where an earlier one held.
        z = rng.normal(size=(min(2 * count, _TRIAL_POINTS), d))
        lost = [self._out_of_reach(each) + self._astray(integrand, each, z) for each in fits]
        bar = 2 * min(lost) + _NEGLIGIBLE_MASS
        flow = [each for each, share in zip(fits, lost, strict=True) if share <= bar][-1]
        loss = float(_log_weights(flow, self.training.points, self.training.log_density).var())
        return replace(self, flow=flow, loss=loss, tails_fitted=flow is not self.flow)

    def _level(self, flow: Flow) -> float:
        """The typical log weight, which is near the log of the integral."""
        logs = _log_weights(flow, self.training.points, self.training.log_density)
        return float(np.median(logs))

    def _astray(self, integrand: Integrand, flow: Flow, z: Array) -> float:
        """The share of these points that a flow throws to where the density is all but zero."""
        with np.errstate(all="ignore"):
            x, log_det = flow.inverse(z)
            sane = np.isfinite(x.sum(axis=1) + log_det)
            logs = integrand.log_density(x[sane]) + log_det[sane] - log_normal(z[sane])
        return float(np.sum((logs < self._level(flow) - 50) & (logs > -np.inf)) / max(len(z), 1))

    def _out_of_reach(self, flow: Flow) -> float:
        if not (tails := self.tails):
            return 0.0
        with np.errstate(all="ignore"):
            logs = _log_weights(flow, tails.points, tails.log_density)
            return tails.out_of_reach(logs, 0.0, self._level(flow), 300, 10**6)


def log_oversampling(size: Array, dimension: int, widths: Iterable[tuple[float, float]]) -> Array:
    """Log ratio of a mixture of (sd, share) to a standard normal, at squared norms ``size``."""
    logs = [
        size * (1 - sd**-2) / 2 + math.log(share) - dimension * math.log(sd) for sd, share in widths
    ]
    return np.logaddexp.reduce(logs, axis=0)


def _log_weights(flow: Flow, points: Array, log_density: Array) -> Array:
    z, log_det = flow.forward(points)
    return log_density + log_det - log_normal(z)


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
        excess = values + log_det[sane] - log_normal(z[sane]) - level
    useful = (excess > -4) & (excess < np.inf) & (size - 2 * excess < chdtri(d, _OUTERMOST))
    excess, size = excess[useful].clip(max=100), size[useful]
    masses = np.exp(excess - log_oversampling(size, d, [(sd, 1 / 4) for sd in widths])) / count
    return x[useful], values[useful], masses, float(masses @ (1 - 3 * np.exp(-excess)).clip(min=0))
