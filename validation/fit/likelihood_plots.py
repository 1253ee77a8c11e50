"""The numbers behind the plots that only some families have. Each sets the fit beside the data."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from analytic import Posterior
from analytic.arrays import FloatArray
from analytic.likelihood import Gaussian
from validation.data import Design
from validation.fit.scale import takes
from validation.runs.schema import Series

_DRAWS = 200
_TIMES, _COUNTS, _BINS = 60, 40, 6


class Shown:
    """The likelihood of the rows that are `shown`, under a few draws of a posterior."""

    def __init__(self, model: Any, posterior: Posterior, design: Design, shown: np.ndarray) -> None:
        self._model, self._design, self._rng = model, design, np.random.default_rng(0)
        self._y, self._censored = design.y[shown], design.censored[shown]
        precision = None if design.row_precision is None else design.row_precision[shown]
        rows = replace(design.covariates[shown], event=None)
        self.likelihood = posterior.likelihood(posterior.draw(_DRAWS, self._rng), rows, precision)
        self._predictor = self.likelihood.predictor[..., 0].mean(0)

    def _cdf(self, y: Any) -> FloatArray:
        """Of each row's posterior predictive."""
        return self.likelihood.cdf(y + np.zeros(len(self._y)))[..., 0].mean(0)

    def plots(self) -> dict[str, Series | None]:
        return {
            "quantile_residuals": self._residuals(),
            "levels": self._levels(),
            "survival": self._survival(),
            "counts": self._counts(),
        }

    def _residuals(self) -> Series | None:
        """Dunn and Smyth's (1996). A count or a censored time takes a random place in its share."""
        if isinstance(self.likelihood, Gaussian):
            return None
        at = self._cdf(self._y)
        low = self._cdf(self._y - 1) if self.likelihood.discrete else at
        place = low + self._rng.random(len(at)) * (np.where(self._censored, 1, at) - low)
        scores = special.ndtri(place.clip(1e-12, 1 - 1e-12))
        return {"predictor": self._predictor, "score": scores, "censored": self._censored}

    def _levels(self) -> Series | None:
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

    def _survival(self) -> Series | None:
        """The rows' mean survival, and the estimate of Kaplan and Meier (1958)."""
        if not takes(self._model, "event"):
            return None
        times, order = np.linspace(0, self._y.max(), _TIMES), np.lexsort([self._censored, self._y])
        left = np.cumprod(1 - ~self._censored[order] / np.arange(len(order), 0, -1))
        return {
            "times": times,
            "fitted": [1 - self._cdf(time).mean() for time in times],
            "steps": np.r_[0, self._y[order]],
            "observed": np.r_[1, left],
        }

    def _counts(self) -> Series | None:
        """How many rows have each count, or each range of counts if they are large."""
        if not self.likelihood.discrete or self._model.takes_labels:
            return None
        top = max(1, np.quantile(self._y, 0.98, method="higher"))
        ends = np.unique(np.linspace(0, top, _COUNTS).round())
        return {
            "ends": ends,
            "fitted": np.diff([self._cdf(end).sum() for end in ends], prepend=0),
            "observed": np.diff((self._y <= ends[:, None]).sum(1), prepend=0),
        }
