"""A design's weights by name, as rows of results.json."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from analytic.marginal import Marginal
from validation.data import Design
from validation.runs.schema import Row

MAX_COLUMNS = 200  # past this, a comparison lists no weights


def weight_labels(design: Design, columns: Sequence[str] = ()) -> list[str]:
    columns = columns or design.columns
    if len(design.responses) == 1:
        return list(columns)
    return [f"{response} ~ {column}" for column in columns for response in design.responses]


def table_of(names: Sequence[str], **columns: Any) -> list[Row]:
    """A row for each name. A column is an array with an entry for each, or one value for all."""
    flat = {k: np.broadcast_to(np.ravel(v), len(names)).tolist() for k, v in columns.items()}
    return [{"name": name} | {k: v[i] for k, v in flat.items()} for i, name in enumerate(names)]


def intervals(names: Sequence[str], marginal: Marginal, probability: float) -> list[Row]:
    lower, upper = marginal.interval(probability)
    return table_of(names, mean=marginal.mean, sd=marginal.sd, lower=lower, upper=upper)
