"""The density that is integrated is the one that NumPyro samples, and its mass is known."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.contrib.control_flow import cond, scan
from numpyro.distributions import constraints, transforms
from numpyro.infer import MCMC, NUTS
from scipy import integrate, stats

from tests.validation.backends.fitting import doubted, drawn, right
from validation import Evidence, NumPyroModel, bayes_factor, diagnose
from validation.backends.frameworks import as_backend
from validation.backends.premises.meaning import Meaning
from validation.evidence.premises import Claim

STEPS = np.array([1.0, 2, 3, 4])
Y = np.array([3.2, 2.4, 4, 3.5, 2.9])


def random_walk(y):
    def step(before, seen):
        x = numpyro.sample("x", dist.Normal(before, 1))
        numpyro.sample("y", dist.Normal(x, 1), obs=seen)
        return x, None

    scan(step, 0.0, y)


@pytest.mark.slow
def test_a_walk_in_a_scan(rng):
    backend = as_backend(NumPyroModel(random_walk, STEPS))
    right(backend, -7.1301, digits=4)
    y = np.array([backend.simulate(rng)["y"] for _ in range(400)])
    assert stats.kstest(y[:, 3], stats.norm(0, 5**0.5).cdf).pvalue > 1e-5


@pytest.mark.slow
def test_positive_steps_in_a_scan():
    def model():
        def step(before, seen):
            x = numpyro.sample("x", dist.LogNormal(jnp.log(before), 1))
            numpyro.sample("y", dist.Normal(jnp.log(x), 1), obs=seen)
            return x, None

        scan(step, 1.0, STEPS)

    right(NumPyroModel(model), -7.1301, digits=4)


@pytest.mark.slow
def test_a_site_in_a_cond():
    def model():
        def sd(scale):
            return lambda _: numpyro.sample("m", dist.Normal(0.0, scale))

        numpyro.sample("y", dist.Normal(cond(True, sd(2.0), sd(9.0), None)), obs=Y)

    right(NumPyroModel(model), -8.0660, digits=4)


def residuals(observe):
    def model():
        observe(numpyro.sample("m", dist.Normal(0, 2)))

    return NumPyroModel(model)


def one_by_one(m):
    for i, y in enumerate(Y):
        numpyro.sample(f"y{i}", dist.Normal(), obs=m - y)


@pytest.fixture(scope="module")
def plain():
    model = residuals(lambda m: numpyro.sample("y", dist.Normal(m), obs=Y))
    return right(model, -8.0660, digits=4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "observe", [lambda m: numpyro.sample("y", dist.Normal(), obs=Y - m), one_by_one]
)
def test_an_observed_residual_is_a_likelihood_of_the_data(observe, plain, rng):
    backend = as_backend(residuals(observe))
    assert bayes_factor(right(backend, -8.0660, digits=4), plain).reliable
    again = [np.hstack([*backend.replicate(np.array([7.0]), rng).values()]) for _ in range(60)]
    assert stats.kstest(np.ravel(again), stats.norm(7).cdf).pvalue > 1e-5


@pytest.mark.slow
def test_a_standardised_residual_lacks_its_jacobian():
    def model():
        numpyro.sample("y", dist.Normal(), obs=Y / numpyro.sample("s", dist.LogNormal()))

    assert "not by a shift" in doubted(NumPyroModel(model), Claim.ROLES)


MISSING = np.array([0.4, np.nan, 1.3, 0.9, -0.2])


def with_obs_mask():
    mean = numpyro.sample("mean", dist.Normal())
    with numpyro.plate("rows", 5):
        numpyro.sample("y", dist.Normal(mean), obs=MISSING, obs_mask=~np.isnan(MISSING))


def masked_event():
    mean = numpyro.sample("mean", dist.Normal())
    rows = dist.Normal(mean).expand([5]).mask(~np.isnan(MISSING))
    numpyro.sample("y", rows.to_event(1), obs=MISSING)


def filled_in(y):
    mean = numpyro.sample("mean", dist.Normal())
    guess = numpyro.sample("guess", dist.Normal().mask(False))
    numpyro.sample("y", dist.Normal(mean), obs=y.at[1].set(guess))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Out-of-support")
@pytest.mark.parametrize(
    "model",
    [
        NumPyroModel(with_obs_mask),
        NumPyroModel(masked_event),
        NumPyroModel(filled_in, jnp.array(MISSING)),
    ],
    ids=repr,
)
def test_missing_values(model):
    assert right(model, -5.2545, digits=4).observed.rows == 4


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Out-of-support")
def test_the_idle_entries_of_obs_mask_do_not_fail_a_fit():
    mcmc = MCMC(
        NUTS(with_obs_mask),
        num_warmup=500,
        num_samples=3000,
        num_chains=2,
        chain_method="sequential",
        progress_bar=False,
    )
    mcmc.run(jax.random.key(0))
    diagnosis = diagnose(NumPyroModel(with_obs_mask), mcmc)
    assert diagnosis.verdict == "pass", diagnosis
    assert diagnosis.evidence.log_evidence == pytest.approx(
        -5.2545, abs=1e-4 + 4 * diagnosis.evidence.mcse
    )


def under(prior, y):
    def model():
        numpyro.sample("y", dist.Normal(prior()), obs=y)

    return NumPyroModel(model)


def positive_normal(loc=0.0):
    normal = dist.Normal(loc)
    normal.support = constraints.positive
    return numpyro.sample("x", normal)


def two_uniforms():
    parts = [dist.Uniform(0.0, 1.0), dist.Uniform(0.0, 4.0)]
    return numpyro.sample(
        "x", dist.MixtureGeneral(dist.Categorical(np.ones(2) / 2), parts, support=parts[0].support)
    )


def by_quadrature(weight, y, low=0, high=np.inf):
    def total(f):
        return integrate.quad(f, low, high, epsabs=1e-13)[0]

    return math.log(total(lambda x: weight(x) * stats.norm.pdf(y, x)) / total(weight))


def squared():
    return numpyro.sample(
        "x", dist.TransformedDistribution(dist.Normal(1), transforms.PowerTransform(2.0))
    )


def scaled():
    with numpyro.handlers.scale(scale=2.0):
        return numpyro.sample("x", dist.Exponential())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("prior", "y", "expected"),
    [
        (positive_normal, 1.0, -1.0965),
        (two_uniforms, 3.0, -3.8444),
        (squared, 1.0, by_quadrature(lambda x: stats.norm.pdf(x**0.5, 1) / x**0.5, 1)),
        # NumPyro scales the Jacobian as well, so the density that it samples is x·exp(−2x).
        (scaled, 1.0, by_quadrature(stats.gamma(2, scale=0.5).pdf, 1)),
    ],
)
def test_a_prior_is_divided_by_its_mass_on_the_support_that_is_sampled(prior, y, expected):
    (correction,) = right(under(prior, y), expected, digits=4).corrections
    assert correction.variable == "x"


@pytest.mark.slow
def test_a_cut_that_the_posterior_never_feels():
    """Near the posterior nothing is cut off, but in all half of the prior is."""
    model = under(lambda: positive_normal(numpyro.sample("centre", dist.Normal(0, 3))), 12.0)
    right(model, stats.norm.logpdf(12, 0, 11**0.5) + math.log(2))


@pytest.mark.slow
def test_a_latent_hurdle_has_an_atom():
    model = under(lambda: numpyro.sample("x", dist.HurdleGamma(0.3, 2.0, 1.0)), 1.0)
    assert "point masses" in doubted(model, Claim.PRIOR)


@pytest.mark.slow
def test_a_density_that_is_misread_is_doubted(monkeypatch):
    backend = as_backend(under(lambda: numpyro.sample("x", dist.Normal()), 1.0))
    draws, ours = drawn(backend), backend.log_density
    monkeypatch.setattr(backend, "log_density", lambda points: ours(points) + 0.001)
    assert "differs from the framework's" in doubted(backend, Claim.DENSITY, draws)


def meaning(function):
    """The premises on masses and roles, which need no true draws."""
    backend = as_backend(NumPyroModel(function))
    points = np.random.default_rng(0).normal(0.5, 0.1, (50, backend.dimension))
    return Meaning(backend, backend.inspect(), {}, points, False, 0).applied(Evidence(0.0))


@pytest.mark.slow
def test_a_residual_over_known_errors_gets_its_jacobian():
    errors = np.array([0.1, 0.2, 0.3, 0.2, 2])
    found = meaning(
        residuals(lambda m: numpyro.sample("y", dist.Normal(), obs=(Y - m) / errors)).function
    )
    assert found.reliable
    assert found.log_evidence == pytest.approx(-np.log(errors).sum())


def test_a_soft_constraint_is_no_datum():
    def observe(m):
        numpyro.sample("y", dist.Normal(m), obs=Y)
        numpyro.sample("c", dist.Normal(0, 0.1), obs=m - 1.0)

    assert "'c' could be prior" in meaning(residuals(observe).function).warnings[0]


def test_a_vector_that_a_plate_repeats_is_doubted():
    def observe(m):
        with numpyro.plate("rows", 3):
            numpyro.sample("y", dist.Multinomial(6, logits=m * STEPS), obs=np.array([1, 2, 3, 0]))

    assert "broadcasting" in meaning(residuals(observe).function).warnings[0]


@pytest.mark.slow
def test_intervals_and_ordered_shares_are_ordinary():
    def model():
        to_cuts = transforms.SimplexToOrderedTransform()
        cuts = numpyro.sample(
            "cuts", dist.TransformedDistribution(dist.Dirichlet(np.ones(3)), to_cuts)
        )
        law = dist.IntervalCensoredDistribution(dist.Normal(cuts[0]), np.zeros(3), np.zeros(3))
        numpyro.sample("y", law, obs=np.array([[0.0, 1], [1, 2], [-1, 3]]))

    found = meaning(model)
    assert (found.reliable, found.corrections) == (True, ())


@pytest.mark.slow
def test_a_reversed_scan_gives_back_the_values_that_it_takes(rng):
    def model():
        scan(lambda x, _: (numpyro.sample("x", dist.LogNormal(x)), None), 0.0, STEPS, reverse=True)

    backend, points = as_backend(NumPyroModel(model)), rng.normal(size=(2, 4))
    assert backend.unconstrain(backend.constrain(points)) == pytest.approx(points)
