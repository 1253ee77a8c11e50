"""The user's program as Stan runs it, or Stan's reason for refusing it, at the user's line."""

import json
import os
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np

from validation.backends.stan.model import StanModel
from validation.backends.stan.parser import parse
from validation.backends.stan.respelling import respelled
from validation.backends.stan.runtime import Compiled, in_one_line, quietly, translated
from validation.backends.stan.syntax import Program, UnreadableError, declared
from validation.backends.stan.tokens import OURS, tokens_of
from validation.backends.stan.variants import verbatim
from validation.core.arrays import Array
from validation.core.errors import InputError
from validation.core.text import listing

_PROBES, _TRIES = 4, 60


class Loaded:
    """``program`` is None if it could not be read, and ``unread`` then says why.

    ``own`` is Stan's density of it, with the constants that Stan drops left out.
    """

    def __init__(self, model: StanModel) -> None:
        self._file, self.program, self.unread = str(model.path), None, ""
        try:
            translated(model.code, model.folders)
        except RuntimeError as error:
            raise InputError(in_one_line(error).replace("'string'", repr(self._file))) from None
        written = [*tokens_of(model.code, model.folders)]
        tokens = respelled(written)
        self.code = model.code if tokens == written else " ".join(each.text for each in tokens)
        self.folders, words = model.folders, {token.text for token in tokens}
        self.data = {name: value for name, value in model.data.items() if name in words}
        try:
            self.program = parse(tokens)
        except UnreadableError as error:
            self.unread = str(error)
        if self.program:
            self.data = self._data_of(self.program, model.data)
        try:
            self.own = Compiled.of(self.code, self.data, self.folders)
        except (RuntimeError, TypeError) as error:
            raise InputError(self._located(error)) from None
        if self.program:
            self._check_shapes(self.program)

    def _data_of(self, program: Program, given: Mapping[str, Any]) -> dict[str, Any]:
        if re.search(r"_rng\(", str(Program(constants=program.constants))):
            raise InputError(
                f"{self._file!r} draws its transformed data at random: give them as data"
            )
        return {each.name: given[each.name] for each in program.data if each.name in given}

    def _check_shapes(self, program: Program) -> None:
        """stanli only counts the entries, and so would scramble a table that is transposed."""
        types = declared(program.data)
        sizes = {k: [*(t := types[k].unconstrained).dims, *t.sizes] for k in types}
        tables = [each for each in program.data if sizes[each.name][1:] and each.name in self.data]
        if not tables:
            return
        listed = [str(size) for each in tables for size in sizes[each.name]]
        report = verbatim(f"vector[{len(listed)}] {OURS}sizes = [{', '.join(listed)}]';")
        code = str(Program(program.functions, program.data, generated=(report,)))
        found = iter(Compiled.of(code, self.data).outputs(np.zeros((1, 0)))[0].astype(int).tolist())
        for each in tables:
            wanted, given = (
                tuple(islice(found, len(sizes[each.name]))),
                np.shape(self.data[each.name]),
            )
            if 0 not in wanted and [n for n in wanted if n > 1] != [n for n in given if n > 1]:
                raise InputError(
                    f"{self._file!r}, {each.line}: mismatch in dimension declared and found; "
                    f"variable name={each.name}; dims declared={wanted}; dims found={given}"
                )

    def _located(self, error: Exception) -> str:
        """stanli names no line, so the shortest start of the program that fails is looked for."""
        message = re.sub(r"^stanli[^:]*: ", "", in_one_line(error)).partition(" | in: ")[0]
        if message.startswith("unsupported"):
            message = f"this is valid Stan, but stanli cannot run it: {message}"
        if (program := self.program) is None:
            return f"{self._file!r}: {message}"
        statements = program.statements

        def fails(last: int) -> bool:
            kept = statements[: last + 1]
            start = program.mapped(lambda body: tuple(each for each in body if each in kept))
            try:
                Compiled.of(str(start), {k: v for k, v in self.data.items() if k in declared(kept)})
            except (RuntimeError, TypeError):
                return True
            return False

        at = bisect_left(range(len(statements)), True, key=fails)
        line = "".join(f", {each.line}" for each in statements[at : at + 1])
        if absent := [name for name in declared(program.data) if name not in self.data]:
            message += f"; the data have no {listing(absent)}"
        return f"{self._file!r}{line}: {message}"


def users_build(model: StanModel, ours: Compiled) -> Compiled:
    """Their own BridgeStan model, if it has the same parameters."""
    build = model.build
    if isinstance(build, str | os.PathLike):
        import bridgestan

        try:
            with quietly():
                build = bridgestan.StanModel(build, json.dumps(model.data), warn=False)
        except (OSError, RuntimeError, AttributeError) as error:
            raise InputError(f"the build could not be loaded: {in_one_line(error)}") from None
    if not hasattr(build, "param_unconstrain"):
        kind = type(build).__name__
        raise InputError(f"build must be a bridgestan.StanModel or its library's path, not {kind}")
    if odd := sorted({*build.param_names()} ^ {*ours.build.param_names()}):
        raise InputError(
            f"the build is of another program or other data: only one has {listing(odd)}"
        )
    return Compiled(build)


def probes_of(density: Callable[[Array], Array], dimension: int) -> Array:
    """A few points at which it is finite; or if none are found, any few.

    They are tried one by one from the origin outwards, since a solver can be slow far out.
    """
    rng = np.random.default_rng(0)
    steps = rng.normal(size=(2, _TRIES, dimension))

    def finite(points: Array) -> Iterator[Array]:
        return (point for point in points if np.isfinite(density(point[None])[0]))

    first = next(finite(steps[0] * np.geomspace(0.3, 30, _TRIES)[:, None]), None)
    if first is None:
        return steps[0, :_PROBES]
    around = first + steps[1] * np.geomspace(0.3, 1e-3, _TRIES)[:, None]
    return np.array([first, *islice(finite(around), _PROBES - 1)])
