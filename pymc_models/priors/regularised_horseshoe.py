"""The twin of `RegularisedHorseshoe`."""

import pymc as pm
import pytensor.tensor as pt

from pymc_models.models.shrinkage import ShrinkageTwin
from pymc_models.parts import Tensor, number
from pymc_models.priors.horseshoe import global_local
from pymc_models.slopes import Setting


@ShrinkageTwin
def regularised_horseshoe(
    setting: Setting, *, global_scale: float, slab_scale: float, slab_df: float = 4.0
) -> Tensor:
    """The horseshoe's variance v becomes v·c² / (v + c²), and c² is inverse gamma."""
    sd = global_local(global_scale, setting.count)
    shape, scale = (
        number("slab_shape", slab_df / 2),
        number("slab_rate", slab_df * slab_scale**2 / 2),
    )
    slab = pm.InverseGamma("slab_variance", shape, scale)
    return setting.gaussian(sd / pt.sqrt(1 + sd**2 / slab))
