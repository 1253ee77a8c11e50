"""The functions that take a model of any framework, and results that can write their own report.

A model is a `pymc.Model`, a `bambi.Model` or a `NumPyroModel`. A trace is whatever that framework's
sampler returned, or a file of it.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from validation.backends.frameworks import as_backend, draws_of
from validation.backends.roles import check_roles
from validation.backends.sampling import checked_effort
from validation.checks.diagnose import run as diagnosing
from validation.checks.diff import run as diffing
from validation.checks.diff.mapping import Names
from validation.compare import coded as comparing
from validation.compare.sensitivity import DEFAULT_SCALES, Sensitivity, checked_scales, sensitivity
from validation.compare.widened import Widening
from validation.core.errors import InputError, require_integer
from validation.evidence.odds import BayesFactor, ModelProbabilities, bayes_factor
from validation.evidence.premises import Premise
from validation.evidence.result import Evidence
from validation.fit.base import Fit
from validation.fit.result import Result
from validation.runs.folder import Finished, Record, RunFolder
from validation.runs.schema import Entry, LeaveOneOut, Row

Folder = str | os.PathLike[str] | None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _Reported:
    _command: str
    _seed: int
    _finished: Finished

    def report(self, out: Folder = None, *, overwrite: bool = False) -> Path:
        """Store the run in the folder `out`, by default under reports/, and return its page."""
        from validation.report import render

        path = None if out is None else Path(out)
        with RunFolder.create(path, self._command, seed=self._seed, overwrite=overwrite) as folder:
            folder.finish(self._finished)
        return render(folder)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _Judged(_Reported, Result):
    def to_dict(self) -> Entry:
        """The case as it stands in results.json."""
        (case,) = self._finished.cases
        return case.entry if isinstance(case, Record) else case


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Diagnosis(_Judged):
    """A `Result` for one fit. `advice` is what to do next, the most pressing first."""

    advice: tuple[str, ...]

    def __repr__(self) -> str:
        return "\n".join([Result.__repr__(self), *(f"- {text}" for text in self.advice)])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Difference(_Judged):
    """A `Result` for two codings.

    Attributes
    ----------
    kind
        "none", "constant" or "shape"; None if the densities could not be compared.
    constant
        The first's log density less the second's, if that is all the difference.
    terms
        Each term that differs: its name, the `lowest` and `highest` gap, and the `place`.
    """

    kind: str | None
    constant: float | None
    terms: tuple[Row, ...]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(_Reported):
    """Posterior probabilities with their errors, in the order of `names`.

    `leave_one_out` holds each model's `value`, and its `difference` from the best with the paired
    `difference_se`. `premises` are the comparison's own; each of `evidences` has more.
    """

    names: tuple[str, ...]
    probabilities: np.ndarray
    mcse: np.ndarray
    reliable: bool
    warnings: tuple[str, ...]
    premises: tuple[Premise, ...]
    evidences: Mapping[str, Evidence]
    leave_one_out: Mapping[str, LeaveOneOut]
    _same_data: bool = field(default=False)

    def bayes_factor(self, name: str, against: str) -> BayesFactor:
        return bayes_factor(
            self.evidences[name], self.evidences[against], same_data=self._same_data
        )

    def __repr__(self) -> str:
        rows = (
            f"  {name}: probability {p:.4f}, log evidence {e.log_evidence:.4f} ± {e.mcse:.2g}"
            for (name, e), p in zip(self.evidences.items(), self.probabilities, strict=True)
        )
        heading = "Comparison" + ", NOT RELIABLE" * (not self.reliable)
        return "\n".join([heading, *rows, *(f"- {text}" for text in self.warnings)])


def _own(result: Result | ModelProbabilities) -> dict[str, Any]:
    return {each.name: getattr(result, each.name) for each in fields(result)}


def diagnose(
    model: Any,
    trace: Any = None,
    *,
    allow_improper: bool = False,
    roles: Mapping[str, str] | None = None,
    draws: int = 2000,
    chains: int = 4,
    seed: int = 0,
) -> Diagnosis:
    """Check one fit's chains, predictions, priors and evidence, and say what to do next.

    Without a trace the model is sampled, with `chains` of `draws`. `allow_improper` and `roles` are
    as for `estimate_evidence`.
    """
    effort, backend = checked_effort(draws, chains, seed), as_backend(model)
    check_roles(backend.inspect(), roles or {}, allow_improper=True)
    fit = Fit(backend, draws_of(backend, trace, seed, effort), roles)
    result, entry = diagnosing.diagnose(fit, seed, allow_improper)
    finished = Finished([Record(entry | {"name": "model"}, result.trace)])
    return Diagnosis(
        **_own(result),
        advice=tuple(entry["advice"]),
        _command="diagnose",
        _seed=seed,
        _finished=finished,
    )


def compare_models(
    models: Mapping[str, Any],
    prior: ArrayLike | Mapping[str, float] | None = None,
    *,
    sensitivity: str | None = None,
    scales: Sequence[float] = DEFAULT_SCALES,
    allow_improper: bool = False,
    roles: Mapping[str, str] | None = None,
    same_data: bool = False,
    draws: int = 2000,
    chains: int = 4,
    seed: int = 0,
) -> Comparison:
    """Weigh models of the same data by their evidence and by leave-one-out.

    Parameters
    ----------
    models
        By name: a model, which is sampled, or a ``(model, trace)`` pair.
    prior, same_data
        As for `model_probabilities`.
    sensitivity, scales
        A parameter whose prior is varied in every model that has it, as in `prior_sensitivity`.
    allow_improper, roles
        As for `estimate_evidence`. A flat prior must be in every model.
    """
    if not isinstance(models, Mapping):
        raise InputError("models must map names to models, or to (model, trace) pairs")
    entrants = {
        str(k): v if isinstance(v, tuple) and len(v) == 2 else (v, None) for k, v in models.items()
    }
    options = comparing.Options(
        prior=prior,
        sensitivity=sensitivity,
        scales=scales,
        allow_improper=allow_improper,
        roles=roles,
        same_data=same_data,
        effort=checked_effort(draws, chains, seed),
        seed=seed,
    )
    odds, evidences, finished = comparing.compare(entrants, options)
    cases: Any = finished.cases
    return Comparison(
        **_own(odds),
        evidences=evidences,
        leave_one_out={case.entry["name"]: case.entry["leave_one_out"] for case in cases},
        _same_data=same_data,
        _command="compare",
        _seed=seed,
        _finished=finished,
    )


def prior_sensitivity(
    model: Any,
    trace: Any,
    name: str,
    scales: Sequence[float] = DEFAULT_SCALES,
    *,
    allow_improper: bool = False,
    roles: Mapping[str, str] | None = None,
    seed: int = 0,
) -> Sensitivity:
    """The log evidence when the scale of the prior of `name` is multiplied by each of `scales`.

    The prior is widened and not moved; the result's `widened` says about what. The draws are
    reweighted where that is sound, and the model is refitted where it is not.
    """
    require_integer("seed", seed, 0, 2**63)
    values, backend = checked_scales(scales), as_backend(model)
    fit = Fit(backend, draws_of(backend, trace, seed), roles)
    return sensitivity(
        fit, Widening.of(fit, name), values, fit.evidence(seed, allow_improper), seed
    )


def diff_models(
    model_a: Any,
    model_b: Any,
    names: Names | None = None,
    *,
    roles: Mapping[str, str] | None = None,
    draws: int = 5000,
    chains: int = 4,
    seed: int = 0,
) -> Difference:
    """Say whether two codings are one model, and if not, where they part.

    `names` maps a variable of the first to its name in the second, or to several that it joins;
    the rest are matched by name. Their draws and evidences are compared only if neither exposes all
    of the other's parameters, as its own or as deterministics. `roles` then serves both evidences.
    """
    effort = checked_effort(draws, chains, seed)
    result, entry = diffing.diff(
        as_backend(model_a), as_backend(model_b), names, seed, effort, roles
    )
    details: Any = {
        "kind": entry["kind"],
        "constant": entry["constant"],
        "terms": tuple(entry["terms"]),
    }
    finished = Finished([entry | {"name": "first against second"}])
    return Difference(**_own(result), **details, _command="diff", _seed=seed, _finished=finished)
