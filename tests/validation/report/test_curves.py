import re

import numpy as np
import pytest
import xarray as xr

from validation.report import html
from validation.report.figures import curves, draws


def leaves_the_band(values):
    band, *lines = draws._ranks("x", values).curves
    return any((np.abs(line.y) > band.y[: len(line.y)] + 1e-12).any() for line in lines)


def test_the_rank_band_holds_healthy_chains_and_not_a_shifted_one(rng):
    # At a rate of 1%, more than 9 of 300 has a chance of 0.001.
    assert sum(leaves_the_band(rng.normal(size=(4, 500))) for _ in range(300)) <= 9
    assert not leaves_the_band(rng.integers(2, size=(4, 500)).astype(float))
    assert leaves_the_band(rng.normal(size=(4, 2000)) + np.c_[[0.6, 0, 0, 0]])


def test_a_long_trace_keeps_its_one_wild_draw(rng):
    values = rng.normal(size=(1, 20_001))
    values[0, 12_345] = 50
    (line,) = draws._trace("x", values).curves
    assert len(line.x) <= 300
    assert (line.x[line.y.argmax()], line.y.max()) == (12_345, 50)


def test_a_point_lies_at_its_ticks():
    line = curves.Curve(np.array([0.0, 10, 20]), np.array([-2.0, 2, 0]))
    box = curves._in_box(curves.Panel("", "", [line]))
    steps = np.reshape([*map(int, re.findall(r"-?\d+", box["curves"][0][1]))], (-1, 2))
    across, down = steps.cumsum(0)[1] / box["units"]
    x, y = ({label: share for share, label in box[key]} for key in ("x_ticks", "y_ticks"))
    assert (across, 1 - down) == pytest.approx((x["10"], y["2"]), abs=1 / box["units"])


def test_broken_draws_and_odd_names_still_give_a_page(rng):
    quantities = {"<b>": np.ones((2, 40)), "lost": np.full((2, 40), np.nan)}
    trace = xr.DataTree.from_dict({"sample_stats": xr.Dataset({"energy": ([*"cd"], [[1.0] * 40])})})
    show = html._templates().get_template("blocks.html").module.show
    page = str(show(list(draws.chains(quantities, trace))))
    assert "&lt;b&gt;" in page
    assert "left out" in page
    assert "nan" not in page
