"""Whether chains that disagree are one posterior under different labels."""

import numpy as np

from validation.backends.premises.integral import space_of
from validation.core.arrays import Array, strided
from validation.core.chains import split_r_hat
from validation.evidence.symmetry.fold import SymmetryFold
from validation.evidence.symmetry.search import find_moves
from validation.fit.base import Fit

_BUDGET = 4000  # evaluations, for each search
_AGREED = 1.02  # an R-hat


def switched_parameters(fit: Fit) -> list[str]:
    """Those that a symmetry moves, if the chains agree once all are given one labelling.

    The symmetry is the posterior's, or failing that the likelihood's alone.
    """
    backend, points = fit.backend, fit.points
    if any(p.discrete for p in backend.parameters):
        return []
    space = space_of(backend, fit.found, backend.dimension)
    some = points[:, strided(points.shape[1], 250)]
    embedded = space.embed(some.reshape(-1, backend.dimension)).reshape(*some.shape[:2], -1)

    def of_posterior(y: Array) -> Array:
        return backend.log_density(space.project(y))

    def of_likelihood(y: Array) -> Array:
        return backend.log_likelihood(space.project(y)).sum(axis=1)

    for function in (of_posterior, of_likelihood):
        with np.errstate(all="ignore"):
            if not (moves := find_moves(function, embedded, _BUDGET)[0]):
                continue
            folded = SymmetryFold.of(moves, points, space, np.random.default_rng(fit.seed)).draws
            before, after = (split_r_hat(each) for each in (points, folded))
        if after.max() < min(_AGREED, 1 + (before.max() - 1) / 4):
            moved = ~np.isclose(folded, points).all(axis=(0, 1))
            return [p.name for p in backend.parameters if moved[p.columns].any()]
    return []
