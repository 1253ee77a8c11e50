"""The prior and posterior densities that are plotted. No Bayes factor rests on them."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.random import Generator

from validation.compare.hypotheses.forms import Cell, Form
from validation.compare.hypotheses.subject import Subject
from validation.core.arrays import Array, strided
from validation.runs.hypotheses import CurveEntry

_PANELS, _POINTS = 6, 161


def curves(
    subject: Subject, tested: Mapping[str, Sequence[Cell]], rng: Generator
) -> list[CurveEntry]:
    """One for each of the first few forms, with every hypothesis's bounds on it."""
    marks: dict[Form, list[tuple[str, float, float]]] = {}
    for name, cells in tested.items():
        for form, low, high in dict.fromkeys(bound for cell in cells for bound in cell):
            marks.setdefault(form, []).append((name, low, high))
    found: list[CurveEntry] = []
    for form, own in [*marks.items()][:_PANELS]:
        prior, posterior = (
            None if each is None else each[np.isfinite(each)] for each in subject.draws(form, rng)
        )
        if posterior is None or len(np.unique(posterior)) < 10:
            continue
        ends = [end for _, *pair in own for end in pair if np.isfinite(end)]
        reach = [*np.quantile(posterior, [0.002, 0.998]), *ends]
        grid = np.linspace(min(reach), max(reach), _POINTS)
        grid += np.linspace(-0.15, 0.15, _POINTS) * np.ptp(grid)
        found.append(
            {
                "label": str(form),
                "grid": grid,
                "prior": None if prior is None else _smoothed(prior, grid),
                "posterior": _smoothed(posterior, grid),
                "marks": [{"name": name, "low": low, "high": high} for name, low, high in own],
            }
        )
    return found


def _smoothed(draws: Array, grid: Array) -> Array:
    draws = draws[strided(len(draws), 4000)]
    spread = np.diff(np.quantile(draws, [0.25, 0.75]))[0] / 1.35 or draws.std()
    width = max(1.2 * spread * len(draws) ** -0.2, (grid[1] - grid[0]) / 2)
    heights = np.exp(-(((grid[:, None] - draws) / width).clip(-40, 40) ** 2) / 2).mean(axis=1)
    return heights / (width * np.sqrt(2 * np.pi))
