"""Priors crossed with spreads: running the grid, and comparing across it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

import analytic
from analytic.arrays import typical_size
from validation.comparison.scales import ScaleCurves
from validation.core.errors import InputError
from validation.data import Design
from validation.evidence.odds import model_probabilities
from validation.evidence.result import Evidence
from validation.harness.crosscheck import Crosscheck
from validation.harness.result import coefficients_of
from validation.harness.settings import Settings
from validation.lab.cells import Audit, Cell
from validation.lab.options import Family, default_match, slope_columns
from validation.runs.cases import Runner
from validation.runs.folder import Finished
from validation.runs.schema import (
    CellEntry,
    Entry,
    LogEvidence,
    Numbers,
    Series,
    SweepEntry,
    SweptPrior,
)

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

    def run(self, runner: Runner) -> Finished:
        """Nothing is fitted unless every prior passes its audit."""
        slopes = self.design.X[:, slope_columns(self.design)].shape[1]
        audits = [Audit(family, slopes, self.settings.seed) for family in self.families]
        audited = runner.run(audits, whole=False)
        if any(entry["verdict"] != "pass" for entry in audited):
            if len(runner.folder.finished_cases()) > len(audits):
                raise InputError("a prior no longer passes its audit: choose another --out")
            return Finished(audited, {"sweep": None})

        def announce(entry: Entry) -> None:
            if entry["name"] not in (audit.name for audit in audits):
                runner.on_done(entry)

        cells = [self._cell(family, spread) for family in self.families for spread in self.spreads]
        grid = replace(runner, on_done=announce).run([*audits, *cells])[len(audits) :]
        return Finished([*grid, *audited], {"sweep": self._summary(grid)})

    def _cell(self, family: Family, spread: float) -> Cell:
        name, model = f"{family.name}, {self._match} {spread:g}", family.at(spread, self._match)
        return Cell(Crosscheck(name, model, self.design, self.settings), family.name, spread)

    def _summary(self, grid: list[CellEntry]) -> SweepEntry | None:
        """Adds each cell's probability to its entry. None if some cell has no evidence."""
        evidences = list(filter(None, map(_best_evidence, grid)))
        if len(evidences) < len(grid):
            return None
        every, count = model_probabilities(evidences), len(self.spreads)
        for entry, p, error in zip(grid, every.probabilities, every.mcse, strict=True):
            entry["probability"], entry["probability_mcse"] = p, error
        rows = {f.name: evidences[i * count : (i + 1) * count] for i, f in enumerate(self.families)}
        curves = ScaleCurves(self.spreads, rows)
        averaged = list(map(curves.averaged, rows))
        odds = model_probabilities(averaged)
        priors: list[SweptPrior] = [
            {
                "name": family.name,
                "log_evidence": [e.log_evidence for e in rows[family.name]],
                "mcse": [e.mcse for e in rows[family.name]],
                "reliable": [e.reliable for e in rows[family.name]],
                "probability_at_spread": curves.probabilities(family.name),
                "averaged": {"value": averaged[i].log_evidence, "mcse": averaged[i].mcse},
                "probability": odds.probabilities[i],
                "probability_mcse": odds.mcse[i],
                "shape": _shape(family.at(1.0, self._match)),
            }
            for i, family in enumerate(self.families)
        ]
        return {
            "formula": self.design.formula,
            "match": self._match,
            "spreads": self.spreads,
            "leaders": curves.leaders,
            "reliable": odds.reliable,
            "priors": priors,
            "slopes": self.design.columns[slope_columns(self.design)],
            "least_squares": self._least_squares(),
        }

    def _least_squares(self) -> dict[str, Numbers] | None:
        design = self.design
        try:
            fit = analytic.LeastSquares().fit(design.X, design.y, design.row_precision)
        except ValueError:  # dependent columns: there is nothing to shrink from
            return None
        return coefficients_of(design, fit.coefficients)


def _best_evidence(entry: Entry) -> Evidence | None:
    """The most precise of the trustworthy values. A cell that failed a check has none that is."""
    known = entry.get("log_evidence", LogEvidence(reference=None, estimate=None))
    sound, found = entry["verdict"] != "fail", []
    if reference := known.get("reference"):
        found.append(
            Evidence(reference["value"], reference["error"], sound and not reference["doubts"])
        )
    if (estimate := known.get("estimate")) and np.isfinite(estimate["value"] or np.nan):
        found.append(Evidence(estimate["value"], estimate["mcse"], sound and estimate["reliable"]))
    return min(found, key=lambda evidence: (not evidence.reliable, evidence.mcse), default=None)


def _shape(model: Any) -> Series:
    w = np.linspace(-4, 4, 160)  # an even count, which steps over a pole at zero
    return {"w": w.round(4), "log_density": model.log_prior(w).round(4)}
