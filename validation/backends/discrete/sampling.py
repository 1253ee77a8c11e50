"""Draws of a summed model's parameters; or if it has none, exact draws of its latents.

No framework's sampler knows the sum, and its batched density is cheap only for many points at
once. So each chain is made of several short ones, end to end, which all move together.
"""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.random import Generator

from validation.backends.sampling import Effort, Sampler
from validation.backends.trace import Trace
from validation.core.arrays import Array
from validation.core.chains import autocorrelation_time
from validation.core.errors import InputError
from validation.evidence.mass.sampler import CHAINS, sample

if TYPE_CHECKING:
    from validation.backends.discrete.summed import Summed

_AFFORDABLE = 300_000  # in the units of Backend.cost
_SLOW = 12  # draws for each effective one


def sampler_of(backend: "Summed", start: Array) -> Sampler:
    """Where the sum is dear, the framework samples the latents with the rest."""
    if backend.dimension and backend.cost() > _AFFORDABLE:
        return backend.joint.sampler()
    return partial(_trace, backend, start)


def _trace(backend: "Summed", start: Array, effort: Effort, seed: int) -> Trace:
    rng = np.random.default_rng(seed)
    if backend.dimension:
        values = backend.constrain(np.concatenate(_chains(backend, start, effort, rng)))
    else:
        values = backend.recovered(np.zeros((effort.chains * effort.draws, 0)), rng)
    return Trace.in_chains(values, effort.chains)


def _chains(backend: "Summed", start: Array, effort: Effort, rng: Generator) -> Array:
    width = max(CHAINS // effort.chains, 8)
    length, count = -(-effort.draws // width), width * effort.chains
    starts = start + rng.uniform(-1, 1, (8 * count, len(start))) * rng.random((8 * count, 1))
    if len(starts := starts[np.isfinite(backend.log_density(starts))]) < 2:
        raise InputError("the model's density is zero or NaN wherever a chain might start")
    short = sample(backend.integrand(), np.resize(starts, (count, len(start))), length, rng)
    chains = short.reshape(effort.chains, width * length, -1)
    if autocorrelation_time(chains).max() > _SLOW:
        # One mass matrix cannot suit several modes. So each chain keeps to one, as NUTS would.
        homes = chains[:, rng.integers(length, size=width)]
        homes = homes + 1e-3 * chains.std(axis=(0, 1)) * rng.normal(size=homes.shape)
        apart = [sample(backend.integrand(), home, length, rng, roam=False) for home in homes]
        chains = np.reshape(apart, chains.shape)
    return chains[:, : effort.draws]
