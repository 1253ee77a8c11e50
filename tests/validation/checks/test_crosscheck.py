"""`crosscheck` with a user's own twin or draws."""

import numpy as np
import pymc as pm
import pytest
import xarray as xr

import analytic
from benchmarks import faults
from tests.catalogue import MODELS, data_for
from tests.command import exact_trace
from validation import crosscheck
from validation.backends.sampling import Effort
from validation.backends.trace import Trace
from validation.checks.validate.trial import Harness
from validation.data import Design
from validation.fit.settings import Settings
from validation.fit.table import TableFit

MODEL, DESIGN = faults.MODEL, faults.design(0)
X, y = DESIGN.X, DESIGN.y
TRACE = exact_trace(MODEL, DESIGN)


def verdicts(result):
    return {check.name: check.verdict for check in result.checks}


@pytest.mark.slow
def test_shifted_draws_fail_with_cause_sampler():
    model, data = analytic.KnownNoise(precision=1, noise_precision=1), ([[1], [2], [3]], [1, 2, 2])
    w = np.random.default_rng(0).normal(11 / 15, 15**-0.5, (4, 1000))
    assert crosscheck(model, *data, trace={"w": w}).verdict == "pass"
    result = crosscheck(model, *data, trace={"w": w + 0.2 * 15**-0.5})
    assert (result.verdict, result.cause) == ("fail", "sampler")
    with pytest.raises(AssertionError, match=r"means +fail +1 of 1 are past .* mean of w\[x1\]"):
        result.assert_passed()
    assert "cause: sampler" in result._repr_html_()


@pytest.mark.slow
@pytest.mark.parametrize(("chains", "draws"), [(4, 20), (4, 5), (1, 20), (2, 1)])
def test_few_draws_are_inconclusive(chains, draws):
    result = crosscheck(MODEL, X, y, draws=draws, chains=chains)
    assert (result.verdict, result.cause) == ("inconclusive", None)
    assert "too few effective draws" in result.reason


@pytest.mark.slow
def test_a_case_takes_the_draws_that_a_pass_needs():
    result = crosscheck(MODEL, X, y, chains=1, false_alarm_rate=1e-6)
    result.assert_passed()
    assert result.trace["posterior"].sizes["draw"] > 2000


@pytest.mark.slow
def test_a_seed_fixes_the_numbers_whatever_ran_before():
    first = crosscheck(MODEL, X, y, draws=100)
    crosscheck(MODEL.rescaled(5), X[:9], 3 * y[:9], draws=100)
    assert crosscheck(MODEL, X, y, draws=100).to_dict() == first.to_dict()


@pytest.mark.slow
def test_pymcs_own_sampler():
    model = analytic.NormalInverseGamma(precision=1, noise_shape=2, noise_scale=1)
    result = crosscheck(model, [[1], [2], [3]], [1, 2, 2], sampler="pymc", chains=2)
    result.assert_passed()
    assert result.evidence.log_evidence == pytest.approx(
        -4.250340, abs=4.5 * result.evidence.mcse + 1e-6
    )


@pytest.mark.slow
def test_divergences_withhold_a_pass():
    trace = Trace(TRACE).to_tree()
    trace["sample_stats"] = xr.Dataset(
        {
            "diverging": (
                ("chain", "draw"),
                np.eye(4, 1000, dtype=bool) | np.eye(4, 1000, 9, dtype=bool),
            )
        }
    )
    result = crosscheck(MODEL, X, y, trace=trace)
    assert result.verdict == "inconclusive"
    assert "8 of 4,000 draws divergent" in result.reason


def own_style(X, y):
    """Literal integers, a precision, non-centred slopes and a separate intercept."""
    with pm.Model() as model:
        sd = pm.math.sqrt(1 / pm.Gamma("tau", 3, 2))
        level = pm.Normal("level", 0.5, 2 * sd)
        slopes = pm.Deterministic("slopes", 0.5 + 2 * sd * pm.Normal("z", shape=3))
        pm.Normal("y", level + X[:, 1:] @ slopes, sd, observed=y)
    return model


@pytest.mark.slow
def test_a_twin_in_the_users_own_style():
    names = {"w": ["level", "slopes"], "noise_precision": "tau"}
    trace = {
        "level": TRACE["w"][..., 0],
        "slopes": TRACE["w"][..., 1:],
        "tau": 1 / TRACE["noise_variance"],
    }
    result = crosscheck(MODEL, X, y, twin=own_style, trace=trace, names=names)
    assert set(verdicts(result).values()) == {"pass"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("width", "expected"), [(1, ("pass", None)), (0.5, ("fail", "undetermined"))]
)
def test_a_twin_with_extra_variables_is_judged_by_moments_and_evidence(width, expected, rng):
    with pm.Model() as twin:
        w = pm.Deterministic("w", pm.Normal("a", 0, 0.6 * width) + pm.Normal("b", 0, 0.8 * width))
        pm.Normal("y", w * np.array([1, 2, 3]), 1, observed=[1, 2, 2])
    covariance = np.linalg.inv(np.diag([0.36, 0.64] ** np.array(-1.0)) / width**2 + 14)
    a, b = rng.multivariate_normal(covariance @ [11, 11], covariance, (1000, 4)).T
    model = analytic.KnownNoise(precision=1, noise_precision=1)
    result = crosscheck(
        model, [[1], [2], [3]], [1, 2, 2], twin=twin, trace={"a": a, "b": b, "w": a + b}
    )
    assert (result.verdict, result.cause) == expected
    assert verdicts(result)["identity"] == "skipped"
    assert verdicts(result)["evidence"] == expected[0]


def test_a_map_that_folds_is_not_blamed_for_its_second_branch():
    model = analytic.SemiConjugate(precision=1, noise_shape=0.5, noise_scale=0.5)
    with pm.Model() as twin:
        variance = pm.Deterministic("noise_variance", pm.Normal("root", initval=1.0) ** -2)
        pm.Normal("y", X @ pm.Normal("w", shape=4), pm.math.sqrt(variance), observed=y)
    check = Harness(model, DESIGN, Settings(), twin).identity.check
    assert check.verdict == "skipped"
    assert "same parameters" in check.detail


def test_rounding_that_could_hide_a_fault_is_inconclusive():
    model = analytic.KnownNoise(precision=1e-26, noise_precision=1)
    check = Harness(model, Design.from_arrays(X, y + 1e12), Settings()).identity.check
    assert check.verdict == "inconclusive"


@pytest.mark.slow
def test_a_trace_may_leave_out_a_hyperparameter():
    model = MODELS[3]
    design = Design.from_arrays(*data_for(model))
    trace = exact_trace(model, design)
    del trace["weight_precision"]
    result = crosscheck(model, design.X, design.y, design.row_precision, trace=trace)
    assert result.verdict == "pass"
    assert "there are no draws of weight_precision" in result.reason


def test_an_impossible_draw_fails():
    result = crosscheck(MODEL, X, y, trace=TRACE | {"noise_variance": TRACE["noise_variance"] - 2})
    assert (result.verdict, result.cause) == ("fail", "sampler")


@pytest.mark.slow
def test_a_wrong_exact_sampler_is_caught_by_the_control(monkeypatch):
    monkeypatch.setattr(
        "analytic.mixture._draw_noise",
        lambda given, rng: given.noise_estimate * rng.gamma(9, 1 / 9, len(given.ratio)),
    )
    assert crosscheck(MODEL, X, y, trace=TRACE).cause == "reference"


@pytest.mark.slow
def test_evidence_by_sampling_alone():
    fit = TableFit(MODELS[3], DESIGN, effort=Effort(500, 4))
    evidence, trace = fit.estimate, fit.trace
    assert evidence.log_evidence == pytest.approx(
        MODELS[3].fit(X, y).log_evidence, abs=4.5 * evidence.mcse
    )
    assert np.allclose(trace.values["noise_variance"] * trace.values["noise_precision"], 1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"trace": {"w": TRACE["w"]}}, "no variable 'noise_variance'"),
        ({"trace": TRACE | {"w": TRACE["w"][..., :2]}}, r"w has shape \(2,\) in the trace"),
        ({"trace": TRACE | {"w": TRACE["w"] * np.nan}}, "not finite at chain 0, draw 0"),
        ({"trace": TRACE, "names": {"beta": "w"}}, "'beta' is not a parameter"),
        ({"twin": own_style}, "no variable 'w'"),
        ({"twin": 3}, "a twin must be a pm.Model"),
        ({"draws": 10**9}, "draws must be"),
        ({"false_alarm_rate": 0}, "false-alarm rate"),
        ({"sampler": "stan"}, "nutpie"),
    ],
)
def test_bad_input_names_its_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        crosscheck(MODEL, X, y, **options)


@pytest.mark.slow
def test_a_twin_that_nothing_has_tested_earns_no_pass():
    with pm.Model() as twin:
        pm.Normal("w", 500, pm.HalfCauchy("width", 1), shape=4)
        pm.InverseGamma("noise_variance", 3, 2)
    result = crosscheck(MODEL, X, y, twin=twin, trace=TRACE)
    assert (result.verdict, verdicts(result)["twin"]) == ("inconclusive", "inconclusive")


@pytest.mark.parametrize(
    ("damage", "verdict", "clue"),
    [
        (lambda v: v[[0, 0, 0, 0]], "inconclusive", "75% repeat"),
        (lambda v: np.tile(v, (1, 2, *[1] * (v.ndim - 2))), "inconclusive", "50% repeat"),
        (lambda v: v.swapaxes(0, 1), "inconclusive", "1,000 chains of 4"),
        (lambda v: v * 1e200, "fail", "exploded"),
        (lambda v: (v.T * 1.3 ** np.arange(1000)[:, None]).T, "fail", "exploded"),
    ],
)
def test_draws_that_have_no_z_scores(damage, verdict, clue):
    result = crosscheck(MODEL, X, y, trace={name: damage(v) for name, v in TRACE.items()})
    assert result.verdict == verdict
    assert clue in result.reason


def test_rejections_and_rounding_are_not_taken_for_replayed_chains():
    model, data = analytic.KnownNoise(precision=1, noise_precision=1), ([[1], [2], [3]], [1, 2, 2])
    draws = exact_trace(model, Design.from_arrays(*data), draws=2000)["w"]
    crosscheck(model, *data, trace={"w": draws.round(3).repeat(2, axis=1)}).assert_passed()


@pytest.mark.slow
def test_both_triangles_of_a_covariance_are_checked():
    model = next(model for model in MODELS if isinstance(model, analytic.MultiOutput))
    design = Design.from_arrays(*data_for(model))
    trace = exact_trace(model, design)
    trace["noise_covariance"][..., 0, 1] = 0
    result = crosscheck(model, design.X, design.y, trace=trace)
    assert (result.verdict, result.cause) == ("fail", "sampler")
