"""One cell of a sweep: a prior at one spread, cross-checked and described."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from analytic import NoReferenceError, QNorm
from validation.backends.evidence import estimate_evidence
from validation.backends.reader import read_trace
from validation.backends.sampling import Effort
from validation.calibration.api import calibrate
from validation.checks.battery.health import Health, check_health
from validation.checks.validate.crosscheck import Crosscheck
from validation.checks.validate.trial import Harness
from validation.core.checks import Cause, Check, Verdict
from validation.core.verdict import Fault, decide
from validation.evidence.result import Evidence
from validation.fit.own_function import OwnFunction, alone_of
from validation.fit.own_prior import OwnPrior
from validation.fit.prior_alone import NotGaussianError
from validation.fit.result import Result, coefficients_of
from validation.fit.settings import PILOT_DRAWS
from validation.fit.table import TableFit
from validation.priors.bench import Bench
from validation.runs.folder import Record
from validation.runs.schema import CellEntry, Inputs

_DESCRIBED_DRAWS = 8000
_QUICK_EVALUATIONS, _QUICK_ERROR = 12_000, 0.01


@dataclass(frozen=True, eq=False)
class SweepCell:
    """`simulations` are those of a calibration that stands in for a reference; 0 for none."""

    check: Crosscheck
    bench: Bench
    prior: str
    spread: float
    simulations: int | None = None

    @property
    def name(self) -> str:
        return self.check.name

    def inputs(self) -> Inputs:
        return {**self.check.inputs(), "simulations": self.simulations}

    def run(self) -> Record:
        model, design, settings = self.check.model, self.check.design, self.check.settings
        harness = Harness(model, design, settings)
        result, fit = harness.run(estimator=_quick if model.needs_rows else estimate_evidence), None
        if result.trace is not None:
            fit = TableFit(model, design, read_trace(result.trace), seed=settings.seed)
        elif (why := harness.fit.no_reference) and result.verdict != Verdict.FAIL:
            effort = Effort(settings.draws or PILOT_DRAWS, chains=4)
            sampled = TableFit(model, design, effort=effort, seed=settings.seed)
            result = self._without_reference(result, sampled, why)
            fit = TableFit(model, design, sampled.trace, seed=settings.seed)
        entry: CellEntry = {**result.to_dict(), "prior": self.prior, "spread": self.spread}
        if fit:
            entry |= _described(fit, self.bench)
        if any(check.name == "chains" and check.verdict != Verdict.PASS for check in result.checks):
            entry["advice"] = _mixing_advice(getattr(model, "slopes", model))
        if isinstance(model, QNorm) and not (np.ndim(model.q) or np.ndim(model.sd)):
            mode = model.mode(design.X, design.y, design.row_precision)
            coefficients = coefficients_of(design, mode.coefficients)
            entry["mode"] = {"coefficients": coefficients, "label": mode.label}
        return Record(entry, result.trace)

    def _without_reference(self, result: Result, fit: TableFit, why: NoReferenceError) -> Result:
        """An estimate of the evidence, unchecked. A prior that can have none is calibrated."""
        design, weights = fit.design, fit.trace.end_to_end()["w"]
        checks = [*result.checks, check_health(Health.of({"w": weights}, fit.trace))]
        if not fit.estimate.reliable:
            doubt = f"unreliable: {fit.estimate.warnings[0]}"
            checks.append(Check("evidence", Verdict.INCONCLUSIVE, doubt))
        if isinstance(why, NotGaussianError) and self.simulations != 0:
            data = design.covariates, design.y, design.row_precision
            ranks = calibrate(fit.model, *data, simulations=self.simulations, seed=fit.seed, jobs=1)
            instead = "calibration stands in, and the evidence is unchecked"
            checks[0] = Check("reference", Verdict.SKIPPED, f"there is none: {why}; {instead}")
            checks.append(Check("calibration", ranks.verdict, ranks.reason.removesuffix(".")))
        fault = Fault(Cause.UNDETERMINED, "The fits do not follow the prior's own simulations.")
        decision = decide(checks, "It is calibrated.", lambda _: fault)
        means = coefficients_of(design, weights.mean(0))
        return Result(*decision, tuple(checks), coefficients=means, evidence=fit.estimate)


def _quick(*arguments: Any, **options: Any) -> Evidence:
    """The reference ranks the cells, so the estimate that checks it need only be sound."""
    first = estimate_evidence(*arguments, max_evaluations=_QUICK_EVALUATIONS, **options)
    if first.reliable and first.mcse < _QUICK_ERROR:
        return first
    return estimate_evidence(*arguments, **options)


def _described(fit: TableFit, bench: Bench) -> CellEntry:
    """From the NUTS draws, so that every prior is described alike."""
    draws, names = fit.drawn.draw(_DESCRIBED_DRAWS), bench.design.columns[bench.columns]
    slopes = bench.after(fit.model, draws)
    scales = {k.rpartition("::")[2]: v for k, v in draws.items() if v.ndim == 1} | {"R²": slopes.r2}
    nonzero = dict(zip(names, (slopes.w != 0).mean(0), strict=True))
    return {
        "leave_one_out": fit.leave_one_out.entry,
        "left_out": fit.leave_one_out.pointwise.round(5),
        "shrinkage": dict(zip(names, slopes.shrinkage.mean(0), strict=True)),
        "nonzero": None if slopes.w.all() else nonzero,
        "scales": {name: np.quantile(v, [0.5, 0.025, 0.975]) for name, v in scales.items()},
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
