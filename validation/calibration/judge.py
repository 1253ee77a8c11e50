"""From the outcomes of simulations to checks and a verdict."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import special

from validation.calibration import power
from validation.calibration.bands import RANKS, p_value, simultaneous_band
from validation.calibration.odds import LOG_BAYES_FACTOR_ERROR, Odds
from validation.calibration.result import Calibration
from validation.calibration.simulation import Outcome
from validation.core.checks import Cause, Check, Verdict
from validation.core.series import z_limit
from validation.core.verdict import Fault, decide
from validation.fit.result import Detectable
from validation.runs.schema import CalibrationEntry, RankedQuantity

MAX_TROUBLED = 0.01
"""The share of simulations that may fail or diverge in a pass."""

_LISTED = 5  # kinds of failure


def rate_per_quantity(false_alarm_rate: float, quantities: int, *, odds: bool) -> float:
    """Bonferroni's share, which holds however ranks are correlated. Model odds take half."""
    return false_alarm_rate / quantities / (2 if odds else 1)


def judge(
    outcomes: Sequence[Outcome],
    labels: list[str],
    models: list[str],
    false_alarm_rate: float,
    suspect: Cause,
    notes: Sequence[str] = (),
    simulator: Check | None = None,
) -> Calibration:
    """`models` has several names when it is their probabilities that are calibrated.

    Ranks are uniform given the data, so leaving out the data sets that could not be fitted does
    not bias the rest. But it narrows what a pass would say, so more than a few withhold it.
    """
    done = [outcome for outcome in outcomes if outcome.ranks is not None]
    ranks = np.array([outcome.ranks for outcome in done], dtype=int).reshape(-1, len(labels))
    ranks.flags.writeable = False
    details: CalibrationEntry = {**_tally(outcomes), "notes": notes, "quantities": {}, "band": None}
    details["coefficients"] = None
    checks, detectable = [_check_fits(details)], None
    if done:
        rate = rate_per_quantity(false_alarm_rate, len(labels), odds=len(models) > 1)
        band, odds = simultaneous_band(len(done), rate), None
        details["quantities"] = {k: _summary(r, rate) for k, r in zip(labels, ranks.T, strict=True)}
        details["band"] = {"lower": band.lower, "upper": band.upper}
        checks.append(_check_ranks(details["quantities"], rate))
        if len(models) > 1:
            given, true = zip(*((o.log_probabilities, o.true_model) for o in done), strict=True)
            odds = Odds(models, np.array(given), np.array(true), false_alarm_rate / 2)
            details |= {"models": models, "reliability": odds.reliability()}
            checks.insert(1, _check_odds(odds))
        detectable = Detectable(*power.detectable_errors(band), odds.detectable if odds else None)
        checks.append(_check_power(detectable, len(done), power.is_powerful(band), rate))
    agreed = f"Calibrated over {len(done):,} simulations; {checks[-1].detail}."
    checks = [simulator, *checks] if simulator else checks
    unlike = Fault(Cause.MODEL, "The model is not the one that the simulator draws from.")
    return Calibration(
        *decide(
            checks,
            agreed,
            lambda c: unlike if c is simulator else Fault(suspect, "Not calibrated."),
        ),
        tuple(checks),
        detectable=detectable,
        simulations=len(outcomes),
        ranks=dict(zip(labels, ranks.T, strict=True)),
        p_values={label: row["p_value"] for label, row in details["quantities"].items()},
        failures={i: outcome.failure for i, outcome in enumerate(outcomes) if outcome.failure},
        details=details,
    )


def _tally(outcomes: Sequence[Outcome]) -> CalibrationEntry:
    reasons = Counter(outcome.failure for outcome in outcomes if outcome.failure)
    failures = [
        {
            "reason": reason,
            "count": count,
            "first": next(i for i, outcome in enumerate(outcomes) if outcome.failure == reason),
        }
        for reason, count in reasons.most_common(_LISTED)
    ]
    return {
        "simulations": len(outcomes),
        "failed": reasons.total(),
        "divergent": sum(outcome.divergent for outcome in outcomes),
        "refitted": sum(outcome.refitted for outcome in outcomes),
        "failures": failures,
    }


def _check_fits(tally: CalibrationEntry) -> Check:
    total, failed, divergent = tally["simulations"], tally["failed"], tally["divergent"]
    detail = f"of {total:,} simulations, {failed:,} failed and {divergent:,} had divergences"
    if failed:
        detail += f" (the commonest failure: {tally['failures'][0]['reason']})"
    if failed + divergent <= MAX_TROUBLED * total:
        return Check("fits", Verdict.PASS, detail)
    advice = "reparameterise the model, or narrow a prior that gives absurd data"
    if failed > divergent:
        advice = "remove that cause; slow chains need more draws, and absurd data narrower priors"
    detail += f", and a pass allows {MAX_TROUBLED:.0%}: {advice}"
    return Check("fits", Verdict.INCONCLUSIVE, detail)


def _summary(ranks: NDArray[np.int_], rate: float) -> RankedQuantity:
    counts = np.bincount(ranks, minlength=RANKS)
    p = p_value(counts)
    verdict, pattern = (Verdict.FAIL, _pattern(ranks)) if p <= rate else (Verdict.PASS, None)
    return {"verdict": verdict, "p_value": p, "pattern": pattern, "counts": counts}


def _pattern(ranks: NDArray[np.int_]) -> str:
    """The largest of the ranks' first two Legendre components, in words."""
    x = (2 * ranks + 1) / RANKS - 1
    slope, bend = np.sqrt(3) * x.mean(), np.sqrt(5) * (3 * x**2 - 1).mean() / 2
    if max(abs(slope), abs(bend)) * np.sqrt(len(x)) < 3:
        return "the draws have the wrong shape"
    if abs(slope) > abs(bend) or abs(slope) > 0.8:  # a large shift also crowds one end
        return f"the draws are too {'low' if slope > 0 else 'high'}"
    return f"the draws are too {'narrow' if bend > 0 else 'wide'}"


def _z_scores(p_values: dict[str, float]) -> dict[str, float]:
    return {label: abs(float(special.ndtri(max(p, 1e-300) / 2))) for label, p in p_values.items()}


def _check_ranks(quantities: dict[str, RankedQuantity], rate: float) -> Check:
    p_values = {label: row["p_value"] for label, row in quantities.items()}
    worst = min(p_values, key=p_values.__getitem__)
    outside = sum(p <= rate for p in p_values.values())
    least = f"{worst}, {_p(p_values[worst])} against a limit of {rate:.2g}"
    detail = f"0 of {len(p_values)} left the band; the nearest is {least}"
    if outside:
        pattern = quantities[worst]["pattern"]
        detail = f"{outside} of {len(p_values)} left the band; the worst is {least}: {pattern}"
    verdict = Verdict.FAIL if outside else Verdict.PASS
    return Check("ranks", verdict, detail, _z_scores(p_values), z_limit(1, rate))


def _check_odds(odds: Odds) -> Check:
    least, chance = odds.surprise
    p_values = {label: count.p_value for label, count in odds.counts.items()}
    worst = min(p_values, key=p_values.__getitem__)
    count = odds.counts[worst]
    finding = (
        f"{worst} in {count.observed:,} of {len(count.chances):,} simulations, where the "
        f"probabilities add up to {count.expected:,.1f}"
    )
    if chance < p_values[worst]:
        finding = f"a true model was given a probability of {least:.2g}"
    p_values["the least probable true model"] = chance
    smallest = min(p_values.values())
    verdict = Verdict.FAIL if smallest <= odds.rate else Verdict.PASS
    lead = f"{len(p_values)} tests agree; the nearest: " if verdict == Verdict.PASS else ""
    detail = f"{lead}{finding} ({_p(smallest)} against a limit of {odds.rate:.2g})"
    return Check("probabilities", verdict, detail, _z_scores(p_values), z_limit(1, odds.rate))


def _check_power(errors: Detectable, ranked: int, powerful: bool, rate: float) -> Check:
    log_error = errors.log_evidence
    faults = {
        f"a mean off by {errors.mean:.2f} sd": errors.mean,
        f"an sd off by {errors.sd:.0%}": errors.sd,
    }
    caught = [words for words, size in faults.items() if math.isfinite(size)]
    wanted = f"{power.MEAN_ERROR:g} sd and {power.SD_ERROR:.0%}"
    needed = 0 if powerful else max(power.simulations_needed(rate), 100 * (ranked // 100 + 1))
    advice = ""
    if log_error is not None:
        if math.isfinite(log_error):
            caught.insert(0, f"a Bayes factor off by a factor of {math.exp(log_error):.2f}")
        wanted = f"a factor of {math.exp(LOG_BAYES_FACTOR_ERROR):g}, {wanted}"
        if log_error > LOG_BAYES_FACTOR_ERROR:
            shortfall = min(log_error, 5) / LOG_BAYES_FACTOR_ERROR
            needed = max(needed, 100 * math.ceil(1.1 * ranked * shortfall**2 / 100))
            advice = ", or use fewer rows, which leave the true model more often in doubt"
    detail = f"the run would catch {', '.join(caught) or 'no error'}, {power.POWER:.0%} of the time"
    if not needed:
        return Check("power", Verdict.PASS, detail)
    detail += f"; a pass needs {wanted}: run about {needed:,} simulations{advice}"
    return Check("power", Verdict.INCONCLUSIVE, detail)


def _p(value: float) -> str:
    return "p < 1e-20" if value < 1e-20 else f"p = {value:.2g}"
