"""Inner coordinates that are independent, of any shape: the effects of one factor in a GLM.

One gradient gives every effect's slope at once. Slopes at a few nodes integrate to each effect's
log density there, and a quadrature rule does the rest.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import hermite_e, legendre

from validation.core.arrays import Array, strided
from validation.evidence.effects.outer import OuterDensity, StructureError
from validation.evidence.integrand import Integrand

_NODES = (5, 7, 9, 13, 25)
_FINEST = 61
_CALIBRATING = 96  # draws at which a rule is set against the finest
_SCATTER = 8e-4  # the sd over those of a rule's error, once its mean is removed
_STEEPEST = 1e30


@dataclass(frozen=True)
class _Rule:
    """``rises`` maps the slopes at ``nodes`` to the change of log density from each to the next."""

    nodes: Array
    weights: Array
    rises: Array

    def heights(self, slopes: Array) -> Array:
        """Log densities (point, node, effect), relative to the middle node."""
        widths, middle = np.diff(self.nodes)[:, None], len(self.nodes) // 2
        left, right = slopes[:, :-1] * widths, slopes[:, 1:] * widths
        # Where slopes explode, as a Poisson's do, an interpolant can overshoot by any amount.
        low, high = np.minimum(left, right) - 0.05, np.maximum(left, right) + 0.05
        rises, heights = (self.rises @ slopes).clip(low, high), np.zeros_like(slopes)
        heights[:, middle + 1 :] = rises[:, middle:].cumsum(axis=1)
        heights[:, middle - 1 :: -1] = -rises[:, middle - 1 :: -1].cumsum(axis=1)
        return heights


@cache
def _rule(count: int) -> _Rule:
    """Gauss-Hermite if small; otherwise a trapezoid rule that stretches 21 scales each way."""
    if count < 20:
        nodes, weights = hermite_e.hermegauss(count)
        weights, stencil = weights * np.exp(nodes**2 / 2), count
    else:
        t, step = np.linspace(-8, 8, count, retstep=True)
        nodes, weights, stencil = 3 * np.sinh(t / 3), step * np.cosh(t / 3), 8
    rises = np.zeros((count - 1, count))
    for i, row in enumerate(rises):
        first = min(max(i + 1 - stencil // 2, 0), count - stencil)
        near = nodes[first : first + stencil]
        middle, half = (near[-1] + near[0]) / 2, (near[-1] - near[0]) / 2
        cardinals = np.linalg.inv(legendre.legvander((near - middle) / half, stencil - 1))
        ends = legendre.legval((nodes[i : i + 2] - middle) / half, legendre.legint(cardinals))
        row[first : first + stencil] = half * (ends[:, 1] - ends[:, 0])
    return _Rule(nodes, weights, rises)


class _Integral(NamedTuple):
    values: Array
    misfits: Array
    heights: Array
    slopes: Array


class IndependentEffects(OuterDensity):
    how = "by quadrature, being independent given the rest"

    def __init__(
        self, whole: Integrand, inner: np.ndarray, draws: Array, rng: np.random.Generator
    ) -> None:
        super().__init__(whole, inner, draws, rng)
        theta, v = self._apart(draws)
        trend = self._regressed(theta, v)
        log_spread = np.zeros_like(trend)
        log_spread[0] = np.log((v - self._features(theta) @ trend).std(axis=0))
        self._guess = np.array([trend, log_spread])

        some = strided(len(draws), _CALIBRATING)
        theta, v, start = theta[some], v[some], whole.evaluations
        place = self._placed(theta)
        placing = (whole.evaluations - start) / len(theta)
        self._test_at_draws(theta[:4], v[:4], place[:, :4])
        exact = self._test_at_draws(theta, v, place)
        for count in (*_NODES, _FINEST):
            found = self._integral(_rule(count), theta, place)
            gaps = found.values - exact.values
            if gaps.std() < _SCATTER:
                break
        self._count, self._low = count, exact.values.min()
        self._usual_misfit = max(float(np.sqrt(np.mean(found.misfits**2))), 1e-4)
        # Over the posterior, the mean of exp(gap) is the factor by which the rule is off.
        self._bias = math.log(np.exp(gaps).mean())
        self.error = math.hypot(gaps.std() / math.sqrt(len(gaps) / 2), exact.misfits.mean())
        self._cost = math.ceil(count + placing + 4)
        self.gradient_cost, self.arithmetic = self.cost + 3, 60 * count * self._size

    def log_density(self, theta: Array) -> Array:
        return self._in_batches(self._log_density, theta, self._count * len(self.inner))

    def gradient(self, theta: Array) -> Array:
        return self._in_batches(self._gradient, theta, self._count * len(self.inner))

    def _log_density(self, theta: Array) -> Array:
        place = self._placed(theta)
        values, misfits, *_ = self._integral(_rule(self._count), theta, place)
        values -= self._bias
        again = ~(misfits < np.minimum(8 * self._usual_misfit * self._leeway(values), 3))
        values[again], misfits, *_ = self._integral(_rule(_FINEST), theta[again], place[:, again])
        failed = np.flatnonzero(again)[
            ~(misfits < np.minimum(0.02 * self._leeway(values[again]), 3))
        ]
        values[failed] = self._given_up(theta[failed])
        return values

    def _gradient(self, theta: Array) -> Array:
        """By a three-point rule that has each effect's mean, variance and skew."""
        rule, place = _rule(self._count), self._placed(theta)
        shares = np.exp(rule.heights(self._slopes_at(rule, theta, place))) * rule.weights[:, None]
        shares /= shares.sum(axis=1, keepdims=True)
        mean = (rule.nodes @ shares)[:, None]
        offsets = rule.nodes[:, None] - mean
        variance, third = ((shares * offsets**k).sum(axis=1, keepdims=True) for k in (2, 3))
        z, bend = (
            np.array([[-1], [0], [1]]) * math.sqrt(3),
            (third / variance**1.5 / 6).clip(-0.4, 0.4),
        )
        nodes = mean + np.sqrt(variance) * (z * np.sqrt(1 - 2 * bend**2) + bend * (z * z - 1))
        v = place[0][:, None] + place[1][:, None] * nodes
        return self._mean_pull(theta, v, np.array([1, 4, 1]) / 6)

    def _placed(self, theta: Array) -> Array:
        """Each effect's centre and scale, iterated until the slopes at ±1 scale are a normal's."""
        centre, log_scale = self._features(theta) @ self._guess
        scale, active = np.exp(log_scale), np.arange(len(theta))
        for _ in range(25):
            m, s = centre[active], scale[active]
            slopes = self._slopes(theta[active], np.stack([m - s, m + s], axis=1))
            below, above = slopes.transpose(1, 0, 2) * s
            # A slope that has overflowed is taken for a wall.
            below = np.where(np.isfinite(below), below, _STEEPEST)
            above = np.where(np.isfinite(above), above, -_STEEPEST)
            curvature = np.maximum((below - above) / 2, 0.1)
            step = ((below + above) / 2 / curvature).clip(-4, 4)
            factor = np.fmax(curvature**-0.5, 0.2)
            centre[active], scale[active] = m + step * s, s * factor
            active = active[np.maximum(np.abs(step), 3 * np.abs(np.log(factor))).max(axis=1) > 1]
            if not active.size:
                break
        return np.array([centre, scale])

    def _slopes_at(self, rule: _Rule, theta: Array, place: Array) -> Array:
        centre, scale = place[:, :, None]
        slopes = self._slopes(theta, centre + scale * rule.nodes[:, None]) * scale
        falling = -np.sign(rule.nodes)[:, None] * _STEEPEST
        return np.where(np.abs(slopes) < _STEEPEST, slopes, falling)

    def _integral(self, rule: _Rule, theta: Array, place: Array) -> _Integral:
        """The log marginal by this rule, and its misfit.

        That is the gap between the true log density and the sum of the effects' own, with each
        effect at a random node. It is large if the effects are not independent.
        """
        slopes, (centre, scale) = self._slopes_at(rule, theta, place), place
        heights = rule.heights(slopes)
        picks = (heights / 4 + self._rng.gumbel(size=heights.shape)).argmax(axis=1)
        drops = np.take_along_axis(heights, picks[:, None], axis=1)[:, 0]
        probe = centre + scale * rule.nodes[picks] * (drops > -10)
        middle, probed = self._values(theta, np.stack([centre, probe], axis=1)).T
        misfits = np.abs(probed - middle - np.where(drops > -10, drops, 0).sum(axis=1))
        masses = rule.weights @ np.exp(heights)
        # An effect whose mass is all at one node is too narrow for the rule to have seen.
        unresolved = rule.weights[:, None] * np.exp(heights) > 0.8 * masses[:, None]
        misfits[unresolved.any(axis=(1, 2))] = np.inf
        if len(rule.nodes) == _FINEST:  # what lies beyond it, if the tails are a Cauchy's
            misfits += (rule.nodes[-1] * np.exp(heights[:, [0, -1]]).sum(axis=1) / masses).sum(
                axis=1
            )
        values = middle + np.log(masses * scale).sum(axis=1)
        return _Integral(values, np.where(np.isfinite(values), misfits, np.inf), heights, slopes)

    def _test_at_draws(self, theta: Array, v: Array, place: Array) -> _Integral:
        """The integral by the finest rule, whose log densities must hold at the draws too.

        Between nodes they are interpolated by cubics. That finds a spike which the nodes step over.
        """
        nodes = _rule(_FINEST).nodes
        found, u = self._integral(_rule(_FINEST), theta, place), (v - place[0]) / place[1]
        cell = (nodes.searchsorted(u) - 1).clip(0, len(nodes) - 2)
        width, ends = np.diff(nodes)[cell], np.stack([cell, cell + 1], axis=1)
        a, b = np.take_along_axis(found.heights, ends, axis=1).transpose(1, 0, 2)
        da, db = np.take_along_axis(found.slopes, ends, axis=1).transpose(1, 0, 2) * width
        t = (u - nodes[cell]) / width
        cubic = a + t * (b - a) + t * (1 - t) * ((1 - t) * (da - b + a) - t * (db - b + a))
        middle, drawn = self._values(theta, np.stack([place[0], v], axis=1)).T
        if not (np.abs(drawn - middle - cubic.sum(axis=1)) + found.misfits < 0.02).all():
            raise StructureError
        return found
