"""All the modes of a density as cells to be bridged, and what is to be said of the search."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from validation.core.arrays import Array, strided
from validation.evidence import diagnostics
from validation.evidence.budget import Budget
from validation.evidence.integrand import Integrand, Problem
from validation.evidence.modes.cells import Partition
from validation.evidence.modes.clusters import FEWEST_DRAWS, clusters, selected
from validation.evidence.modes.landscape import IMPASSABLE, Landscape
from validation.evidence.modes.patchwork import (
    FEWEST_EVALUATIONS,
    MOST_DIMENSIONS,
    by_patchwork,
    patches_over,
)
from validation.evidence.modes.search import FAINT, Search, Survey
from validation.evidence.modes.summits import Mode
from validation.evidence.result import Evidence
from validation.evidence.space import Space

_EVALUATIONS_PER_CLUSTER, _EVALUATIONS_PER_MODE = 1000, 1200
_LEAST = 280  # evaluations that are kept for any bridge
_MOST_MODES = 64


@dataclass(frozen=True)
class Cell:
    """The density confined to one mode, and the caller's draws there if there are enough.

    If the search found any mode, each cell has a rough ``share`` of the mass, and ``modes`` holds
    its own approximation and that of the neighbour whose tail is likeliest to reach it.
    """

    integrand: Integrand
    draws: Array | None
    modes: tuple[Mode, Mode] | None = None
    share: float = 1.0


@dataclass(frozen=True)
class Atlas:
    """``omitted`` is the rough share of the mass in modes that were found and have no cell.

    ``whole`` is the integral by a second route, with the mass of each cell as its `modes`.
    Cells that lie along one ridge have the same number in ``ridges``.
    """

    cells: list[Cell]
    survey: Survey
    omitted: float = 0.0
    differing: tuple[str, ...] = ()
    whole: Evidence | None = None
    ridges: tuple[int, ...] = ()

    def measured(self, k: int) -> Evidence | None:
        """The second route's integral over cell k, if it has no draws and is not too faint."""
        whole = self.whole
        if whole is None or not whole.reliable or self.cells[k].draws is not None:
            return None
        share = sum(whole.modes[k : k + 1])
        return Evidence(whole.log_evidence + math.log(share)) if share > whole.mcse else None

    @property
    def where(self) -> str:
        return f"at other values of {', '.join(self.differing)}"


def charted(
    problem: Problem,
    space: Space,
    prior: Integrand | None,
    prior_draws: Array,
    budget: Budget,
    rng: np.random.Generator,
) -> Atlas:
    whole, start = problem.integrand, problem.integrand.evaluations
    visited = clusters(whole, problem.draws, budget.usual // _EVALUATIONS_PER_CLUSTER)
    # Chains that disagree may be in modes that touch. Half of one then stands for its own mode,
    # and the others show where to look.
    homes, hints = [], [np.empty((0, problem.draws.shape[2]))]
    for draws in (cluster.draws for cluster in visited):
        mixed = draws.shape[1] < FEWEST_DRAWS or diagnostics.agree(draws)
        homes.append(draws if mixed else draws[:1, draws.shape[1] // 2 :])
        hints += (
            [] if mixed else [draws[strided(len(draws), 8)][:, [0, -1]].reshape(-1, draws.shape[2])]
        )
    search = Search(whole, homes, space.variables, problem.placed, prior, prior_draws, rng)
    limit = start + min(budget.most * 3 // 5, budget.most - _LEAST * len(visited))
    most = min(budget.most // 2 // _EVALUATIONS_PER_MODE, _MOST_MODES)
    survey = search.run(np.vstack(hints), budget.search, limit, most)

    shares = survey.shares()
    room = (budget.most - whole.evaluations + start) // _EVALUATIONS_PER_MODE - len(visited)
    order = np.argsort(-shares)
    kept = order[shares[order] > FAINT][: max(min(room, most), 0) if survey.finished else 0]
    omitted = float(np.delete(shares, kept).sum())
    shapes = [_core(whole, draws) for draws in homes] if len(order) else []
    differing = _differing(survey.modes[order[0]], shapes, space) if len(order) else ()
    if not len(kept):
        cells = [Cell(_confined(whole, each.contains), each.draws) for each in visited]
        return Atlas(
            cells if visited[1:] else [Cell(whole, problem.draws)], survey, omitted, differing
        )

    new = [survey.modes[k] for k in kept]
    land = Landscape(whole.forgiving(), new[0].root)
    partition = Partition([*shapes, *new], land, len(shapes))

    def owners(x: Array) -> np.ndarray:
        """The visited modes keep their own planes, which no draw crosses."""
        found = partition.owners(x)
        among = np.argmax([each.contains(x) for each in visited], axis=0)
        return np.where(found < len(visited), among, found)

    def cell(k: int, mode: Mode, share: float, fewest: float) -> Cell:
        own = selected(problem.draws, labels == k)
        confined = _confined(whole, lambda x: owners(x) == k)
        return Cell(
            confined,
            own if own[..., 0].size >= fewest else None,
            (mode, _neighbour(mode, [*shapes, *new])),
            share,
        )

    labels = owners(problem.draws.reshape(-1, problem.draws.shape[2]))
    fewest = max(FEWEST_DRAWS, len(labels) / 20)
    cells = [
        cell(k, shape, (1 - shares.sum()) / len(shapes) + 1e-3, 64)
        for k, shape in enumerate(shapes)
    ]
    cells += [cell(len(shapes) + i, new[i], float(shares[k]), fewest) for i, k in enumerate(kept)]
    spare = (budget.most - whole.evaluations + start) // 2
    # On a line the cells are intervals between valleys, which cut nothing.
    if not 1 < len(land.root) <= MOST_DIMENSIONS or spare < FEWEST_EVALUATIONS:
        return Atlas(cells, survey, omitted, differing)
    patches = [patch for draws in homes for patch in patches_over(np.vstack([*draws]))]
    second = by_patchwork(whole, patches + new, search.backdrop, owners, spare, rng)
    ridges = (*range(len(shapes)), *(len(shapes) + _ridges(new, land)).tolist())
    return Atlas(cells, survey, omitted, differing, second, ridges)


def _ridges(modes: list[Mode], land: Landscape) -> np.ndarray:
    """A number for each mode, shared by those that neighbours join with no deep valley between."""
    centres = np.array([mode.centre for mode in modes])
    joined = np.zeros((len(modes), len(modes)), dtype=bool)
    for k, mode in enumerate(modes):
        near = np.argsort(mode.distances(centres))[:4]
        joined[k, near] = land.depths(centres[near], mode.centre) < IMPASSABLE
    return connected_components(joined, directed=False)[1]


def _confined(whole: Integrand, inside: Callable[[Array], np.ndarray]) -> Integrand:
    def log_density(x: Array) -> Array:
        values, within = np.full(len(x), -np.inf), inside(x)
        values[within] = whole.log_density(x[within])
        return values

    return Integrand(log_density, whole.gradient if whole.has_gradient else None, whole)


def _neighbour(mode: Mode, modes: list[Mode]) -> Mode:
    """The other that would be highest at its summit, if all had Cauchy tails."""
    power = (len(mode.centre) + 1) / 2
    others = (other for other in modes if other is not mode)
    return max(others, key=lambda m: m.height - power * np.log1p(m.distances(mode.centre)[0]))


def _core(whole: Integrand, draws: Array) -> Mode:
    """The normal approximation of draws, less those far out in a heavy tail."""
    x = draws.reshape(-1, draws.shape[2])
    low, middle, high = np.quantile(x, [0.05, 0.5, 0.95], axis=0)
    out = (np.abs(x - middle) / (high - low + 1e-300)).max(axis=1)
    x = x[out <= max(1.5, np.median(out))]
    return Mode.of(x, float(whole.at_draws(x[strided(len(x), 16)]).mean()))


def _differing(mode: Mode, homes: list[Mode], space: Space) -> tuple[str, ...]:
    """The coordinates in which a mode differs most from the nearest visited one."""
    gaps = [
        np.abs(mode.centre - home.centre) / np.hypot(mode.sds, home.sds)
        + np.abs(np.log(mode.sds / home.sds))
        for home in homes
    ]
    gap = min(gaps, key=np.linalg.norm)
    order = np.argsort(-gap)
    return tuple(
        dict.fromkeys(str(space.labels[j]) for j in order[gap[order] >= gap.max() / 2][:3])
    )
