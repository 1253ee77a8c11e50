"""Stan's own sampler, on the posterior or on the prior."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from validation.backends.sampling import Effort, SamplerError
from validation.backends.stan.runtime import in_one_line, quietly, stanli
from validation.backends.stan_csv import trace_of
from validation.backends.trace import Trace
from validation.core.arrays import Array

_DENSE_METRIC = 50  # dimensions


def trace_from(fit: Any) -> Trace:
    """Of what stanli's sampler returns."""
    labels = [*fit.names, *stanli().SAMPLER_COLUMNS]
    return trace_of(labels, np.concatenate([fit.draws(), fit.sampler_stats], axis=2))


def sample(
    mir: str, data: Mapping[str, Any], start: Array, effort: Effort, seed: int, depth: int = 10
) -> Trace:
    """`start`, in Stan's order, serves if Stan finds no point with a density."""
    options = {
        "chains": effort.chains,
        "seed": int(np.random.default_rng(seed).integers(2**31)),
        "warmup": effort.tune,
        "samples": effort.draws,
        "delta": effort.target_accept,
        "max_depth": depth,
        "metric": "dense_e" if len(start) <= _DENSE_METRIC else "diag_e",
        "refresh": 0,
    }
    with quietly(), warnings.catch_warnings(action="ignore"):
        model = stanli().Model(mir=mir, data=data)
        for inits in (None, start):
            try:
                return trace_from(model.sample(inits=inits, **options))
            except RuntimeError as error:
                why = in_one_line(error)
    raise SamplerError(f"Stan's sampler gave up: {why}")
