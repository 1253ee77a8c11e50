"""Labels stay the text that was typed, in every format, in parts and in new rows."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from validation.core.errors import InputError
from validation.data import ReadOptions, limits, load_design
from validation.data.condensed import load_condensed

Y = [1.5, 2.25, 4, 3, 7, 6.5]


@pytest.fixture
def saved(tmp_path):
    def saved(name="t.csv", **columns):
        pd.DataFrame(columns).to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return saved


@pytest.mark.parametrize("term", ["g", "(1|g)", "(1|h:g)"])
def test_two_spellings_are_refused_wherever_they_are_used(saved, term):
    path = saved(y=Y, g=["North", "north", "South"] * 2, h="h")
    with pytest.raises(InputError, match=r"both 'North' and 'north'.*C\(g\)"):
        load_design(path, f"y ~ {term}")
    design = load_design(path, f"y ~ {term.replace('g', 'C(g)')}")
    assert (len(design.groups[0].levels) if design.groups else len(design.columns)) == 3


@pytest.mark.parametrize("term", ["C({})", "(1|{})"])
def test_a_whole_number_spelt_in_two_ways_is_a_question(saved, term):
    def levels(column, **options):
        design = load_design(path, "y ~ " + term.format(column), ReadOptions(**options))
        return len(design.groups[0].levels) if design.groups else len(design.columns)

    path = saved(y=Y, v=["1", "1.0", "2"] * 2)
    with pytest.raises(InputError, match=r"I\(v\).*--label '1' --label '1.0'"):
        levels("v")
    assert (levels("I(v)"), levels("v", label=["1", "1.0"])) == (2, 3)


def test_one_column_is_numbers_in_one_term_and_labels_in_another(saved):
    design = load_design(saved(y=Y, v=["1.1", "1.10", "2"] * 2), "y ~ v + I(v == '1.10') + (1|v)")
    assert design.X[:3, 1:].tolist() == [[1.1, 0], [1.1, 1], [2, 0]]
    assert design.groups[0].levels == ("1.1", "1.10", "2")


def test_a_comparison_with_a_label_that_is_not_there_is_noted(saved):
    design = load_design(saved(y=Y, g=[*"ab"] * 3), "y ~ I(g == 'a') + I(g == 'B')")
    assert design.notes == ("Column 'g' never holds 'B'; it holds 'a', 'b'.",)


def test_long_identifiers_keep_their_digits_in_a_typed_column(tmp_path):
    frame = pd.DataFrame({"y": Y, "id": 10**17 + np.arange(6) // 2})
    frame.to_parquet(tmp_path / "t.parquet")
    for source in (frame, tmp_path / "t.parquet"):
        assert load_design(source, "y ~ factor(id)").columns[1:] == tuple(
            f"C(id)[T.{10**17 + k}]" for k in (1, 2)
        )


def test_numeric_levels_are_found_by_their_numbers(saved):
    design = load_design(saved(y=Y, k=["0.50", "2", "10"] * 2), "y ~ C(k, contr.treatment(2))")
    assert design.baselines == {"C(k, contr.treatment(2))": "2.0"}
    assert design.new_rows(pd.DataFrame({"k": [0.5, 2, 10]})).X.tolist() == design.X[:3].tolist()


@pytest.mark.parametrize(("fitted", "new"), [("North", "north"), ("007", "7")])
def test_a_fitted_group_in_another_spelling_does_not_pass_for_a_new_one(saved, fitted, new):
    design = load_design(saved(y=Y, g=[fitted, "5"] * 3), "y ~ (1|g)")
    with pytest.raises(InputError, match=f"{fitted!r}.*--label {new!r}"):
        design.new_rows(saved("new.csv", g=[new]))
    (group,) = design.new_rows(saved("new.csv", g=[new]), ReadOptions(label=new)).groups
    assert group.levels == (new,)


def test_new_rows_lose_a_first_row_only_if_it_is_a_caption(saved):
    options = ReadOptions(skip_after_header=1)
    design = load_design(saved(y=["Height?", *Y], x=["Age?", *range(6)]), "y ~ x", options)
    for cells in (["Age?", 3, 4], [3, 4]):
        assert design.new_rows(saved("new.csv", x=cells), options).X[:, 1].tolist() == [3, 4]


@pytest.mark.parametrize("late", ["x", "2.5", "01", "7", "true"])
@pytest.mark.parametrize("term", ["C(k)", "C(k):x"])
def test_a_late_label_in_a_table_that_is_read_in_parts(saved, monkeypatch, rng, late, term):
    y, x = rng.normal(size=(2, 900))
    path = saved(y=y, x=x, k=[*"012" * 299, late, late, "0"])
    monkeypatch.setattr(limits, "PART_CELLS", 600)
    parts, whole = (
        load_condensed(path, f"y ~ {term}", ReadOptions()),
        load_design(path, f"y ~ {term}"),
    )
    assert parts.fingerprint == whole.fingerprint
    assert len(whole.columns) == 4 + (":" in term)


def test_a_long_response_is_binary_only_if_all_of_it_is(saved, monkeypatch, rng):
    monkeypatch.setattr(limits, "PART_CELLS", 600)
    path = saved(y=np.arange(900) % 2, x=rng.normal(size=900))
    assert len(load_condensed(path, "y ~ x", ReadOptions(), gaussian=False).design.y) == 900


DOSES = {1: "low", 2: "high", 3: "none"}


def test_statas_labels_and_missing_codes(tmp_path):
    frame = pd.DataFrame({"y": Y, "dose": [1, 2, 3, "a", 1, 2], "age": [30, 41, 52, 30, "b", 28]})
    pyreadstat.write_dta(
        frame,
        str(path := tmp_path / "t.dta"),
        variable_value_labels={"dose": DOSES | {"a": "refused"}, "age": {"b": "unknown"}},
        missing_user_values={"dose": ["a"], "age": ["b"]},
    )
    with pytest.raises(InputError, match=r"'dose' has no value in row 4 .*--drop-missing"):
        load_design(path, "y ~ dose")
    design = load_design(path, "y ~ .", ReadOptions(drop_missing=True))
    assert design.columns == ("Intercept", "dose[T.high]", "dose[T.none]", "age")
    assert design.X[:, 1:].tolist() == [[0, 0, 30], [1, 0, 41], [0, 1, 52], [1, 0, 28]]


def test_spsss_labels_and_missing_ranges(tmp_path):
    frame = pd.DataFrame({"y": Y, "dose": [1, 2, 3, 9, 1, 2], "agree": [1, 5, 3, 2, 98, 4]})
    pyreadstat.write_sav(
        frame,
        str(path := tmp_path / "t.sav"),
        variable_value_labels={"dose": DOSES | {9: "refused"}, "agree": {1: "never", 5: "always"}},
        missing_ranges={"dose": [9], "agree": [{"lo": 90, "hi": 99}]},
    )
    with pytest.raises(InputError, match=r"'never', which is not a number.*--codes 'agree'"):
        load_design(path, "y ~ .", ReadOptions(drop_missing=True))
    design = load_design(path, "y ~ .", ReadOptions(drop_missing=True, codes="agree"))
    assert design.X[:, 1:].tolist() == [[0, 0, 1], [1, 0, 5], [0, 1, 3], [1, 0, 4]]


@pytest.mark.parametrize("code", ["99", "refused"])
def test_a_labelled_code_among_numbers_leaves_them_numbers(tmp_path, code):
    frame = pd.DataFrame({"y": Y, "age": [30, 41, 99, 30, 50, 28]})
    path = tmp_path / "t.sav"
    pyreadstat.write_sav(frame, str(path), variable_value_labels={"age": {99: "refused"}})
    design = load_design(path, "y ~ age", ReadOptions(missing=code, drop_missing=True))
    assert design.X[:, 1].tolist() == [30, 41, 30, 50, 28]


@pytest.mark.parametrize("terms", ["{}:x", "0 + {}", "x + x:{}", "{}:g", "g/{}", "(0 + {}|g)"])
def test_true_and_false_are_coded_as_no_and_yes_are(saved, terms):
    flag = np.array([1, 0, 0, 1, 1, 0]) == 1
    path = saved(y=Y, x=[3, 1, 4, 1, 5, 9], g=[*"uv"] * 3, f=flag, w=np.where(flag, "yes", "no"))
    truths, words = (load_design(path, "y ~ " + terms.format(name)) for name in "fw")
    assert truths.fingerprint == words.fingerprint
    new = pd.DataFrame({"x": [2], "g": "u", "f": True, "w": "yes"})
    assert truths.new_rows(new).X.tolist() == words.new_rows(new).X.tolist()


def test_true_and_false_are_one_column_by_their_name_and_numbers_to_arithmetic(saved):
    design = load_design(saved(y=Y, f=[True, False] * 3), "y ~ f + I(2 * f)")
    assert design.columns == ("Intercept", "f", "I(2 * f)")
    assert design.X[:2].tolist() == [[1, 1, 2], [1, 0, 0]]


@pytest.mark.parametrize(
    "formula",
    ["I(sex == 1) ~ y", "I(sex < 2) ~ y", "y ~ I(1 == sex)", "y ~ I(sex.isin([1]))"],
)
def test_labels_are_not_compared_with_the_codes_under_them(tmp_path, formula):
    frame, path = pd.DataFrame({"y": Y, "sex": [1, 2] * 3}), tmp_path / "t.dta"
    pyreadstat.write_dta(frame, str(path), variable_value_labels={"sex": {1: "f", 2: "m"}})
    with pytest.raises(InputError, match="--codes 'sex'"):
        load_design(path, formula)
    with pytest.raises(InputError, match="no column 'Sex'"):
        load_design(path, formula, ReadOptions(codes="Sex"))
    design = load_design(path, formula, ReadOptions(codes="sex"))
    assert (design.X[:, 1] if formula[0] == "y" else design.y).tolist() == [1, 0] * 3


def test_a_comparison_with_text_does_not_pass_over_another_spelling(saved):
    path = saved(y=Y, g=["dead", "Dead", "alive"] * 2)
    with pytest.raises(InputError, match=r"both 'Dead' and 'dead'.*C\(g\)"):
        load_design(path, "I(g == 'dead') ~ y")
    assert load_design(path, "I(C(g) == 'dead') ~ y").y.tolist() == [1, 0, 0] * 2


def test_questions_over_columns_of_labels_are_no_level(saved):
    path = saved(q1=["Do you?", *["yes", "no", "no"] * 2], q2=["Where?", *"NS" * 3])
    with pytest.raises(InputError, match="--skip-after-header 1 "):
        load_design(path, formula := "I(q1 == 'yes') ~ q2")
    for skipped, rows in ((1, 6), (0, 7)):
        assert len(load_design(path, formula, ReadOptions(skip_after_header=skipped)).y) == rows


def test_two_labels_take_no_trials(saved):
    with pytest.raises(InputError, match="one trial in each row"):
        load_design(saved(y=["no", "yes"] * 3, n=5), "y ~ 1", ReadOptions(trials="n"))


def test_statas_short_floats_are_the_numbers_that_it_shows(tmp_path):
    frame = pd.DataFrame({"y": Y, "dose": np.float32([0.1, 0.3] * 3)})
    frame.to_stata(path := tmp_path / "t.dta", write_index=False)
    assert load_design(path, "y ~ I(dose == 0.1)").X[:, 1].tolist() == [1, 0] * 3


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx", "t.parquet", "t.dta"])
def test_rows_are_skipped_alike_in_every_format(tmp_path, name):
    write = {"csv": "to_csv", "xlsx": "to_excel", "parquet": "to_parquet", "dta": "to_stata"}
    getattr(pd.DataFrame({"y": Y}), write[name[2:]])(tmp_path / name)
    options = ReadOptions(skip_after_header=1, skip_footer=2)
    assert load_design(tmp_path / name, "y ~ 1", options).y.tolist() == Y[1:4]
