"""A run folder that a release stored opens, whole, in every later one."""

import json
import shutil
from pathlib import Path

import pytest

from tests.command import run
from validation.cli import _COMMANDS
from validation.runs.folder import RunFolder
from validation.runs.migration import migrated

FIXTURES = Path(__file__).parents[1] / "fixtures"
# The figures and table cells on the page, as the release that stored it drew them. The first
# folder is from 135e82b. The second holds only the runs whose records had changed by 912932d.
PAGES = {
    "format-1/calibrate": (1, 16),
    "format-1/calibrate-odds": (2, 4),
    "format-1/compare": (4, 34),
    "format-1/compare-subsets": (2, 52),
    "format-1/diagnose": (6, 59),
    "format-1/diff": (0, 5),
    "format-1/evidence": (3, 29),
    "format-1/fit": (4, 33),
    "format-1/fit-estimator": (3, 10),
    "format-1/gallery": (10, 0),
    "format-1/prototype": (12, 84),
    "format-1/validate": (4, 61),
    "format-1-912932d/compare": (4, 58),
    "format-1-912932d/compare-code": (2, 22),
    "format-1-912932d/evidence": (2, 26),
    "format-1-912932d/prototype": (6, 59),
}


def stored(name):
    return json.loads((FIXTURES / name / "results.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize("name", PAGES)
def test_it_renders_whole_and_is_left_unchanged(name, tmp_path, capsys):
    copy = shutil.copytree(FIXTURES / name, tmp_path / "run")
    outcome = run(capsys, "report", copy, "--jobs", 1, "--json")
    assert outcome.status == 0
    assert outcome.document == stored(name)
    page, (figures, cells) = (copy / "index.html").read_text(encoding="utf-8"), PAGES[name]
    assert page.count("data:image/webp") + page.count('class="curves"') >= figures
    assert page.count("<td") >= cells
    for file in (FIXTURES / name).iterdir():
        assert (copy / file.name).read_bytes() == file.read_bytes()


def test_every_command_that_stores_a_run_has_one():
    assert {stored(name)["command"] for name in PAGES} == set(_COMMANDS) - {"report"}


def holds(new, old):
    if isinstance(old, dict):
        return all(key in new and holds(new[key], old[key]) for key in old)
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize("name", PAGES)
def test_the_migration_changes_no_stored_value(name):
    assert holds(RunFolder.open(FIXTURES / name).document, stored(name))


def test_a_diagnosis_that_left_out_no_row_has_a_score_without_a_value():
    old = stored("format-1/diagnose")
    old["cases"][0]["leave_one_out"] = None
    assert migrated(old)["cases"][0]["leave_one_out"]["value"] is None


def test_the_migration_makes_up_no_finding():
    (case,) = RunFolder.open(FIXTURES / "format-1/evidence").document["cases"]
    assert case["log_evidence"]["estimate"]["premises"] == case["bridge"]["modes"] == []
    subsets = RunFolder.open(FIXTURES / "format-1/compare-subsets").document
    assert subsets["inclusion"]["b"] == {
        "prior_probability": 0.5,
        "probability": subsets["inclusion_probabilities"]["b"],
        "log_bayes_factor": None,
    }
