"""What every Bayesian model and every posterior offers.

The checks, the commands and the reports use nothing else, so a new model needs no change there.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from analytic.arrays import FloatArray, Parameters, Seed, design_matrix, finite, literal, positive
from analytic.arrays import row_precisions as checked_precisions
from analytic.covariates import Covariates
from analytic.factor import Factor
from analytic.likelihood import Gaussian, Likelihood
from analytic.marginal import Marginal
from analytic.positive_matrix import PositiveMatrix
from analytic.predictive import Predictive
from analytic.structure import Axes, Structure, Support
from analytic.tabled import Tabled, labels_of


class NoReferenceError(ValueError):
    """No route without sampling reaches this posterior."""


@dataclass(frozen=True)
class Reference:
    """An evidence that owes nothing to MCMC, and how far it and the posterior can be trusted.

    Attributes
    ----------
    value, error
        The log evidence and its standard error.
    method
        The route that gave it.
    effective_size
        The number of independent draws that the posterior is worth: infinite unless it is itself a
        Monte Carlo estimate.
    doubts
        Empty if it can serve as the truth.
    """

    value: float
    error: float = 0.0
    method: str = "closed form"
    effective_size: float = np.inf
    doubts: tuple[str, ...] = ()


class Posterior(Tabled):
    """A posterior over the weights `w` and the model's other parameters, from `Model.fit`.

    That of a conjugate model also has ``equivalent_kernel(X_new, X)``, the weight of each training
    row in each prediction; ``leave_one_out(X, y)``, each row's exact log density given the others;
    and, if its prior is proper, ``as_prior()``, the model for the next batch of rows.
    """

    factor: Factor
    has_density = True
    """False if it has further parameters that it does not name: then there is no `log_density`."""

    @property
    @abstractmethod
    def reference(self) -> Reference:
        """The log evidence, with its `method`, its `error` and any `doubts`."""

    @property
    def log_evidence(self) -> float:
        """log p(y), with every constant."""
        return self.reference.value

    @property
    @abstractmethod
    def mean(self) -> FloatArray:
        """The weights' mean, shape (D,), or (D, k) for k responses."""

    @property
    @abstractmethod
    def covariance(self) -> FloatArray:
        """The covariance of the weights, in the order of ``mean.ravel()``."""

    @property
    @abstractmethod
    def supports(self) -> dict[str, Support]:
        """The parameters' names, and where each lives."""

    @property
    def axes(self) -> dict[str, Axes]:
        """Of the parameters whose entries are neither columns nor responses."""
        return {}

    def findings(self) -> dict[str, Any]:
        """Results that only some models have, such as inclusion probabilities, by name."""
        return {}

    def sharpened(self) -> Self:
        """The same posterior, computed finely enough to judge a sampler by."""
        return self

    @abstractmethod
    def draw(self, size: int, seed: Seed = None) -> dict[str, FloatArray]:
        """Independent draws of every parameter."""

    @abstractmethod
    def log_density(self, parameters: Parameters) -> FloatArray:
        """The normalised log density at each draw; over the lower triangle of a covariance."""

    def quantities(self, parameters: Parameters) -> dict[str, FloatArray]:
        """What to check and report, `w` first, from draws of the parameters."""
        return {name: parameters[name] for name in self.supports if name in parameters}

    @abstractmethod
    def marginals(self) -> dict[str, Marginal]:
        """The distribution of each of the `quantities` for which one is known."""

    def _table(self) -> tuple[str, list[str], dict[str, FloatArray]]:
        """The table of `crosscheck fit`."""
        labels, parts = list[str](), []
        for name, marginal in self.marginals().items():
            axes = [*self.axes.get(name, {}).values()] or [list(self.factor.names)] * (name == "w")
            labels += labels_of(name, np.shape(marginal.mean), axes)
            columns = marginal.mean, marginal.sd, *marginal.interval(0.95)
            parts.append([np.ravel(column) for column in columns])
        found = self.reference
        error = f" ± {found.error:.2g}" if found.error > 1e-6 else ""
        caption = (
            f"Log evidence {found.value:.6f}{error} ({'; '.join([found.method, *found.doubts])})."
        )
        return (
            caption,
            labels,
            dict(zip(("mean", "sd", "2.5%", "97.5%"), np.hstack(parts), strict=True)),
        )

    @abstractmethod
    def fitted(self, X: ArrayLike) -> Marginal:
        """The distribution of the regression function at each row of X, without noise."""

    def regression(self, parameters: Parameters, X: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Per draw, the mean of y, shape (draws, rows, k), and its covariance, (draws, k, k)."""
        return (parameters["w"] @ X.T)[..., None], parameters["noise_variance"][:, None, None]

    def likelihood(
        self, parameters: Parameters, X: ArrayLike, row_precision: ArrayLike | None = None
    ) -> Likelihood:
        """The responses at the rows of X, given each draw. By default, Gaussian by `regression`."""
        X = np.asarray(X)
        return Gaussian(*self.regression(parameters, X), checked_precisions(row_precision, len(X)))

    def predict(self, X: ArrayLike, row_precision: ArrayLike | None = None) -> Predictive:
        """The distribution of new responses at the rows of X."""
        X = design_matrix(X, self.factor.columns)
        return self._predict(X, checked_precisions(row_precision, len(X)))

    @abstractmethod
    def _predict(self, X: FloatArray, row_precision: FloatArray) -> Predictive: ...


Simulated = tuple[dict[str, FloatArray], FloatArray, FloatArray]
P = TypeVar("P", bound=Posterior, covariant=True)


class Model(ABC, Generic[P]):
    """A likelihood and a prior for a regression. Subclasses are frozen dataclasses.

    Nothing is added to X, centred or scaled. A first column of ones is the intercept.
    """

    proper: ClassVar[bool] = True
    models_inputs: ClassVar[bool] = False
    """Whether the evidence is a density of X as well as y."""
    _several_responses: ClassVar[bool] = False
    needs_rows: ClassVar[bool] = False
    """Whether `fit` uses more of the data than `fit_factor` is given."""
    sum_coded: ClassVar[bool] = False
    """Whether its prior is stated for factors that are coded to sum to zero."""

    @property
    def discrete(self) -> bool:
        """Whether y is counted, so that the evidence is a probability and not a density."""
        return False

    @property
    def takes_labels(self) -> bool:
        """Whether y may stand for labels, such as "ill" and "well"."""
        return False

    @property
    def evidence_of(self) -> str:
        """Evidences can be compared only between models that agree on this."""
        return f"{'the counts y' if self.discrete else 'y'} given X, under a proper prior"

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        row_precision: ArrayLike | None = None,
        *,
        names: Sequence[str] | None = None,
    ) -> P:
        """Condition on data. Row i has `row_precision[i]` times the model's noise precision.

        Errors cite columns by `names`, or by a DataFrame's own.
        """
        return self.fit_factor(Factor.of(X, y, row_precision, names=names))

    def fit_factor(self, factor: Factor) -> P:
        """Condition on data that have been factored, perhaps a chunk at a time."""
        raise ValueError(f"{type(self).__name__} needs the rows themselves, not their factor")

    @abstractmethod
    def given(
        self,
        X: ArrayLike,
        y: ArrayLike,
        row_precision: ArrayLike | None = None,
        *,
        names: Sequence[str] | None = None,
    ) -> Structure:
        """Its parameters and their exact joint density with these data, with nothing integrated."""

    @abstractmethod
    def simulate(
        self, X: ArrayLike, y: ArrayLike, row_precision: ArrayLike | None = None, seed: Seed = None
    ) -> Simulated:
        """Parameters from the prior, and the X and y that follow.

        The y given sets only a shape, and any default priors that depend on it.
        """

    def for_data(self, X: ArrayLike, y: ArrayLike, row_precision: ArrayLike | None = None) -> Self:
        """With any prior that was left out set from the data, as `fit` would set it.

        It raises at once if the data are of a kind that the model cannot take.
        """
        if isinstance(X, Covariates):
            X.require_plain()
        return self

    @property
    def states_slopes(self) -> bool:
        """Whether a stated prior ties it to the columns as written, so that none may be recoded."""
        return False

    @property
    def states_groups(self) -> bool:
        """The same for the columns of the group terms."""
        return True

    def against_zero(self) -> Self:
        """With the default prior on the intercept that suits a test against `y ~ 0`."""
        return self

    def restricted(self, columns: Sequence[int]) -> Self:
        """The model for some of the design's columns."""
        return self

    def rescaled(self, factor: float) -> Self | None:
        """This model with the weights' prior sd times `factor`; None if it has no such scale."""
        return None

    def _check(self, **kinds: Literal["array", "positive", "matrix", "pair"]) -> None:
        """Validate fields, and store them as immutable literals. An optional one may be None."""
        for name, kind in kinds.items():
            value: Any = getattr(self, name)
            if value is None and getattr(type(self), name, "required") is None:
                continue
            if kind == "matrix":
                PositiveMatrix.of(name, value)
            if kind == "pair" and not (
                np.shape(value) in ((), (2,)) and finite(name, value).min() > 0
            ):
                raise ValueError(
                    f"{name} must be a positive number, which fixes it, or a pair of them for its "
                    f"prior, not {value!r}"
                )
            if kind == "positive":
                value = positive(name, value)
            elif not isinstance(value, PositiveMatrix):
                value = literal(finite(name, value))
            object.__setattr__(self, name, value)
