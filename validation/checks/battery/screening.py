"""Draws on which no z-score would mean anything."""

import numpy as np

from validation.core.checks import Check, Verdict
from validation.fit.truth import Draws

_EXPLODED = 1e50  # times the largest exact draw
_MAX_REPLAYED = 0.01
_STRETCH = 3  # draws in a row; single ones can coincide by rounding


def screen(draws: Draws) -> Check | None:
    """An objection to draws that are impossible, exploded, transposed or replayed; else None."""
    if not (possible := draws.truth.supports(draws.parameters)).all():
        detail = (
            f"{(~possible).sum():,} have a variance that is not positive, or a covariance matrix "
            "that is not symmetric and positive definite"
        )
        return Check("draws", Verdict.FAIL, detail)
    for name, values in draws.parameters.items():
        largest, exact = (np.abs(v).max(initial=0) for v in (values, draws.truth.parameters[name]))
        if largest / _EXPLODED > exact:
            return Check("draws", Verdict.FAIL, f"{name} has exploded, to {largest:.2g}")
    chains, length = draws.shape
    if chains > max(length, 64):
        detail = f"there are {chains:,} chains of {length}: the axes must be (chain, draw, ...)"
        return Check("draws", Verdict.INCONCLUSIVE, detail)
    if (replayed := _replayed(draws)) > _MAX_REPLAYED:
        detail = f"{replayed:.0%} repeat an earlier stretch: give each chain its own seed"
        return Check("draws", Verdict.INCONCLUSIVE, detail)
    return None


def _replayed(draws: Draws) -> float:
    """The share of the draws that retrace others. An ESS would count them again."""
    flat = np.hstack([values.reshape(len(values), -1) for values in draws.parameters.values()])
    sums = (flat / np.abs(flat).max(0).clip(1e-300)).sum(1)
    moves = sums[np.diff(sums, prepend=np.nan) != 0]  # a rejected proposal repeats its draw
    if len(moves) < _STRETCH:
        return 0.0
    stretches = np.lib.stride_tricks.sliding_window_view(moves, _STRETCH)
    return 1 - len(np.unique(stretches, axis=0)) / len(stretches)
