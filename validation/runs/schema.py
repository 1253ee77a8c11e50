"""results.json, as types. The commands write these records, and the reports read them.

A number that is not finite is stored as null. A new key needs a default in `migration.py`; a
changed or removed key needs a new `FORMAT_VERSION` too. An optional key is one that only some
kinds of case have.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Generic, NotRequired, TypedDict, TypeVar

FORMAT_VERSION = 1

Numbers = Any  # an array when it is written, and nested lists when it is read
Inputs = Mapping[str, Any]
"""All that a case's outcome depends on, which `--resume` compares."""


class ReferenceEntry(TypedDict):
    value: float
    error: float
    method: str
    doubts: Sequence[str]


class PremiseEntry(TypedDict):
    claim: str
    standing: str
    how: str
    doubts: Sequence[str]


class EstimateEntry(TypedDict):
    value: float
    mcse: float
    reliable: bool
    warnings: Sequence[str]
    premises: Sequence[PremiseEntry]


class LogEvidence(TypedDict):
    reference: ReferenceEntry | None
    estimate: EstimateEntry | None


class CheckEntry(TypedDict):
    name: str
    verdict: str
    detail: str
    z_scores: dict[str, float]
    limit: float | None
    comparisons: int


class CrashEntry(TypedDict):
    message: str
    bad_input: bool
    traceback: str | None


class Measured(TypedDict):
    value: float
    mcse: float


class QuantityScores(TypedDict):
    """Errors are in posterior sds. `coverage` is the exact mass in the central 90% interval."""

    mean_error: Measured | None
    sd_error: Measured | None
    coverage: Measured | None


class Scores(QuantityScores):
    """Of a method on a `Target`. A gap is its own figure less the exact log evidence."""

    evidence_gap: Measured | None
    elbo_gap: Measured | None
    quantities: dict[str, QuantityScores]


class LeaveOneOut(TypedDict):
    """`mcse` is the error of the computation, not the spread that other data would give.

    `difference` is from the best model's value, and `difference_se` is that spread for it.
    """

    value: float | None
    method: str
    mcse: float
    warnings: Sequence[str]
    difference: NotRequired[float]
    difference_se: NotRequired[float]


class Entry(TypedDict, total=False):
    """A case of any command."""

    name: str
    verdict: str | None
    cause: str | None
    reason: str
    about: str
    notes: Sequence[str]
    inputs: Inputs
    command_line: str
    coefficients: Mapping[str, Numbers] | None
    log_evidence: LogEvidence
    checks: list[CheckEntry]
    detectable: Mapping[str, float | None] | None
    chains: int
    draws: int
    summary: dict[str, dict[str, float]]
    trace: str | None
    error: CrashEntry
    scores: Scores  # only of a method that was tried on a `Target`
    residuals: "ResidualsEntry"  # only of a model whose residuals were asked for


E = TypeVar("E", bound=Entry)


class Document(TypedDict, Generic[E]):
    """A run of any command. Some add the keys of a summary."""

    format_version: int
    command: str
    verdict: str | None
    complete: bool
    seed: int | None
    command_line: str | None
    versions: dict[str, str]
    files: list[str]
    cases: list[E]


class HeldOut(TypedDict):
    """If any row is `censored`, there are no errors and no coverage."""

    rows: int
    censored: int
    root_mean_squared_error: dict[str, float]
    mean_absolute_error: dict[str, float]
    coverage: dict[str, float] | None
    mean_log_density: float | None
    mean_log_density_se: float | None


Row = Mapping[str, Any]
"""A line of a table, by the headings of its columns."""
Series = Mapping[str, Numbers]
"""The arrays behind one plot."""


class FindingEntry(TypedDict):
    """`severity` is its `size` over one that is large. It is `decisive` if large and sure."""

    kind: str
    variable: str
    against: str
    size: float
    severity: float
    p_value: float
    decisive: bool
    rows: Sequence[int]
    text: str
    advice: str


class ResidualsEntry(TypedDict):
    """`standing` is "misfit", "advice", "none" or "unchecked". A p-value allows for all tests."""

    standing: str
    p_value: float | None
    tests: int
    rows: int
    findings: Sequence[FindingEntry]
    notes: Sequence[str]
    pictures: Sequence[Series]


class PredictedRows(TypedDict):
    rows: int
    first: Sequence[Row]


class Ratios(TypedDict):
    """The exponentials of the slopes, and what they are called."""

    name: str
    rows: Sequence[Row]


class FitEntry(Entry, total=False):
    rows: int
    responses: Sequence[str]
    levels: Mapping[str, float]
    evidence_of: str | None
    interval_probability: float
    parameters: Sequence[Row]
    ratios: Ratios | None
    details: Row
    against_null: Row
    inclusion_probabilities: Mapping[str, float]
    held_out: HeldOut | None
    predictions: PredictedRows | None
    plots: Mapping[str, Series | None]


class BridgeEntry(TypedDict):
    method: str
    interval: Sequence[float]
    error_df: float
    draws: int
    evaluations: int
    overlap: float
    dimension: int
    corrections: Sequence[Row]
    draws_for: Sequence[Row]
    integrated_out: Row | None
    modes: Sequence[float]


class EvidenceEntry(Entry, total=False):
    bridge: BridgeEntry
    slowest: Sequence[Row]


class DiagnosisEntry(Entry, total=False):
    advice: Sequence[str]
    parameters: int
    latents: Sequence[Row]
    slowest: Sequence[Row]
    divergences: Sequence[Row]
    predictive: Sequence[Row]  # empty, except in runs from before `residuals`
    left_out_quantiles: Sequence[Series]
    leave_one_out: LeaveOneOut
    influential: Sequence[Row]
    learning: Sequence[Row]


class DifferenceEntry(Entry, total=False):
    kind: str | None
    constant: float | None
    terms: Sequence[Row]


class ComparedEntry(Entry, total=False):
    formula: str | None
    model: str
    terms: Sequence[str]
    columns: int
    effects: Sequence[Row]
    log_fit: float | None
    log_occam_factor: float | None
    max_log_likelihood: float | None
    leave_one_out: LeaveOneOut
    prior_probability: float
    probability: float
    probability_mcse: float
    log_bayes_factor: Measured
    priors: str
    log_jacobian: float


class ScaleEntry(TypedDict):
    scales: Sequence[float]
    leaders: list[str]
    stable_range: Sequence[float]
    reliable: list[bool]
    log_evidences: dict[str, list[float]]
    probabilities: dict[str, list[float]]
    held: list[str]
    mcse: dict[str, list[float]]
    of: NotRequired[str]


class InclusionEntry(TypedDict):
    prior_probability: float
    probability: float
    log_bayes_factor: Measured | None


class SubsetsEntry(TypedDict):
    count: int
    prior_inclusion: float
    log_evidence: float
    size_probabilities: Numbers
    scales: Sequence[float] | None
    inclusion_by_scale: dict[str, list[float]] | None


class AveragedEntry(TypedDict):
    rows: int
    interval_probability: float
    held_out: HeldOut | None
    response: str
    first_rows: Series


class ComparisonSummary(TypedDict, total=False):
    rows: int
    evidence_of: str
    proper: bool
    notes: list[str]
    reliable: bool
    warnings: Sequence[str]
    premises: Sequence[PremiseEntry]
    scale: ScaleEntry | None
    empirical_bayes: list[Row]
    predictions: AveragedEntry | None
    inclusion_probabilities: Mapping[str, float]
    inclusion: Mapping[str, InclusionEntry]
    averaged_effects: Sequence[Row]
    subsets: SubsetsEntry
    null: str


class CompareRun(Document[ComparedEntry], ComparisonSummary): ...


class CellEntry(Entry, total=False):
    prior: str
    spread: float
    leave_one_out: LeaveOneOut
    left_out: Numbers
    shrinkage: Mapping[str, float]
    nonzero: Mapping[str, float] | None
    scales: Series
    advice: str
    recovery: Sequence[Row]
    mode: Row
    probability: float
    probability_mcse: float


class SweptPrior(TypedDict):
    name: str
    log_evidence: list[float]
    mcse: list[float]
    reliable: list[bool]
    probability_at_spread: list[float]
    averaged: Measured
    probability: float
    probability_mcse: float
    shape: Series | None
    implied: Series | None


class SweepEntry(TypedDict):
    formula: str | None
    match: str
    spreads: Sequence[float]
    leaders: list[str]
    reliable: bool
    priors: list[SweptPrior]
    slopes: Sequence[str]
    least_squares: Mapping[str, Numbers] | None
    shared: str | None
    response: str | None


class PrototypeRun(Document[CellEntry]):
    sweep: SweepEntry | None


class RankedQuantity(TypedDict):
    verdict: str
    p_value: float
    pattern: str | None
    counts: Numbers


class CalibrationEntry(Entry, total=False):
    simulations: int
    failed: int
    divergent: int
    refitted: int
    failures: Sequence[Row]
    quantities: dict[str, RankedQuantity]
    band: Series | None
    models: list[str]
    reliability: Sequence[Row]


class BatchEntry(Entry, total=False):
    """Some simulations of a calibration, kept only until it is complete."""

    outcomes: list[Row]


class GalleryFigure(TypedDict):
    name: str
    title: str
    caption: str
    data: Series


class GalleryRun(Document[Entry]):
    figures: list[GalleryFigure]
