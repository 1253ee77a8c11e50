"""The twins of the two horseshoes, whose other arguments are `with_slopes`'s."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from pymc_models.parts import Tensor, number
from pymc_models.priors.heavy_tailed import HorseshoePrior
from pymc_models.shrinkage import gaussian_slopes, shrinkage, with_slopes


def horseshoe(
    X: ArrayLike,
    y: ArrayLike,
    row_precision: ArrayLike | None = None,
    *,
    scale: float | None = None,
    global_scale: float | None = None,
    **rest: Any,
) -> pm.Model:
    """The global scale is half-Cauchy(`global_scale`), or else is held at `scale`."""
    if scale is not None:
        return shrinkage(X, y, row_precision, prior=HorseshoePrior(), scale=scale, **rest)

    def slopes(count: int, _: Tensor) -> Tensor:
        return gaussian_slopes(_global_local(global_scale, count), count)

    return with_slopes(slopes, X, y, row_precision, **rest)


def regularised_horseshoe(
    X: ArrayLike,
    y: ArrayLike,
    row_precision: ArrayLike | None = None,
    *,
    global_scale: float,
    slab_scale: float,
    slab_df: float = 4.0,
    **rest: Any,
) -> pm.Model:
    """The horseshoe's variance v becomes v·c² / (v + c²), and c² is inverse gamma."""

    def slopes(count: int, _: Tensor) -> Tensor:
        sd = _global_local(global_scale, count)
        shape, scale = (
            number("slab_shape", slab_df / 2),
            number("slab_rate", slab_df * slab_scale**2 / 2),
        )
        return gaussian_slopes(
            sd / pt.sqrt(1 + sd**2 / pm.InverseGamma("slab_variance", shape, scale)), count
        )

    return with_slopes(slopes, X, y, row_precision, **rest)


def _global_local(global_scale: float | None, count: int) -> Tensor:
    tau = pm.HalfCauchy("global_scale", number("global_scale_scale", global_scale))
    return tau * pm.HalfCauchy("local_scale", number("local_scale_scale", 1), shape=count)
