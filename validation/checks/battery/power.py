"""How small an error the run would have caught. A pass means nothing without this."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import special

from analytic.arrays import FloatArray
from validation.checks.battery.moments import ScoreMoments
from validation.core.checks import Check, Verdict
from validation.core.series import Statistics
from validation.fit.truth import Draws, Quantity

MEAN_ERROR = 0.15  # in sds
SD_ERROR = 0.10
POWER = 0.95
_MARGIN = float(special.ndtri(POWER))
_SCORES = np.linspace(-3.9, 3.9, 157)
_WEIGHTS = special.softmax(-(_SCORES**2) / 2)


@dataclass(frozen=True)
class Power:
    """The errors that would be caught 95% of the time, in the quantity that is hardest to check.

    `mean_error` is in sds and `sd_error` is relative.
    """

    mean_error: float
    sd_error: float
    draws: int
    limited_by_reference: bool

    @classmethod
    def of(cls, draws: Draws, moments: ScoreMoments, false_alarm_rate: float) -> "Power":
        """`false_alarm_rate` is that of the means, and equally that of the sds."""
        effects = np.concatenate([_effects(quantity) for quantity in draws.checked], axis=-1)
        tail = false_alarm_rate / (2 * len(draws.labels))

        def shortfall(effect: FloatArray) -> float:
            """The factor by which this fault must grow to be caught by a mean or by an sd."""
            location, square, spread = effect
            by_mean = _shortfall(moments.location, location, np.sqrt(spread), tail)
            by_sd = _shortfall(moments.spread, square, np.sqrt(np.maximum(square, 1)), tail)
            return float(np.minimum(by_mean, by_sd).max())

        mean_error = MEAN_ERROR * max(map(shortfall, effects[:2]))
        sd_error = SD_ERROR * max(map(shortfall, effects[2:]))
        limited = bool((draws.reference_size < moments.spread.size).any())
        return cls(mean_error, sd_error, draws.shape[1], limited)

    @property
    def more_draws(self) -> float:
        """The factor by which the draws must grow for a pass; at most 1 if they suffice."""
        return max(self.mean_error / MEAN_ERROR, self.sd_error / SD_ERROR) ** 2


@lru_cache(maxsize=8)
def _effects(quantity: Quantity) -> FloatArray:
    """The scores' mean, mean square and variance under a shift, then a stretch, each way.

    For a Gaussian a 10% stretch moves the mean square by 21%; with heavy tails, by less.
    """
    points = quantity.quantiles(special.ndtr(_SCORES))
    low, centre, high = quantity.quantiles(special.ndtr([-1, 0, 1]))
    # Where the sd is infinite, or inflated by a long tail, the bulk's width sets a harder task.
    sd = np.minimum(quantity.marginal.sd, (high - low) / 2)
    shifted = [points + sign * MEAN_ERROR * sd for sign in (1, -1)]
    stretched = [centre + (points - centre) * (1 + sign * SD_ERROR) for sign in (1, -1)]
    base, effects = quantity.scores(points), []
    for faulty in map(quantity.scores, shifted + stretched):
        mean, square = _WEIGHTS @ (faulty - base), 1 + _WEIGHTS @ (faulty**2 - base**2)
        effects.append([mean, square, np.maximum(square - mean**2, 0)])
    return np.array(effects)


def _shortfall(statistics: Statistics, mean: FloatArray, sd: FloatArray, tail: float) -> FloatArray:
    needed = -special.stdtrit(statistics.joint_df, tail) + _MARGIN * sd
    with np.errstate(divide="ignore"):
        return needed / np.abs(statistics.deviation(mean))


def check_power(power: Power) -> Check:
    caught = f"a mean off by {power.mean_error:.3f} sd or an sd off by {power.sd_error:.1%}"
    if power.more_draws <= 1:
        return Check("power", Verdict.PASS, f"{POWER:.0%} sure to catch {caught}")
    needs = f"a pass needs {MEAN_ERROR} sd and {SD_ERROR:.0%}"
    if power.sd_error > 0.5:
        detail = "there are too few effective draws to catch even a large error; take thousands"
    elif power.limited_by_reference:
        detail = f"would only catch {caught}; {needs}, and the reference is too rough for that"
    else:
        wanted = int(np.ceil(1.1 * power.more_draws * power.draws / 100) * 100)
        detail = f"would only catch {caught}; {needs}, or about {wanted:,} draws per chain"
    return Check("power", Verdict.INCONCLUSIVE, detail)
