import pickle

import pytest

import analytic
from validation.checks.validate.identities import identity_cases

CASES = {case.name.removeprefix("identity/"): case for case in identity_cases()}


@pytest.mark.parametrize("name", CASES)
def test_the_identity_holds(name):
    entry = pickle.loads(pickle.dumps(CASES[name])).run().entry
    assert entry["verdict"] == "pass", entry["reason"]
    assert len(entry["checks"]) >= 2


@pytest.mark.parametrize(
    ("name", "owner", "method", "cause"),
    [
        ("least-squares", analytic.LeastSquares, "fit", "reference"),
        ("ridge", analytic.Ridge, "fit", "reference"),
        ("constrained", analytic.Lasso, "fit", "reference"),
        ("kernel", analytic.KnownNoise, "fit", "reference"),
        ("find-map", analytic.Ridge, "fit", "model"),
    ],
)
def test_a_small_slip_on_one_side_fails(monkeypatch, name, owner, method, cause):
    right = getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda self, X, y: right(self, X, 1.0001 * y))
    entry = CASES[name].run().entry
    assert (entry["verdict"], entry["cause"]) == ("fail", cause)
