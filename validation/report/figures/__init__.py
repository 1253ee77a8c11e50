"""The matplotlib figures of the pages. Only drawing one imports matplotlib."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from validation.core.text import shortened
from validation.report.blocks import Plot

EXACT, SAMPLED, MUTED, ALARM, BAND = "#1b1f24", "#3b7dbf", "#8a939e", "#c0392b", "#e3e8ed"
PALETTE = (SAMPLED, "#e08a1e", "#2e8b57", "#8e5bb5", ALARM, "#17a2a2", "#8c6d46", MUTED)
FULL_WIDTH, HALF_WIDTH = 9.5, 4.6  # inches


class UndrawableError(Exception):
    """The numbers do not allow this figure. The message takes the place of its caption."""


@contextmanager
def house_style() -> Iterator[None]:
    """A dollar sign in a user's name stays a dollar sign."""
    import matplotlib as mpl

    style: Any = {
        "text.parse_math": False,
        "font.size": 9,
        "axes.titlesize": 9.5,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.prop_cycle": mpl.rcsetup.cycler(color=PALETTE),
        "legend.frameon": False,
    }
    with mpl.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def picture(plot: Plot) -> tuple[str | None, str]:
    """The `src` of the plot's image, if it can be drawn, and its caption."""
    import matplotlib as mpl

    mpl.use("agg")
    from matplotlib import pyplot, ticker

    with house_style():
        try:
            figure = plot.draw()
        except UndrawableError as error:
            return None, str(error)
        for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
            if isinstance(axis.get_major_formatter(), ticker.LogFormatter):  # which writes TeX
                axis.set_major_formatter("{x:g}")
            if axis.get_scale() != "linear":
                axis.set_minor_locator(ticker.NullLocator())
        if engine := figure.get_layout_engine():  # left to `savefig`, it would draw twice
            engine.execute(figure)
            figure.set_layout_engine(None)
        image = io.BytesIO()
        figure.savefig(image, format="webp", dpi=110, pil_kwargs={"quality": 85, "method": 2})
        pyplot.close(figure)
    return "data:image/webp;base64," + base64.b64encode(image.getvalue()).decode(), plot.caption


def subplots(
    across: int = 1, down: int = 1, height: float = 3.2, width: float = FULL_WIDTH, **options: Any
) -> tuple[Any, Any]:
    from matplotlib import pyplot

    return pyplot.subplots(down, across, figsize=(width, height), layout="constrained", **options)


def wrapped(
    count: int, most: int, height: float, width: float | None = None, **options: Any
) -> tuple[Any, list[Any]]:
    """`count` panels of this size, at most `most` to a row. By default they fill the page."""
    across = min(count, most)
    down = -(-count // across)
    whole = max(HALF_WIDTH, width * across) if width else FULL_WIDTH
    figure, grid = subplots(across, down, height * down + 0.5, whole, squeeze=False, **options)
    for spare in grid.flat[count:]:
        spare.set_visible(False)
    return figure, list(grid.flat[:count])


def legend(figure: Any, lines: list[Any], labels: list[str]) -> None:
    """Above the panels, in as many columns as fit."""
    labels = [shortened(label, 56) for label in labels]
    across = max(1, int(figure.get_figwidth() * 13) // (6 + max(map(len, labels))))
    figure.legend(lines, labels, loc="outside upper center", ncols=across)
