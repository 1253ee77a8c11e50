"""Linear mixed models: random intercepts and slopes, crossed or nested."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.random import Generator

from analytic.arrays import FloatArray, Parameters, rounded, typical_size
from analytic.base import Axes, Support
from analytic.groups.gaussian import GaussianGivenScales, Scales
from analytic.groups.model import Multilevel
from analytic.groups.scales import LOG_REACH, log_half_normal
from analytic.structure import Data


@dataclass(frozen=True, kw_only=True)
class Mixed(Multilevel):
    """y ~ N(Xw + the groups' effects, σ²), with σ half-normal of scale `noise_sd`.

    No prior is scaled by the noise. The other arguments are those of `Multilevel`.
    """

    noise_sd: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.noise_sd is not None:
            self._check(noise_sd="positive")

    def _with_defaults(self, data: Data) -> Self:
        y = data.y - (0 if data.rows.offset is None else data.rows.offset)
        sd = float(typical_size(y[:, None], True)[0])
        noise_sd = self.noise_sd or rounded(sd * np.sqrt(data.row_precision.mean()))[0]
        return replace(self._filled(data, y.mean(), (2.5 * sd, 2.5 * sd, sd)), noise_sd=noise_sd)

    def against_zero(self) -> Self:
        return replace(self, mean=0) if self.mean is None else self

    def _given(self, data: Data) -> "MixedStructure":
        if data.rows.trials is not None:
            data.rows.require_plain()
        return MixedStructure(self, data)


class MixedStructure(GaussianGivenScales):
    """A point is that of `GroupScales`, and then log σ."""

    def __init__(self, model: Mixed, data: Data) -> None:
        self._weights, self._group = model._weight_prior(data), model._group_scales(data)
        self._noise_scale = float(model.noise_sd or np.nan)
        super().__init__(data, self._weights.mean)

    @property
    def supports(self) -> dict[str, Support]:
        return {
            "w": "real",
            **self._group.supports,
            "noise_sd": "positive",
            **self._effect_supports,
        }

    @property
    def axes(self) -> dict[str, Axes]:
        return super().axes | self._group.axes

    def _group_roots(self, parameters: Parameters) -> list[FloatArray]:
        return self._group.roots(parameters)

    def _noise_variance(self, parameters: Parameters) -> FloatArray:
        return parameters["noise_sd"] ** 2

    def log_prior(self, parameters: Parameters) -> FloatArray:
        return (
            self._weights.log_density(parameters["w"])
            + self._group.log_density(parameters)
            + log_half_normal(parameters["noise_sd"], self._noise_scale)
            + self._log_effects_prior(parameters)
        )

    def draw_prior(self, rng: Generator) -> dict[str, FloatArray]:
        noise_sd = np.abs(rng.normal(0, self._noise_scale, 1))
        drawn = {"w": self._weights.draw(rng), **self._group.draw(rng), "noise_sd": noise_sd}
        return drawn | self._draw_effects(drawn, rng)

    def _scales(self, points: FloatArray) -> Scales:
        parameters, log_density = self._group.at(points[:, :-1])
        sd = np.exp(points[:, -1].clip(-LOG_REACH, LOG_REACH))
        precision, unit = self._weights.precision, sd[:, None, None]
        log_density += log_half_normal(sd, self._noise_scale) + points[:, -1]
        log_density += precision.log_determinant / 2 + len(self._origin) * np.log(sd)
        roots = [unit * np.linalg.inv(root) for root in self._group.roots(parameters)]
        return Scales(parameters | {"noise_sd": sd}, log_density, unit * precision.upper, roots, sd)

    @property
    def _sds(self) -> list[int]:
        return [*range(len(self._group.scale)), self._group.size]

    def _starts(self) -> FloatArray:
        """If y is far from its prior mean, any one scale might account for it, as a mode."""
        rows, y, *_ = self.data
        residual = y - rows.X @ self._origin - (0 if rows.offset is None else rows.offset)
        near, far = (np.log(typical_size(residual[:, None], about)[0]) for about in (True, False))
        units = np.log(np.concatenate([*(typical_size(g.Z, False) for g in rows.groups), [1]]))
        scales = near - 1 - units + np.vstack([0 * units, (far - near + 2) * np.eye(len(units))])
        return np.insert(scales, [-1] * (self._group.size + 1 - len(units)), 0, axis=1)
