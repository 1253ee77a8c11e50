"""Stan itself, behind BridgeStan's interface. stanli supplies that with no C++ compiler."""

import ctypes
import io
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from validation.backends.stan.syntax import Expr, Function, Kind, UnreadableError, text_of
from validation.backends.stan.tokens import OURS
from validation.backends.stan_csv import positions_of
from validation.core.arrays import Array
from validation.core.errors import InputError

_EXCERPT = re.compile(r"^\s*-{20,}$.*^\s*-{20,}$", re.MULTILINE | re.DOTALL)
_KIND = re.compile(r"(?:array\[(,*)\] )?(\w+)")


def stanli() -> Any:
    try:
        import bridgestan  # noqa: F401
        import stanli
    except ImportError:
        raise InputError("Stan programs need: pip install 'bayes-crosscheck[stan]'") from None
    return stanli


def in_one_line(error: Exception) -> str:
    """Stan's message, without its excerpt of the program."""
    return " ".join(_EXCERPT.sub("", str(error)).split())


@contextmanager
def quietly() -> Iterator[None]:
    """Drop what a program prints, and stanli's remarks on its own speed, which C++ writes."""
    kept = os.dup(2)
    with tempfile.TemporaryFile() as sink, redirect_stdout(io.StringIO()):
        os.dup2(sink.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(kept, 2)
            os.close(kept)


@lru_cache(maxsize=64)
def translated(code: str, folders: tuple[Path, ...] = ()) -> str:
    """The compiler's intermediate form, or a RuntimeError with its message."""
    with quietly():
        return stanli().stan_to_mir(code, folders or None)


def pure_function(name: str, code: str) -> Callable[[Mapping[str, Any]], Array]:
    """Of arguments by name. BridgeStan has no such thing, so this is stanli's."""
    try:
        with quietly():
            return stanli().Function(name, mir=translated(code))
    except RuntimeError as error:
        raise UnreadableError(f"a part of it could not be run: {in_one_line(error)}") from None


def _at_each(
    function: Callable, points: Array, size: int, void: float = np.nan, *, random: bool = False
) -> Array:
    """A point that repeats the last is not evaluated again, as when only other columns move."""
    fresh = np.r_[True, (points[1:] != points[:-1]).any(axis=1) | random][: len(points)]
    found, given, result = (
        np.full((fresh.sum(), size), void),
        np.empty(points.shape[1]),
        np.empty(size),
    )
    # BridgeStan spends longer on checking a NumPy array than on a small model's density.
    argument, out = ((ctypes.c_double * len(each)).from_buffer(each) for each in (given, result))
    for row, point in enumerate(points[fresh]):
        given[:] = point
        try:
            function(argument, out=out)
        except RuntimeError:
            continue
        found[row] = result
    return found[np.cumsum(fresh) - 1]


class Compiled:
    """A program on its data, at (n, d) points in Stan's own order.

    Where Stan rejects a point, the density is zero and all else is NaN.
    """

    def __init__(self, build: Any) -> None:
        self.build = build
        self._last = np.zeros(0), np.zeros(0)

    @classmethod
    def of(cls, code: str, data: Mapping[str, Any], folders: tuple[Path, ...] = ()) -> "Compiled":
        with quietly():
            return cls(stanli().bridgestan_model(mir=translated(code, folders), data=data))

    def log_density(self, points: Array, **flags: bool) -> Array:
        def at(point: Any, out: Any) -> None:
            out[0] = self.build.log_density(point, **flags)

        return _at_each(at, points, 1, -np.inf)[:, 0]

    def gradient(self, points: Array) -> Array:
        return _at_each(self.build.log_density_gradient, points, points.shape[1])

    @cached_property
    def positions(self) -> dict[str, np.ndarray]:
        """Where each variable's entries lie among the `outputs`. An empty variable has none."""
        return positions_of(self.build.param_names(include_tp=True, include_gq=True))

    @cached_property
    def _rng(self) -> Any:
        return self.build.new_rng(0)

    def outputs(self, points: Array, void: float = np.nan, seed: int | None = None) -> Array:
        """The parameters and all that is computed from them. Draws need a `seed`."""
        size = self.build.param_num(include_tp=True, include_gq=True)
        rng = self._rng if seed is None else self.build.new_rng(seed)
        at = partial(self.build.param_constrain, include_tp=True, include_gq=True, rng=rng)
        return _at_each(at, points, size, void, random=seed is not None)

    def constrain(self, points: Array) -> Array:
        """The last answer is kept, since parameters are often asked for one by one."""
        if not np.array_equal(points, self._last[0]):
            values = _at_each(self.build.param_constrain, points, self.build.param_num())
            self._last = points.copy(), values
        return self._last[1].copy()

    def unconstrain(self, values: Array) -> Array:
        return _at_each(self.build.param_unconstrain, values, self.build.param_unc_num())


class Kinds:
    """The types of expressions in a program whose variables have distinct names.

    The compiler is asked: it lists the arguments' types when it refuses a call.
    """

    def __init__(self, functions: Sequence[Function]) -> None:
        self.variables: dict[str, Kind] = {}
        self.data: set[str] = set()
        self.functions = list(functions)
        self._known: dict[Expr, Kind] = {}

    def __call__(self, expr: Expr) -> Kind:
        if expr.kind == "name" and expr.text in self.variables:
            return self.variables[expr.text]
        if expr.kind == "literal":
            return Kind("int" if expr.text.isdigit() else "real")
        if expr not in self._known:
            self._known[expr] = self._asked(expr)
        return self._known[expr]

    def _asked(self, expr: Expr) -> Kind:
        formals = ", ".join(
            f"{'data ' * (name in self.data)}{self.variables[name]} {name}"
            for name in sorted(expr.names & self.variables.keys())
        )
        asking = f"void {OURS}kind() {{}} void {OURS}ask_lp({formals}) {{ {OURS}kind({expr}); }}"
        try:
            stanli().stan_to_mir(f"functions {{ {text_of(self.functions)} {asking} }}")
        except RuntimeError as error:
            if found := re.search(rf"{OURS}kind\W+{_KIND.pattern}\)", in_one_line(error)):
                return Kind(found[2], 0 if found[1] is None else len(found[1]) + 1)
        raise UnreadableError(f"the type of {expr} is not known")
