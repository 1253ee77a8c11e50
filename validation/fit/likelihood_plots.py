"""The likelihood at the rows that a fit's plots show, and an ordinal fit beside its data."""

from dataclasses import replace
from typing import Any

import numpy as np

from analytic import Posterior
from analytic.arrays import FloatArray
from validation.data import Design
from validation.runs.schema import Series

_DRAWS = 200
_BINS = 6


class Shown:
    """The likelihood of the rows that are `shown`, under a few draws of a posterior."""

    def __init__(self, posterior: Posterior, design: Design, shown: np.ndarray) -> None:
        self._design, self._rng = design, np.random.default_rng(0)
        self._y = design.y[shown]
        precision = None if design.row_precision is None else design.row_precision[shown]
        rows = replace(design.covariates[shown], event=None)
        self.likelihood = posterior.likelihood(posterior.draw(_DRAWS, self._rng), rows, precision)
        self._predictor = self.likelihood.predictor[..., 0].mean(0)

    def _cdf(self, y: Any) -> FloatArray:
        """Of each row's posterior predictive."""
        return self.likelihood.cdf(y + np.zeros(len(self._y)))[..., 0].mean(0)

    def levels(self) -> Series | None:
        """The share at each level, among rows of like predictor."""
        if not (levels := self._design.levels):
            return None
        values = np.array([*levels.values()])
        fitted = np.diff([self._cdf(value) for value in values], axis=0, prepend=0)
        count = int(np.clip(len(self._y) // 25, 1, _BINS))
        ranks = np.searchsorted(np.sort(self._predictor), self._predictor)  # ties stay together
        places = ranks * count // len(ranks)
        bins = np.array([places == place for place in np.unique(places)])
        means = bins.T / bins.sum(1)
        return {
            "labels": [*levels],
            "predictor": self._predictor @ means,
            "fitted": fitted @ means,
            "observed": (self._y == values[:, None]) @ means,
        }
