"""The twin of `StudentT`."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pymc_models.models.shrinkage import ShrinkageTwin
from pymc_models.parts import Tensor
from pymc_models.priors.base import Prior, independent
from pymc_models.slopes import Setting


@ShrinkageTwin
def student_t(setting: Setting, *, df: float, scale: float) -> Tensor:
    """Each slope is `scale` times a standard Student t."""
    return independent(StudentTPrior(df), scale, setting.count)


@dataclass(frozen=True)
class StudentTPrior(Prior):
    """The standard Student t, whose sd is √(df / (df − 2)), not 1."""

    df: Any

    def logp(self, w: Tensor) -> Tensor:
        return pm.logp(
            pm.StudentT.dist(nu=pt.as_tensor(self.df).astype("float64"), sigma=np.float64(1)), w
        )

    def random(self, rng: np.random.Generator, size: Any) -> np.ndarray:
        return rng.standard_t(self.df, size)

    @property
    def _shape(self) -> float:
        return self.df

    def _with_shape(self, shape: Any) -> Self:
        return type(self)(shape)
