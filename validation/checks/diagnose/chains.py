"""The chains' health, and where the divergences lie."""

import numpy as np
from scipy import special, stats

from validation.checks.battery.health import MAX_RHAT, MIN_ESS, as_series, mixing
from validation.checks.diagnose.switching import switched_parameters
from validation.core.arrays import Array
from validation.core.chains import autocorrelation_time, split_r_hat
from validation.core.checks import Check, Verdict
from validation.core.text import listing
from validation.fit.base import Fit
from validation.runs.schema import Row

LISTED = 12
_EXAMINED = 300  # ArviZ ranks each series in turn, so the worst by quicker measures go first
STUCK_RHAT = 1.2
_PLACED = 4.0  # a z-score
_RARE = 0.05


def often_moves(draws: Array) -> np.ndarray:
    """Which discrete series in (chain, draw, m) leave their usual value enough to be judged."""
    flat = np.concatenate(draws)
    return (flat != np.median(flat, axis=0)).mean(axis=0) > _RARE


def slowest(fit: Fit) -> list[Row]:
    """Each examined scalar's R-hat and ESS, the worst first."""
    draws, backend = fit.scalars, fit.backend
    whole = np.array([p.discrete for p in backend.parameters for _ in p.labels], dtype=bool)
    smooth = backend.columns_of([p.name for p in backend.parameters if not p.discrete])
    # Some entries are constant by construction, as on a correlation matrix's diagonal.
    varies = np.ptp(draws, axis=(0, 1)) > 1e-12 * np.abs(draws[0, 0])
    varies[whole] = often_moves(draws[..., whole])
    moving = np.flatnonzero(varies)
    if not len(moving) or draws.shape[1] < 8 or not np.ptp(fit.points[..., smooth], axis=1).all():
        return []
    if len(moving) > _EXAMINED:
        series = draws[..., moving]
        spread = np.abs(series - np.median(series, axis=(0, 1)))
        worst = [f(each) for f in (autocorrelation_time, split_r_hat) for each in (series, spread)]
        moving = moving[np.unique([np.argsort(-each)[: _EXAMINED // 4] for each in worst])]
    with np.errstate(invalid="ignore" if whole.any() else None):
        r_hat, bulk, tail = mixing(chains := as_series(draws[..., moving]))
    if (
        counts := whole[moving]
    ).any():  # an indicator has no tails, and no spread apart from its mean
        r_hat[counts], tail[counts] = split_r_hat(draws[..., moving[counts]]), bulk[counts]
    badness = np.maximum((r_hat - 1) / (MAX_RHAT - 1), MIN_ESS / np.minimum(bulk, tail))
    return [
        {
            "label": fit.backend.labels[moving[i]],
            "column": int(moving[i]),
            "mean": chains[i].mean(),
            "sd": chains[i].std(ddof=1),
            "r_hat": r_hat[i],
            "ess_bulk": bulk[i],
            "ess_tail": tail[i],
        }
        for i in np.argsort(-badness, kind="stable")
    ]


def check_chains(fit: Fit, rows: list[Row]) -> tuple[Check, list[str]]:
    """From the rows of `slowest`, with what to do about it."""
    if not fit.backend.dimension:
        return Check("chains", Verdict.SKIPPED, "skipped: there is no continuous parameter"), []
    if not rows:
        detail = "a chain is too short to judge, or never moves"
        advice = "Sample again, for longer and from other starts."
        return Check("chains", Verdict.INCONCLUSIVE, detail), [advice]
    r_hat = max(row["r_hat"] for row in rows)
    sizes = [min(row["ess_bulk"], row["ess_tail"]) for row in rows]
    # Among thousands of healthy scalars, one passes 1.01 by chance.
    limit = 1 + (MAX_RHAT - 1) * max(1, np.log10(len(fit.backend.labels)) / 2)
    culprits = [
        r["label"] for r, n in zip(rows, sizes, strict=True) if r["r_hat"] > limit or n < MIN_ESS
    ]
    detail = f"R-hat ≤ {r_hat:.3f}, ESS ≥ {min(sizes):,.0f}"
    if not culprits:
        return Check("chains", Verdict.PASS, detail), []
    detail += f", because of {listing(culprits)}"
    if r_hat > limit and (switched := switched_parameters(fit)):
        detail = f"they differ only by switched labels, or signs, in {listing(switched)} ({detail})"
        advice = (
            f"The labels of {listing(switched)} switch, so their means and intervals mean nothing, "
            "though predictions are sound. Put one of them in order, as with an ordered transform, "
            "or hold a sign positive; or report only what no relabelling changes."
        )
        return Check("chains", Verdict.INCONCLUSIVE, detail), [advice]
    if r_hat > STUCK_RHAT:
        advice = (
            f"The chains disagree about {culprits[0]}, so more draws will hardly help. Look for "
            "separate modes, or parameters that only matter together."
        )
        return Check("chains", Verdict.FAIL, detail), [advice]
    times = max(2, int(np.ceil(1.5 * MIN_ESS / max(min(sizes), 1))))
    advice = f"Take {times} times as many draws, for the sake of {culprits[0]}."
    return Check("chains", Verdict.INCONCLUSIVE, detail), [advice]


def divergent_places(fit: Fit) -> list[Row]:
    """The scalars in which the divergent draws lie most to one side, the clearest first."""
    if not (fit.trace.divergences and fit.backend.dimension):
        return []
    divergent = fit.trace.statistics["diverging"].ravel().astype(bool)
    draws = fit.scalars.reshape(len(divergent), -1)
    scores = special.ndtri((stats.rankdata(draws, axis=0)[divergent] - 0.5) / len(draws))
    z = scores.mean(0) * np.sqrt(len(scores))
    return [
        {
            "label": fit.backend.labels[j],
            "column": int(j),
            "side": None if abs(z[j]) < _PLACED else "low" if z[j] < 0 else "high",
            "divergent_median": np.median(draws[divergent, j]),
            "median": np.median(draws[:, j]),
        }
        for j in np.argsort(-np.abs(z))[:3]
    ]


def funnel_advice(fit: Fit, label: str) -> str | None:
    """Advice to non-centre, if this scalar is positive and other parameters' priors use it."""
    scale, draws = label.partition("[")[0], fit.scalars[..., fit.backend.labels.index(label)]
    children = [t.name for t in fit.found.terms if t.kind == "parameter" and scale in t.parents]
    if not (children and draws.min() > 0 and (draws % 1).any()):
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
        medians = f"median {first['divergent_median']:.3g}, against {first['median']:.3g} in all"
        detail += f", at {first['side']} values of {first['label']} ({medians})"
        advice = (first["side"] == "low" and funnel_advice(fit, first["label"])) or advice
    if fit.trace.diverged:
        return Check("divergences", Verdict.INCONCLUSIVE, detail), [advice]
    return Check("divergences", Verdict.PASS, detail), []
