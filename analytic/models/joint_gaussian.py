"""Regression as a by-product of a Gaussian model for the responses and the inputs together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy import linalg

from analytic.arrays import (
    FloatArray,
    Parameters,
    Seed,
    design_matrix,
    finite,
    prior_mean,
    read_only,
)
from analytic.base import Reference, Simulated
from analytic.conjugate import ConjugateModel, LinearPosterior
from analytic.factor import Factor, upper_root
from analytic.marginal import Marginal, Mixture
from analytic.models.multi_output import MultiOutput, variances_and_correlations
from analytic.positive_matrix import MatrixLike, PositiveMatrix
from analytic.predictive import Predictive
from analytic.structure import Support


@dataclass(frozen=True, kw_only=True)
class JointGaussian(ConjugateModel["JointGaussianPosterior"]):
    """Σ ~ InvWishart(df, scale), μ ~ N(mean, Σ / mean_precision), and each (y, x) ~ N(μ, Σ).

    `mean` and `scale` list the responses first, then the inputs. A first column of ones is not
    an input. The regression of y on x always has an intercept; `w` includes it only if X has
    that column.
    """

    _several_responses = True

    mean: ArrayLike = 0.0
    mean_precision: float
    df: float
    scale: MatrixLike

    models_inputs: ClassVar[bool] = True
    needs_rows: ClassVar[bool] = True  # for their means, when X has no column of ones
    evidence_of = "X and y together"

    def __post_init__(self) -> None:
        self._check(mean="array", mean_precision="positive", df="positive", scale="matrix")

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        row_precision: ArrayLike | None = None,
        *,
        names: Sequence[str] | None = None,
    ) -> "JointGaussianPosterior":
        factor = Factor.of(X, y, row_precision, names=names)
        if factor.has_intercept:
            return self.fit_factor(factor)
        padded = Factor.of(_with_ones(finite("X", X)), y, row_precision)
        return JointGaussianPosterior(self, factor, padded)

    def fit_factor(self, factor: Factor) -> "JointGaussianPosterior":
        if not factor.has_intercept:
            raise ValueError("JointGaussian needs the data's means: factor X with a column of ones")
        return JointGaussianPosterior(self, factor, factor)

    def _joint(self, size: int) -> MultiOutput:
        """The same prior, for the regression of (y, x) on a column of ones."""
        if np.shape(self.mean) not in ((), (size,)):
            raise ValueError(f"mean needs {size} entries: the responses, then the inputs")
        if self.df <= size - 1:
            raise ValueError(f"df must exceed {size - 1} for {size} responses and inputs")
        return MultiOutput(
            mean=prior_mean(self.mean, size, 1).T,
            precision=self.mean_precision,
            noise_df=self.df,
            noise_scale=PositiveMatrix.of("scale", self.scale, size),
        )

    def _conditional(self, columns: int, k: int) -> MultiOutput:
        """The prior that this one implies for the regression of y on (1, x)."""
        joint = self._joint(columns - 1 + k)
        # The prior is worth these rows of (1, y, x); factoring them as (1, x, y) regresses y on x.
        centre = np.sqrt(self.mean_precision) * np.append(1, joint.mean)
        spread = np.pad(joint._scale(columns - 1 + k).upper, ((0, 0), (1, 0)))
        order = [0, *range(1 + k, columns + k), *range(1, 1 + k)]
        triangle = upper_root(np.vstack([centre, spread])[:, order])
        root = triangle[:columns, :columns]
        return MultiOutput(
            mean=linalg.solve_triangular(root, triangle[:columns, columns:]),
            precision=PositiveMatrix(root),
            noise_df=self.df,
            noise_scale=PositiveMatrix(triangle[columns:, columns:]),
        )

    def _draw_prior(self, factor: Factor, rng: Generator) -> dict[str, FloatArray]:
        size = factor.columns - factor.has_intercept + factor.responses
        drawn = self._joint(size)._draw_prior(Factor.of([[1]], np.zeros((1, size))), rng)
        return {"joint_mean": drawn["w"][0], "joint_covariance": drawn["noise_covariance"]}

    def simulate(
        self, X: ArrayLike, y: ArrayLike, row_precision: ArrayLike | None = None, seed: Seed = None
    ) -> Simulated:
        rng, factor = np.random.default_rng(seed), Factor.of(X, y, row_precision)
        parameters, k = self._draw_prior(factor, rng), factor.responses
        mean, covariance = parameters.values()
        rows = rng.multivariate_normal(mean, covariance, size=factor.rows, method="cholesky")
        inputs = _with_ones(rows[:, k:]) if factor.has_intercept else rows[:, k:]
        return parameters, inputs, rows[:, :k].reshape(np.shape(y))


class JointGaussianPosterior(LinearPosterior):
    """Normal-inverse-Wishart. Predictions and leave-one-out densities are of y given x."""

    def __init__(self, model: JointGaussian, factor: Factor, padded: Factor) -> None:
        if factor.weighted:
            raise ValueError("JointGaussian models the rows of X too, so it takes no row_precision")
        self.factor, self._model = factor, model
        columns, k = padded.columns, padded.responses
        order = [0, *range(columns, columns + k), *range(1, columns)]
        on_ones = replace(
            padded,
            triangle=upper_root(padded.triangle[:, order]),
            names=padded.names[:1],
            response_shape=(len(order) - 1,),
        )
        self._joint = model._joint(len(order) - 1).fit_factor(on_ones)
        self._conditional = model._conditional(columns, k).fit_factor(padded)
        self._shown = slice(columns - factor.columns, None)

    def as_prior(self) -> JointGaussian:
        """The prior for the next batch of rows."""
        df, scale = self._joint._noise()
        mean_precision = self._model.mean_precision + self.factor.rows
        return JointGaussian(
            mean=self._joint.mean[0], mean_precision=mean_precision, df=df, scale=scale
        )

    def _padded(self, X: ArrayLike) -> FloatArray:
        X = design_matrix(X, self.factor.columns)
        return X if self.factor.has_intercept else _with_ones(X)

    @property
    def reference(self) -> Reference:
        return self._joint.reference

    @cached_property
    def mean(self) -> FloatArray:
        return read_only(self._conditional.mean[self._shown])

    @cached_property
    def covariance(self) -> FloatArray:
        start = self._shown.start * self.factor.responses
        return read_only(self._conditional.covariance[start:, start:])

    @property
    def supports(self) -> dict[str, Support]:
        return {"joint_mean": "real", "joint_covariance": "covariance"}

    def draw(self, size: int, seed: Seed = None) -> dict[str, FloatArray]:
        drawn = self._joint.draw(size, seed)
        return {"joint_mean": drawn["w"][:, 0], "joint_covariance": drawn["noise_covariance"]}

    def log_density(self, parameters: Parameters) -> FloatArray:
        mean, covariance = parameters["joint_mean"], parameters["joint_covariance"]
        return self._joint.log_density({"w": mean[:, None], "noise_covariance": covariance})

    def _regress(self, parameters: Parameters) -> dict[str, FloatArray]:
        mean, covariance, k = (
            parameters["joint_mean"],
            parameters["joint_covariance"],
            self.factor.responses,
        )
        slopes = np.linalg.solve(covariance[:, k:, k:], covariance[:, k:, :k])
        w = np.concatenate([mean[:, None, :k] - mean[:, None, k:] @ slopes, slopes], axis=1)
        noise = covariance[:, :k, :k] - covariance[:, :k, k:] @ slopes
        return {"w": w.reshape(-1, *self._conditional.mean.shape), "noise_covariance": noise}

    def quantities(self, parameters: Parameters) -> dict[str, FloatArray]:
        regression = self._conditional.quantities(self._regress(parameters))
        joint = variances_and_correlations("joint_", parameters["joint_covariance"])
        return {
            **regression,
            "w": regression["w"][:, self._shown],
            "joint_mean": parameters["joint_mean"],
            **joint,
        }

    def regression(self, parameters: Parameters, X: FloatArray) -> tuple[FloatArray, FloatArray]:
        return self._conditional.regression(self._regress(parameters), self._padded(X))

    def marginals(self) -> dict[str, Marginal]:
        regression, joint = self._conditional.marginals(), self._joint.marginals()
        return {
            "w": _part(regression["w"], self._shown),
            "noise_variance": regression["noise_variance"],
            "joint_mean": _part(joint["w"], 0),
            "joint_variance": joint["noise_variance"],
        }

    def fitted(self, X: ArrayLike) -> Marginal:
        return self._conditional.fitted(self._padded(X))

    def _predict(self, X: FloatArray, row_precision: FloatArray) -> Predictive:
        return self._conditional.predict(self._padded(X), row_precision)

    def equivalent_kernel(
        self, X_new: ArrayLike, X: ArrayLike, row_precision: ArrayLike | None = None
    ) -> FloatArray:
        return self._conditional.equivalent_kernel(
            self._padded(X_new), self._padded(X), row_precision
        )

    def leave_one_out(
        self, X: ArrayLike, y: ArrayLike, row_precision: ArrayLike | None = None
    ) -> FloatArray:
        return self._conditional.leave_one_out(self._padded(X), y, row_precision)


def _with_ones(X: FloatArray) -> FloatArray:
    return np.column_stack([np.ones(len(X)), X])


def _part(marginal: Any, index: int | slice) -> Mixture:
    fields = ("mean", "variance", "location", "scale")
    return replace(marginal, **{name: getattr(marginal, name)[index] for name in fields})
