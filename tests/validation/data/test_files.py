"""Each way of saving one table gives the same numbers, or a message that names the cause."""

import gzip

import duckdb
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from validation.core.errors import InputError
from validation.data import ReadOptions, cells, load_design, load_designs

FORMULA = "y ~ `größe cm` + g"
CLEAN = "y,größe cm,g\n1250.5,4.5,a\n-2.25,8,b\n3,0.125,a\n"
ROWS = [["y", "größe cm", "g"], [1250.5, 4.5, "a"], [-2.25, 8, "b"], [3, 0.125, "a"]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(text, formula=FORMULA, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return load_design(path, formula, ReadOptions(**options))

    return read


def assert_clean(design):
    assert design.columns == ("Intercept", "größe cm", "g[T.b]")
    assert design.X.tolist() == [[1, 4.5, 0], [1, 8, 1], [1, 0.125, 0]]
    assert design.y.tolist() == [1250.5, -2.25, 3]


SAME = {
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": 'y      "größe cm"  g\n1250.5  4.5  a\n -2.25\t8  b\n  3  0.125  a\n',
    "decimal commas": GERMAN,
    "grouped thousands": GERMAN.replace("1250", "1.250"),
    "quoted decimal commas": 'y,größe cm,g\n"1250,5","4,5",a\n"-2,25",8,b\n3,"0,125",a\n',
    "quoted thousands": CLEAN.replace("1250.5", '"1,250.5"'),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r", 2).rstrip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n,,\n \n"),
    "title": "Table of y, and g\nExported,2024\n\n" + CLEAN,
    "padded title naming the response": "Response,y,\n,,\n" + CLEAN,
    "padded cells": CLEAN.replace(",", " , "),
    "decomposed accent": CLEAN.replace("ö", "o\u0308"),
    "wrapped name": CLEAN.replace("größe cm", '"größe\ncm"'),
    "typographic minus": CLEAN.replace("-", "−"),
    "index column": ",y,größe cm,g\n0,1250.5,4.5,a\n1,-2.25,8,b\n2,3,0.125,a\n",
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_forms_that_need_no_option(read, text):
    assert_clean(read(text, "y ~ ."))


SETTLED = {
    "cp1252": (CLEAN.encode("cp1252"), "--encoding", {"encoding": "cp1252"}),
    "separator": (CLEAN.replace(",", ":"), "--separator", {"separator": ":"}),
    "long preamble": ("note\n" * 150 + CLEAN, "--skip-rows", {"skip_rows": 150}),
    "footnote": (CLEAN + "\nSource: us\n\n", "line 6 .*--skip-footer", {"skip_footer": 1}),
    "totals": (CLEAN + "Total,12.625,\n", "line 5 .*--skip-footer", {"skip_footer": 1}),
    "gap": (CLEAN + "\n7,NA,b\n", "'größe cm'.* line 6 .*--drop-missing", {"drop_missing": True}),
    "word": (
        CLEAN + "7,?,b\n",
        r"line 5 .*--missing '\?'",
        {"drop_missing": True, "missing": ["?"]},
    ),
}


@pytest.mark.parametrize(("text", "message", "options"), SETTLED.values(), ids=SETTLED)
def test_the_message_names_the_option_that_settles_it(read, text, message, options):
    with pytest.raises(InputError, match=message):
        read(text)
    assert_clean(read(text, **options))


@pytest.mark.parametrize(
    ("text", "point", "comma"),
    [("y;x\n1.234;1\n2.500;2\n", 1.234, 1234), ('y,x\n"1,234",1\n"2,500",2\n', 1234, 1.234)],
)
def test_a_number_that_could_be_either_is_never_guessed(read, text, point, comma):
    with pytest.raises(InputError, match="--decimal"):
        read(text, "y ~ x")
    assert read(text, "y ~ x", decimal=".").y[0] == point
    assert read(text, "y ~ x", decimal=",").y[0] == comma


def test_a_column_that_is_not_used_can_settle_the_decimal_mark(read):
    assert read("y\tx\tz\n1.234\t1\t0,5\n", "y ~ x").y[0] == 1234


REFUSED = {
    "stray word far down": ("y,x\n" + "1,2\n" * 12_000 + "1,oops\n", "'oops'.*line 12002 "),
    "late decimal comma": ("y;x\n" + "1;2.5\n" * 12_000 + "1;2,5\n", "'2,5'.*--decimal"),
    "units": ("y,x\n1,5 kg\n2,6 kg\n3,5 kg\n", "'5 kg', which is not a number"),
    "dates": ("y,x\n1,2024-01-01\n2,2024-01-02\n", "not a number"),
    "codes": ("y,x\n1,1_2\n2,1_3\n", "'1_2'"),
    "identifiers": ("y,x\n" + "".join(f"1,id{i}\n" for i in range(20)), "20 different labels"),
    "two spellings": ("y,x\n1,Male\n2,male.\n", "both 'Male' and 'male.'"),
    "long row": ("y,x\n1,2\n\n3,4,5\n6,7\n8,9\n", "line 4 .*header's 2 cells"),
    "short row": ("y,x,z\n1,2,3\n4,5\n6,7,8\n9,1,2\n", "line 3 .*header's 3 cells"),
    "open quote": ('y,x\n1,a\n2,"b\n3,a\n', "line 3 .*quotation mark"),
    "repeated header": ("y,x\n1,2\ny,x\n3,4\n", "line 3 "),
    "same name twice": ("y,x,x\n1,2,3\n", "more than one column named 'x'"),
    "infinity": ("y,x\n1,2\n2,1e999\n", "infinite in line 3 "),
    "no header": ("1,2\n3,4\n", "no column 'y'"),
    "no rows": ("y,x\n", "no rows"),
    "nothing": ("", "empty"),
}


@pytest.mark.parametrize(("text", "message"), REFUSED.values(), ids=REFUSED)
def test_what_would_be_misread_is_refused_in_one_line(read, text, message):
    with pytest.raises(InputError, match=message) as caught:
        read(text, "y ~ x")
    assert str(caught.value).isprintable()


def test_c_declares_that_odd_text_is_categories(read):
    design = read("y,x\n1,1\n2,3+\n3,1\n", "y ~ C(x)")
    assert design.columns == ("Intercept", "C(x)[T.3+]")


def test_a_numeric_code_for_missing_matches_any_spelling(read):
    design = read("y,x\n1,-999.0\n2,3\n4,NA\n5,7\n", "y ~ C(x)", missing=[-999], drop_missing=True)
    assert design.y.tolist() == [2, 5]


def test_every_formula_loses_the_same_rows_and_unused_columns_cost_none(tmp_path):
    (tmp_path / "t.csv").write_text("y,a,b,c\n1,1,,\n2,,1,\n3,3,3,\n4,5,6,\n")
    first, second = load_designs(
        tmp_path / "t.csv", ["y ~ a", "y ~ b"], ReadOptions(drop_missing=True)
    )
    assert first.y.tolist() == second.y.tolist() == [3, 4]
    assert first.response_fingerprint == second.response_fingerprint
    assert first.fingerprint != second.fingerprint
    assert "Dropped 2 of 4 rows" in first.notes[0]


def test_other_containers(read, tmp_path):
    frame = pd.DataFrame(ROWS[1:], columns=ROWS[0])
    assert_clean(load_design(frame, FORMULA))
    assert_clean(load_design(frame.astype(str), FORMULA))
    assert_clean(read(gzip.compress(CLEAN.encode()), name="table.csv.gz"))
    duckdb.from_df(frame).write_parquet(str(tmp_path / "t[1].parquet"))
    duckdb.from_df(frame[:1]).write_parquet(str(tmp_path / "t1.parquet"))  # t[1] as a glob
    assert_clean(load_design(tmp_path / "t[1].parquet", FORMULA))


def test_a_workbook_gives_the_sheet_that_has_the_columns(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    book.active.append(["Read me"])
    sheet = book.create_sheet("2023")
    for row in [["Title"], [], *ROWS]:
        sheet.append(row)
    book.save(path)
    assert_clean(load_design(path, FORMULA))
    book.copy_worksheet(sheet)["A4"] = "#DIV/0!"
    book.save(path)
    with pytest.raises(InputError, match="--sheet with one of '2023', '2023 Copy'"):
        load_design(path, FORMULA)
    assert_clean(load_design(path, FORMULA, ReadOptions(sheet="2023", decimal=",")))
    with pytest.raises(InputError, match=r"#DIV/0!.*line 4 "):
        load_design(path, FORMULA, ReadOptions(sheet="2023 Copy"))


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.csv.gz", "t.xls", "t.dta", "t.sav"])
def test_a_file_that_is_not_what_its_name_says(read, name):
    with pytest.raises(InputError, match="cannot read"):
        read(CLEAN, name=name)


def test_paths_and_options_that_make_no_sense(read, tmp_path):
    with pytest.raises(InputError, match="bundled data sets are 'diabetes'"):
        load_design("diabetis", "y ~ .")
    with pytest.raises(InputError, match="cannot read"):
        load_design(tmp_path, "y ~ .")
    with pytest.raises(InputError, match="unknown encoding"):
        read(CLEAN, encoding="klingon")
    for options in ({"skip_rows": "2"}, {"decimal": ";"}, {"separator": ";;"}, {"missing": {}}):
        with pytest.raises(InputError, match=f"{next(iter(options))} must be"):
            ReadOptions(**options)


@pytest.mark.slow
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=5))
def test_both_parsers_read_every_double_exactly(values):
    for mark in ".,":
        spelt = [repr(value).replace(".", mark) for value in values]
        query = f"SELECT {cells.number_sql('s', mark)} FROM unnest(?) t(s)"
        assert [row[0] for row in duckdb.execute(query, [spelt]).fetchall()] == values
        assert [cells.parse_number(text, mark) for text in spelt] == values
