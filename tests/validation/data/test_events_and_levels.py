"""Censoring and ordered levels, as tables hold them."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from validation import InputError
from validation.data import Design, ReadOptions, load_design

SEEN = [1, 0, 1, 1]
LEVELS = ["low", "mid", "high"]
RATINGS = ["mid", "low", "high", "mid"]


def times(status, name="status"):
    return pd.DataFrame({"t": [1.0, 2, 4, 9], "x": [0.3, 1, 2, 7], name: status})


def ratings(y):
    return pd.DataFrame({"y": y, "x": [0.3, 1, 2, 7]})


def spelt(censored, event):
    return [event if seen else censored for seen in SEEN]


@pytest.mark.parametrize(
    ("labels", "option"),
    [
        ((0, 1), "status"),
        ((0.0, 1.0), "status"),
        ((False, True), "status"),
        (("FALSE", "TRUE"), "status"),
        (("No", "Yes"), "status"),
        (("alive", "dead"), "status"),
        (("censored", "anaemia"), "status"),
        (("home", "hospital"), "status=hospital"),
        ((1, 2), "status=2"),
        ((1, 0), "status=0"),
    ],
)
def test_every_spelling_of_an_event_is_the_same_data(labels, option):
    table = times(spelt(*labels))
    design = load_design(table, "t ~ .", ReadOptions(event=option))
    assert (design.event.tolist(), design.columns) == (SEEN, ("Intercept", "x"))
    assert "marks an event: 3 of 4 times were seen" in design.notes[0]
    assert design.new_rows(table[1:2], ReadOptions(event=option)).event.tolist() == [0]


@pytest.mark.parametrize(
    ("table", "option", "cause"),
    [
        (times(spelt(1, 2)), "status", r"'2' is in rows 1, 3, 4 .* --event 'status=LABEL'"),
        (times([0, 1, 2, 1]), "status", "must be 0 and 1, or two labels: '2' is in row 3 "),
        (times(spelt("home", "hospital")), "status", "does not say which rows are events"),
        (times(spelt("alive", "censored")), "status", "does not say which rows are events"),
        (times(spelt("alive", "dead")), "status=died", "'died' does not say"),
        (times(spelt("yes", "no"), "censored"), "censored", "does not say"),
        (times([1, None, 0, 1]), "status", "has no value in row 2"),
        (times(SEEN), "t", "part of the response"),
    ],
)
def test_a_guess_at_the_event_is_refused(table, option, cause):
    with pytest.raises(InputError, match=cause):
        load_design(table, "t ~ x", ReadOptions(event=option))


def test_a_name_that_suggests_the_reverse_gets_a_note():
    design = load_design(times(SEEN, "censored"), "t ~ x", ReadOptions(event="censored"))
    assert "--event 'censored=0'" in design.notes[1]


def test_censoring_is_part_of_the_data():
    plain = load_design(times(SEEN), "t ~ x")
    some, other, none = (
        load_design(times(seen), "t ~ x", ReadOptions(event="status"))
        for seen in (SEEN, SEEN[::-1], [1] * 4)
    )
    assert len({each.response_fingerprint for each in (plain, some, other)}) == 3
    assert len({each.fingerprint for each in (plain, some, other)}) == 3
    assert none.response_fingerprint == plain.response_fingerprint


def test_a_new_time_with_no_event_is_not_scored():
    design = load_design(times(SEEN), "t ~ x", ReadOptions(event="status"))
    assert design.new_rows(times(SEEN).drop(columns="status")).y is None
    assert np.isnan(design.new_rows(times([1, None, 0, 1])).y).tolist() == [0, 1, 0, 0]


@pytest.mark.parametrize("source", ["option", "frame", "parquet", "dta", "arrays"])
def test_every_statement_of_an_order_is_the_same_data(source, tmp_path):
    table, path = ratings(pd.Categorical(RATINGS, LEVELS, ordered=True)), tmp_path / f"t.{source}"
    if source == "parquet":
        table.to_parquet(path)
    if source == "dta":
        labels = {"y": dict(zip([1, 5, 7], LEVELS, strict=True))}
        pyreadstat.write_dta(ratings([5, 1, 7, 5]), str(path), variable_value_labels=labels)
    design = {
        "option": lambda: load_design(
            ratings(RATINGS), "y ~ x", ReadOptions(levels="low, mid,high")
        ),
        "frame": lambda: load_design(table, "y ~ x"),
        "parquet": lambda: load_design(path, "y ~ x"),
        "dta": lambda: load_design(path, "y ~ x", ReadOptions(ordered=True)),
        "arrays": lambda: Design.from_arrays(table[["x"]], table.y),
    }[source]()
    assert (design.y.tolist(), design.levels) == ([1, 0, 2, 1], {"low": 0, "mid": 1, "high": 2})


@pytest.mark.parametrize(
    ("levels", "y"),
    [("1,2,3,4", [2, 1, 4, 2]), ("4,3,2,1", [2, 3, 0, 2]), ("1,1.5,2,4", [2, 0, 3, 2])],
)
def test_only_rising_whole_numbers_stand_for_themselves(levels, y):
    design = load_design(table := ratings([2.0, 1, 4, 2]), "y ~ x", ReadOptions(levels=levels))
    assert design.y.tolist() == design.new_rows(table).y.tolist() == y


@pytest.mark.parametrize(
    ("y", "options", "cause"),
    [
        (RATINGS, {"ordered": True}, "no stated order"),
        (pd.Categorical(RATINGS, LEVELS), {"ordered": True}, "no stated order"),
        (["low", "high"] * 2, {"ordered": True}, "no stated order"),
        (RATINGS, {"levels": "low,mid"}, r"'high' \(row 3 of the DataFrame\), but its levels"),
        (RATINGS, {"levels": "low,mid,low"}, "two or more different labels"),
        (RATINGS, {"levels": "low"}, "two or more different labels"),
    ],
)
def test_labels_need_an_order(y, options, cause):
    with pytest.raises(InputError, match=cause):
        load_design(ratings(y), "y ~ x", ReadOptions(**options))
