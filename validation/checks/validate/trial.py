"""One case from start to finish: the identity, the control, the draws, the evidence."""

import logging
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

import analytic
from analytic.arrays import Parameters
from analytic.base import Reference
from validation.backends.evidence import estimate_evidence
from validation.backends.pymc.samplers import sampler_for
from validation.backends.reader import read_trace
from validation.backends.rounding import coarseness
from validation.backends.sampling import Effort, Sampler, SamplerError, settled_draws, until_settled
from validation.backends.trace import Trace
from validation.checks.battery.blame import decide_case
from validation.checks.battery.draws import SHARES, check_control, check_draws, moments_of
from validation.checks.battery.evidence import check_evidence, detectable_error
from validation.checks.battery.health import Health, check_health
from validation.checks.battery.identity import Identity, check_digits, check_identity
from validation.checks.battery.moments import ScoreMoments
from validation.checks.battery.power import Power, check_power
from validation.checks.battery.screening import screen
from validation.checks.validate.no_reference import identity_without_reference
from validation.checks.validate.stored_draws import stored_draws, summary
from validation.core.checks import Cause, Check, Verdict
from validation.core.errors import InputError
from validation.data import Design
from validation.evidence.result import Evidence
from validation.fit.naming import Names, find_sources
from validation.fit.pairs import own_twin, twin_kind
from validation.fit.result import Detectable, Result, coefficients_of
from validation.fit.settings import (
    MAX_AUTOMATIC_STEPS,
    MAX_PARAMETERS,
    MAX_UNJUDGED_PARAMETERS,
    PILOT_DRAWS,
    Settings,
)
from validation.fit.table import TableFit
from validation.fit.truth import Draws, Truth
from validation.fit.twin import Twin

log = logging.getLogger(__name__)

Estimator = Callable[..., Evidence]
"""Called as `estimate_evidence` is: it sees the twin's density and the draws, nothing exact."""

_CONTROL_DRAWS = (4, 2000)


@dataclass(frozen=True, eq=False)
class Trial:
    """Draws on trial, with what can be said of them before any z-score is looked at."""

    draws: Draws
    trace: Trace
    false_alarm_rate: float
    of_twin: bool
    """Whether `trace` holds the twin's own free variables."""

    @cached_property
    def moments(self) -> ScoreMoments:
        return moments_of(self.draws)

    @cached_property
    def health(self) -> Health:
        return Health.of(self.draws.quantities, self.trace)

    @cached_property
    def power(self) -> Power:
        return Power.of(self.draws, self.moments, SHARES["means"] * self.false_alarm_rate)


class Harness:
    """A fit's exact posterior and a twin, ready to judge any number of runs.

    If there is an `obstacle` it has no `posterior`, `truth` or `twin`, and checks only the
    `identity` and the chains.
    """

    def __init__(
        self,
        model: analytic.Model,
        design: Design,
        settings: Settings,
        twin: Any = None,
        names: Names | None = None,
    ) -> None:
        self.design, self.settings, self._names = design, settings, names
        settings.most_draws(design.weights)
        self._most_draws = settings.most_draws(design.coefficients, MAX_UNJUDGED_PARAMETERS)
        self.fit = TableFit(model, design, sharp=True)
        self._own_twin = None if twin is None else own_twin(twin, design)
        self._kind = twin_kind(model) if twin is None else None
        if not self.obstacle:
            self.posterior = self.fit.posterior
            self.truth = Truth(self.posterior, design, self._rng("reference"))
            self.twin = self._twin_of(self.truth)

    @property
    def obstacle(self) -> str | None:
        """Why the draws cannot be held to a reference."""
        if (count := self.design.coefficients) > MAX_PARAMETERS:
            return f"a reference judges at most {MAX_PARAMETERS} parameters, not {count:,}"
        return f"there is no reference: {why}" if (why := self.fit.no_reference) else None

    def _twin_of(self, truth: Truth) -> Twin:
        if self._own_twin is None:
            return Twin(self.fit.twin, truth, kind=self._kind)
        return Twin(self._own_twin, truth, self._names)

    @cached_property
    def _sampler(self) -> Sampler:
        return sampler_for(self.twin.model, self.settings.sampler, self._kind)

    def _rng(self, purpose: str) -> np.random.Generator:
        """Seeded by the data too, so that the chance errors of a run's cases are independent."""
        stream = f"{self.design.fingerprint} {purpose}"
        return np.random.default_rng([self.settings.seed, *stream.encode()])

    def _seed(self, purpose: str) -> int:
        return int(self._rng(purpose).integers(2**31))

    @cached_property
    def identity(self) -> Identity:
        log.info("checking the log-density identity")
        if self.obstacle:
            return identity_without_reference(self.fit, self._twin_of, self._rng("identity"))
        return check_identity(self.twin, self._rng("identity"))

    @cached_property
    def _digits(self) -> list[Check]:
        return check_digits(self.truth)

    def run(self, trace: Any = None, estimator: Estimator = estimate_evidence) -> Result:
        """Judge `trace`, or else NUTS on the twin."""
        if trace is None and self._names and self._own_twin is None:
            raise InputError("names map the variables of your own twin or trace, but there is none")
        if self.obstacle:
            return self._without_reference(trace, estimator)
        given = None if trace is None else self._given(trace)
        if (identity := self.identity.check).verdict == Verdict.FAIL:
            return self._result([identity])
        try:
            sample = given or self.sample()
        except SamplerError as error:
            return self._result([identity, Check("chains", Verdict.INCONCLUSIVE, str(error))])
        if problem := screen(sample.draws):
            result = self._result([identity, problem])
        else:
            result = self.judge(sample, self.estimate(sample, estimator))
        self.twin.keep()
        return self._excused(result, sample) if given else result

    def _without_reference(self, given: Any, estimator: Estimator) -> Result:
        why = (
            f"{self.obstacle}; so the draws' distribution and the evidence are unchecked, and "
            "calibration would settle the rest"
        )
        checks, estimate = (
            [Check("reference", Verdict.INCONCLUSIVE, why), self.identity.check],
            None,
        )
        if self.identity.check.verdict != Verdict.FAIL:
            chains, estimate = self._unjudged(given, estimator)
            nothing = "skipped: there is nothing to hold them to"
            checks += [chains, Check("draws", Verdict.SKIPPED, nothing)]
        decision, seed = decide_case(checks), self.settings.seed
        return Result(*decision, tuple(checks), evidence=estimate, seed=seed)

    def _unjudged(self, given: Any, estimator: Estimator) -> tuple[Check, Evidence | None]:
        """The chains' health, in their own variables, and the evidence that the twin's give."""
        if given is not None:
            trace = read_trace(given)
            return check_health(Health.of(trace.end_to_end(), trace)), None
        settings, twin = self.settings, self._own_twin or self.fit.twin
        effort = Effort(settings.draws or min(PILOT_DRAWS, self._most_draws), settings.chains)
        log.info("sampling %d chains of %d draws", effort.chains, effort.draws)
        try:
            sampler = sampler_for(twin, settings.sampler, self._kind)
            trace = settled_draws(sampler, effort, self._seed("sampler"))
        except SamplerError as error:
            return Check("chains", Verdict.INCONCLUSIVE, str(error)), None
        health = check_health(Health.of(trace.end_to_end(), trace))
        return health, self._estimated(twin, twin, trace, estimator)

    def _excused(self, result: Result, sample: Trial) -> Result:
        """A failure becomes a doubt if the trace was stored with so few digits as to cause it."""
        if result.verdict == Verdict.PASS or result.cause == Cause.REFERENCE:
            return result
        sources = find_sources(self.truth.shapes, sample.trace.values, self._names, "trace")
        used = [name for source in sources.values() for name in source.variables]
        if not (reason := coarseness(sample.trace, used)):
            return result
        checks = (Check("digits", Verdict.INCONCLUSIVE, reason), *result.checks)
        return replace(result, checks=checks, **decide_case(checks)._asdict())

    def _given(self, source: Any) -> Trial:
        trace = read_trace(source)
        draws = Draws(self.truth, self.truth.parameters_in(trace, self._names))
        replace(self.settings, chains=1, draws=int(np.prod(draws.shape))).most_draws(self.twin.size)
        own = self._own_twin
        of_twin = own is not None and all(rv.name in trace.values for rv in own.free_RVs)
        return Trial(draws, trace, self.settings.false_alarm_rate, of_twin)

    def sample(self) -> Trial:
        """NUTS draws, as many as a pass needs."""
        draws = self.settings.draws or min(PILOT_DRAWS, self._most_draws)
        return until_settled(self._attempt, Effort(draws, self.settings.chains))

    def _attempt(self, effort: Effort, number: int) -> tuple[Trial, Effort]:
        log.info("sampling %d chains of %d draws", effort.chains, effort.draws)
        trace = self._sampler(effort, self._seed(f"sampler {number}"))
        chained = Draws(self.truth, self.twin.parameters(trace))
        sample = Trial(chained, trace, self.settings.false_alarm_rate, of_twin=True)
        more = max(sample.power.more_draws, 1 if sample.health.mixed else 2)
        if self.posterior.reference.doubts or sample.power.limited_by_reference:
            more = 1  # more draws would not earn a pass
        steps = float(trace.statistics["n_steps"].mean()) * effort.chains
        most = min(self._most_draws, MAX_AUTOMATIC_STEPS / steps)
        if effort.after(trace) != effort and effort.draws <= most:
            return sample, effort.after(trace)
        if more > 1 and 1.1 * effort.draws < most:
            draws = int(min(most, np.ceil(1.3 * more * effort.draws / 500) * 500))
            return sample, replace(effort.after(trace, any_divergence=True), draws=draws)
        return sample, effort

    def estimate(self, sample: Trial, estimator: Estimator = estimate_evidence) -> Evidence | None:
        """None if the draws do not determine a point of the twin's density."""
        trace: Trace | None = sample.trace
        if not sample.of_twin:
            complete = len(sample.draws.chained) == len(self.truth.shapes)
            invertible = complete and self.identity.check.verdict != Verdict.SKIPPED
            trace = self.twin.trace(sample.draws.chained) if invertible else None
        if trace is None:
            return None
        return self._estimated(self.twin.model, self.twin.density, trace, estimator)

    def _estimated(self, model: Any, density: Any, trace: Trace, estimator: Estimator) -> Evidence:
        log.info("estimating the evidence")
        # The identity has held the twin's density to the exact one, so it counts as written.
        roles = {each.name: "likelihood" for each in model.potentials}
        seed = self._seed("bridge")
        try:
            found = estimator(density, trace, allow_improper=True, seed=seed, roles=roles)
        except InputError as error:  # too few draws, say: a reason for doubt, not a user's mistake
            return Evidence(np.nan, np.nan, reliable=False, warnings=(str(error),))
        if self._own_twin is None or self.identity.check.verdict != Verdict.PASS:
            return found
        # A Potential may already hold a constant that the estimator restores, as for sorting.
        restored = sum(correction.value for correction in found.corrections)
        return replace(found, log_evidence=found.log_evidence - restored, corrections=())

    def control(self) -> list[Check]:
        """The checks of the draws, made on the exact sampler's."""
        exact = Draws(self.truth, self.exact_draws(*_CONTROL_DRAWS))
        rate = SHARES["control"] * self.settings.false_alarm_rate
        return check_draws(exact, moments_of(exact), rate)

    def checks(self, sample: Trial, estimate: Evidence | None, control: list[Check]) -> list[Check]:
        """Every check, in the order in which they isolate a cause."""
        rate = self.settings.false_alarm_rate
        checks = [
            self.identity.check,
            check_control(control),
            check_health(sample.health),
            *check_draws(sample.draws, sample.moments, rate),
            check_power(sample.power),
        ]
        if absent := [name for name in self.truth.shapes if name not in sample.draws.chained]:
            detail = f"skipped: there are no draws of {' or '.join(absent)}"
            checks.append(Check("hyperparameters", Verdict.SKIPPED, detail))
        untested = self._own_twin is not None and self.identity.check.verdict == Verdict.SKIPPED
        if estimate is None and untested:
            detail = "nothing has tested it: leave out the trace, or store all its variables there"
            checks.append(Check("twin", Verdict.INCONCLUSIVE, detail))
        if estimate is None:
            detail = "skipped: the draws do not determine the twin's variables"
            return [*checks, Check("evidence", Verdict.SKIPPED, detail)]
        return [*checks, check_evidence(estimate, *self._evidence_standard)]

    @property
    def _evidence_standard(self) -> tuple[Reference, float, float]:
        rate = SHARES["evidence"] * self.settings.false_alarm_rate
        return self.posterior.reference, self.identity.rounding, rate

    def judge(self, sample: Trial, estimate: Evidence | None) -> Result:
        log.info("checking the draws")
        evidence_error = None
        if estimate is not None and estimate.reliable:
            evidence_error = detectable_error(estimate, *self._evidence_standard)
        chains, draws = sample.draws.shape
        return replace(
            self._result(self.checks(sample, estimate, self.control())),
            evidence=estimate,
            detectable=Detectable(sample.power.mean_error, sample.power.sd_error, evidence_error),
            trace=stored_draws(sample.draws, sample.trace.statistics, self._rng("replicates")),
            details={
                "chains": chains,
                "draws": draws,
                "summary": summary(sample.draws, sample.health),
                "inputs": asdict(self.settings),
            },
        )

    def exact_draws(self, chains: int, draws: int) -> Parameters:
        return Trace.in_chains(
            self.posterior.draw(chains * draws, self._rng("control")), chains
        ).values

    def _result(self, checks: list[Check]) -> Result:
        reference, checks = self.posterior.reference, [*self._digits, *checks]
        if reference.doubts:
            checks.insert(0, Check("reference", Verdict.INCONCLUSIVE, "; ".join(reference.doubts)))
        decision = decide_case(checks, exact_reference=np.isinf(reference.effective_size))
        coefficients = coefficients_of(self.design, self.posterior.mean)
        return Result(*decision, tuple(checks), reference, coefficients, seed=self.settings.seed)
