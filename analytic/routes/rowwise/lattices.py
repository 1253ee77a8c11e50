"""How many nodes each stage of a `Nest` needs, found by trying them about the posterior's peaks."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np

from analytic.arrays import FloatArray
from analytic.base import NoReferenceError
from analytic.routes.integration.peak import Peak
from analytic.routes.rowwise.nest import FEWEST, Lattice
from analytic.routes.rowwise.outer import OuterLikelihood

# Those of few nodes have the width that suits them best. The long ones reach a second mode.
_LATTICES = (
    FEWEST,
    *map(Lattice, (4, 5, 7, 11), (1.15, 1.55, 1.8, 2.3)),
    *(Lattice(nodes, nodes / 7) for nodes in (21, 45, 99, 221)),
)
_PROBES, _PROBE_NANOSECONDS, _MOST_NODES = 32, 1e8, 4000
_NOISE, _TOO_NOISY = 0.02, 1.0  # variances of the log density: the first is as the proposal's own
_DEAR = 1e6  # nanoseconds. A dearer point will have fewer to average its noise with
_UNREACHED = 3e-4  # the most mass, over all levels, that may lie past a lattice's reach


def choose_lattices(outer: OuterLikelihood, peaks: Sequence[Peak]) -> None:
    """Each is judged by a far finer one, which spans the whole prior if there may be two modes."""
    if not outer.lattices:
        return
    count = int(np.clip(_PROBE_NANOSECONDS / (8 * outer.nanoseconds()), 8, _PROBES))
    probes = np.random.default_rng(0).standard_normal((count, outer.size + outer.scores))
    for probe, (centre, root, _) in zip(probes, cycle(peaks)):
        probe[: outer.size] = centre + root @ probe[: outer.size].clip(-2, 2)
    chosen = []
    for stage, sharpest in enumerate(outer.sharpest(probes)):
        nodes = 16 if outer.family.log_concave else int(max(10 * sharpest, 45))
        if nodes > _MOST_NODES:
            raise NoReferenceError("the groups' effects may have modes too narrow to be found")
        chosen.append(_best(outer, probes, stage, Lattice(nodes, max(nodes / 7, 2.8))))
    outer.lattices = chosen


def _best(outer: OuterLikelihood, probes: FloatArray, stage: int, fine: Lattice) -> Lattice:
    """The one with the least variance for its cost, of those that reach all the mass."""

    def estimates(own: Lattice) -> FloatArray:
        """The other stages err alike in every call, since the same points get the same shifts."""
        lattices = [own if s == stage else other for s, other in enumerate(outer.lattices)]
        return np.vstack([outer.by_group(part, lattices) for part in np.array_split(probes, 8)])

    exact, costs, reaches = estimates(fine), {}, False
    floor, overhead = _NOISE * min(1, _DEAR / outer.nanoseconds()), 4 / len(outer.lattices) ** 2
    for lattice in _LATTICES:
        if not reaches:
            missed = exact - estimates(fine._replace(cut=lattice.reach))
            if not (reaches := bool(missed.sum(1).mean() < _UNREACHED)):
                continue
        if (noise := float(((estimates(lattice) - exact) ** 2).sum(1).mean())) < _TOO_NOISY:
            costs[lattice] = (lattice.nodes + overhead) * (noise + floor)
        if noise < floor / 4:
            break
    if not costs:
        raise NoReferenceError("no quadrature of the groups' effects is precise enough")
    return min(costs, key=costs.__getitem__)
