"""The bench of a plain table, on which a prior is a whole model, with Gaussian noise."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator

from analytic import Factor, LeastSquares, Shrinkage
from analytic.arrays import (
    FloatArray,
    Parameters,
    rounded,
    rounded_level,
    row_precisions,
    typical_size,
)
from validation.core.arrays import Arrays
from validation.data import Design
from validation.fit.result import coefficients_of
from validation.fit.specs import default_model
from validation.priors.bench import PRIOR_DRAWS, Bench
from validation.priors.implied import Slopes
from validation.runs.schema import Numbers

_SLOPE_WIDTH = 10  # the default intercept allows for slopes this many times the natural scale


class ConjugateBench(Bench):
    """The noise's and the intercept's priors are those `given`, or weak ones that fit the data."""

    usual_r2 = 0.5

    def __init__(self, design: Design, **given: float) -> None:
        super().__init__(design)
        self.spread = float(typical_size(design.y[:, None], self.centred)[0])
        if not any(key.startswith("noise_") for key in given):
            weak: Any = default_model(design)
            given |= {"noise_shape": weak.noise_shape, "noise_scale": weak.noise_scale}
        self.shared = self._weak_intercept() | given if self.centred else given

    def _weak_intercept(self) -> dict[str, float]:
        offsets = self.natural_scale * np.linalg.norm(self.X.mean(0))
        sd = _SLOPE_WIDTH * np.hypot(self.spread, offsets)
        centre = rounded_level(self.design.y.mean(), sd, 3)
        return {"intercept_mean": centre, "intercept_precision": rounded([sd**-2])[0]}

    @cached_property
    def factor(self) -> Factor:
        return self._factor(self.design.row_precision)

    @cached_property
    def least_squares(self) -> Mapping[str, Numbers] | None:
        design = self.design
        try:
            fit = LeastSquares().fit(design.X, design.y, design.row_precision)
        except ValueError:  # dependent columns: there is nothing to shrink from
            return None
        return coefficients_of(design, fit.coefficients)

    @property
    def in_words(self) -> str:
        return ", ".join(f"{name}={value:g}" for name, value in self.shared.items())

    def model(self, prior: Shrinkage) -> Shrinkage:
        return prior

    def before(self, prior: Shrinkage) -> Slopes:
        draws = prior.draw_prior(self.factor, PRIOR_DRAWS, np.random.default_rng(0))
        return self.after(prior, draws)

    def after(self, model: Shrinkage, draws: Parameters) -> Slopes:
        known = np.full(len(draws["w"]), 1 / (model.noise_precision or 1))
        return Slopes(self.factor, draws["w"][:, self.columns], draws.get("noise_variance", known))

    def simulated(self, fit: FloatArray, rng: Generator) -> Arrays:
        """The noise has half of y's variance."""
        level = (self.design.y - fit).mean() if self.centred else 0
        precision = row_precisions(self.design.row_precision, len(fit))
        noise = rng.normal(0, self.spread / np.sqrt(2 * precision * (1 / precision).mean()))
        return {"y": level + fit + noise}
