import dataclasses

import typer
from typer.testing import CliRunner

from validation.cli.table_options import with_table_options
from validation.data import ReadOptions


def test_every_field_has_a_flag_and_the_same_default():
    app, seen = typer.Typer(), []

    @app.command()
    @with_table_options
    def command(data: str, *, read_options: ReadOptions):
        seen.append(read_options)

    flags = "--drop-missing --weights w --missing ? --missing -9 --separator tab --decimal , "
    flags += (
        "--skip-rows 2 --skip-footer 0 --sheet s --encoding cp1252 --trials n --offset o --label NA"
    )
    flags += " --skip-after-header 1 --codes q1 --event e --levels a,b"
    for arguments in ([], flags.split()):
        assert CliRunner().invoke(app, ["data.csv", *arguments]).exit_code == 0
    assert seen[0] == ReadOptions()
    assert dataclasses.astuple(seen[1]) == (
        True,
        "w",
        "n",
        "o",
        ("?", "-9"),
        ("NA",),
        "\t",
        ",",
        2,
        0,
        "s",
        "cp1252",
        1,
        ("q1",),
        "e",
        ("a", "b"),
        False,
    )
