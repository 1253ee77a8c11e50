"""Which terms of one coding answer to which terms of the other."""

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from validation.backends.records import Term
from validation.checks.diff.mapping import Following


class Pairing(NamedTuple):
    """Terms of the source that should add up to these of the target."""

    ours: list[Term]
    theirs: list[Term]

    @property
    def names(self) -> list[list[str]]:
        return [[term.name for term in side] for side in self]

    @property
    def label(self) -> str:
        ours, theirs = (" + ".join(names) or "nothing" for names in self.names)
        return ours if ours == theirs else f"{ours} against {theirs}"


def pair_terms(following: Following, moves: np.ndarray) -> list[Pairing]:
    """The connected parts of a graph on both models' terms.

    Terms are joined by name; a reparameterised variable to the columns of the target that it
    `moves`; and a potential to its namesake, to its one parent, or to the data.
    """
    source, target = following.source, following.target
    ours, theirs = source.inspect().terms, target.inspect().terms
    terms, sides = [*ours, *theirs], np.repeat([0, 1], [len(ours), len(theirs)])
    node = {(sides[i], term.name): i for i, term in enumerate(terms)}
    edges = np.eye(len(terms), dtype=bool)
    for link in following.links:
        ends = [(side, name) for side in (0, 1) for name in link[side]]
        if all(end in node for end in ends):
            edges[node[ends[0]], [node[end] for end in ends]] = True
    alone = edges.sum(0) + edges.sum(1) == 2
    for p in source.parameters:
        for q in target.parameters:
            i, j = node[0, p.name], node[1, q.name]
            edges[i, j] |= alone[i] and alone[j] and moves[q.columns, p.columns].any()
    data = [i for i, term in enumerate(terms) if term.kind == "observed"]
    loose = [i for i in data if alone[i]]
    for i, term in ((i, term) for i, term in enumerate(terms) if term.kind == "potential"):
        parents = [node[sides[i], name] for name in term.parents]
        if (namesake := node.get((1 - sides[i], term.name))) is not None:
            edges[i, namesake] = True
        elif len(parents) == 1 and (terms[parents[0]].improper or len(loose) != 1):
            edges[i, parents] = True
        else:
            loose += [i, *(data if not loose and len(data) <= 2 else [])]
    edges[np.ix_(loose, loose)] = True
    count, parts = connected_components(edges, directed=False)
    pairings = [Pairing([], []) for _ in range(count)]
    for term, side, part in zip(terms, sides, parts, strict=True):
        pairings[part][side].append(term)
    return pairings
