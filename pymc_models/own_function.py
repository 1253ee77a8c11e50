"""The twin of a prior that a user has written as a PyMC function."""

from collections.abc import Callable, Sequence
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from pymc_models.parts import Tensor
from pymc_models.shrinkage import with_slopes

PriorFunction = Callable[[Sequence[str]], Tensor]
"""Called in a `pm.Model` with the term of each slope. It returns the slopes."""

PREFIX = "prior"


def declared(prior: PriorFunction, terms: Sequence[str]) -> Tensor:
    """Its variables get a prefix, so that they may have any names."""
    with pm.Model(name=PREFIX):
        slopes = prior(list(terms))
    if (
        not isinstance(slopes, pt.TensorVariable)
        or slopes.ndim != 1
        or slopes.type.shape[0] not in (None, len(terms))
    ):
        raise ValueError(f"a prior function must return a vector of its {len(terms)} slopes")
    return slopes


def own_function(
    X: ArrayLike,
    y: ArrayLike,
    row_precision: ArrayLike | None = None,
    *,
    prior: PriorFunction,
    terms: Sequence[str],
    scale: float,
    **rest: Any,
) -> pm.Model:
    """The slopes are `scale` times the function's. The other arguments are `with_slopes`'s."""
    return with_slopes(lambda *_: declared(prior, terms), X, y, row_precision, unit=scale, **rest)
