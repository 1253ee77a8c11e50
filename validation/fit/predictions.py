"""Predictions for new rows, and how they fare against the responses that those rows have."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from analytic import PointEstimate, Posterior
from analytic.arrays import FloatArray
from validation.data import Design, NewRows
from validation.fit.scale import Chances
from validation.runs.schema import AveragedEntry, HeldOut, PredictedRows

PROBABILITY = 0.95  # inside an interval, unless the user says otherwise
Columns = dict[str, FloatArray]
_HEAD_ROWS, _PLOTTED_ROWS = 10, 60
_BLOCK_ROWS = 1024  # a quadrature model holds rows × nodes numbers while it predicts


@dataclass(frozen=True, eq=False)
class Predictions:
    """`values` maps a column of predictions.csv to an array of shape (rows, responses).

    A point estimate has only `mean`. `log_density` is joint over a row's responses; it and
    `observed` are NaN in a row that has no response. Where `event` is 0, `observed` is a lower
    bound, and `log_density` is the log probability of outlasting it.
    """

    rows: np.ndarray
    responses: tuple[str, ...]
    values: dict[str, FloatArray]

    @classmethod
    def of(
        cls,
        fitted: Posterior | PointEstimate,
        new: NewRows,
        responses: tuple[str, ...],
        probability: float,
        chances: Chances | None = None,
    ) -> Self:
        """Predict each row, with equal-tailed intervals of this probability."""
        predict = partial(_predict, fitted, new, probability, chances or Chances())
        return cls.in_blocks(predict, new, responses, _BLOCK_ROWS)

    @classmethod
    def in_blocks(
        cls,
        predict: Callable[[slice], Columns],
        new: NewRows,
        responses: tuple[str, ...],
        height: int,
    ) -> Self:
        blocks = [predict(slice(start, start + height)) for start in range(0, len(new.X), height)]
        values = {
            name: np.concatenate([block[name] for block in blocks]).reshape(len(new.X), -1)
            for name in blocks[0]
        }
        return cls(new.rows, responses, values)

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"predictions.csv": self.table()}

    def table(self) -> pd.DataFrame:
        """One line per row. No header starts with a user's text, which a spreadsheet might run."""
        columns: dict[str, np.ndarray] = {"row": self.rows + 1}
        for name, values in self.values.items():
            several = values.shape[1] > 1
            labels = [f"{name}[{response}]" for response in self.responses] if several else [name]
            columns |= dict(zip(labels, values.T, strict=True))
        return pd.DataFrame(columns, copy=False)

    def as_fitted(self) -> PredictedRows:
        """What results.json keeps of one model's: the first lines of the table."""
        return {"rows": len(self.rows), "first": self.table().head(_HEAD_ROWS).to_dict("records")}

    def as_averaged(self) -> AveragedEntry:
        """What it keeps of an average's: the scores, and the first rows of the first response."""
        first = {name: values[:_PLOTTED_ROWS, 0] for name, values in self.values.items()}
        return {
            "rows": len(self.rows),
            "interval_probability": PROBABILITY,
            "held_out": self.held_out(),
            "response": self.responses[0],
            "first_rows": {"row": self.rows[:_PLOTTED_ROWS] + 1, **first},
        }

    def held_out(self) -> HeldOut | None:
        """Scores over the rows that have a response, each row counting once.

        If any is censored, only the log density is given. An error needs the time itself, and the
        rows that have one are the short ones.
        """
        if "observed" not in self.values:
            return None
        known = ~np.isnan(self.values["observed"][:, 0])
        values = {name: each[known] for name, each in self.values.items()}
        observed, count = values["observed"], int(known.sum())
        error = observed - values["mean"]
        scores: HeldOut = {
            "rows": count,
            "censored": int((values["event"] == 0).sum()) if "event" in values else 0,
            "root_mean_squared_error": self._by_response(np.sqrt((error**2).mean(axis=0))),
            "mean_absolute_error": self._by_response(np.abs(error).mean(axis=0)),
            "coverage": None,
            "mean_log_density": None,
            "mean_log_density_se": None,
        }
        if "log_density" in values:
            inside = (values["lower"] <= observed) & (observed <= values["upper"])
            scores["coverage"] = self._by_response(inside.mean(axis=0))
            scores["mean_log_density"] = values["log_density"].mean()
            if count > 1:
                scores["mean_log_density_se"] = values["log_density"].std(ddof=1) / np.sqrt(count)
        if scores["censored"]:
            scores |= {"root_mean_squared_error": {}, "mean_absolute_error": {}, "coverage": None}
        return scores

    def _by_response(self, values: FloatArray) -> dict[str, float]:
        return dict(zip(self.responses, values.tolist(), strict=True))


def _predict(
    fitted: Posterior | PointEstimate,
    new: NewRows,
    probability: float,
    chances: Chances,
    rows: slice,
) -> Columns:
    if isinstance(fitted, PointEstimate):
        observed = {} if new.y is None else {"observed": new.y[rows]}
        return {"mean": fitted.predict(new.X[rows]), **observed}
    precision = None if new.row_precision is None else new.row_precision[rows]
    predictive = fitted.predict(new.covariates[rows], precision)
    variances = "noise_variance", "weight_variance"
    return columns_of(predictive, variances, new, rows, probability) | chances.columns(predictive)


def columns_of(
    predictive: Any, variances: Sequence[str], new: NewRows, rows: slice, probability: float
) -> Columns:
    """Of one model's predictions or an average's, which differ in how their variance splits."""
    lower, upper = predictive.interval(probability)
    values = {"mean": predictive.mean, "sd": predictive.sd, "lower": lower, "upper": upper}
    values |= {name: getattr(predictive, name) for name in variances}
    if new.y is not None:
        unknown = np.isnan(new.y[rows])
        log_density = predictive.log_density(np.where(unknown, lower, new.y[rows]))
        gaps = unknown.reshape(len(unknown), -1).any(axis=1)
        values |= {"observed": new.y[rows], "log_density": np.where(gaps, np.nan, log_density)}
        if new.event is not None:
            values["event"] = np.where(gaps, np.nan, new.event[rows])
    return values


def notes_on_rows(design: Design, tables: Sequence[Design | NewRows]) -> list[str]:
    """What was noticed in reading these tables, and whether any lacks the design's weights."""
    notes = [note for table in tables for note in table.notes]
    if design.row_precision is not None and any(table.row_precision is None for table in tables):
        notes.append("The new rows have no weights, so each was given a weight of 1.")
    return notes
