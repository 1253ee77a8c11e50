"""The keys of results.json that hold tests of hypotheses. `schema` has the rest, and the rules."""

from collections.abc import Sequence
from typing import TypedDict

from validation.runs.schema import Measured, Numbers, Row, Series


class Stated(TypedDict):
    formula: str | None
    priors: str


class HypothesisEntry(TypedDict):
    """Its Bayes factor is over `against`. The prior and posterior are a mass or a density."""

    name: str
    log_bayes_factor: Measured
    reliable: bool
    method: str
    is_density: bool
    log_prior: float
    log_posterior: float
    parents: Sequence[str]
    prior_probability: float
    probability: float
    probability_mcse: float
    by_width: Series | None


class CurveEntry(TypedDict):
    label: str
    grid: Numbers
    prior: Numbers
    posterior: Numbers
    marks: Sequence[Row]


class HypothesesEntry(Stated):
    against: str | None
    tested: Sequence[HypothesisEntry]
    reliable: bool
    warnings: Sequence[str]
    curves: Sequence[CurveEntry]


class PairEntry(TypedDict):
    """Both log Bayes factors are for a difference: in the model, and by the two levels alone."""

    levels: Sequence[str]
    log_bayes_factor: Measured
    reliable: bool
    method: str
    t_test: float | None


class PairsEntry(Stated):
    factor: str
    prior_odds: float
    tested: Sequence[PairEntry]
    reliable: bool
    warnings: Sequence[str]


class HypothesesSummary(TypedDict, total=False):
    """Keys of any run that was asked for them."""

    hypotheses: HypothesesEntry
    pairs: Sequence[PairsEntry]
