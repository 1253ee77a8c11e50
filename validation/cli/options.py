"""Options that several commands share, each written once."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from validation.core.errors import InputError

Command = Callable[..., Any]
Option = tuple[Any, Any, Any]
"""Its type, its default and its `typer.Option`."""

Draws = Annotated[
    int | None,
    typer.Option("--draws", metavar="N", help="Per chain. By default, as many as a pass needs."),
]
FAMILY = (
    "That likelihood, with weak priors: gaussian, student, binomial, probit, poisson, "
    "negative-binomial, ordinal, weibull, gamma or beta."
)
Family = Annotated[str | None, typer.Option("--family", metavar="NAME", help=FAMILY)]
Families = Annotated[
    list[str] | None, typer.Option("--family", metavar="NAME", help=f"{FAMILY} Repeatable.")
]


def assignments(pairs: list[str] | None, flag: str, form: str) -> dict[str, str]:
    """The mapping that a repeated option spells. `form` shows how to write one."""
    mapping: dict[str, str] = {}
    for pair in pairs or []:
        key, _, value = (part.strip() for part in pair.partition("="))
        if not key or not value:
            raise InputError(f"{flag} takes {form}, not {pair!r}")
        if mapping.setdefault(key, value) != value:
            raise InputError(f"{flag} gives {key!r} both {mapping[key]!r} and {value!r}")
    return mapping


def names(pairs: list[str] | None) -> dict[str, list[str]] | None:
    given = assignments(pairs, "--name", "OURS=YOURS, such as noise_sd=sigma")
    return {ours: [v.strip() for v in theirs.split(",")] for ours, theirs in given.items()} or None


def refuse(why: str, **given: object) -> None:
    """Refuse the first of these options that was given."""
    for name, value in given.items():
        if value:
            raise InputError(f"--{name.replace('_', '-')} {why}")


def option(metavar: str | None, help: str, panel: str | None = None, **more: Any) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel=panel, **more)


def gathering(
    into: str, gather: Callable[..., Any], options: dict[str, Option]
) -> Callable[[Command], Command]:
    """A decorator that gives a command these options, gathered into its parameter `into`."""
    added = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=default,
            annotation=Annotated[kind, info] if info else kind,
        )
        for name, (kind, default, info) in options.items()
    ]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(**given: Any) -> Any:
            gathered = gather(**{name: given.pop(name) for name in options})
            return command(**given, **{into: gathered})

        signature = inspect.signature(command)
        parameters = [p for p in signature.parameters.values() if p.name != into] + added
        wrapper.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {p.name: p.annotation for p in parameters}
        return wrapper

    return decorate


def switch(name: str, help: str, panel: str) -> Option:
    return bool, False, typer.Option(name, help=help, rich_help_panel=panel)
