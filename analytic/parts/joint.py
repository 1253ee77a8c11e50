"""A likelihood, a prior on the weights and groups, put together on some data."""

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from analytic.arrays import FloatArray, Parameters, design_matrix, row_precisions
from analytic.covariates import Covariates
from analytic.factor import Factor
from analytic.groups.effects import GroupEffects
from analytic.likelihood import Likelihood
from analytic.parts.family import Family
from analytic.predictive import Forecaster
from analytic.structure import Component, Data, Ensemble, Structure


class Joint(Structure):
    """Any `family` with any prior on the `weights`, and with any `effects`.

    `weights` is the part that draws `w`. The prior is the product of the parts', so nothing here
    knows which they are.
    """

    def __init__(
        self, data: Data, family: Family, weights: Component, effects: GroupEffects
    ) -> None:
        family.check(data)
        if not (data.names or family.has_level):
            raise ValueError("X must have at least one column")
        self.data, self.family, self.weights, self.effects = data, family, weights, effects
        first = (weights, family) if family.has_level else (family, weights)
        self._parts = *first, effects.scales, effects  # each given those before it
        self.supports, self.axes, self.moments_below = {"w": "real"}, {}, dict[str, ArrayLike]()
        for part in (effects.scales, family, weights, effects):
            if shared := self.supports.keys() & part.supports:
                raise ValueError(f"two parts of the model have a parameter named {min(shared)!r}")
            self.supports |= part.supports
            self.axes |= part.axes
            self.moments_below |= part.moments_below
        self.has_density = all(part.has_density for part in self._parts)

    @property
    def factor(self) -> Factor:
        return self.data.factor

    def draw_prior(self, count: int, rng: Generator) -> dict[str, FloatArray]:
        drawn: dict[str, FloatArray] = {}
        for part in self._parts:
            drawn |= part.draw_prior(count, drawn, rng)
        return {name: drawn[name] for name in self.supports}

    def log_prior(self, parameters: Parameters) -> FloatArray:
        return sum((part.log_prior(parameters) for part in self._parts), np.zeros(1))

    def log_joint(self, parameters: Parameters) -> FloatArray:
        fit = self.family.log_likelihood(self.data, self.effects, parameters)
        return self.log_prior(parameters) + fit

    def new_rows(self, X: ArrayLike) -> Covariates:
        rows, columns = Covariates.of(X), len(self.data.names)
        if self.family.has_level and rows.X.shape[1] == columns + 1 and (rows.X[:, 0] == 1).all():
            rows = rows.without_intercept()
        design_matrix(rows.X, columns)
        return rows

    def likelihood(
        self, parameters: Parameters, X: ArrayLike, row_precision: ArrayLike | None = None
    ) -> Likelihood:
        eta = self.effects.predictor(parameters, rows := self.new_rows(X))
        precision = row_precisions(row_precision, len(rows))
        return self.family.likelihood(eta, parameters, rows, precision)

    def forecaster(self, sample: Ensemble) -> Forecaster:
        return self.family.forecaster(self.data, self.effects, sample)
