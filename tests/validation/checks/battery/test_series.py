import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

from validation.checks.battery.blame import decide_case
from validation.checks.battery.draws import SHARES
from validation.checks.battery.moments import ScoreMoments
from validation.core.chains import effective_size
from validation.core.checks import Check, Verdict
from validation.core.series import judge


def autoregression(rng, correlation, draws, series):
    noise = rng.normal(0, np.sqrt(1 - correlation**2), (4, draws + 200, series))
    return signal.lfilter([1], [1, -correlation], noise, axis=1)[:, 200:]


@pytest.mark.parametrize("correlation", [-0.3, 0, 0.9])
def test_effective_size_matches_arviz_and_theory(correlation, rng):
    series = autoregression(rng, correlation, 2000, 20)
    size, df = effective_size(series)
    assert size == pytest.approx(
        array_stats.ess(np.moveaxis(series, 2, 0), method="mean"), rel=0.02
    )
    exact = 8000 * (1 - correlation) / (1 + correlation)
    assert (abs(np.log(size / exact)) < 4.5 * np.sqrt(2 / df)).all()


@pytest.mark.parametrize(("correlation", "draws"), [(0, 5), (0.5, 100), (0.9, 500), (-0.4, 500)])
def test_z_scores_are_no_wider_than_standard_normal(correlation, draws, rng):
    count = 3000
    moments = ScoreMoments(
        [str(i) for i in range(count)], autoregression(rng, correlation, draws, count), np.inf
    )
    for statistics in (moments.location, moments.spread, moments.tail("upper")):
        alarms = (np.abs(list(statistics.z_scores.values())) > stats.norm.isf(0.005)).sum()
        assert alarms <= stats.binom.isf(1e-4, count, 0.01)


def test_the_shares_keep_the_cases_rate():
    assert sum(SHARES.values()) == pytest.approx(1)


def test_a_nan_is_never_a_pass():
    with pytest.raises(FloatingPointError):
        judge("means", {"a": 0.0, "b": np.nan}, 0.01)


NAMES = ("identity", "control", "chains", "means", "power", "evidence")


@pytest.mark.slow
@given(
    st.lists(
        st.sampled_from([Verdict.PASS, Verdict.FAIL, Verdict.INCONCLUSIVE]), min_size=6, max_size=6
    )
)
def test_a_case_is_as_bad_as_its_worst_check(verdicts):
    decision = decide_case(
        [Check(name, verdict, "") for name, verdict in zip(NAMES, verdicts, strict=True)]
    )
    assert decision.verdict == next(v for v in ("fail", "inconclusive", "pass") if v in verdicts)
    assert (decision.cause is None) == (decision.verdict != "fail")


@pytest.mark.parametrize(
    ("verdicts", "expected"),
    [
        ({"control": "fail", "means": "fail"}, ("fail", "reference")),
        ({"identity": "skipped", "means": "fail"}, ("fail", "undetermined")),
        ({"means": "fail", "evidence": "fail"}, ("fail", "sampler")),
        ({"evidence": "fail"}, ("fail", "estimator")),
        ({"chains": "inconclusive", "evidence": "fail"}, ("fail", "undetermined")),
        ({"reference": "inconclusive", "means": "fail"}, ("inconclusive", None)),
    ],
)
def test_the_cause_is_the_first_part_that_cannot_be_cleared(verdicts, expected):
    decision = decide_case(
        [Check(n, Verdict(verdicts.get(n, "pass")), "") for n in ("reference", *NAMES)]
    )
    assert (decision.verdict, decision.cause) == expected


@pytest.mark.parametrize(("z", "narrow"), [(3.0, True), (9.0, False)])
def test_a_narrow_failure_says_how_to_settle_it(z, narrow):
    assert ("another seed" in decide_case([judge("means", {"a": z}, 0.01)]).reason) == narrow
