"""What the test of hypotheses returns."""

import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from validation.core.arrays import Array
from validation.core.checks import Verdict
from validation.evidence.result import Evidence
from validation.report import Described, describe, publish
from validation.report.blocks import Block
from validation.runs.folder import Finished, Record
from validation.runs.hypotheses import HypothesesSummary
from validation.runs.schema import Entry


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Tested(Described):
    """What all these results share: their part of results.json."""

    reliable: bool
    warnings: tuple[str, ...]
    _summary: HypothesesSummary
    _seed: int

    def added_to(self, run: Finished) -> Finished:
        """The run of a command, with these results. A doubt makes it inconclusive."""
        first, *others = run.cases
        if not self.reliable:
            doubt: Entry = {"verdict": Verdict.INCONCLUSIVE}
            first = (
                replace(first, entry=first.entry | doubt)
                if isinstance(first, Record)
                else first | doubt
            )
        summary: dict[str, Any] = {**run.summary, **self._summary}
        if "pairs" in run.summary and "pairs" in self._summary:
            summary["pairs"] = [*cast(Any, run.summary["pairs"]), *summary["pairs"]]
        return replace(run, cases=[first, *others], summary=summary)

    def as_run(self) -> Finished:
        return self.added_to(Finished([{"name": "hypotheses"}]))

    def report(self, out: str | os.PathLike[str] | None = None, *, overwrite: bool = False) -> Path:
        """Store the run in the folder `out`, by default under reports/, and return its page."""
        return publish(self.as_run(), "hypothesis", out, seed=self._seed, overwrite=overwrite)

    def _describe(self) -> Iterable[Block]:
        return describe(self.as_run().record("hypothesis"))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Hypothesis(Tested):
    """The evidence for one hypothesis over another, or over no restriction.

    Attributes
    ----------
    name, against
        The two as they were written. `against` is None for no restriction.
    log_bayes_factor, mcse
        Its natural log, and the Monte Carlo standard error of that.
    reliable, warnings
        Whether it can be trusted, and what to know first.
    log_prior, log_posterior, is_density
        The mass of its region before and after the data; or, if it has equalities, their density.
        The ratio of the two is its Bayes factor over no restriction.
    probability
        Its posterior probability among the hypotheses that were tested together.
    method
        How its evidence was found.
    """

    name: str
    against: str | None
    log_bayes_factor: float
    mcse: float
    error_df: float
    log_prior: float
    log_posterior: float
    is_density: bool
    probability: float
    method: str

    @property
    def bayes_factor(self) -> float:
        """Infinite when it exceeds the largest float."""
        return _exp(self.log_bayes_factor)

    @property
    def prior(self) -> float:
        return _exp(self.log_prior)

    @property
    def posterior(self) -> float:
        return _exp(self.log_posterior)

    def interval(self, probability: float = 0.95) -> tuple[float, float]:
        """Confidence interval for the log Bayes factor, allowing for Monte Carlo error."""
        own = Evidence(self.log_bayes_factor, self.mcse, error_df=self.error_df)
        return own.interval(probability)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Hypotheses(Tested):
    """Several hypotheses about one fit. Index it by position or by text for each `Hypothesis`.

    Attributes
    ----------
    names, probabilities, mcse
        Each hypothesis, its posterior probability, and the Monte Carlo error of that. One that is
        named only by `against` comes last.
    reliable, warnings
        It is reliable if each is.
    """

    names: tuple[str, ...]
    probabilities: Array
    mcse: Array
    _each: tuple[Hypothesis, ...]

    def __len__(self) -> int:
        return len(self._each)

    def __iter__(self) -> Iterator[Hypothesis]:
        return iter(self._each)

    def __getitem__(self, key: int | str) -> Hypothesis:
        return {h.name: h for h in self}[key] if isinstance(key, str) else self._each[key]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Pairs(Tested):
    """Whether each two levels differ.

    Attributes
    ----------
    pairs, log_bayes_factors, mcse
        Each pair, the log Bayes factor for a difference, and the Monte Carlo error of that.
    prior_odds, posterior_odds
        Of a difference: the same for every pair before the data, and each pair's after.
    reliable, warnings
        As in `Hypotheses`.
    """

    pairs: tuple[tuple[str, str], ...]
    log_bayes_factors: Array
    mcse: Array
    prior_odds: float

    @property
    def posterior_odds(self) -> Array:
        return np.array(
            [_exp(value + math.log(self.prior_odds)) for value in self.log_bayes_factors]
        )


def _exp(value: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.exp(value))
