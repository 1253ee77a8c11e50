"""Models as text: reading `--model`, writing it back, and the default."""

import ast
import inspect
import re
from collections.abc import Iterable, Sequence
from dataclasses import MISSING, fields, is_dataclass, replace
from typing import Any

import numpy as np

import analytic
from analytic import Estimator
from analytic.arrays import rounded, rounded_level
from analytic.coding import Coding
from validation.core.errors import InputError
from validation.core.text import LONGEST_SPELLING, closest, quote, shortened
from validation.data import Design, ReadOptions
from validation.data.condensed import Totals
from validation.fit.calls import literal, parse_call
from validation.fit.own_hooks import as_python, own_part, own_spelling

_EXAMPLE = "NormalInverseGamma(precision=1, noise_shape=2, noise_scale=1)"
_DEFAULT_WIDTH = 10  # the default prior's sd, in units of sd(y) per sd(x)
FAMILIES = {
    "gaussian": analytic.Mixed,
    "student": analytic.RobustRegression,
    "binomial": analytic.LogisticRegression,
    "probit": analytic.ProbitRegression,
    "poisson": analytic.PoissonRegression,
    "negative-binomial": analytic.NegativeBinomialRegression,
    "ordinal": analytic.OrdinalRegression,
    "weibull": analytic.WeibullRegression,
    "gamma": analytic.GammaRegression,
    "beta": analytic.BetaRegression,
}


def family_model(name: str) -> analytic.Regression:
    """What `--family` means: that likelihood, with its default priors."""
    key = re.sub(r"[\s_]+", "-", name.strip().lower())
    if key not in FAMILIES:
        near = closest(key, list(FAMILIES))
        hint = f"did you mean {near}?" if near else f"the families are {', '.join(FAMILIES)}"
        raise InputError(f"there is no family named {quote(name)}; {hint}")
    return FAMILIES[key]()


def chosen_models(spellings: Sequence[str], families: Sequence[str]) -> list[Any]:
    """What --model and --family ask for. Given both, each model must be of one of the families.

    A family that no model is of could be meant to change one, so that is refused too.
    """
    models, defaults = [*map(parse_model, spellings)], [*map(family_model, families)]
    kinds = {*map(type, models)}
    for name, default in zip(families, defaults, strict=True):
        if models and kinds != {*map(type, defaults)}:
            other = next((k for k in kinds if k is not type(default)), None)
            if other is not None:
                raise InputError(
                    f"--family {name} means {spell(default)}, which clashes with --model "
                    f"{other.__name__}; give only --family, or only --model, as in "
                    f"--model '{spell(default)}'"
                )
    return models or defaults


def chosen_model(spelling: str | None, family: str | None) -> Any:
    """The one model that they ask for, or None."""
    given = ([] if text is None else [text] for text in (spelling, family))
    return next(iter(chosen_models(*given)), None)


def is_ordinal(model: Any) -> bool:
    return hasattr(model, "levels")


def reading_for(models: Iterable[Any], reading: ReadOptions) -> ReadOptions:
    """An ordinal model needs its response's labels to have an order."""
    return replace(reading, ordered=True) if any(map(is_ordinal, models)) else reading


def model_classes() -> dict[str, Any]:
    """Every model and estimator that `analytic` exports."""
    return {
        name: kind
        for name, kind in sorted(vars(analytic).items())
        if name in analytic.__all__ and isinstance(kind, type) and not inspect.isabstract(kind)
        if issubclass(kind, analytic.Model | Estimator) and is_dataclass(kind)
    }


def parse_model(text: str, **defaults: Any) -> Any:
    """A model from its Python spelling. Arguments are literals or priors, never evaluated."""
    (name, call), known = parse_call(as_python(text), "model", _EXAMPLE), model_classes()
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
    allowed = {field.name: field for field in declared}
    takes = f"it takes {', '.join(allowed) or 'none'}"
    if call.args:
        raise InputError(f"{name} needs its arguments by name; {takes}")
    arguments: dict[str, Any] = {}
    for keyword in call.keywords:
        if keyword.arg not in allowed:
            raise InputError(f"{name} has no argument {keyword.arg!r}; {takes}")
        if keyword.arg in arguments:
            raise InputError(f"{name} is given {keyword.arg} twice")
        key, node = str(keyword.arg), keyword.value
        read = _part if allowed[key].metadata.get("part") else literal
        arguments[key] = read(key, node)
    if absent := [f.name for f in declared if f.default is MISSING and f.name not in arguments]:
        raise InputError(f"{name} needs {', '.join(absent)}")
    return arguments


def _part(name: str, node: ast.expr) -> Any:
    """An argument that is itself a prior: a user's own, or a shipped one."""
    if own := own_part(node):
        return own
    is_model = isinstance(node, ast.Call | ast.Name)
    return parse_model(ast.unparse(node)) if is_model else literal(name, node)


def spell(model: Any) -> str:
    """The text that `parse_model` reads back as this model."""

    def value(item: Any) -> str:
        if isinstance(item, analytic.Model):
            return own_spelling(item) or spell(item)
        if isinstance(item, tuple | list):
            return f"[{', '.join(map(value, item))}]"
        return repr(item).removesuffix(".0")

    given = [f.name for f in fields(model) if f.repr and getattr(model, f.name) != f.default]
    return f"{type(model).__name__}({', '.join(f'{k}={value(getattr(model, k))}' for k in given)})"


def briefly(model: Any) -> str:
    """`spell`, for a person to read: a factor of many levels has a large matrix of precisions."""
    return shortened(spell(model), LONGEST_SPELLING)


def implied_model(*designs: Design) -> analytic.Model | None:
    """The one model that the formulas and the options call for, unless it is a plain regression."""
    if any(design.event is not None for design in designs):
        return analytic.WeibullRegression()
    if any(design.levels for design in designs):
        return analytic.OrdinalRegression()
    if any(design.trials is not None or design.outcomes for design in designs):
        return analytic.LogisticRegression()
    first, shifted = designs[0], [design for design in designs if design.offset is not None]
    counts = first.y.ndim == 1 and not ((first.y % 1).any() or (first.y < 0).any())
    # I(after - before) is a change, like I(before - after), even if it is only ever 0 or 1.
    is_change = first.recipe and first.recipe.formula.responses.is_difference
    if counts and first.y.max() <= 1 and not is_change:
        if shifted or first.row_precision is not None:
            raise InputError(
                f"the response is 0 or 1, with {'an offset' if shifted else 'weights'}, so say "
                "what it is: --model 'Mixed()' for Gaussian noise, or, with no weights, "
                "'LogisticRegression()' for successes or 'PoissonRegression()' for counts"
            )
        return analytic.LogisticRegression()
    if counts and shifted:
        if not all(map(_has_log_offset, shifted)):
            raise InputError(
                "the response is whole numbers and the offset is not written as a logarithm, so "
                "say what they are: --model 'Mixed()' adds the offset to a Gaussian mean, and "
                "--model 'PoissonRegression()' to the log of a mean count, as offset(log(t)) does"
            )
        return analytic.PoissonRegression()
    return analytic.Mixed() if shifted or any(design.groups for design in designs) else None


def _has_log_offset(design: Design) -> bool:
    """Whether it says so, as log(t) and log_t do. Whole numbers other than 0 are no logarithms."""
    assert design.offset is not None
    encoder = design.recipe and design.recipe.offset
    named = encoder and re.search(r"(?<![a-z])(log|ln)(?!10|2)", encoder.columns[0], re.IGNORECASE)
    return bool(named and ((design.offset % 1).any() or not design.offset.any()))


def default_model(design: Design, totals: Totals | None = None) -> analytic.Model:
    """`implied_model`, or else a weakly informative conjugate prior in the data's own units.

    A slope's prior sd is 10·sd(y)/sd(x), and a factor's levels are exchangeable. The intercept's
    is centred on mean(y) and is wide enough for such slopes. The noise prior is worth a few rows at
    the least-squares residual variance. It looks at y, so its evidence is not one to compare
    models by. With `totals`, the design may hold only some of the rows.
    """
    is_whole = totals is None or totals.factor.rows == len(design.y)
    if is_whole and (implied := implied_model(design)):
        return implied
    totals = totals or Totals.of(design)
    coding = design.coding or Coding.numeric(len(design.columns))
    X, Y, intercept = coding.pooled(totals.by_level), totals.y, totals.factor.has_intercept
    x_scale, y_scale = X.typical_size(intercept), Y.typical_size(intercept)
    noise = _residual_variance(totals, y_scale)
    mean = np.zeros((len(design.columns), len(y_scale)))
    if intercept:
        x_scale[0] = 1 / np.sqrt(1 + coding.widths[1:] @ (X.mean / x_scale)[1:] ** 2)
        mean[0] = [*map(rounded_level, Y.mean, y_scale)]
    # The conjugate prior is relative to the noise; with several responses, the widest serves all.
    precision = coding.precision((x_scale / _DEFAULT_WIDTH) ** 2 * (noise / y_scale**2).min())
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
    total = y_scale**2 * totals.row_precision / factor.rows
    if factor.rows <= factor.columns:
        return total
    squares, rank = (factor.leftover**2).sum(0), factor.columns
    unit = factor.design / np.linalg.norm(factor.design, axis=0).clip(1e-300)
    if np.abs(unit.diagonal()).min() <= factor.resolution:
        # A dependent column, as an empty cell gives, has taken an arbitrary part of the residual.
        weights, _, rank, _ = np.linalg.lstsq(unit, factor.response, rcond=factor.resolution)
        squares = squares + ((factor.response - unit @ weights) ** 2).sum(0)
    return np.maximum(squares / (factor.rows - rank), 1e-12 * total)
