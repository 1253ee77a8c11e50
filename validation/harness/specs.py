"""Models as text: reading `--model`, writing it back, and the default."""

import ast
import inspect
from dataclasses import MISSING, fields, is_dataclass
from typing import Any

import numpy as np

import analytic
from analytic import Estimator
from analytic.arrays import rounded
from validation.core.errors import InputError
from validation.core.text import closest, quote
from validation.data import Design
from validation.data.condensed import Totals

_EXAMPLE = "NormalInverseGamma(precision=1, noise_shape=2, noise_scale=1)"
_DEFAULT_WIDTH = 10  # the default prior's sd, in units of sd(y) per sd(x)


def model_classes() -> dict[str, Any]:
    """Every model and estimator that `analytic` exports."""
    return {
        name: kind
        for name, kind in sorted(vars(analytic).items())
        if name in analytic.__all__ and isinstance(kind, type) and not inspect.isabstract(kind)
        if issubclass(kind, analytic.Model | Estimator) and is_dataclass(kind)
    }


def parse_call(text: str, what: str = "model", example: str = _EXAMPLE) -> tuple[str, ast.Call]:
    """A name, with or without arguments."""
    try:
        call = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        call = None
    if isinstance(call, ast.Name):
        call = ast.Call(call, [], [])
    if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
        raise InputError(f"cannot read the {what} {quote(text)}: write it as in {example}")
    return call.func.id, call


def parse_model(text: str, **defaults: Any) -> Any:
    """A model from its Python spelling. The arguments are read as literals, never evaluated."""
    (name, call), known = parse_call(text), model_classes()
    if name not in known:
        near = closest(name, list(known))
        hint = f"did you mean {near}?" if near else f"the models are {', '.join(known)}"
        raise InputError(f"there is no model named {quote(name)}; {hint}")
    arguments = _arguments(name, call, [field for field in fields(known[name]) if field.init])
    try:
        return known[name](**defaults | arguments)
    except ValueError as error:
        raise InputError(f"{name}: {error}") from None


def _arguments(name: str, call: ast.Call, declared: list[Any]) -> dict[str, Any]:
    allowed = [field.name for field in declared]
    takes = f"it takes {', '.join(allowed) or 'none'}"
    if call.args:
        raise InputError(f"{name} needs its arguments by name; {takes}")
    arguments: dict[str, Any] = {}
    for keyword in call.keywords:
        if keyword.arg not in allowed:
            raise InputError(f"{name} has no argument {keyword.arg!r}; {takes}")
        if keyword.arg in arguments:
            raise InputError(f"{name} is given {keyword.arg} twice")
        arguments[str(keyword.arg)] = literal(str(keyword.arg), keyword.value)
    if absent := [f.name for f in declared if f.default is MISSING and f.name not in arguments]:
        raise InputError(f"{name} needs {', '.join(absent)}")
    return arguments


def literal(name: str, node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        written = quote(ast.unparse(node))
        raise InputError(f"{name} must be a number or a list of numbers, not {written}") from None


def spell(model: Any) -> str:
    """The text that `parse_model` reads back as this model."""

    def value(item: Any) -> str:
        if isinstance(item, tuple | list):
            return f"[{', '.join(map(value, item))}]"
        return repr(item).removesuffix(".0")

    given = [f.name for f in fields(model) if f.repr and getattr(model, f.name) != f.default]
    return f"{type(model).__name__}({', '.join(f'{k}={value(getattr(model, k))}' for k in given)})"


def implied_model(design: Design) -> analytic.Model | None:
    """The model that the formula and the options call for, unless it is a plain regression."""
    if design.trials is not None or design.outcomes:
        return analytic.LogisticRegression()
    if design.offset is not None and not (design.y % 1).any():
        return analytic.PoissonRegression()
    return analytic.Mixed() if design.groups or design.offset is not None else None


def default_model(design: Design, totals: Totals | None = None) -> analytic.Model:
    """`implied_model`, or else a weakly informative conjugate prior in the data's own units.

    A slope's prior sd is 10·sd(y)/sd(x). The intercept's is centred on mean(y) and is wide enough
    for such slopes. The noise prior is worth a few rows at the least-squares residual variance.
    It looks at y, so its evidence is not one to compare models by.
    """
    if implied := implied_model(design):
        return implied
    totals = totals or Totals.of(design)
    X, Y, intercept = totals.X, totals.y, totals.factor.has_intercept
    x_scale, y_scale = X.typical_size(intercept), Y.typical_size(intercept)
    noise = _residual_variance(totals, y_scale)
    mean = np.zeros((len(x_scale), len(y_scale)))
    if intercept:
        x_scale[0] = 1 / np.sqrt(1 + ((X.mean / x_scale)[1:] ** 2).sum())
        mean[0] = [round(m, 2 - int(np.log10(s))) for m, s in zip(Y.mean, y_scale, strict=True)]
    # The conjugate prior is relative to the noise; with several responses, the widest serves all.
    precision = rounded((x_scale / _DEFAULT_WIDTH) ** 2 * (noise / y_scale**2).min())
    if design.y.ndim == 2:
        return analytic.MultiOutput(
            mean=mean, precision=precision, noise_df=len(noise) + 3, noise_scale=rounded(2 * noise)
        )
    return analytic.NormalInverseGamma(
        mean=mean[:, 0], precision=precision, noise_shape=2, noise_scale=rounded(noise)[0]
    )


def _residual_variance(totals: Totals, y_scale: np.ndarray) -> np.ndarray:
    """Of a row of unit precision. It is floored, so that a perfect fit still has a proper prior."""
    factor = totals.factor
    total, spare = y_scale**2 * totals.row_precision / factor.rows, factor.rows - factor.columns
    if spare < 1:
        return total
    return np.maximum((factor.leftover**2).sum(0) / spare, 1e-12 * total)
