"""A run folder that a release stored opens, whole, in every later one."""

import json
import shutil
from pathlib import Path

import pytest

from tests.command import run
from validation.cli import _COMMANDS

FOLDER = Path(__file__).parents[1] / "fixtures" / "format-1"
# The figures and table cells on the page, as the release that stored it drew them.
PAGES = {
    "calibrate": (1, 16),
    "calibrate-odds": (2, 4),
    "compare": (4, 34),
    "compare-subsets": (2, 52),
    "diagnose": (6, 59),
    "diff": (0, 5),
    "evidence": (3, 29),
    "fit": (4, 33),
    "fit-estimator": (3, 10),
    "gallery": (10, 0),
    "prototype": (12, 84),
    "validate": (4, 61),
}


@pytest.mark.parametrize("name", PAGES)
def test_it_renders_whole_and_is_left_unchanged(name, tmp_path, capsys):
    copy = shutil.copytree(FOLDER / name, tmp_path / name)
    outcome = run(capsys, "report", copy, "--jobs", 1, "--json")
    assert outcome.status == 0
    assert outcome.document == json.loads((FOLDER / name / "results.json").read_text())
    page, (figures, cells) = (copy / "index.html").read_text(), PAGES[name]
    assert page.count("data:image/webp") >= figures
    assert page.count("<td") >= cells
    for stored in (FOLDER / name).iterdir():
        assert (copy / stored.name).read_bytes() == stored.read_bytes()


def test_every_command_that_stores_a_run_has_one():
    stored = {json.loads((FOLDER / n / "results.json").read_text())["command"] for n in PAGES}
    assert stored == set(_COMMANDS) - {"report"}
