"""What a calibration returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, cast

import numpy as np

from validation.fit.result import Result
from validation.runs.schema import CalibrationEntry

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Calibration(Result):
    """A `Result` from simulations. It has no reference, evidence or trace of its own.

    Attributes
    ----------
    simulations
        How many were run, those that failed included.
    ranks
        By quantity, the truth's rank among 99 draws, in each simulation that did not fail.
    p_values
        By quantity, the chance that uniform ranks would stray as far as its own.
    failures
        By the number of the simulation, from 0: why it gave no ranks.
    detectable
        The errors that the run would have caught; infinite if it would have caught none.
        For Bayes factors, `log_evidence` is the error in one model's.
    verdict, cause, reason, checks
        As for any `Result`, which also gives it `assert_passed` and `report`.
    """

    simulations: int
    ranks: dict[str, np.ndarray]
    p_values: dict[str, float]
    failures: dict[int, str]
    command: ClassVar[str] = "calibrate"

    def to_dict(self) -> CalibrationEntry:
        """The case as it stands in results.json."""
        return cast(CalibrationEntry, super().to_dict())

    def plot(self, figure: int | str = 0) -> Figure:
        """The ECDF of each quantity's ranks, less the uniform one, with its band."""
        from validation.report.figures import for_the_user
        from validation.report.figures.calibrate import ecdf

        return super().plot(figure) if figure else for_the_user(lambda: ecdf(self.to_dict()))
