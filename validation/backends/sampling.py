"""What a sampler is asked for, and when it is asked again."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np

from validation.backends.reader import read_trace
from validation.backends.trace import Trace
from validation.core.errors import InputError, require_integer

T = TypeVar("T")

TARGET_ACCEPT = (0.8, 0.95, 0.99)
_ATTEMPTS = 4


class SamplerError(InputError):
    """The sampler gave up, and returned no draws."""


@dataclass(frozen=True)
class Effort:
    """How hard to try. `draws` is per chain."""

    draws: int
    chains: int
    target_accept: float = TARGET_ACCEPT[0]
    tune: int = 1000

    def after(self, trace: Trace, *, any_divergence: bool = False) -> Self:
        """With smaller steps, if `trace` diverged and there are smaller ones to try."""
        higher = [accept for accept in TARGET_ACCEPT if accept > self.target_accept]
        diverged = np.any(trace.statistics.get("diverging")) if any_divergence else trace.diverged
        return replace(self, target_accept=higher[0]) if diverged and higher else self


def checked_effort(draws: int, chains: int, seed: int) -> Effort:
    require_integer("seed", seed, 0, 2**62)
    require_integer("chains", chains, 1, 64)
    require_integer("draws", draws, 40, 2_000_000 // chains)
    return Effort(draws, chains)


Sampler = Callable[[Effort, int], Trace]
"""Draws after warm-up of a model's free variables, given a seed."""


def until_settled(attempt: Callable[[Effort, int], tuple[T, Effort]], effort: Effort) -> T:
    """Repeat a numbered attempt while it asks for another effort than the one it had.

    It must decide by ESS and divergences alone, which know nothing of the right answer.
    """
    for number in range(_ATTEMPTS):
        result, wanted = attempt(effort, number)
        if wanted == effort:
            break
        effort = wanted
    return result


def settled_draws(sampler: Sampler, effort: Effort, seed: int) -> Trace:
    """Draws, taken again with smaller steps for as long as they diverge."""

    def attempt(now: Effort, _: int) -> tuple[Trace, Effort]:
        return (trace := sampler(now, seed)), now.after(trace)

    return until_settled(attempt, effort)


def users_trace(returned: Any) -> Trace:
    """What a user's sampler function returned."""
    try:
        return read_trace(returned)
    except InputError as error:
        raise InputError(f"the sampler did not return draws: {error}") from None
