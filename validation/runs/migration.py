"""Runs that earlier releases stored, brought up to date in memory. Their files are not changed."""

from typing import Any

from validation.runs.schema import Document


def migrated(run: Any) -> Document[Any]:
    """The run, with an empty value for whatever its release did not record."""
    for case in run["cases"]:
        if estimate := case.get("log_evidence", {}).get("estimate"):
            estimate.setdefault("premises", [])
        if bridge := case.get("bridge"):
            bridge.setdefault("integrated_out", None)
            bridge.setdefault("modes", [])
        if run["command"] == "diagnose" and case["leave_one_out"] is None:
            case["leave_one_out"] = {"value": None, "method": "PSIS", "mcse": 0.0, "warnings": []}
        if run["command"] == "diagnose":
            case.setdefault("left_out_quantiles", [])
            case.setdefault("latents", [])
        if run["command"] == "fit":
            case.setdefault("ratios", None)
            case.setdefault("levels", {})
        if held_out := case.get("held_out"):
            held_out.setdefault("censored", 0)
    if held_out := (run.get("predictions") or {}).get("held_out"):
        held_out.setdefault("censored", 0)
    if scale := run.get("scale"):
        unknown = [None] * len(scale["scales"])
        scale.setdefault("mcse", dict.fromkeys(scale["log_evidences"], unknown))
    if "subsets" in run and "inclusion" not in run:
        prior = run["subsets"]["prior_inclusion"]
        run["inclusion"] = {
            term: {"prior_probability": prior, "probability": probability, "log_bayes_factor": None}
            for term, probability in run["inclusion_probabilities"].items()
        }
    if sweep := run.get("sweep"):
        sweep.setdefault("shared", None)
        sweep.setdefault("response", None)
        for prior in sweep["priors"]:
            prior.setdefault("implied", None)
    return run
