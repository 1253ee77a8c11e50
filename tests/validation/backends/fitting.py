"""Posterior draws with no compiling, and the test of an estimate against its right value."""

import numpy as np

from validation.backends.evidence import estimate_evidence
from validation.backends.frameworks import as_backend
from validation.backends.trace import Trace
from validation.evidence.mass.sampler import CHAINS, sample


def drawn(model):
    density, rng = as_backend(model), np.random.default_rng(0)
    centre = getattr(density, "initial_point", 0)
    starts = centre + rng.normal(0, 0.1, (8 * CHAINS, density.dimension))
    starts = starts[np.isfinite(density.log_density(starts))][:CHAINS]
    points = sample(density.integrand(), starts, 100, rng).reshape(-1, density.dimension)
    return Trace.in_chains(density.constrain(points), 4).values


def estimated(model, draws=None, **options):
    backend = as_backend(model)
    return estimate_evidence(
        backend, draws or drawn(backend), **{"max_evaluations": 12_000} | options
    )


def right(model, expected=0.0, draws=None, *, digits=12, **options):
    """`digits` are the decimals to which `expected` is given."""
    evidence = estimated(model, draws, **options)
    assert evidence.reliable, evidence.warnings
    assert evidence.mcse < 0.02
    assert abs(evidence.log_evidence - expected) < 4 * evidence.mcse + 10.0**-digits / 2
    return evidence


def doubted(model, claim, draws=None, **options):
    """The doubt, given that this premise has one and no other does."""
    evidence = estimated(model, draws, **options)
    (premise,) = [each for each in evidence.premises if each.doubts]
    assert (premise.claim, evidence.reliable) == (claim, False)
    return premise.doubts[0]
