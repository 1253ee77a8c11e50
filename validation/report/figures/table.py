"""The plot of a result that has none of its own."""

from typing import Any

import numpy as np
import pandas as pd

from validation.core.text import shortened
from validation.report.figures import HALF_WIDTH, SAMPLED, subplots

_ROWS = 40


def dots(frame: pd.DataFrame) -> Any:
    """A table's first column of numbers, with two errors either side; or else of words."""
    frame, numbers = frame[:_ROWS], frame.select_dtypes("number").columns
    column, rows = (numbers if len(numbers) else frame.columns)[0], np.arange(len(frame[:_ROWS]))
    figure, axes = subplots(1, 1, 1.1 + 0.26 * len(frame), 1.4 * HALF_WIDTH)
    errors = 2 * frame[error].fillna(0) if (error := f"{column} error") in frame else None
    values = frame[column] if len(numbers) else frame[column].astype(str)
    axes.errorbar(values, rows, xerr=errors, fmt="o", color=SAMPLED)
    axes.set_yticks(rows, [shortened(str(label), 48) for label in frame.index])
    axes.set(xlabel=column, ylim=(len(frame) - 0.5, -0.5))
    return figure
