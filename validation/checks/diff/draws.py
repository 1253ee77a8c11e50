"""Two codings compared by their posteriors and their evidences."""

import numpy as np
from scipy import special, stats

from validation.checks.battery.evidence import MAX_DETECTABLE
from validation.checks.battery.power import MEAN_ERROR, POWER
from validation.checks.diagnose import chains
from validation.checks.diff.mapping import Links, exposed, joined
from validation.core.arrays import Array, side_by_side, spaced
from validation.core.chains import effective_size
from validation.core.checks import Check, Verdict
from validation.core.series import judge, normal_equivalent, z_limit
from validation.evidence.odds import bayes_factor
from validation.evidence.result import pooled_error
from validation.fit.base import Fit
from validation.fit.left_out import entry_labels

_FALSE_ALARM_RATE = 5e-4  # for the draws, and again for the evidence
_ENTRIES = 20  # of each variable
_ROUNDING = 1e-5


def by_draws(a: Fit, b: Fit, links: Links, seed: int) -> list[Check]:
    checks = []
    for which, fit in (("first", a), ("second", b)):
        health = chains.check_chains(chains.slowest(fit), len(fit.labels))[0]
        if health.verdict != Verdict.PASS or fit.trace.diverged:
            detail = (
                f"the {which} model's are not to be trusted: {health.detail}, "
                f"{fit.trace.divergences} divergent"
            )
            checks.append(Check("chains", Verdict.INCONCLUSIVE, detail))
    return checks or [*_moments(a, b, links), _evidence(a, b, seed)]


def _shared(a: Fit, b: Fit, links: Links) -> tuple[list[str], Array, Array]:
    """The log likelihood, which any two codings share, and some of each linked variable."""
    labels, pairs = [], []
    if a.backend.observed() and b.backend.observed():
        labels.append("the log likelihood")
        pairs.append(
            [
                f.backend.part(list(f.backend.observed())).log_density(f.flat)[:, None]
                for f in (a, b)
            ]
        )
    for ours, theirs in links:
        if {*ours} <= {*exposed(a.backend)} and {*theirs} <= {*exposed(b.backend)}:
            sides = (a, ours), (b, theirs)
            size, other = (joined(fit.backend, names, fit.flat[:1]).size for fit, names in sides)
            if size == other:
                some, shape = (
                    spaced(size, _ENTRIES),
                    a.backend.evaluate(ours[0], a.flat[:1]).shape[1:],
                )
                labels += np.array(entry_labels(a.backend, ours[0], shape, size))[some].tolist()
                pairs.append(
                    [
                        np.vstack(
                            [
                                joined(f.backend, k, part)[:, some]
                                for part in np.array_split(f.flat, 20)
                            ]
                        )
                        for f, k in sides
                    ]
                )
    if not labels:
        return [], a.flat[:, :0], b.flat[:, :0]
    first, second = (side_by_side(list(side)) for side in zip(*pairs, strict=True))
    moving = np.ptp(np.vstack([first, second]), axis=0) > 1e-9 * np.abs(first[0])
    return np.array(labels)[moving].tolist(), first[:, moving], second[:, moving]


def _moments(a: Fit, b: Fit, links: Links) -> list[Check]:
    """Of normal scores in the pooled draws, so that heavy tails need no care."""
    labels, first, second = _shared(a, b, links)
    if not labels:
        return [
            Check(
                "draws", Verdict.INCONCLUSIVE, "the models share no variable: map some with names"
            )
        ]
    scores = special.ndtri(
        (stats.rankdata(np.vstack([first, second]), axis=0) - 0.5) / (len(first) + len(second))
    )
    z_scores: dict[str, float] = {}
    errors = {}
    for what, series in (("mean", scores), ("sd", scores**2)):
        sides = np.split(series, [len(first)])
        (m, m_df), (n, n_df) = (
            effective_size(s.reshape(*f.points.shape[:2], -1))
            for s, f in zip(sides, (a, b), strict=True)
        )
        errors[what] = series.std(0) * np.sqrt(
            1 / np.nan_to_num(m, nan=1) + 1 / np.nan_to_num(n, nan=1)
        )
        z = normal_equivalent(
            (sides[0].mean(0) - sides[1].mean(0)) / errors[what].clip(1e-12), np.minimum(m_df, n_df)
        )
        z_scores |= {
            f"{what} of {label}": float(each) for label, each in zip(labels, z, strict=True)
        }
    check = judge("draws", z_scores, _FALSE_ALARM_RATE)
    caught = ((check.limit or 0) + special.ndtri(POWER)) * errors["mean"].max()
    verdict = Verdict.PASS if caught <= MEAN_ERROR else Verdict.INCONCLUSIVE
    detail = f"{POWER:.0%} sure to catch a mean off by {caught:.2f} sd"
    return [
        check,
        Check("power", verdict, detail + "; take more draws" * (verdict != Verdict.PASS)),
    ]


def _evidence(a: Fit, b: Fit, seed: int) -> Check:
    both = a.evidence(seed, allow_improper=True), b.evidence(seed + 1, allow_improper=True)
    if (
        both[0].observed
        and both[1].observed
        and (other := both[0].observed.difference(both[1].observed))
    ):
        return Check("data", Verdict.FAIL, f"the models are of different data: {other}")
    if not (ratio := bayes_factor(*both)).reliable:
        return Check(
            "evidence", Verdict.INCONCLUSIVE, f"an estimate is unreliable: {ratio.warnings[0]}"
        )
    error, df = pooled_error([*((e.mcse**2, e.error_df) for e in both), (_ROUNDING**2, np.inf)])
    z, limit = (
        float(normal_equivalent(ratio.log_bayes_factor / error, df)),
        z_limit(1, _FALSE_ALARM_RATE),
    )
    verdict = (
        Verdict.FAIL
        if abs(z) > limit
        else Verdict.PASS
        if 2 * limit * error < MAX_DETECTABLE
        else Verdict.INCONCLUSIVE
    )
    detail = (
        f"the log evidences differ by {ratio.log_bayes_factor:+.2g}, with a "
        f"standard error of {error:.2g}"
    )
    return Check("evidence", verdict, detail, {"log evidence": z}, limit)
