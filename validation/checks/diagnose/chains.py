"""The chains' health, and where the divergences lie."""

import numpy as np
from arviz_stats.base import array_stats
from scipy import special, stats

from validation.checks.battery.health import MAX_RHAT, MIN_ESS
from validation.core.chains import autocorrelation_time, split_r_hat
from validation.core.checks import Check, Verdict
from validation.core.text import listing
from validation.fit.base import Fit
from validation.runs.schema import Row

LISTED = 12
_EXAMINED = 300  # ArviZ ranks each series in turn, so the worst by quicker measures go first
_STUCK_RHAT = 1.2
_PLACED = 4.0  # a z-score


def slowest(fit: Fit) -> list[Row]:
    """Each examined scalar's R-hat and ESS, the worst first."""
    draws = fit.scalars
    # Some entries are constant by construction, as on a correlation matrix's diagonal.
    moving = np.flatnonzero(np.ptp(draws, axis=(0, 1)) > 1e-12 * np.abs(draws[0, 0]))
    if not len(moving) or draws.shape[1] < 8 or not np.ptp(fit.points, axis=1).all():
        return []
    if len(moving) > _EXAMINED:
        series = draws[..., moving]
        spread = np.abs(series - np.median(series, axis=(0, 1)))
        measures = (
            f(each) for f in (autocorrelation_time, split_r_hat) for each in (series, spread)
        )
        moving = moving[np.unique([np.argsort(-each)[: _EXAMINED // 4] for each in measures])]
    chains = np.moveaxis(draws[..., moving], -1, 0)
    if len(draws) == 1:  # R-hat needs two
        chains = chains[..., : draws.shape[1] // 2 * 2].reshape(len(chains), 2, -1)
    r_hat, bulk = array_stats.rhat(chains), array_stats.ess(chains, method="bulk")
    tail = array_stats.ess(chains, method="tail", prob=(0.05, 0.95))
    badness = np.maximum((r_hat - 1) / (MAX_RHAT - 1), MIN_ESS / np.minimum(bulk, tail))
    return [
        {
            "label": fit.labels[moving[i]],
            "column": int(moving[i]),
            "mean": chains[i].mean(),
            "sd": chains[i].std(ddof=1),
            "r_hat": r_hat[i],
            "ess_bulk": bulk[i],
            "ess_tail": tail[i],
        }
        for i in np.argsort(-badness, kind="stable")
    ]


def check_chains(rows: list[Row], parameters: int) -> tuple[Check, list[str]]:
    """With what to do about it."""
    if not rows:
        detail = "a chain is too short to judge, or never moves"
        return Check("chains", Verdict.INCONCLUSIVE, detail), [
            "Sample again, for longer and from other starts."
        ]
    r_hat = max(row["r_hat"] for row in rows)
    ess = min(min(row["ess_bulk"], row["ess_tail"]) for row in rows)
    # Among thousands of healthy scalars, one passes 1.01 by chance.
    limit = 1 + (MAX_RHAT - 1) * max(1, np.log10(parameters) / 2)
    culprits = [
        r["label"]
        for r in rows
        if r["r_hat"] > limit or min(r["ess_bulk"], r["ess_tail"]) < MIN_ESS
    ]
    detail = f"R-hat ≤ {r_hat:.3f}, ESS ≥ {ess:,.0f}"
    if not culprits:
        return Check("chains", Verdict.PASS, detail), []
    detail += f", because of {listing(culprits)}"
    if r_hat > _STUCK_RHAT:
        advice = (
            f"The chains disagree about {culprits[0]}, so more draws will hardly help. Look for "
            "separate modes, labels that can swap, or parameters that only matter together."
        )
        return Check("chains", Verdict.FAIL, detail), [advice]
    times = max(2, int(np.ceil(1.5 * MIN_ESS / max(ess, 1))))
    return Check("chains", Verdict.INCONCLUSIVE, detail), [
        f"Take {times} times as many draws, for the sake of {culprits[0]}."
    ]


def divergent_places(fit: Fit) -> list[Row]:
    """The scalars in which the divergent draws lie most to one side, the clearest first."""
    if not fit.trace.divergences:
        return []
    divergent = fit.trace.statistics["diverging"].ravel().astype(bool)
    draws = fit.scalars.reshape(len(divergent), -1)
    scores = special.ndtri((stats.rankdata(draws, axis=0)[divergent] - 0.5) / len(draws))
    z = scores.mean(0) * np.sqrt(len(scores))
    return [
        {
            "label": fit.labels[j],
            "column": int(j),
            "side": None if abs(z[j]) < _PLACED else "low" if z[j] < 0 else "high",
            "divergent_median": np.median(draws[divergent, j]),
            "median": np.median(draws[:, j]),
        }
        for j in np.argsort(-np.abs(z))[:3]
    ]


def funnel_advice(fit: Fit, label: str) -> str | None:
    """If this scalar is positive, and the prior of other parameters rests on it."""
    scale, positive = label.partition("[")[0], fit.scalars[..., fit.labels.index(label)].min() > 0
    children = [t.name for t in fit.found.terms if t.kind == "parameter" and scale in t.parents]
    if not (children and positive):
        return None
    return (
        f"This looks like a funnel: write {listing(children)} non-centred, as a "
        f"standard variable times {scale}."
    )


def check_divergences(fit: Fit, places: list[Row]) -> tuple[Check, list[str]]:
    if (count := fit.trace.divergences) is None:
        return Check("divergences", Verdict.SKIPPED, "skipped: the trace does not record them"), []
    detail, advice = f"{count:,} of {len(fit.flat):,} draws", "Raise target_accept to 0.95 or 0.99."
    if places and (first := places[0])["side"]:
        detail += (
            f", at {first['side']} values of {first['label']} (median "
            f"{first['divergent_median']:.3g}, "
            f"against {first['median']:.3g} in all)"
        )
        advice = (first["side"] == "low" and funnel_advice(fit, first["label"])) or advice
    if fit.trace.diverged:
        return Check("divergences", Verdict.INCONCLUSIVE, detail), [advice]
    return Check("divergences", Verdict.PASS, detail), []
