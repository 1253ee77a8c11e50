"""The model is x = (1, 2, 3), y = (1, 2, 2), with a normal-inverse-gamma prior on its slope."""

import tracemalloc

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from scipy import special, stats

from validation import diagnose
from validation.backends.evidence import estimate_evidence
from validation.backends.premises.integral import default_budget
from validation.backends.pymc.density import ModelDensity
from validation.backends.trace import Trace
from validation.core.errors import InputError

X, Y = np.array([1.0, 2, 3]), np.array([1.0, 2, 2])
EXACT = stats.multivariate_t(shape=(np.eye(3) + np.outer(X, X)) / 2, df=4).logpdf(Y)


@pytest.fixture(scope="module")
def density():
    with pm.Model() as model:
        sd = pm.InverseGamma("variance", 2, 1) ** 0.5
        pm.Normal("y", pm.Normal("w", 0, sd) * X, sd, observed=pm.Data("data", Y))
    return ModelDensity(model)


def posterior(rng, y=Y):
    mean = X @ y / 15
    variance = (1 + (y @ y - 15 * mean**2) / 2) / rng.gamma(3.5, size=(4, 1000))
    return {"variance": variance, "w": rng.normal(mean, np.sqrt(variance / 15))}


@pytest.mark.slow
def test_every_form_of_trace_gives_the_same_estimate(density, rng, tmp_path):
    draws = posterior(rng)
    tree = Trace(draws).to_tree()
    tree.to_netcdf(tmp_path / "trace.nc", engine="h5netcdf")
    dataset = tree["posterior"].to_dataset()
    extras = dataset.assign(variance_log__=np.log(dataset["variance"])).transpose("draw", "chain")
    traces = [draws, tree, dataset, extras, tmp_path / "trace.nc"]
    (evidence,) = {estimate_evidence(density, trace, max_evaluations=8000) for trace in traces}
    assert evidence.reliable
    assert evidence.warnings == ()
    assert abs(evidence.log_evidence - EXACT) < 4 * evidence.mcse < 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("shift", [0.3, 20])
def test_a_trace_of_other_data_is_noticed_without_its_data(density, rng, shift):
    evidence = estimate_evidence(density, posterior(rng, Y + shift))
    assert not evidence.reliable
    assert "other data" in evidence.warnings[0]


def test_stored_data_and_divergences_are_read(density, rng):
    tree = Trace(posterior(rng)).to_tree()
    tree["observed_data"] = xr.Dataset({"y": ("row", Y)})
    tree["sample_stats"] = xr.Dataset({"diverging": (("chain", "draw"), np.eye(4, 1000) > 0)})
    evidence = estimate_evidence(density, tree, max_evaluations=2000)
    assert evidence.reliable
    assert "diverged 4 times" in evidence.warnings[0]
    tree["sample_stats"]["diverging"][0, :9] = True
    assert not estimate_evidence(density, tree, max_evaluations=2000, method="warp3").reliable
    tree["observed_data"] = xr.Dataset({"y": ("row", Y + 1e-3)})
    evidence = estimate_evidence(density, tree, max_evaluations=2000)
    assert not evidence.reliable
    assert "other data for 'y'" in evidence.warnings[0]


@pytest.mark.parametrize(
    ("message", "damage"),
    [
        ("no draws of 'variance'", lambda d: {"w": d["w"]}),
        ("'w' has shape", lambda d: d | {"w": np.dstack([d["w"]] * 2)}),
        ("'variance' are not finite or not strictly inside", lambda d: d | {"variance": d["w"]}),
        ("differ in their", lambda d: d | {"w": d["w"][:2]}),
        ("need shape", lambda d: d | {"w": d["w"][0]}),
        ("no posterior draws", lambda d: {}),
        ("not list", lambda d: [d]),
        ("no such trace file", lambda d: "absent.nc"),
        ("not a readable NetCDF", lambda d: __file__),
    ],
)
def test_unusable_traces(density, rng, message, damage):
    with pytest.raises(InputError, match=message):
        estimate_evidence(density, damage(posterior(rng)))


def test_one_bad_point_spoils_only_itself(density):
    values = density.log_density([[0.0, 0.5], [-2000.0, 0.5]])
    expected = stats.invgamma.logpdf(1, 2) + stats.norm.logpdf([0.5, *(Y - 0.5 * X)]).sum()
    assert values[0] == pytest.approx(expected)
    assert not np.isfinite(values[1])


def test_expressions_are_batched_and_follow_the_data(density, rng):
    model, points, extra = density.model, rng.normal(size=(9, 2)), pt.vector()
    (product,) = density.express([model["variance"] * model["data"]])
    function, weights = density.batched(product @ extra, extra), rng.normal(size=(9, 3))
    for y in (2 * Y, Y):
        model.set_data("data", y)
        np.testing.assert_allclose(function(points, weights), np.exp(points[:, 0]) * (weights @ y))


def test_operations_that_numpy_lacks_match_scipy(density, rng):
    a, b = density.point[0], density.point[1]
    terms = [pt.softplus(a), pt.log1mexp(-abs(a)), pt.clip(a, -1, 1), a * b * pt.sin(a) + a + b]
    points = rng.normal(size=(50, 2)) * np.geomspace(1e-9, 900, 50)[:, None]
    x, y = points.T
    expected = [-special.log_expit(-x), stats.expon.logcdf(abs(x)), x.clip(-1, 1)]
    expected.append(x * y * np.sin(x) + x + y)
    found = density.batched(pt.stack(terms))(points)
    np.testing.assert_allclose(found.T, expected, rtol=1e-9, atol=1e-15)


@pytest.mark.slow
def test_large_data_take_little_memory_and_few_evaluations(rng):
    y = rng.normal(size=100_000)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mean"), observed=y)
    density, n = ModelDensity(model), len(y)
    assert default_budget(density.cost()).usual < 20_000
    draws = {"mean": rng.normal(y.sum() / (n + 1), (n + 1) ** -0.5, (2, 500))}
    density.gradient(np.zeros((1, 1)))
    tracemalloc.start()
    evidence = estimate_evidence(density, draws, max_evaluations=600)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 64 * 2**20
    exact = stats.norm.logpdf(y).sum() + y.sum() ** 2 / (2 * n + 2) - np.log(n + 1) / 2
    assert abs(evidence.log_evidence - exact) < 4 * evidence.mcse < 1e-6


def divergent(values, count=40):
    diverging = np.arange(4000).reshape(4, 1000) % (4000 // count) == 0
    return Trace(values, {"diverging": diverging})


@pytest.mark.slow
@pytest.mark.parametrize("target", [None, 0.001])
def test_divergences_do_not_matter_where_the_neck_is_followed_without_the_draws(target, rng):
    """Eight centred schools, from a sampler that never took tau below 0.05."""
    y = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
    errors = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
    with pm.Model() as model:
        effects = pm.Normal("effects", 0, pm.HalfCauchy("tau", 5), shape=8)
        pm.Normal("y", effects, errors, observed=y)
    logs = np.linspace(-20, 8, 5601)
    taus = np.exp(logs)
    joint = stats.norm.logpdf(y, 0, np.hypot(taus[:, None], errors)).sum(axis=1)
    joint += stats.halfcauchy.logpdf(taus, scale=5) + logs
    tau = rng.choice(taus[logs > -3], (4, 1000), p=special.softmax(joint[logs > -3]))
    shrunk = tau[..., None] ** 2 / (tau[..., None] ** 2 + errors**2)
    draws = {"tau": tau, "effects": rng.normal(shrunk * y, np.sqrt(shrunk) * errors)}
    evidence = estimate_evidence(model, divergent(draws), target_mcse=target)
    assert (
        abs(evidence.log_evidence - special.logsumexp(joint, b=0.005)) < 4 * evidence.mcse < 0.004
    )
    assert evidence.covered
    classical = estimate_evidence(model, divergent(draws), method="warp3")
    assert not classical.reliable
    assert any("mass it cannot reach" in warning for warning in classical.warnings)


@pytest.mark.slow
def test_a_target_is_the_default_where_the_evidence_is_one_result_of_many(density, rng):
    trace = divergent(posterior(rng))
    evidence = diagnose(density.model, trace).evidence
    assert evidence.reliable
    assert abs(evidence.log_evidence - EXACT) < 4 * evidence.mcse < 0.004
    assert evidence.evaluations < estimate_evidence(density, trace).evaluations
