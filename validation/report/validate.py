"""The page of a `validate` run."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import xarray as xr

from validation.checks.validate.stored_draws import checked_draws
from validation.report.arviz_figures import diagnostic_figures
from validation.report.page import Context
from validation.report.wording import number
from validation.runs.folder import RunFolder
from validation.runs.schema import Document, Entry
from validation.runs.workers import Workers

_TRACED = 4
_BINS = 36
_ILLUSTRATED = 60  # cases; a page with more pictures than that would not open


def context(run: Document[Entry], folder: RunFolder, workers: Workers) -> Context:
    return {"pictures": pictures_of(run["cases"], folder, workers)}


def pictures_of(cases: Sequence[Entry], folder: RunFolder, workers: Workers) -> dict[str, Context]:
    """What `case.html` shows of each case's draws, by name. Trouble has the first claim."""
    sampled = [case for case in cases if case.get("trace")]
    shown = sorted(sampled, key=lambda case: case["verdict"] == "pass")[:_ILLUSTRATED]
    pictures = workers.results(
        partial(_pictures, RunFolder(folder.path, {**folder.document, "cases": []})), shown
    )
    return {case["name"]: picture for case, picture in zip(shown, pictures, strict=True)}


def _pictures(folder: RunFolder, case: Entry) -> Context:
    trace = folder.trace(case)
    draws, exact = checked_draws(trace), trace["exact"].to_dataset()
    panels = [_panel(draws[..., i], exact.isel(quantity=i)) for i in range(draws.shape[-1])]
    # The slowest to mix are the ones whose chains are worth looking at.
    ess = [row["ess_bulk"] or 0 for row in case["summary"].values()]
    slowest = np.sort(np.argsort(ess, kind="stable")[:_TRACED])
    return {"panels": panels, "figures": diagnostic_figures(draws[..., slowest], trace)}


def _panel(draws: xr.DataArray, exact: xr.Dataset) -> Context:
    """A histogram and a curve, as SVG points in a box 100 wide and 40 high."""
    x, density = exact["x"].values, exact["density"].values
    counts, edges = np.histogram(draws.values, np.linspace(x[0], x[-1], _BINS + 1))
    heights = counts / draws.size / np.diff(edges)
    top = max(heights.max(), density.max())

    def points(xs: np.ndarray, ys: np.ndarray) -> str:
        across, up = 100 * (xs - x[0]) / (x[-1] - x[0]), 40 - 38 * ys / top
        return " ".join(f"{a:.1f},{b:.1f}" for a, b in zip(across, up, strict=True))

    digits = 2 + int(max(0, np.log10(np.abs(x).max() / (x[-1] - x[0])) + 1))
    return {
        "label": draws["quantity"].item(),
        "bars": points(np.repeat(edges, 2), np.r_[0, np.repeat(heights, 2), 0]),
        "curve": points(x, density),
        "low": number(x[0], digits),
        "high": number(x[-1], digits),
        "outside": 1 - counts.sum() / draws.size,
    }
