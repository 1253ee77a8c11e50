"""The manual's examples run, its commands parse, and its links lead somewhere."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
import typer

from tests.command import run
from validation.cli import _app

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pages_with("python")
def test_python_examples(page):
    namespace = {"__name__": "example"}
    for code in blocks(page, "python"):
        exec(compile(code, page.name, "exec"), namespace)


@pages_with("console")
def test_a_session_prints_what_the_page_shows(page, capsys):
    """Line by line, as far as the first sampled figure: those differ between stacks."""
    for session in blocks(page, "console"):
        command, *shown = session.splitlines()
        outcome = run(capsys, *shlex.split(command)[2:], "--no-report")
        assert outcome.status == 0
        printed = [line.split()[:2] for line in outcome.out.splitlines()]
        for line in shown:
            assert line.startswith(("Report:", "─")) or line.split()[:2] in printed


@pages_with("sh")
def test_commands_parse(page):
    commands = typer.main.get_command(_app()).commands
    for line in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
        program, *words = shlex.split(line, comments=True) or [""]
        if program.endswith("crosscheck"):
            commands[words[0]].make_context(words[0], words[1:])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https:)([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_mean_field_advi_fails():
    result = runpy.run_path(str(ROOT / "examples/advi_fails.py"))["result"]
    assert (result.verdict, result.cause) == ("fail", "sampler")
    failed = {check.name for check in result.checks if check.verdict == "fail"}
    assert {"sds", "covariances"} <= failed
