import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes

from validation.core.errors import InputError
from validation.data import Design, ReadOptions, load_design


@pytest.fixture
def frame(rng):
    frame = pd.DataFrame(rng.uniform(1, 2, (12, 3)), columns=["y", "x", "z"])
    return frame.assign(g=list("bca") * 4, k=[1, 2, 10, 10] * 3)


def test_the_intercept_leads_and_the_rest_keep_their_written_order(frame):
    design = load_design(frame, "log(y) ~ 0 + x:z + g + z + 1")
    assert design.columns == ("Intercept", "x:z", "g[T.b]", "g[T.c]", "z")
    assert design.terms == ("Intercept", "x:z", "g", "g", "z")
    expected = [np.ones(12), frame.x * frame.z, frame.g == "b", frame.g == "c", frame.z]
    assert_array_equal(design.X, np.column_stack(expected))
    assert_array_equal(design.y, np.log(frame.y))


def test_the_dot_leaves_out_responses_and_weights(frame):
    design = load_design(frame, "y + log(z) ~ . - g", ReadOptions(weights="k"))
    assert (design.columns, design.responses) == (("Intercept", "x"), ("y", "log(z)"))
    assert design.y.shape == (12, 2)
    assert_array_equal(design.row_precision, frame.k)
    with pytest.raises(InputError, match=r"positive.*rows 1, 5, 9 "):
        load_design(frame.assign(k=frame.k - 1), "y ~ x", ReadOptions(weights="k"))


def test_bundled_data():
    X, y = load_diabetes(return_X_y=True)
    design = load_design("diabetes", "y ~ .")
    assert_array_equal(design.X[:, 1:], X)
    assert_array_equal(design.y, y)
    assert load_design("linnerud", "Weight + Waist + Pulse ~ .").X.shape == (20, 4)


def test_integers_do_not_overflow_and_exp10_is_a_power_of_ten():
    design = load_design(pd.DataFrame({"y": [1, 2], "x": [2, 30]}), "y ~ 0 + I(x**15) + exp10(x)")
    assert_allclose(design.X, [[2**15, 100], [30.0**15, 1e30]], rtol=1e-15)


def test_a_pandas_categorical_keeps_its_order(frame):
    frame["g"] = pd.Categorical(frame.g, ["unused", "c", "b", "a"])
    assert load_design(frame, "y ~ g").columns == ("Intercept", "g[T.b]", "g[T.a]")


def test_names_and_cells_are_never_evaluated(tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    names = [code, "center(x)", "C", "1", "a b", "a_b", '"; --', "lambda"]
    frame = pd.DataFrame(np.arange(24.0).reshape(3, 8), columns=names)
    design = load_design(frame.assign(y=1, g=["a", code, "a"]), "y ~ . + log(`a b`) + log(a_b)")
    assert design.columns[1:10] == (*names, f"g[T.{code}]")
    assert_array_equal(design.X[:, 1:9], frame)
    assert_array_equal(design.X[:, -2:], np.log(frame[["a b", "a_b"]]))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ X", "did you mean 'x'"),
        ("y ~ x^2", r"I\(x\*\*2\)"),
        ("y - x ~ z", r"I\(y - x\)"),
        ("y ~ y + x", "also among the predictors"),
        ("y ~ x | g", "its own parentheses"),
        ("x + z", "must have the form"),
        ("y ~", "must have the form"),
        ("y ~ x +", "misplaced"),
        ("g ~ x", "numbers or two labels"),
        ("C(k) ~ x", "one numeric column"),
        ("y ~ log(k - 1)", r"'log\(k - 1\)' is not finite in rows 1, 5, 9 "),
        ("y ~ radial(g, centres=2)", "numbers, not labels"),
        ("y ~ (x + z + k)**99", "from 1 to 8"),
        ("y ~ " + "*".join(f"I(x + {j})" for j in range(40)), "more than 100,000 products"),
        ("y ~ radial(x, centres=200):radial(z, centres=200)", "limit is 20,000"),
    ],
    ids=lambda text: text[:24],
)
def test_a_formula_that_cannot_mean_what_it_says(frame, formula, message):
    with pytest.raises(InputError, match=message) as caught:
        load_design(frame, formula)
    assert str(caught.value).isprintable()


def test_a_measurement_cannot_become_thousands_of_categories():
    with pytest.raises(InputError, match="2,001 categories"):
        load_design(pd.DataFrame({"y": 0.0, "x": np.arange(2001) / 7}), "y ~ C(x)")


@pytest.mark.parametrize(
    "terms",
    [
        "center(x) * g + scale(z) + C(k)",
        "radial(x, z, centres=4) + logistic(x, 3) + trigonometric(z, harmonics=2)",
        "polynomial(radial(scale(x), centres=2), z, degree=2) + bs(x, df=4) + poly(z, 2)",
    ],
)
def test_one_new_row_gets_what_was_learned_from_all(frame, terms):
    design = pickle.loads(pickle.dumps(load_design(frame, f"scale(y) ~ {terms}")))
    new = design.new_rows(frame.iloc[[4], ::-1])
    assert_allclose(new.X, design.X[[4]], atol=1e-14)
    assert_allclose(new.y, design.y[[4]], atol=1e-14)


def test_a_basis_in_a_formula_has_its_textbook_values():
    design = load_design(pd.DataFrame({"y": 0, "x": [0, 4]}), "y ~ 0 + radial(x, centres=3)")
    X = design.new_rows(pd.DataFrame({"x": [6]})).X
    assert_allclose(X, np.exp(-0.5 * np.array([[9, 4, 1]])))


def test_new_rows_may_lack_responses_but_not_predictors(frame):
    design = load_design(frame, "y ~ x + g")
    assert design.new_rows(frame[["g", "x"]]).y is None
    new = pd.DataFrame({"y": [None, 2, 3], "x": [1, None, 3], "g": "a"})
    with pytest.raises(InputError, match="'x' has no value in row 2 "):
        design.new_rows(new)
    kept = design.new_rows(new, ReadOptions(drop_missing=True))
    assert_array_equal(kept.y, [np.nan, 3])
    assert kept.rows.tolist() == [0, 2]


@pytest.mark.parametrize(
    ("formula", "change", "message"),
    [
        ("y ~ g", {"g": "d"}, "holds 'd'.*only 'a', 'b', 'c'"),
        ("y ~ C(k)", {"k": 3}, "holds '3'.*only '1', '2', '10'"),
        ("y ~ C(k + 1)", {"k": 3}, "categories that the design has not"),
        ("y ~ x", {"x": "high"}, "not a number"),
        ("y ~ I(x - x.mean())", {}, "depends on the other rows"),
    ],
)
def test_new_rows_that_would_be_silently_wrong(frame, formula, change, message):
    design = load_design(frame, formula)
    with pytest.raises(InputError, match=message):
        design.new_rows(frame.assign(**change))


def test_arrays_are_copied_named_and_frozen(frame):
    X = np.array([[1.0, 2], [1, 3]])
    design = Design.from_arrays(X, [[1, 2], [3, 4]])
    X[0, 1] = 9
    assert (design.columns, design.responses) == (("Intercept", "x1"), ("y1", "y2"))
    assert design.X[0, 1] == 2
    assert not design.X.flags.writeable
    named = Design.from_arrays(frame[["x", "z"]], frame.k)
    assert (named.columns, named.responses) == (("x", "z"), ("k",))
    assert named.fingerprint == load_design(frame, "k ~ 0 + x + z").fingerprint
    assert named.fingerprint != Design.from_arrays(named.X, named.y, frame.y).fingerprint


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[1], [2]], [1]), "shape"),
        (([[1, 2], [1, np.nan]], [1, 2]), "'x1' is not finite at row index 1"),
        (([["a"]], [1]), "real numbers"),
        (([[1j]], [1]), "real numbers"),
        (([[1]], [1], [0]), "positive"),
        (([], []), "nothing to fit"),
        ((pd.Series([1, 2]), pd.Series([1, 2], index=[1, 0])), "different orders"),
    ],
)
def test_bad_arrays(arguments, message):
    with pytest.raises(InputError, match=message):
        Design.from_arrays(*arguments)


@pytest.mark.parametrize(
    ("term", "values"),
    [
        ("(k > 1) + (g == 'a')", [0, 1, 2, 1]),
        ("(k > 1) - g.isin(['a', 'b'])", [-1, 1, 0, 0]),
        ("((k > 1) & (k < 5)) + (k > 1) * (g != 'a')", [0, 2, 0, 1]),
        ("-(k > -1)", [-1] * 4),
        ("k.isin(['1', '10'])", [1, 0, 1, 1]),
    ],
)
def test_conditions_count_as_they_do_in_r(frame, term, values):
    assert load_design(frame, f"y ~ I({term})").X[:4, 1].tolist() == values


def test_a_condition_that_no_label_could_meet_is_not_passed_over(frame):
    assert "never holds 'B'" in load_design(frame, "y ~ I(g.isin(['a', 'B']))").notes[0]
    for value in ("TRUE", "-1"):
        with pytest.raises(InputError, match="numbers are needed here"):
            load_design(frame, f"y ~ I(g == {value})")
