"""Predictions for new rows, averaged over models."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from analytic import ModelAverage
from validation.data import NewRows
from validation.fit.predictions import Columns, Predictions, columns_of
from validation.runs.schema import AveragedEntry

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
        given = self.new.covariates[rows]
        return self.posterior.predict(replace(given, X=given.X[:, self.columns]), precision)


def average_predictions(members: Sequence[Member], responses: tuple[str, ...]) -> Predictions:
    members = [member for member in members if member.weight > _NEGLIGIBLE]
    new, height = members[0].new, max(1, min(512, _BLOCK_ROWS // len(members)))

    def predict(rows: slice) -> Columns:
        average = ModelAverage([m.predict(rows) for m in members], [m.weight for m in members])
        return columns_of(average, ("within_variance", "between_variance"), new, rows, PROBABILITY)

    return Predictions.in_blocks(predict, new, responses, height)


def summary(predictions: Predictions) -> AveragedEntry:
    """What results.json keeps: the scores, and the first rows of the first response."""
    first = {name: values[:_PLOTTED_ROWS, 0] for name, values in predictions.values.items()}
    return {
        "rows": len(predictions.rows),
        "interval_probability": PROBABILITY,
        "held_out": predictions.held_out(),
        "response": predictions.responses[0],
        "first_rows": {"row": predictions.rows[:_PLOTTED_ROWS] + 1, **first},
    }
