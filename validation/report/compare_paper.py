"""A comparison in sentences for a paper."""

import math
from collections.abc import Iterator

from validation.report import paper, residuals
from validation.report.blocks import Block
from validation.runs.schema import ComparedEntry, CompareRun

_STATED = 6  # models
_WIDEST = 10  # times the stated width, either way


def section(run: CompareRun) -> Iterator[Block]:
    """Against the chosen null; or else the leader against the next."""
    ranked = sorted(run["cases"], key=lambda case: -case["probability"])
    if len(ranked) > 1:
        null = next((case for case in ranked if case["name"] == run.get("null")), None)
        others = [case for case in ranked if case is not null][: _STATED - 1 if null else 1]
        sampled = any(case["log_evidence"]["estimate"] for case in ranked)
        yield paper.section(
            run, _sentences(run, others, null or ranked[1]), run["reliable"], sampled
        )


def _evidence(case: ComparedEntry) -> tuple[float, float, str]:
    if reference := case["log_evidence"]["reference"]:
        return reference["value"], reference["error"], reference["method"]
    estimate = case["log_evidence"]["estimate"]
    assert estimate is not None
    return (
        estimate["value"],
        estimate["mcse"],
        "summation" if estimate["mcse"] == 0 else "bridge sampling",
    )


def _sentences(run: CompareRun, others: list[ComparedEntry], null: ComparedEntry) -> Iterator[str]:
    cases, named = run["cases"], [null, *others]
    count = run["subsets"]["count"] if "subsets" in run else len(cases)
    names = "; ".join(case["name"] for case in named)
    rows = f" of {run['rows']:,} observations" if run["rows"] else ""
    yield f"We compared {count:,} models{rows}{', among them' * (count > len(named))}: {names}."
    priors = [case.get("priors") or case.get("model") or "those in its code" for case in named]
    if len({*priors}) == 1:
        yield f"Each had the model and priors {priors[0]}."
    else:
        yield from (
            f"For {c['name']} the priors were {p}." for c, p in zip(named, priors, strict=True)
        )
    methods = paper.methods(_evidence(case)[2] for case in named)
    yield f"The marginal likelihoods were computed {methods}."
    if any(case.get("log_jacobian") for case in named):
        yield "Each includes the Jacobian of its response, so that all are of the same data."
    misfits = [c["name"] for c in named if residuals.misfit(c.get("residuals"))]
    caveat = "".join(f", but the residuals show that {k} does not suit the data" for k in misfits)
    for case in others:
        (value, error, _), (base, its_error, _) = _evidence(case), _evidence(null)
        found = paper.odds({"value": value - base, "mcse": math.hypot(error, its_error)})
        yield f"The Bayes factor for {case['name']} over {null['name']} was {found}{caveat}."
        yield from _over_widths(run, case["name"], null["name"])


def _over_widths(run: CompareRun, name: str, null: str) -> Iterator[str]:
    if not (scale := run["scale"]) or {name, null} <= {*scale["held"]}:
        return
    each = zip(
        scale["scales"],
        scale["reliable"],
        *(scale["log_evidences"][k] for k in (name, null)),
        strict=True,
    )
    near = {s: a - b for s, sound, a, b in each if sound and 1 / _WIDEST <= s <= _WIDEST}
    varied = [k for k in (name, null) if k not in scale["held"]]
    priors = "the priors" if varied[1:] else f"the priors of {varied[0]}"
    if len(near) > 1:
        priors = f"the prior of {scale['of']}" if "of" in scale else priors
        yield paper.over_widths([*near.values()], [*near], priors)
