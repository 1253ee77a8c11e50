"""The twin of `StudentT`."""

from typing import Any

import pymc as pm
from numpy.typing import ArrayLike

from pymc_models.priors.heavy_tailed import StudentTPrior
from pymc_models.shrinkage import shrinkage


def student_t(
    X: ArrayLike, y: ArrayLike, row_precision: ArrayLike | None = None, *, df: float, **rest: Any
) -> pm.Model:
    """Student t slopes. The other arguments are those of `shrinkage`."""
    return shrinkage(X, y, row_precision, prior=StudentTPrior(df), **rest)
