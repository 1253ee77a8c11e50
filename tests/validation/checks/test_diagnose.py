"""`diagnose` on models that suit their data, and on some that do not."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

from tests.command import run
from validation import InputError, NumPyroModel, diagnose
from validation.backends.frameworks import as_backend
from validation.backends.from_density import FromDensity
from validation.backends.premises.likelihood import likelihood_of
from validation.fit.code_residuals import Observations

N = 200
X, NOISE = np.random.default_rng(3).normal(size=(2, N))
TIMES, LIMITS = np.random.default_rng(4).exponential([[1], [0.5]], (2, N))
SEEN, FOLLOWED = TIMES < LIMITS, np.minimum(TIMES, LIMITS)


def line(y):
    """With its exact posterior."""
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("slope") * pm.Data("dose", X), observed=y)
    precision = 1 + X @ X
    draws = np.random.default_rng(0).normal(X @ y / precision, precision**-0.5, (4, 500))
    return model, {"slope": draws}


def residuals(model, draws, **more):
    backend = as_backend(model)
    points = backend.unconstrain({name: np.ravel(values) for name, values in draws.items()})
    return Observations(backend, backend.inspect(), {}, points).residuals(0, **more)


@pytest.mark.slow
def test_a_misfit_fails_the_model_and_names_the_predictor(tmp_path):
    found = diagnose(*line(X + 0.7 * (X**2 - 1) + 0.7 * NOISE), evidence=False)
    assert (found.verdict, found.cause, found.evidence) == ("fail", "model", None)
    assert "curve with 'dose'" in found.reason
    assert "try a square" in found.advice[0]
    assert "Residuals of y" in found.report(tmp_path / "run").read_text()


@pytest.mark.slow
def test_draws_in_doubt_do_not_convict_the_model():
    model, draws = line(X + 0.7 * (X**2 - 1) + 0.7 * NOISE)
    found = diagnose(model, {"slope": draws["slope"][:, :20]}, evidence=False)
    assert found.verdict == "inconclusive"
    assert "curve with 'dose'" in found.reason


@pytest.mark.slow
def test_a_column_that_the_model_leaves_out_is_found_once_handed_in(rng, capsys, tmp_path):
    site = rng.permutation(N) % 2
    y = X + 0.6 * (2 * site - 1) + 0.8 * NOISE
    diagnose(*line(y), evidence=False).assert_passed()
    table = pd.DataFrame({"<b>site": np.array(["north", "south"])[site], "y": y, "mg": 10 * X})
    table.to_csv(tmp_path / "rows.csv", index=False)
    np.savez(tmp_path / "draws.npz", **line(y)[1])
    (code := tmp_path / "model.py").write_text(
        f"from {__name__} import line\nimport numpy as np\n"
        f"model = line(np.array({y.tolist()}))[0]\nwidth = np.ptp\n"
    )
    options = "--predictors", tmp_path / "rows.csv", "--statistic", f"{code}:width"
    given = f"{code}:model", tmp_path / "draws.npz", *options, "--no-evidence"
    outcome = run(capsys, "diagnose", *given, "--out", tmp_path / "run")
    assert (outcome.status, "differ by '<b>site'" in " ".join(outcome.out.split())) == (1, True)
    assert "<b>site" not in (tmp_path / "run" / "index.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"predictors": {"age": X[1:]}}, "'age' has shape"),
        ({"predictors": [X]}, "must be a DataFrame"),
        ({"statistics": np.sort}, "one finite number"),
        ({"statistics": {"odd": lambda y: y[N]}}, "'odd' raised IndexError"),
        ({"statistics": [3]}, "must be a function"),
        ({"target_accept": 1}, "between 0 and 1"),
        ({"target_accept": 0.9}, "no use with a trace"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        diagnose(*line(X), **options)


@pytest.mark.slow
def test_the_sampler_starts_from_the_acceptance_rate_given(monkeypatch):
    model, draws = line(X + NOISE)
    backend, asked = as_backend(model), []

    def sampler(effort, _):
        asked.append(effort.target_accept)
        return backend.read(draws)

    monkeypatch.setattr(backend, "sampler", lambda: sampler)
    diagnose(backend, target_accept=0.97, evidence=False)
    assert asked == [0.97]


def by_censored(rate):
    limit = np.where(SEEN, np.inf, FOLLOWED)
    pm.Censored("t", pm.Exponential.dist(rate), lower=None, upper=limit, observed=FOLLOWED)


def by_density(rate):
    def logp(t, rate, seen):
        return seen * pt.log(rate) - rate * t

    pm.CustomDist("t", rate, 1.0 * SEEN, logp=logp, observed=FOLLOWED)


def by_potential(rate):
    pm.Exponential("t", rate, observed=FOLLOWED[SEEN])
    pm.Potential("survivors", -rate * FOLLOWED[~SEEN])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("coding", "true", "false"),
    [
        (by_censored, "none", "misfit"),
        (by_density, "none", "misfit"),
        (by_potential, "unchecked", "unchecked"),
    ],
)
def test_censored_rows_are_intervals(coding, true, false, rng):
    with pm.Model() as model:
        coding(pm.Gamma("rate", 1, 1))
    rate = rng.gamma(1 + SEEN.sum(), 1 / (1 + FOLLOWED.sum()), 100)
    assert residuals(model, {"rate": rate})["standing"] == true
    assert residuals(model, {"rate": 3 * rate})["standing"] == false


def test_a_density_alone_is_drawn_from(rng):
    with pm.Model() as model:
        pm.CustomDist("y", pm.Normal("mu"), logp=lambda y, mu: -pt.abs(y - mu), observed=X[:20])
    backend, points = as_backend(model), np.array([[0.0], [0.5], [1.0]])
    reading = likelihood_of(backend, backend.inspect(), points, {}).readings["y"]
    sampler = FromDensity(backend.over_data("y"), reading, 0)
    for point in points:
        drawn = sampler(point, 50, rng).ravel()
        assert stats.kstest(drawn, stats.laplace(point[0]).cdf).pvalue > 0.001


@pytest.mark.slow
def test_numpyros_weights_and_arguments_are_read(rng):
    import numpyro
    from numpyro import distributions

    def weighted(x, weights, y, unused):
        rate = numpyro.sample("rate", distributions.Gamma(1, 1))
        with numpyro.handlers.scale(scale=weights):
            numpyro.sample("y", distributions.Poisson(rate * x), obs=y)

    x = rng.integers(1, 4, N)
    rows, counts = np.unique(np.column_stack([x, y := rng.poisson(x)]), axis=0, return_counts=True)
    given = NumPyroModel(weighted, 1.0 * rows[:, 0], 1.0 * counts, rows[:, 1], np.sin(rows[:, 1]))
    found = residuals(given, {"rate": rng.gamma(1 + y.sum(), 1 / (1 + x.sum()), 100)})
    assert (found["standing"], found["rows"]) == ("none", N)
    assert [panel["name"] for panel in found["pictures"][0]["against"]] == ["x"]


@pytest.mark.slow
def test_bambis_predictors_have_the_names_of_its_columns():
    import bambi

    table = pd.DataFrame({"y": NOISE, "x": X, "unused": TIMES, "g": np.arange(N) % 5})
    backend = as_backend(bambi.Model("y ~ scale(x) + (1|g)", table))
    found = backend.predictors("y")
    assert ([*found], found["g"].dtype.kind) == (["x", "g"], "U")


@pytest.mark.slow
@pytest.mark.parametrize(("shift", "verdict"), [(0, "inconclusive"), (0.5, "fail")])
def test_switched_labels_are_told_from_other_modes(shift, verdict, rng):
    y = NOISE + np.where(X > 0, 5, -5)
    with pm.Model() as model:
        pm.NormalMixture("y", [0.5, 0.5], pm.Normal("mu", 0, 10, shape=2), sigma=1, observed=y)
    sides = [y[X > 0], y[X <= 0]]
    mu = rng.normal([s.mean() for s in sides], [len(s) ** -0.5 for s in sides], (4, 500, 2))
    mu[2:] = mu[2:, :, ::-1] + shift
    found = diagnose(model, {"mu": mu}, evidence=False)
    assert (found.verdict, "switched labels" in found.reason) == (verdict, not shift)
