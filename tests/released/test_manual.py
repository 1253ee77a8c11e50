"""A release keeps what its manual shows, so the manual shows all that is public."""

import re
from pathlib import Path

import typer

import validation
from validation.cli import _app

ROOT = Path(__file__).parents[2]
PAGES = [page for page in ROOT.glob("docs/**/*.md") if page.stem != "figures"]  # the benchmarks'
MANUAL = "".join(page.read_text(encoding="utf-8") for page in PAGES)


def test_every_public_name_exists_and_is_in_the_manual():
    assert issubclass(validation.InputError, ValueError)
    assert dir(validation) == validation.__all__
    assert not set(validation.__all__) - set(re.findall(r"validation\.(\w+)", MANUAL))


def options():
    for name, command in typer.main.get_command(_app()).commands.items():
        yield from ((name, p) for p in command.params if p.opts[0].startswith("--"))


def test_every_option_is_explained_in_the_list_that_the_site_makes():
    assert "<!-- The site lists each command's options here. -->" in MANUAL
    assert not [f"{name} {p.opts[0]}" for name, p in options() if not (p.help or p.hidden)]


def test_every_option_that_the_manual_names_exists():
    named = set(re.findall(r"`(--[a-z][a-z-]*)", MANUAL))
    assert len(named) > 30
    assert not named - {p.opts[0] for _, p in options()} - {"--help", "--version"}
