"""The functions that formulas can call, beyond formulaic's own."""

import ast
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from formulaic import FactorValues, transforms

from analytic import bases
from validation.data.cells import value_of
from validation.data.limits import check_levels, check_size


def with_counting(code: str) -> str:
    """Conditions add up, as in R. To NumPy, (a > 0) + (b > 0) is "or" and -(a > 0) is "not"."""
    for node in [*ast.walk(tree := ast.parse(code))]:
        match node:
            case ast.BinOp(_, ast.Add() | ast.Sub(), ast.Compare() | ast.Call() | ast.BinOp()):
                node.right = ast.BinOp(ast.Constant(1), ast.Mult(), node.right)
            case ast.UnaryOp(ast.USub()):
                node.operand = ast.BinOp(ast.Constant(1), ast.Mult(), node.operand)
    return ast.unparse(tree)


def _categorical(values: Any, *args: Any, **kwargs: Any) -> Any:
    """formulaic's C, within the limits.

    Labels that spell different numbers become those numbers, so that contr.treatment(2) finds its
    level. Whole ones are named 2 rather than 2.0.
    """
    values = pd.Series(getattr(values, "__wrapped__", values))
    check_levels("its column", levels := values.nunique())
    check_size("it", len(values), levels)
    if values.dtype == "category":
        labels = values.cat.categories
        numbers = np.array([value_of(str(label)) for label in labels], dtype=float)
        padded = any(re.match(r"0\d", str(label)) for label in labels) and not (args or kwargs)
        if (np.abs(numbers) < 2**53).all() and len({*numbers}) == len(labels) and not padded:
            values = values.cat.rename_categories(_whole_if_possible(numbers))
    elif values.dtype.kind == "f":
        values = pd.Series(_whole_if_possible(values.to_numpy()), values.index)
    return transforms.C(values, *args, **kwargs)


def _whole_if_possible(numbers: np.ndarray) -> np.ndarray:
    whole = ((numbers % 1 == 0) & (np.abs(numbers) < 2**53)).all()
    return numbers.astype(np.int64) if whole else numbers


@transforms.stateful_transform
def _deviations(values: Any, _state: Any = None, _context: Any = None) -> Any:
    """A factor as plain numbers that sum to zero: each level but the last, less the last."""
    if _context is None:
        return values
    values = pd.Series(getattr(values, "__wrapped__", values))
    levels = _state.setdefault("levels", list(pd.Categorical(values).categories))
    if len(levels) < 2:
        raise ValueError("it has only one level")
    codes = pd.Index(levels).get_indexer(values)[:, None]
    if (codes < 0).any():
        raise ValueError(f"the fitted rows have no level {values.iloc[codes.argmin()]!r}")
    columns = (codes == np.arange(len(levels) - 1)) - 1.0 * (codes == len(levels) - 1)
    return FactorValues(columns, kind="numerical", column_names=tuple(map(str, levels[:-1])))


def _in_formulas(kind: Callable[..., bases.Basis]) -> Callable[..., Any]:
    """A basis as a function of columns, as in radial(x1, x2, centres=9), that keeps its fit."""

    def expand(*args: Any, _state: dict[str, Any], _context: Any, **options: Any) -> Any:
        if _context is None:  # formulaic's dry run of a nested call, whose result it discards
            return args[0]
        inputs = [arg for arg in args if isinstance(arg, pd.Series | np.ndarray)]
        if not inputs:
            raise ValueError("a basis takes one or more columns first")
        X = np.column_stack([_numbers(values) for values in inputs])
        if not _state:
            basis = kind(*args[len(inputs) :], **options)
            plain = [_plain_name(values, _context) for values in inputs]
            if None in plain or len(set(plain)) != X.shape[1]:
                plain = [f"#{j + 1}" for j in range(X.shape[1])]
            names = basis.names(list(map(str, plain)))
            check_size("it", len(X), len(names))
            _state.update(basis=basis.fit(X), names=tuple(names))
        return FactorValues(_state["basis"](X), kind="numerical", column_names=_state["names"])

    return transforms.stateful_transform(expand)


def _numbers(values: Any) -> np.ndarray:
    if values.dtype.kind not in "biuf":
        raise ValueError("a basis takes numbers, not labels")
    return np.asarray(getattr(values, "__wrapped__", values), dtype=float)


def _plain_name(values: Any, columns: Mapping[str, Any]) -> str | None:
    """The column's name, if the values are that column: log(x) is also a Series named x."""
    name = getattr(values, "name", "")
    return name if name in columns and np.array_equal(values, columns[name]) else None


FUNCTIONS: dict[str, Any] = {
    "polynomial": _in_formulas(bases.Polynomial),
    "radial": _in_formulas(bases.Radial),
    "logistic": _in_formulas(bases.Logistic),
    "trigonometric": _in_formulas(bases.Trigonometric),
    "C": _categorical,
    "deviation": _deviations,
    "exp10": lambda x: 10.0**x,  # formulaic 1.2 raises x to the tenth power
    **{name: getattr(np, name) for name in ("abs", "sqrt", "log1p", "sin", "cos", "tanh")},
}
