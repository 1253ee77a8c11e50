"""Templates, and matplotlib figures for them."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from jinja2 import Environment, PackageLoader

from validation.core.colours import PALETTE
from validation.report import wording

Context = dict[str, object]
"""What a template is filled with."""

_ENVIRONMENT = Environment(
    loader=PackageLoader("validation.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_ENVIRONMENT.filters |= {"number": wording.number, "sentence": wording.sentence}
_ENVIRONMENT.globals |= {"wording": wording}


def fragment(template: str, **context: Any) -> str:
    return _ENVIRONMENT.get_template(template).render(context)


def has_template(name: str) -> bool:
    return name in _ENVIRONMENT.list_templates()


@contextmanager
def plot_style() -> Iterator[None]:
    """The house style. A dollar sign in a column's name stays a dollar sign."""
    import matplotlib as mpl

    mpl.use("agg")
    style: Any = {
        "text.parse_math": False,
        "font.size": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.prop_cycle": mpl.rcsetup.cycler(color=PALETTE),
        "legend.frameon": False,
    }
    with mpl.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def data_uri(figure: Any) -> str:
    """The figure as an image's `src`. Call it inside `plot_style`; it closes the figure."""
    from matplotlib import pyplot

    if engine := figure.get_layout_engine():  # left to `savefig`, it would draw everything twice
        engine.execute(figure)
        figure.set_layout_engine(None)
    image = io.BytesIO()
    figure.savefig(image, format="webp", dpi=110, pil_kwargs={"quality": 85, "method": 2})
    pyplot.close(figure)
    return "data:image/webp;base64," + base64.b64encode(image.getvalue()).decode()


def panel_grid(columns: int, rows: int = 1, height: float = 3.2, **options: Any) -> tuple[Any, Any]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9.5, height), layout="constrained")
    return figure, figure.subplots(rows, columns, **options)
