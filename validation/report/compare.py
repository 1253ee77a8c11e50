"""The page of a `compare` run."""

from collections.abc import Callable, Iterable
from itertools import zip_longest
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from validation.core.colours import EXACT, MUTED, PALETTE, SAMPLED
from validation.core.text import shortened
from validation.report import compare_wording
from validation.report.page import Context, data_uri, panel_grid, plot_style
from validation.runs.folder import RunFolder
from validation.runs.schema import AveragedEntry, CompareRun, Row, ScaleEntry, SubsetsEntry
from validation.runs.workers import Workers

_PLOTTED_MODELS, _PLOTTED_EFFECTS = 30, 16
_SCALE_LABEL = "prior sd of the effects, as a multiple of the stated one"


def context(run: CompareRun, folder: RunFolder, workers: Workers) -> Context:
    subsets = run.get("subsets")
    wanted: dict[str, tuple[Callable[[Any], Figure], object]] = {
        "split": (_split, len(run["cases"]) > 1 and run),
        "effects": (_effects, len(run.get("averaged_effects", ())) > 1 and run),
        "scale": (_scale, run["scale"]),
        "empirical_bayes": (_empirical_bayes, run["empirical_bayes"]),
        "inclusion": (_inclusion, run.get("inclusion_probabilities") and run),
        "inclusion_by_scale": (_inclusion_by_scale, subsets and subsets["scales"] and subsets),
        "predictions": (_predictions, run["predictions"]),
    }
    with plot_style():
        pictures = {name: data_uri(draw(part)) for name, (draw, part) in wanted.items() if part}
    return {"words": compare_wording, "tables": compare_wording.tables(run), "pictures": pictures}


def _legend(figure: Figure, lines: list[Any], labels: Iterable[str]) -> None:
    figure.legend(
        lines, [shortened(label, 56) for label in labels], loc="outside lower center", ncols=2
    )


def _split(run: CompareRun) -> Figure:
    cases = sorted(run["cases"], key=lambda case: -case["probability"])[:_PLOTTED_MODELS]
    cases.sort(key=run["cases"].index)
    scores: dict[str, list[float | None]] = {
        "maximum log likelihood": [case.get("max_log_likelihood") for case in cases],
        "leave-one-out": [case["leave_one_out"]["value"] for case in cases],
        "log evidence": [case["log_bayes_factor"]["value"] for case in cases],
    }
    if not all("max_log_likelihood" in case for case in cases):
        del scores["maximum log likelihood"]
    figure, panels = panel_grid(len(scores), 1, 1.1 + 0.24 * len(cases), sharey=True)
    for axes, (title, listed) in zip(panels, scores.items(), strict=True):
        values = np.array(listed, dtype=float)
        axes.set(title=title, xlabel="difference from the best")
        if np.isnan(values).any():
            axes.text(
                0.5, 0.5, "not finite for\nevery model", ha="center", transform=axes.transAxes
            )
            continue
        behind, rows = values - values.max(), np.arange(len(cases))
        axes.hlines(rows, behind, 0, color=MUTED, linewidth=0.8)
        axes.scatter(behind, rows, c=np.where(behind > -1e-6, EXACT, SAMPLED), zorder=3)
        if behind.min() > -1:
            axes.set_xlim(-1.05, 0.05)
        elif behind.min() < -30:
            axes.set_xscale("symlog", linthresh=1)
            axes.set_xlim(2 * behind.min(), 0.5)
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.get_major_locator().set_params(numticks=5)
    panels[0].set_yticks(range(len(cases)), [shortened(case["name"], 56) for case in cases])
    panels[0].set_ylim(len(cases) - 0.5, -0.5)
    return figure


def _effects(run: CompareRun) -> Figure:
    """A panel for each effect, since each has its own units."""
    shown = compare_wording.shown_effects(run)
    names = [row["name"] for row in run["averaged_effects"] if row["name"] != "Intercept"]
    across = min(4, len(names := names[:_PLOTTED_EFFECTS]))
    down = -(-len(names) // across)
    figure, panels = panel_grid(
        across, down, down * (0.7 + 0.2 * len(shown)), sharey=True, squeeze=False
    )
    for axes, name in zip_longest(panels.flat, names):
        axes.set_visible(name is not None)
        axes.axvline(0, color=MUTED, linewidth=0.8)
        for place, (heading, rows) in enumerate(shown.items()):
            for row in (row for row in rows if row["name"] == name):
                colour = EXACT if heading == "averaged" else SAMPLED
                axes.plot([row["lower"], row["upper"]], [place, place], color=colour)
                axes.plot(row["mean"], place, "o", color=colour, markersize=4)
        axes.set(title=shortened(name or "", 34), ylim=(len(shown) - 0.5, -0.5))
        axes.locator_params(axis="x", nbins=4)
    panels[0, 0].set_yticks(range(len(shown)), list(shown))
    return figure


def _scale(scale: ScaleEntry) -> Figure:
    names = list(scale["probabilities"])
    shown = sorted(names, key=lambda name: -max(scale["probabilities"][name]))[: len(PALETTE)]
    shown.sort(key=names.index)
    figure, panels = panel_grid(2, 1, 3 + 0.1 * len(shown))
    for axes, curves in zip(panels, (scale["probabilities"], scale["log_evidences"]), strict=True):
        lines = axes.semilogx(scale["scales"], np.transpose([curves[n] for n in shown]), ".-")
        axes.axvline(1, color=MUTED, linestyle=":")
        own = f"scale of the prior of {shortened(scale.get('of', ''), 20)}, as a multiple"
        axes.set(xlabel=own if "of" in scale else _SCALE_LABEL)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
    panels[0].set(ylabel="posterior probability", ylim=(-0.03, 1.03))
    panels[1].set(ylabel="log evidence")
    for line, name in zip(lines, shown if "mcse" in scale else (), strict=False):
        reach = 2 * np.array(scale["mcse"][name], dtype=float)
        panels[1].errorbar(*line.get_data(), reach, fmt="none", color=line.get_color())
    _legend(figure, lines, shown)
    return figure


def _empirical_bayes(every: list[Row]) -> Figure:
    entries = every[: len(PALETTE)]
    figure, panels = panel_grid(2, 1, 3 + 0.1 * len(entries))
    pairs = (("log_evidence", "maximised_log_evidence"), ("effective_parameters",) * 2)
    for axes, (key, best) in zip(panels, pairs, strict=True):
        lines = [axes.semilogx(e["curve"]["weight_precision"], e["curve"][key])[0] for e in entries]
        for line, entry in zip(lines, entries, strict=True):
            if entry["weight_precision"] is not None and entry[best] is not None:
                axes.plot(entry["weight_precision"], entry[best], "o", color=line.get_color())
        axes.xaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
        axes.set(xlabel="prior precision α", ylabel=key.replace("_", " "))
    _legend(figure, lines, (entry["formula"] for entry in entries))
    return figure


def _inclusion(run: CompareRun) -> Figure:
    terms, sizes = run["inclusion_probabilities"], run["subsets"]["size_probabilities"]
    figure, (left, right) = panel_grid(2, 1, max(2.4, 0.8 + 0.2 * len(terms)))
    left.barh(range(len(terms)), list(terms.values()), tick_label=[shortened(t, 30) for t in terms])
    left.axvline(run["subsets"]["prior_inclusion"], color=EXACT, linestyle=":")
    left.set(xlim=(0, 1), ylim=(len(terms) - 0.4, -0.6), xlabel="inclusion probability")
    right.bar(range(len(sizes)), sizes)
    right.set(xlabel="number of terms", ylabel="posterior probability")
    right.locator_params(axis="x", integer=True)
    return figure


def _inclusion_by_scale(subsets: SubsetsEntry) -> Figure:
    scales, terms = subsets["scales"] or (), subsets["inclusion_by_scale"] or {}
    figure, axes = panel_grid(1, 1, max(2, 0.8 + 0.2 * len(terms)))
    image = axes.imshow(list(terms.values()), cmap="Blues", vmin=0, vmax=1, aspect="auto")
    axes.set_xticks(range(len(scales)), [f"{scale:g}" for scale in scales])
    axes.set_yticks(range(len(terms)), [shortened(term, 30) for term in terms])
    axes.set(xlabel=_SCALE_LABEL)
    figure.colorbar(image, label="inclusion probability")
    return figure


def _predictions(averaged: AveragedEntry) -> Figure:
    shown = {name: np.array(v, dtype=float) for name, v in averaged["first_rows"].items()}
    figure, axes = panel_grid(1)
    axes.vlines(shown["row"], shown["lower"], shown["upper"], alpha=0.45, linewidth=3)
    axes.plot(shown["row"], shown["mean"], "o", markersize=4)
    if "observed" in shown:
        axes.plot(shown["row"], shown["observed"], "x", color=EXACT, markersize=4)
    axes.set(xlabel="row of the new table", ylabel=shortened(averaged["response"], 30))
    axes.locator_params(axis="x", integer=True)
    return figure
