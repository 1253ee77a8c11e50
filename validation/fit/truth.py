"""The exact posterior, arranged for comparison with draws."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy import special

from analytic import Posterior
from analytic.arrays import FloatArray, Parameters
from analytic.marginal import Marginal, Tabulated
from validation.backends.records import labels_of
from validation.backends.trace import Trace, numbered_axes
from validation.core.arrays import side_by_side
from validation.core.errors import InputError
from validation.data import Design
from validation.fit.naming import Names, assemble, find_sources

_REFERENCE_DRAWS = 50_000
_KNOTS = special.ndtr(np.linspace(-4.0, 4.0, 161))


def _definiteness(covariances: FloatArray) -> FloatArray:
    """The correlation matrix's least eigenvalue, so that units play no part; 0 if asymmetric."""
    sd = np.sqrt(np.abs(np.diagonal(covariances, axis1=1, axis2=2))).clip(1e-150)
    correlations = covariances / sd[:, :, None] / sd[:, None]
    symmetric = (np.abs(correlations - correlations.mT) < 1e-4).all(axis=(1, 2))
    return np.linalg.eigvalsh(correlations)[:, 0] * symmetric


@dataclass(frozen=True, eq=False)
class Quantity:
    """An array to be checked: its distribution, and a large sample from it."""

    labels: list[str]
    marginal: Marginal
    sample: FloatArray

    @cached_property
    def _sorted(self) -> FloatArray:
        return np.sort(np.ascontiguousarray(self.sample.T)).T

    def quantiles(self, levels: ArrayLike) -> FloatArray:
        """Of the sample, as `np.quantile` has them. One sort is far quicker than its selections."""
        ordered, last = self._sorted, len(self.sample) - 1
        below, share = np.divmod(np.multiply(levels, last), 1)
        low, high = (ordered[np.minimum(below.astype(int) + k, last)] for k in (0, 1))
        return low + (share * (high - low).T).T

    @cached_property
    def _table(self) -> Marginal:
        # A mixture's CDF is slow, and so smooth in normal scores that a table of it loses nothing.
        if isinstance(self.marginal, Tabulated):
            return self.marginal
        knots = self.quantiles(_KNOTS)
        tables = (tuple(a.reshape(len(knots), -1).T) for a in (knots, self.marginal.score(knots)))
        return Tabulated(self.marginal.mean, self.marginal.variance, *tables)

    def scores(self, values: FloatArray) -> FloatArray:
        """Normal scores of (draws, ...) values, as (draws, entries): N(0, 1) if they are right."""
        return self._table.score(values).reshape(len(values), -1).clip(-8, 8)


class Truth:
    """A posterior with its data, and a large reference sample from it.

    The sample stands in for whatever has no closed form, such as the mean of a product of normal
    scores, and its own Monte Carlo error then enters the comparison.
    """

    def __init__(self, posterior: Posterior, design: Design, rng: Generator) -> None:
        self.posterior, self.design = posterior, design
        self.parameters = posterior.draw(_REFERENCE_DRAWS, rng)
        self.shapes = {name: values.shape[1:] for name, values in self.parameters.items()}
        self.sample_size = 1 / (1 / _REFERENCE_DRAWS + 1 / posterior.reference.effective_size)

    @cached_property
    def typical(self) -> dict[str, FloatArray]:
        """One draw of middling density."""
        some = self.first(101)
        order = np.argsort(self.posterior.log_density(some))
        middle = order[len(order) // 2]
        return {name: values[middle : middle + 1] for name, values in some.items()}

    def first(self, count: int) -> dict[str, FloatArray]:
        return {name: values[:count] for name, values in self.parameters.items()}

    def supports(self, parameters: Parameters) -> np.ndarray:
        """Which draws are possible at all: finite, with positive variances."""
        inside = []
        for name, values in parameters.items():
            support, finite = self.posterior.supports[name], np.isfinite(values)
            if support == "covariance":
                values = _definiteness(np.where(finite, values, 0))[:, None, None] - 1e-13
            inside.append((finite & ((values > 0) | (support == "real"))).reshape(len(values), -1))
        return np.hstack(inside).all(1)

    def _lacking(self, found: Collection[str], rows: Any) -> str | None:
        """A parameter that the likelihood of these rows needs, and that is not among `found`."""
        try:
            self.posterior.likelihood({k: self.parameters[k][:1] for k in found}, rows)
        except KeyError as error:
            return error.args[0]
        return None

    def require_enough(self, found: Collection[str], owner: str) -> None:
        """Only a hyperparameter or the groups' effects may be missing."""
        if name := self._lacking(found, self.design.X[:1]):
            raise InputError(
                f"the {owner} has no variable {name!r}: say which is, with --name {name}=YOURS "
                f"or names={{{name!r}: ...}}"
            )

    def can_predict(self, found: Collection[str]) -> bool:
        """Whether these parameters fix the likelihood of the design's rows."""
        return not self._lacking(found, self.design.covariates[:1])

    def parameters_in(self, trace: Trace, names: Names | None) -> dict[str, FloatArray]:
        """The parameters, as (chain, draw, ...), among a user's draws."""
        sources = find_sources(self.shapes, trace.values, names, "trace")
        self.require_enough(sources, "trace")
        if min(trace.shape) < 1:
            raise InputError("the trace holds no draws")
        draws, parameters = trace.end_to_end(), {}
        for name, source in sources.items():
            pieces, shape = [draws[v] for v in source.variables], self.shapes[name]
            if pieces and not (finite := np.isfinite(side_by_side(pieces)).all(axis=1)).all():
                chain, draw = np.unravel_index(finite.argmin(), trace.shape)
                raise InputError(f"the trace's {name} is not finite at chain {chain}, draw {draw}")
            values = assemble(name, source, draws, shape, "trace")
            parameters[name] = values.reshape(*trace.shape, *shape)
        return parameters

    def labels(self, name: str, shape: tuple[int, ...]) -> list[str]:
        return labels_of(name, self.axes(name, shape))

    def axes(self, name: str, shape: tuple[int, ...]) -> dict[str, list]:
        """Dimension names and coordinates for an array of the posterior."""
        columns, responses = list(self.design.columns), list(self.design.responses)
        known = {
            "w": {"coefficient": columns, "response": responses},
            "noise_variance": {"response": responses},
            "noise_covariance": {"response": responses, "other_response": responses},
            **{name: self.design.labelled(axes) for name, axes in self.posterior.axes.items()},
        }.get(name)
        return dict(list(known.items())[: len(shape)]) if known else numbered_axes(name, shape)

    def quantity(self, labels: list[str], sample: FloatArray, exact: Marginal | None) -> Quantity:
        marginal = exact or Tabulated.of_sample(sample, effective_size=self.sample_size)
        return Quantity(labels, marginal, sample)

    @cached_property
    def quantities(self) -> dict[str, Quantity]:
        marginals = self.posterior.marginals()
        return {
            name: self.quantity(self.labels(name, sample.shape[1:]), sample, marginals.get(name))
            for name, sample in self.posterior.quantities(self.parameters).items()
            if sample.size
        }


@dataclass(frozen=True, eq=False)
class Draws:
    """A sampler's draws, each as (chain, draw, ...), beside the truth they should follow."""

    truth: Truth
    chained: Parameters

    @property
    def shape(self) -> tuple[int, ...]:
        return next(iter(self.chained.values())).shape[:2]

    @cached_property
    def parameters(self) -> dict[str, FloatArray]:
        """With the chains end to end."""
        return {name: np.concatenate(v) for name, v in self.chained.items()}

    @cached_property
    def quantities(self) -> dict[str, FloatArray]:
        found = self.truth.posterior.quantities(self.parameters)
        return {name: values for name, values in found.items() if values.size}

    @property
    def checked(self) -> list[Quantity]:
        return [self.truth.quantities[name] for name in self.quantities]

    @cached_property
    def labels(self) -> list[str]:
        return [label for quantity in self.checked for label in quantity.labels]

    @cached_property
    def reference_size(self) -> FloatArray:
        return np.concatenate(
            [np.full(len(q.labels), q.marginal.effective_size) for q in self.checked]
        )

    @cached_property
    def scores(self) -> FloatArray:
        """The normal scores of every quantity, shape (chain, draw, labels)."""
        pairs = zip(self.checked, self.quantities.values(), strict=True)
        return self.by_chain(np.hstack([quantity.scores(values) for quantity, values in pairs]))

    def by_chain(self, values: FloatArray) -> FloatArray:
        return values.reshape(*self.shape, -1)
