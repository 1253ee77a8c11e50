"""The pairs for counts and groups: their twins, a user's own, and planted faults."""

from functools import cache, partial

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import analytic
from benchmarks.applied.faults import CATALOGUE
from tests.catalogue import name, study
from validation import calibrate, crosscheck
from validation.checks.battery.identity import check_identity
from validation.checks.validate import simulated
from validation.checks.validate.trial import Harness
from validation.data import load_design
from validation.fit.exact import matched
from validation.fit.pairs import own_twin
from validation.fit.settings import Settings
from validation.fit.specs import parse_model, spell
from validation.fit.twin import Twin


@cache
def harness(kind):
    return Harness(*study(kind), Settings())


@pytest.mark.slow
@pytest.mark.parametrize("kind", CATALOGUE, ids=name)
def test_only_the_planted_faults_break_the_identity(kind, rng):
    (twin, faults), shipped = CATALOGUE[kind], harness(kind)
    assert shipped.identity.check.verdict == "pass"
    for fault in (None, *faults):
        own = Twin(own_twin(partial(twin, fault=fault), shipped.design), shipped.truth)
        assert check_identity(own, rng).check.verdict == ("fail" if fault else "pass"), fault


@pytest.mark.slow
def test_a_trace_without_effects_is_judged_on_the_rest():
    shipped = harness(simulated.growth)
    draws = {k: v for k, v in shipped.exact_draws(4, 2500).items() if k != "u"}
    shipped.run(draws).assert_passed()
    result = shipped.run(draws | {"group_sd": draws["group_sd"] ** 2})
    assert (result.verdict, result.cause) == ("fail", "sampler")


@pytest.mark.slow
def test_a_twin_may_number_levels_as_they_appear(rng):
    labels = np.tile([*"cab"], 4)
    y, codes = rng.normal(size=12), pd.factorize(labels)[0]
    with pm.Model() as twin:
        u = pm.Normal("u", 0, pm.HalfNormal("group_sd", 1), shape=3)
        pm.Normal("y", pm.Normal("w") + u[codes], pm.HalfNormal("noise_sd", 1), observed=y)
    rows = analytic.Covariates(np.ones((12, 1)), groups=[analytic.Grouping.of(labels)])
    model = analytic.Mixed(precision=1, group_sd=1, noise_sd=1)
    met = analytic.Covariates(rows.X, groups=[rows.groups[0].as_met()])
    trace = {k: v.reshape(4, 50, -1) for k, v in model.fit(met, y).draw(200, 0).items()}
    trace |= {k: trace[k][..., 0] for k in ("w", "group_sd", "noise_sd")}
    assert crosscheck(model, rows, y, twin=twin, trace=trace).checks[0].verdict == "pass"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "formula"),
    [
        (analytic.Mixed(correlation=1.5), "y ~ x + (x + z|a) + (z||b)"),
        (analytic.JZS(), "y ~ x + b*c + x:b + (b|a)"),
    ],
    ids=name,
)
def test_twins_of_richer_formulas_with_default_priors(model, formula, rng, monkeypatch):
    monkeypatch.setattr("analytic.routes.integration.rule._GOALS", ((1e-2, 1e9),))
    monkeypatch.setattr("analytic.routes.integration.rule._SHARP_SIZE", 0)
    table = pd.DataFrame(rng.normal(2, 1, (36, 3)), columns=[*"yxz"])
    table = table.assign(a=np.arange(36) // 9, b=[*"uvw"] * 12, c=[*"pqrs"] * 9)
    filled, design = matched(model, load_design(table, formula))
    assert parse_model(spell(filled)) == filled
    assert Harness(filled, design, Settings()).identity.check.verdict == "pass"


@pytest.mark.slow
def test_the_reference_is_calibrated():
    model, design = study(simulated.doses)
    result = calibrate(model, design.covariates, sampler="exact", jobs=1)
    result.assert_passed()
    assert result.to_dict()["failed"] == 0


@pytest.mark.slow
def test_a_t_test_is_sampled(rng):
    """Its one g is indexed by data, which are blanked while its sampler is compiled."""
    table = pd.DataFrame({"y": rng.normal(size=36), "arm": ["a", "b"] * 18})
    design = load_design(table, "y ~ arm").sum_coded()
    Harness(analytic.JZS(), design, Settings()).run().assert_passed()
