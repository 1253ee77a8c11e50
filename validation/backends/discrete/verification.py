"""Second routes to the sum, since its structure was found by trial at a few points."""

from collections.abc import Callable

import numpy as np

from validation.backends.discrete.elimination import bounded
from validation.backends.discrete.tables import Tables
from validation.backends.discrete.terms import Chain
from validation.backends.trace import Trace
from validation.core.arrays import Array, strided
from validation.core.text import listing

_DRAWS, _COMBINATIONS = 48, 12


def frameworks_own(tables: Tables, ours: Callable[[Array], Array], points: Array) -> Array:
    """log p(θ, y) = log p(θ, z, y) − log p(z | θ, y) at any z (Chib 1995).

    The first term is the framework's. Where no z is possible, `ours` has nothing to be held to.
    """
    grid, rng = tables.grid, np.random.default_rng(0)
    uniforms = rng.random((len(grid.sizes), len(points)))
    drawn, log_chance = tables.whole.draw(tables.values(points), uniforms)
    at = grid.points(points, drawn.T)
    idle = grid.joint.part(grid.idle).log_density(at) if grid.idle else np.zeros(len(at))
    with np.errstate(invalid="ignore"):
        theirs = grid.joint.density.frameworks_own(at) - idle - log_chance
    found = ours(points)
    return np.where(np.isneginf(idle) | np.isneginf(found), found, theirs)


def doubts_of(chain: Chain, points: Array, trace: Trace) -> list[str]:
    """At posterior draws, with latents from their posterior, from beside it and from anywhere."""
    tables, grid, rng = chain.tables, chain.tables.grid, np.random.default_rng(0)
    some = points[strided(len(points), _DRAWS)]
    values = np.hstack([tables.values(block) for block in tables.blocks(some)])
    likely = tables.whole.draw(values, rng.random((len(grid.sizes), len(some))))[0].T
    unlike, outside = set(), np.zeros(len(grid.sizes), dtype=bool)
    for k, point in enumerate(some):
        anywhere = grid.some(_COMBINATIONS, rng)
        beside = np.where(
            rng.random(anywhere.shape) < 2 / max(len(outside), 4), anywhere, likely[k]
        )
        tried = np.vstack([likely[k], beside, anywhere])
        direct = bounded(tables.joint.pointwise(at := grid.points(point, tried)))
        same = np.isclose(values[tables.ids_at(tried), k], direct, 1e-9, 1e-9)
        unlike.update(tables.owners[~same.all(axis=0)].tolist())
        low, high = grid.bounds(at[[0, -1]])
        outside |= ((low < grid.low) | (high >= grid.low + grid.sizes)).any(axis=0)
    doubts = []
    if unlike:
        doubts.append(
            f"the sum over {listing(grid.names)} misreads {listing(sorted(unlike))}, which depends "
            "on them otherwise in the posterior than near the model's start: sum them out by hand"
        )
    if beyond := [*dict.fromkeys([*grid.owners(outside), *_beyond(tables, trace)])]:
        doubts.append(
            f"{listing(beyond)} takes values that the sum left out: is the trace another model's?"
        )
    if not chain.leaks and chain.mass.is_off(values):
        doubts.append(f"the prior of {listing(grid.names)} does not sum to 1 in the posterior")
    return doubts


def _beyond(tables: Tables, trace: Trace) -> list[str]:
    """The latents that the trace holds with a value outside their range."""
    grid, found = tables.grid, []
    for name in (name for name in grid.names if name in trace.values):
        own = np.isin(grid.columns, grid.joint.columns_of([name]))
        low, high = grid.low[own].min(), (grid.low + grid.sizes - 1)[own].max()
        found += [name] * bool(trace.values[name].min() < low or trace.values[name].max() > high)
    return found
