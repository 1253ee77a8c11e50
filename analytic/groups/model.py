"""What the models with Gaussian weights and half-normal group sds share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from analytic.arrays import LOG_2PI, FloatArray, prior_mean, rounded, rounded_level, typical_size
from analytic.coding import Coding
from analytic.covariates import Grouping
from analytic.groups.scales import GroupScales
from analytic.integration.posterior import IntegratedModel
from analytic.positive_matrix import MatrixLike, PositiveMatrix, widened
from analytic.structure import Data


@dataclass(frozen=True, eq=False)
class WeightPrior:
    """N(mean, precision⁻¹), in the design's own columns."""

    mean: FloatArray
    precision: PositiveMatrix

    def log_density(self, w: FloatArray) -> FloatArray:
        distance = (self.precision.times_root(w - self.mean) ** 2).sum(-1)
        return (self.precision.log_determinant - len(self.mean) * LOG_2PI - distance) / 2

    def draw(self, rng: Generator) -> FloatArray:
        return self.mean + self.precision.solve_root(rng.standard_normal((1, len(self.mean))))


@dataclass(frozen=True, kw_only=True)
class Multilevel(IntegratedModel):
    """w ~ N(mean, precision⁻¹). If `centred`, the intercept's prior is at the columns' means.

    Each sd of a group term is half-normal with scale `group_sd`: one number, or one for each sd in
    order. A term's correlations are LKJ with shape `correlation`. What is left out is set weakly
    from the data, and `for_data` shows how.
    """

    mean: ArrayLike | None = None
    precision: MatrixLike | None = None
    centred: bool = False
    group_sd: ArrayLike | None = None
    correlation: float = 2.0

    def __post_init__(self) -> None:
        kinds: Any = {"mean": "array", "precision": "matrix", "group_sd": "array"}
        given = {name: kind for name, kind in kinds.items() if getattr(self, name) is not None}
        self._check(correlation="positive", **given)
        if self.group_sd is not None and not (np.asarray(self.group_sd) > 0).all():
            raise ValueError("group_sd must be positive")
        if not isinstance(self.centred, bool):
            raise ValueError(f"centred must be True or False, not {self.centred!r}")

    def _filled(self, data: Data, level: float, widths: tuple[float, float, float]) -> Self:
        """`widths` are the default sds of the intercept, of a slope and of a group's effect, on the
        predictor's scale. `level` is the intercept's mean.
        """
        found: dict[str, Any] = {}
        X, intercept = data.rows.X, data.has_intercept
        if self.precision is None:
            coding, mean = data.rows.coding or Coding.numeric(X.shape[1]), np.zeros(X.shape[1])
            sd = widths[1] / coding.pooled(coding.moments(X)).typical_size(intercept)
            if intercept:
                sd[0], mean[0] = (
                    widths[0],
                    rounded_level(level, widths[0]),
                )
            else:  # the slopes have to make up the level
                sd *= np.hypot(level, max(widths[:2])) / widths[1]
            centred = intercept and len(sd) > 1
            found = {"precision": coding.precision(sd**-2, centred=centred), "centred": centred}
        if self.mean is None:
            found["mean"] = mean if self.precision is None and mean.any() else 0.0
        if self.group_sd is None and data.rows.groups:
            reaches = [_reach(group, data.rows.groups) for group in data.rows.groups]
            found["group_sd"] = rounded(widths[2] * np.concatenate(reaches))
        return replace(self, **found)

    def _weight_prior(self, data: Data) -> WeightPrior:
        size = len(data.names)
        mean = prior_mean(np.asarray(self.mean), size, 1)[:, 0].copy()
        root = PositiveMatrix.of("precision", np.asarray(self.precision), size).upper.copy()
        if self.centred:
            if not data.has_intercept:
                raise ValueError("centred needs an intercept: a first column of ones")
            centres = data.rows.X[:, 1:].mean(0)
            root[0, 1:] += root[0, 0] * centres
            mean[0] -= centres @ mean[1:]
        return WeightPrior(mean, PositiveMatrix(root))

    def _group_scales(self, data: Data) -> GroupScales:
        return GroupScales(data.rows.groups, self.group_sd, self.correlation)

    def rescaled(self, factor: float) -> Self | None:
        """The groups' sds are scaled with the weights'. Defaults need `for_data` first."""
        if self.precision is None:
            return None
        group_sd = None if self.group_sd is None else np.multiply(self.group_sd, factor)
        return replace(self, precision=widened(self.precision, factor), group_sd=group_sd)

    @property
    def states_slopes(self) -> bool:
        return self.precision is not None or bool(np.any(self.mean or 0))

    def restricted(self, columns: Sequence[int]) -> Self:
        """Their marginal prior."""
        kept: dict[str, Any] = {}
        for name in ("mean", "precision"):
            if (value := np.asarray(getattr(self, name))).ndim == 1:
                kept[name] = value[list(columns)]
            elif value.ndim == 2:
                rest = np.delete(np.arange(len(value)), columns).tolist()
                across = value[np.ix_(rest, columns)]
                through = across.T @ np.linalg.solve(value[np.ix_(rest, rest)], across)
                kept[name] = value[np.ix_(columns, columns)] - through
        return replace(self, **kept)


def _reach(group: Grouping, groups: Sequence[Grouping]) -> FloatArray:
    """Each effect's size, if it moves the predictor by 1. An intercept must offset the slopes.

    Terms that group the rows alike count as one, since (1|g) + (0 + x|g) is (x||g).
    """
    codes = group.as_met().codes
    kin = np.hstack([each.Z for each in groups if np.array_equal(each.as_met().codes, codes)])
    ones = (kin == 1).all(0)
    offsets = (kin.mean(0) / typical_size(kin, True))[~ones]
    reach = 1 / typical_size(group.Z, bool(ones.any()))
    return np.where((group.Z == 1).all(0), np.linalg.norm([1, *offsets]), reach)
