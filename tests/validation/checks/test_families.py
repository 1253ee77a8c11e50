"""Every family's twin is right in its tails and samples well, and its usual mistakes fail."""

from dataclasses import replace

import numpy as np
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from benchmarks.families.faults import CATALOGUE, costs, harness, outliers, shares
from pymc_models.likelihoods.negative_binomial import (
    LogNegativeBinomialRV,
    ZeroInflatedLogNegativeBinomialRV,
)
from pymc_models.likelihoods.ordinal import CumulativeLogitRV
from pymc_models.likelihoods.weibull import FollowedWeibullRV
from tests.catalogue import name
from validation.backends.pymc.batching import interpreted
from validation.backends.pymc.compiled import Compiled
from validation.calibration.subject import exact_subject
from validation.checks.validate import simulated
from validation.checks.validate.trial import Harness
from validation.fit.exact import matched
from validation.fit.pairs import shipped_twin, twin_kind
from validation.fit.settings import Settings

FAULTS = [(study, fault) for study, (_, faults) in CATALOGUE.items() for fault in faults]


def study(kind):
    return matched(*kind(np.random.default_rng(0)))


@pytest.mark.parametrize(
    ("kind", "y", "arguments", "expected"),
    [
        (LogNegativeBinomialRV, 3, (0.5, 2), stats.nbinom.logpmf(3, 2, 2 / (2 + np.exp(0.5)))),
        (LogNegativeBinomialRV, 1, (-900, 2), -900),
        (ZeroInflatedLogNegativeBinomialRV, 0, (1e-30, 900, 2), np.log(1e-30)),
        (FollowedWeibullRV, 2, (0.5, 3, np.inf), stats.weibull_min.logpdf(2, 3, 0, np.exp(0.5))),
        (FollowedWeibullRV, 100, (0, 3, 100), -1e6),
        (CumulativeLogitRV, 0, (900, [0, 1]), -900),
        (CumulativeLogitRV, 1, (-900, [0, 1]), -900 + np.log(1 - np.exp(-1))),
    ],
)
def test_a_row_is_exact_far_out(kind, y, arguments, expected):
    tensors = (pt.as_tensor(np.array(each, float)) for each in arguments)
    found = interpreted([], kind().log_density(pt.as_tensor(np.int64(y)), *tensors))()
    assert_allclose(found, expected, rtol=1e-13)


@pytest.mark.slow
def test_only_twins_of_one_structure_share_compiled_code():
    (counts, ticks), (ordinal, ratings) = study(simulated.ticks), study(simulated.ratings)
    twins = [
        (replace(counts, shape=shape, zero_inflation=zeros), ticks)
        for shape in (2, (2, 1))
        for zeros in (None, 0.2, (1, 1))
    ]
    twins += [(ordinal, ratings), (replace(ordinal, levels=range(1, 5)), ratings)]
    found = [Compiled(shipped_twin(*each), twin_kind(each[0]))._template for each in twins]
    assert len({*map(id, found)}) == len(twins)


def test_calibration_gives_the_fit_its_simulated_events():
    model, design = study(simulated.relapses)
    subject = exact_subject(model, design, "exact")
    each = [subject.simulate(np.random.default_rng(seed))[1] for seed in range(5)]
    for data in each:
        assert_allclose(data["y"][data["event"] == 0], design.y[data["event"] == 0])
        assert (data["event"] >= design.event).all()
    assert len({data["event"].sum() for data in each}) > 1


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "fault"), FAULTS, ids=lambda x: getattr(x, "__name__", x))
def test_a_planted_fault_fails(kind, fault):
    result = harness(kind, fault).run()
    assert (result.verdict, result.cause) == ("fail", "model")


@pytest.mark.slow
@pytest.mark.parametrize("kind", CATALOGUE, ids=name)
def test_without_it_the_twin_passes(kind):
    """On exact draws, so that no sampler is compiled for a twin that is used once."""
    own = harness(kind, None)
    own.run(own.exact_draws(4, 2000)).assert_passed()


@pytest.mark.slow
@pytest.mark.parametrize("kind", CATALOGUE, ids=name)
def test_the_shipped_twin_passes(kind):
    Harness(*study(kind), Settings()).run().assert_passed()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "change", "unit"),
    [
        (simulated.relapses, {"mean": [30, 0]}, 1e13),
        (simulated.ticks, {"shape": 1e5}, 1),
        (outliers, {"df": 1e4}, 1),
        (costs, {"shape": 1e4}, 1),
        (shares, {"concentration": 1e4}, 1),
    ],
)
def test_large_numbers_neither_fail_nor_blind_the_identity(kind, change, unit):
    model, design = study(kind)
    model, design = replace(model, **change), replace(design, y=unit * design.y)
    assert Harness(model, design, Settings()).identity.check.verdict == "pass"
