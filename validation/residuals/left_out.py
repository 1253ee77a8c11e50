"""Each row's place in its prediction from the other rows: the leave-one-out PIT."""

import numpy as np
from numpy.random import Generator

from validation.core.arrays import Array, spaced
from validation.core.psis import leave_out_weights
from validation.residuals.pictures import banded
from validation.residuals.variable import Sample, Variable
from validation.runs.schema import Series

_ROWS, _LEVELS, _SIMULATIONS = 1000, 41, 400


def left_out_quantiles(
    variable: Variable, replicates: np.ndarray, log_likelihood: Array, rng: Generator
) -> Series | None:
    """How far the share of places below each level exceeds it, beside that of uniform places.

    The replicates and the log likelihood are (draws, rows). A row of frequency k is not left out.
    """
    sample = Sample(variable, rng)
    some = spaced(len(sample.y), _ROWS)
    terms = log_likelihood[:, sample.rows[some]].T.copy()
    if sample.weighted or not np.isfinite(terms).all():
        return None
    weights = np.exp(leave_out_weights(terms)[0]).T
    drawn, y = sample.recorded(sample.replicated(replicates, rng))[:, some], sample.y[some]
    places = (weights * ((drawn < y) + rng.random(len(y)) * (drawn == y))).sum(axis=0)
    levels = np.linspace(0, 1, _LEVELS)
    uniform = rng.multinomial(len(y), np.diff(levels), _SIMULATIONS)
    counts = np.vstack([np.histogram(places.clip(0, 1), levels)[0], uniform])
    shares = np.pad(counts.cumsum(axis=1) / len(y), ((0, 0), (1, 0)))
    return {"name": variable.name, **banded(levels, shares - levels, tail=0.005)}
