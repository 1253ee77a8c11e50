"""What one simulation leaves behind."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Outcome:
    """Ranks, or else the `failure` that left none. Its fields are JSON values.

    A calibration of Bayes factors adds which model made the data, and what the fits made of it.
    """

    ranks: list[int] | None = None
    divergent: bool = False
    refitted: bool = False
    true_model: int | None = None
    log_probabilities: list[float] | None = None
    failure: str | None = None
