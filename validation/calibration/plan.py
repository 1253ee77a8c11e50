"""A calibration as a piece of work: what to simulate, in batches that any worker can run."""

from __future__ import annotations

import logging
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any
from uuid import uuid4

import analytic
from validation.backends.frameworks import is_model, unwrapped
from validation.calibration.fitters import Estimator
from validation.calibration.judge import judge, rate_per_quantity
from validation.calibration.power import simulations_needed
from validation.calibration.result import Calibration
from validation.calibration.settings import MAX_QUANTITIES, CalibrationOptions
from validation.calibration.simulation import Outcome, simulate
from validation.calibration.simulators import check_simulators
from validation.calibration.subject import Simulator, Subject, coded_subject, exact_subject
from validation.core.checks import Cause
from validation.core.errors import InputError
from validation.data import Design
from validation.fit.exact import matched, sample_space
from validation.fit.naming import Names
from validation.runs.cases import Runner
from validation.runs.folder import Finished, Record
from validation.runs.schema import BatchEntry, Entry, Inputs
from validation.runs.workers import Crash, Workers

log = logging.getLogger(__name__)

BATCH = 50
MAX_MODELS = 16

# Each process keeps the subjects of its latest plan, with their compiled code.
_PREPARED: dict[str, list[Subject]] = {}


@dataclass(eq=False)
class Entrant:
    """An exact model on a design, or a model as code. `source` identifies it on disk."""

    name: str
    model: Any
    design: Design | None = None
    twin: Any = None
    names: Names | None = None
    source: Inputs = field(default_factory=dict)
    simulator: Simulator | None = None

    def __post_init__(self) -> None:
        exact, kind = isinstance(self.model, analytic.Model), type(self.model).__name__
        if self.simulator is not None and (exact or not callable(self.simulator)):
            raise InputError("a simulator is a function of a Generator, for a model given as code")
        if exact:
            if self.design is None:
                raise InputError(f"{kind} needs a design X to simulate from")
            self.model, self.design = matched(self.model, self.design)
        elif not is_model(self.model):
            raise InputError(
                f"calibration takes a Bayesian model, or one of PyMC, Bambi or NumPyro, not {kind}"
            )
        elif self.design is not None or self.twin is not None or self.names:
            raise InputError("such a model holds its own data: give no X, y, twin or names")
        self.model = unwrapped(self.model)

    def subject(self, sampler: Any) -> Subject:
        if self.design is None:
            return coded_subject(self.model, sampler, self.simulator)
        if self.names and self.twin is None and not callable(sampler):
            raise InputError("names map the variables of your own twin or sampler: there is none")
        if self.twin is not None and sampler not in ("nutpie", "pymc"):
            raise InputError("a twin is fitted by nutpie or pymc, so it takes no other sampler")
        return exact_subject(self.model, self.design, sampler, self.twin, self.names)


@dataclass(frozen=True, eq=False)
class Plan:
    """One entrant's draws, or several entrants' probabilities, are calibrated."""

    entrants: tuple[Entrant, ...]
    options: CalibrationOptions
    estimator: Estimator = None
    _key: str = field(default_factory=lambda: uuid4().hex)

    @property
    def name(self) -> str:
        return " against ".join(entrant.name for entrant in self.entrants)

    @property
    def subjects(self) -> list[Subject]:
        if self._key not in _PREPARED:
            _require_comparable(self.entrants)
            subjects = [entrant.subject(self.options.sampler) for entrant in self.entrants]
            if any(subject.observed != subjects[0].observed for subject in subjects):
                raise InputError("the models must observe variables of the same names and shapes")
            if (count := max(len(subject.labels) for subject in subjects)) > MAX_QUANTITIES:
                raise InputError(f"at most {MAX_QUANTITIES:,} quantities are ranked, not {count:,}")
            for subject in subjects if len(subjects) > 1 and self.estimator is None else ():
                subject.fitter.require_evidence()
            _PREPARED.clear()
            _PREPARED[self._key] = subjects
        return _PREPARED[self._key]

    @cached_property
    def labels(self) -> list[str]:
        labels = self.subjects[0].labels
        return labels if len(self.entrants) == 1 else labels[-1:]

    @cached_property
    def batches(self) -> list[Batch]:
        odds = len(self.entrants) > 1
        rate = rate_per_quantity(self.options.false_alarm_rate, len(self.labels), odds=odds)
        total = self.options.simulations or simulations_needed(rate)
        spans = (range(start, min(start + BATCH, total)) for start in range(0, total, BATCH))
        bare = replace(self)  # without these batches, which would travel with each of them
        return [Batch(f"simulations {s.start} to {s[-1]}", bare, s) for s in spans]

    def inputs(self) -> Inputs:
        """All that the outcome depends on, if the models came from text or from files."""
        sampler = "your own" if callable(self.options.sampler) else self.options.sampler
        options = vars(self.options) | {"sampler": sampler}
        return {"models": [entrant.source for entrant in self.entrants], **options}

    def finish(self, runner: Runner) -> Finished:
        """As `run`, for a command. A folder that is complete must hold this very plan."""
        if runner.folder.document["complete"]:
            runner.run([Batch(self.name, self, range(0))])
            return Finished(runner.folder.document["cases"])
        entry = self.run(runner).to_dict()
        for note in entry["notes"]:
            log.warning("%s", note)
        return Finished([entry])

    def run(self, runner: Runner) -> Calibration:
        """Batches that the folder already holds are not run again."""

        def finished(entry: Entry) -> None:
            if (error := entry.get("error")) and (error["bad_input"] or error["traceback"]):
                raise Crash(**error).error()  # not a fit's failure, so every batch would share it
            runner.on_done(entry)

        rate, outcomes = self.options.false_alarm_rate, []
        direct = check_simulators(self.subjects[0], self.options.seed, rate / 100)
        entries = replace(runner, on_done=finished).run(self.batches)
        for batch, entry in zip(self.batches, entries, strict=True):
            if entry.get("error"):
                entry = runner.folder.store(Record(batch.one_at_a_time(runner.workers)))
            outcomes += [Outcome(**outcome) for outcome in entry["outcomes"]]
        notes = [note for subject in self.subjects for note in subject.notes]
        models = [entrant.name for entrant in self.entrants]
        result = judge(outcomes, self.labels, models, rate, self._suspect, notes, direct)
        details: Entry = {**result.details, "name": self.name, "inputs": self.inputs()}
        return replace(result, details=details, seed=self.options.seed)

    @property
    def _suspect(self) -> Cause:
        """With a PyMC model in play, ranks cannot tell a wrong density from a wrong sampler."""
        if callable(self.options.sampler) and self.entrants[0].design is not None:
            return Cause.SAMPLER
        return Cause.REFERENCE if self.options.sampler == "exact" else Cause.UNDETERMINED


@dataclass(frozen=True, eq=False)
class Batch:
    """Some of a plan's simulations, as a case."""

    name: str
    plan: Plan
    indices: range

    def inputs(self) -> Inputs:
        return self.plan.inputs()

    def run(self) -> Record:
        plan = self.plan
        for subject in plan.subjects:
            _ = subject.fitter.sample  # compiled before any simulation's data are loaded
        outcomes = (simulate(plan.subjects, plan.options, plan.estimator, i) for i in self.indices)
        return Record(BatchEntry(outcomes=[asdict(outcome) for outcome in outcomes]))

    def one_at_a_time(self, workers: Workers) -> BatchEntry:
        """After a worker has died: only the simulation that kills one again is lost."""
        singles = [replace(self, indices=range(i, i + 1)) for i in self.indices]
        # A lone task would run in this process, and take it down.
        results: dict[int, Any] = dict(
            workers.map(Batch.run, singles * (2 if len(singles) == 1 else 1))
        )
        outcomes = [
            asdict(Outcome(failure=result.message))
            if isinstance(result := results[position], Crash)
            else result.entry["outcomes"][0]
            for position in range(len(singles))
        ]
        return BatchEntry(name=self.name, outcomes=outcomes, inputs=self.inputs())


def _require_comparable(entrants: tuple[Entrant, ...]) -> None:
    if len(entrants) > MAX_MODELS:
        raise InputError(f"at most {MAX_MODELS} models are compared, not {len(entrants)}")
    if len(names := [entrant.name for entrant in entrants]) > len(set(names)):
        raise InputError("the same model is listed twice")
    kinds = {getattr(c.model, "evidence_of", "a PyMC model's data") for c in entrants}
    if len(kinds) > 1:
        raise InputError(f"these evidences cannot be compared: {'; '.join(sorted(kinds))}")
    designs = [entrant.design for entrant in entrants if entrant.design is not None]
    if len({sample_space(each.model) for each in entrants if each.design is not None}) > 1:
        raise InputError(
            "each model must be able to fit what the others simulate, but these allow different "
            "responses"
        )
    if len({None if d.event is None else d.event.tobytes() for d in designs}) > 1:
        raise InputError("the models must censor the same rows")
    if len({(design.y.shape, design.responses) for design in designs}) > 1:
        raise InputError("the models must have the same responses and the same rows")
    simulates_x = any(getattr(entrant.model, "models_inputs", False) for entrant in entrants)
    if simulates_x and len({design.columns for design in designs}) > 1:
        raise InputError("models of X and y together must have the same columns")
