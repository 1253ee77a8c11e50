"""The contract of a pair: its twin has the exact density, and exact draws pass through it."""

from dataclasses import replace

import pytest

import analytic
from tests import contracts
from tests.catalogue import (
    EVERY,
    MODELS,
    OTHER_MIXES,
    SHRINKAGE_MODELS,
    UNKNOWN_SCALES,
    data_for,
    name,
)
from tests.command import exact_trace
from validation import InputError
from validation.checks.validate.trial import Harness
from validation.data import Design
from validation.fit.pairs import shipped_twin, twin_kind
from validation.fit.settings import Settings
from validation.fit.specs import model_classes, parse_model, spell


def test_every_exported_model_is_paired_and_tested():
    exported = {kind for kind in model_classes().values() if issubclass(kind, analytic.Model)}
    assert exported == {type(model) for model in EVERY}


@pytest.mark.slow
@pytest.mark.parametrize("model", EVERY, ids=name)
def test_the_twin_has_the_exact_density(model):
    contracts.twin_has_the_exact_density(model)
    assert parse_model(spell(model)) == model


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "change"),
    [
        (MODELS[0], {"noise_precision": 3.001}),
        (OTHER_MIXES[0], {"slopes": analytic.QNorm(q=1.001, sd=0.5)}),
        (OTHER_MIXES[2], {"centred": False}),
        (OTHER_MIXES[3], {"group_sd": 1.001}),
        (OTHER_MIXES[4], {"slopes": analytic.SpikeAndSlab(inclusion=0.301, sd=2)}),
    ],
)
def test_the_twin_of_a_slightly_different_model_does_not(model, change):
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        contracts.twin_has_the_exact_density(model, replace(model, **change))


def test_only_twins_with_the_same_parts_share_compiled_code():
    lasso, student = analytic.QNorm(q=1, sd=1), analytic.StudentT(df=3, scale=1)
    kinds = [twin_kind(analytic.Mixed(slopes=s)) for s in (lasso, lasso.rescaled(2), student, None)]
    assert kinds[0] == kinds[1]
    assert len(set(kinds)) == 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Mixed(slopes=Horsehoe(scale=1))", "did you mean Horseshoe"),
        ("Mixed(slopes=QNorm(sd=1))", "QNorm needs q"),
        ("Mixed(slopes=Ridge(penalty=1))", "slopes must be a prior"),
        ("Mixed(precision=R2D2())", "must be a number"),
    ],
)
def test_a_misspelt_mix_names_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_model(text)


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS + SHRINKAGE_MODELS, ids=name)
def test_pair(model, monkeypatch):
    # These designs have three columns, at which quadrature takes seconds; it has its own tests.
    monkeypatch.setattr("analytic.routes.cubature.MAX_COLUMNS", 2)
    design = Design.from_arrays(*data_for(model))
    result = Harness(model, design, Settings()).run(exact_trace(model, design, draws=1200))
    result.assert_passed()
    verdicts = {check.name: check.verdict for check in result.checks}
    assert verdicts["identity"] == verdicts["evidence"] == "pass"
    assert parse_model(spell(model)) == model


@pytest.mark.slow
@pytest.mark.parametrize("model", UNKNOWN_SCALES[:-1], ids=name)
def test_a_twin_with_unknown_scales_has_the_exact_density_and_no_other(model):
    design = Design.from_arrays(*data_for(model))
    assert Harness(model, design, Settings()).identity.check.verdict == "pass"
    other = replace(model, q=(0.7, 2.02)) if name(model) == "QNorm" else model.rescaled(1.02)
    wider = shipped_twin(other, design)
    assert Harness(model, design, Settings(), wider).identity.check.verdict == "fail"
    assert parse_model(spell(model)) == model


@pytest.mark.slow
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
