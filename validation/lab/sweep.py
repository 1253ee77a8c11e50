"""Priors crossed with spreads: running the grid, and comparing across it."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

import analytic
from validation.bridge.odds import model_probabilities
from validation.bridge.result import Evidence
from validation.data import Design
from validation.errors import InputError
from validation.lab.cells import Audit, Cell
from validation.lab.options import Family, default_match, slope_columns
from validation.runs.cases import run_cases
from validation.runs.compare.ranking import ScaleRanking
from validation.runs.crosscheck import Crosscheck
from validation.runs.folder import Entry, RunFolder
from validation.runs.result import coefficients_of
from validation.runs.settings import Settings
from validation.runs.specs import typical_size
from validation.runs.workers import Workers

log = logging.getLogger(__name__)

MAX_CELLS = 1000


@dataclass(frozen=True, eq=False)
class Sweep:
    """`match` says what a spread is, "sd" or "median"; by default the sd, if all have one."""

    design: Design
    families: Sequence[Family]
    spreads: Sequence[float]
    settings: Settings
    match: str | None = None

    def __post_init__(self) -> None:
        if len(self.families) * len(self.spreads) > MAX_CELLS:
            raise InputError(f"a sweep takes at most {MAX_CELLS:,} combinations of prior and scale")
        if self.match not in (None, "sd", "median"):
            raise InputError(f"--match takes sd or median, not {self.match!r}")
        self.settings.most_draws(self.design.X.shape[1])
        slopes = slope_columns(self.design)
        sizes = typical_size(self.design.X[:, slopes], bool(slopes.start))
        if sizes.max() > 20 * sizes.min():
            log.warning(
                "the columns' sds differ by a factor of %.0f, yet the slopes share one prior: "
                "consider scale(x) in the formula",
                sizes.max() / sizes.min(),
            )

    @property
    def size(self) -> int:
        return len(self.families) * (1 + len(self.spreads))

    @cached_property
    def _match(self) -> str:
        return self.match or default_match(list(self.families))

    def run(self, folder: RunFolder, workers: Workers, on_done: Callable[[Entry], None]) -> None:
        """Nothing is fitted unless every prior passes its audit."""
        slopes = self.design.X[:, slope_columns(self.design)].shape[1]
        audits = [Audit(family, slopes, self.settings.seed) for family in self.families]
        entries = run_cases(audits, folder, workers, on_done, whole=False)
        if any(entry["verdict"] != "pass" for entry in entries):
            if len(folder.finished_cases()) > len(audits):
                raise InputError("a prior no longer passes its audit: choose another --out")
            folder.finish(entries, sweep=None)
            return
        cells = [self._cell(family, spread) for family in self.families for spread in self.spreads]
        done = {entry["name"] for entry in entries}
        entries = run_cases(
            [*audits, *cells], folder, workers, lambda e: None if e["name"] in done else on_done(e)
        )
        grid = entries[len(audits) :]
        summary = self._summary(grid)
        folder.finish([*grid, *entries[: len(audits)]], sweep=summary)

    def _cell(self, family: Family, spread: float) -> Cell:
        name, notes = (
            f"{family.name}, {self._match} {spread:g}",
            {"prior": family.name, "spread": spread},
        )
        model = family.at(spread, self._match)
        return Cell(Crosscheck(name, model, self.design, self.settings, notes=notes))

    def _summary(self, grid: list[Entry]) -> dict[str, Any] | None:
        """Adds each cell's probability to its entry. None if some cell has no evidence."""
        evidences = [_best_evidence(entry) for entry in grid]
        if None in evidences:
            return None
        names, count = [family.name for family in self.families], len(self.spreads)
        rows: dict[str, Any] = {
            n: evidences[i * count : (i + 1) * count] for i, n in enumerate(names)
        }
        every = model_probabilities(
            {e["name"]: v for e, v in zip(grid, evidences, strict=True) if v}
        )
        for entry, p, error in zip(grid, every.probabilities, every.mcse, strict=True):
            entry |= {"probability": p, "probability_mcse": error}
        averaged = {name: _averaged(row) for name, row in rows.items()}
        odds = model_probabilities(averaged)
        ranking = ScaleRanking.of(
            lambda s: {n: rows[n][self.spreads.index(s)] for n in names}, self.spreads
        )
        priors = [
            {
                "name": name,
                "log_evidence": [e.log_evidence for e in rows[name]],
                "mcse": [e.mcse for e in rows[name]],
                "reliable": [e.reliable for e in rows[name]],
                "probability_at_spread": [at.probabilities[i] for at in ranking.odds],
                "averaged": {"value": averaged[name].log_evidence, "mcse": averaged[name].mcse},
                "probability": odds.probabilities[i],
                "probability_mcse": odds.mcse[i],
                "shape": _shape(family.at(1.0, self._match)),
            }
            for i, (name, family) in enumerate(zip(names, self.families, strict=True))
        ]
        return {
            "formula": self.design.formula,
            "match": self._match,
            "spreads": self.spreads,
            "leaders": ranking.leaders,
            "reliable": odds.reliable,
            "priors": priors,
            "slopes": self.design.columns[slope_columns(self.design)],
            "least_squares": self._least_squares(),
        }

    def _least_squares(self) -> dict[str, Any] | None:
        design = self.design
        try:
            fit = analytic.LeastSquares().fit(design.X, design.y, design.row_precision)
        except ValueError:  # dependent columns: there is nothing to shrink from
            return None
        return coefficients_of(design, fit.coefficients)


def _best_evidence(entry: Entry) -> Evidence | None:
    """The most precise of the trustworthy values. A cell that failed a check has none that is."""
    known = entry.get("log_evidence") or {}
    sound, found = entry["verdict"] != "fail", []
    if reference := known.get("reference"):
        found.append(
            Evidence(reference["value"], reference["error"], sound and not reference["doubts"])
        )
    if (estimate := known.get("estimate")) and np.isfinite(estimate["value"] or np.nan):
        found.append(Evidence(estimate["value"], estimate["mcse"], sound and estimate["reliable"]))
    return min(found, key=lambda evidence: (not evidence.reliable, evidence.mcse), default=None)


def _averaged(row: Sequence[Evidence]) -> Evidence:
    """The evidence when each spread is equally probable: a mean of Z, not of log Z.

    The cells share their random numbers, so their errors are added as if fully correlated.
    """
    values = np.array([evidence.log_evidence for evidence in row])
    error = special.softmax(values) @ [evidence.mcse for evidence in row]
    mean = special.logsumexp(values, b=1 / len(row))
    return Evidence(float(mean), float(error), all(evidence.reliable for evidence in row))


def _shape(model: Any) -> dict[str, Any]:
    w = np.linspace(-4, 4, 160)  # an even count, which steps over a pole at zero
    return {"w": w.round(4), "log_density": model.log_prior(w).round(4)}
