"""Options of the commands that take models as code."""

from typing import Annotated

import typer

from validation.cli.options import assignments, option

MODEL = typer.Argument(
    metavar="FILE.py:NAME",
    help="A PyMC, Bambi or NumPyro model, or a function that returns one; or FILE.stan:DATA.json.",
)
AllowImproper = Annotated[
    bool, typer.Option("--allow-improper", help="Take a flat prior's density as 1.")
]
Roles = Annotated[
    list[str] | None,
    option(
        "NAME=ROLE", "Whether a cut variable or a Potential is prior or likelihood. Repeatable."
    ),
]
Draws = Annotated[int, option("N", "Per chain, for a model that has to be sampled.")]
Chains = Annotated[int, option("N", "The number of chains.")]
TargetMcse = Annotated[
    float | None, option("E", "Stop estimating the log evidence at this standard error.")
]


def roles(pairs: list[str] | None) -> dict[str, str]:
    return assignments(pairs, "--role", "NAME=ROLE, such as penalty=prior")


def is_code(argument: str) -> bool:
    return any(argument.endswith(kind) or f"{kind}:" in argument for kind in (".py", ".stan"))
