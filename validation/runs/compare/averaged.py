"""Predictions for new rows, averaged over models."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from analytic import ModelAverage
from analytic.arrays import FloatArray
from validation.data import NewRows
from validation.runs.predictions import Predictions

PROBABILITY = 0.95
_BLOCK_ROWS = 2**16  # over all models together
_PLOTTED_ROWS = 60
_NEGLIGIBLE = 1e-17


class Member(NamedTuple):
    """A posterior, its weight in the average, and the columns of `new` that it takes."""

    posterior: Any
    weight: float
    new: NewRows
    columns: slice | list[int] = slice(None)

    def predict(self, rows: slice) -> Any:
        precision = None if self.new.row_precision is None else self.new.row_precision[rows]
        return self.posterior.predict(self.new.X[rows][:, self.columns], precision)


def average_predictions(members: Sequence[Member], responses: tuple[str, ...]) -> Predictions:
    members = [member for member in members if member.weight > _NEGLIGIBLE]
    new, height = members[0].new, max(1, min(512, _BLOCK_ROWS // len(members)))
    blocks = [_block(members, slice(at, at + height)) for at in range(0, len(new.X), height)]
    values = {
        name: np.concatenate([block[name] for block in blocks]).reshape(len(new.X), -1)
        for name in blocks[0]
    }
    return Predictions(new.rows, responses, values)


def _block(members: Sequence[Member], rows: slice) -> dict[str, FloatArray]:
    average = ModelAverage([m.predict(rows) for m in members], [m.weight for m in members])
    lower, upper = average.interval(PROBABILITY)
    values = {
        "mean": average.mean,
        "sd": average.sd,
        "lower": lower,
        "upper": upper,
        "within_variance": average.within_variance,
        "between_variance": average.between_variance,
    }
    if (y := members[0].new.y) is not None:
        unknown = np.isnan(y[rows])
        log_density = average.log_density(np.where(unknown, lower, y[rows]))
        gaps = unknown.reshape(len(unknown), -1).any(axis=1)
        values |= {"observed": y[rows], "log_density": np.where(gaps, np.nan, log_density)}
    return values


def summary(predictions: Predictions) -> dict[str, Any]:
    """What results.json keeps: the scores, and the first rows of the first response."""
    first = {name: values[:_PLOTTED_ROWS, 0] for name, values in predictions.values.items()}
    return {
        "rows": len(predictions.rows),
        "interval_probability": PROBABILITY,
        "held_out": predictions.held_out(),
        "response": predictions.responses[0],
        "first_rows": {"row": predictions.rows[:_PLOTTED_ROWS] + 1, **first},
    }
