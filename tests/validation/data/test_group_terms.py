"""Group terms, trials, offsets and two-label responses, from a table to a design."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from validation.core.errors import InputError
from validation.data import ReadOptions, load_design

TABLE = pd.DataFrame(
    {
        "y": [1.0, 0, 2, 5, 3, 1],
        "x": [1.0, 2, 3, 4, 6, 9],
        "a": [10, 10, 9, 9, 2, 2],
        "b": [*"uvuvuv"],
        "n": [5, 5, 5, 6, 7, 8],
    }
)


@pytest.mark.parametrize(
    ("formula", "columns", "terms"),
    [
        ("(1|a)", 1, ["(1|a)"]),
        ("(x|a) + x", 2, ["(x|a)"]),
        ("x + (1 + x || C(a))", 2, ["(x||a)"]),
        ("(x - 1|a) - 1 + x", 1, ["(0 + x|a)"]),
        ("x + (1|a) + (1|b)", 2, ["(1|a)", "(1|b)"]),
        ("(1|a/b) + I((x > 2) | (x < 2))", 2, ["(1|a)", "(1|a:b)"]),
        ("I(b == '|') + (1|a)", 2, ["(1|a)"]),
        (". + (1|a)", 4, ["(1|a)"]),
    ],
)
def test_lme4_spellings(formula, columns, terms):
    design = load_design(TABLE, f"y ~ {formula}")
    assert (len(design.columns), [group.term for group in design.groups]) == (columns, terms)


@pytest.mark.slow
@given(
    st.lists(st.tuples(*[st.sampled_from(["1", "01", "1.1", "1.10", "a", "a:a"])] * 2), min_size=2)
)
def test_rows_share_a_level_only_if_they_share_their_labels(pairs):
    table = pd.DataFrame(pairs, columns=["a", "b"]).assign(y=0.5)
    (group,) = load_design(table, "y ~ (1|a:b)").groups
    assert (
        len(set(group.levels)) == len(set(pairs)) == len(set(zip(pairs, group.codes, strict=True)))
    )


def test_levels_are_in_numerical_order_and_new_rows_keep_their_labels():
    design = load_design(TABLE, "y ~ (center(x)|a)")
    assert design.groups[0].levels == ("2", "9", "10")
    (new,) = design.new_rows(pd.DataFrame({"x": [0.0, 0], "a": [9.0, 77.5]})).groups
    assert new.levels == ("9", "77.5")
    assert new.Z.tolist() == [[1, -TABLE.x.mean()]] * 2


def test_trials_and_offsets_are_no_predictors_and_tell_designs_apart():
    design = load_design(TABLE, "y ~ . + offset(log(a))", ReadOptions(trials="n", offset="x"))
    assert design.columns == ("Intercept", "b[T.v]")
    assert design.offset == pytest.approx(np.log(TABLE.a) + TABLE.x)
    assert design.trials.tolist() == TABLE.n.tolist()
    formulas = (
        "y ~ x",
        "y ~ x + (1|a)",
        "y ~ x + (1|b)",
        "y ~ x + (x|a)",
        "y ~ x + (x||a)",
        "y ~ x + offset(n)",
    )
    assert len({load_design(TABLE, formula).fingerprint for formula in formulas}) == len(formulas)


def test_two_labels_are_zero_and_one_in_new_rows_too():
    design = load_design(TABLE, "b ~ x")
    assert (design.y.tolist(), design.outcomes) == ([0, 1] * 3, ("u", "v"))
    new = design.new_rows(pd.DataFrame({"x": [1, 2], "b": ["v", None]}))
    np.testing.assert_array_equal(new.y, [1, np.nan])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("x * (1|a)", "on its own"),
        ("x + (|a)", "both sides"),
        ("(1|log(a))", "varies by columns"),
        ("(1|a) + (1|a)", "twice"),
        ("(1|c)", "no column 'c'"),
        ("x - (1|a)", "on its own"),
        ("(1|a|b)", "on its own"),
        ("x:offset(n)", "on its own"),
        ("offset(poly(x, 2))", "must be a number"),
        ("x + offset(b)", "must be a number"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises(InputError, match=message):
        load_design(TABLE, f"y ~ {formula}")
