"""MkDocs hooks, so that the same Markdown reads well in the repository and on the site."""

import re
from itertools import groupby
from pathlib import Path

import griffe
import typer
from mkdocs.structure.files import File, Files
from typer.cli import get_docs_for_click

from validation.cli import _app

ROOT = Path(__file__).resolve().parents[1]
OPTIONS = "<!-- The site lists each command's options here. -->"


def on_files(files, config):
    """Lay the site out like the repository, so that relative links hold in both."""
    own = [file for file in files if file.src_dir == config.docs_dir]
    paths = {ROOT / "README.md", *(Path(file.abs_src_path) for file in own)}
    for page in [path for path in paths if path.suffix == ".md"]:
        links = re.findall(r"\]\(([\w./-]+)[#)]", page.read_text(encoding="utf-8"))
        paths |= {path for link in links if (path := (page.parent / link).resolve()).is_file()}
    moved = [
        File(path.relative_to(ROOT).as_posix(), str(ROOT), config.site_dir, False)
        for path in sorted(paths)
    ]
    return Files([*(file for file in files if file not in own), *moved])


def on_page_markdown(markdown, **_):
    if OPTIONS in markdown:
        markdown = markdown.replace(OPTIONS, _options())
    # GitHub's tables need a bar in code escaped, and Python-Markdown would show the backslash.
    return re.sub(r"`[^`\n]+`", lambda code: code[0].replace(r"\|", "|"), markdown)


def _options():
    commands = typer.main.get_command(_app()).commands
    return "".join(
        get_docs_for_click(
            obj=command, ctx=typer.Context(command), indent=1, call_prefix="crosscheck"
        )
        for command in commands.values()
    )


class JointParameters(griffe.Extension):
    """Keep NumPy's "draws, chains" as one entry. Split, both would get the first one's default."""

    def on_object(self, *, obj, **_):
        for section in obj.docstring.parsed if obj.docstring else []:
            if section.kind is griffe.DocstringSectionKind.parameters:
                groups = groupby(section.value, lambda parameter: parameter.description)
                section.value = [
                    griffe.DocstringParameter(", ".join(p.name for p in group), description=text)
                    for text, group in groups
                ]
