"""Half-normal sds and LKJ correlations for the groups' effects."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy import special

from analytic.arrays import LOG_2PI, FloatArray, Parameters
from analytic.covariates import Grouping
from analytic.structure import Axes, Component

LOG_REACH = 150.0
"""The log of a scale is followed this far. Its density has by then fallen by exp(−75) or more."""


def log_half_normal(value: FloatArray, scale: ArrayLike) -> FloatArray:
    width = np.asarray(scale, dtype=float)
    return np.log(2 / width) - (LOG_2PI + (value / width) ** 2) / 2


class GroupScales(Component):
    """`group_sd` and `correlation`, each a vector over the terms in order.

    Integration moves in the logs of the sds, then the inverse tanh of partial correlations. Under
    LKJ these are independent, each a symmetric beta (Lewandowski, Kurowicka and Joe 2009, 2.4).
    """

    def __init__(
        self, groups: Sequence[Grouping] = (), scale: ArrayLike | None = None, shape: float = 1.0
    ) -> None:
        self._groups, self._shape = groups, shape
        count, given = sum(group.width for group in groups), np.asarray(scale, float)
        if groups and given.shape not in ((), (count,)):
            raise ValueError(
                f"group_sd has {given.size} entries, but the group terms have {count} sd(s)"
            )
        self.scale = np.broadcast_to(given, count) if groups else np.empty(0)
        self._pairs = [np.tril_indices(g.width if g.correlated else 1, -1) for g in groups]
        betas = [
            shape + (g.width - 2 - j) / 2 for g, (_, j) in zip(groups, self._pairs, strict=True)
        ]
        self._beta = b = np.concatenate([np.empty(0), *betas])
        self._log_constant = float((special.betaln(b, b) + (2 * b - 1) * np.log(2)).sum())
        self.size, self.axes = count + len(b), self._labelled()
        self.supports = {name: "positive" if name == "group_sd" else "real" for name in self.axes}

    def _labelled(self) -> dict[str, Axes]:
        labels = {
            "group_sd": [f"{g.name}: {column}" for g in self._groups for column in g.columns],
            "correlation": [
                f"{g.name}: {g.columns[j]}, {g.columns[i]}"
                for g, pairs in zip(self._groups, self._pairs, strict=True)
                for i, j in zip(*pairs, strict=True)
            ],
        }
        return {name: {f"{name}_of": each} for name, each in labels.items() if each}

    def _triangles(self, values: FloatArray) -> list[FloatArray]:
        """Each term's share of a vector like `correlation`, below the diagonal of a matrix."""
        ends, matrices = pairwise(np.cumsum([0, *(len(i) for i, _ in self._pairs)])), []
        for group, pairs, (start, stop) in zip(self._groups, self._pairs, ends, strict=True):
            matrices.append(np.zeros((len(values), group.width, group.width)))
            matrices[-1][:, *pairs] = values[:, start:stop]
        return matrices

    def _named(self, sd: FloatArray, partial: FloatArray) -> dict[str, FloatArray]:
        entries = [np.empty((len(sd), 0))]
        for z, pairs in zip(self._triangles(partial), self._pairs, strict=True):
            left = np.sqrt(np.cumprod(np.roll(1 - z**2, 1, axis=2), axis=2))
            lower = (z + np.eye(z.shape[1])) * left
            entries.append((lower @ lower.mT)[:, *pairs])
        both = {"group_sd": sd, "correlation": np.hstack(entries)}
        return {name: values for name, values in both.items() if values.shape[1]}

    def at(self, points: FloatArray) -> tuple[dict[str, FloatArray], FloatArray]:
        """The parameters, and the log prior density of the points."""
        log_sd, angle = np.hsplit(points, [len(self.scale)])
        sd = np.exp(log_sd.clip(-LOG_REACH, LOG_REACH))
        log_sech = np.log(2) - np.logaddexp(angle, -angle)
        log_prior = (log_half_normal(sd, self.scale) + log_sd).sum(1) + 2 * log_sech @ self._beta
        return self._named(sd, np.tanh(angle)), log_prior - self._log_constant

    def draw_prior(self, count: int, drawn: Parameters, rng: Generator) -> dict[str, FloatArray]:
        sd, b = np.abs(rng.normal(0, self.scale, (count, len(self.scale)))), self._beta
        return self._named(sd, 2 * rng.beta(b, b, (count, len(b))) - 1)

    def _spectra(self, parameters: Parameters) -> list[tuple[FloatArray, FloatArray]]:
        none = np.empty((len(parameters["group_sd"]), 0))
        lower = self._triangles(parameters["correlation"] if len(self._beta) else none)
        return [np.linalg.eigh(matrix + np.eye(matrix.shape[1])) for matrix in lower]

    def roots(self, parameters: Parameters) -> list[FloatArray]:
        """Of each term's covariance. An eigenvalue below rounding is taken at that size."""
        if not self._groups:
            return []
        sds = np.hsplit(parameters["group_sd"], np.cumsum([g.width for g in self._groups[:-1]]))
        return [
            sd[:, :, None] * vectors * np.sqrt(values.clip(1e-15))[:, None]
            for sd, (values, vectors) in zip(sds, self._spectra(parameters), strict=True)
        ]

    def log_prior(self, parameters: Parameters) -> FloatArray:
        if not self._groups:
            return np.zeros(1)
        total = log_half_normal(parameters["group_sd"], self.scale).sum(1) - self._log_constant
        for values, _ in self._spectra(parameters):
            log_determinant = np.log(values.clip(1e-300)).sum(1)
            total += np.where(values[:, 0] > 0, (self._shape - 1) * log_determinant, -np.inf)
        return total
