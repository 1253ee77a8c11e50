"""The default Bayes factors of Rouder, Morey, Speckman and Province (2012)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.random import Generator
from scipy import special

from analytic.arrays import LOG_2PI, FloatArray, Parameters
from analytic.base import Posterior
from analytic.conjugate import ClosedFormPosterior
from analytic.covariates import INTERCEPT, Term
from analytic.factor import Factor, upper_root
from analytic.groups.effects import GroupEffects
from analytic.groups.scales import LOG_REACH
from analytic.mixture import Conditionals, log_inverse_gamma
from analytic.models.composed import ComposedModel
from analytic.models.g_prior import GFamily, GPrior
from analytic.parts.joint import Joint
from analytic.parts.noise import GaussianNoise
from analytic.routes.integration.posterior import IntegratedPosterior
from analytic.routes.integration.rule import ReferenceIntegrand
from analytic.routes.scales import GaussianGivenScales, PriorRoots
from analytic.spectrum import Spectrum
from analytic.structure import Component, Data


@dataclass(frozen=True, kw_only=True)
class JZS(ComposedModel):
    """Each term's coefficients are N(0, g σ² I) in an orthonormal basis, and g ~ InvGamma(½, r²/2).

    This is the prior of R's BayesFactor and of JASP. The intercept and σ² have the improper density
    1/σ², so it compares only with others of that kind. Factors are coded to sum to zero. It takes
    no row weights and no numeric random slopes.

    Parameters
    ----------
    r_fixed
        For the g of each fixed factor, and of each interaction of factors.
    r_random
        For the g of each group term.
    r_continuous
        For the one g that all numeric predictors share.
    r_intercept
        Puts a g on the intercept of ``y ~ 1``: the one-sample t-test, whose null is ``y ~ 0``.

    Notes
    -----
    ``(1|subject)`` makes measures repeated. ``(1|a:b)`` is b nested in a: one random factor, with a
    level for each pair. With ``(1|b)`` beside it and a fixed, the two are crossed, and a's effects
    sum to zero in each level of b.

    As in BayesFactor, an interaction is that alone: ``a + a:b`` lacks b's main effect, and ``a:x``
    the common slope. Numbers in a product are centred first if the formula has a factor or a
    group. ``center(x):center(z)`` is always centred, and ``I(x*z)`` never.
    """

    r_fixed: float = 0.5
    r_random: float = 1.0
    r_continuous: float = 2**0.5 / 4
    r_intercept: float | None = None

    proper: ClassVar[bool] = False
    sum_coded: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self._check(r_fixed="positive", r_random="positive")
        self._check(r_continuous="positive", r_intercept="positive")

    @property
    def evidence_of(self) -> str:
        if self.r_intercept is None:
            return GFamily.evidence_of
        return "y given X, under the improper density 1/σ² on σ² alone"

    def rescaled(self, factor: float) -> Self:
        return replace(self, **{name: r * factor for name, r in vars(self).items() if r})

    def against_zero(self) -> Self:
        return replace(self, r_intercept=self.r_intercept or 0.5**0.5)

    def _is_null(self, data: Data) -> bool:
        return self.r_intercept is not None and not data.rows.X.any()

    def _joint(self, data: Data) -> Joint:
        replace(data.rows, groups=()).require_plain()
        if not (data.has_intercept or self._is_null(data)):
            raise ValueError("JZS needs an intercept: a first column of ones")
        if (data.row_precision != 1).any():
            raise ValueError("JZS takes no weights")
        if self.r_intercept and (len(data.names) > 1 or data.rows.groups):
            raise ValueError("r_intercept is for the one-sample t-test, whose formula is y ~ 1")
        prior = _GBlocks(self, data)
        return Joint(data, _JeffreysNoise(), prior, _RandomFactors(data, prior))

    def _solve(self, joint: Joint) -> Posterior:
        y = joint.data.y
        if self._is_null(joint.data) and y.any():
            return ClosedFormPosterior(Spectrum.of(joint.factor, 0, 1), _noise_alone)
        if "g" not in joint.supports:
            return GPrior(g=1).fit_factor(joint.factor)
        if not (y.any() if self.r_intercept else np.ptp(y)):
            raise ValueError("JZS has no proper posterior when y is constant")
        assert isinstance(joint.weights, _GBlocks)
        return JZSPosterior(joint, joint.weights)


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


class _JeffreysNoise(GaussianNoise):
    """σ² has the density 1/σ². It is drawn as 1, for the reason that `GFamily` gives."""

    def __init__(self) -> None:
        self.supports = {"noise_variance": "positive"}

    def noise_sd(self, parameters: Parameters) -> FloatArray:
        return np.sqrt(parameters["noise_variance"])

    def log_prior(self, parameters: Parameters) -> FloatArray:
        return -np.log(parameters["noise_variance"])

    def draw_prior(self, count: int, drawn: Parameters, rng: Generator) -> dict[str, FloatArray]:
        return {"noise_variance": np.ones(count)}


class _GBlocks(Component):
    """The weights, the first `flat` of which are flat; and each g, the group terms' last."""

    def __init__(self, model: JZS, data: Data) -> None:
        self.flat, groups = int(model.r_intercept is None), data.rows.groups
        terms = data.rows.terms or [Term.plain(name) for name in data.names]
        terms = [Term(INTERCEPT), *terms[1:]]
        intercept, *fixed = _factor_blocks(terms, model.r_fixed)
        if model.r_intercept:
            fixed.append(intercept._replace(r=model.r_intercept))
        if len(numeric := np.flatnonzero([term.numeric for term in terms])):
            names = [data.names[j] for j in (0, *numeric)]
            factor = Factor.of(data.rows.X[:, [0, *numeric]], data.y, names=names)
            factor.require_full_rank("JZS")
            root = factor.design[1:, 1:] / np.sqrt(factor.rows)
            fixed.append(_Block("numeric predictors", numeric, root, model.r_continuous))
        random = [_factor_blocks(group.terms, model.r_random) for group in groups]
        labels, ranks = [b.label for b in fixed], [len(b.columns) for b in fixed]
        for group, blocks in zip(groups, random, strict=True):
            if any(term.numeric for term in group.terms):
                raise ValueError("JZS has no random slopes for numeric predictors; Mixed has")
            labels += [f"{group.name}:{b.label}".removesuffix(f":{INTERCEPT}") for b in blocks]
            ranks += [(len(group.levels) - 1) * len(block.columns) for block in blocks]
        self._blocks, self._sizes = (fixed, *random), [len(terms), *(g.width for g in groups)]
        self.r = np.array([block.r for blocks in self._blocks for block in blocks])
        self.supports, self.axes = {"g": "positive"} if labels else {}, {"g": {"g_of": labels}}
        df = len(data.y) - self.flat
        self.moments_below = {"g": (np.array(ranks) + 1) / 2, "noise_variance": df / 2}

    def roots(self, g: FloatArray) -> list[FloatArray]:
        """Of the precisions of the weights, then of each group term, when σ² is 1."""
        roots, each = [np.zeros((len(g), size, size)) for size in self._sizes], iter(g.T)
        for root, blocks in zip(roots, self._blocks, strict=True):
            for _, columns, unit, _ in blocks:
                root[:, *np.ix_(columns, columns)] = unit / np.sqrt(next(each))[:, None, None]
        return roots

    def log_scales(self, log_g: FloatArray, weight_root: FloatArray) -> FloatArray:
        """The log density of log g, plus the log determinant of the proper weights' root."""
        diagonal = np.diagonal(weight_root, axis1=1, axis2=2)[:, self.flat :]
        return log_inverse_gamma(log_g, 0.5, self.r**2 / 2).sum(1) + np.log(diagonal).sum(1)

    def log_prior(self, parameters: Parameters) -> FloatArray:
        w, variance = parameters["w"], parameters["noise_variance"]
        g = parameters["g"] if self.supports else np.empty((len(w), 0))
        root, proper = self.roots(g)[0], w.shape[1] - self.flat
        distance = ((root @ w[..., None]) ** 2).sum((1, 2)) / variance
        gaussian = -(proper * (LOG_2PI + np.log(variance)) + distance) / 2
        return gaussian + self.log_scales(np.log(g), root) - np.log(g).sum(1)

    def draw_prior(self, count: int, drawn: Parameters, rng: Generator) -> dict[str, FloatArray]:
        """A flat intercept is drawn as 0."""
        g = self.r**2 / rng.chisquare(1, (count, len(self.r)))
        root, w = self.roots(g)[0][:, self.flat :, self.flat :], np.zeros((count, self._sizes[0]))
        w[:, self.flat :] = np.linalg.solve(root, rng.standard_normal((*root.shape[:2], 1)))[..., 0]
        return {"w": w, "g": g}


class _RandomFactors(GroupEffects):
    """Their covariances come from the g's and the noise."""

    def __init__(self, data: Data, prior: _GBlocks) -> None:
        super().__init__(data.rows.groups)
        self._prior = prior

    def roots(self, parameters: Parameters) -> list[FloatArray]:
        if not self.groups:
            return []
        sd = np.sqrt(parameters["noise_variance"])[:, None, None]
        return [sd * np.linalg.inv(root) for root in self._prior.roots(parameters["g"])[1:]]


class _OverG(GaussianGivenScales):
    """A point is the log of each g."""

    def __init__(self, joint: Joint, prior: _GBlocks) -> None:
        super().__init__(joint, np.zeros(len(joint.data.names)), prior.flat)
        self._prior = prior

    def _roots(self, points: FloatArray) -> PriorRoots:
        inside = points.clip(-LOG_REACH, LOG_REACH)
        weights, *groups = self._prior.roots(g := np.exp(inside))
        log_density = self._prior.log_scales(inside, weights) - np.abs(points - inside).sum(1)
        return PriorRoots({"g": g}, log_density, weights, groups, None)

    def integrand(self) -> ReferenceIntegrand:
        return self._climbed(np.zeros((1, len(self._prior.r))))


class JZSPosterior(IntegratedPosterior):
    """`log_bayes_factor` is against the model that has no term with a g, which `null` names."""

    def __init__(self, joint: Joint, prior: _GBlocks) -> None:
        super().__init__(_OverG(joint, prior))
        y, flat = joint.data.y, prior.flat
        half, squares = (len(y) - flat) / 2, ((y - flat * y.mean()) ** 2).sum()
        null = special.gammaln(half) - half * np.log(np.pi * squares) - flat * np.log(len(y)) / 2
        self._log_null, self.null = float(null), "the intercept alone" if flat else "a mean of zero"

    @property
    def log_bayes_factor(self) -> float:
        return self.log_evidence - self._log_null

    def findings(self) -> dict[str, Any]:
        return {"against_null": {"null": self.null, "log_bayes_factor": self.log_bayes_factor}}
