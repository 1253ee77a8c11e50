"""The groups' effects, with half-normal sds and LKJ correlations."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from pymc_models.parts import Tensor, number


class GroupTerm(Protocol):
    """As `analytic.Grouping`: row i adds ``Z[i] @ u[codes[i]]``."""

    levels: Sequence[str]
    codes: np.ndarray
    Z: np.ndarray
    terms: Sequence[Any]
    correlated: bool


def group_effects(
    groups: Sequence[GroupTerm],
    group_sd: ArrayLike | None,
    correlation: float,
    pilot_precision: np.ndarray,
) -> list[Tensor]:
    """Add `group_sd`, `correlation` and the effects to the model, and return each term's sum."""
    count = sum(group.Z.shape[1] for group in groups)
    scale = number("group_sd_scale", np.broadcast_to(np.asarray(group_sd), count))
    sds, correlations, totals, start = pm.HalfNormal("group_sd", scale, shape=count), [], [], 0
    for name, group in named(groups):
        width = group.Z.shape[1]
        unit = _correlation_root(name, width, correlation, group.correlated)
        if group.correlated:
            pairs = zip(*np.tril_indices(width, -1), strict=True)
            correlations += [
                sum(a * b for a, b in zip(unit[i], unit[j], strict=False)) for i, j in pairs
            ]
        lower = [[sds[start + i] * entry for entry in row] for i, row in enumerate(unit)]
        effects = _effects(name, lower, _information(group, pilot_precision))
        totals.append(contribution(name, group, effects))
        start += width
    if correlations:
        pm.Deterministic("correlation", pt.stack(correlations))
    return totals


def named(groups: Sequence[GroupTerm]) -> list[tuple[str, GroupTerm]]:
    return [("u" if len(groups) == 1 else f"u{k + 1}", group) for k, group in enumerate(groups)]


def contribution(name: str, group: GroupTerm, columns: Sequence[Tensor]) -> Tensor:
    """Name the effects, given as a vector over the levels for each column of Z; and add them up."""
    pm.Deterministic(name, pt.stack(columns, axis=1) if len(columns) > 1 else columns[0])
    codes = pm.Data(f"{name}_codes", np.array(group.codes, dtype=np.int32), dims="row")
    return sum(
        number(f"{name}_Z{c}", group.Z[:, c], "row") * u[codes] for c, u in enumerate(columns)
    )


def _correlation_root(name: str, width: int, shape: float, correlated: bool) -> list[list[Tensor]]:
    """The rows of an LKJ matrix's Cholesky factor, from independent beta partial correlations.

    PyMC's own LKJ distributions differ between releases, in their values and their constants.
    Uncorrelated effects have only the diagonal.
    """
    rows = []
    for i in range(width):
        row, left = [], pt.ones(())
        for j in range(i):
            if correlated:
                beta = number(f"{name}_beta{i}{j}", shape + (width - 2 - j) / 2)
                half = pm.Beta(f"{name}_partial{i}{j}", beta, beta)
                row.append((2 * half - 1) * left)
                left = left * 2 * pt.sqrt(half * (1 - half))
        rows.append([*row, left])
    return rows


def _information(group: GroupTerm, precision: np.ndarray) -> np.ndarray:
    """Roughly what each level's rows say of each effect, if the later ones are unknown."""
    width = group.Z.shape[1]
    gram = np.zeros((len(group.levels), width, width))
    np.add.at(gram, group.codes, group.Z[:, :, None] * group.Z[:, None] * precision[:, None, None])
    gram += 1e-8 * np.eye(width) * gram.mean(0) + 1e-300 * np.eye(width)
    return np.array([1 / np.linalg.inv(gram[:, c:, c:])[:, 0, 0] for c in range(width)])


def _effects(name: str, lower: list[list[Tensor]], information: np.ndarray) -> list[Tensor]:
    """N(0, lower · lowerᵀ) for each level, a column at a time.

    The coding is non-centred while an sd is small beside what the level's rows can resolve, and
    centred once it is large, so there is a funnel at neither end.
    """
    effects: list[Tensor] = []
    whitened: list[Tensor] = []
    for c, (*others, sd) in enumerate(lower):
        expected = sum(entry * v for entry, v in zip(others, whitened, strict=False))
        known = number(f"{name}_information{c}", information[c])
        spread = pt.sqrt(1 + sd**2 * known)
        # A product with a literal zero sends PyTensor 2's rewriting into an endless loop.
        centre = expected * sd * known / spread if others else 0.0
        raw = pm.Normal(f"{name}_raw{c}", centre, spread, shape=information.shape[1])
        whitened.append((raw - centre) / spread)
        effects.append(expected + sd * whitened[-1])
    return effects
