"""The plots of a comparison."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from validation.core.text import shortened
from validation.report.figures import EXACT, MUTED, PALETTE, SAMPLED, legend, subplots, wrapped
from validation.runs.schema import AveragedEntry, ComparedEntry, Row, ScaleEntry, SubsetsEntry

_PLOTTED_MODELS, _PLOTTED_EFFECTS = 30, 16
_SCALE_LABEL = "prior sd of the effects, as a multiple of the stated one"


def scores(every: Sequence[ComparedEntry]) -> Any:
    cases = sorted(every, key=lambda case: -case["probability"])[:_PLOTTED_MODELS]
    cases.sort(key=every.index)
    found: dict[str, list[float | None]] = {
        "maximum log likelihood": [case.get("max_log_likelihood") for case in cases],
        "leave-one-out": [case["leave_one_out"]["value"] for case in cases],
        "log evidence": [case["log_bayes_factor"]["value"] for case in cases],
    }
    if not all("max_log_likelihood" in case for case in cases):
        del found["maximum log likelihood"]
    figure, panels = subplots(len(found), 1, 1.1 + 0.24 * len(cases), sharey=True)
    for axes, (title, listed) in zip(panels, found.items(), strict=True):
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
            axes.xaxis.get_major_locator().set_params(numticks=5)
    panels[0].set_yticks(range(len(cases)), [shortened(case["name"], 56) for case in cases])
    panels[0].set_ylim(len(cases) - 0.5, -0.5)
    return figure


def effects(names: Sequence[str], columns: Mapping[str, Mapping[str, Row]]) -> Any:
    """A panel for each effect, since each has its own units, with a line for each column."""
    names = [name for name in names if name != "Intercept"][:_PLOTTED_EFFECTS]
    figure, panels = wrapped(len(names), 4, 0.5 + 0.2 * len(columns), sharey=True)
    for axes, name in zip(panels, names, strict=True):
        axes.axvline(0, color=MUTED, linewidth=0.8)
        for place, (heading, rows) in enumerate(columns.items()):
            if row := rows.get(name):
                colour = EXACT if heading == "averaged" else SAMPLED
                axes.plot([row["lower"], row["upper"]], [place, place], color=colour)
                axes.plot(row["mean"], place, "o", color=colour, markersize=4)
        axes.set(title=shortened(name, 34), ylim=(len(columns) - 0.5, -0.5))
        axes.locator_params(axis="x", nbins=4)
    panels[0].set_yticks(range(len(columns)), list(columns))
    return figure


def ranking(scale: ScaleEntry) -> Any:
    names = list(scale["probabilities"])
    shown = sorted(names, key=lambda name: -max(scale["probabilities"][name]))[: len(PALETTE)]
    shown.sort(key=names.index)
    figure, panels = subplots(2, 1, 3 + 0.1 * len(shown))
    for axes, curves in zip(panels, (scale["probabilities"], scale["log_evidences"]), strict=True):
        lines = axes.semilogx(scale["scales"], np.transpose([curves[n] for n in shown]), ".-")
        axes.axvline(1, color=MUTED, linestyle=":")
        own = f"scale of the prior of {shortened(scale.get('of', ''), 20)}, as a multiple"
        axes.set(xlabel=own if "of" in scale else _SCALE_LABEL)
    panels[0].set(ylabel="posterior probability", ylim=(-0.03, 1.03))
    panels[1].set(ylabel="log evidence")
    for line, name in zip(lines, shown, strict=True):
        reach = 2 * np.array(scale["mcse"][name], dtype=float)
        panels[1].errorbar(*line.get_data(), reach, fmt="none", color=line.get_color())
    legend(figure, lines, shown)
    return figure


def empirical_bayes(every: list[Row]) -> Any:
    entries = every[: len(PALETTE)]
    figure, panels = subplots(2, 1, 3 + 0.1 * len(entries))
    pairs = (("log_evidence", "maximised_log_evidence"), ("effective_parameters",) * 2)
    for axes, (key, best) in zip(panels, pairs, strict=True):
        lines = [axes.semilogx(e["curve"]["weight_precision"], e["curve"][key])[0] for e in entries]
        for line, entry in zip(lines, entries, strict=True):
            if entry["weight_precision"] is not None and entry[best] is not None:
                axes.plot(entry["weight_precision"], entry[best], "o", color=line.get_color())
        axes.set(xlabel="prior precision α", ylabel=key.replace("_", " "))
    legend(figure, lines, [entry["formula"] for entry in entries])
    return figure


def inclusion(terms: Mapping[str, float], subsets: SubsetsEntry) -> Any:
    sizes = subsets["size_probabilities"]
    figure, (left, right) = subplots(2, 1, max(2.4, 0.8 + 0.2 * len(terms)))
    left.barh(range(len(terms)), list(terms.values()), tick_label=[shortened(t, 30) for t in terms])
    left.axvline(subsets["prior_inclusion"], color=EXACT, linestyle=":")
    left.set(xlim=(0, 1), ylim=(len(terms) - 0.4, -0.6), xlabel="inclusion probability")
    right.bar(range(len(sizes)), sizes)
    right.set(xlabel="number of terms", ylabel="posterior probability")
    right.locator_params(axis="x", integer=True)
    return figure


def inclusion_by_scale(subsets: SubsetsEntry) -> Any:
    scales, terms = subsets["scales"] or (), subsets["inclusion_by_scale"] or {}
    figure, axes = subplots(1, 1, max(2, 0.8 + 0.2 * len(terms)))
    image = axes.imshow(list(terms.values()), cmap="Blues", vmin=0, vmax=1, aspect="auto")
    axes.set_xticks(range(len(scales)), [f"{scale:g}" for scale in scales])
    axes.set_yticks(range(len(terms)), [shortened(term, 30) for term in terms])
    axes.set(xlabel=_SCALE_LABEL)
    figure.colorbar(image, label="inclusion probability")
    return figure


def predictions(averaged: AveragedEntry) -> Any:
    shown = {name: np.array(v, dtype=float) for name, v in averaged["first_rows"].items()}
    figure, axes = subplots()
    axes.vlines(shown["row"], shown["lower"], shown["upper"], alpha=0.45, linewidth=3)
    axes.plot(shown["row"], shown["mean"], "o", markersize=4)
    if "observed" in shown:
        bound = shown.get("event", np.ones(len(shown["row"]))) == 0
        for rows, marker in ((~bound, "x"), (bound, "^")):
            axes.plot(
                shown["row"][rows], shown["observed"][rows], marker, color=EXACT, markersize=4
            )
    axes.set(xlabel="row of the new table", ylabel=shortened(averaged["response"], 30))
    axes.locator_params(axis="x", integer=True)
    return figure
