"""Two codings compared by their posteriors and their evidences."""

import numpy as np
from scipy import special, stats

from validation.checks.battery.evidence import MAX_DETECTABLE
from validation.checks.battery.power import MEAN_ERROR, POWER
from validation.checks.diagnose import chains
from validation.checks.diff.mapping import Links, exposed, joined
from validation.core.arrays import Array, spaced
from validation.core.chains import effective_size
from validation.core.checks import Check, Verdict
from validation.core.series import judge, normal_equivalent, z_limit
from validation.evidence.odds import bayes_factor
from validation.evidence.result import pooled_error
from validation.fit.base import Fit
from validation.fit.pointwise import entry_labels

_FALSE_ALARM_RATE = 5e-4  # for the draws, and again for the evidence
_ENTRIES = 20  # of each variable
_ROUNDING = 1e-5


def by_draws(a: Fit, b: Fit, links: Links) -> list[Check]:
    if not (a.backend.dimension or b.backend.dimension):
        return [_evidence(a, b)]  # with every latent summed out, that is all there is of them
    checks = []
    for which, fit in (("first", a), ("second", b)):
        health = chains.check_chains(fit, chains.slowest(fit))[0]
        if health.verdict not in (Verdict.PASS, Verdict.SKIPPED) or fit.trace.diverged:
            why = f"{health.detail}, {fit.trace.divergences} divergent"
            detail = f"the {which} model's are not to be trusted: {why}"
            checks.append(Check("chains", Verdict.INCONCLUSIVE, detail))
    return checks or [*_moments(a, b, links), _evidence(a, b)]


def _shared(a: Fit, b: Fit, links: Links) -> tuple[list[str], Array]:
    """The log likelihood and some of each linked variable, at the draws of `a` and then of `b`."""
    labels, first, second = [], [a.flat[:, :0]], [b.flat[:, :0]]
    if a.backend.observed() and b.backend.observed():
        labels.append("the log likelihood")
        for fit, columns in ((a, first), (b, second)):
            columns.append(fit.backend.part(list(fit.backend.observed())).log_density(fit.flat))
    for ours, theirs in links:
        if not ({*ours} <= {*exposed(a.backend)} and {*theirs} <= {*exposed(b.backend)}):
            continue
        size = joined(a.backend, ours, a.flat[:1]).size
        if size == joined(b.backend, theirs, b.flat[:1]).size:
            some, shape = spaced(size, _ENTRIES), a.backend.evaluate(ours[0], a.flat[:1]).shape[1:]
            labels += np.array(entry_labels(a.backend, ours[0], shape, size))[some].tolist()
            for fit, names, columns in ((a, ours, first), (b, theirs, second)):
                blocks = np.array_split(fit.flat, 20)
                columns.append(np.vstack([joined(fit.backend, names, x)[:, some] for x in blocks]))
    pooled = np.vstack([np.column_stack(first), np.column_stack(second)])
    moving = np.ptp(pooled, axis=0) > 1e-9 * np.abs(pooled[0])
    return np.array(labels)[moving].tolist(), pooled[:, moving]


def _moments(a: Fit, b: Fit, links: Links) -> list[Check]:
    """Of normal scores in the pooled draws, so that heavy tails need no care."""
    labels, pooled = _shared(a, b, links)
    if not labels:
        detail = "the models share no variable: map some with names"
        return [Check("draws", Verdict.INCONCLUSIVE, detail)]
    scores = special.ndtri((stats.rankdata(pooled, axis=0) - 0.5) / len(pooled))
    z_scores: dict[str, float] = {}
    errors = {}
    for what, series in (("mean", scores), ("sd", scores**2)):
        first, second = np.split(series, [len(a.flat)])
        m, m_df = effective_size(first.reshape(*a.points.shape[:2], -1))
        n, n_df = effective_size(second.reshape(*b.points.shape[:2], -1))
        errors[what] = series.std(0) * np.sqrt((1 / np.nan_to_num([m, n], nan=1)).sum(0))
        t = (first.mean(0) - second.mean(0)) / errors[what].clip(1e-12)
        z = normal_equivalent(t, np.minimum(m_df, n_df)).tolist()
        z_scores |= {f"{what} of {label}": each for label, each in zip(labels, z, strict=True)}
    check = judge("draws", z_scores, _FALSE_ALARM_RATE)
    caught = ((check.limit or 0) + special.ndtri(POWER)) * errors["mean"].max()
    detail = f"{POWER:.0%} sure to catch a mean off by {caught:.2f} sd"
    if caught <= MEAN_ERROR:
        return [check, Check("power", Verdict.PASS, detail)]
    return [check, Check("power", Verdict.INCONCLUSIVE, f"{detail}; take more draws")]


def _evidence(a: Fit, b: Fit) -> Check:
    first, second = a.evidence, b.evidence
    if first.observed and second.observed and (other := first.observed.difference(second.observed)):
        return Check("data", Verdict.FAIL, f"the models are of different data: {other}")
    if not (ratio := bayes_factor(first, second)).reliable:
        detail = f"an estimate is unreliable: {ratio.warnings[0]}"
        return Check("evidence", Verdict.INCONCLUSIVE, detail)
    parts = [(each.mcse**2, each.error_df) for each in (first, second)]
    gap, (error, df) = ratio.log_bayes_factor, pooled_error([*parts, (_ROUNDING**2, np.inf)])
    z, limit = float(normal_equivalent(gap / error, df)), z_limit(1, _FALSE_ALARM_RATE)
    unless_apart = Verdict.PASS if 2 * limit * error < MAX_DETECTABLE else Verdict.INCONCLUSIVE
    verdict = Verdict.FAIL if abs(z) > limit else unless_apart
    detail = f"the log evidences differ by {gap:+.2g}, with a standard error of {error:.2g}"
    return Check("evidence", verdict, detail, {"log evidence": z}, limit)
