"""What a calibration returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from validation.fit.result import Result
from validation.runs.schema import CalibrationEntry

if TYPE_CHECKING:
    import numpy as np
    from matplotlib.figure import Figure
    from numpy.typing import NDArray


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
    """

    simulations: int
    ranks: dict[str, NDArray[np.int_]]
    p_values: dict[str, float]
    failures: dict[int, str]
    _details: CalibrationEntry = field(default_factory=CalibrationEntry)

    def to_dict(self) -> CalibrationEntry:
        """The case as it stands in results.json."""
        return {**super().to_dict(), "coefficients": None, **self._details}

    def plot(self) -> Figure:
        """The ECDF of each quantity's ranks, less the uniform one, with its band."""
        from validation.report.figures.calibrate import ecdf

        return ecdf(self.to_dict())
