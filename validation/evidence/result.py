"""The record of an evidence estimate."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.special import stdtrit

from validation.core.errors import InputError
from validation.core.shown import Shown
from validation.core.text import listing
from validation.evidence.observed import Observed
from validation.evidence.premises import Claim, Premise


@dataclass(frozen=True)
class Correction:
    """A constant that was added to the log evidence, why, and its standard error."""

    variable: str
    reason: str
    value: float
    mcse: float = 0.0


@dataclass(frozen=True)
class IntegratedOut:
    """Unconstrained coordinates that were not bridged, and their variables if those are known."""

    how: str
    columns: tuple[int, ...] = field(repr=False)
    variables: tuple[str, ...] = ()

    def __str__(self) -> str:
        owners = f" of {listing(self.variables)}" if self.variables else ""
        return f"{len(self.columns):,} coordinates{owners}: {self.how}"


@dataclass(frozen=True)
class Mirrors:
    """How many mirror images the draws keep to one of, and the coordinates in which they differ."""

    order: int
    columns: tuple[int, ...]


@dataclass(frozen=True)
class TermPrior:
    """A prior as a framework states it, with its numbers apart, and whether it was a default."""

    form: str
    numbers: tuple[float, ...]
    default: bool

    def same_as(self, other: Self) -> bool:
        if self.form != other.form or len(self.numbers) != len(other.numbers):
            return False
        return bool(np.allclose(self.numbers, other.numbers, 1e-6, 1e-12))

    def __str__(self) -> str:
        return self.form.format(*(f"{number:.4g}" for number in self.numbers))


@dataclass(frozen=True)
class Evidence(Shown):
    """A log marginal likelihood with its Monte Carlo error.

    Attributes
    ----------
    log_evidence
        Natural log of p(y), corrections included.
    mcse
        Standard error of ``log_evidence``; 0 for an exact value.
    reliable
        False when the value or its error cannot be trusted. ``warnings`` then says why.
    warnings
        What to know before using the value. A reliable estimate can carry some.
    error_df
        Degrees of freedom of ``mcse``: (estimate − truth) / mcse is about Student t.
    method
        The proposal that was bridged to.
    draws, evaluations
        Posterior draws given, and points at which the density or its gradient was evaluated.
    overlap
        Harmonic overlap of posterior and proposal: 1 when identical, 0 when disjoint.
    corrections
        Constants added because the model's prior, as written, does not integrate to 1.
    integrated_out
        What was integrated out before the rest was bridged, if anything.
    modes
        The posterior mass of each separate mode, visited or not; empty if there is one.
    observed
        What the model observed, if that is known, so that only like is compared with like.
    priors
        By term, where the framework can choose them for the user.
    premises
        What the value rests on, and how each was tested. It is reliable if none is doubted.
    unvisited
        The share of the posterior's mass that was found where no chain went, in other modes or
        far down a tail. The value includes it. It is 0 if chance could explain the miss.
    mirrors
        Relabellings or sign flips that were counted, and that the chains do not move between.
    covered
        Whether the posterior was followed to the ends of its tails without the help of the draws,
        so that the value holds even if the sampler could not go there.
    """

    log_evidence: float
    mcse: float = 0.0
    reliable: bool = True
    warnings: tuple[str, ...] = ()
    error_df: float = math.inf
    method: str = "exact"
    draws: int = 0
    evaluations: int = 0
    overlap: float = 1.0
    corrections: tuple[Correction, ...] = ()
    integrated_out: IntegratedOut | None = None
    modes: tuple[float, ...] = ()
    observed: Observed | None = field(default=None, repr=False)
    priors: Mapping[str, TermPrior] = field(default_factory=dict, repr=False, hash=False)
    premises: tuple[Premise, ...] = field(default=(), repr=False)
    unvisited: float = 0.0
    mirrors: Mirrors | None = field(default=None, repr=False)
    covered: bool = field(default=False, repr=False)

    def resting_on(self, *premises: Premise) -> Self:
        """With these premises, and unreliable if any is doubted. Tests of one claim are merged."""
        held = {premise.claim: premise for premise in self.premises}
        for premise in premises:
            if (old := held.get(premise.claim)) and old.standing != "caller's":
                how = "; ".join(dict.fromkeys(filter(None, (old.how, premise.how))))
                premise = Premise.tested(premise.claim, how, (*premise.doubts, *old.doubts))
            held[premise.claim] = premise
        doubted = self.qualified([doubt for premise in premises for doubt in premise.doubts])
        return replace(doubted, premises=tuple(held[claim] for claim in Claim if claim in held))

    def qualified(self, doubts: Sequence[str], notes: Sequence[str] = ()) -> Self:
        """With more warnings. ``doubts`` come first, and make it unreliable; ``notes`` do not."""
        warnings = (*doubts, *self.warnings, *notes)
        return replace(self, reliable=self.reliable and not doubts, warnings=warnings)

    def held_to(self, target_mcse: float | None) -> Self:
        """With a warning if its error is larger than was asked for."""
        if target_mcse is None or self.mcse <= target_mcse:
            return self
        note = (
            f"the target error of {target_mcse:g} was out of reach, and the estimate stopped at "
            f"{self.mcse:.2g}: raise max_evaluations, or take more draws"
        )
        return self.qualified([], [note])

    def interval(self, probability: float = 0.95) -> tuple[float, float]:
        """Confidence interval for the log evidence."""
        if not 0 < probability < 1:
            raise InputError(f"probability must lie between 0 and 1, not {probability}")
        half_width = self.mcse * float(stdtrit(self.error_df, (1 + probability) / 2))
        return self.log_evidence - half_width, self.log_evidence + half_width

    def draws_for(self, mcse: float) -> int:
        """Posterior draws that would give this standard error.

        It assumes the square-root law, with ``max_evaluations`` raised in the same proportion.
        More draws also improve the proposal, so the figure errs on the high side.
        """
        if not mcse > 0:
            raise InputError(f"the wanted mcse must be positive, not {mcse}")
        return math.ceil(self.draws * (self.mcse / mcse) ** 2)


def pooled_error(parts: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """The standard error of a sum and its degrees of freedom, from each term's variance and df.

    By the formula of Welch and Satterthwaite.
    """
    variance = sum(part for part, _ in parts)
    spread = sum((part / variance) ** 2 / df for part, df in parts) if variance > 0 else 0.0
    return math.sqrt(variance), 1 / spread if spread > 0 else math.inf
