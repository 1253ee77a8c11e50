"""Bayes factors and model probabilities that keep their inputs' errors and doubts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax

from validation.core.errors import InputError
from validation.core.shown import Shown
from validation.core.text import listing
from validation.evidence.premises import Claim, Premise
from validation.evidence.result import Evidence


@dataclass(frozen=True)
class BayesFactor(Shown):
    """The evidence for one model over another.

    Attributes
    ----------
    log_bayes_factor, mcse
        Its natural log, and the Monte Carlo standard error of that.
    reliable, warnings
        Whether both evidences and their comparison can be trusted, and what to know first.
    premises
        Those of the comparison itself: the same data, and no prior left to a default unseen.
    """

    log_bayes_factor: float
    mcse: float
    reliable: bool
    warnings: tuple[str, ...]
    premises: tuple[Premise, ...] = field(default=(), repr=False)

    @property
    def bayes_factor(self) -> float:
        """The ratio itself; infinite when it exceeds the largest float."""
        with np.errstate(over="ignore"):
            return float(np.exp(self.log_bayes_factor))


@dataclass(frozen=True)
class ModelProbabilities(Shown):
    """Posterior probabilities of models.

    Attributes
    ----------
    names, probabilities, mcse
        For each model, its name, its probability and the Monte Carlo standard error of that.
    reliable, warnings, premises
        As in `BayesFactor`.
    """

    names: tuple[str, ...]
    probabilities: NDArray[np.float64]
    mcse: NDArray[np.float64]
    reliable: bool
    warnings: tuple[str, ...]
    premises: tuple[Premise, ...] = field(default=(), repr=False)


def bayes_factor(
    a: Evidence | float, b: Evidence | float, *, same_data: bool = False
) -> BayesFactor:
    """The Bayes factor of model ``a`` over model ``b``, from independent estimates.

    A plain number stands for an exact log evidence. Estimates from different data, or from the
    same in another sense, give no Bayes factor, so it is then unreliable. ``same_data`` vouches for
    data that only look different, as when one model is of log(y) and includes the Jacobian, or
    that lie in a `Potential` and cannot be seen.
    """
    a, b = _as_evidence(a), _as_evidence(b)
    return BayesFactor(
        a.log_evidence - b.log_evidence,
        math.hypot(a.mcse, b.mcse),
        *_standing(("first model", "second model"), (a, b), same_data),
    )


def model_probabilities(
    evidences: Sequence[Evidence | float] | Mapping[str, Evidence | float],
    prior: ArrayLike | Mapping[str, float] | None = None,
    *,
    same_data: bool = False,
) -> ModelProbabilities:
    """Posterior probabilities of models, with first-order errors.

    Parameters
    ----------
    evidences
        Independent estimates or exact log evidences, in a sequence or by name.
    prior
        Prior weights in the same order or by the same names; they need not sum to 1.
        Equal by default.
    same_data
        As for `bayes_factor`.
    """
    if not isinstance(evidences, Mapping):
        evidences = {f"model {i}": evidence for i, evidence in enumerate(evidences, start=1)}
    if not evidences:
        raise InputError("model probabilities need at least one model")
    names = tuple(evidences)
    records = [_as_evidence(evidence) for evidence in evidences.values()]
    log_evidence = np.array([record.log_evidence for record in records])
    p = softmax(log_evidence - log_evidence.max() + _log_prior(prior, names))
    # d p_i / d log Z_j = p_i (δ_ij − p_j)
    variance = np.array([record.mcse for record in records]) ** 2
    others = _sum_of_others(p**2 * variance)
    mcse = p * np.sqrt(_sum_of_others(p) ** 2 * variance + others)
    p.flags.writeable = mcse.flags.writeable = False
    return ModelProbabilities(names, p, mcse, *_standing(names, records, same_data))


def _sum_of_others(terms: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each element's complement, without the cancellation of ``total − element``."""
    before = np.cumsum(np.r_[0.0, terms[:-1]])
    return before + np.cumsum(np.r_[0.0, terms[:0:-1]])[::-1]


def _log_prior(
    prior: ArrayLike | Mapping[str, float] | None, names: tuple[str, ...]
) -> NDArray[np.float64]:
    if prior is None:
        return np.zeros(len(names))
    if isinstance(prior, Mapping):
        if set(prior) != set(names):
            raise InputError(f"the prior must name exactly these models: {', '.join(names)}")
        prior = [prior[name] for name in names]
    weights = np.asarray(prior, dtype=float)
    if weights.shape != (len(names),):
        raise InputError(f"the prior needs one weight for each of the {len(names)} models")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise InputError("prior weights must be finite, non-negative and not all zero")
    with np.errstate(divide="ignore"):
        return np.log(weights)


def _as_evidence(value: Evidence | float) -> Evidence:
    record = Evidence(float(value)) if isinstance(value, Real) else value
    if not isinstance(record, Evidence):
        raise InputError(f"expected an Evidence or a log evidence, not {type(value).__name__}")
    if not math.isfinite(record.log_evidence):
        raise InputError(f"a log evidence must be finite, not {record.log_evidence}")
    return record


def _standing(
    names: Sequence[str], records: Sequence[Evidence], same_data: bool
) -> tuple[bool, tuple[str, ...], tuple[Premise, ...]]:
    """Whether a comparison is reliable, its warnings, and its own premises."""
    pairs = list(zip(names, records, strict=True))
    premises = _same_data(pairs, same_data), _chosen_priors(pairs)
    doubts = [doubt for premise in premises for doubt in premise.doubts]
    warnings = [f"{name}: {warning}" for name, record in pairs for warning in record.warnings]
    reliable = not doubts and all(record.reliable for record in records)
    return reliable, (*doubts, *warnings), premises


def _same_data(pairs: list[tuple[str, Evidence]], vouched: bool) -> Premise:
    if vouched:
        return Premise.callers(Claim.SAME_DATA, "you vouched for it with same_data")
    known = {name: record.observed for name, record in pairs if record.observed}
    doubts: dict[str, str] = {}
    for (first, a), (second, b) in combinations(known.items(), 2):
        if second not in doubts and (difference := a.difference(b)):
            doubts[second] = (
                f"{first} and {second} may be of different data ({difference}), so their evidences "
                "do not compare: fit both to the same rows in the same sense, or pass "
                "same_data=True (--same-data) if they are, as when one includes a Jacobian"
            )
    if len(known) < len(pairs) and not doubts:
        return Premise.callers(Claim.SAME_DATA, "a plain number or density shows no data")
    how = "each row's value, weight and sense (density, probability or censored) were compared"
    return Premise.tested(Claim.SAME_DATA, how, list(doubts.values()))


def _chosen_priors(pairs: list[tuple[str, Evidence]]) -> Premise:
    """Doubt a default prior that differs between two models for a term that both have."""
    doubts: dict[str, str] = {}
    for (first, a), (second, b) in combinations([pair for pair in pairs if pair[1].priors], 2):
        for term, ours in a.priors.items():
            theirs = b.priors.get(term, ours)
            if (ours.default or theirs.default) and not ours.same_as(theirs):
                doubts.setdefault(
                    term,
                    f"{term!r} has the prior {ours} in {first} but {theirs} in {second}, by a "
                    "default that you did not choose: give it one prior in both, with priors=",
                )
    defaults = [term for _, each in pairs for term, prior in each.priors.items() if prior.default]
    if defaults:
        how = (
            f"the defaults of {listing(list(dict.fromkeys(defaults)))} were compared between models"
        )
        return Premise.tested(Claim.CHOSEN_PRIORS, how, list(doubts.values()))
    if all(record.observed for _, record in pairs):
        return Premise.tested(Claim.CHOSEN_PRIORS, "no framework chose a prior")
    return Premise.callers(Claim.CHOSEN_PRIORS, "a plain number or density shows no prior")
