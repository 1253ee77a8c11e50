import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from validation.cli import main


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gallery")
    assert main(["gallery", "--out", str(folder), "--jobs", "1"]) == 0
    return folder


@pytest.fixture(scope="module")
def data(run):
    figures = json.loads((run / "results.json").read_text())["figures"]
    return {figure["name"]: figure["data"] for figure in figures}


@pytest.mark.slow
def test_every_figure_has_a_picture_and_a_caption(run, data):
    page = (run / "index.html").read_text(encoding="utf-8")
    assert page.count('<img src="data:image') == page.count("<figcaption>") == len(data) == 10


def test_learning_one_point_at_a_time_ends_at_the_batch_posterior(data):
    figure = data["sequential_learning"]
    X = np.vander(figure["x"], 2, increasing=True)
    assert [stage["points"] for stage in figure["stages"]] == [0, 1, 2, 20]
    batch = np.linalg.solve(2 * np.eye(2) + 25 * X.T @ X, 25 * X.T @ figure["y"])
    assert_allclose(figure["stages"][-1]["mean"], batch)
    prior = np.exp(-np.add.outer(*[np.square(figure["axis"])] * 2))
    assert_allclose(figure["stages"][0]["posterior"], prior, atol=5e-5)


def test_the_evidence_switches_sides_and_charges_for_size(data):
    small, *_, large = data["linear_against_cubic"]["samples"]
    assert small["probabilities"]["linear"] > 0.5 > large["probabilities"]["linear"]
    occam = data["occam_factor"]
    assert (np.diff(occam["max_log_likelihood"]) > 0).all()
    assert 0 < np.argmax(occam["log_evidence"]) < 9


def test_the_mean_log_bayes_factor_meets_the_divergence(data):
    figure = data["expected_bayes_factor"]
    gap = figure["running_mean"][-1] - figure["divergence"]
    assert abs(gap) < 3.3 * figure["standard_errors"][-1] < figure["divergence"] / 5


def test_the_penalty_figures_show_what_their_captions_say(data):
    stopping = data["early_stopping"]
    assert (np.diff(stopping["training"]) < 0).all()
    assert stopping["test"][-1] > stopping["test"][stopping["iteration"].index(stopping["stop"])]
    assert (np.diff(data["bound_against_penalty"]["norm_squared"]) < 0).all()
    assert [ball["best"][0] == 0 for ball in data["norm_balls"]["balls"]] == [False, True, True]
