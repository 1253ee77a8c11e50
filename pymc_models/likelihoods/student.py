"""The twin of `RobustRegression`."""

from typing import Any

import pymc as pm
from numpy.typing import ArrayLike

from pymc_models.likelihoods.gaussian import with_noise
from pymc_models.parts import Tensor, fixed_or


def robust_regression(
    X: ArrayLike,
    y: ArrayLike,
    row_precision: ArrayLike | None = None,
    *,
    df: ArrayLike,
    **rest: Any,
) -> pm.Model:
    """Student t noise. The other arguments are those of `mixed`."""

    def student(name: str, **arguments: Any) -> Tensor:
        return pm.StudentT(name, nu=fixed_or(pm.Gamma, "df", df), **arguments)

    return with_noise(student, X, y, row_precision, **rest)
