"""Weights and predictions, averaged over models by their probabilities."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from analytic import ModelAverage, Posterior
from analytic.arrays import FloatArray
from analytic.marginal import Mixture, student
from validation.data import Design, NewRows
from validation.data.formula import NOTHING
from validation.fit.predictions import PROBABILITY, Columns, Predictions, columns_of
from validation.fit.scale import Chances
from validation.fit.weights import MAX_COLUMNS, table_of, weight_labels
from validation.runs.schema import Row

_BLOCK_ROWS = 2**16  # over all models together
# Below these probabilities a model is left out: of the weights, and of the predictions.
_FAINT, _NEGLIGIBLE = 1e-6, 1e-17
_BISECTIONS = 24
_NONE = np.zeros((0, 1))
_NO_WEIGHTS = Mixture(_NONE[:, 0], _NONE[:, 0], student(np.inf), _NONE, _NONE, np.ones(1))


class Member(NamedTuple):
    """A model in an average: the `labels` of its weights, and which `columns` of `new` it takes."""

    posterior: Posterior
    probability: float
    labels: Sequence[str]
    new: NewRows | None
    columns: slice | list[int] = slice(None)

    def predict(self, rows: slice) -> Any:
        assert self.new is not None
        precision = None if self.new.row_precision is None else self.new.row_precision[rows]
        given = self.new.covariates[rows]
        return self.posterior.predict(replace(given, X=given.X[:, self.columns]), precision)


def shared_labels(designs: Sequence[Design]) -> list[list[str]]:
    """Each design's labels, with a column that is spelt in several ways named as it first is."""
    first: dict[Hashable, str] = {}
    found = []
    for design in designs:
        names = [first.setdefault(design.effects.get(name, name), name) for name in design.columns]
        found.append(weight_labels(design, names if len({*names}) == len(names) else ()))
    return found


def averaged_predictions(
    members: Sequence[Member], responses: tuple[str, ...], chances: Chances
) -> Predictions | None:
    """None if there are no new rows."""
    members = [member for member in members if member.probability > _NEGLIGIBLE]
    if (new := members[0].new) is None:
        return None

    def predict(rows: slice) -> Columns:
        average = ModelAverage([m.predict(rows) for m in members], [m.probability for m in members])
        variances = "within_variance", "between_variance"
        return columns_of(average, variances, new, rows, PROBABILITY) | chances.columns(average)

    height = max(1, min(512, _BLOCK_ROWS // len(members)))
    return Predictions.in_blocks(predict, new, responses, height)


def averaged_effects(members: Sequence[Member]) -> list[Row]:
    """Each weight's mixture over the models. It is exactly zero in a model that lacks it."""
    names = list(dict.fromkeys(name for member in members for name in member.labels))
    if not 0 < len(names) <= MAX_COLUMNS:
        return []
    members = [member for member in members if member.probability > _FAINT]
    shares = np.array([member.probability for member in members])
    shares /= shares.sum()
    marginals = [m.posterior.marginals()["w"] if m.labels else _NO_WEIGHTS for m in members]
    places = [[names.index(name) for name in member.labels] for member in members]

    def by_model(own: Sequence[Any], absent: Any = 0.0) -> FloatArray:
        """(models, names), from each model's values for the weights that it has."""
        table = np.zeros((len(members), len(names))) + absent
        for row, at, values in zip(table, places, own, strict=True):
            row[at] = np.ravel(values)
        return table

    def quantile(probability: float) -> FloatArray:
        own = by_model([marginal.quantile(probability) for marginal in marginals])
        low, high = own.min(0), own.max(0)  # it lies among the models' own
        for _ in range(_BISECTIONS):
            x = (low + high) / 2
            cdfs = [
                m.cdf(x[at].reshape(m.mean.shape)) for m, at in zip(marginals, places, strict=True)
            ]
            reached = shares @ by_model(cdfs, x >= 0) >= probability
            low, high = np.where(reached, low, x), np.where(reached, x, high)
        return np.where((low <= 0) & (high >= 0), 0, high)

    means, tail = by_model([marginal.mean for marginal in marginals]), (1 - PROBABILITY) / 2
    variances = (
        by_model([marginal.variance for marginal in marginals]) + (means - shares @ means) ** 2
    )
    rows = table_of(
        names,
        mean=shares @ means,
        sd=np.sqrt(shares @ variances),
        lower=quantile(tail),
        upper=quantile(1 - tail),
        included=shares @ by_model([1] * len(members)),
    )
    return [row for row in rows if not row["name"].endswith(NOTHING)]
