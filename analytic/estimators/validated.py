"""Estimators that follow a path on training rows and keep its best step on validation rows."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from analytic.arrays import FloatArray, Seed, numeric, positive
from analytic.estimators.base import Estimator, PointEstimate
from analytic.estimators.centred import Centred
from analytic.factor import Factor


@dataclass(frozen=True, eq=False)
class ValidatedEstimate(PointEstimate):
    """`coefficients` is ``path[step]``: it is fitted to the training rows alone.

    Attributes
    ----------
    step
        The step of least validation error. Step 0 is the starting point.
    path
        A row of coefficients for each step.
    training_errors, validation_errors
        The mean of row precision times squared residual, at each step. The least validation error
        was chosen on those rows, so it understates the error on new ones.
    """

    step: int
    path: FloatArray
    training_errors: FloatArray
    validation_errors: FloatArray


V = TypeVar("V", bound=ValidatedEstimate, covariant=True)


@dataclass(frozen=True, kw_only=True)
class ValidatedEstimator(Estimator[V]):
    """Without validation rows of your own, `validation_fraction` of the rows are held out."""

    needs_rows = True
    _several_responses = False

    validation_fraction: float = 0.25

    def __post_init__(self) -> None:
        if positive("validation_fraction", self.validation_fraction) >= 1:
            raise ValueError(f"validation_fraction must be below 1, not {self.validation_fraction}")

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        row_precision: ArrayLike | None = None,
        *,
        names: Sequence[str] | None = None,
        validation: tuple[ArrayLike, ...] | None = None,
        seed: Seed = 0,
    ) -> V:
        """As `Estimator.fit`, judged on `validation`: (X, y) or (X, y, row_precision).

        Without it, the rows are split at random by `seed`.
        """
        factor = Factor.of(X, y, row_precision, names=names)
        factor.require_one_response(type(self).__name__)
        if validation is not None:
            return self._follow(Centred.of(factor), _validation_factor(validation, factor))
        precision = None if row_precision is None else numeric("row_precision", row_precision)
        return self._fit(factor, numeric("X", X), numeric("y", y), precision, seed)

    def _fit(
        self,
        factor: Factor,
        X: FloatArray,
        y: FloatArray,
        precision: FloatArray | None,
        seed: Seed = 0,
    ) -> V:
        if factor.rows < 2:
            raise ValueError("one row cannot be split into training and validation rows")
        count = np.clip(round(self.validation_fraction * factor.rows), 1, factor.rows - 1)
        held = np.zeros(factor.rows, dtype=bool)
        held[np.random.default_rng(seed).permutation(factor.rows)[:count]] = True
        training, validation = (
            Factor.of(X[i], y[i], None if precision is None else precision[i], names=factor.names)
            for i in (~held, held)
        )
        training = replace(training, has_intercept=factor.has_intercept)
        return self._follow(Centred.of(training), validation)

    @abstractmethod
    def _follow(self, training: Centred, validation: Factor) -> V: ...


def judged(
    training: Centred, validation: Factor, slopes: FloatArray, *, prefer_last: bool = False
) -> dict[str, Any]:
    """The fields of a `ValidatedEstimate`, from a column of slopes per step.

    Of steps that differ by rounding alone, the first is kept, or the last if that is simpler.
    """
    path = training.coefficients(slopes)
    errors = _mean_squared_errors(validation, path)
    rounding = validation.resolution * np.linalg.norm(validation.triangle[:, -1])
    tied = np.sqrt(errors) <= np.sqrt(errors.min()) + rounding / np.sqrt(validation.rows)
    step = int(np.flatnonzero(tied)[-1 if prefer_last else 0])
    return {
        "coefficients": path[:, step],
        "step": step,
        "path": path.T,
        "training_errors": _mean_squared_errors(training.factor, path),
        "validation_errors": errors,
    }


def _mean_squared_errors(factor: Factor, path: FloatArray) -> FloatArray:
    residuals = factor.triangle[:, -1:] - factor.triangle[:, :-1] @ path
    return (residuals**2).sum(0) / factor.rows


def _validation_factor(validation: tuple[ArrayLike, ...], training: Factor) -> Factor:
    if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
        raise ValueError("validation must be (X, y) or (X, y, row_precision)")
    try:
        factor = Factor.of(*validation)
    except ValueError as error:
        raise ValueError(f"in the validation rows, {error}") from None
    if (factor.columns, factor.response_shape) != (training.columns, ()):
        raise ValueError(f"the validation rows need {training.columns} columns and one response")
    return factor
