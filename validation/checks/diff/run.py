"""The verdict on two codings."""

import logging
from collections.abc import Mapping

import numpy as np

from validation.backends.base import Backend
from validation.backends.frameworks import draws_of
from validation.backends.sampling import Effort
from validation.checks.diff.densities import MAX_DIMENSION, Densities, Pairing
from validation.checks.diff.draws import by_draws
from validation.checks.diff.mapping import Following, Names, dimension, links_between
from validation.checks.diff.places import Places, scattered
from validation.core.checks import Cause, Check, Verdict
from validation.core.errors import InputError
from validation.core.text import listing
from validation.core.verdict import Fault, decide
from validation.fit.base import Fit
from validation.fit.result import Result
from validation.runs.schema import DifferenceEntry, Row

log = logging.getLogger(__name__)

_BLIND = 0.1  # if rounding could hide a gap this wide at every point, nothing has been seen
_FAULT = Fault(Cause.MODEL, "These are not one model.")


def diff(
    a: Backend,
    b: Backend,
    names: Names | None,
    seed: int,
    effort: Effort,
    roles: Mapping[str, str] | None = None,
) -> tuple[Result, DifferenceEntry]:
    links, rng = links_between(a, b, names), np.random.default_rng([seed, 4])
    ways = {+1: Following(a, b, links), -1: Following(b, a, [(v, k) for k, v in links])}
    ways = {sign: way for sign, way in ways.items() if dimension(a) <= MAX_DIMENSION and way.exists}
    own_roles = _own_roles(a, b, roles or {})
    found = _point_by_point(ways, {+1: a, -1: b}, rng) if ways else None
    if found is None:
        log.info("the densities cannot be matched point by point, so both models are sampled")
        fits = [
            Fit(model, draws_of(model, None, seed + k, effort), own_roles[k])
            for k, model in enumerate((a, b))
        ]
        detail = "skipped: neither model exposes the other's parameters one to one, by name"
        checks = [
            Check("densities", Verdict.SKIPPED, detail),
            *by_draws(fits[0], fits[1], links, seed),
        ]
        agreed, details = (
            "Their draws and their evidences agree.",
            DifferenceEntry(kind=None, constant=None, terms=[]),
        )
    else:
        checks, details = found
        agreed = "The two densities agree: these are one model."
    result = Result(*decide(checks, agreed, lambda _: _FAULT), tuple(checks))
    return result, {**result.to_dict(), "coefficients": None, **details}


def _own_roles(a: Backend, b: Backend, roles: Mapping[str, str]) -> list[dict[str, str]]:
    """A role goes to each model that has a term of its name."""
    terms = [{term.name for term in model.inspect().terms} if roles else set() for model in (a, b)]
    for name in roles.keys() - terms[0] - terms[1]:
        raise InputError(f"{name!r} has a role but is in neither model")
    return [{name: roles[name] for name in own & roles.keys()} for own in terms]


def _point_by_point(
    ways: dict[int, Following], models: dict[int, Backend], rng: np.random.Generator
) -> tuple[list[Check], DifferenceEntry] | None:
    """Most slips show anywhere. Only if none does are the posteriors found, and looked at."""
    afar = {sign: scattered(model, rng) for sign, model in models.items()}
    found = _by_densities({k: Densities.at_a_glance(way, afar[k]) for k, way in ways.items()})
    if found and found[1]["kind"] == "shape":
        return found
    places = {sign: Places.of(model, afar[sign], rng) for sign, model in models.items()}
    return _by_densities(
        {
            sign: Densities.of(way, places[sign], places[-sign], both_ways=len(ways) == 2)
            for sign, way in ways.items()
        }
    )


def _by_densities(compared: dict[int, Densities]) -> tuple[list[Check], DifferenceEntry] | None:
    """The keys are +1 from the first model to the second, and −1 back. None if neither tells."""

    def failed(
        detail: str, terms: list[Row], constant: float | None = None
    ) -> tuple[list[Check], DifferenceEntry]:
        kind = "shape" if constant is None else "constant"
        return [Check("densities", Verdict.FAIL, detail)], {
            "kind": kind,
            "constant": constant,
            "terms": terms,
        }

    for sign, densities in compared.items():
        if outside := densities.outside:
            wider = "first" if sign > 0 else "second"
            place = f"the {wider} model allows values that the other does not"
            terms: list[Row] = [
                {"term": name, "lowest": None, "highest": None, "constant": False, "place": place}
                for name in outside
            ]
            return failed(
                f"they differ in shape, in the support of {listing(outside)}: {place}", terms
            )
    usable = {sign: each for sign, each in compared.items() if each.one_to_one}
    broken = {sign: each for sign, each in usable.items() if each.total.broken.any()}
    for sign, densities in sorted(
        broken.items(), key=lambda item: item[1].total.constant is not None
    ):
        terms, constant = _terms(densities, sign), densities.total.constant
        where = "; and in ".join(
            f"{r['term']}, {_size(r)}" + f" ({r['place']})" * bool(r["place"]) for r in terms[:3]
        )
        if constant is None:
            return failed(
                "they differ in shape, so their posteriors differ" + f": in {where}" * bool(terms),
                terms,
            )
        if len(usable) == 1 and any(_normalised(pairing) for pairing, _ in densities.gaps):
            # Two normalised priors cannot differ by a constant, unless one has values the other
            # lacks.
            return failed(
                f"they differ in shape, since one prior has a wider support: in {where}", terms
            )
        detail = (
            f"the first's log density is the second's {sign * constant:+.6g} everywhere, which "
            "moves the evidence and not the posterior"
        )
        return failed(detail + f": in {where}" * bool(terms), terms, sign * constant)
    # One way alone cannot show that the target has no mass elsewhere, unless both masses are known.
    whole = [
        each for each in usable.values() if len(usable) == 2 or all(map(_accounted, each.pairings))
    ]
    if not whole or len(whole) < len(compared) or not all(each.seen for each in whole):
        return None
    count, hidden = (
        sum(each.count + each.screened for each in whole),
        min(each.total.tolerance.min() for each in whole),
    )
    same: DifferenceEntry = {"kind": "none", "constant": None, "terms": []}
    if hidden > _BLIND:
        detail = f"rounding could hide a gap of {hidden:.2g}; compare them on fewer rows"
        return [Check("densities", Verdict.INCONCLUSIVE, detail)], same | {"kind": None}
    detail = (
        f"agree at {count:,} points, in both posteriors, around them and from the priors; a "
        f"constant gap of {hidden:.0e} would show"
    )
    return [Check("densities", Verdict.PASS, detail)], same


def _normalised(pairing: Pairing) -> bool:
    terms = [*pairing.ours, *pairing.theirs]
    return all(t.kind == "parameter" and not (t.unchecked or t.improper or t.cut) for t in terms)


def _accounted(pairing: Pairing) -> bool:
    """Whether the source's transforms leave nothing of the target's support out."""
    return not any(term.cut for term in pairing.ours) or any(term.cut for term in pairing.theirs)


def _terms(densities: Densities, sign: int) -> list[Row]:
    """Those whose gap varies come first. Each is the first model's less the second's."""
    rows: list[Row] = []
    for pairing, gap in sorted(densities.gaps, key=lambda each: each[1].constant is not None):
        values = sign * (
            gap.values[gap.broken] if gap.constant is None else np.array([gap.constant])
        )
        place = densities.place(pairing, gap)
        if not np.isfinite(values).all():
            place = "; ".join(
                filter(None, ["one density is zero or NaN where the other is not", place])
            )
        finite = values[np.isfinite(values)]
        rows.append(
            {
                "term": (pairing if sign > 0 else Pairing(pairing.theirs, pairing.ours)).label,
                "lowest": finite.min() if finite.size else None,
                "highest": finite.max() if finite.size else None,
                "constant": gap.constant is not None,
                "place": place,
            }
        )
    return rows


def _size(row: Row) -> str:
    if row["lowest"] is None:
        return "without bound"
    return f"by {row['lowest']:+.4g}" + f" to {row['highest']:+.4g}" * (not row["constant"])
