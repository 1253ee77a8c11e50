"""The `crosscheck` command. Each subcommand parses, calls the library, and prints."""

import importlib
import sys
import traceback
from collections.abc import Sequence

import typer

from validation.cli.output import Exit, complain, logging_to_stderr
from validation.core.errors import InputError, exhausted
from validation.core.process import collect_seldom, draw_unseen, skip_notices

_COMMANDS = (
    "validate",
    "fit",
    "compare",
    "diagnose",
    "diff",
    "evidence",
    "prototype",
    "calibrate",
    "report",
    "gallery",
)


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"bayes-crosscheck {version('bayes-crosscheck')}")
        raise typer.Exit


def _app() -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode="markdown",
    )

    @app.callback()
    def crosscheck(
        version: bool = typer.Option(
            False, "--version", callback=_version, help="Show the version."
        ),
    ) -> None:
        """Check a Bayesian model, its sampler and its evidence; compare models; try priors.

        Exit status: 0 pass, 1 fail, 2 bad input, 3 inconclusive, 4 internal error.
        """

    for name in _COMMANDS:
        app.command(name)(getattr(importlib.import_module(f"{__name__}.{name}"), name))
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    if ours := arguments is None:
        collect_seldom()
        draw_unseen()
        skip_notices()
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    try:
        with logging_to_stderr(reminding=ours):
            _app()(arguments, prog_name="crosscheck", obj=arguments)
    except SystemExit as stop:
        return int(stop.code or 0)
    except InputError as error:
        complain(f"error: {error}")
        return Exit.BAD_INPUT
    except (OSError, MemoryError) as error:
        complain(f"error: {exhausted(error) or error}")
        in_the_way = FileNotFoundError | FileExistsError | NotADirectoryError | IsADirectoryError
        theirs = exhausted(error) or isinstance(error, in_the_way | PermissionError)
        return Exit.BAD_INPUT if theirs else Exit.INTERNAL
    except BaseException:  # a Rust panic is not an Exception, and must not exit as a "fail"
        traceback.print_exc()
        complain("internal error: this is a fault in crosscheck, not a verdict on your model")
        return Exit.INTERNAL
    return Exit.PASS
