"""The plots of a calibration, for `Calibration.plot` and for its report."""

import textwrap
from typing import Any

import numpy as np

from validation.core.errors import InputError
from validation.core.text import shortened
from validation.report.figures import ALARM, BAND, EXACT, MUTED, SAMPLED, house_style, wrapped
from validation.runs.schema import CalibrationEntry, RankedQuantity


@house_style()
def ecdf(case: CalibrationEntry) -> Any:
    """Each quantity's ECDF of ranks, less the uniform one, over the simultaneous band."""
    quantities = most_suspect(case)
    if not quantities:
        raise InputError("every fit failed, so there are no ranks to plot")
    figure, panels = wrapped(len(quantities), 4, 1.8, 2.4)
    size, band = case["simulations"] - case["failed"], case["band"] or {}
    levels = np.linspace(0, 1, len(band["lower"]) + 2)
    low, high = (np.r_[0, band[end], size] / size - levels for end in ("lower", "upper"))
    for axes, (label, row) in zip(panels, quantities.items(), strict=True):
        colour = ALARM if row["verdict"] == "fail" else SAMPLED
        axes.fill_between(levels, low, high, color=BAND, linewidth=0)
        axes.axhline(0, color=MUTED, linewidth=0.6)
        axes.plot(levels, np.r_[0, np.cumsum(row["counts"])] / size - levels, color=colour)
        axes.set_title(shortened(label, 32))
        axes.set(xlim=(0, 1), xticks=[0, 0.5, 1])
    figure.supxlabel("Fractional rank of the truth", fontsize=9)
    figure.supylabel("ECDF difference", fontsize=9)
    return figure


def reliability(case: CalibrationEntry) -> Any:
    models = list(dict.fromkeys(row["model"] for row in case["reliability"]))
    figure, panels = wrapped(len(models), 3, 2.6, 3.2)
    for axes, model in zip(panels, models, strict=True):
        axes.plot([0, 1], [0, 1], color=EXACT, linewidth=0.6)
        for row in (row for row in case["reliability"] if row["model"] == model):
            counts = np.array([row["expected"], row["observed"], *row["allowed"]])
            given, true, low, high = counts / row["simulations"]
            axes.vlines(given, low, high, color=BAND, linewidth=9, zorder=1)
            axes.plot(given, true, "o", color=SAMPLED if low <= true <= high else ALARM)
        axes.set_title(textwrap.fill(shortened(model, 80), 42))
    figure.supxlabel("Posterior probability of the model", fontsize=9)
    figure.supylabel("Share in which it was true", fontsize=9)
    return figure


def most_suspect(case: CalibrationEntry, most: int = 24) -> dict[str, RankedQuantity]:
    """The quantities with the smallest p-values, in their own order."""
    quantities = case["quantities"]
    kept = set(sorted(quantities, key=lambda label: quantities[label]["p_value"])[:most])
    return {label: row for label, row in quantities.items() if label in kept}
