"""The base of the regressions that take any prior on their slopes, and any group terms."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from analytic.arrays import FloatArray, prior_mean, rounded, rounded_level, typical_size
from analytic.coding import Coding
from analytic.covariates import Grouping
from analytic.groups.effects import GroupEffects
from analytic.groups.scales import GroupScales
from analytic.models.composed import ComposedModel
from analytic.models.shrinkage import Shrinkage
from analytic.parts.family import Family
from analytic.parts.joint import Joint
from analytic.parts.weights import WeightPrior
from analytic.positive_matrix import MatrixLike, PositiveMatrix, widened
from analytic.structure import Data

Widths = tuple[float, float, float]
"""The default sds of the intercept, of a slope and of a group's effect, on the scale of η."""


@dataclass(frozen=True, kw_only=True)
class Regression(ComposedModel):
    """A likelihood about the linear predictor η = Xw + any offset + the groups' effects.

    A subclass names its `family`. Priors that are left out are set weakly from the data, and
    `for_data` shows how.

    Parameters
    ----------
    mean, precision
        w ~ N(mean, precision⁻¹). `precision` is a scalar, a diagonal or a matrix.
    centred
        Whether the intercept's prior is for the predictor at the columns' means.
    slopes
        Another prior for the slopes, such as ``QNorm(q=1, sd=0.5)``. `mean` and `precision` then
        describe the intercept alone.
    group_sd
        The scale of the half-normal prior on each sd of a group term: one for all, or one for each.
    correlation
        The shape of the LKJ prior on each group term's correlations.
    """

    mean: ArrayLike | None = None
    precision: MatrixLike | None = None
    centred: bool = False
    slopes: Shrinkage | None = field(default=None, metadata={"part": True})
    group_sd: ArrayLike | None = None
    correlation: float = 2.0

    ratio: ClassVar[str | None] = None
    """What the exponential of a slope is called, if that means anything."""
    _widths: ClassVar[Widths] = (2.5, 2.5, 1.0)
    _own: ClassVar[dict[str, Any]] = {}
    """The default priors of the family's own unknowns, each of which may be fixed or a pair."""

    def __post_init__(self) -> None:
        self._check(mean="array", precision="matrix", group_sd="array", correlation="positive")
        pairs: Any = dict.fromkeys(self._own, "pair")
        self._check(**pairs)
        if self.group_sd is not None and not (np.asarray(self.group_sd) > 0).all():
            raise ValueError("group_sd must be positive")
        if not isinstance(self.centred, bool):
            raise ValueError(f"centred must be True or False, not {self.centred!r}")
        if self.slopes is None:
            return
        is_own = callable(self.slopes) or hasattr(self.slopes, "logp")
        if not (is_own or isinstance(self.slopes, Shrinkage)):
            raise ValueError(
                f"slopes must be a prior such as QNorm(q=1, sd=1), not {self.slopes!r}"
            )
        if not is_own and (
            stated := [f.name for f in fields(Shrinkage) if getattr(self.slopes, f.name)]
        ):
            raise ValueError(f"a prior for slopes= says nothing of the rest, so drop {stated[0]}")
        if np.asarray(self.mean).ndim or np.asarray(self.precision).ndim:
            raise ValueError(
                "with slopes=, mean and precision are the intercept's: one number each"
            )

    @property
    @abstractmethod
    def family(self) -> Family:
        """Its likelihood, with the prior of that likelihood's own unknowns."""

    @property
    def discrete(self) -> bool:
        return self.family.discrete

    @property
    def takes_labels(self) -> bool:
        return self.family.takes_labels

    @property
    def states_slopes(self) -> bool:
        return bool(self.slopes or self.precision is not None or np.any(self.mean or 0))

    @property
    def states_groups(self) -> bool:
        return self.group_sd is not None

    def _family_for(self, data: Data) -> Family:
        return self.family

    def _joint(self, data: Data) -> Joint:
        groups, family = data.rows.groups, self._family_for(data)
        effects = GroupEffects(groups, GroupScales(groups, self.group_sd, self.correlation))
        return Joint(data, family, self._weights(data, family), effects)

    def _weights(self, data: Data, family: Family) -> WeightPrior:
        size = len(data.names)
        k = int(data.has_intercept) if self.slopes else size  # those with the Gaussian prior
        mean, root = np.zeros(size), np.zeros((k, size))
        if k:
            mean[:k] = prior_mean(np.asarray(self.mean), k, 1)[:, 0]
            root[:, :k] = PositiveMatrix.of("precision", np.asarray(self.precision), k).upper
        if self.centred and not family.has_level:
            if not data.has_intercept:
                raise ValueError("centred needs an intercept: a first column of ones")
            centres = data.rows.X[:, 1:].mean(0)
            root[0, 1:] += root[0, 0] * centres
            mean[0] -= centres @ mean[1:]
        if not self.slopes or size == k:
            return WeightPrior(data, family, mean, root, None)
        if not isinstance(self.slopes, Shrinkage):
            raise ValueError(
                "a prior of your own needs PyMC, which analytic does not load: write "
                "slopes=validation.own_slopes(prior)"
            )
        terms = [term.name for term in data.rows.terms] or data.names
        slopes = self.slopes.for_terms(terms[k:]).on_slopes(size - k)
        return WeightPrior(data, family, mean, root, slopes)

    def _with_defaults(self, data: Data) -> Self:
        self.family.check(data)
        return self._filled(data, self._level(data) - data.rows.shift.mean(), self._widths)

    def _level(self, data: Data) -> float:
        """Where η is expected. It looks at y only if y has units."""
        return 0.0

    def _filled(self, data: Data, level: float, widths: Widths) -> Self:
        """`level` is the default mean of the intercept."""
        found = {name: value for name, value in self._own.items() if getattr(self, name) is None}
        found["mean"] = 0.0
        if self.precision is None:
            found |= self._default_weights(data, level, widths)
        if self.mean is not None:
            del found["mean"]
        if self.group_sd is None and data.rows.groups:
            reaches = [_reach(group, data.rows.groups) for group in data.rows.groups]
            found["group_sd"] = rounded(widths[2] * np.concatenate(reaches))
        return replace(self, **found)

    def _default_weights(self, data: Data, level: float, widths: Widths) -> dict[str, Any]:
        X, intercept = data.rows.X, data.has_intercept
        mean, centred = np.zeros(X.shape[1]), intercept and X.shape[1] > 1
        mean[0] = rounded_level(level, widths[0]) if intercept else 0
        if self.slopes:
            alone = {"mean": mean[0], "precision": rounded(widths[0] ** -2)[0], "centred": centred}
            return alone if intercept else {}
        coding = data.rows.coding or Coding.numeric(X.shape[1])
        sd = widths[1] / coding.pooled(coding.moments(X)).typical_size(intercept)
        if intercept:
            sd[0] = widths[0]
        else:  # the slopes have to make up the level
            sd *= np.hypot(level, max(widths[:2])) / widths[1]
        precision = coding.precision(sd**-2, centred=centred)
        return {"mean": mean if mean.any() else 0.0, "precision": precision, "centred": centred}

    def rescaled(self, factor: float) -> Self | None:
        """The groups' sds are scaled with the weights'. Defaults need `for_data` first."""
        if self.precision is None and self.slopes is None and self.group_sd is None:
            return None
        return replace(
            self,
            precision=None if self.precision is None else widened(self.precision, factor),
            slopes=self.slopes.rescaled(factor) if self.slopes else None,
            group_sd=None if self.group_sd is None else np.multiply(self.group_sd, factor),
        )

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
