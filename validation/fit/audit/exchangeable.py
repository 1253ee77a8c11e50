"""Do a prior's forward draws follow its density? An exact test, after Besag and Clifford (1989).

A reversible chain runs from each draw to a hub, and from the hub along several spokes. If the draw
follows the density, it and the spokes' ends are exchangeable, however badly the chain mixes. So its
rank among them is uniform, and every count of ranks is binomial. A draw is ranked given the other
variables, so neither a parent's heavy tail nor an unknown constant costs any power.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from analytic.arrays import FloatArray
from validation.backends.base import Backend
from validation.backends.records import Parameter, Part, Term

_RANKS, _STEPS, _TUNING, _BINS = 16, 6, 24, 24
_ENTRIES = 36_000  # of one variable, over all draws


class Tally(NamedTuple):
    """How many of some independent trials succeeded, and the share that should have."""

    successes: int
    trials: int
    share: float

    @classmethod
    def of(cls, events: np.ndarray, share: float) -> Self:
        return cls(int(events.sum()), len(events), share)


def rank_tallies(
    backend: Backend, terms: Sequence[Term], pilot: FloatArray, draws: FloatArray, rng: Generator
) -> dict[str, Tally]:
    """Of a variable's entries together in detail, and of each alone in outline.

    The ``pilot`` draws only shape the chains' proposals.
    """
    tallies: dict[str, Tally] = {}
    for parameter in backend.parameters:
        name, labels, size = parameter.name, parameter.labels, len(np.r_[parameter.columns])
        # A variable is drawn before its children, so their terms say nothing of it.
        own = [t for t in terms if t.name == name or (t.kind == "potential" and name in t.parents)]
        columns, ranks = _ranks(backend.part([t.name for t in own]), parameter, pilot, draws, rng)
        tallies.update(_tallies(name, ranks, range(1, _RANKS // 2 + 1)))
        for column in range(size) if size > 1 else ():
            label = labels[column] if len(labels) == size else f"coordinate {column} of {name}"
            tallies.update(_tallies(label, ranks[columns == column], (2, 5, 8)))
    return tallies


@np.errstate(all="ignore")
def _ranks(
    part: Part, parameter: Parameter, pilot: FloatArray, draws: FloatArray, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Which of the variable's coordinates were ranked, and their ranks.

    Where the term is a sum over its entries, all move at once. Otherwise one of each draw does.
    """
    own = np.r_[parameter.columns]
    if separate := _is_separable(part, own, pilot, rng):
        draws = draws[: max(_ENTRIES // len(own), 1000)]
        columns = np.tile(own, (len(draws), 1))
    else:
        columns = rng.choice(own, (len(draws), 1))
    rows, work = np.arange(len(draws))[:, None], draws.copy()

    def heights(values: FloatArray) -> FloatArray:
        work[rows, columns] = values
        return part.pointwise(work) if separate else part.log_density(work)[:, None]

    # The pilot's histogram, with bins of equal mass: (columns, bins + 1).
    edges = np.quantile(pilot, np.linspace(0, 1, _BINS + 1), axis=0).T
    widths = np.pad(np.diff(edges), ((0, 0), (1, 1)), constant_values=np.inf)

    def afresh(which: np.ndarray) -> tuple[FloatArray, FloatArray]:
        """Draws from the histogram, and the widths of their bins."""
        place = rng.integers(_BINS, size=which.shape)
        width = widths[which, place + 1]
        return edges[which, place] + width * rng.random(which.shape), width

    def step(at: FloatArray, height: FloatArray, size: FloatArray) -> tuple[FloatArray, FloatArray]:
        """A walk, now and then in long strides; or a fresh draw, which can reach another mode."""
        kind, bar = rng.random(at.shape), height - rng.exponential(size=at.shape)
        strides = np.exp(np.where(kind < 0.1, 60 * kind, 0))
        trial, fresh = at + size * strides * rng.normal(size=at.shape), kind > 0.7
        trial[fresh], width = afresh(which := columns[fresh])
        bar[fresh] += np.log(widths[which, (edges[which] <= at[fresh, None]).sum(1)] / width)
        taken = (there := heights(trial)) > bar
        return np.where(taken, trial, at), np.where(taken, there, height)

    def run(at: FloatArray, height: FloatArray, size: FloatArray) -> tuple[FloatArray, FloatArray]:
        for _ in range(_STEPS):
            at, height = step(at, height, size)
        return at, height

    # The sizes are tuned on a chain that starts elsewhere, so they know nothing of the draw.
    size = np.ptp(np.quantile(pilot, [0.25, 0.75], axis=0), axis=0)[columns]
    height = heights(at := afresh(columns)[0])
    for gain in np.geomspace(2, 0.4, _TUNING):
        before, (at, height) = at, step(at, height, size)
        size = size * np.exp(gain * ((at != before) - 0.4))
    start = draws[rows, columns]
    hub = run(start, heights(start), size)
    ends = np.array([run(*hub, size)[0] for _ in range(_RANKS - 1)])
    ranks = (ends < start).sum(0) + rng.integers((ends == start).sum(0) + 1)
    return columns.ravel() - own[0], ranks.ravel()


def _is_separable(part: Part, own: np.ndarray, pilot: FloatArray, rng: Generator) -> bool:
    """Whether each entry of the term depends on its own coordinate, and on no other."""
    before, moved = part.pointwise(pilot), pilot.copy()
    changed = rng.random((len(pilot), len(own))) < 0.5
    moved[:, own] = np.where(changed, np.roll(pilot[:, own], 1, axis=0), pilot[:, own])
    return before.shape == changed.shape and bool((part.pointwise(moved) == before)[~changed].all())


def _tallies(name: str, ranks: np.ndarray, depths: Sequence[int]) -> Iterator[tuple[str, Tally]]:
    """Of sets of ranks: each tail, both, and a band on both sides."""
    every = np.arange(_RANKS)
    inward = np.minimum(every, _RANKS - 1 - every)
    for depth in depths:
        share = f"{depth}/{_RANKS}"
        sets = {f"the location of {name}, by its lowest {share}": every < depth}
        if depth < _RANKS // 2:
            sets[f"the location of {name}, by its highest {share}"] = every >= _RANKS - depth
            sets[f"the spread of {name}, by its outer {share} on each side"] = inward < depth
        if 2 < depth < _RANKS // 2:
            sets[f"the shape of {name}, by its shoulders at {share}"] = abs(inward - depth + 1) < 2
        for label, chosen in sets.items():
            yield label, Tally.of(chosen[ranks], chosen.mean())
