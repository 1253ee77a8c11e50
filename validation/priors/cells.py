"""The cases of a sweep: an audit per prior, then a full cross-check per prior and spread."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from analytic import QNorm, Shrinkage
from analytic.ensemble import Drawn
from validation.backends.reader import read_trace
from validation.backends.sampling import Effort
from validation.backends.trace import Trace
from validation.calibration.api import calibrate
from validation.checks.battery.health import Health, check_health
from validation.checks.validate.crosscheck import Crosscheck
from validation.core.checks import Cause, Check, Verdict
from validation.core.verdict import Fault, decide
from validation.evidence.result import Evidence
from validation.fit.exact import drawn_posterior
from validation.fit.leave_one_out import leave_one_out
from validation.fit.own_function import NOT_GAUSSIAN, OwnFunction, alone_of
from validation.fit.own_prior import OwnPrior
from validation.fit.result import Result, coefficients_of
from validation.fit.settings import PILOT_DRAWS
from validation.fit.specs import spell
from validation.fit.table import TableFit
from validation.priors.audit import audit_prior
from validation.priors.implied import Slopes
from validation.priors.options import Candidate, slope_columns
from validation.runs.folder import Record
from validation.runs.schema import CellEntry, Inputs

_DESCRIBED_DRAWS = 8000


@dataclass(frozen=True, eq=False)
class Audit:
    family: Candidate
    terms: Sequence[str]
    seed: int

    @property
    def name(self) -> str:
        return f"audit of {self.family.name}"

    def inputs(self) -> Inputs:
        return {"prior": spell(self.family.model), "slopes": len(self.terms), "seed": self.seed}

    def run(self) -> Record:
        assert self.family.prior is not None
        return Record(audit_prior(self.family.prior, terms=self.terms, seed=self.seed).to_dict())


@dataclass(frozen=True, eq=False)
class Cell:
    """`simulations` are those of a calibration that stands in for a reference; 0 for none."""

    check: Crosscheck
    prior: str
    spread: float
    simulations: int | None = None

    @property
    def name(self) -> str:
        return self.check.name

    def inputs(self) -> Inputs:
        return {**self.check.inputs(), "simulations": self.simulations}

    def run(self) -> Record:
        record, design, settings = self.check.run(), self.check.design, self.check.settings
        model: Any = self.check.model
        entry: CellEntry = {**record.entry, "prior": self.prior, "spread": self.spread}
        drawn = None if record.trace is None else read_trace(record.trace)
        if entry["verdict"] != "fail" and entry["log_evidence"]["reference"] is None:
            # Nothing to check against, and the verdict says so; the comparison can still be made.
            effort = Effort(settings.draws or PILOT_DRAWS, chains=4)
            fit = TableFit(model, design, effort=effort, seed=settings.seed)
            evidence, drawn = fit.estimate, fit.trace
            entry |= self._unchecked(entry, evidence, drawn)
        if drawn is not None:
            entry |= self._described(drawn_posterior(model, design, drawn.end_to_end()))
        if any(c["name"] == "chains" and c["verdict"] != "pass" for c in entry["checks"]):
            entry["advice"] = _mixing_advice(model)
        if isinstance(model, QNorm) and not (np.ndim(model.q) or np.ndim(model.sd)):
            mode = model.mode(design.X, design.y, design.row_precision)
            entry["mode"] = {
                "coefficients": coefficients_of(design, mode.coefficients),
                "label": mode.label,
            }
        return Record(entry, record.trace)

    def _unchecked(self, entry: CellEntry, evidence: Evidence, trace: Trace) -> CellEntry:
        """What can be said with no reference. If a user's prior can have none, it is calibrated."""
        (absent, identity), design = entry["checks"], self.check.design
        weights = {"w": trace.end_to_end()["w"]}
        checks = [
            Check("reference", Verdict.INCONCLUSIVE, absent["detail"]),
            Check("identity", Verdict(identity["verdict"]), identity["detail"]),
            check_health(Health.of(weights, trace)),
        ]
        if not evidence.reliable:
            checks.append(
                Check("evidence", Verdict.INCONCLUSIVE, f"unreliable: {evidence.warnings[0]}")
            )
        if NOT_GAUSSIAN in absent["detail"] and self.simulations != 0:
            options: Any = {
                "simulations": self.simulations,
                "seed": self.check.settings.seed,
                "jobs": 1,
            }
            calibrated = calibrate(
                self.check.model, design.X, design.y, design.row_precision, **options
            )
            why = absent["detail"].rpartition(";")[0]
            detail = f"{why}; calibration stands in, and the evidence is unchecked"
            checks[0] = Check("reference", Verdict.SKIPPED, detail)
            checks.append(
                Check("calibration", calibrated.verdict, calibrated.reason.removesuffix("."))
            )
        fault = Fault(Cause.UNDETERMINED, "The fits do not follow the prior's own simulations.")
        result = Result(
            *decide(checks, "It is calibrated.", lambda _: fault), tuple(checks), evidence=evidence
        )
        return {**result.to_dict(), "coefficients": coefficients_of(design, weights["w"].mean(0))}

    def _described(self, sampled: Drawn) -> CellEntry:
        """From the NUTS draws, so that every prior is described alike."""
        design, draws = self.check.design, sampled.draw(_DESCRIBED_DRAWS)
        score = leave_one_out(sampled, design, np.random.default_rng(self.check.settings.seed))
        assert isinstance(self.check.model, Shrinkage)
        slopes = Slopes.of(self.check.model, sampled.factor, draws)
        names = design.columns[slope_columns(design)]
        scalars = {k.rpartition("::")[2]: v for k, v in draws.items() if v.ndim == 1}
        return {
            "leave_one_out": score.entry,
            "left_out": score.pointwise.round(5),
            "shrinkage": dict(zip(names, slopes.shrinkage.mean(0), strict=True)),
            "nonzero": dict(zip(names, (slopes.w != 0).mean(0), strict=True))
            if (slopes.w == 0).any()
            else None,
            "scales": {
                k: np.quantile(v, [0.5, 0.025, 0.975])
                for k, v in (scalars | {"R²": slopes.r2}).items()
            },
        }


def _mixing_advice(model: Any) -> str:
    if isinstance(model, OwnPrior):
        return "Override `warp` in the prior, with a knee inside its peak and a power of 2 or more."
    if not isinstance(model, OwnFunction):
        return (
            "Take more draws with --draws. With many more columns than rows, try a narrower prior."
        )
    alone = alone_of(model)
    parents = [term.parents for term in alone.found.terms if term.name in alone.gaussian]
    if not parents:
        return (
            "Write it as a scale mixture of normals, and give their sds to "
            "pymc_models.gaussian_slopes."
        )
    now = (
        "centred, which has a funnel where a slope is near zero"
        if any(parents)
        else "non-centred, which has a funnel where the data fix a slope"
    )
    return (
        f"It is {now}. Return pymc_models.gaussian_slopes(sd, len(terms)) "
        "instead, which has one at neither end."
    )
