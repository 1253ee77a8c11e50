"""Draws from a restricted density, starting from points that may lie far from its bulk.

Independent proposals need few calls of the density, and so come first: from a normal, and then
from a flow, which can follow a funnel. Hamiltonian Monte Carlo is for what neither fits.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import softmax

from validation.core.arrays import Array, strided
from validation.core.chains import autocorrelation_time
from validation.core.errors import InputError
from validation.evidence.fitting import Fitted, log_oversampling, training_set
from validation.evidence.flow.affine import Affine, fit_gradients, fit_moments
from validation.evidence.flow.base import Flow, log_normal, squared_norm
from validation.evidence.integrand import Integrand
from validation.evidence.mass.sampler import CHAINS, sample

_WIDTHS = ((1.0, 0.8), (1.5, 0.12), (4.0, 0.05), (20.0, 0.03))  # each sd, and its share
_PILOT, _PROPOSALS, _LENGTH = 2000, 12_000, 64
_EXACT, _GOOD, _USABLE = 0.88, 0.45, 0.12  # shares of effective proposals
_NORMALS, _FLOWS, _MOST_FOR_FLOWS = 7, 2, 30
_SLOWEST = 8  # autocorrelation time at which Hamiltonian chains are long enough


class _Pilot(NamedTuple):
    flow: Flow
    points: Array
    log_weights: Array

    @property
    def efficiency(self) -> float:
        return _size(self.log_weights) / len(self.log_weights)

    def resampled(self, rng: Generator) -> Array:
        """With the weights flattened until they are worth enough points to fit to."""
        logs = self.log_weights
        for _ in range(100):
            if _size(logs) > min(100 + 10 * self.points.shape[1], np.isfinite(logs).sum() / 2):
                break
            logs = 0.7 * logs
        return self.points[rng.choice(len(logs), _PILOT, p=softmax(logs))]


def _size(log_weights: Array) -> float:
    return float(1 / (softmax(log_weights) ** 2).sum()) if np.isfinite(log_weights).any() else 0.0


@np.errstate(all="ignore")
def draws_from(
    integrand: Integrand, starts: Array, most: int, rng: Generator, *, thorough: bool = False
) -> Array:
    """(chain, draw, d). `most` bounds the evaluations roughly.

    A normal can look good and yet miss a funnel's neck, so if `thorough` it must be nearly exact.
    """
    best, x = None, starts
    for turn in range(_NORMALS + _FLOWS * (x.shape[1] <= _MOST_FOR_FLOWS)):
        is_flow = turn >= _NORMALS
        if (flow := _fitted(integrand, x, turn, rng)) is None:
            continue
        pilot = _proposed(integrand, flow, (_PILOT, x.shape[1]), rng)
        if best is None or pilot.efficiency > best.efficiency * (0.5 if is_flow else 1):
            best = pilot
        if pilot.efficiency > (_EXACT if thorough and not is_flow else _GOOD):
            break
        # While no proposal is any use, the weights still say which way to go.
        guide = best if best.efficiency > 0.02 else pilot
        x = guide.resampled(rng) if np.isfinite(guide.log_weights).sum() > CHAINS else x
    if best and best.efficiency > _USABLE:
        final = _proposed(integrand, best.flow, (_PROPOSALS, x.shape[1]), rng)
        if final.efficiency > _USABLE / 2:
            return _metropolis(final, rng)
    return _hamiltonian(integrand, x if best and best.efficiency > 0.02 else starts, most, rng)


def _fitted(integrand: Integrand, x: Array, turn: int, rng: Generator) -> Flow | None:
    with suppress(np.linalg.LinAlgError, InputError):
        if turn >= _NORMALS:
            chains = x[: len(x) // 4 * 4].reshape(4, -1, x.shape[1])
            fitted = Fitted.to(training_set(integrand, chains, 8000))
            return fitted.explored(integrand, 4000, 0.0, rng).flow
        if turn not in (0, 2) or not integrand.has_gradient:
            return Flow((_moments(x),))
        some = x[strided(len(x), 200 + 4 * x.shape[1])]
        return Flow((fit_gradients(some, np.nan_to_num(integrand.gradient(some))),))
    return None


def _moments(x: Array) -> Affine:
    """Heavy tails are cut short along each point's own ray, which keeps the correlations."""
    low, centre, high = np.quantile(x, [0.16, 0.5, 0.84], axis=0)
    reach = np.abs((x - centre) / np.where(high > low, high - low, np.inf)).max(axis=1)
    return fit_moments(centre + (x - centre) / np.maximum(reach / 2.5, 1)[:, None], len(x))


def _proposed(integrand: Integrand, flow: Flow, shape: tuple[int, int], rng: Generator) -> _Pilot:
    (sds, shares), (count, size) = np.transpose(_WIDTHS), shape
    z = rng.normal(size=(count, size)) * rng.choice(sds, (count, 1), p=shares)
    x, log_det = flow.inverse(z)
    sane, logs = np.isfinite(x.sum(axis=1) + log_det), np.full(count, -np.inf)
    logs[sane] = integrand.forgiving().log_density(x[sane])
    logs += log_det - log_normal(z) - log_oversampling(squared_norm(z), size, _WIDTHS)
    return _Pilot(flow, x, np.where(logs < np.inf, logs, -np.inf))


def _metropolis(pilot: _Pilot, rng: Generator) -> Array:
    logs, chain = pilot.log_weights.tolist(), []
    at = int(rng.choice(len(logs), p=softmax(logs)))
    for i, slack in enumerate(rng.exponential(size=len(logs)).tolist()):
        chain.append(at := i if logs[i] + slack > logs[at] else at)
    return pilot.points[chain[::2]].reshape(4, -1, pilot.points.shape[1])


def _hamiltonian(integrand: Integrand, starts: Array, most: int, rng: Generator) -> Array:
    """With longer chains, until they mix."""
    starts, spent = np.unique(starts, axis=0), integrand.evaluations
    try:
        frame = _moments(starts)
    except np.linalg.LinAlgError:
        frame = Affine(starts.mean(axis=0), np.eye(starts.shape[1]))

    def gradient(z: Array) -> Array:
        return integrand.gradient(frame.inverse(z)[0]) @ frame.root.T

    whitened = Integrand(
        lambda z: integrand.log_density(frame.inverse(z)[0]),
        gradient if integrand.has_gradient else None,
    )
    z = frame.forward(np.resize(rng.permutation(starts), (CHAINS, starts.shape[1])))[0]
    for thinning in (1, 6):
        draws = sample(whitened, z, _LENGTH * thinning, rng, roam=False)[:, ::thinning]
        if autocorrelation_time(draws).max() < _SLOWEST or integrand.evaluations - spent > most:
            break
        z = draws[:, -1]
    return frame.inverse(draws)[0]
