"""A model of log(y), or of any other smooth function of y, as a model of y itself."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from analytic.base import Reference
from validation.core.arrays import Array
from validation.core.errors import InputError
from validation.core.text import quote
from validation.data import Design
from validation.data.columns import Use
from validation.evidence.result import Evidence
from validation.fit.leave_one_out import LeftOut, leave_one_out, scored_rows
from validation.fit.table import TableFit


class TransformedFit(TableFit):
    """Its evidence and its leave-one-out are densities of the `column` under its response.

    Its parameters and predictions stay on the response's scale.
    """

    def __init__(self, fit: TableFit, column: Use) -> None:
        vars(self).update(vars(fit))
        self.column, self._log_slopes = column, _log_slopes(fit.design, column)
        self.log_jacobian = float(self._log_slopes.sum())

    @property
    def responses(self) -> Array:
        assert self.design.recipe is not None
        return self.design.recipe.rows[self.column].to_numpy(dtype=float)

    @property
    def reference(self) -> Reference | None:
        own = super().reference
        return own and replace(own, value=own.value + self.log_jacobian)

    def estimate_by(self, **options: Any) -> Evidence:
        own = super().estimate_by(**options)
        return replace(own, log_evidence=own.log_evidence + self.log_jacobian, observed=None)

    @cached_property
    def leave_one_out(self) -> LeftOut:
        own, slopes = leave_one_out(self.posterior, self.design, self._rng), self._log_slopes
        if (value := own.entry["value"]) is None:
            return own
        slopes = slopes if len(own.pointwise) == len(slopes) else slopes[scored_rows(len(slopes))]
        entry = own.entry | {"value": value + self.log_jacobian}
        return own._replace(entry=entry, pointwise=own.pointwise + slopes)


def shared_column(designs: Sequence[Design]) -> Use | None:
    """The one column of numbers that different responses are all functions of, if there is one."""
    if len({design.responses for design in designs}) < 2:
        return None
    shared = []
    for design in designs:
        if not (recipe := design.recipe) or design.y.ndim > 1 or design.trials is not None:
            return None
        given = {use.name for side in recipe.formula.inputs for use in side.uses}
        own = (use for use in recipe.formula.responses.uses if use.name not in given)
        shared.append({use for use in own if recipe.rows[use].dtype.kind in "fiu"})
    common = set.intersection(*shared)
    return common.pop() if len(common) == 1 else None


def on_one_scale(fits: Mapping[str, TableFit]) -> dict[str, TableFit]:
    """As models of their `shared_column`, if they have one and each evidence is a density."""
    column = shared_column([fit.design for fit in fits.values()])
    if column is None or any(f.model.discrete or f.model.models_inputs for f in fits.values()):
        return dict(fits)
    return {name: TransformedFit(fit, column) for name, fit in fits.items()}


def _log_slopes(design: Design, column: Use) -> Array:
    """log |d response / d column| in each row, by extrapolated differences. A censored row has 0.

    Two step sizes must agree, which they do not at a jump or a pole.
    """
    assert design.recipe is not None
    encoder = design.recipe.responses
    values = encoder.rows[column].to_numpy(dtype=float)
    if design.responses == (column.name,):
        return np.zeros(len(values))

    def difference(step: Array) -> Array:
        up, down = encoder.rows.copy(), encoder.rows.copy()
        up[column], down[column] = values + step, values - step
        return (encoder.on(up).vector - encoder.on(down).vector) / (up[column] - down[column]).array

    size = np.where(values == 0, np.abs(values[values != 0]).min(initial=1), np.abs(values))
    slopes = np.full(len(values), np.nan)
    with np.errstate(all="ignore"):
        for share in (1e-3, 1e-5, 1e-7, 1e-1):
            wide, narrow = (np.asarray(difference(share * size / k)) for k in (1, 2))
            settled = np.isnan(slopes) & (np.abs(wide - narrow) < 1e-5 * np.abs(narrow))
            slopes[settled] = ((4 * narrow - wide) / 3)[settled]
    if not ((slopes > 0).all() or ((slopes < 0).all() and not design.censored.any())):
        raise InputError(
            f"{quote(design.responses[0])} is not a smooth, one-to-one function of "
            f"{quote(column.name)} in every row, so it has no Jacobian, and the responses' "
            "evidences are of different data"
        )
    return np.where(design.censored, 0, np.log(np.abs(slopes)))
