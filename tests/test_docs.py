"""The examples in the manual and the docstrings run, commands parse, and links lead somewhere."""

import doctest
import importlib
import re
import runpy
import shlex
from pathlib import Path

import pytest
import typer

from tests.command import run
from validation.cli import _app

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
PACKAGES = ("analytic", "pymc_models", "validation")
CHECK_ROW = re.compile(r"[a-z-]+ +pass +[a-zA-Z\d]")
CASE_ROW = re.compile(r"\S+/\S+ +pass ")


def text(path):
    return path.read_text(encoding="utf-8")


def blocks(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", text(page), re.MULTILINE | re.DOTALL)
    return [block.replace("\\\n", " ") for block in found]


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def pages_with(language):
    return each([page for page in PAGES if blocks(page, language)])


def modules_with_examples():
    paths = sorted(path for package in PACKAGES for path in (ROOT / package).rglob("*.py"))
    modules = (path.relative_to(ROOT).with_suffix("") for path in paths if ">>> " in text(path))
    return [".".join(module.parts).removesuffix(".__init__") for module in modules]


@pytest.fixture(autouse=True)
def folder_with_the_examples(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
@pages_with("python")
def test_python_examples(page):
    namespace = {"__name__": "example"}
    for code in blocks(page, "python"):
        exec(compile(code, page.name, "exec"), namespace)


@pytest.mark.parametrize("module", modules_with_examples())
def test_docstring_examples(module):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    outcome = doctest.testmod(importlib.import_module(module), optionflags=flags)
    assert outcome.attempted
    assert not outcome.failed


def masked(line):
    """Without what depends on the draws, which differ between stacks and processors."""
    words = line.split()
    if CASE_ROW.match(line):
        return words[:3]
    if CHECK_ROW.match(line):
        line = re.sub(r"the largest is .*", "", line)
        return re.sub(r"[-+]?\d[\d,.]*(e[-+]\d+)?", "#", line).split()
    return words


@pytest.mark.slow
@pages_with("console")
def test_a_session_prints_what_the_page_shows(page, capsys):
    """Every line, in order, with every figure that is exact."""
    for session in blocks(page, "console"):
        command, *shown = session.splitlines()
        outcome = run(capsys, *shlex.split(command)[2:], "--no-report")
        assert outcome.status == 0
        printed = map(masked, outcome.out.splitlines())
        for line in shown:
            assert line.startswith(("Report:", "─")) or masked(line) in printed, line


@pages_with("sh")
def test_commands_parse(page):
    commands = typer.main.get_command(_app()).commands
    for line in "".join(blocks(page, "sh")).splitlines():
        program, *words = shlex.split(line, comments=True) or [""]
        if program.endswith("crosscheck"):
            commands[words[0]].make_context(words[0], words[1:])


@each(PAGES)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https:)([\w./-]*)(?:#([\w-]+))?\)", text(page)):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", text(target).lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


@pytest.mark.parametrize("package", [*PACKAGES, "validation.data"])
def test_the_reference_shows_every_public_name(package):
    paths = re.findall(r"^::: (\S+)\.(\w+)$", "".join(map(text, PAGES)), re.MULTILINE)
    shown = {id(getattr(importlib.import_module(parent), name)) for parent, name in paths}
    module = importlib.import_module(package)
    assert [name for name in module.__all__ if id(getattr(module, name)) not in shown] == []


@pytest.mark.slow
def test_approximations_fail_until_they_are_reweighted():
    example = runpy.run_path(str(ROOT / "examples/approximations.py"))
    verdicts = example["ranking"].to_frame()["verdict"]
    assert next(iter(verdicts.items())) == ("Laplace, reweighted", "pass")
    assert set(verdicts[["ADVI", "Pathfinder", "Laplace"]]) == {"fail"}
    failed = {check.name for check in example["results"]["ADVI"].checks if check.verdict == "fail"}
    assert {"sds", "covariances"} <= failed
