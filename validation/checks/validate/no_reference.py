"""Where no route reaches the posterior, the two joint densities can still be compared."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from analytic.base import Reference
from analytic.ensemble import Drawn
from validation.checks.battery.identity import BULK, ONE_CODING, Identity, check_identity, skipped
from validation.checks.diff.places import rough_draws, scattered
from validation.core.errors import InputError
from validation.fit.exact import structure_of
from validation.fit.table import TableFit
from validation.fit.truth import Truth
from validation.fit.twin import Twin

# Each point costs some inversions of the twin's Jacobian, so larger models get fewer.
_MAX_DIMENSION, _CUBES, _LEAST_POINTS = 2000, 4 * 10**9, 6


class _Unnormalised(Drawn):
    """With a log evidence of zero, its `log_density` is the exact joint density."""

    reference = Reference(0.0)


def identity_without_reference(
    fit: TableFit, twin_of: Callable[[Truth], Twin], rng: Generator
) -> Identity:
    """Rough draws of the shipped twin say where to look. The verdict does not rest on them."""
    structure = structure_of(fit.model, fit.design)
    if not structure.has_density:
        return ONE_CODING
    try:
        if (size := fit.backend.dimension) > _MAX_DIMENSION:
            return skipped(f"it takes at most {_MAX_DIMENSION:,} parameters, not {size:,}")
        points = rng.permutation(rough_draws(fit.backend, scattered(fit.backend, rng), rng))
    except InputError as error:
        return skipped(f"there are no points at which to compare the densities: {error}")
    draws = fit.backend.values(list(structure.supports), points)
    twin = twin_of(Truth(_Unnormalised(structure, draws), fit.design, rng))
    return check_identity(twin, rng, int(np.clip(_CUBES // size**3, _LEAST_POINTS, BULK)))
