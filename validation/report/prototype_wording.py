"""A sweep's tables, the same on a page and in a terminal."""

from typing import Any

from validation.report.compare_wording import Table, leave_one_out
from validation.report.wording import ABSENT, interval, with_error
from validation.runs.schema import CellEntry, PrototypeRun

_SHOWN_SLOPES = 30


def best_cells(run: PrototypeRun) -> list[CellEntry]:
    """Each prior at its best scale."""
    names = [prior["name"] for prior in run["sweep"]["priors"]] if run["sweep"] else []
    return [
        max((c for c in run["cases"] if c.get("prior") == name), key=lambda c: c["probability"])
        for name in names
    ]


def tables(run: PrototypeRun) -> dict[str, Table]:
    """Those that have rows."""
    best: Any = best_cells(run)
    found = {
        "implied": _implied(run),
        "leave_one_out": leave_one_out([cell for cell in best if "leave_one_out" in cell]),
        "shrinkage": _shrinkage([cell for cell in best if "shrinkage" in cell]),
        "scales": (
            ("prior", "quantity", "posterior median (95% interval)"),
            [(c["prior"], k, interval(*v)) for c in best for k, v in c.get("scales", {}).items()],
        ),
        "recovery": _recovery(run),
    }
    return {name: table for name, table in found.items() if table[1]}


def terminal_tables(run: PrototypeRun) -> list[Table]:
    return [
        table
        for name, table in tables(run).items()
        if name in ("implied", "leave_one_out", "recovery")
    ]


def _implied(run: PrototypeRun) -> Table:
    def cell(percentiles: list[float]) -> str:
        return f"{percentiles[49]:.2f} ({percentiles[4]:.2f}, {percentiles[94]:.2f})"

    priors = (
        [prior for prior in run["sweep"]["priors"] if "implied" in prior] if run["sweep"] else []
    )
    rows = [
        (p["name"], *(cell(p["implied"][key]) for key in ("r2", "effective_slopes")))
        for p in priors
    ]
    return ("before the data: median (90%)", "R²", "effective slopes"), rows


def _shrinkage(cells: list[CellEntry]) -> Table:
    """The least shrunk first, if there are too many to show."""
    names = list(cells[0]["shrinkage"]) if cells else []
    kept = set(
        sorted(names, key=lambda name: min(c["shrinkage"][name] for c in cells))[:_SHOWN_SLOPES]
    )

    def text(cell: CellEntry, name: str) -> str:
        nonzero = cell.get("nonzero")
        return f"{cell['shrinkage'][name]:.2f}" + (f" (in {nonzero[name]:.0%})" if nonzero else "")

    return ("slope", *(c["prior"] for c in cells)), [
        (k, *(text(c, k) for c in cells)) for k in names if k in kept
    ]


def _recovery(run: PrototypeRun) -> Table:
    keys = ("error", "coverage", "false_discoveries", "found")
    rows = [
        (
            f"{row['truth']}: {case['name'].removeprefix('recovery under ')}",
            *(with_error(row[key]["value"], max(row[key]["mcse"], 1e-3)) for key in keys),
            f"{row['diverged']} of {row['repeats']}" if row["diverged"] else ABSENT,
        )
        for case in run["cases"]
        for row in case.get("recovery", ())
    ]
    headings = (
        "recovery",
        "error",
        "95% coverage",
        "false discoveries",
        "slopes found",
        "diverged",
    )
    return headings, sorted(rows, key=lambda row: row[0].startswith("dense"))
