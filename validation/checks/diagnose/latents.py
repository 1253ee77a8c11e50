"""Discrete latents that were summed out: their posterior, and whether a trace's draws follow it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy import stats

from validation.backends.records import labels_of
from validation.checks.battery.health import MIN_ESS
from validation.checks.diagnose.chains import STUCK_RHAT, often_moves
from validation.core.arrays import Array, side_by_side, spaced
from validation.core.chains import autocorrelation_time, split_r_hat
from validation.core.checks import Check, Verdict
from validation.core.series import z_limit
from validation.core.text import listing
from validation.fit.base import Fit
from validation.runs.schema import Row

_SHOWN, _FALSE_ALARM_RATE = 12, 1e-4
_WORK = 10**10  # in the units of Backend.cost


@dataclass(frozen=True, eq=False)
class SummedLatents:
    """Their `exact` draws, and any that the trace has `given`: (chain, draw, entries)."""

    names: Sequence[str]
    labels: np.ndarray
    shown: np.ndarray
    exact: Array
    given: Array | None

    @classmethod
    def of(cls, fit: Fit, rng: Generator) -> Self | None:
        backend, step = fit.backend, 1 + fit.backend.cost() * len(fit.flat) // _WORK
        points = fit.points[:, ::step]
        if not (drawn := backend.recovered(np.concatenate(points), rng)):
            return None
        each = [labels_of(k, backend.axes(k, v.shape[1:])) for k, v in drawn.items()]
        starts = np.cumsum([0, *map(len, each)])
        some = [
            a + spaced(len(own), -(-_SHOWN // len(each)))
            for a, own in zip(starts, each, strict=False)
        ]
        exact, given = side_by_side([*drawn.values()]).reshape(*points.shape[:2], -1), None
        if all(fit.latents[name] is fit.trace.values.get(name) for name in drawn):
            given = np.dstack([v.reshape(*v.shape[:2], -1) for v in fit.latents.values()])
        return cls([*drawn], np.concatenate(each), np.concatenate(some)[:_SHOWN], exact, given)

    def rows(self) -> list[Row]:
        draws = np.concatenate(self.exact[..., self.shown])
        likeliest, counts = stats.mode(draws)
        low, high = np.quantile(draws, [0.025, 0.975], axis=0, method="inverted_cdf")
        columns = {
            "label": self.labels[self.shown],
            "likeliest": likeliest,
            "probability": counts / len(draws),
            "mean": draws.mean(axis=0),
            "lower": low,
            "upper": high,
        }
        return [{k: v[j].item() for k, v in columns.items()} for j in range(len(self.shown))]

    def check(self, *, trusted: bool, alone: bool) -> tuple[Check, list[str]]:
        """With advice. They convict the sampler only if the parameters' chains are `trusted`.

        Nothing else rests on a trace's own draws of them, so slow ones matter only if they are
        all that it holds: if they are `alone`.
        """
        if self.given is None:
            detail = f"{listing(self.names)}: summed out, and drawn exactly given the rest"
            return Check("latents", Verdict.PASS, detail), []
        wrong, slow = (self.labels[which].tolist() for which in _faults(self.given, self.exact))
        if wrong:
            detail = f"the draws of {listing(wrong)} are stuck, or do not follow the model"
            advice = "Leave the discrete variables out of the trace: they are then drawn exactly."
            if trusted:
                return Check("latents", Verdict.FAIL, detail), [] if alone else [advice]
            return Check("latents", Verdict.SKIPPED, "skipped: the chains are in doubt"), []
        if slow:
            detail = f"the draws of {listing(slow)} are worth under {MIN_ESS} independent ones"
            advice = f"Take more draws before you report {listing(slow)} from this trace."
            verdict = Verdict.INCONCLUSIVE if alone else Verdict.SKIPPED
            return Check("latents", verdict, detail), [advice]
        detail = f"{listing(self.names)}: summed out; the draws' means agree with exact draws'"
        return Check("latents", Verdict.PASS, detail), []


def _faults(given: Array, exact: Array) -> tuple[np.ndarray, np.ndarray]:
    """Which entries are wrong, and which are slow. One that hardly moves is judged by its value."""
    moves, slow = often_moves(given) | often_moves(exact), np.zeros(given.shape[2], dtype=bool)
    wrong = np.median(given, axis=(0, 1)) != np.median(exact, axis=(0, 1))
    if moves.any():
        both = given[..., moves], exact[..., moves]
        sizes = [each[..., 0].size / autocorrelation_time(each) for each in both]
        variance = np.maximum(*(each.var(axis=(0, 1)) for each in both))
        gaps = np.abs(np.subtract(*(each.mean(axis=(0, 1)) for each in both)))
        limit = z_limit(len(gaps), _FALSE_ALARM_RATE) * np.sqrt(
            variance * (1 / sizes[0] + 1 / sizes[1])
        )
        slow[moves] = sizes[0] < MIN_ESS
        wrong[moves] = ((gaps > limit) & ~slow[moves]) | (split_r_hat(both[0]) > STUCK_RHAT)
    return wrong, slow
