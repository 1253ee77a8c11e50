"""The q-norm prior: ridge's at q = 2, the lasso's at q = 1, and sparser below that."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy import special, stats

from analytic.arrays import FloatArray, Parameters
from analytic.base import Posterior
from analytic.estimators.q_norm_mode import PenalisedMode, q_norm_mode
from analytic.factor import Factor
from analytic.models.known_noise import KnownNoise
from analytic.models.semi_conjugate import SemiConjugate
from analytic.models.shrinkage import Independent
from analytic.parts.joint import Joint
from analytic.parts.slopes import ShapedSlopes, SlopePrior, WithScales
from analytic.routes.collapsed import Collapsed

Range = tuple[float, float]


def _log_sd_ratio(q: Any) -> Any:
    """The log of a slope's sd over the scale s for which |w/s|^q is Gamma(1/q, 1)."""
    return (special.gammaln(3 / q) - special.gammaln(1 / q)) / 2


def _draw(q: Any, log_scale: Any, size: Any, rng: Generator) -> FloatArray:
    """A uniform on an interval of random width, which does not underflow when q is large."""
    width = np.exp(log_scale + np.log(rng.gamma(1 + 1 / q, size=size)) / q)
    return rng.uniform(-width, width)


@dataclass(frozen=True, kw_only=True)
class QNorm(Independent):
    """Each slope has density (q/2)·(α/2)^(1/q) / Γ(1/q) · exp(−(α/2)·|w|^q).

    Parameters
    ----------
    q
        2 is ridge's prior and 1 the lasso's. A pair (low, high) makes q uniform between them.
    alpha, sd
        The spread, as one or the other. Equal α at different q means very different spreads, so
        compare at equal sd. A pair makes sd log-uniform. See `Shrinkage` for other arguments.

    Examples
    --------
    >>> posterior = QNorm(q=1, sd=1, noise_precision=1).fit([[1], [2], [3]], [1, 2, 2])
    >>> round(posterior.log_evidence, 6)
    -4.723309
    """

    q: Any
    alpha: float | None = None
    sd: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.alpha is None) == (self.sd is None):
            raise ValueError("give the spread as either alpha or sd")
        for name in ("q", "sd" if self.alpha is None else "alpha"):
            pair = name != "alpha" and np.ndim(getattr(self, name)) > 0
            self._check(**{name: "array" if pair else "positive"})  # type: ignore[arg-type]
            if pair and not (
                np.shape(ends := getattr(self, name)) == (2,) and 0 < ends[0] < ends[1]
            ):
                raise ValueError(f"an unknown {name} is a pair (low, high), with 0 < low < high")
        if np.ndim(self.q) and self.sd is None:
            raise ValueError("with an unknown q, give the spread as sd")
        if self._unknown:
            for q, sd in product(np.ravel(self.q), np.ravel(self.sd)):
                replace(self, q=q, sd=sd)  # which refuses a scale that is out of reach
        elif not abs(self._log_scale) < 600:
            raise ValueError("this q and spread give a scale that floating point cannot hold")

    @property
    def _unknown(self) -> bool:
        return bool(np.ndim(self.q) or np.ndim(self.sd))

    def on_slopes(self, count: int) -> SlopePrior:
        return _Ranges(count, self.q, self.sd) if self._unknown else super().on_slopes(count)

    @property
    def _log_scale(self) -> float:
        """Of s = (2/α)^(1/q)."""
        if self._unknown:
            raise ValueError("with an unknown q or sd, the slopes are not independent")
        if self.alpha is not None:
            return float(np.log(2 / self.alpha) / self.q)
        return float(np.log(self.sd or np.nan) - _log_sd_ratio(self.q))

    @property
    def prior_sd(self) -> float:
        if np.ndim(self.sd):
            low, high = self.sd
            return float(np.sqrt((high**2 - low**2) / (2 * np.log(high / low))))
        return self.sd or float(np.exp(self._log_scale + _log_sd_ratio(self.q)))

    @property
    def prior_median(self) -> float:
        return float(
            np.exp(self._log_scale + np.log(special.gammaincinv(1 / self.q, 0.5)) / self.q)
        )

    def log_prior(self, w: FloatArray) -> FloatArray:
        constant = np.log(self.q / 2) - self._log_scale - special.gammaln(1 / self.q)
        with np.errstate(over="ignore"):
            return constant - np.abs(w * np.exp(-self._log_scale)) ** self.q

    def draw_slopes(self, size: int, rng: Generator) -> FloatArray:
        return _draw(self.q, self._log_scale, size, rng)

    def rescaled(self, factor: float) -> Self:
        return replace(self, alpha=None, sd=np.multiply(self.sd or self.prior_sd, factor))

    def _solve(self, joint: Joint) -> Posterior:
        """At q = 2, or with no slopes, the prior is Gaussian and the model a conjugate one."""
        problem, factor = Collapsed.of(joint), joint.factor
        if problem is None or (self.q != 2 and problem.slopes):
            return super()._solve(joint)
        mean, sd = np.zeros(factor.columns), np.full(factor.columns, self.prior_sd)
        if problem.intercept:
            mean[0], sd[0] = problem.intercept
        noise, prior = problem.noise, {"mean": mean, "precision": sd**-2}
        if noise.variance:
            return KnownNoise(**prior, noise_precision=1 / noise.variance).fit_factor(factor)
        model = SemiConjugate(**prior, noise_shape=noise.shape, noise_scale=noise.scale)
        return model.fit_factor(factor)

    def mode(
        self, X: ArrayLike, y: ArrayLike, row_precision: ArrayLike | None = None
    ) -> PenalisedMode:
        """The posterior mode, which is penalised least squares: ridge at q = 2, the lasso at q = 1.

        With known noise precision β and no intercept it minimises RSS + (α/β)·Σ|w|^q. For q < 1
        or unknown noise, its `label` says that it is the best of several local optima.
        """
        alpha = 2 * np.exp(-self.q * self._log_scale)
        problem = Collapsed.of(self._on_factor(Factor.of(X, y, row_precision)))
        assert problem is not None
        return q_norm_mode(problem, self.q, alpha)


class _Ranges(ShapedSlopes):
    """A point is the normal score of q within its range, and of log sd within its own."""

    def __init__(self, count: int, q: float | Range, sd: float | Range) -> None:
        super().__init__(count)
        self._ends = {"q": np.ravel(q), "slope_sd": np.log(np.ravel(sd))}
        self.supports = {name: "positive" for name, ends in self._ends.items() if len(ends) == 2}

    def start(self, slope_size: float, noise_sd: float) -> FloatArray:
        return np.zeros(len(self.supports))

    def _named(self, uniform: FloatArray) -> dict[str, FloatArray]:
        named = {}
        for name, share in zip(self.supports, uniform.T, strict=True):
            value = self._ends[name][0] + np.ptp(self._ends[name]) * share
            named[name] = value if name == "q" else np.exp(value)
        return named

    def at(self, points: FloatArray) -> WithScales:
        return self._named(special.ndtr(points)), stats.norm.logpdf(points).sum(1)

    def log_scales(self, scales: Parameters) -> FloatArray:
        total = np.zeros(len(scales["w"]))
        for name in self.supports:
            log_slope = 0 if name == "q" else np.log(scales[name])
            value, ends = scales[name] if name == "q" else log_slope, self._ends[name]
            inside = np.abs(value - ends.mean()) <= np.ptp(ends) * (0.5 + 1e-12)
            total += np.where(inside, -np.log(np.ptp(ends)) - log_slope, -np.inf)
        return total

    def draw_scales(self, count: int, rng: Generator) -> dict[str, FloatArray]:
        return self._named(rng.random((count, len(self.supports))))

    def slope_sd(self, scales: Parameters, noise_sd: FloatArray) -> FloatArray:
        sd = scales.get("slope_sd", np.exp(self._ends["slope_sd"][:1]))
        return np.broadcast_to(sd[:, None], (len(noise_sd), self.count))

    def _shape(self, scales: Parameters, noise_sd: FloatArray) -> tuple[FloatArray, FloatArray]:
        """q, and the log of the scale s."""
        q = scales.get("q", self._ends["q"][:1])[:, None]
        return q, np.log(self.slope_sd(scales, noise_sd)) - _log_sd_ratio(q)

    def log_slopes(self, w: FloatArray, scales: Parameters, noise_sd: FloatArray) -> FloatArray:
        q, log_scale = self._shape(scales, noise_sd)
        return stats.gennorm.logpdf(w, q, scale=np.exp(log_scale)).sum(1)

    def draw(self, noise_sd: FloatArray, rng: Generator) -> WithScales:
        scales = self.draw_scales(len(noise_sd), rng)
        q, log_scale = self._shape(scales, noise_sd)
        return scales, _draw(q, log_scale, log_scale.shape, rng)
