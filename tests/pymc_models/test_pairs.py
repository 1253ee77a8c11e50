"""The contract of a pair: its twin has the exact density, and exact draws pass through it."""

from dataclasses import replace

import pytest

import analytic
from tests.catalogue import MODELS, SHRINKAGE_MODELS, UNKNOWN_SCALES, data_for, name, study
from tests.command import exact_trace
from validation.checks.validate.simulated import STUDIES
from validation.checks.validate.trial import Harness
from validation.data import Design
from validation.fit.pairs import shipped_twin
from validation.fit.settings import Settings
from validation.fit.specs import model_classes, parse_model, spell

EVERY = MODELS + SHRINKAGE_MODELS


def test_every_exported_model_is_paired_and_tested():
    exported = {kind for kind in model_classes().values() if issubclass(kind, analytic.Model)}
    assert exported == {
        type(model) for model in (*EVERY, *UNKNOWN_SCALES, *(study(kind)[0] for kind in STUDIES))
    }


@pytest.mark.parametrize("model", EVERY, ids=name)
def test_pair(model, monkeypatch):
    # These designs have three columns, at which quadrature takes seconds; it has its own tests.
    monkeypatch.setattr("analytic.routes.cubature.MAX_COLUMNS", 2)
    design = Design.from_arrays(*data_for(model))
    result = Harness(model, design, Settings()).run(exact_trace(model, design, draws=1200))
    result.assert_passed()
    verdicts = {check.name: check.verdict for check in result.checks}
    assert verdicts["identity"] == verdicts["evidence"] == "pass"
    assert parse_model(spell(model)) == model


@pytest.mark.parametrize("model", UNKNOWN_SCALES[:-1], ids=name)
def test_a_twin_with_unknown_scales_has_the_exact_density_and_no_other(model):
    design = Design.from_arrays(*data_for(model))
    assert Harness(model, design, Settings()).identity.check.verdict == "pass"
    other = replace(model, q=(0.7, 2.02)) if name(model) == "QNorm" else model.rescaled(1.02)
    wider = shipped_twin(other, design)
    assert Harness(model, design, Settings(), wider).identity.check.verdict == "fail"
    assert parse_model(spell(model)) == model


@pytest.mark.parametrize("model", [UNKNOWN_SCALES[2], UNKNOWN_SCALES[-1]], ids=name)
def test_it_is_sampled_rightly(model):
    result = Harness(model, Design.from_arrays(*data_for(model)), Settings()).run()
    result.assert_passed()


@pytest.mark.parametrize("model", [MODELS[0], MODELS[1]], ids=name)
def test_a_posterior_used_as_a_prior_has_a_twin(model):
    updated = model.fit(*data_for(model, seed=1)).as_prior()
    harness = Harness(updated, Design.from_arrays(*data_for(model)), Settings())
    assert harness.identity.check.verdict == "pass"


def test_twins_that_share_compiled_code_keep_their_own_data():
    model = MODELS[1]
    first, second = (
        Harness(model, Design.from_arrays(*data_for(model, rows=n)), Settings()) for n in (5, 9)
    )
    assert first.twin.density is second.twin.density
    assert first.identity.check.verdict == second.identity.check.verdict == "pass"
