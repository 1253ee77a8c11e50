"""The default Bayes factors of Rouder, Morey, Speckman and Province (2012)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy import special

from analytic.arrays import LOG_2PI, FloatArray, Parameters
from analytic.base import Axes, Posterior, Support
from analytic.conjugate import ClosedFormPosterior
from analytic.covariates import INTERCEPT, Term
from analytic.factor import Factor, upper_root
from analytic.groups.gaussian import GaussianGivenScales, Scales
from analytic.groups.scales import LOG_REACH
from analytic.integration.posterior import IntegratedModel, IntegratedPosterior
from analytic.mixture import Conditionals, log_inverse_gamma
from analytic.models.g_prior import GFamily, GPrior
from analytic.spectrum import Spectrum
from analytic.structure import Data


@dataclass(frozen=True, kw_only=True)
class JZS(IntegratedModel):
    """Each term's coefficients are N(0, g σ² I) in an orthonormal basis, and g ~ InvGamma(½, r²/2).

    A fixed factor, and each interaction of such, has a g with `r_fixed`; a group term has one with
    `r_random`; all numeric predictors share one with `r_continuous`. The intercept and σ² have the
    density 1/σ². `r_intercept` puts a g on the intercept instead: the one-sample t-test,
    whose null is a design of zeros.
    """

    r_fixed: float = 0.5
    r_random: float = 1.0
    r_continuous: float = 2**0.5 / 4
    r_intercept: float | None = None

    proper: ClassVar[bool] = False
    sum_coded: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self._check(r_fixed="positive", r_random="positive", r_continuous="positive")
        if self.r_intercept is not None:
            self._check(r_intercept="positive")

    @property
    def evidence_of(self) -> str:  # type: ignore[override]
        if self.r_intercept is None:
            return GFamily.evidence_of
        return "y given X, under the improper density 1/σ² on σ² alone"

    def rescaled(self, factor: float) -> Self:
        return replace(self, **{name: r * factor for name, r in vars(self).items() if r})

    def against_zero(self) -> Self:
        return replace(self, r_intercept=self.r_intercept or 0.5**0.5)

    def _is_null(self, data: Data) -> bool:
        return self.r_intercept is not None and not data.rows.X.any()

    def _given(self, data: Data) -> "JZSStructure":
        replace(data.rows, groups=()).require_plain()
        if not (data.has_intercept or self._is_null(data)):
            raise ValueError("JZS needs an intercept: a first column of ones")
        if (data.row_precision != 1).any():
            raise ValueError("JZS takes no weights")
        if self.r_intercept and (len(data.names) > 1 or data.rows.groups):
            raise ValueError("r_intercept is for the one-sample t-test, whose formula is y ~ 1")
        return JZSStructure(self, data)

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        row_precision: ArrayLike | None = None,
        *,
        names: Sequence[str] | None = None,
    ) -> Posterior:
        structure = self._given(Data.of(X, y, row_precision, names))
        if self._is_null(structure.data) and structure.data.y.any():
            return ClosedFormPosterior(Spectrum.of(structure.factor, 0, 1), _noise_alone)
        if "g" not in structure.supports:
            return GPrior(g=1).fit_factor(structure.factor)
        if not np.ptp(np.append(structure.data.y, [0] * bool(self.r_intercept))):
            raise ValueError("JZS has no proper posterior when y is constant")
        return JZSPosterior(structure)


def _noise_alone(spectrum: Spectrum, t: FloatArray) -> Conditionals:
    """y ~ N(0, σ²), with the density 1/σ²."""
    rows, squares = spectrum.factor.rows, spectrum.misfit(ones := np.ones_like(t))
    log_evidence = special.gammaln(rows / 2) - rows / 2 * np.log(np.pi * squares)
    return Conditionals(log_evidence, ones, squares / rows, rows)


class _Block(NamedTuple):
    """Columns that share a g, and a root of their prior precision when g σ² is 1."""

    label: str
    columns: np.ndarray
    root: FloatArray
    r: float


def _factor_blocks(terms: Sequence[Term], r: float) -> list[_Block]:
    """In sum coding, the squares of a factor's effects add up to βᵀ(I + 11ᵀ)β."""
    found = []
    for term in dict.fromkeys(terms):
        if term.levels and not term.sum_coded:
            raise ValueError(f"JZS needs {term.name} coded to sum to zero: use design.sum_coded()")
        if not term.numeric:
            roots = [upper_root(np.eye(k - 1), np.ones((1, k - 1))) for k in reversed(term.levels)]
            columns = np.flatnonzero([other == term for other in terms])
            root: np.ndarray = np.eye(1)
            for each in roots:
                root = np.kron(root, each)
            found.append(_Block(term.name, columns, root, r))
    return found


class JZSStructure(GaussianGivenScales):
    """A point is the log of each g: the weights' blocks, and then each group term's."""

    def __init__(self, model: JZS, data: Data) -> None:
        self.flat = int(model.r_intercept is None)
        super().__init__(data, np.zeros(len(data.names)), self.flat)
        terms = data.rows.terms or [Term.plain(name) for name in (INTERCEPT, *data.names[1:])]
        terms = [Term(INTERCEPT), *terms[1:]]
        intercept, *self._fixed = _factor_blocks(terms, model.r_fixed)
        if model.r_intercept:
            self._fixed.append(intercept._replace(r=model.r_intercept))
        if len(numeric := np.flatnonzero([term.numeric for term in terms])):
            factor = Factor.of(
                data.rows.X[:, [0, *numeric]], data.y, names=[data.names[j] for j in (0, *numeric)]
            )
            factor.require_full_rank("JZS")
            root = factor.design[1:, 1:] / np.sqrt(factor.rows)
            self._fixed.append(_Block("numeric predictors", numeric, root, model.r_continuous))
        self._random = [_factor_blocks(group.terms, model.r_random) for group in data.rows.groups]
        labels = [block.label for block in self._fixed]
        ranks = [len(block.columns) for block in self._fixed]
        for group, blocks in zip(data.rows.groups, self._random, strict=True):
            if any(term.numeric for term in group.terms):
                raise ValueError("JZS has no random slopes for numeric predictors; Mixed has")
            labels += [group.name + f":{b.label}" * (b.label != INTERCEPT) for b in blocks]
            ranks += [(len(group.levels) - 1) * len(block.columns) for block in blocks]
        self._labels, self._ranks = labels, np.array(ranks)
        self._r = np.array([b.r for blocks in (self._fixed, *self._random) for b in blocks])

    @property
    def supports(self) -> dict[str, Support]:
        g: dict[str, Support] = {"g": "positive"} if self._labels else {}
        return {"w": "real", "noise_variance": "positive", **g, **self._effect_supports}

    @property
    def axes(self) -> dict[str, Axes]:
        return super().axes | {"g": {"g_of": self._labels}}

    @property
    def moments_below(self) -> dict[str, ArrayLike]:
        return {"g": (self._ranks + 1) / 2, "noise_variance": self._df / 2}

    def _roots(self, g: FloatArray) -> list[FloatArray]:
        """Of the precisions of the weights, then of each group term, when σ² is 1."""
        sizes = [len(self._origin), *(group.width for group in self.groups.values())]
        roots, each = [np.zeros((len(g), size, size)) for size in sizes], iter(g.T)
        for root, blocks in zip(roots, (self._fixed, *self._random), strict=True):
            for block in blocks:
                root[:, *np.ix_(block.columns, block.columns)] = (
                    block.root / np.sqrt(next(each))[:, None, None]
                )
        return roots

    def _log_weight_determinant(self, root: FloatArray) -> FloatArray:
        return np.log(np.diagonal(root, axis1=1, axis2=2)[:, self.flat :]).sum(1)

    def _g(self, parameters: Parameters) -> FloatArray:
        return parameters["g"] if self._labels else np.empty((len(parameters["w"]), 0))

    def _group_roots(self, parameters: Parameters) -> list[FloatArray]:
        sd = np.sqrt(parameters["noise_variance"])[:, None, None]
        return [sd * np.linalg.inv(root) for root in self._roots(self._g(parameters))[1:]]

    def _log_prior_of_logs(self, log_g: FloatArray) -> FloatArray:
        return log_inverse_gamma(log_g, 0.5, self._r**2 / 2).sum(1)

    def log_prior(self, parameters: Parameters) -> FloatArray:
        g, variance = self._g(parameters), parameters["noise_variance"]
        root, proper = self._roots(g)[0], len(self._origin) - self.flat
        distance = ((root @ parameters["w"][..., None]) ** 2).sum((1, 2)) / variance
        weights = (
            self._log_weight_determinant(root)
            - (proper * (LOG_2PI + np.log(variance)) + distance) / 2
        )
        scales = self._log_prior_of_logs(np.log(g)) - np.log(g).sum(1) - np.log(variance)
        return weights + scales + self._log_effects_prior(parameters)

    def draw_prior(self, rng: Generator) -> dict[str, FloatArray]:
        """A flat intercept is 0 and σ² is 1, for the reason that `GFamily` gives."""
        g, w = (self._r**2 / rng.chisquare(1, len(self._r)))[None], np.zeros((1, len(self._origin)))
        root = self._roots(g)[0][0, self.flat :, self.flat :]
        w[0, self.flat :] = np.linalg.solve(root, rng.standard_normal(len(root)))
        drawn = {"w": w, "noise_variance": np.ones(1)} | ({"g": g} if self._labels else {})
        return drawn | self._draw_effects(drawn, rng)

    def _scales(self, points: FloatArray) -> Scales:
        inside = points.clip(-LOG_REACH, LOG_REACH)
        weights, *groups = self._roots(g := np.exp(inside))
        log_density = self._log_prior_of_logs(inside) + self._log_weight_determinant(weights)
        return Scales({"g": g}, log_density - np.abs(points - inside).sum(1), weights, groups, None)

    def _starts(self) -> FloatArray:
        return np.zeros((1, len(self._r)))


class JZSPosterior(IntegratedPosterior):
    """`log_bayes_factor` is against the model that has no term with a g, which `null` names."""

    def __init__(self, structure: JZSStructure) -> None:
        super().__init__(structure)
        y, half = structure.data.y, (len(structure.data.y) - structure.flat) / 2
        squares = ((y - structure.flat * y.mean()) ** 2).sum()
        alone = (
            special.gammaln(half)
            - half * np.log(np.pi * squares)
            - structure.flat * np.log(len(y)) / 2
        )
        self._log_null = float(alone)
        self.null = "the intercept alone" if structure.flat else "a mean of zero"

    @property
    def log_bayes_factor(self) -> float:
        return self.log_evidence - self._log_null

    def findings(self) -> dict[str, Any]:
        return {"against_null": {"null": self.null, "log_bayes_factor": self.log_bayes_factor}}
