"""A prior on the slopes as a whole twin, with Gaussian noise."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from pymc_models.parts import (
    Names,
    Tensor,
    coordinates,
    inverse_gamma_variance,
    number,
    regression_data,
)
from pymc_models.slopes import Declaration, Setting, shrunk_weights


class ShrinkageTwin:
    """A decorator for a function that declares slopes, given a `Setting` and its own arguments.

    The result is called as any twin is, with the arguments of `analytic.Shrinkage` as well. Its
    method `slopes` gives the prior alone, for the ``slopes=`` of another twin.
    """

    def __init__(self, declare: Callable[..., Tensor]) -> None:
        self._declare, self.__name__, self.__doc__ = declare, declare.__name__, declare.__doc__

    def slopes(self, **arguments: Any) -> Declaration:
        return partial(self._declare, **arguments)

    def __call__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        row_precision: ArrayLike | None = None,
        *,
        noise_precision: float | None = None,
        noise_shape: float | None = None,
        noise_scale: float | None = None,
        intercept_mean: float = 0.0,
        intercept_precision: float | None = None,
        columns: Names = None,
        **arguments: Any,
    ) -> pm.Model:
        with pm.Model(coords=coordinates(X, columns)) as model:
            design, observed, row_sd = regression_data(X, y, row_precision)
            if noise_precision is not None:
                sd = number("known_noise_sd", noise_precision**-0.5)
            else:
                sd = pt.sqrt(inverse_gamma_variance(noise_shape, noise_scale))
            precision = np.ones(np.shape(y)) if row_precision is None else np.asarray(row_precision)
            setting = Setting(np.asarray(X, dtype=float), y, precision, noise_precision, lambda: sd)
            w = shrunk_weights(
                self.slopes(**arguments), setting, intercept_mean, intercept_precision
            )
            pm.Normal("y", mu=pt.dot(design, w), sigma=sd * row_sd, observed=observed, dims="row")
        return model
