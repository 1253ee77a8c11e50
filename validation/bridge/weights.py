"""Evaluate the importance weights on both sides of a bridge."""

import math
from dataclasses import dataclass

import numpy as np

from validation.bridge.flow.base import Array, squared_norm
from validation.bridge.plan import Plan, Proposal
from validation.bridge.target import Target
from validation.errors import InputError

_KEPT = 4096  # points remembered for the comparison with the draws
_NEGLIGIBLE_MASS = 1e-7


@dataclass(frozen=True)
class Weights:
    """Log ratios of the unnormalised posterior to the proposal.

    Attributes
    ----------
    proposal : (replicate, point)
        At the proposal's points, averaged over z and −z; ``each`` has the two apart.
    control : (replicate, point)
        What ``exp(proposal)`` would be proportional to if the fit were exact. Its mean is 1.
    posterior, misfit : (chain, draw)
        At the held draws: against the whole proposal, and against its standard normal alone.
    held : (chain, draw, d)
        The held draws as z.
    kept : (side, point, d)
        The first of the proposal's points.
    rounding
        The error that floating point leaves even when every weight is the same.
    """

    proposal: Array
    each: Array
    control: Array
    posterior: Array
    misfit: Array
    held: Array
    kept: Array
    rounding: float
    notes: tuple[str, ...]


def weigh(target: Target, plan: Plan) -> Weights:
    proposal, (chains, length, d) = plan.proposal, plan.held.shape
    signs = (1, -1) if proposal.mirrored else (1,)
    batches, controls, kept = [], [], np.empty((0, d))
    for batch in plan.points:
        z = batch.reshape(-1, d)
        batches.append([_misfit(target, proposal, s * z).reshape(batch.shape[:2]) for s in signs])
        controls.append(proposal.log_control(z).reshape(batch.shape[:2]))
        if len(kept) < min(_KEPT, 100_000 // d):
            kept = np.vstack([kept, z])
    log_control = np.concatenate(controls)
    each, undefined = _defined(np.concatenate(batches, axis=1), log_control)
    each += log_control

    values = target.at_draws(plan.held.reshape(-1, d))
    held, log_det = proposal.flow.forward(plan.held.reshape(-1, d))
    misfit = values + log_det - _log_normal(held)
    held_control = proposal.log_control(held)
    if proposal.mirrored:
        opposite, _ = _defined(_misfit(target, proposal, -held), held_control)
        misfit = np.logaddexp(misfit, opposite) - math.log(2)
    # Where the weights differ by rounding alone, that need not average out.
    rounding = 1e-11 + 64 * np.finfo(float).eps * np.abs(values).mean() + min(misfit.std(), 1e-8)
    note = f"the density is NaN or +inf at {undefined} points far in the tails, counted as zero"
    return Weights(
        proposal=np.logaddexp.reduce(each, axis=0) - math.log(len(signs)),
        each=each,
        control=np.exp(log_control),
        posterior=(misfit + held_control).reshape(chains, length),
        misfit=misfit.reshape(chains, length),
        held=held.reshape(chains, length, d),
        kept=np.array([sign * kept for sign in signs]),
        rounding=float(rounding),
        notes=(note,) if undefined else (),
    )


def _log_normal(z: Array) -> Array:
    return -(squared_norm(z) + z.shape[1] * math.log(2 * math.pi)) / 2


def _misfit(target: Target, proposal: Proposal, z: Array) -> Array:
    """Log ratio of z's density to a standard normal's."""
    with np.errstate(over="ignore", invalid="ignore"):
        x, log_det = proposal.flow.inverse(z)
        return target.log_density(x) + log_det - _log_normal(z)


def _defined(values: Array, log_control: Array) -> tuple[Array, int]:
    """Refuse NaN, unless it is overflow at wide points that stand for next to no mass."""
    bad = ~(values < np.inf)
    if np.mean(bad * np.exp(log_control)) > _NEGLIGIBLE_MASS:
        raise InputError(
            f"the log density is NaN or +inf at {bad.sum()} points near the draws: it must be "
            "defined on all of unconstrained space, and be -inf outside its support"
        )
    return np.where(bad, -np.inf, values), int(bad.sum())
