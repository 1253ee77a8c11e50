"""The twin of `Horseshoe`."""

from typing import Any

import pymc as pm
from numpy.typing import ArrayLike

from pymc_models.priors.heavy_tailed import HorseshoePrior
from pymc_models.shrinkage import shrinkage


def horseshoe(
    X: ArrayLike, y: ArrayLike, row_precision: ArrayLike | None = None, *, scale: float, **rest: Any
) -> pm.Model:
    """Horseshoe slopes. The other arguments are those of `shrinkage`."""
    return shrinkage(X, y, row_precision, prior=HorseshoePrior(), scale=scale, **rest)
