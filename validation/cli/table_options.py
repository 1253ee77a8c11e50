"""The options that say how to read DATA, written once for every command that takes it."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

# Each field of ReadOptions: its type on the command line, its default, its metavar and its help.
_OPTIONS: dict[str, tuple[Any, Any, str | None, str]] = {
    "drop_missing": (bool, False, None, "Leave out rows that lack a needed value."),
    "weights": (str | None, None, "COLUMN", "The column of row precisions."),
    "missing": (list[str], [], "TEXT", "Another spelling of a missing value. Repeatable."),
    "separator": (str | None, None, "CHAR", "What separates cells: a character, tab or space."),
    "decimal": (str | None, None, "CHAR", "The decimal mark: . or ,"),
    "skip_rows": (int | None, None, "N", "The number of lines above the header."),
    "skip_footer": (int | None, None, "N", "The number of lines below the data."),
    "sheet": (str | None, None, "NAME", "The sheet of a workbook."),
    "encoding": (str, "utf-8", "NAME", "The text encoding, such as cp1252 or utf-16."),
}


def with_table_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command the table options, gathered into its `read_options` parameter.

    ::

        @with_table_options
        def fit(data: str, *, read_options: "ReadOptions") -> None: ...
    """

    @functools.wraps(command)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        from validation.data import ReadOptions  # loads pandas, which --help should not wait for

        given = {name: kwargs.pop(name) for name in _OPTIONS if name in kwargs}
        options = ReadOptions(**{name: value for name, value in given.items() if value is not None})
        return command(*args, **kwargs, read_options=options)

    signature = inspect.signature(command)
    own = [p for p in signature.parameters.values() if p.name != "read_options"]
    parameters = own + [_parameter(name, *description) for name, description in _OPTIONS.items()]
    wrapper.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {p.name: p.annotation for p in parameters}
    return wrapper


def _parameter(
    name: str, kind: Any, default: Any, metavar: str | None, text: str
) -> inspect.Parameter:
    option = typer.Option(
        "--" + name.replace("_", "-"),
        metavar=metavar,
        help=text,
        show_default=bool(default),
        rich_help_panel="Reading the table",
    )
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option]
    )
