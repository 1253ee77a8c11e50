"""`diff_models`."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

from benchmarks import slips
from tests.validation.checks import codings
from validation import diff_models
from validation.backends.frameworks import as_backend
from validation.core.errors import InputError


@pytest.fixture(scope="module")
def plain():
    return as_backend(slips.plain())


@pytest.mark.slow
@pytest.mark.parametrize("grouped", [False, True])
def test_the_three_frameworks_agree(grouped):
    ours, numpyro, bambi = (
        as_backend(f(grouped)) for f in (codings.in_pymc, codings.in_numpyro, codings.in_bambi)
    )
    names = codings.NAMES if grouped else None
    pairs = [
        (ours, numpyro),
        (ours, bambi, names),
        (numpyro, bambi, names and {"z": "1|g_offset", "tau": "1|g_sigma"}),
    ]
    for pair in pairs:
        assert diff_models(*pair).kind == "none"


@pytest.mark.slow
def test_a_refactor_passes_either_way_round(plain):
    diff_models(plain, slips.refactored()).assert_passed()
    assert diff_models(slips.refactored(), plain).kind == "none"


@pytest.mark.slow
@pytest.mark.parametrize("slip", slips.SLIPS)
def test_a_slip_is_caught_in_its_term(plain, slip):
    result, (term, kind) = diff_models(plain, slips.refactored(slip)), slips.SLIPS[slip]
    assert (result.verdict, result.cause, result.kind) == ("fail", "model", kind)
    (row,) = result.terms
    assert row["term"].split()[0] == term
    clue = {
        "one mistyped row": "in 'y[17]'",
        "a precision for one prior's sd": "in 'beta[b]'",
        "a broadcast that squares the rows": "576",
    }
    assert clue.get(slip, "") in row["place"]
    if kind == "constant":
        assert result.constant == pytest.approx(-12 * np.log(2 * np.pi))


def with_sd(sd):
    with pm.Model() as model:
        pm.Normal("y", 0, sd(), observed=slips.Y)
    return model


@pytest.mark.slow
def test_a_narrower_support_is_no_mere_constant():
    def shifted():
        return pm.Deterministic("sd", pm.Uniform("fraction") * 2)

    result = diff_models(with_sd(shifted), with_sd(lambda: pm.Uniform("sd", 0, 4)))
    assert result.kind == "shape"


@pytest.mark.slow
@pytest.mark.parametrize(("width", "verdict"), [(1.0, "pass"), (1.3, "fail")])
def test_another_dimension_falls_back_on_draws_and_evidence(width, verdict):
    def with_mean(mean):
        with pm.Model() as model:
            pm.Normal("y", mean(), 1, observed=slips.Y[:3])
        return model

    def summed():
        return pm.Deterministic("mean", pt.sum(pm.Normal("parts", 0, width / 2**0.5, shape=2)))

    result = diff_models(with_mean(lambda: pm.Normal("mean")), with_mean(summed))
    assert (result.verdict, result.kind, result.checks[0].verdict) == (verdict, None, "skipped")


def test_names_must_exist(plain):
    with pytest.raises(InputError, match="second model has no variable 'gamma'"):
        diff_models(plain, plain, {"beta": "gamma"})
