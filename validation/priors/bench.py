"""What the priors under trial share: the data, and all of the model but the slopes' prior."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator

import analytic
from analytic import Factor, Shrinkage
from analytic.arrays import FloatArray, Parameters, rounded, typical_size
from analytic.factor import has_ones
from validation.core.arrays import Arrays
from validation.core.errors import InputError
from validation.data import Design
from validation.priors.implied import Slopes
from validation.runs.schema import Numbers, Series

PRIOR_DRAWS = 4000
_SCALE_STEPS = (1 / 4, 1 / 2, 1, 2, 4)


class Bench(ABC):
    """A design on which priors for the slopes are tried.

    Attributes
    ----------
    shared
        Arguments that every prior is built with.
    spread
        How much y varies, on the scale of the linear predictor η.
    usual_r2
        The median R² that a prior named without a scale is given.
    response
        What the "mean" is of, if `implied` has one.
    """

    shared: Mapping[str, float]
    spread: float
    usual_r2: float
    response: str | None = None

    def __init__(self, design: Design, has_level: bool = False) -> None:
        if design.y.ndim != 1:
            raise InputError("the prior lab takes one response")
        self.design, self.columns = design, slice(int(has_ones(design.X)), None)
        self.X, self.terms = design.X[:, self.columns], design.terms[self.columns]
        if not self.terms:
            raise InputError("the formula has no slopes to put a prior on")
        self.centred = has_level or has_ones(design.X)
        self.sizes = typical_size(self.X, self.centred)

    @property
    def natural_scale(self) -> float:
        """The prior sd at which independent slopes would explain all of y's variation."""
        return float(self.spread / np.linalg.norm(self.sizes))

    def default_spreads(self, match: str) -> list[float]:
        if match in ("r2", "stated"):
            return [0.5 if match == "r2" else 1.0]
        return [rounded([self.natural_scale])[0] * step for step in _SCALE_STEPS]

    @cached_property
    def least_squares(self) -> Mapping[str, Numbers] | None:
        """The coefficients, if they are what the priors shrink from."""
        return None

    @property
    @abstractmethod
    def in_words(self) -> str:
        """What the priors share, for a person to read."""

    @abstractmethod
    def model(self, prior: Shrinkage) -> analytic.Model[Any]:
        """The whole model, with this prior on its slopes."""

    @abstractmethod
    def before(self, prior: Shrinkage) -> Slopes:
        """Draws from the prior, always with the same seed."""

    @abstractmethod
    def after(self, model: Any, draws: Parameters) -> Slopes:
        """From draws of a whole model's posterior."""

    def implied(self, prior: Shrinkage) -> Series:
        """Percentiles of what the prior leads one to expect."""
        return self.before(prior).summary()

    @abstractmethod
    def simulated(self, fit: FloatArray, rng: Generator) -> Arrays:
        """New data like the design's, in which the slopes add `fit` to each row's η."""

    def _factor(self, row_precision: FloatArray | None) -> Factor:
        X = np.column_stack([np.ones(len(self.X)), self.X]) if self.centred else self.X
        return Factor.of(X, self.design.y, row_precision)
