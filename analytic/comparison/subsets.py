"""The posterior over every subset of a design's terms, under a g-prior."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from analytic.arrays import FloatArray, Seed, positive, read_only
from analytic.base import Model
from analytic.comparison.g_bayes_factor import GBayesFactor
from analytic.comparison.subset_fits import all_fits, work
from analytic.factor import Factor, upper_root
from analytic.models.g_prior import GMixture, GPrior

MAX_TERMS = 25
_MAX_WORK = 4e9
_LOW_BITS = 13
_SAMPLE_SIZE = 256


@dataclass(frozen=True)
class Subset:
    """Some terms, their columns in the design (the intercept's too), and their probability."""

    terms: tuple[str, ...]
    columns: tuple[int, ...]
    log_evidence: float
    probability: float


@dataclass(frozen=True, eq=False)
class Subsets:
    """What all the subsets say together.

    Attributes
    ----------
    inclusion_probabilities
        For each term, the total probability of the subsets that hold it.
    size_probabilities
        The probability of 0, 1, 2, ... terms.
    best
        The most probable subsets, in falling order.
    log_evidence
        Of the whole family: the prior's average of the subsets' evidences.
    count
        The number of subsets.
    sample, sample_weights
        A few hundred subsets, with weights whose sums estimate posterior expectations without
        bias (priority sampling). If there are no more than that, these are all, exactly weighted.
    prior_inclusion_probabilities, log_inclusion_odds
        For each term: before the data, and after them. Odds keep what a probability near 1 loses.
    log_prior_mass
        Of the subsets that were allowed, before it was scaled up to 1.
    """

    inclusion_probabilities: Mapping[str, float]
    size_probabilities: FloatArray
    best: tuple[Subset, ...]
    log_evidence: float
    count: int
    sample: tuple[Subset, ...]
    sample_weights: FloatArray
    prior_inclusion_probabilities: Mapping[str, float]
    log_inclusion_odds: Mapping[str, float]
    log_prior_mass: float


def all_subsets(
    model: Model[Any],
    X: ArrayLike,
    y: ArrayLike,
    row_precision: ArrayLike | None = None,
    *,
    terms: Sequence[str] | None = None,
    prior_inclusion: float = 0.5,
    keep: int = 10,
    seed: Seed = 0,
    requires: Mapping[str, Sequence[str]] | None = None,
) -> Subsets:
    """Weigh all 2^D subsets of the terms, in memory that does not grow with their number.

    Parameters
    ----------
    model
        `GPrior`, `HyperG` or `ZellnerSiow`. The intercept, X's first column, is in every subset.
    terms
        A name for each column. Columns of one name enter and leave together. At most 25 terms.
    prior_inclusion
        Each term's prior probability, independently. At 0.5 all subsets are equally likely.
    keep
        How many of the best subsets to list.
    seed
        For `Subsets.sample`; nothing else is random.
    requires
        For a term, those that it may not be without, such as an interaction's main effects.
    """
    if not isinstance(model, GPrior | GMixture):
        raise ValueError(
            f"subsets need GPrior, HyperG or ZellnerSiow, not {type(model).__name__}: "
            "only a g-prior says what the prior of every subset is"
        )
    if positive("prior_inclusion", prior_inclusion) >= 1:
        raise ValueError(f"prior_inclusion must be below 1, not {prior_inclusion}")
    if not isinstance(keep, int) or keep < 1:
        raise ValueError(f"keep must be a whole number, 1 or more, not {keep!r}")
    factor = Factor.of(X, y, row_precision, names=terms)
    if factor.columns != np.shape(X)[1]:
        raise ValueError(f"terms must name each of the {np.shape(X)[1]} columns")
    groups = _groups(factor.names)
    widths = [len(columns) for columns in groups.values()]
    triangle, null_evidence = _centred_triangle(model, factor, groups)
    total = (triangle[:, -1] ** 2).sum()
    log_bayes_factor = GBayesFactor(model, factor.rows, triangle[-1, -1] ** 2 / total)
    tally = _Tally(len(groups), prior_inclusion, keep, np.random.default_rng(seed))
    before = _Tally(len(groups), prior_inclusion, 1, np.random.default_rng(0))
    bit = {name: 1 << j for j, name in enumerate(groups)}
    needs = [(bit[term], bit[other]) for term in requires or () for other in (requires or {})[term]]
    for fits in all_fits(triangle, widths):
        masks, log_bayes_factors = fits.masks, log_bayes_factor(fits.columns, fits.rss / total)
        if needs:
            allowed = ~np.any([(masks & a > 0) & (masks & b == 0) for a, b in needs], axis=0)
            masks, log_bayes_factors = masks[allowed], log_bayes_factors[allowed]
            before.add(masks, np.zeros(len(masks)))
        tally.add(masks, log_bayes_factors)
    return tally.result(groups, null_evidence, before if needs else None)


def _groups(names: Sequence[str]) -> dict[str, list[int]]:
    """The columns of each term. The widest come first, where there are fewest triangles."""
    groups: dict[str, list[int]] = {}
    for j, name in enumerate(names[1:], start=1):
        groups.setdefault(name, []).append(j)
    groups = dict(sorted(groups.items(), key=lambda item: -len(item[1])))
    advice = "ForwardSelection searches greedily among any number"
    if len(groups) > MAX_TERMS:
        raise ValueError(
            f"{len(groups)} terms have 2^{len(groups)} subsets, and the limit is {MAX_TERMS} "
            f"terms; {advice}"
        )
    if work([len(columns) for columns in groups.values()]) > _MAX_WORK:
        raise ValueError(
            f"{len(groups)} terms of {len(names) - 1} columns in all are too many to enumerate; "
            f"{advice}"
        )
    return groups


def _centred_triangle(
    model: GPrior | GMixture, factor: Factor, groups: Mapping[str, list[int]]
) -> tuple[FloatArray, float]:
    """The square factor of the centred terms and y, and the log evidence of the intercept alone."""
    model.fit_factor(factor)  # refuses what the model with every term cannot take
    order = [j for columns in groups.values() for j in columns] + [factor.columns]
    triangle = upper_root(factor.triangle[1:, order], np.zeros((1, len(order))))
    if triangle[-1, -1] <= factor.resolution * np.linalg.norm(factor.triangle[:, -1]):
        if isinstance(model, GMixture):
            raise ValueError(f"the fit is perfect, so {type(model).__name__} cannot weigh subsets")
        triangle[-1, -1] = 0
    null = replace(factor, triangle=upper_root(factor.triangle[:, [0, -1]]), names=factor.names[:1])
    return triangle, GPrior(g=1).fit_factor(null).log_evidence


class _Leaders:
    """The subsets with the greatest keys so far."""

    def __init__(self, size: int) -> None:
        self.size, self.table = size, np.empty((4, 0))

    def offer(self, keys: FloatArray, *values: Any) -> None:
        full = self.table.shape[1] == self.size
        chosen = np.flatnonzero(keys > (self.table[0, -1] if full else -np.inf))
        table = np.hstack([self.table, [row[chosen] for row in (keys, *values)]])
        self.table = table[:, np.argsort(-table[0], kind="stable")[: self.size]]


class _Tally:
    """Running totals of prior times Bayes factor, in units of the greatest so far."""

    def __init__(self, terms: int, inclusion: float, keep: int, rng: np.random.Generator) -> None:
        sizes = np.arange(terms + 1)
        self.log_prior = sizes * np.log(inclusion) + sizes[::-1] * np.log1p(-inclusion)
        self.peak, self.rng, self.count, self.inclusion = -np.inf, rng, 0, inclusion
        # Totals by the masks' low bits and by their high bits are enough for every term's own.
        self.totals = [np.zeros(2**_LOW_BITS), np.zeros(2**_LOW_BITS), np.zeros(terms + 1)]
        self.best, self.sample = _Leaders(keep), _Leaders(_SAMPLE_SIZE + 1)

    def add(self, masks: np.ndarray, log_bayes_factor: FloatArray) -> None:
        sizes, self.count = np.bitwise_count(masks), self.count + len(masks)
        log_weight = log_bayes_factor + self.log_prior[sizes]
        peak = max(self.peak, log_weight.max(initial=-np.finfo(float).max))
        weight = np.exp(log_weight - peak)
        bins = (masks & 2**_LOW_BITS - 1, masks >> _LOW_BITS, sizes)
        for total, index in zip(self.totals, bins, strict=True):
            total *= np.exp(self.peak - peak)
            total += np.bincount(index, weight, len(total))
        self.peak, values = peak, (masks, log_bayes_factor, log_weight)
        self.best.offer(log_weight, *values)
        self.sample.offer(log_weight + self.rng.standard_exponential(len(weight)), *values)

    @property
    def log_total(self) -> float:
        return float(self.peak + np.log(self.totals[-1].sum()))

    def share(self, held: bool) -> FloatArray:
        """Of the total, for each term, in the subsets that hold it or that lack it."""
        bits = np.arange(2**_LOW_BITS)[:, None] >> np.arange(_LOW_BITS) & 1 == held
        return np.minimum(
            np.concatenate([total / total.sum() @ bits for total in self.totals[:2]]), 1
        )

    def result(
        self, groups: Mapping[str, list[int]], null_evidence: float, before: "_Tally | None"
    ) -> Subsets:
        """`before` is the tally of the prior alone, if some subsets were ruled out."""
        sizes, log_total = self.totals[-1] / self.totals[-1].sum(), self.log_total
        inclusion, log_mass = self.share(True), before.log_total if before else 0.0
        prior = before.share(True) if before else np.full(len(groups), self.inclusion)
        with np.errstate(divide="ignore"):  # odds beyond 10³⁰⁸ are infinite
            log_odds = np.log(inclusion[: len(groups)]) - np.log(self.share(False)[: len(groups)])
        bit = {name: j for j, name in enumerate(groups)}
        names = sorted(groups, key=lambda name: groups[name])

        def subset(_: float, mask: float, log_bayes_factor: float, log_weight: float) -> Subset:
            terms = tuple(name for name in names if int(mask) >> bit[name] & 1)
            columns = (0, *sorted(j for name in terms for j in groups[name]))
            probability = float(np.exp(min(log_weight - log_total, 0)))
            return Subset(terms, columns, float(null_evidence + log_bayes_factor), probability)

        def by_name(values: FloatArray) -> Mapping[str, float]:
            return MappingProxyType({name: float(values[bit[name]]) for name in names})

        sample, first_out = np.hsplit(self.sample.table, [_SAMPLE_SIZE])
        threshold = first_out[0].max(initial=-np.inf)
        return Subsets(
            by_name(inclusion),
            read_only(sizes),
            tuple(subset(*row) for row in self.best.table.T),
            float(null_evidence + log_total - log_mass),
            self.count,
            tuple(subset(*row) for row in sample.T),
            read_only(np.exp(np.maximum(sample[3], threshold) - log_total)),
            by_name(prior),
            by_name(log_odds),
            log_mass,
        )
