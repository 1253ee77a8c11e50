"""The residuals of an exact model on a table, from its own likelihood's draws."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

import analytic
from analytic import Posterior
from analytic.parts.noise import GaussianNoise
from validation.data import Design
from validation.fit.scale import takes
from validation.residuals.ranks import REPLICATES
from validation.residuals.variable import Column, Variable, some_runs
from validation.residuals.verdict import DRAWS, FEWEST_ROWS, examine, unchecked
from validation.runs.schema import ResidualsEntry

_STUDENT = "try --family student"
_INFLATED = "try zero_inflation=(1, 1) in --model"
_GAUSSIAN = {
    "heavy tails": _STUDENT,
    "outliers": f"look for a slip in the data, or {_STUDENT}",
    "right skew": "if it is positive, try its logarithm or --family gamma",
}
_ADVICE: dict[type, tuple[str, dict[str, str]]] = {
    analytic.PoissonRegression: (
        "a Poisson",
        {"more variance": "try --family negative-binomial", "more zeros": _INFLATED},
    ),
    analytic.NegativeBinomialRegression: (
        "a negative binomial",
        {"more variance": "try a prior that allows a smaller shape", "more zeros": _INFLATED},
    ),
}
"""What to call a model's likelihood, and what to try that a command can fit."""


def table_residuals(
    model: Any,
    posterior: Posterior,
    design: Design,
    seed: int,
    more: Mapping[str, np.ndarray] | None = None,
) -> ResidualsEntry:
    """`more` are further predictors, with a value for each row of the design."""
    if (count := len(design.y)) < FEWEST_ROWS:
        return unchecked("there are too few rows")
    rng = np.random.default_rng([seed, 4])
    taken = some_runs(count, rng)
    rows = design.covariates[taken]
    precision = None if design.row_precision is None else design.row_precision[taken]
    draws = posterior.draw(DRAWS, rng)

    def replicates() -> Iterator[list[np.ndarray]]:
        for at in range(len(next(iter(draws.values())))):
            same = {name: values[np.full(REPLICATES, at)] for name, values in draws.items()}
            yield [*np.moveaxis(posterior.likelihood(same, rows, precision).draw(rng), 2, 0)]

    def label(row: int) -> str:
        return design.recipe.where(taken[row]) if design.recipe else f"row {taken[row] + 1}"

    given = [Column(name, np.asarray(values), own=False) for name, values in (more or {}).items()]
    columns = [each._replace(values=each.values[taken]) for each in (*given, *_columns(design))]
    likelihood, remedies = _advice(model, design)
    known: Any = {"censored": 1.0 * design.censored[taken], "times": takes(model, "event")}
    known |= {"design": rows.X, "label": label, "likelihood": likelihood, "remedies": remedies}
    variables = [
        Variable(name, y, columns, **known)
        for name, y in zip(design.responses, design.y.reshape(count, -1)[taken].T, strict=True)
    ]
    found = examine(variables, replicates(), rng)
    if len(taken) < count:
        found["notes"] = [f"{len(taken):,} of the rows were examined", *found["notes"]]
    return found


def _columns(design: Design) -> Iterator[Column]:
    """The table's own columns, not what the formula makes of them."""
    if (recipe := design.recipe) is None:
        yield from map(Column, design.columns, design.X.T)
    else:
        inputs = (use for side in recipe.formula.inputs for use in side.uses)
        uses = {use.name: use for use in inputs}
        yield from (Column(name, np.asarray(recipe.rows[use])) for name, use in uses.items())
    yield from (Column(group.name, np.array(group.levels)[group.codes]) for group in design.groups)


def _advice(model: Any, design: Design) -> tuple[str, dict[str, str]]:
    if design.trials is not None:
        return "a binomial", {"more variance": "try an effect for each row, as in (1|id)"}
    plain = isinstance(getattr(model, "family", None), GaussianNoise | None)
    return _ADVICE.get(type(model), ("the model", _GAUSSIAN if plain else {}))
