"""The page of a `prototype` run."""

from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.ticker import NullLocator

from validation.core.colours import MUTED
from validation.core.text import shortened, spread_label
from validation.report.page import Context, data_uri, plot_style
from validation.report.prototype_wording import best_cells, tables
from validation.report.validate import pictures_of
from validation.runs.folder import RunFolder
from validation.runs.schema import CellEntry, PrototypeRun, Row, SweepEntry
from validation.runs.workers import Workers

_SHOWN_SLOPES = 20


def context(run: PrototypeRun, folder: RunFolder, workers: Workers) -> Context:
    cases, sweep = run["cases"], run["sweep"]
    troubled = [case for case in cases if case["verdict"] not in ("pass", None)]
    shown: Context = {"pictures": pictures_of(troubled, folder, workers)}
    if sweep:
        cells = {
            p["name"]: [c for c in cases if c.get("prior") == p["name"]] for p in sweep["priors"]
        }
        with plot_style():
            shown["cells"] = cells
            tabled = all("implied" in prior for prior in sweep["priors"])
            curves = len(sweep["spreads"]) > 1 or not tabled  # tables show one scale better
            shown["figures"] = {
                "evidence": curves and _evidence(sweep),
                "implied": tabled and _implied(sweep),
                "shapes": all(prior["shape"] for prior in sweep["priors"]) and _shapes(sweep),
                "leave_one_out": curves and _leave_one_out(sweep, cells),
                "shrinkage": curves and _shrinkage(sweep, cells),
            }
        shown |= {"tables": tables(run), "best": best_cells(run), "spread_label": spread_label}
    return shown


def _spread_name(sweep: SweepEntry) -> str:
    names = {"r2": "prior median of R²", "stated": "multiple of the stated scale"}
    return names.get(sweep["match"], f"prior {sweep['match']} of a slope")


def _implied(sweep: SweepEntry) -> str:
    titles = {
        "r2": "R²",
        "effective_slopes": "effective slopes",
        "shrinkage": "shrinkage of a slope",
    }
    figure, panels = pyplot.subplots(1, 3, figsize=(9.4, 3.1), layout="constrained", sharey=True)
    for axis, (key, title) in zip(panels, titles.items(), strict=True):
        lines = [axis.plot(p["implied"][key], np.arange(1, 100) / 100)[0] for p in sweep["priors"]]
        axis.set_xlabel(title)
    panels[0].set_ylabel("prior probability of less")
    names = [shortened(prior["name"], 40) for prior in sweep["priors"]]
    figure.legend(lines, names, loc="outside upper center", ncols=min(5, len(names)))
    return data_uri(figure)


def _spread_axis(axis: Any, sweep: SweepEntry, *, labelled: bool = True) -> None:
    ticks = sweep["spreads"][:: -(-len(sweep["spreads"]) // (7 if labelled else 3))]
    axis.set_xscale("log")
    axis.set_xticks(ticks, [f"{spread:g}" for spread in ticks])
    axis.xaxis.set_minor_locator(NullLocator())
    axis.ticklabel_format(axis="y", useOffset=False)
    if labelled:
        axis.set_xlabel(_spread_name(sweep))


def _evidence(sweep: SweepEntry) -> str:
    figure, (left, right) = pyplot.subplots(1, 2, figsize=(9.4, 3.2), layout="constrained")
    for prior in sweep["priors"]:
        errors = 2 * np.array(prior["mcse"])
        left.errorbar(
            sweep["spreads"],
            prior["log_evidence"],
            errors,
            marker=".",
            capsize=3,
            label=prior["name"],
        )
        right.plot(sweep["spreads"], prior["probability_at_spread"], marker=".")
    left.set_ylabel("log evidence")
    right.set(ylabel="probability at this scale", ylim=(0, 1.03))
    left.legend()
    _spread_axis(left, sweep)
    _spread_axis(right, sweep)
    return data_uri(figure)


def _shapes(sweep: SweepEntry) -> str:
    figure, axis = pyplot.subplots(figsize=(4.6, 3), layout="constrained")
    for prior in sweep["priors"]:
        shape = prior["shape"] or {}
        density = np.exp(np.array(shape["log_density"], dtype=float))
        axis.semilogy(shape["w"], density, label=prior["name"])
    axis.set(xlabel=f"slope / prior {sweep['match']}", ylabel="density", ylim=(1e-3, None))
    axis.set_yticks(ticks := [0.001, 0.01, 0.1, 1], map(str, ticks))
    axis.legend()
    return data_uri(figure)


def _leave_one_out(sweep: SweepEntry, cells: dict[str, list[CellEntry]]) -> str:
    figure, axis = pyplot.subplots(figsize=(4.6, 3), layout="constrained")
    for name, row in cells.items():
        found: list[Row] = [cell.get("leave_one_out") or {} for cell in row]
        values, errors = (
            np.array([f.get(key) for f in found], dtype=float) for key in ("value", "mcse")
        )
        axis.errorbar(sweep["spreads"], values, 2 * errors, marker=".", capsize=3, label=name)
    axis.set_ylabel("PSIS-LOO log density")
    _spread_axis(axis, sweep)
    return data_uri(figure)


def _shrinkage(sweep: SweepEntry, cells: dict[str, list[CellEntry]]) -> str:
    def path(row: list[CellEntry], slope: str) -> list[float]:
        return [(cell["coefficients"] or {})[slope] for cell in row]

    size = {s: max(np.abs(path(row, s)).max() for row in cells.values()) for s in sweep["slopes"]}
    largest = set(sorted(size, key=lambda slope: -size[slope])[:_SHOWN_SLOPES])
    slopes = [slope for slope in sweep["slopes"] if slope in largest]
    columns = min(5, len(slopes))
    rows = -(-len(slopes) // columns)
    figure = pyplot.figure(
        figsize=(max(4.6, 1.88 * columns), 1.6 * rows + 0.7), layout="constrained"
    )
    for i, slope in enumerate(slopes):
        axis = figure.add_subplot(rows, columns, i + 1)
        axis.axhline(0, color="#dde1e6")
        if sweep["least_squares"]:
            axis.axhline(sweep["least_squares"][slope], color=MUTED, linestyle="--", linewidth=1)
        lines = [
            axis.plot(sweep["spreads"], path(row, slope), marker=".")[0] for row in cells.values()
        ]
        axis.set_title(slope[:24], fontsize=9)
        _spread_axis(axis, sweep, labelled=False)
    figure.legend(lines, list(cells), loc="outside upper center", ncols=min(6, len(cells)))
    figure.supxlabel(_spread_name(sweep), fontsize=9)
    return data_uri(figure)
