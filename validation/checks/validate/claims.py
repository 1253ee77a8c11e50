"""What a method hands in beside its draws: weights, a log evidence, an ELBO."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy import special

from analytic.base import Reference
from validation.checks.battery.evidence import check_evidence
from validation.core.arrays import Array
from validation.core.checks import Check, Verdict
from validation.core.errors import InputError
from validation.core.psis import leave_out_weights, pareto_limit
from validation.core.series import z_limit
from validation.evidence.result import Evidence
from validation.runs.schema import Measured


def numbers(name: str, given: Any) -> Array:
    try:
        return np.asarray(given, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be numbers, in an array of one shape") from None


def normalised(
    weights: ArrayLike | None, log_weights: ArrayLike | None, shape: tuple[int, ...]
) -> Array | None:
    """Whichever were given, as weights of mean 1."""
    if weights is None and log_weights is None:
        return None
    if weights is not None and log_weights is not None:
        raise InputError("give weights or log_weights, not both")
    if log_weights is None:
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = np.log(numbers("weights", weights))
    else:
        logs = numbers("log_weights", log_weights)
    if logs.shape != shape:
        raise InputError(f"the weights need shape {shape}, one for each draw, not {logs.shape}")
    if not np.isfinite(logs.max()):
        raise InputError("the weights must be finite, none negative and not all zero")
    return special.softmax(logs) * logs.size


def resampled(weights: Array, rng: Generator) -> np.ndarray:
    """Flat indices, by systematic resampling.

    The order is kept, so a heavy draw becomes a run of repeats, as in a Metropolis chain. The
    checks' effective sizes then allow for the weights and for any autocorrelation alike.
    """
    edges = np.cumsum(weights)
    steps = (np.arange(weights.size) + rng.uniform()) * edges[-1] / weights.size
    return np.searchsorted(edges, steps).reshape(weights.shape)


def check_weights(weights: Array) -> Check:
    """A heavy tail means that no Monte Carlo error of the weighted draws can be trusted."""
    positive = weights[weights > 0]
    k, limit = leave_out_weights(-np.log(positive)[None])[1][0], pareto_limit(len(positive))
    worth = weights.sum() ** 2 / np.square(weights).sum()
    detail = f"{weights.size:,} draws are worth {worth:,.0f}; Pareto k = {k:.2f}"
    if k <= limit:
        return Check("weights", Verdict.PASS, detail)
    detail += f", over {limit:.2f}, so the stated errors may be too small: widen the proposal"
    return Check("weights", Verdict.INCONCLUSIVE, detail)


@dataclass(frozen=True)
class Claimed:
    """A method's own figure for the log evidence, or its lower bound."""

    value: float
    mcse: float | None

    @classmethod
    def of(cls, name: str, given: Any) -> Self | None:
        if given is None:
            return None
        if isinstance(given, Evidence):
            given = given.log_evidence, given.mcse
        pair = numbers(name, given).ravel()
        if len(pair) not in (1, 2) or not np.isfinite(pair).all() or (pair[1:] < 0).any():
            raise InputError(f"{name} must be a finite number, or one and its standard error")
        return cls(float(pair[0]), float(pair[1]) if len(pair) == 2 else None)

    def gap(self, reference: Reference) -> Measured:
        error = float(np.hypot(self.mcse or 0, reference.error))
        return {"value": self.value - reference.value, "mcse": error}

    def as_evidence(self, reference: Reference, rounding: float, rate: float) -> Check:
        claimed = Evidence(self.value, self.mcse or 0.0, reliable=True)
        check = check_evidence(claimed, reference, rounding, rate)
        if self.mcse is not None or check.verdict == Verdict.PASS:
            return check
        detail = (
            f"the estimate is off by {self.value - reference.value:+.2g}, and states no error: "
            "pass (value, standard error) to have it judged"
        )
        return Check("evidence", Verdict.INCONCLUSIVE, detail)

    def as_bound(self, reference: Reference, rounding: float, rate: float) -> Check:
        """log Z − ELBO is a Kullback–Leibler divergence, and cannot be negative."""
        gap = self.gap(reference)
        detail = f"{abs(gap['value']):.2g} {'above' if gap['value'] > 0 else 'below'} the evidence"
        if gap["value"] <= z_limit(1, 2 * rate) * np.hypot(gap["mcse"], rounding):
            return Check("ELBO", Verdict.PASS, detail + ", within its error" * (gap["value"] > 0))
        detail += ", which no lower bound can be: look for a lost constant in log q"
        if self.mcse is None:
            detail += ", or if it is noisy pass (value, standard error)"
        return Check("ELBO", Verdict.FAIL, detail)
