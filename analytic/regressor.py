"""Any model or point estimator as a scikit-learn regressor."""

from dataclasses import fields, is_dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from analytic.arrays import FloatArray, finite
from analytic.base import Model, Posterior
from analytic.bases import Basis
from analytic.estimators.base import Estimator
from analytic.estimators.validated import ValidatedEstimator


class Regressor(RegressorMixin, BaseEstimator):
    """A model for `Pipeline`, `cross_val_score` and `GridSearchCV`.

    Parameters
    ----------
    model
        A Bayesian model or a point estimator. Its arguments can be tuned, as ``model__precision``.
    basis
        Basis functions to apply to X. They learn from the training rows of each fit alone.
    fit_intercept
        Put a column of ones first, unless one is there. A prior's first entry is then the
        intercept's.
    random_state
        Seeds the split of an estimator that holds out validation rows.

    Attributes
    ----------
    result_
        The posterior or the point estimate.
    coef_, intercept_
        The posterior mean or the estimate, shaped as in scikit-learn's linear models.
    """

    def __init__(
        self,
        model: Model | Estimator,
        *,
        basis: Basis | None = None,
        fit_intercept: bool = True,
        random_state: int | None = 0,
    ) -> None:
        self.model = model
        self.basis = basis
        self.fit_intercept = fit_intercept
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. `sample_weight` holds row precisions, which are not counts."""
        if not isinstance(self.model, Model | Estimator):
            raise ValueError(f"model must be a model such as GPrior(g=10), not {self.model!r}")
        X, y = validate_data(self, X, y, dtype=float, multi_output=True, y_numeric=True)
        X, y, precision = _informative_rows(np.asarray(X), np.asarray(y), sample_weight)
        self._response_shape = y.shape[1:]
        if not self.model._several_responses and y.shape[1:] == (1,):
            column_or_1d(y, warn=True)
        self.basis_ = None if self.basis is None else self.basis.fit(X)
        features = self._features(X)
        self._adds_ones = self.fit_intercept and not (features[:, 0] == 1).all()
        seed: Any = (
            {"seed": self.random_state} if isinstance(self.model, ValidatedEstimator) else {}
        )
        one_response = y.reshape(-1) if y.size == len(y) else y
        result = self.model.fit(self._with_ones(features), one_response, precision, **seed)
        weights = result.mean if isinstance(result, Posterior) else result.coefficients
        weights = weights.reshape(-1, *self._response_shape)
        self.result_ = result
        self.coef_ = weights[int(self._adds_ones) :].T
        self.intercept_ = weights[0] if self._adds_ones else 0.0
        return self

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """The predictive mean and, if asked, the predictive sd, which includes the noise."""
        check_is_fitted(self, "result_")
        features = self._features(validate_data(self, X, dtype=float, reset=False))
        prediction = self.result_.predict(self._with_ones(features))
        shape = (-1, *self._response_shape)
        if isinstance(prediction, np.ndarray):
            if return_std:
                raise ValueError(f"{type(self.model).__name__} is a point estimate, with no sd")
            return prediction.reshape(shape)
        mean = prediction.mean.reshape(shape)
        return (mean, prediction.sd.reshape(shape)) if return_std else mean

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """This regressor's arguments and, if `deep`, those of its model and its basis."""
        params = super().get_params(deep=False)
        for part in ("model", "basis") if deep else ():
            for field in fields(params[part]) if is_dataclass(params[part]) else ():
                params[f"{part}__{field.name}"] = getattr(params[part], field.name)
        return params

    def set_params(self, **params: Any) -> Self:
        """Set arguments. Models and bases are frozen, so they are replaced by changed copies."""
        super().set_params(**{name: value for name, value in params.items() if "__" not in name})
        changes: dict[str, dict[str, Any]] = {}
        for name, value in params.items():
            part, nested, field = name.partition("__")
            if name not in self.get_params():
                raise ValueError(f"{self!r} has no parameter {name!r}")
            if nested:
                changes.setdefault(part, {})[field] = value
        for part, changed in changes.items():
            setattr(self, part, replace(getattr(self, part), **changed))
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = getattr(self.model, "_several_responses", False)
        return tags

    def _features(self, X: ArrayLike) -> FloatArray:
        return np.asarray(X) if self.basis_ is None else self.basis_(X)

    def _with_ones(self, features: FloatArray) -> FloatArray:
        return np.insert(features, 0, 1.0, axis=1) if self._adds_ones else features


def _informative_rows(
    X: FloatArray, y: FloatArray, sample_weight: ArrayLike | None
) -> tuple[FloatArray, FloatArray, FloatArray | None]:
    """scikit-learn allows a weight of zero, which leaves the row out."""
    if sample_weight is None:
        return X, y, None
    weight = finite("sample_weight", sample_weight)
    if weight.shape != (len(y),) or (weight < 0).any() or not weight.any():
        raise ValueError(f"sample_weight needs {len(y)} values, none negative and not all zero")
    return X[weight > 0], y[weight > 0], weight[weight > 0]
