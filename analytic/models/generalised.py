"""Logistic, probit and Poisson regression, with or without group terms."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.random import Generator
from scipy import linalg, special

from analytic.arrays import FloatArray, Parameters, stratified_normal
from analytic.base import Axes, NoReferenceError, Support
from analytic.counts import Binomial, Counts, Family, Logit, Poisson, Probit
from analytic.covariates import Covariates
from analytic.ensemble import averaged
from analytic.factor import upper_root
from analytic.groups.effects import Grouped
from analytic.groups.intercepts import Intercepts
from analytic.groups.model import Multilevel
from analytic.integration.integrable import Outer
from analytic.integration.peak import Peak, climb
from analytic.integration.rule import Integrand, in_blocks, require_affordable
from analytic.likelihood import Likelihood
from analytic.structure import Data, Forecast, Forecaster, Sample

_NODES = (5, 7, 9, 13, 19, 27, 39, 55, 79, 121, 181)  # for each group's integral
_RULE_ERROR = 1e-4  # in the log evidence
_NEWTON_STEPS = 200


@dataclass(frozen=True, kw_only=True)
class Generalised(Multilevel):
    """Counts whose linear predictor is Xw, plus any offset and the groups' effects."""

    family: ClassVar[Family]
    widths: ClassVar[tuple[float, float, float]]
    discrete: ClassVar[bool] = True
    evidence_of: ClassVar[str] = "the counts y given X, under a proper prior"

    def _with_defaults(self, data: Data) -> Self:
        """They never look at y."""
        offset = data.rows.offset
        return self._filled(data, 0.0 if offset is None else -offset.mean(), self.widths)

    def _given(self, data: Data) -> "GeneralisedStructure":
        if (data.row_precision != 1).any():
            raise ValueError(
                "weights scale Gaussian noise; counts take trials or an offset instead"
            )
        check_counts(self.family, data.y, data.rows.trials)
        return GeneralisedStructure(self, data)


@dataclass(frozen=True, kw_only=True)
class LogisticRegression(Generalised):
    """y ~ Binomial(trials, logistic(predictor)), with one trial by default. See `Multilevel`."""

    family = Logit()
    widths = (2.5, 2.5, 1.0)


@dataclass(frozen=True, kw_only=True)
class ProbitRegression(Generalised):
    """y ~ Binomial(trials, Φ(predictor)), with one trial by default. See `Multilevel`."""

    family = Probit()
    widths = (1.5, 1.5, 0.6)


@dataclass(frozen=True, kw_only=True)
class PoissonRegression(Generalised):
    """y ~ Poisson(exp(predictor)). See `Multilevel`."""

    family = Poisson()
    widths = (5.0, 1.0, 1.0)


def check_counts(family: Family, y: FloatArray, trials: FloatArray | None) -> None:
    """Rows are counted from 1, as a user would count them."""

    def require(holds: np.ndarray, rule: str, values: FloatArray) -> None:
        if not holds.all():
            row = int(holds.argmin())
            raise ValueError(f"{rule}, but row {row + 1} of the data has {values[row]:g}")

    binomial = isinstance(family, Binomial)
    if trials is not None:
        if not binomial:
            raise ValueError(
                "a Poisson model has no trials; give the log of an exposure as an offset"
            )
        require((trials >= 0) & (trials % 1 == 0), "trials must be whole numbers from 0 up", trials)
    elif binomial:
        require((y == 0) | (y == 1), "without trials, the response must be 0 or 1", y)
    require(y >= 0, "a count cannot be negative", y)
    require(y % 1 == 0, "a count must be a whole number", y)
    if trials is not None:
        require(y <= trials, "the successes cannot exceed the trials", y)


class _Cells(NamedTuple):
    """Rows that share a predictor, pooled. `constant` is that of the rows as they were."""

    rows: Covariates
    y: FloatArray
    trials: FloatArray
    constant: float

    @classmethod
    def of(cls, data: Data, family: Family) -> "_Cells":
        rows, y, trials = data.rows, data.y, _trials(data.rows)
        offset = [] if rows.offset is None else [rows.offset]
        keys = np.column_stack([*(group.codes for group in rows.groups), rows.X, *offset])
        _, first, cell = np.unique(keys, return_index=True, return_inverse=True, axis=0)
        totals = (np.bincount(cell.ravel(), counts) for counts in (y, trials))
        return cls(rows[first], next(totals), next(totals), float(family.constant(y, trials).sum()))


class GeneralisedStructure(Grouped):
    """A point is the log of the groups' sd, if there are groups, and then w."""

    def __init__(self, model: Generalised, data: Data) -> None:
        super().__init__(data, has_noise=False)
        self._weights, self._group = model._weight_prior(data), model._group_scales(data)
        self._family = model.family

    @property
    def supports(self) -> dict[str, Support]:
        return {"w": "real", **self._group.supports, **self._effect_supports}

    @property
    def axes(self) -> dict[str, Axes]:
        return super().axes | self._group.axes

    def _group_roots(self, parameters: Parameters) -> list[FloatArray]:
        return self._group.roots(parameters)

    def _likelihood(
        self, parameters: Parameters, rows: Covariates, row_precision: FloatArray
    ) -> Likelihood:
        return Counts(self._predictor(parameters, rows), self._family, _trials(rows))

    def forecaster(self, sample: Sample) -> Forecaster:
        """New groups share one standard normal in each draw, so like rows are predicted alike."""
        draws = sample.draws
        effects, covariances = self._all_effects(draws), self._all_covariances(draws)
        normal = stratified_normal((len(effects), 1), np.random.default_rng(0))

        def forecast(rows: Covariates, row_precision: FloatArray) -> Forecast:
            known, new = self._known_and_new(rows)
            eta = self._predictor(draws, replace(rows, groups=()))[..., 0] + (known @ effects.T).T
            spread = np.sqrt((covariances @ new.T).clip(0))
            counts = Counts((eta + spread * normal)[..., None], self._family, _trials(rows))
            noise, weight, marginal = averaged(counts, sample.size)
            if isinstance(self._family, Poisson) and (fresh := new.any(1)).any():
                # A log-normal's moments lie in a tail that draws of the effects do not reach.
                mean, square = (
                    self._family.moments(k * (eta + k * spread**2 / 2), _trials(rows))[0].mean(0)
                    for k in (1, 2)
                )
                weight = np.where(fresh, np.maximum(square - mean**2, weight), weight)
                noise = np.where(fresh, mean, noise)
                if sample.nodes:
                    noise[fresh] = self._mean_of_new_groups(rows[fresh], *sample.nodes())
                marginal = replace(marginal, mean=noise, variance=noise + weight)
            return Forecast(noise, weight, marginal)

        return forecast

    def _mean_of_new_groups(
        self, rows: Covariates, nodes: Parameters, weights: FloatArray
    ) -> FloatArray:
        """Of Poisson counts with one random intercept. The tail of its sd matters too."""
        log_weights = np.log(weights.clip(1e-300)) + nodes["group_sd"][:, 0] ** 2 / 2
        log_weights[weights == 0] = -np.inf
        X, places = np.unique(rows.X, return_inverse=True, axis=0)
        log_means = np.array([special.logsumexp(nodes["w"] @ x + log_weights) for x in X])
        eta = log_means[places.ravel()] + (0 if rows.offset is None else rows.offset)
        return self._family.moments(eta, _trials(rows))[0]

    def log_prior(self, parameters: Parameters) -> FloatArray:
        scales = self._group.log_density(parameters) + self._log_effects_prior(parameters)
        return self._weights.log_density(parameters["w"]) + scales

    def draw_prior(self, rng: Generator) -> dict[str, FloatArray]:
        drawn = {"w": self._weights.draw(rng), **self._group.draw(rng)}
        return drawn | self._draw_effects(drawn, rng)

    @cached_property
    def _cells(self) -> _Cells:
        return _Cells.of(self.data, self._family)

    @cached_property
    def _intercepts(self) -> Intercepts:
        return Intercepts(
            self._family, self._cells.y, self._cells.trials, self._cells.rows.groups[0]
        )

    def _eta(self, w: FloatArray) -> FloatArray:
        rows = self._cells.rows
        return rows.X @ w.T + (0 if rows.offset is None else rows.offset[:, None])

    def _log_ungrouped(self, w: FloatArray) -> FloatArray:
        _, y, trials, constant = self._cells
        kernel = self._family.kernel(self._eta(w), y[:, None], trials[:, None])
        return kernel.sum(0) + constant + self._weights.log_density(w)

    def _log_grouped(self, points: FloatArray, nodes: int) -> FloatArray:
        (scales, log_prior), w = self._group.at(points[:, :1]), points[:, 1:]
        fit = self._intercepts.log_integral(self._eta(w), scales["group_sd"][:, 0], nodes)
        return fit + self._cells.constant + log_prior + self._weights.log_density(w)

    def _ungrouped_peak(self) -> Peak:
        """The one mode, by Newton's method as reweighted least squares."""
        (rows, y, trials, _), prior = self._cells, self._weights
        X, root, eta = rows.X, prior.precision.upper, self._family.guess(y, trials)
        w, height = None, -np.inf
        for _ in range(_NEWTON_STEPS):
            slope, curvature = self._family.derivatives(eta, y, trials)
            upper = upper_root(root, X * np.sqrt(-curvature)[:, None])
            start = prior.mean if w is None else w
            pull = slope - curvature * (eta - self._eta(start[None])[:, 0])
            gradient = pull @ X - root.T @ (root @ (start - prior.mean))
            tried = start + np.outer(
                4.0 ** -np.arange(8), linalg.cho_solve((upper, False), gradient)
            )
            heights = self._log_ungrouped(tried)
            if w is not None and not heights.max() > height + 1e-6:
                break
            w, height = tried[heights.argmax()], heights.max()
            eta = self._eta(w[None])[:, 0]
        return Peak(start, linalg.solve_triangular(upper, np.eye(len(upper))), float(height))

    def integrand(self) -> Integrand:
        groups = self.data.rows.groups
        if len(groups) > 1 or any(group.width > 1 or (group.Z != 1).any() for group in groups):
            raise NoReferenceError(
                "for counts, only a single random intercept can be integrated to a stated error"
            )
        rows, size = self._cells.rows.X.shape
        cost = rows * self._family.nanoseconds
        if not self.groups:
            cost += rows * size / 10
            require_affordable(cost, 0)
            in_cache = in_blocks(self._log_ungrouped, 8 * cost)
            return Integrand(in_cache, [self._ungrouped_peak()], cost)

        def rule(nodes: int) -> tuple[partial[FloatArray], float]:
            return partial(self._log_grouped, nodes=nodes), (nodes + 6) * (
                cost + 3 * rows + 10 * levels
            )

        levels = self._intercepts.levels
        require_affordable(rule(_NODES[2])[1], size + 1)
        w, root, _ = self._ungrouped_peak()
        start = np.r_[np.log(min(1, self._group.scale[0])), w], linalg.block_diag(0.3, root)
        peak = climb(in_blocks(*rule(_NODES[1])), *start)
        # The rule is worst where the sd is large.
        along = peak.root @ peak.root[0] / np.linalg.norm(peak.root[0])
        probes = peak.centre + np.outer([0, 1.0], along)
        for nodes, more in pairwise(_NODES):
            if np.abs(rule(nodes)[0](probes) - rule(more)[0](probes)).max() < _RULE_ERROR:
                break
        return Integrand(rule(nodes)[0], [peak], rule(nodes)[1], [0], rule(more + more // 2)[0])

    def outer(self, points: FloatArray, rng: Generator) -> Outer:
        scales, w = np.hsplit(points, [self._group.size])
        return Outer({"w": w, **self._group.at(scales)[0]})

    def complete(self, points: FloatArray, rng: Generator) -> dict[str, FloatArray]:
        drawn = self.outer(points, rng).parameters
        if self.groups:
            drawn["u"] = self._intercepts.draw(
                self._eta(drawn["w"]), drawn["group_sd"][:, 0], rng
            ).T
        return drawn


def _trials(rows: Covariates) -> FloatArray:
    return np.ones(len(rows)) if rows.trials is None else rows.trials
