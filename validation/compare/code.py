"""`compare_models`: models that are given as code, in any framework."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from validation.backends.frameworks import as_backend
from validation.backends.sampling import checked_effort
from validation.compare.comparison import MAX_MODELS, Comparison, compare, null_among
from validation.compare.scales import ScaleCurves
from validation.compare.sensitivity import DEFAULT_SCALES, checked_scales, sensitivity_of
from validation.core.checks import Verdict
from validation.core.errors import InputError
from validation.core.precision import USUAL_TARGET
from validation.core.text import quote
from validation.evidence.observed import Observed, Rows, Sense
from validation.fit.base import Fit, share_roles
from validation.fit.result import premise_entries
from validation.runs.schema import ComparisonSummary


def compare_models(
    models: Mapping[str, Any],
    prior: ArrayLike | Mapping[str, float] | None = None,
    *,
    null: str | None = None,
    sensitivity: str | None = None,
    scales: Sequence[float] = DEFAULT_SCALES,
    allow_improper: bool = False,
    roles: Mapping[str, str] | None = None,
    same_data: bool = False,
    draws: int = 2000,
    chains: int = 4,
    seed: int = 0,
    target_mcse: float | None = USUAL_TARGET,
) -> Comparison:
    """Weigh models of the same data by their evidence and by leave-one-out.

    Parameters
    ----------
    models
        By name: a `pymc.Model`, `bambi.Model`, `NumPyroModel` or `StanModel`, which is sampled with
        `chains` of `draws`; or a ``(model, trace)`` pair.
    prior, same_data
        As for `model_probabilities`.
    null
        The model that the Bayes factors are stated against. By default, the best.
    sensitivity, scales
        A parameter whose prior is varied in every model that has it, as in `prior_sensitivity`.
    allow_improper, roles, target_mcse
        As for `estimate_evidence`. A flat prior must be in every model.
    """
    if not isinstance(models, Mapping):
        raise InputError("models must map names to models, or to (model, trace) pairs")
    if not 2 <= len(models) <= MAX_MODELS:
        raise InputError(f"a comparison takes from 2 to {MAX_MODELS} models, not {len(models)}")
    effort, widths = checked_effort(draws, chains, seed), np.union1d(checked_scales(scales), [1.0])
    pairs = [v if isinstance(v, tuple) and len(v) == 2 else (v, None) for v in models.values()]
    backends = [as_backend(model) for model, _ in pairs]
    own_roles = share_roles(backends, roles)
    seeds = np.random.default_rng(seed).integers(2**31, size=len(models)).tolist()
    fit_of = partial(Fit, allow_improper=allow_improper, effort=effort, target_mcse=target_mcse)
    fits = {
        str(name): fit_of(backends[i], pairs[i][1], roles=own_roles[i], seed=seeds[i])
        for i, name in enumerate(models)
    }
    # All that can be refused is refused before any sampling.
    null = None if null is None else null_among([*fits], null)
    _require_proper_priors(fits)
    if not same_data:
        _require_same_data(fits)
    varied = [k for k, f in fits.items() if sensitivity in [p.name for p in f.backend.parameters]]
    if sensitivity is not None and not varied:
        raise InputError(f"no model has a parameter {sensitivity!r}, whose prior could be varied")

    found = compare(fits, prior, same_data=same_data, seed=seed)
    best = max(found.evidences.values(), key=lambda evidence: evidence.log_evidence)
    summary: ComparisonSummary = {
        "rows": best.observed.rows if best.observed else 0,
        "evidence_of": "the observed variables",
        "proper": not any(term.improper for fit in fits.values() for term in fit.found.terms),
        "premises": premise_entries(found.premises),
    }
    if sensitivity is not None:
        each = {name: sensitivity_of(fits[name], sensitivity, widths, seed) for name in varied}
        curves = {name: curve.evidences for name, curve in each.items()}
        scale = ScaleCurves.holding(found.evidences, widths.tolist(), curves, prior, same_data)
        summary["scale"] = {**scale, "of": sensitivity}
        summary["notes"] = [
            f"To vary the prior of {sensitivity!r} in {name}, {curve.widened}."
            for name, curve in each.items()
        ]
    verdict = None if found.reliable else Verdict.INCONCLUSIVE
    found = found.extended([{"verdict": verdict}] * len(fits), summary).examined(fits)
    return found if null is None else found.against(null)


def _require_proper_priors(fits: Mapping[str, Fit]) -> None:
    """Or flat ones, if those are allowed and their arbitrary constants cancel."""
    for name, fit in fits.items():
        try:
            fit.require_roles()
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
    flat = [{t.name for t in f.found.terms if t.improper} - f.roles.keys() for f in fits.values()]
    unshared = set.union(*flat) - set.intersection(*flat)
    if unshared and not any("prior" in fit.roles.values() for fit in fits.values()):
        raise InputError(
            f"the flat prior of {min(unshared)!r} is not in every model, so its arbitrary constant "
            "would not cancel: give it a proper prior"
        )


def _require_same_data(fits: Mapping[str, Fit]) -> None:
    """Values that plainly differ. Weights, censoring and potentials wait for the evidences."""
    plain = {
        name: Observed.of(Rows.alike(each, Sense.DENSITY) for each in data.values())
        for name, fit in fits.items()
        if (data := fit.backend.observed())
        if not any(t.cut or (t.unchecked and t.kind != "parameter") for t in fit.found.terms)
    }
    first = next(iter(plain), "")
    for name, observed in plain.items():
        if difference := plain[first].difference(observed):
            raise InputError(
                f"cannot compare {quote(first)} with {quote(name)}: they are of different data "
                f"({difference}); if one only transforms the response and includes the Jacobian, "
                "pass same_data=True (--same-data)"
            )
