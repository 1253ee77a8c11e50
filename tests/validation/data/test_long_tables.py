"""A table that is read in parts gives what it gives when it is read whole."""

import gc
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analytic.arrays import Moments
from validation.core.errors import InputError
from validation.data import ReadOptions, limits, load_design
from validation.data.condensed import load_condensed

ROWS = 1500


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    numbers = {"y": rng.normal(size=ROWS), "z": rng.normal(size=ROWS) + 1e6}
    numbers |= {"x": rng.gamma(2, size=ROWS) + 1, "w": rng.uniform(1, 3, ROWS)}
    labels = {"g": rng.choice(["b", "a", "c"], ROWS), "k": rng.integers(3, size=ROWS)}
    return pd.DataFrame(numbers | labels).round(5)


@pytest.fixture
def both(tmp_path, monkeypatch):
    """What each way of reading gives, or else its message."""

    def attempt(load, *arguments):
        try:
            return load(*arguments)
        except InputError as error:
            return str(error)

    def read(frame, formula, **options):
        frame.to_csv(path := tmp_path / "long.csv", index=False)
        arguments = path, formula, ReadOptions(**options)
        whole = attempt(load_design, *arguments)
        monkeypatch.setattr(limits, "PART_CELLS", 700)
        return whole, attempt(load_condensed, *arguments)

    return read


def assert_alike(whole, parts):
    totals, weights = parts.totals, whole.row_precision
    joint = np.column_stack([whole.X, whole.y])
    gram = joint.T @ (joint if weights is None else joint * weights[:, None])
    scale = np.sqrt(np.outer(gram.diagonal(), gram.diagonal()))
    triangle = totals.factor.triangle
    np.testing.assert_allclose(triangle.T @ triangle / scale, gram / scale, atol=1e-12)
    np.testing.assert_allclose(totals.X.sd, whole.X.std(0), rtol=1e-9)
    np.testing.assert_allclose(totals.y.mean, whole.y.mean(0), rtol=1e-12)
    assert (totals.factor.rows, parts.fingerprint) == (len(whole.y), whole.fingerprint)
    assert (parts.design.columns, parts.design.notes) == (whole.columns, whole.notes)
    np.testing.assert_array_equal(parts.design.X, whole.X[parts.kept])
    assert parts.has_response(whole.y)
    assert not parts.has_response(whole.y + 1)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ .", {}),
        ("y ~ log(x)", {"weights": "w"}),
        ("y + z ~ 0 + g * x + I(x**2) + C(k)", {}),
        ("y ~ x + g", {"drop_missing": True}),
    ],
)
def test_parts_add_up_to_the_whole(both, frame, formula, options):
    if options.get("drop_missing"):
        frame.loc[[3, 800], "x"] = frame.loc[[800, ROWS - 1], "g"] = None
    whole, parts = both(frame, formula, **options)
    assert len(parts.design.y) == 500
    assert_alike(whole, parts)


def test_a_part_with_no_complete_row_is_passed_over(both, frame):
    frame.loc[:500:2, "x"] = frame.loc[1:500:2, "y"] = None
    whole, parts = both(frame, "y ~ x", drop_missing=True)
    assert len(parts.design.y) == 500
    assert_alike(whole, parts)


@pytest.mark.parametrize(
    "term", ["scale(x)", "I(x > x.median())", "I(x / x.max())", "bs(x, df=4)", "g", "C(k)"]
)
def test_what_a_part_cannot_know_is_read_whole(both, frame, term):
    frame.loc[ROWS - 20, ["g", "k"]] = "A late label", 7
    whole, parts = both(frame, f"y ~ {term}")
    assert len(parts.design.y) == ROWS
    assert_alike(whole, parts)


@pytest.mark.parametrize("cell", [None, "12 kg", "inf", "true", -1])
def test_a_late_fault_gets_the_same_message(both, frame, cell):
    frame = frame.astype({"x": object})
    frame.loc[1400:, "x"] = cell  # the last part, exactly
    whole, parts = both(frame, "y ~ log(x)")
    assert "lines 1402, 1403" in whole
    assert parts == whole


@pytest.mark.parametrize(
    ("row", "rows", "summary"),
    [
        (0, slice(None), "sum"),
        (700, slice(None), "sum"),
        (ROWS, slice(None), "sum"),
        (ROWS, slice(None), "mean"),
        (720, slice(420, 720), "sum"),
    ],
)
def test_a_summary_is_found_across_parts(both, frame, row, rows, summary):
    frame = frame[["y", "x", "w", "z"]]
    frame = pd.concat([frame[:row], frame[rows].agg([summary]).round(5), frame[row:]])
    whole, parts = both(frame, "y ~ .")
    assert whole.startswith(f"line {row + 2} of")
    assert "summary" in whole
    assert parts == whole


@pytest.mark.slow
def test_a_late_ragged_line_is_named(tmp_path):
    lines = ["1,2.5\n", "3,4\n", "2,7\n"] * 400_000
    (path := tmp_path / "long.csv").write_text("".join(["y,x\n", *lines, "1,2,3\n", *lines[:30]]))
    with pytest.raises(InputError, match=r"line 1200002 of .* does not have the header's 2 cells"):
        load_condensed(path, "y ~ x", ReadOptions())


@given(st.lists(st.floats(-1e3, 1e3), min_size=2, max_size=30), st.data())
def test_moments_add(values, data):
    values, cut = np.array(values), data.draw(st.integers(1, len(values) - 1))
    joined = Moments.of(values[:cut]) + Moments.of(values[cut:])
    np.testing.assert_allclose([*joined.mean, *joined.sd], [values.mean(), values.std()], atol=1e-9)


@pytest.mark.slow
def test_memory_does_not_grow_with_the_rows_when_python_seldom_collects(tmp_path, monkeypatch):
    def peak(rows):
        values = np.random.default_rng(0).normal(size=(rows, 2))
        pd.DataFrame(values, columns=["y", "x"]).to_parquet(path := tmp_path / "long.parquet")
        gc.disable()
        tracemalloc.start()
        try:
            load_condensed(path, "y ~ x + I(x**2)", ReadOptions())
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
            gc.enable()

    monkeypatch.setattr(limits, "PART_CELLS", 100_000)
    assert peak(1_000_000) < 1.5 * peak(200_000)
