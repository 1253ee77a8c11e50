"""Discrete latents that NumPyro masks, against sums that were done by hand."""

import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from numpyro import distributions as dist
from numpyro.contrib.control_flow import scan
from scipy import special, stats

from validation import NumPyroModel, estimate_evidence

pytestmark = pytest.mark.slow

Y = np.array([0.2, 1.4, 0.9])
ROWS = stats.norm.pdf(Y[:, None], [0, 1])


def test_a_masked_step_of_a_scan_acts_on_the_next():
    moves = np.array([[0.9, 0.1], [0.2, 0.8]])

    def model():
        def step(z, row):
            with numpyro.handlers.mask(mask=row[1]):
                z = numpyro.sample("z", dist.Categorical(jnp.asarray(moves)[z]))
                numpyro.sample("y", dist.Normal(z), obs=row[0])
            return z, None

        scan(step, 0, (Y, jnp.arange(3) > 0))

    exact = np.log((moves.mean(axis=0) * ROWS[1]) @ moves @ ROWS[2])
    found = estimate_evidence(NumPyroModel(model), None)
    assert found.reliable
    assert found.log_evidence == pytest.approx(exact)


def test_a_masked_entry_that_counts_only_while_another_is_zero():
    def model():
        on = numpyro.sample("on", dist.Bernoulli(0.3))
        z = numpyro.sample("z", dist.Bernoulli(jnp.full(3, 0.2)).mask(jnp.arange(3) > 0))
        numpyro.sample("y", dist.Normal(z * (1 - on)), obs=Y)

    shares = np.array([[0.5, 0.5], [0.8, 0.2], [0.8, 0.2]])
    exact = np.log(0.3 * ROWS[:, 0].prod() + 0.7 * (shares * ROWS).sum(axis=1).prod())
    found = estimate_evidence(NumPyroModel(model), None)
    assert found.reliable
    assert found.log_evidence == pytest.approx(exact)


def test_a_factor_states_the_prior_of_a_masked_latent(rng):
    """The first of x is missing, and the others were seen to be 1 and 0."""
    x, seen = np.array([0, 1, 0]), np.arange(3) > 0

    def model():
        family = dist.Bernoulli(numpyro.sample("p", dist.Beta(1, 1)))
        z = numpyro.sample("z", family.expand([3]).mask(False))
        numpyro.factor("x", jnp.where(seen & (z != x), -jnp.inf, family.log_prob(z)))
        numpyro.sample("y", dist.Normal(z), obs=Y)

    each = special.beta([2, 3], [3, 2]) * ROWS[0] * ROWS[1, 1] * ROWS[2, 0]
    first = rng.random((4, 500)) < each[1] / each.sum()
    trace = {"p": rng.beta(2 + first, 3 - first)}
    for role, mass in {"likelihood": 1, "prior": special.beta(2, 2)}.items():
        found = estimate_evidence(NumPyroModel(model), trace, roles={"x": role}, target_mcse=1e-3)
        assert found.reliable
        assert abs(found.log_evidence - np.log(each.sum() / mass)) < 4.5 * found.mcse
