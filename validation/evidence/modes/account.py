"""Add up the modes' integrals, and say whether any that matters was left out."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from validation.core.arrays import Array
from validation.core.chains import autocorrelation_time
from validation.evidence.modes.atlas import Atlas
from validation.evidence.modes.cells import summed
from validation.evidence.modes.search import FAINT, Survey
from validation.evidence.premises import Claim, Premise
from validation.evidence.result import Evidence

_SLIGHT = 0.005  # a share of the mass that the error can stand for, if it cannot be measured
_LISTED = 8


def accounted(atlas: Atlas, estimates: list[Evidence], draws: Array) -> Evidence:
    """From each cell's estimate. A slight mode whose own is unreliable only widens the error."""
    counted, found, unsure, reasons = [], [], atlas.omitted, list[str]()
    log_total = logsumexp([each.log_evidence for each in estimates])
    for cell, estimate in zip(atlas.cells, estimates, strict=True):
        if cell.draws is not None:
            counted.append(estimate)
            continue
        if not estimate.reliable:
            unsure += max(cell.share / 2, math.exp(estimate.log_evidence - log_total))
            reasons += estimate.warnings
        # The draws were ours, so nothing that is said of them concerns the caller.
        found.append(replace(estimate, reliable=True, warnings=(), premises=(), unvisited=0.0))
    total = summed([*counted, *found])
    added = sum(_share(each, total) for each in found)
    sure = [each for each in estimates if each.reliable]

    doubts, notes, unsure = [], [], min(unsure, 1.0)
    missed, how = max(added, unsure), _how(atlas.survey, draws.shape[2])
    if whole := atlas.whole:
        how += ", and the whole density was integrated again from a mixture laid over all of them"
        # Either route errs by leaving mass out, so one that is clearly lower is the wrong one.
        limit = 4 * math.hypot(whole.mcse, *(each.mcse * _share(each, total) for each in sure))
        floor = logsumexp([-math.inf, *(each.log_evidence for each in sure)])
        more = whole.log_evidence - total.log_evidence
        if whole.reliable and whole.log_evidence > floor - limit and max(missed, more) > whole.mcse:
            total, unsure = _replaced(total, whole, atlas.ridges), 0.0
            missed = 1 - sum(_share(each, total) for each in counted)
        else:
            unsure += -math.expm1(-more) if more > limit else 0.0
            total = replace(total, mcse=math.hypot(total.mcse, min(added, whole.mcse)))
    if unsure > _SLIGHT or not atlas.survey.finished:
        doubts.append(_left_out(atlas, unsure, reasons))
    else:
        # A rough mass can be out by a factor of a few.
        total = replace(total, mcse=math.hypot(total.mcse, 2 * unsure))
    if total.modes:
        masses = ", ".join(f"{mass:.3g}" for mass in total.modes[:_LISTED])
        notes.append(
            f"there are {len(total.modes)} separate modes, of mass {masses}"
            f"{' and less' if total.modes[_LISTED:] else ''} by the density, whatever their share "
            "of the draws"
        )
    # n draws miss a mass m with probability exp(−n m).
    count = draws[..., 0].size
    strays = count - sum(cell.draws[..., 0].size for cell in atlas.cells if cell.draws is not None)
    if missed * count > 3 * strays and missed * count / np.median(autocorrelation_time(draws)) > 5:
        total = replace(total, unvisited=min(total.unvisited + missed, 1.0))
        if not doubts:
            notes.append(
                f"{_percent(missed)} of the posterior lies where no chain went, {atlas.where}. The "
                "evidence counts it, but the draws do not describe the whole posterior"
            )
    return total.qualified([], notes).resting_on(Premise.tested(Claim.MODES, how, doubts))


def _share(part: Evidence, total: Evidence) -> float:
    return math.exp(part.log_evidence - total.log_evidence)


def _replaced(total: Evidence, whole: Evidence, ridges: tuple[int, ...]) -> Evidence:
    """The second route's number, with what the bridges found wrong with the caller's draws."""
    by_ridge = np.bincount(ridges[: len(whole.modes)], whole.modes).tolist()
    masses = tuple(sorted(filter(None, by_ridge), reverse=True))
    plain = replace(whole, overlap=total.overlap, modes=masses if masses[1:] else ())
    return plain.resting_on(*(each for each in total.premises if each.claim is Claim.DRAWS))


def _left_out(atlas: Atlas, share: float, reasons: list[str]) -> str:
    advice = "start chains there too, or raise max_evaluations"
    if not atlas.survey.modes:
        return (
            "the search for other modes ran out of evaluations at a summit: raise max_evaluations"
        )
    if not atlas.survey.finished:
        return (
            f"the chains missed a mode {atlas.where}, and the search for more stopped with "
            f"{len(atlas.survey.modes)} found, short of evaluations: {advice}"
        )
    why = f" (in the attempt, {reasons[0]})" if reasons else ""
    return (
        f"roughly {_percent(share)} of the posterior lies where no chain went, {atlas.where}, and "
        f"could not be measured{why}: {advice}"
    )


def _how(survey: Survey, dimension: int) -> str:
    lines = "every coordinate"
    if len(survey.coordinates) < dimension:
        lines = f"{len(survey.coordinates):,} of {dimension:,} coordinates"
    weighty = int((survey.shares() > FAINT).sum())
    outcome = f"{weighty or 'no'} {'mode' if weighty < 2 else 'modes'} that some chain left out"
    return f"a search along {lines} and uphill from {survey.starts:,} starts found {outcome}"


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"
