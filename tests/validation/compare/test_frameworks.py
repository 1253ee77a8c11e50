"""Each framework's own sampler and constructs, for real."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.infer import MCMC, NUTS
from scipy import stats

from tests.validation.checks import codings
from validation import NumPyroModel, estimate_evidence
from validation.backends.frameworks import as_backend, draws_of
from validation.core.errors import InputError

both = pytest.mark.parametrize("grouped", [False, True], ids=["linear", "mixed"])


@pytest.mark.slow
@both
def test_pymc(grouped):
    evidence = estimate_evidence(codings.in_pymc(grouped), codings.exact_trace(grouped))
    codings.assert_right(evidence, codings.exact(grouped))


@pytest.mark.slow
@both
def test_bambi_as_fit_returns_it_and_from_a_file(grouped, tmp_path):
    model = codings.in_bambi(grouped)
    trace = model.fit(
        chains=4,
        cores=1,
        random_seed=0,
        target_accept=0.95,
        progressbar=False,
        inference_method="nutpie",
    )
    evidence = estimate_evidence(model, trace)
    codings.assert_right(evidence, codings.exact(grouped))
    assert not any("default priors" in warning for warning in evidence.warnings)
    trace.to_netcdf(tmp_path / "fit.nc", engine="h5netcdf")
    backend = as_backend(model)
    np.testing.assert_equal(
        *(backend.read(each).values["Intercept"] for each in (trace, tmp_path / "fit.nc"))
    )


@pytest.mark.slow
def test_bambis_default_priors_carry_a_warning():
    (note,) = as_backend(codings.in_bambi(True, stated=False)).inspect().notes
    assert all(f"'{name}'" in note for name in ("Intercept", "x", "1|g", "sigma"))


@pytest.mark.slow
@both
def test_numpyro_after_a_fit_in_single_precision(grouped):
    model = codings.in_numpyro(grouped)
    mcmc = MCMC(
        NUTS(model.function, target_accept_prob=0.95),
        num_warmup=500,
        num_samples=4000,
        progress_bar=False,
    )
    mcmc.run(jax.random.key(0), *model.args, **model.kwargs)
    evidence = estimate_evidence(model, mcmc)
    codings.assert_right(evidence, codings.exact(grouped))
    assert jnp.ones(1).dtype == np.float32
    assert as_backend(model).read(mcmc.get_samples()).shape == (1, 4000)


@pytest.mark.slow
def test_numpyro_is_sampled_if_need_be():
    backend = as_backend(codings.in_numpyro(True))
    codings.assert_right(
        estimate_evidence(backend, draws_of(backend, None, 0)), codings.exact(True)
    )


Y = np.array([0.3, -1.0, 2.0])


def mean_of(prior=None, extra=lambda mu: None, likelihood=lambda mu: dist.Normal(mu, 1)):
    def model():
        mu = prior() if prior else numpyro.sample("mu", dist.Normal())
        extra(mu)
        numpyro.sample("y", likelihood(mu), obs=Y)

    return NumPyroModel(model)


def estimated(model, rows=Y, precision=1.0, **options):
    """And its right value, for a normal prior of this precision."""
    total = precision + len(rows)
    draws = np.random.default_rng(0).normal(rows.sum() / total, total**-0.5, (4, 500))
    exact = stats.multivariate_normal(cov=np.eye(len(rows)) + 1 / precision).logpdf(rows)
    return estimate_evidence(model, {"mu": draws}, **options), exact


def scaled():
    with numpyro.handlers.scale(scale=3.0):
        return numpyro.sample("mu", dist.Normal())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "options", "warning"),
    [
        (
            mean_of(extra=lambda mu: numpyro.factor("f", -(mu**2))),
            {"precision": 3, "roles": {"f": "prior"}},
            "corrected by",
        ),
        (mean_of(scaled), {"precision": 3}, "corrected by"),
        (
            mean_of(likelihood=lambda mu: dist.Normal(mu, 1).mask(Y > 0)),
            {"rows": Y[Y > 0]},
            "masked",
        ),
        (mean_of(extra=lambda _: numpyro.param("p", 1.0)), {}, "no prior"),
    ],
)
def test_no_numpyro_construct_shifts_the_number_unseen(model, options, warning):
    evidence, exact = estimated(model, **options)
    assert evidence.reliable
    assert evidence.log_evidence == pytest.approx(exact, abs=4 * evidence.mcse + 1e-9)
    assert warning in " ".join(evidence.warnings)
    assert evidence.observed.rows == len(options.get("rows", Y))


def subsampled(_):
    with numpyro.plate("rows", 10, subsample_size=3):
        pass


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (mean_of(lambda: numpyro.sample("mu", dist.Normal().mask(False))), "improper"),
        (
            mean_of(
                lambda: numpyro.sample("mu", dist.ImproperUniform(dist.constraints.real, (), ()))
            ),
            "improper",
        ),
        (
            mean_of(extra=lambda _: numpyro.factor("f", -numpyro.sample("k", dist.Poisson(2)))),
            "discrete",
        ),
        (mean_of(extra=subsampled), "subsamples"),
        (mean_of(extra=lambda _: 1 / 0), "ZeroDivisionError"),
    ],
)
def test_numpyro_refusals(model, message):
    with pytest.raises(InputError, match=message):
        estimated(model)


@pytest.mark.slow
def test_no_framework_is_imported_unless_it_is_used():
    """ArviZ puts a lazy stand-in for jax among the modules, so jaxlib is looked for."""
    code = "import sys, validation as v; v.diagnose, v.NumPyroModel\n"
    code += "assert not {'jaxlib', 'bambi', 'pymc'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code], check=True)
