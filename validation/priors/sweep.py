"""Priors crossed with spreads: running the grid, and comparing across it."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

import analytic
from validation.checks.validate.crosscheck import Crosscheck
from validation.compare.comparison import standings
from validation.compare.scales import ScaleCurves
from validation.core.errors import InputError, require_integer
from validation.core.text import spread_label
from validation.data import Design
from validation.evidence.result import Evidence
from validation.fit.audit.prior import audit_prior
from validation.fit.leave_one_out import LeftOut, pair_up
from validation.fit.settings import Settings
from validation.fit.specs import spell
from validation.priors import options
from validation.priors.bench import Bench
from validation.priors.cells import SweepCell
from validation.priors.choice import bench_for
from validation.priors.options import MATCHES, Candidate
from validation.priors.recovery import recovery
from validation.runs.cases import Runner
from validation.runs.folder import Finished, Record
from validation.runs.schema import (
    CellEntry,
    Entry,
    Inputs,
    LogEvidence,
    Series,
    SweepEntry,
    SweptPrior,
)

log = logging.getLogger(__name__)

MAX_CELLS = 1000


@dataclass(frozen=True, eq=False)
class _Study:
    """A case of the run that is not a cell: an audit, or a study of recovery."""

    name: str
    given: Inputs
    work: Callable[[], Entry]

    def inputs(self) -> Inputs:
        return self.given

    def run(self) -> Record:
        return Record(self.work())


@dataclass(frozen=True, eq=False)
class Sweep:
    """`match` says what a spread is, as in `Candidate.at`. `recovery` is that study's repeats."""

    bench: Bench
    families: Sequence[Candidate]
    spreads: Sequence[float]
    settings: Settings
    match: str
    recovery: int = 0
    simulations: int | None = None

    @classmethod
    def planned(
        cls,
        design: Design,
        exponents: Sequence[float],
        priors: Sequence[str],
        spreads: Sequence[float],
        match: str | None,
        host: Any,
        given: Mapping[str, float],
        **rest: Any,
    ) -> Self:
        """With defaults from the data. `host` and `given` are as for `bench_for`."""
        intercept = any(key.startswith("intercept_") for key in given)
        intercept |= any(getattr(host, key, None) is not None for key in ("mean", "precision"))
        if not (spreads or intercept or any(map(options.is_stated, priors))):
            design = design.symmetric()  # since default priors must not single out a level
        bench = bench_for(design, host, given)
        families = [options.q_family(q, bench.shared) for q in exponents]
        families += [options.named_family(text, bench.shared, bench) for text in priors]
        match = match or options.default_match(families)
        return cls(bench, families, spreads or bench.default_spreads(match), match=match, **rest)

    @property
    def design(self) -> Design:
        return self.bench.design

    def __post_init__(self) -> None:
        if len(self.families) * len(self.spreads) > MAX_CELLS:
            raise InputError(f"a sweep takes at most {MAX_CELLS:,} combinations of prior and scale")
        if self.match not in MATCHES:
            raise InputError(f"--match takes {', '.join(MATCHES)}, not {self.match!r}")
        if len({family.name for family in self.families}) < len(self.families):
            raise InputError("the same prior is listed twice")
        if self.recovery:
            require_integer("--recovery", self.recovery, 2, 10_000)
        self.settings.most_draws(self.design.coefficients)
        for family in self.families:
            self.bench.model(family.model)  # which refuses a prior that states its own noise
        sizes = self.bench.sizes
        if sizes.max() > 20 * sizes.min():
            log.warning(
                "the columns' sds differ by a factor of %.0f, yet the slopes share one prior: "
                "consider scale(x) in the formula",
                sizes.max() / sizes.min(),
            )
        if (
            any(isinstance(f.model, analytic.R2D2) for f in self.families)
            and np.abs(np.log(sizes)).max() > 0.5
        ):
            log.warning("R2D2 presumes columns of unit variance: consider y ~ scale(.)")

    @property
    def size(self) -> int:
        return len(self._audits) + len(self.families) * (len(self.spreads) + bool(self.recovery))

    @cached_property
    def _audits(self) -> list[_Study]:
        terms, seed = self.bench.terms, self.settings.seed
        return [
            _Study(
                f"audit of {family.name}",
                {"prior": spell(family.model), "slopes": len(terms), "seed": seed},
                partial(_audit, family.prior, terms, seed),
            )
            for family in self.families
            if family.prior
        ]

    def _recovery(self, family: Candidate) -> _Study:
        model = self.bench.model(self._middle(family))
        plan = {"repeats": self.recovery, "seed": self.settings.seed}
        inputs = {"model": spell(model), "data": self.design.fingerprint, **plan}
        work = partial(recovery, model, self.bench, **plan)
        return _Study(f"recovery under {family.name}", inputs, work)

    def _middle(self, family: Candidate) -> Any:
        return family.at(self.spreads[len(self.spreads) // 2], self.match, self.bench)

    def run(self, runner: Runner) -> Finished:
        """Nothing is fitted unless every prior passes its audit."""
        audits = self._audits
        audited = runner.run(audits, whole=False)
        if any(entry["verdict"] != "pass" for entry in audited):
            if len(runner.folder.finished_cases()) > len(audits):
                raise InputError("a prior no longer passes its audit: choose another --out")
            return Finished(audited, {"sweep": None})

        def announce(entry: Entry) -> None:
            if entry["name"] not in (audit.name for audit in audits):
                runner.on_done(entry)

        cells = [self._cell(family, spread) for family in self.families for spread in self.spreads]
        studies = [self._recovery(family) for family in self.families if self.recovery]
        entries = replace(runner, on_done=announce).run([*audits, *cells, *studies])[len(audits) :]
        grid, recovered = entries[: len(cells)], entries[len(cells) :]
        return Finished([*grid, *audited, *recovered], {"sweep": self._summary(grid)})

    def _cell(self, family: Candidate, spread: float) -> SweepCell:
        name = f"{family.name}, {spread_label(self.match, spread)}"
        model = self.bench.model(family.at(spread, self.match, self.bench))
        check = Crosscheck(name, model, self.design, self.settings)
        return SweepCell(check, self.bench, family.name, spread, self.simulations)

    def _summary(self, grid: list[CellEntry]) -> SweepEntry | None:
        """Adds each cell's standing to its entry. None if some cell has no evidence."""
        evidences = {cell["name"]: found for cell in grid if (found := _best_evidence(cell))}
        if len(evidences) < len(grid):
            return None
        for cell, standing in zip(grid, standings(evidences)[1], strict=True):
            cell["probability"] = standing["probability"]
            cell["probability_mcse"] = standing["probability_mcse"]
        cells = {f.name: [cell for cell in grid if cell["prior"] == f.name] for f in self.families}
        rows = {name: [evidences[cell["name"]] for cell in own] for name, own in cells.items()}
        curves = ScaleCurves(self.spreads, rows)
        averaged = {name: curves.averaged(name) for name in rows}
        odds, ranked = standings(averaged)
        best = [max(own, key=lambda cell: cell["probability"]) for own in cells.values()]
        scores = [
            LeftOut(c["leave_one_out"], np.asarray(c["left_out"])) for c in best if "left_out" in c
        ]
        pair_up(scores, len(self.design.y))
        priors: list[SweptPrior] = [
            {
                "name": name,
                "log_evidence": [e.log_evidence for e in rows[name]],
                "mcse": [e.mcse for e in rows[name]],
                "reliable": [e.reliable for e in rows[name]],
                "probability_at_spread": curves.probabilities(name),
                "averaged": {"value": averaged[name].log_evidence, "mcse": averaged[name].mcse},
                "probability": standing["probability"],
                "probability_mcse": standing["probability_mcse"],
                "shape": self._shape(family),
                "implied": self.bench.implied(self._middle(family)),
            }
            for name, family, standing in zip(rows, self.families, ranked, strict=True)
        ]
        return {
            "formula": self.design.formula,
            "match": self.match,
            "spreads": self.spreads,
            "leaders": curves.leaders,
            "reliable": odds.reliable,
            "priors": priors,
            "slopes": self.design.columns[self.bench.columns],
            "least_squares": self.bench.least_squares,
            "shared": self.bench.in_words,
            "response": self.bench.response,
        }

    def _shape(self, family: Candidate) -> Series | None:
        """The density of one slope at unit spread, if it has one of its own."""
        if family.stated or self.match not in ("sd", "median"):
            return None
        w = np.linspace(-4, 4, 160)  # an even count, which steps over a pole at zero
        model: Any = family.at(1.0, self.match)
        return {"w": w.round(4), "log_density": model.log_prior(w).round(4)}


def _audit(prior: Any, terms: Sequence[str], seed: int) -> Entry:
    return audit_prior(prior, terms=terms, seed=seed).to_dict()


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
