"""Other people's algorithms, on a Gaussian posterior whose scores are known in closed form."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal, stats

from validation import InputError, Target
from validation.checks.validate.claims import normalised, resampled
from validation.checks.validate.scores import scores_by_quantity
from validation.fit.truth import Draws

slow = pytest.mark.slow


@pytest.fixture(scope="module")
def target():
    return Target("bishop-line/KnownNoise")


def gaussian(target, shift=0.0, stretch=1.0):
    mean = target.mean["w"] + shift * target.sd["w"]
    return stats.multivariate_normal(mean, stretch**2 * target.posterior.covariance)


def near(score, expected):
    return abs(score["value"] - expected) < 4 * score["mcse"]


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.floats(-30, 30) | st.just(-np.inf), max_size=40), st.integers(0, 99))
def test_resampling_keeps_the_order_and_rounds_each_weight(logs, seed):
    weights = normalised(None, [0.0, *logs], (len(logs) + 1,))
    picked = resampled(weights, np.random.default_rng(seed))
    counts = np.bincount(picked, minlength=len(weights))
    assert (np.diff(picked) >= 0).all()
    assert (np.abs(counts - weights) < 1 + 1e-9).all()
    assert not counts[weights == 0].any()


@slow
def test_the_density_and_gradient_are_the_exact_ones(target, rng):
    points = gaussian(target).rvs((4, 1000), rng)
    slopes = (target.mean["w"] - points) @ np.linalg.inv(target.posterior.covariance)
    assert target.gradient(points) == pytest.approx(slopes)
    exact = gaussian(target).logpdf(points) + target.log_evidence
    assert target.log_density(points) == pytest.approx(exact)
    value, slope = target.value_and_gradient(points[0, 0].tolist())
    assert (value, *slope) == pytest.approx((exact[0, 0], *slopes[0, 0]))
    target.check(points).assert_passed()


@slow
def test_scores_and_their_order(target, rng, tmp_path):
    off = target.check(gaussian(target, 0.3, 0.8).rvs(4000, rng), elbo=target.log_evidence - 1)
    assert (off.verdict, off.cause) == ("fail", "sampler")
    reach = 0.8 * stats.norm.ppf(0.95)
    assert near(off.scores["mean_error"], 0.3)
    assert near(off.scores["sd_error"], 0.2)
    assert near(off.scores["coverage"], stats.norm.cdf(0.3 + reach) - stats.norm.cdf(0.3 - reach))
    right = target.check(gaussian(target).rvs(4000, rng), log_evidence=target.log_evidence)
    ranking = target.rank({"<b>off": off, "right": right})
    frame = ranking.to_frame()
    assert list(frame["verdict"].items()) == [("right", "pass"), ("<b>off", "fail")]
    assert frame.loc["<b>off", "ELBO gap"] == pytest.approx(-1)
    page = ranking.report(tmp_path / "run")
    assert "&lt;b&gt;off" in page.read_text()
    assert "<b>off" not in page.read_text()
    stored = json.loads(page.with_name("results.json").read_text())
    assert stored["cases"][0]["scores"]["sd_error"] == off.scores["sd_error"]


@slow
def test_stated_errors_hold_for_weighted_and_autocorrelated_draws(target, rng):
    wide, exact, z = gaussian(target, 0.5, 1.5), gaussian(target), []
    for _ in range(200):
        noise = signal.lfilter([0.8], [1, -0.6], rng.normal(size=(2, 1050, 2)), axis=1)[:, 50:]
        points = wide.mean + noise @ np.linalg.cholesky(wide.cov).T
        weights = normalised(None, exact.logpdf(points) - wide.logpdf(points), (2, 1000))
        row, _ = scores_by_quantity(Draws(target._harness.truth, {"w": points}), weights).values()
        z.append(
            [(s["value"] - t) / s["mcse"] for s, t in zip(row.values(), (0, 0, 0.9), strict=True)]
        )
    assert np.sqrt(np.mean(np.square(z), axis=0)) == pytest.approx([1] * 3, abs=4 / np.sqrt(400))


@slow
def test_weights_mend_a_wrong_proposal_and_heavy_ones_earn_no_pass(target, rng):
    def checked(proposal, power=1):
        points = proposal.rvs(20_000, rng)
        logs = power * (gaussian(target).logpdf(points) - proposal.logpdf(points))
        points[0], logs[0] = np.nan, -np.inf
        return target.check(points, log_weights=logs, log_evidence=target.log_evidence)

    checked(gaussian(target, 0.5, 1.5)).assert_passed()
    assert checked(gaussian(target, 0.5, 1.5), power=0.7).cause == "sampler"
    heavy = checked(gaussian(target, 0, 0.2))
    assert heavy.verdict != "pass"
    assert {check.name: check.verdict for check in heavy.checks}["weights"] == "inconclusive"


@slow
@pytest.mark.parametrize(
    ("kind", "gap", "error", "verdict"),
    [
        ("log_evidence", 0.01, [0.01], "pass"),
        ("log_evidence", -0.1, [0.01], "fail"),
        ("log_evidence", -0.1, [], "inconclusive"),
        ("log_evidence", 0.1, [1.0], "inconclusive"),
        ("elbo", -3.0, [], "pass"),
        ("elbo", 0.01, [0.01], "pass"),
        ("elbo", 0.1, [0.01], "fail"),
        ("elbo", 0.1, [], "fail"),
    ],
)
def test_claims(target, rng, kind, gap, error, verdict):
    claims = {"log_evidence": target.log_evidence, kind: (target.log_evidence + gap, *error)}
    result = target.check(gaussian(target).rvs((4, 1000), rng), **claims)
    assert (result.verdict, result.cause) == (verdict, "estimator" if verdict == "fail" else None)


@slow
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"points": np.zeros((9, 3))}, "last axis of 2"),
        ({"points": np.zeros(2)}, r"\(draw, dimension\)"),
        ({"points": "draws"}, "must be numbers"),
        ({"weights": np.ones(8)}, "one for each draw"),
        ({"weights": np.arange(9) - 1}, "none negative"),
        ({"weights": np.zeros(9)}, "not all zero"),
        ({"weights": np.ones(9), "log_weights": np.ones(9)}, "not both"),
        ({"elbo": np.nan}, "finite number"),
        ({"log_evidence": (1, -1)}, "standard error"),
    ],
)
def test_bad_input_names_its_cause(target, options, cause):
    with pytest.raises(InputError, match=cause):
        target.check(**{"points": np.zeros((9, 2))} | options)
