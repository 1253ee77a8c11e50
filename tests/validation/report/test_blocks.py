"""Each renderer keeps text as text, shows details only on a page, and draws only for one."""

import io
import subprocess
import sys

import pytest
from rich.console import Console

from validation.report import Described, html, parts, text
from validation.report.blocks import (
    Code,
    Headline,
    Items,
    Marked,
    Note,
    Paragraph,
    Plot,
    Remark,
    Section,
    Tabular,
)
from validation.report.figures import UndrawableError, subplots

RUN = {"command": "fit", "verdict": None, "command_line": None, "seed": 0, "versions": {}}
AWKWARD = "<i>[red]:smile: $\\frac$ \x1b[2J\u202e"


def terminal(blocks):
    out, err = (Console(file=io.StringIO(), width=200) for _ in range(2))
    text.show(blocks, out, err)
    return out.file.getvalue(), err.file.getvalue()


def page(blocks):
    return html.as_page(blocks, RUN, jobs=1)


RENDERERS = {
    "terminal": lambda blocks: "".join(terminal(blocks)),
    "text": text.as_text,
    "fragment": html.as_fragment,
    "page": page,
}
each_renderer = pytest.mark.parametrize("name", RENDERERS)


@each_renderer
def test_a_users_text_stays_text(name):
    table = Tabular([AWKWARD, "b"], [[AWKWARD, Marked(AWKWARD, "pass")]])
    inner = [Paragraph(AWKWARD), Code([AWKWARD]), Items([AWKWARD]), table]
    blocks = [Headline([AWKWARD], "fail"), Remark(AWKWARD), Section(AWKWARD, inner)]
    shown = RENDERERS[name](blocks)
    tag = "&lt;i&gt;" if name in ("fragment", "page") else "<i>"
    assert shown.count(tag + r"[red]:smile: $\frac$ \x1b[2J\u202e") == 9
    assert not {"\x1b", "\u202e"} & set(shown)


@each_renderer
def test_only_a_page_shows_details_or_works_them_out(name):
    worked_out = []

    def costly():
        worked_out.append(True)
        yield Paragraph("SECTION")

    table = Tabular(["a", "COLUMN"], [["row", "CELL"]], details=["COLUMN"], note="BELOW")
    shown = RENDERERS[name]([table, Note("SMALL"), Section("", costly(), detail=True)])
    assert "row" in shown
    for detail in ("COLUMN", "CELL", "BELOW", "SMALL", "SECTION"):
        assert (detail in shown) == bool(worked_out) == (name == "page")


@each_renderer
def test_a_section_with_nothing_in_it_is_left_out(name):
    empty = Section("OUTER", [Section("INNER", [Tabular.of([], note="BELOW"), Items([])])])
    assert RENDERERS[name]([empty]) == RENDERERS[name]([])


def test_the_terminal_ends_with_the_verdict_and_warns_on_standard_error():
    blocks = [Headline(["Wrong."], "fail", "model"), Remark("Mind.", True), Paragraph("Body.")]
    assert terminal(blocks) == ("Body.\n\nFAIL (cause: model). Wrong.\n", "warning: Mind.\n")


def test_a_long_table_keeps_its_ends_in_text_and_is_whole_on_a_page():
    table = Tabular(["n"], [[f"row{i}"] for i in range(1000)])
    lines = text.as_text([table]).splitlines()
    assert (lines[2], lines[-6], lines[-1]) == ("row0", "(800 more in results.json)", "row999")
    assert page([table]).count("<td") == 1000


def test_each_picture_goes_with_its_own_caption():
    def broken():
        raise UndrawableError("No spread.")

    def labelled():
        figure, axes = subplots()
        axes.set(title=r"$\frac$", xscale="log")  # which is not valid mathtext
        return figure

    blocks = [Section("s", [Plot("A", "Unseen.", broken)]), Plot("B", "Drawn.", labelled)]
    first, second = page(blocks).split("<figure")[1:]
    assert ("No spread." in first, "Unseen." in first, "<img" in first) == (True, False, False)
    assert "Drawn." in second
    assert "<img" in second


def test_a_doubted_premise_is_unfolded_and_counted():
    held = {"claim": "A", "standing": "holds", "how": "summed", "doubts": []}
    doubted = {"claim": "B", "standing": "doubted", "how": "searched", "doubts": ["a lost mode"]}
    shown = page(parts.folded_premises("P", {"reliable": False, "premises": [held, doubted]}))
    assert "<details open>\n<summary>P (1 upheld, 1 doubted)" in shown
    assert "A lost mode. Searched." in shown


def test_a_result_shows_its_one_description():
    class Found(Described):
        def _describe(self):
            return [Headline(["Right."], "pass"), Tabular(["x", "mean"], [["a", "1"]])]

    assert repr(Found()).split() == ["PASS.", "Right.", "x", "mean", "───────", "a", "1"]
    assert '<td class="n">1</td>' in Found()._repr_html_()


def test_describing_loads_no_plotting_library():
    code = "import sys, validation.report; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not {"matplotlib", "jinja2", "xarray", "arviz_plots"} & set(done.stdout.split())
