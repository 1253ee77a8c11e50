"""A fit as a table, a data frame and a plot. pandas and matplotlib load only when asked for."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from html import escape
from itertools import product
from typing import Any

import numpy as np

from analytic.arrays import FloatArray

_SHOWN, _PLOTTED = 60, 24


class Tabled(ABC):
    @abstractmethod
    def _table(self) -> tuple[str, list[str], dict[str, FloatArray]]:
        """A caption, each row's label, and the columns: a value first, and any interval last."""

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each parameter."""
        import pandas as pd

        _, labels, columns = self._table()
        return pd.DataFrame(columns, pd.Index(labels, name="parameter"))

    def plot(self) -> Any:
        """A matplotlib figure of the first parameters, each on its own scale."""
        from matplotlib import pyplot

        _, labels, columns = self._table()
        labels, (value, *others) = labels[:_PLOTTED], columns.values()
        size, ends = (6.4, 0.6 + 0.55 * len(labels)), others[-2:] if others[1:] else [value, value]
        figure, panels = pyplot.subplots(
            len(labels), figsize=size, layout="constrained", squeeze=False
        )
        for i, (axes, label) in enumerate(zip(panels[:, 0], labels, strict=True)):
            axes.axvline(0, color="0.7", linewidth=0.8)
            axes.plot([ends[0][i], ends[1][i]], [0, 0], "C0", [value[i]], [0], "C0o")
            axes.set_yticks([0], [label[:48]], parse_math=False)
            axes.spines[["top", "left", "right"]].set_visible(False)
        return figure

    def _repr_html_(self) -> str:
        caption, labels, columns = self._table()
        rows = [["parameter", *columns]]
        rows += [
            [k, *(f"{c[i]:.6g}" for c in columns.values())] for i, k in enumerate(labels[:_SHOWN])
        ]
        more = f" to_frame() has all {len(labels):,} rows." if labels[_SHOWN:] else ""
        lines = (
            "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) + "</tr>"
            for tag, row in zip(["th", *["td"] * _SHOWN], rows, strict=False)
        )
        return f"<table>{''.join(lines)}</table><p>{escape(caption + more)}</p>"


def labels_of(name: str, shape: tuple[int, ...], axes: Sequence[Sequence[str]]) -> list[str]:
    """For each entry. Axes with no labels are numbered, and a weight goes by its column alone."""
    if not np.prod(shape) or (name == "w" and len(shape) == 1):
        return list(axes[0]) if np.prod(shape) else []
    numbered = [*axes, *(map(str, range(size)) for size in shape[len(axes) :])]
    return [f"{name}[{', '.join(index)}]" if index else name for index in product(*numbered)]
