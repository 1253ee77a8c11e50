"""A user's own simulator, which says what the model was meant to be."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import special, stats

from validation.calibration.subject import Subject
from validation.core.arrays import Arrays, spaced
from validation.core.checks import Check
from validation.core.errors import InputError
from validation.core.series import judge
from validation.core.user_code import users_code

Simulator = Callable[[Generator], Mapping[str, Any]]
Shapes = Mapping[str, tuple[int, ...]]
_DRAWS, _QUANTITIES = 4000, 200


def simulated(
    simulator: Simulator, rng: Generator, free: Shapes, observed: Shapes
) -> tuple[Arrays, Arrays]:
    """Its parameters and its data, which must be the model's in name and shape."""
    with users_code("the simulator"):
        drawn = simulator(rng)
    if not isinstance(drawn, Mapping):
        raise InputError(
            f"the simulator must return a dict of values by name, not {type(drawn).__name__}"
        )
    for name, shape in {**free, **observed}.items():
        if name not in drawn or np.shape(drawn[name]) != shape:
            found = f"it has shape {np.shape(drawn[name])}" if name in drawn else "it is missing"
            raise InputError(f"the simulator must return {name!r} with shape {shape}, but {found}")
    return {k: np.asarray(drawn[k]) for k in free}, {k: np.asarray(drawn[k]) for k in observed}


def check_simulators(subject: Subject, seed: int, false_alarm_rate: float) -> Check | None:
    """The simulator's draws against the model's own, if it can make any.

    It needs no fit, and sees a wrong prior that the data would swamp in the ranks.
    """
    if subject.simulate_itself is None:
        return None
    rng, samples = np.random.default_rng([seed, 2**40]), []
    for simulate in (subject.simulate, subject.simulate_itself):
        rows = []
        for _ in range(_DRAWS):
            parameters, data = simulate(rng)
            subject.load(data)
            rows.append(
                subject.quantities({name: value[None] for name, value in parameters.items()})[0]
            )
        samples.append(
            np.nan_to_num(rows, nan=-np.inf).astype(np.float32).T
        )  # rounding makes no difference
    z_scores = {}
    for j in spaced(len(subject.labels), _QUANTITIES):
        test = stats.ks_2samp(samples[0][j], samples[1][j], method="asymp")
        z_scores[subject.labels[j]] = float(
            test.statistic_sign * special.ndtri(max(test.pvalue, 1e-300) / 2)
        )
    return judge("simulator", z_scores, false_alarm_rate)
