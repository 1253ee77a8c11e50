"""The importance weights on both sides of a bridge: at the proposal's points and at the draws.

A flow carries the posterior to z, where it is nearly a standard normal. The proposal in z is that
normal mixed with some wider ones. So a log weight, the log ratio of the unnormalised posterior to
the proposal, is the sum of two parts:

- the *misfit*, log(posterior / standard normal). It equals log Z everywhere if the flow is exact;
- the log *control*, log(standard normal / proposal). The control is known to have mean 1 under the
  proposal, so it serves as a control variate.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from validation.core.arrays import Array
from validation.core.errors import InputError
from validation.evidence import control
from validation.evidence.flow.base import log_normal
from validation.evidence.integrand import Integrand
from validation.evidence.scheme import FlowProposal, Scheme

_KEPT = 4096  # points remembered for the comparison with the draws
_ASTRAY = 1000.0  # nats below the usual weight


@dataclass(frozen=True)
class Weights:
    """Log weights, and what the diagnostics need to know of the points that have them.

    Attributes
    ----------
    each : (sign, replicate, point)
        The log weights at the proposal's points z and, if it is mirrored, at −z.
    proposal, control : (replicate, point)
        The log of the weight averaged over both signs; and the control, not as a log.
    fitted : (replicate, point)
        Another control with a mean of 1, which follows the weights more closely.
    posterior, misfit : (chain, draw)
        The log weight and the misfit at the held-out draws, likewise averaged.
    largest
        The greatest log weight at any draw that was weighed, held out or not.
    held, kept
        As z: the held-out draws, (chain, draw, d), and the first points, (sign, point, d).
    beyond : (2, count)
        The points that lie outside the range of the draws. Each column has an index into the
        flattened ``each``, then j if the point is too low in coordinate j, or d + j if too high.
    least_error
        Error that the weights' spread cannot show: rounding, the proposal's mass where the density
        was undefined or the flow broke down, and one point more or fewer past a boundary.
    """

    proposal: Array
    each: Array
    control: Array
    fitted: Array
    posterior: Array
    misfit: Array
    largest: float
    held: Array
    kept: Array
    beyond: np.ndarray
    least_error: float
    notes: tuple[str, ...]


def weigh(integrand: Integrand, scheme: Scheme, draws: Array) -> Weights:
    """Evaluate the density at the scheme's points and held-out draws."""
    proposal, (chains, length, d) = scheme.proposal, scheme.held.shape
    weigher = _Weigher(integrand, proposal, draws.min(axis=(0, 1)), draws.max(axis=(0, 1)))
    signs = (1, -1) if proposal.mirrored else (1,)
    sides: list[list[_Batch]] = [[] for _ in signs]
    controls, kept, every = [], np.empty((0, d)), []
    for batch in scheme.points:
        z = batch.reshape(-1, d)
        controls.append(proposal.log_control(z).reshape(batch.shape[:2]))
        for sign, side in zip(signs, sides, strict=True):
            side.append(weigher.at_points(sign * z))
        # On a line the nets are already finer than a polynomial is.
        if scheme.training and 1 < d <= control.LARGEST:
            every.append(batch)
        if len(kept) < min(_KEPT, 100_000 // d):
            kept = np.vstack([kept, z])
    log_control, parts = np.concatenate(controls), [part for side in sides for part in side]
    each = (
        np.concatenate([part.misfit for part in parts]).reshape(-1, *log_control.shape)
        + log_control
    )
    starts = np.cumsum([0, *(len(part.misfit) for part in parts)])
    beyond = np.hstack(
        [np.add(part.beyond, [[start], [0]]) for part, start in zip(parts, starts, strict=False)]
    )
    undefined = sum(part.undefined for part in parts)

    values, held, misfit = weigher.at_draws(scheme.held.reshape(-1, d))
    posterior = misfit + proposal.log_control(held)
    largest = posterior.max()
    if scheme.outermost is not None:
        _, outermost, their_misfit = weigher.at_draws(scheme.outermost)
        largest = max(largest, (their_misfit + proposal.log_control(outermost)).max())
    # Where the weights differ by rounding alone, that need not average out.
    rounding = 1e-11 + 64 * np.finfo(float).eps * np.abs(values).mean() + min(misfit.std(), 1e-8)
    # A flow that breaks down in a long tail throws its points off the posterior. They stand for
    # about as much mass as they were meant to find.
    astray = np.isfinite(each) & (each < np.median(posterior) - _ASTRAY)
    lost = (sum(part.lost for part in parts) + (astray * np.exp(log_control)).sum()) / each.size
    boundary = 1 / log_control.size if any(part.bounded for part in parts) else 0.0
    note = f"the density is NaN or +inf at {undefined} points far in the tails, counted as zero"
    averaged, fitted = np.logaddexp.reduce(each, axis=0) - math.log(len(signs)), np.exp(log_control)
    if every and np.isfinite(top := averaged.max()):
        fitted = control.fitted_control(np.concatenate(every), fitted, np.exp(averaged - top))
    return Weights(
        proposal=averaged,
        each=each,
        control=np.exp(log_control),
        fitted=fitted,
        posterior=posterior.reshape(chains, length),
        misfit=misfit.reshape(chains, length),
        largest=float(largest),
        held=held.reshape(chains, length, d),
        kept=np.array([sign * kept for sign in signs]),
        beyond=beyond,
        least_error=float(rounding + lost + boundary),
        notes=(note,) if undefined and not integrand.partial else (),
    )


class _Batch(NamedTuple):
    misfit: Array
    beyond: np.ndarray  # as in `Weights`
    undefined: int  # points at which a NaN or +inf is worth telling the user of
    lost: float  # the sum of the control over all points with such a value
    bounded: bool  # whether a point that is not far in the tail fell outside the support


@dataclass(frozen=True)
class _Weigher:
    """``low`` and ``high`` are the range of the posterior draws in each coordinate."""

    integrand: Integrand
    proposal: FlowProposal
    low: Array
    high: Array

    def at_points(self, z: Array) -> _Batch:
        """Where the density or the flow is undefined, the weight is zero."""
        with np.errstate(all="ignore"):
            x, log_det = self.proposal.flow.inverse(z)
            # Where the flow overflows, the density is given a harmless point, and then ignored.
            sane = np.isfinite(x.sum(axis=1) + log_det)
            x[~sane] = (self.low + self.high) / 2
            values = self.integrand.log_density(x)
            misfit = np.where(sane & (values < np.inf), values + log_det - log_normal(z), -np.inf)
        bad = sane & ~(values < np.inf)
        passed = np.flatnonzero(np.hstack([x < self.low, x > self.high]))
        beyond = np.array(np.divmod(passed, 2 * x.shape[1]))
        lost = float(np.exp(self.proposal.log_control(z[bad])).sum())
        bounded = bool((self.proposal.log_control(z[values == -np.inf]) > -7).any())
        return _Batch(misfit, beyond, self._count_undefined(x[bad], z[bad], len(z)), lost, bounded)

    def at_draws(self, x: Array) -> tuple[Array, Array, Array]:
        """The log density, z and the misfit."""
        values, (z, log_det) = self.integrand.at_draws(x), self.proposal.flow.forward(x)
        misfit = values + log_det - log_normal(z)
        if self.proposal.mirrored:
            misfit = np.logaddexp(misfit, self.at_points(-z).misfit) - math.log(2)
        return values, z, misfit

    def _count_undefined(self, x: Array, z: Array, total: int) -> int:
        """NaN near the draws is an error. Very far out it is ordinary overflow, and not counted."""
        ranges_out = (np.maximum(self.low - x, x - self.high) / (self.high - self.low)).max(axis=1)
        near = ranges_out < 0.5
        negligible = 1e-3 if self.integrand.partial else 1e-7
        if np.exp(self.proposal.log_control(z[near])).sum() > negligible * total:
            raise InputError(
                "the log density is NaN or +inf at points near the draws: it must be defined on "
                "all of unconstrained space, and be -inf outside its support"
            )
        return int(np.sum((ranges_out < 5) & (self.proposal.log_control(z) > -20)))
