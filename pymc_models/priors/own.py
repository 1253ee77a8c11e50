"""The twins of priors that a user has written, as a `Prior` or as a PyMC function."""

from collections.abc import Callable, Sequence
from functools import partial

import pymc as pm
import pytensor.tensor as pt

from pymc_models.models.shrinkage import ShrinkageTwin
from pymc_models.parts import Tensor, number
from pymc_models.priors.base import Prior, independent
from pymc_models.slopes import Setting

PriorFunction = Callable[[Sequence[str]], Tensor]
"""Called in a `pm.Model` with the term of each slope. It returns the slopes."""

PREFIX = "prior"


class _PriorModel(pm.Model):
    """The model in which a prior function runs. In a twin, `gaussian` codes slopes for its data."""

    gaussian: Callable[[Tensor], Tensor] | None = None


def gaussian_slopes(sd: Tensor, count: int) -> Tensor:
    """`count` independent N(0, sd²) slopes, for a prior function to return.

    It is `pm.Normal` in a coding that has no funnel. A slope is non-centred while its sd is small
    beside what the data can resolve, and centred on a pilot estimate once it is large. Outside a
    regression's twin there are no data, and it is plainly non-centred.
    """
    model = pm.modelcontext(None)
    while model is not None and not isinstance(model, _PriorModel):
        model = model.parent
    if model is None or model.gaussian is None:
        return sd * pm.Normal("raw", shape=count)
    return model.gaussian(sd)


def declared(
    prior: PriorFunction, terms: Sequence[str], gaussian: Callable[[Tensor], Tensor] | None = None
) -> Tensor:
    """Its variables get a prefix, so that they may have any names."""
    with _PriorModel(name=PREFIX) as model:
        model.gaussian = gaussian
        slopes = prior(list(terms))
    if (
        not isinstance(slopes, pt.TensorVariable)
        or slopes.ndim != 1
        or slopes.type.shape[0] not in (None, len(terms))
    ):
        raise ValueError(f"a prior function must return a vector of its {len(terms)} slopes")
    return slopes


@ShrinkageTwin
def own_function(
    setting: Setting, *, prior: PriorFunction, terms: Sequence[str], scale: float, source: str
) -> Tensor:
    """The slopes are `scale` times the function's. `source` only names it."""
    return number("unit", scale) * declared(prior, terms, partial(setting.gaussian, unit=scale))


@ShrinkageTwin
def own_prior(setting: Setting, *, prior: Prior, scale: float, source: str) -> Tensor:
    """Each slope is `scale` times `prior`. `source` only names it."""
    return independent(prior, scale, setting.count)
