"""The matplotlib figures of the pages. Only drawing one imports matplotlib."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from validation.core.text import shortened
from validation.report.blocks import Plot

EXACT, SAMPLED, MUTED, ALARM, BAND = "#1b1f24", "#3b7dbf", "#8a939e", "#c0392b", "#e3e8ed"
PALETTE = (SAMPLED, "#e08a1e", "#2e8b57", "#8e5bb5", ALARM, "#17a2a2", "#8c6d46", MUTED)
FULL_WIDTH, HALF_WIDTH = 9.5, 4.6  # inches
_THROUGH_PYPLOT = ContextVar("through_pyplot", default=False)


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


def _drawn(draw: Callable[[], Any]) -> Any:
    from matplotlib import ticker

    figure = draw()
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if isinstance(axis.get_major_formatter(), ticker.LogFormatter):  # which writes TeX
            axis.set_major_formatter("{x:g}")
        if axis.get_scale() != "linear":
            axis.set_minor_locator(ticker.NullLocator())
    return figure


def picture(plot: Plot) -> tuple[str | None, str]:
    """The `src` of the plot's image, if it can be drawn, and its caption.

    The process may be a notebook's, so matplotlib's back end and open figures stay as they are.
    """
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    with house_style():
        try:
            figure = _drawn(plot.draw)
        except UndrawableError as error:
            return None, str(error)
        FigureCanvasAgg(figure)
        if engine := figure.get_layout_engine():  # left to `savefig`, it would draw twice
            engine.execute(figure)
            figure.set_layout_engine(None)
        image, options = io.BytesIO(), {"quality": 85, "method": 2}
        figure.savefig(image, format="webp", dpi=110, backend="agg", pil_kwargs=options)
    return "data:image/webp;base64," + base64.b64encode(image.getvalue()).decode(), plot.caption


def for_the_user(draw: Callable[[], Any]) -> Any:
    """A figure that pyplot knows of, so that a notebook or `pyplot.show` shows it."""
    from matplotlib import pyplot

    pyplot.get_backend()  # a notebook sets itself up now, and our style must not undo that
    token = _THROUGH_PYPLOT.set(True)
    try:
        with house_style():
            return _drawn(draw)
    finally:
        _THROUGH_PYPLOT.reset(token)


def subplots(
    across: int = 1, down: int = 1, height: float = 3.2, width: float = FULL_WIDTH, **options: Any
) -> tuple[Any, Any]:
    from matplotlib import pyplot

    make: Any = pyplot.figure if _THROUGH_PYPLOT.get() else pyplot.Figure
    figure = make(figsize=(width, height), layout="constrained")
    return figure, figure.subplots(down, across, **options)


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
