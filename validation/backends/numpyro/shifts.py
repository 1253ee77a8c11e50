"""Find the data inside an observed value that is computed from parameters, as in `obs=y - mean`.

The site is a likelihood of y if the map from y to the value has a Jacobian that is free of the
parameters. Any array that the program holds may be y, so each is moved in turn.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import Literal

from validation.core.arrays import Array, spaced

_TRIED_ALONE = 6  # rows

Moved = Callable[[Array], Array]
"""The observed values at each of some points, given what is added to the data."""


class Shift(NamedTuple):
    """The value is slope × data + a function of the parameters.

    If it is not linear in them, ``data`` is None. A ``number`` was written into the program.
    """

    data: Array | None
    slope: Array | float = 1.0
    number: bool = False


def shift_of(value: Callable[[Any], Any], points: Sequence[Mapping[str, Any]]) -> Shift | None:
    program, result = jax.make_jaxpr(value, return_shape=True)(points[0])
    rows, found = int(np.prod(result.shape)), []
    for data, moved, number in _candidates(program, points, rows):
        before = moved(np.zeros(rows))
        slopes = moved(np.ones(rows)) - before
        if _is_fixed(slopes):
            linear = np.allclose(moved(np.full(rows, 2.0)) - before, 2 * slopes)
            shift = Shift(data.reshape(result.shape), slopes[0].reshape(result.shape), number)
            found.append(shift if linear else Shift(None))
            continue
        # A row may also depend on earlier data, as in an ARMA model.
        alone = spaced(rows, _TRIED_ALONE)
        changes = {row: moved(1.0 * (np.arange(rows) == row)) - before for row in alone}
        slopes = np.transpose([change[:, row] for row, change in changes.items()])
        causal = not any(change[:, :row].any() for row, change in changes.items())
        if causal and slopes.all() and np.allclose(slopes, slopes[0, 0], 1e-6, 0):
            found.append(Shift(data.reshape(result.shape), slopes[0, 0], number))
    # An offset that is subtracted from y would serve as well, but y has the plus sign.
    return max(found, key=lambda s: (s.data is not None, np.min(s.slope) > 0), default=None)


def _is_fixed(slopes: Array) -> bool:
    return bool(np.allclose(slopes, slopes[0], 1e-6, 0) and slopes.all())


def _candidates(
    program: Any, points: Sequence[Mapping[str, Any]], rows: int
) -> Iterator[tuple[Array, Moved, bool]]:
    """The last ``rows`` entries of each array that is held; for one row, each number too."""
    jaxpr, constants = program.jaxpr, list(program.consts)

    def at_points(jaxpr: Any, constants: list[Any]) -> Array:
        each = (jax.core.eval_jaxpr(jaxpr, constants, *jax.tree.leaves(at)) for at in points)
        return np.array([np.ravel(values[0]) for values in each])

    for i, constant in enumerate(constants):
        if np.size(constant) >= rows and getattr(constant.dtype, "kind", "") in ("f", "i", "u"):

            def in_array(step: Array, i: int = i) -> Array:
                array = np.array(constants[i], order="C")
                array.reshape(-1)[-rows:] += step.astype(array.dtype)
                return at_points(jaxpr, [*constants[:i], array, *constants[i + 1 :]])

            yield np.ravel(constant)[-rows:].astype(float), in_array, False
    for i, equation in enumerate(jaxpr.eqns if rows == 1 else ()):
        for j, given in enumerate(equation.invars):
            if isinstance(given, Literal) and equation.primitive.name in ("add", "sub"):

                def in_number(step: Array, i: int = i, j: int = j) -> Array:
                    equations, inputs = list(jaxpr.eqns), list(jaxpr.eqns[i].invars)
                    inputs[j] = Literal(inputs[j].val + step.item(), inputs[j].aval)
                    equations[i] = equations[i].replace(invars=inputs)
                    return at_points(jaxpr.replace(eqns=equations), constants)

                yield np.array([given.val], float), in_number, True
