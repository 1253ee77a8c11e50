"""The route for a spike and a slab under conjugate noise: a sum over every subset of the slopes."""

import zlib
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from analytic.arrays import LOG_2PI, FloatArray, Parameters, Seed, read_only
from analytic.base import NoReferenceError, Posterior, Reference
from analytic.marginal import Marginal, Tabulated
from analytic.mixture import log_inverse_gamma
from analytic.parts.joint import Joint
from analytic.parts.slopes import Spiked
from analytic.quadrature import Grid, integrate
from analytic.routes.collapsed import Collapsed, CollapsedPosterior
from analytic.structure import Axes

MAX_SLOPES = 16
_BLOCK, _LEADERS = 2048, 32
_DEPTH = 45.0  # a subset this far below the best is dropped
_MARGINAL_DRAWS = 200_000


def by_enumeration(joint: Joint) -> Posterior | None:
    if not (problem := Collapsed.of(joint)) or not isinstance(problem.prior, Spiked):
        return None
    if problem.slopes > MAX_SLOPES:
        raise NoReferenceError(f"enumeration takes up to {MAX_SLOPES} slopes, not {problem.slopes}")
    return EnumeratedPosterior(problem, problem.prior.inclusion, problem.prior.sd)


class _Spectra(NamedTuple):
    """For each subset, its columns over their prior sds, as an SVD; and y along its left axes."""

    held: np.ndarray
    squares: FloatArray
    along: FloatArray
    axes: FloatArray

    def take(self, subsets: np.ndarray) -> "_Spectra":
        return _Spectra(*(each[subsets] for each in self))


class EnumeratedPosterior(CollapsedPosterior):
    """Given a subset and the noise it is Gaussian. Quantiles rest on exact draws."""

    def __init__(self, problem: Collapsed, inclusion: float, sd: float) -> None:
        super().__init__(problem)
        self._inclusion, self._sd = inclusion, np.full(self.factor.columns, sd)
        self._origin = np.zeros(self.factor.columns)
        if problem.intercept:
            self._origin[0], self._sd[0] = problem.intercept
        masks = np.arange(2**problem.slopes)
        parts = [
            self._decomposed(part) for part in np.split(masks, range(_BLOCK, len(masks), _BLOCK))
        ]
        spectra = _Spectra(*map(np.concatenate, zip(*parts, strict=True)))
        heights = self._log_joint(spectra, self._best_noise(spectra)[:, None])[:, 0]
        order = np.argsort(-heights)
        self._spectra = spectra.take(order[heights[order] > heights.max() - _DEPTH])
        self._grid = self._noise_grid()
        table = np.column_stack(
            [self._log_joint(self._spectra, t[None, None])[:, 0] for t in self._grid.nodes]
        )
        step = np.ptp(self._grid.nodes[:2]) or 1
        self._log_evidence = float(special.logsumexp(table) + np.log(step))
        self._weights = special.softmax(table)

    def _decomposed(self, masks: np.ndarray) -> _Spectra:
        problem, size = self._problem, self.factor.columns
        held = np.ones((len(masks), size), dtype=bool)
        held[:, problem.first_slope :] = masks[:, None] >> np.arange(problem.slopes) & 1
        square = np.zeros((size + 1, size + 1))
        square[: len(self.factor.triangle)] = self.factor.triangle
        left, singular, axes = np.linalg.svd(square[:, :-1] * self._sd * held[:, None])
        # What rounding leaves of a dropped column is not data.
        singular[np.arange(size) >= held.sum(1)[:, None]] = 0
        along = (square[:, -1] - square[:, :-1] @ self._origin) @ left
        return _Spectra(held, np.pad(singular**2, ((0, 0), (0, 1))), along, axes)

    def _log_joint(self, spectra: _Spectra, t: FloatArray) -> FloatArray:
        """log p(y, subset, log σ²), for t of shape (subsets or 1, nodes)."""
        noise, factor = self._problem.noise, self.factor
        variances = spectra.squares[:, None] + np.exp(t)[..., None]
        misfit = (np.log(variances) + spectra.along[:, None] ** 2 / variances).sum(2)
        misfit += (factor.rows - variances.shape[2]) * t + factor.rows * LOG_2PI
        count = spectra.held[:, self._problem.first_slope :].sum(1, keepdims=True)
        left_out = self._problem.slopes - count
        prior = count * np.log(self._inclusion) + left_out * np.log1p(-self._inclusion)
        if noise.variance is None:
            prior = prior + log_inverse_gamma(t, noise.shape, noise.scale)
        return prior + (factor.log_row_precision - misfit) / 2

    def _best_noise(self, spectra: _Spectra) -> FloatArray:
        """Each subset's most probable log σ², by EM from both ends; the better of the two."""
        noise, rows = self._problem.noise, self.factor.rows
        if noise.variance:
            return np.full(len(spectra.held), np.log(noise.variance))
        squares = spectra.along**2
        variance = (2 * noise.scale + np.column_stack([0 * squares[:, 0], squares.sum(1)])) / (
            2 * noise.shape + rows
        )
        for _ in range(20):
            kept = variance[..., None] / (spectra.squares[:, None] + variance[..., None])
            rss = (kept**2 * squares[:, None] + kept * spectra.squares[:, None]).sum(2)
            variance = (2 * noise.scale + rss) / (2 * noise.shape + rows)
        t = np.log(variance)
        return t[np.arange(len(t)), self._log_joint(spectra, t).argmax(1)]

    def _noise_grid(self) -> Grid:
        """A grid in log σ² that suits the most probable subsets, and a spread of the rest."""
        if known := self._problem.noise.variance:
            return replace(Grid.point(0), nodes=np.log([known]))
        count = len(self._spectra.held)
        some = self._spectra.take(
            np.unique(np.geomspace(1, count, _LEADERS).round().astype(int) - 1)
        )
        return integrate(lambda t: special.logsumexp(self._log_joint(some, t[None]), axis=0))

    @property
    def reference(self) -> Reference:
        rounding = 1e-13 * (1 + abs(self._log_evidence))
        return Reference(self._log_evidence, self._grid.error + rounding, "enumeration")

    @property
    def inclusion_probabilities(self) -> FloatArray:
        """Of each slope."""
        return np.minimum(self._weights.sum(1) @ self._spectra.held, 1)[self._problem.first_slope :]

    def findings(self) -> dict[str, Any]:
        slopes = self.factor.names[self._problem.first_slope :]
        chances = dict(zip(slopes, self.inclusion_probabilities, strict=True))
        return {"inclusion_probabilities": chances}

    def _given(self, subsets: np.ndarray, nodes: np.ndarray) -> tuple[FloatArray, FloatArray]:
        """The weights' mean, and a root of their covariance, for each pair."""
        held, squares, along, axes = self._spectra.take(subsets)
        noise = np.exp(self._grid.nodes[nodes])[:, None]
        to_weights = axes.mT * (self._sd * held)[..., None]
        total = squares[:, :-1] + noise
        mean = to_weights @ (np.sqrt(squares[:, :-1]) * along[:, :-1] / total)[..., None]
        return self._origin + mean[..., 0], to_weights * np.sqrt(noise / total)[:, None]

    @cached_property
    def _moments(self) -> tuple[FloatArray, FloatArray]:
        subsets, nodes = np.nonzero(self._weights > 1e-12 / len(self._weights) ** 0.5)
        weights = self._weights[subsets, nodes] / self._weights[subsets, nodes].sum()
        centre, first, second = self._given(subsets[:1], nodes[:1])[0][0], 0.0, 0.0
        for part in np.array_split(np.arange(len(nodes)), len(nodes) // _BLOCK + 1):
            mean, root = self._given(subsets[part], nodes[part])
            spread = np.dstack([mean - centre, root]) * np.sqrt(weights[part])[:, None, None]
            first += weights[part] @ (mean - centre)
            second += np.tensordot(spread, spread, ([0, 2], [0, 2]))
        return read_only(centre + first), read_only(second - np.outer(first, first))

    @property
    def mean(self) -> FloatArray:
        return self._moments[0]

    @property
    def covariance(self) -> FloatArray:
        return self._moments[1]

    @property
    def _noise_mean(self) -> float:
        return float(self._weights.sum(0) @ np.exp(self._grid.nodes))

    def draw(self, size: int, seed: Seed = None) -> dict[str, FloatArray]:
        rng, parts = np.random.default_rng(seed), []
        pairs = rng.choice(self._weights.size, size, p=self._weights.ravel())
        for part in np.array_split(pairs, size // _BLOCK + 1):
            mean, root = self._given(*np.unravel_index(part, self._weights.shape))
            parts.append(mean + (root @ rng.standard_normal((*mean.shape, 1)))[..., 0])
        return self._problem.with_noise(np.vstack(parts), rng)

    @cached_property
    def _tables(self) -> dict[str, Marginal]:
        drawn = self.draw(_MARGINAL_DRAWS, 0)
        tables: dict[str, Marginal] = {
            k: Tabulated.of_sample(v, effective_size=_MARGINAL_DRAWS) for k, v in drawn.items()
        }
        return tables | {
            "w": replace(tables["w"], mean=self.mean, variance=np.diag(self.covariance))
        }

    def marginals(self) -> dict[str, Marginal]:
        return dict(self._tables)

    @property
    def axes(self) -> dict[str, Axes]:
        return {"opened_w": {"coefficient": list(self.factor.names)}}

    def quantities(self, parameters: Parameters) -> dict[str, FloatArray]:
        first, rest = self._problem.first_slope, super().quantities(parameters)
        information = (self.factor.design[first:] ** 2).sum(0) / self._problem.noise_mode()
        gaps = (np.arange(self.factor.columns) >= first) / np.sqrt(information + self._sd**-2)
        return {"opened_w": opened(rest.pop("w"), gaps), **rest}


def opened(w: FloatArray, gaps: FloatArray) -> FloatArray:
    """Weights with no ties: the slopes move apart at zero, and those on it fill the gap at random.

    Draws follow the posterior only if these follow theirs, and every check is then of a density.
    """
    inside = np.random.default_rng(zlib.crc32(w.tobytes())).uniform(-1, 1, w.shape)
    return w + gaps * np.where(w == 0, inside, np.sign(w))
