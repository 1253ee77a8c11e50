"""Hold a model's own forward draws to a user's simulator, which says what it was meant to be."""

import numpy as np
from scipy import special, stats

from validation.calibration.subject import Simulate, Subject
from validation.core.arrays import spaced
from validation.core.checks import Check
from validation.core.series import judge

_DRAWS, _QUANTITIES = 4000, 200


def check_simulators(subject: Subject, seed: int, false_alarm_rate: float) -> Check | None:
    """A Kolmogorov–Smirnov test of each quantity, if there are two ways to simulate.

    It needs no fit, and sees a wrong prior that the data would swamp in the ranks.
    """
    if subject.control is None:
        return None
    rng, z_scores = np.random.default_rng([seed, 2**40]), {}

    def sample(simulate: Simulate) -> np.ndarray:
        """In single precision, so that a constant does not vary by rounding."""
        rows = [subject.of_truth(*simulate(rng)) for _ in range(_DRAWS)]
        return np.nan_to_num(rows, nan=-np.inf).astype(np.float32).T

    meant, own = sample(subject.simulate), sample(subject.control)
    for j in spaced(len(subject.labels), _QUANTITIES):
        test = stats.ks_2samp(meant[j], own[j], method="asymp")
        z = test.statistic_sign * special.ndtri(max(test.pvalue, 1e-300) / 2)
        z_scores[subject.labels[j]] = float(z)
    return judge("simulator", z_scores, false_alarm_rate)
