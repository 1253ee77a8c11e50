"""What every result offers a notebook: a table, a data frame and a plot."""

from __future__ import annotations

import os
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


def _views() -> Any:
    """Found by name: the estimator's records lie below the reports, and work without them."""
    return import_module("validation.report.views")


class Shown:
    """All of these come from the description that the terminal and the page use."""

    def to_frame(self, table: int | str = 0) -> pd.DataFrame:
        """One of its tables, by position or by title, with its numbers unrounded."""
        return _views().to_frame(self, table)

    def to_csv(self, path: str | os.PathLike[str], table: int | str = 0) -> Path:
        """Save `to_frame`, in a form in which a spreadsheet takes no name for a formula."""
        return _views().to_csv(self, Path(path), table)

    def plot(self, figure: int | str = 0) -> Any:
        """One of its plots, by position or by title, as a matplotlib figure."""
        return _views().plot(self, figure)

    def _repr_html_(self) -> str:
        return _views().as_html(self)
