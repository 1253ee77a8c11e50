"""Tables that could be misread in silence give the clean result, or name a line and an option."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from validation.core.errors import InputError
from validation.data import ReadOptions, load_design

_RNG = np.random.default_rng(3)
TABLE = pd.DataFrame(_RNG.normal([50, 8, 0], [9, 2, 1], (24, 3)).round(2), columns=["y", "a", "b"])
FORMULA = "y ~ a + b"


@pytest.fixture
def read(tmp_path):
    def read(text, formula=FORMULA, **options):
        (tmp_path / "table.csv").write_text(text, encoding="utf-8")
        return load_design(tmp_path / "table.csv", formula, ReadOptions(**options))

    return read


def line(label, values, digits=2):
    return ",".join([label, *map(str, values.round(digits))]) + "\n"


NAMED = TABLE.set_axis([f"site {i}" for i in range(24)]).to_csv(index_label="site")
FOOTERS = {
    "totals with no label": (line("", TABLE.sum()), 1),
    "mean and sd": (line("Mean", TABLE.mean()) + line("SD", TABLE.std()), 2),
    "all": (line("All", TABLE.mean(), 1), 1),
    "total and source": (line("Total", TABLE.sum()) + "Source: a survey,,,\n", 2),
    "another language": (line("Keskiarvo", TABLE.mean(), 3), 1),
    "both": (line("合計", TABLE.sum()) + line("平均", TABLE.mean()), 2),
}


@pytest.mark.parametrize(("footer", "lines"), FOOTERS.values(), ids=FOOTERS)
def test_a_summary_is_refused_and_the_advice_gives_the_clean_table(read, footer, lines):
    for options in ({}, {"drop_missing": True}, *[{"skip_footer": 1}] * (lines > 1)):
        with pytest.raises(InputError, match=f"line 26 .*--skip-footer {lines} "):
            read(NAMED + footer, **options)
    assert_allclose(read(NAMED + footer, skip_footer=lines).y, TABLE.y)


def test_a_total_shows_anywhere_and_in_any_source():
    for above, summed in ((0, TABLE), (24, TABLE), (12, TABLE[:12]), (20, TABLE[8:20])):
        frame = pd.concat([TABLE[:above], summed.sum().to_frame().T, TABLE[above:]])
        with pytest.raises(InputError, match=f"row {above + 1} .*summary"):
            load_design(frame, FORMULA)
        assert len(load_design(frame, FORMULA, ReadOptions(skip_footer=0)).y) == 25


@pytest.mark.slow
@given(st.integers(0, 10**6), st.integers(4, 60), st.integers(0, 3), st.integers(2, 4))
def test_ordinary_rows_are_not_taken_for_summaries(seed, rows, digits, columns):
    rng = np.random.default_rng(seed)
    kinds = [rng.normal(3, 1, rows), rng.lognormal(0, 2, rows), rng.poisson(1, rows), range(rows)]
    frame = pd.DataFrame(np.transpose(kinds)[:, rng.permutation(4)[:columns]].round(digits))
    assert len(load_design(frame.add_prefix("x"), "x0 ~ .").y) == rows


def test_nor_are_those_of_a_wide_table_or_of_a_questionnaire(rng):
    answers = np.vstack([rng.integers(1, 6, (80, 20)), np.full(20, 3)])
    for values in (answers, rng.random((81, 200)).round(6)):
        assert len(load_design(pd.DataFrame(values).add_prefix("x"), "x0 ~ .").y) == 81


@pytest.mark.parametrize("separator", [";", "\t"])
def test_a_cells_value_does_not_depend_on_the_formula(read, separator):
    text = "y;n;a\n73.713;1;1,5\n12.400;2;2,25\n9.001;5;0,5\n".replace(";", separator)
    for formula in ("y ~ n", "y ~ a", "y ~ 1"):
        assert read(text, formula).y.tolist() == [73713, 12400, 9001]
    mixed = text.replace(f"{separator}5{separator}", f"{separator}5.5{separator}")
    for formula in ("y ~ n", "y ~ a", "y ~ 1"):
        with pytest.raises(InputError, match="--decimal"):
            read(mixed, formula)


@pytest.mark.parametrize("cell", [".", "-", "?", "#VALUE!", "#DIV/0!", "NA"])
@pytest.mark.parametrize("term", ["g", "C(g)", "(1|g)"])
def test_a_doubtful_label_is_settled_either_way(read, cell, term):
    text = f"y,g\n1,EU\n2,{cell}\n4,AS\n3,EU\n7,AS\n"
    for drop in (False, True):
        with pytest.raises(InputError, match=r"line 3 .*--missing .*--label"):
            read(text, f"y ~ {term}", drop_missing=drop)
    assert read(text, f"y ~ {term}", missing=cell, drop_missing=True).y.tolist() == [1, 4, 3, 7]
    design = read(text, f"y ~ {term}", label=cell)
    new = design.new_rows(pd.DataFrame({"g": [cell]}), ReadOptions(label=cell))
    assert len(design.y) == 5
    assert_allclose(new.X, design.X[1:2])


def test_signs_alone_are_levels_and_an_ordinary_na_is_dropped(read):
    assert read("y,g\n1,+\n2,-\n4,+\n", "y ~ g").X[:, 1].tolist() == [0, 1, 0]
    assert len(read("y,g\n1,low\n2,NA\n4,high\n", "y ~ g", drop_missing=True).y) == 2


def test_parquet_keeps_what_pandas_meant(tmp_path):
    dose = pd.Categorical(["low", "mid", "high"] * 8, ["low", "mid", "high"], ordered=True)
    frame = TABLE.assign(dose=dose).set_axis(pd.Index(_RNG.permutation(24), name="id"))
    frame.to_parquet(path := tmp_path / "table.parquet")
    stored, direct = (load_design(source, "y ~ .") for source in (path, frame))
    assert (
        stored.columns == direct.columns == ("Intercept", "a", "b", "dose[T.mid]", "dose[T.high]")
    )
    assert_allclose(stored.X, direct.X)
    assert_allclose(load_design(path, "y ~ id").X[:, 1], frame.index)
    frame.assign(wait=pd.to_timedelta(range(24), "h")).to_parquet(path)
    with pytest.raises(InputError, match=r"'wait' holds '0 .?s'.*no unit"):
        load_design(path, "y ~ wait")


@pytest.mark.parametrize("separator", [" ", "\t", ","])
def test_the_headers_of_r_and_numpy(read, tmp_path, separator):
    rows = TABLE.set_axis([f'"{i + 1}"' for i in range(24)]).astype(str).itertuples()
    from_r = "\n".join(map(separator.join, [['"y"', '"a"', '"b"'], *rows]))
    np.savetxt(tmp_path / "saved", TABLE, delimiter=separator, header=separator.join(TABLE))
    for text in (from_r, (tmp_path / "saved").read_text()):
        design = read(text, "y ~ .")
        assert design.columns == ("Intercept", "a", "b")
        assert_allclose(np.column_stack([design.y, design.X[:, 1:]]), TABLE)


@pytest.mark.parametrize("text", ["y,a\n1,5,2\n2,7,3\n3,1,9\n", "y;a\n1,5;5;2\n7;7;3\n3;1;9\n"])
def test_a_further_cell_is_not_always_a_row_name(read, text):
    with pytest.raises(InputError, match="line 2"):
        read(text, "y ~ a")


@pytest.mark.parametrize("dtype", ["float16", np.longdouble, "Sparse[float]"])
def test_unusual_floats(dtype):
    frame = pd.DataFrame({"y": [1, 2, 4.5], "a": pd.Series([0.5, 0, 3]).astype(dtype)})
    assert load_design(frame, "y ~ a").X[:, 1].tolist() == [0.5, 0, 3]


def test_a_comment_of_several_lines_does_not_hide_a_total(read):
    text = NAMED.replace("site 3", '"site\n3"') + "Total,1,,\n"
    with pytest.raises(InputError, match=r"'Total'.*--skip-footer 1 "):
        read(text, drop_missing=True)
