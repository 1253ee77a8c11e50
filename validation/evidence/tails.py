"""Follow the density outwards from the last draw in each coordinate, with no help from a flow.

A sampler can stop short of a funnel's neck or a long shelf, and a flow that was fitted to its draws
then stops short too. A walk holds one coordinate at ever further values and climbs in the others.
Each stop is a slab, with a normal across it, and a few points from that measure the slab's mass.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import exprel, logsumexp

from validation.core.arrays import Array
from validation.evidence.flow.base import log_normal
from validation.evidence.integrand import Integrand

LARGEST = 16  # dimensions
_POINTS, _STOPS, _TRIES = 8, 14, 4
_FIRST_STEP, _GROWTH = 0.6, 1.3  # in sds
_SLIGHT, _NEGLIGIBLE = math.log(1e-4), math.log(1e-7)  # shares of the mass


class Tails(NamedTuple):
    """Points beyond the draws, (n, d), with the log of the mass that each stands for.

    They are ``complete`` if every walk went on until there was no mass left to find.
    """

    points: Array
    log_density: Array
    log_masses: Array
    complete: bool

    def out_of_reach(
        self, misfits: Array, log_controls: Array | float, level: float, cap: float, count: int
    ) -> float:
        """The share of the mass that ``count`` points of a proposal may well miss.

        That is what the weights of the heaviest few hold above their `Weights.control`, since
        perhaps none of those is drawn; and whatever lies above the ``cap``. ``level`` is log Z.
        """
        shares = np.exp(np.minimum(self.log_masses - level, 0))
        excess = np.nan_to_num(misfits - level, nan=100).clip(-100, 100)
        weights = np.exp(excess + np.nan_to_num(log_controls).clip(-200))
        unexpected = -np.expm1(-excess.clip(0))
        order = np.argsort(-weights * unexpected)
        hits = count * shares[order] / weights[order]
        # The chance of no hit, averaged over each point's own stretch of the ranking.
        unhit = np.exp(hits - hits.cumsum()) * exprel(-hits)
        capped = 1 - cap / np.maximum(weights[order], cap)
        return float(shares[order] @ np.maximum(unexpected[order] * unhit, capped))


def walked(
    integrand: Integrand, draws: Array, log_evidence: float, budget: int, rng: np.random.Generator
) -> Tails:
    """From (n, d) draws. A rough ``log_evidence`` says when to stop."""
    d, stop = draws.shape[1], integrand.evaluations + budget
    held, signs = np.tile(np.arange(d), 2), np.repeat([1.0, -1.0], d)
    last = draws[np.argsort(-signs * draws[:, held], axis=0)[:8]]
    x, sds = np.median(last, axis=0), draws.std(axis=0)
    x[np.arange(2 * d), held] = last[0, np.arange(2 * d), held]
    correlation = np.atleast_2d(np.corrcoef(draws.T))
    frames = np.array([_frame(correlation, j) for j in held]) * sds
    frames[:, 0] *= _FIRST_STEP * signs[:, None]
    found = [(np.empty((0, _POINTS, d)), *np.empty((2, 0, _POINTS)))]
    x += frames[:, 0] / 2
    each_fit, lost, before = 2 * d * integrand.gradient_cost, False, np.zeros(len(x))
    for _ in range(_STOPS):
        if integrand.evaluations + len(x) * (each_fit + _POINTS) > stop:
            break
        with np.errstate(all="ignore"):
            astray = np.full(len(x), d > 1)
            for _ in range(_TRIES):
                if (
                    not astray.any()
                    or integrand.evaluations + astray.sum() * each_fit > stop - len(x) * _POINTS
                ):
                    break
                x[astray], frames[astray], astray[astray] = _refitted(
                    integrand, x[astray], frames[astray]
                )
            # In the slab's middle, since the normal may be far narrower at one face.
            z = rng.normal(size=(len(x), _POINTS // 2, d)) * (np.arange(d) > 0)
            z = np.concatenate([z, -z], axis=1)
            points = x[:, None] + z @ frames
            values = integrand.log_density(points.reshape(-1, d)).reshape(z.shape[:2])
        values[~(values < np.inf)] = -np.inf
        across = log_normal(z.reshape(-1, d)[:, 1:]).reshape(values.shape)
        logs = values - across + np.linalg.slogdet(frames)[1][:, None] - math.log(_POINTS)
        found.append((points, values, logs))
        masses = logsumexp(logs, axis=1) - log_evidence
        on = masses > _NEGLIGIBLE
        # A walk that falls off its ridge finds no mass either. One that met a wall found nothing.
        lost |= bool((astray & ~on & (before > _SLIGHT) & (masses > -np.inf)).any())
        x, frames, before = x[on], frames[on], masses[on]
        if not on.any():
            break
        x += frames[:, 0] * (1 + _GROWTH) / 2
        frames[:, 0] *= _GROWTH
    points, values, logs = map(np.concatenate, zip(*found, strict=True))
    return Tails(points.reshape(-1, d), values.ravel(), logs.ravel(), not (len(x) or lost))


def _refitted(integrand: Integrand, x: Array, frames: Array) -> tuple[Array, Array, np.ndarray]:
    """Climb across the slab, and then fit its normal to the gradient at a typical distance.

    The curvature at a summit would make a heavy-tailed slab far too narrow. Also says which
    normals changed too much to be taken as found.
    """
    d = x.shape[1]

    def climbed(x: Array, frames: Array, gradient: Array) -> Array:
        pull = np.nan_to_num(frames[:, 1:] @ gradient[..., None], posinf=0, neginf=0)
        pull /= np.maximum(np.linalg.norm(pull, axis=1, keepdims=True) / 3, 1)
        return x + (pull.mT @ frames[:, 1:])[:, 0]

    x, reach = climbed(x, frames, integrand.gradient(x) / 2), math.sqrt(d - 1)
    around = x[:, None] + reach * np.array([frames[:, 1:], -frames[:, 1:]])
    ahead, behind = integrand.gradient(around.reshape(-1, d)).reshape(around.shape)
    curvature = np.nan_to_num((behind - ahead) @ frames.mT / (2 * reach), posinf=0, neginf=0)
    values, axes = np.linalg.eigh((curvature[..., 1:] + curvature[..., 1:].mT) / 2)
    root = (axes / np.sqrt(np.abs(values).clip(0.25, 100))[:, None]) @ axes.mT
    slant = (curvature[..., :1].mT @ root @ root).clip(-10, 10)
    frames = np.concatenate([frames[:, :1] - slant @ frames[:, 1:], root @ frames[:, 1:]], axis=1)
    slope = (ahead + behind).mean(axis=1) / 2
    change = ((frames[:, 1:] @ slope[..., None]) ** 2).sum(axis=(1, 2))
    change += (np.log(np.abs(values) + 1e-9) ** 2).sum(axis=1)
    return climbed(x, frames, slope), frames, ~(change < 2 + d / 2)


def _frame(correlation: Array, held: int) -> Array:
    """As rows: a step along a walk, and then a root of the covariance across it."""
    values, axes = np.linalg.eigh(correlation - np.outer(correlation[held], correlation[held]))
    across = (axes * np.sqrt(values.clip(1e-24))).T[1:]
    across[:, held] = 0
    return np.vstack([correlation[held], across])
