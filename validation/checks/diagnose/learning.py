"""What the data taught, and what the prior decided (Kallioinen and others 2024)."""

from collections.abc import Mapping

import numpy as np
from arviz_stats.base import array_stats
from scipy import special

from validation.core.arrays import Array, side_by_side, spaced, strided
from validation.core.text import listing
from validation.fit.base import Fit
from validation.runs.schema import Row

SHOWN = 12
_DRAWS, _POWERS, _SENSITIVE = 4000, (0.99, 1.01), 0.05
_CONFLICT, _DOMINANT = "prior and data pull apart", "the prior decides"
_ADVICE = {
    _CONFLICT: "The prior and the data both move {}. If that prior was meant to be weak, widen it.",
    _DOMINANT: "The data say little of {}, so the prior decides: make sure that you mean it.",
}


def shown_columns(fit: Fit, raw: set[str]) -> list[int]:
    """Which scalars to show: a fair share of each parameter's, but of none discrete or `raw`."""
    names = [p.name for p in fit.backend.parameters]
    owners = np.repeat(names, [np.prod(p.shape, dtype=int) for p in fit.backend.parameters])
    raw = raw | {p.name for p in fit.backend.parameters if p.discrete}
    moving = np.ptp(fit.scalars, axis=(0, 1)) > 1e-12 * np.abs(fit.scalars[0, 0])
    spans = sorted((np.flatnonzero(moving & (owners == k)) for k in names if k not in raw), key=len)
    chosen: list[int] = []
    for place, span in enumerate(spans):
        if len(span) and (room := -(-(SHOWN - len(chosen)) // (len(spans) - place))):
            chosen += span[spaced(len(span), room)].tolist()
    return sorted(chosen)


def non_centred(fit: Fit) -> set[str]:
    """Vectors that the likelihood sees only times a scale: halving one undoes doubling that."""
    parameters, point = [p for p in fit.backend.parameters if not p.discrete], fit.flat[:1]
    scalars = [p for p in parameters if not p.shape]
    log_likelihood = fit.backend.log_likelihood
    stated, found = log_likelihood(point), set()
    for vector in (p for p in parameters if p.shape and scalars):
        moved = np.repeat(point, len(scalars), axis=0)
        moved[:, vector.columns] /= 2
        moved[range(len(scalars)), [p.columns.start for p in scalars]] += np.log(2)
        if stated.size and np.isclose(log_likelihood(moved), stated, 1e-9, 0).all(1).any():
            found.add(vector.name)
    return found


def learning(fit: Fit, prior: Mapping[str, np.ndarray]) -> tuple[list[Row], Array | None]:
    """Rows for the scalars that are shown, and those scalars' draws from the prior."""
    if not fit.backend.dimension:
        return [], None
    backend, raw = fit.backend, non_centred(fit)
    columns, kept = shown_columns(fit, raw), strided(len(fit.flat), _DRAWS)
    draws, points = fit.scalars.reshape(len(fit.flat), -1)[kept][:, columns], fit.flat[kept]
    # A prior that has parents is part of the model's structure, and is not scaled.
    top = [t.name for t in fit.found.terms if t.kind == "parameter" and not t.parents]
    log_prior = backend.part([k for k in top if k not in raw], jacobian=False).log_density(points)
    blocks = np.array_split(points, 20)
    log_likelihood = np.concatenate([backend.log_likelihood(block).sum(1) for block in blocks])
    by_prior, by_likelihood = (_sensitivity(draws, each) for each in (log_prior, log_likelihood))
    drawn = [prior[p.name] for p in backend.parameters if prior]
    before = side_by_side(drawn)[:, columns] if prior else None
    rows: list[Row] = [
        {
            "label": fit.backend.labels[column],
            "column": column,
            "mean": draws[:, j].mean(),
            "lower": np.quantile(draws[:, j], 0.025),
            "upper": np.quantile(draws[:, j], 0.975),
            "width_kept": None if before is None else _width(draws[:, j]) / _width(before[:, j]),
            "prior": by_prior[j],
            "likelihood": by_likelihood[j],
            "reading": _reading(by_prior[j], by_likelihood[j]),
        }
        for j, column in enumerate(columns)
    ]
    return rows, before


def _reading(by_prior: float, by_likelihood: float) -> str | None:
    if by_prior < _SENSITIVE:
        return None
    return _CONFLICT if by_likelihood >= _SENSITIVE else _DOMINANT


def _width(values: Array) -> float:
    return float(np.ptp(np.quantile(values, [0.25, 0.75])))


def _sensitivity(draws: Array, log_density: Array) -> Array:
    """How far each column's distribution moves when the density is raised to a power near 1."""
    if not np.ptp(log_density) > 1e-9 or not draws.size:
        return np.zeros(draws.shape[1])
    weights = (special.softmax((power - 1) * log_density) for power in _POWERS)
    lower, upper = [np.tile(each, (draws.shape[1], 1, 1)) for each in weights]
    return np.ravel(array_stats.power_scale_sense(draws.T[:, None], lower, upper, *_POWERS))


def learning_advice(rows: list[Row]) -> list[str]:
    found = {key: [row["label"] for row in rows if row["reading"] == key] for key in _ADVICE}
    return [_ADVICE[key].format(listing(labels)) for key, labels in found.items() if labels]
