"""The cases of a sweep: an audit per prior, then a full cross-check per prior and spread."""

from dataclasses import dataclass

import numpy as np

from analytic import QNorm
from validation.backends.reader import read_trace
from validation.comparison.leave_one_out import leave_one_out
from validation.comparison.sampled import sampled_evidence
from validation.harness.crosscheck import Crosscheck
from validation.harness.exact import drawn_posterior
from validation.harness.result import coefficients_of, log_evidence_entry
from validation.harness.settings import PILOT_DRAWS
from validation.harness.specs import spell
from validation.lab.audit import audit_prior
from validation.lab.options import Family
from validation.runs.folder import Record
from validation.runs.schema import CellEntry, Inputs


@dataclass(frozen=True, eq=False)
class Audit:
    family: Family
    slopes: int
    seed: int

    @property
    def name(self) -> str:
        return f"audit of {self.family.name}"

    def inputs(self) -> Inputs:
        return {"prior": spell(self.family.model), "slopes": self.slopes, "seed": self.seed}

    def run(self) -> Record:
        return Record(audit_prior(self.family.prior, slopes=self.slopes, seed=self.seed).to_dict())


@dataclass(frozen=True, eq=False)
class Cell:
    check: Crosscheck
    prior: str
    spread: float

    @property
    def name(self) -> str:
        return self.check.name

    def inputs(self) -> Inputs:
        return self.check.inputs()

    def run(self) -> Record:
        record, design, model = self.check.run(), self.check.design, self.check.model
        entry: CellEntry = {**record.entry, "prior": self.prior, "spread": self.spread}
        trace, settings = record.trace, self.check.settings
        sampled = (
            None
            if trace is None
            else drawn_posterior(model, design, read_trace(trace).end_to_end())
        )
        if entry["verdict"] != "fail" and entry["log_evidence"]["reference"] is None:
            # Nothing to check against, and the verdict says so; the comparison can still be made.
            draws = settings.draws or PILOT_DRAWS
            evidence, unchecked = sampled_evidence(model, design, settings.seed, draws=draws)
            sampled = drawn_posterior(model, design, unchecked.end_to_end())
            entry["log_evidence"] = log_evidence_entry(None, evidence)
            entry["coefficients"] = coefficients_of(design, sampled.mean)
        if sampled is not None:
            rng = np.random.default_rng(settings.seed)
            entry["leave_one_out"] = leave_one_out(sampled, design, rng).entry
        if isinstance(model, QNorm):
            mode = model.mode(design.X, design.y, design.row_precision)
            entry["mode"] = {
                "coefficients": coefficients_of(design, mode.coefficients),
                "label": mode.label,
            }
        return Record(entry, trace)
