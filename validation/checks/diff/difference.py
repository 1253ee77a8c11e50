"""`diff_models`: the verdict on two codings."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from validation.backends.base import Backend
from validation.backends.frameworks import as_backend
from validation.backends.sampling import checked_effort
from validation.checks.diff.densities import MAX_DIMENSION, Densities
from validation.checks.diff.draws import by_draws
from validation.checks.diff.mapping import Following, links_between
from validation.checks.diff.masses import confined_masses
from validation.checks.diff.pairing import Pairing
from validation.checks.diff.places import Places, scattered
from validation.core.checks import Cause, Check, Verdict
from validation.core.text import listing
from validation.core.verdict import Fault, decide
from validation.fit.base import Fit, share_roles
from validation.fit.naming import Names
from validation.fit.result import Result
from validation.report import describe
from validation.report.blocks import Block
from validation.runs.schema import DifferenceEntry, Row

log = logging.getLogger(__name__)

_BLIND = 0.1  # if rounding could hide a gap this wide at every point, nothing has been seen
_FAULT = Fault(Cause.MODEL, "These are not one model.")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Difference(Result):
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
    command = "diff"

    def _describe(self) -> Iterable[Block]:
        return describe(self.as_run().record(self.command))


class _Finding(NamedTuple):
    """The check of the densities, and the attributes of a `Difference`."""

    verdict: Verdict
    detail: str
    kind: str | None = None
    terms: Sequence[Row] = ()
    constant: float | None = None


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

    Their densities are compared term by term, at points from the priors and beyond them, from each
    posterior, and from between and around those draws: about 25,000 for a small model. Lost digits
    are forgiven only where neither posterior has mass. A difference in a sliver between the points,
    or in a mode that no climb reaches, is missed.

    Parameters
    ----------
    model_a, model_b
        One must expose the other's parameters, as its own or as deterministics. Failing that, or
        past 3,000 dimensions, both are sampled, and their draws and evidences are compared.
    names
        From a variable of the first to its name in the second, or to several that it joins. The
        rest are matched by name.
    roles, draws, chains
        For both models, if they have to be sampled.
    """
    effort, a, b = checked_effort(draws, chains, seed), as_backend(model_a), as_backend(model_b)
    links, own_roles = links_between(a, b, names), share_roles([a, b], roles)
    ways = {+1: Following(a, b, links), -1: Following(b, a, [(v, k) for k, v in links])}
    ways = {
        sign: way for sign, way in ways.items() if 0 < a.dimension <= MAX_DIMENSION and way.exists
    }
    if ways and (found := _point_by_point(ways, {+1: a, -1: b}, np.random.default_rng([seed, 4]))):
        others, agreed = [], "The two densities agree: these are one model."
    else:
        log.info("the densities cannot be matched point by point, so both models are sampled")
        why = "skipped: neither model exposes the other's parameters one to one, by name"
        first, second = (
            Fit(model, roles=own_roles[k], allow_improper=True, effort=effort, seed=seed + k)
            for k, model in enumerate((a, b))
        )
        found, others = _Finding(Verdict.SKIPPED, why), by_draws(first, second, links)
        agreed = f"Their {'draws and their ' if a.dimension else ''}evidences agree."
    checks = (Check("densities", found.verdict, found.detail), *others)
    own: Any = {"kind": found.kind, "constant": found.constant, "terms": tuple(found.terms)}
    details: DifferenceEntry = {"name": "first against second", "coefficients": None, **own}
    decision = decide(checks, agreed, lambda _: _FAULT)
    return Difference(*decision, checks, details=details, seed=seed, **own)


def _point_by_point(
    ways: dict[int, Following], models: dict[int, Backend], rng: np.random.Generator
) -> _Finding | None:
    """Most slips show anywhere. Only if none does are the posteriors found, and looked at."""
    afar = {sign: scattered(model, rng) for sign, model in models.items()}
    found = _by_densities({k: Densities.at_a_glance(way, afar[k]) for k, way in ways.items()})
    if found and found.kind == "shape":
        return found
    at = {sign: Places.of(model, afar[sign], rng) for sign, model in models.items()}
    masses = {sign: confined_masses(model, at[sign].draws) for sign, model in models.items()}
    both = len(ways) == 2
    compared = {k: Densities.of(way, at[k], at[-k], both_ways=both) for k, way in ways.items()}
    return _by_densities(
        {k: replace(each, masses=(masses[k], masses[-k])) for k, each in compared.items()}
    )


def _by_densities(compared: dict[int, Densities]) -> _Finding | None:
    """The keys are +1 from the first model to the second, and −1 back. None if neither tells."""
    for sign, densities in compared.items():
        if outside := densities.outside:
            wider = "first" if sign > 0 else "second"
            place = f"the {wider} model allows values that the other does not"
            detail = f"they differ in shape, in the support of {listing(outside)}: {place}"
            terms = [_term(name, np.empty(0), place) for name in outside]
            return _Finding(Verdict.FAIL, detail, "shape", terms)
    usable = {sign: each for sign, each in compared.items() if each.one_to_one}
    if broken := [sign for sign, each in usable.items() if each.total.broken.any()]:
        sign = min(broken, key=lambda k: usable[k].total.constant is not None)  # a shape says more
        return _disagreement(usable[sign], sign, both_ways=len(usable) == 2)
    # One way alone cannot show that the target has no mass elsewhere, unless both masses are known.
    whole = [d for d in usable.values() if len(usable) == 2 or _accounted(d)]
    if not whole or len(whole) < len(compared) or not all(each.seen for each in whole):
        return None
    if (hidden := min(each.total.tolerance.min() for each in whole)) > _BLIND:
        detail = f"rounding could hide a gap of {hidden:.2g}; compare them on fewer rows"
        return _Finding(Verdict.INCONCLUSIVE, detail)
    detail = (
        f"agree at {sum(each.count + each.screened for each in whole):,} points, in both "
        f"posteriors, around them and from the priors; a constant gap of {hidden:.0e} would show"
    )
    divided = {c.variable: -c.value for side in whole[0].masses for c in side.values() if c.value}
    for name, log_mass in divided.items():
        detail += f"; the confined prior of {name!r} was divided by its mass, e^{log_mass:.4g}"
    return _Finding(Verdict.PASS, detail, "none")


def _disagreement(densities: Densities, sign: int, *, both_ways: bool) -> _Finding:
    terms, constant = _terms(densities, sign), densities.total.constant
    where = f": in {'; and in '.join(map(_in_words, terms[:3]))}" if terms else ""
    if constant is None:
        detail = f"they differ in shape, so their posteriors differ{where}"
        return _Finding(Verdict.FAIL, detail, "shape", terms)
    # Two normalised priors cannot differ by a constant, unless one has values that the other lacks.
    if not both_ways and any(_normalised(pairing) for pairing, _ in densities.gaps):
        detail = f"they differ in shape, since one prior has a wider support{where}"
        return _Finding(Verdict.FAIL, detail, "shape", terms)
    detail = (
        f"the first's log density is the second's {sign * constant:+.6g} everywhere, which "
        f"moves the evidence and not the posterior{where}"
    )
    return _Finding(Verdict.FAIL, detail, "constant", terms, sign * constant)


def _normalised(pairing: Pairing) -> bool:
    terms = [*pairing.ours, *pairing.theirs]
    return all(t.kind == "parameter" and not (t.unchecked or t.improper or t.cut) for t in terms)


def _accounted(densities: Densities) -> bool:
    """Whether the source's transforms leave nothing of the target's support out."""
    return all(
        not any(term.cut and term.name not in densities.masses[0] for term in ours)
        or any(term.cut for term in theirs)
        for ours, theirs in densities.pairings
    )


def _terms(densities: Densities, sign: int) -> list[Row]:
    """Those whose gap varies come first. Each is the first model's less the second's."""
    rows = []
    for pairing, gap in sorted(densities.gaps, key=lambda each: each[1].constant is not None):
        gaps = sign * (gap.values[gap.broken] if gap.constant is None else np.array([gap.constant]))
        void = (
            "" if np.isfinite(gaps).all() else "one density is zero or NaN where the other is not"
        )
        place = "; ".join(filter(None, [void, densities.place(pairing, gap)]))
        label = Pairing(*pairing[::sign]).label
        rows.append(_term(label, gaps[np.isfinite(gaps)], place, constant=gap.constant is not None))
    return rows


def _term(name: str, gaps: np.ndarray, place: str, *, constant: bool = False) -> Row:
    low, high = (gaps.min(), gaps.max()) if gaps.size else (None, None)
    return {"term": name, "lowest": low, "highest": high, "constant": constant, "place": place}


def _in_words(row: Row) -> str:
    size = "without bound" if row["lowest"] is None else f"by {row['lowest']:+.4g}"
    if row["lowest"] is not None and not row["constant"]:
        size += f" to {row['highest']:+.4g}"
    return f"{row['term']}, {size} ({row['place']})" if row["place"] else f"{row['term']}, {size}"
