"""The q-norm prior: ridge's at q = 2, the lasso's at q = 1, and sparser below that."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any, ClassVar, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy import special, stats

from analytic.arrays import FloatArray, Parameters
from analytic.base import Posterior
from analytic.factor import Factor
from analytic.models.known_noise import KnownNoise
from analytic.models.semi_conjugate import SemiConjugate
from analytic.shrinkage.joint import Joint, Shared
from analytic.shrinkage.mixing import Mixing, NamedScales
from analytic.shrinkage.mode import Mode, q_norm_mode
from analytic.shrinkage.model import Independent

Range = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class QNorm(Independent):
    """Each slope has density (q/2)·(α/2)^(1/q) / Γ(1/q) · exp(−(α/2)·|w|^q).

    Give the spread as `alpha` or as the prior `sd`. Equal α at different q means very different
    spreads, so compare at equal sd. A pair (low, high) makes `q` uniform between them, or `sd`
    log-uniform. The other arguments are those of `Shrinkage`.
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

    def _mixing(self, shared: Shared) -> Mixing | None:
        return _Ranges(shared.slopes, self.q, self.sd) if self._unknown else None

    @property
    def _log_sd_ratio(self) -> float:
        return (special.gammaln(3 / self.q) - special.gammaln(1 / self.q)) / 2

    @property
    def _log_scale(self) -> float:
        """Of s = (2/α)^(1/q), for which |w/s|^q is Gamma(1/q, 1)."""
        if self._unknown:
            raise ValueError("with an unknown q or sd, the slopes are not independent")
        if self.alpha is not None:
            return float(np.log(2 / self.alpha) / self.q)
        return float(np.log(self.sd or np.nan) - self._log_sd_ratio)

    @property
    def prior_sd(self) -> float:
        if np.ndim(self.sd):
            low, high = self.sd
            return float(np.sqrt((high**2 - low**2) / (2 * np.log(high / low))))
        return self.sd or float(np.exp(self._log_scale + self._log_sd_ratio))

    @property
    def prior_median(self) -> float:
        return float(
            np.exp(self._log_scale + np.log(special.gammaincinv(1 / self.q, 0.5)) / self.q)
        )

    def log_prior(self, w: FloatArray) -> FloatArray:
        constant = np.log(self.q / 2) - self._log_scale - special.gammaln(1 / self.q)
        with np.errstate(over="ignore"):
            return constant - np.abs(w * np.exp(-self._log_scale)) ** self.q

    def _draw_slopes(self, size: int, rng: Generator) -> FloatArray:
        # A uniform on an interval of random width, which does not underflow when q is large.
        width = np.exp(self._log_scale + np.log(rng.gamma(1 + 1 / self.q, size=size)) / self.q)
        return rng.uniform(-width, width)

    def rescaled(self, factor: float) -> Self:
        return replace(self, alpha=None, sd=np.multiply(self.sd or self.prior_sd, factor))

    def _fit_joint(self, joint: Joint) -> Posterior:
        factor = joint.factor
        if self.q != 2 and factor.columns > joint.first_slope:
            return super()._fit_joint(joint)
        mean, sd = np.zeros(factor.columns), np.full(factor.columns, self.prior_sd)
        if joint.intercept is not None:
            mean[0], sd[0] = joint.intercept
        noise, prior = joint.noise, {"mean": mean, "precision": sd**-2}
        if noise.variance is not None:
            return KnownNoise(**prior, noise_precision=1 / noise.variance).fit_factor(factor)
        return SemiConjugate(**prior, noise_shape=noise.shape, noise_scale=noise.scale).fit_factor(
            factor
        )

    def mode(self, X: ArrayLike, y: ArrayLike, row_precision: ArrayLike | None = None) -> Mode:
        """With known noise and no intercept it minimises RSS + (α/β)·Σ|w|^q."""
        alpha = 2 * np.exp(-self.q * self._log_scale)
        return q_norm_mode(self._joint(Factor.of(X, y, row_precision)), self.q, alpha)


class _Ranges(NamedScales):
    """A point is the normal score of q within its range, and of log sd within its own."""

    gaussian: ClassVar[bool] = False

    def __init__(self, slopes: int, q: float | Range, sd: float | Range) -> None:
        super().__init__(slopes)
        self._ends = {"q": np.ravel(q), "slope_sd": np.log(np.ravel(sd))}
        self.supports = {name: "positive" for name, ends in self._ends.items() if len(ends) == 2}

    def start(self, slope_size: float, noise_sd: float) -> FloatArray:
        return np.zeros(len(self.supports))

    def _named(self, uniform: FloatArray) -> dict[str, FloatArray]:
        spans = {
            k: self._ends[k][0] + np.ptp(self._ends[k]) * u
            for k, u in zip(self.supports, uniform.T, strict=True)
        }
        return {name: values if name == "q" else np.exp(values) for name, values in spans.items()}

    def at(self, points: FloatArray) -> tuple[dict[str, FloatArray], FloatArray]:
        return self._named(special.ndtr(points)), stats.norm.logpdf(points).sum(1)

    def log_density(self, scales: Parameters) -> FloatArray:
        total = np.zeros(len(scales["w"]))
        for name in self.supports:
            value = scales[name] if name == "q" else np.log(scales[name])
            inside = np.abs(value - self._ends[name].mean()) <= np.ptp(self._ends[name]) * (
                0.5 + 1e-12
            )
            total += np.where(
                inside, -np.log(np.ptp(self._ends[name])) - (name != "q") * value, -np.inf
            )
        return total

    def draw_scales(self, count: int, rng: Generator) -> dict[str, FloatArray]:
        return self._named(rng.random((count, len(self.supports))))

    def slope_sd(self, scales: Parameters, noise_sd: FloatArray) -> FloatArray:
        sd = scales.get("slope_sd", np.exp(self._ends["slope_sd"][:1]))
        return np.broadcast_to(sd[:, None], (len(noise_sd), self.slopes))

    def _shape(self, scales: Parameters, noise_sd: FloatArray) -> tuple[FloatArray, FloatArray]:
        """q, and the log of the s for which |w/s|^q is Gamma(1/q, 1)."""
        q = scales.get("q", self._ends["q"][:1])[:, None]
        return q, np.log(self.slope_sd(scales, noise_sd)) - (
            special.gammaln(3 / q) - special.gammaln(1 / q)
        ) / 2

    def log_slopes(self, w: FloatArray, scales: Parameters, noise_sd: FloatArray) -> FloatArray:
        q, log_scale = self._shape(scales, noise_sd)
        return stats.gennorm.logpdf(w, q, scale=np.exp(log_scale)).sum(1)

    def draw(
        self, noise_sd: FloatArray, rng: Generator
    ) -> tuple[dict[str, FloatArray], FloatArray]:
        scales = self.draw_scales(len(noise_sd), rng)
        q, log_scale = self._shape(scales, noise_sd)
        width = np.exp(log_scale + np.log(rng.gamma(1 + 1 / q, size=log_scale.shape)) / q)
        return scales, rng.uniform(-width, width)
