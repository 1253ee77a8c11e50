"""The prior under equalities δ = 0: that of δ's variables given their parents, conditioned.

The parents keep their prior, so the density on the surface δ = 0 is divided by p(δ = 0 | parents)
(Verdinelli and Wasserman 1995). If that is a constant, this is the ratio of Savage and Dickey.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from validation.backends.base import Backend
from validation.compare.hypotheses.chart import Chart
from validation.compare.hypotheses.forms import Form
from validation.compare.hypotheses.linearity import conditioned
from validation.compare.hypotheses.measure import Measure, Restricted, ratio, times
from validation.compare.hypotheses.prior import Piece, Prior
from validation.compare.hypotheses.probing import Cloud, Function, along, numeric_gradient
from validation.compare.hypotheses.steps import Limit, Step, step_for
from validation.core.arrays import Array
from validation.core.errors import InputError
from validation.core.text import listing
from validation.evidence.integrand import Integrand
from validation.evidence.mass.exact import by_quadrature
from validation.evidence.result import Evidence

_LINES = 256  # in one quadrature
_LEAST = -1e11  # a log density below which the ratio of two has no digits left


@dataclass(frozen=True)
class Density:
    """log p(δ = 0 | parents) of some of the equalities, and its gradient. `error` is common."""

    at: Function
    gradient: Function
    parents: np.ndarray
    error: Evidence = Evidence(0.0)  # noqa: RUF009

    def log_reciprocal(self, points: Array) -> Array:
        """Where the prior has no density at δ = 0, the point has none either."""
        logs = self.at(points)
        return np.where(logs > _LEAST, -logs, -np.inf)

    def reciprocal_gradient(self, points: Array) -> Array:
        return -self.gradient(points)


@dataclass(frozen=True)
class Conditioning:
    steps: Sequence[Step] = ()
    densities: Sequence[Density] = ()

    def log_density(self, points: Array) -> Array:
        return sum((each.at(points) for each in self.densities), np.zeros(len(points)))

    def applied(self, measure: Measure) -> Measure:
        for each in self.densities:
            measure = times(measure, each.log_reciprocal, each.reciprocal_gradient)
        return measure


def conditioning_on(
    equalities: Sequence[tuple[Form, Limit]],
    backend: Backend,
    prior: Prior,
    posterior: Measure,
    rng: Generator,
) -> Conditioning:
    cloud, steps = posterior.cloud, list[Step]()
    groups: list[tuple[np.ndarray, list[Step]]] = []
    acting = {limit: cloud.acting_on(limit.at, cloud.columns) for _, limit in equalities}
    for form, limit in sorted(equalities, key=lambda pair: len(acting[pair[1]])):
        if _follows(limit, steps, cloud):
            continue
        own = conditioned(form, limit.at, backend, prior, cloud)
        columns = np.intersect1d(acting[limit], backend.columns_of(own))
        prior.require_proper(columns)
        variables = [backend.columns_of([name]) for name in own]
        if (step := step_for(limit, steps, cloud, variables, columns[:0])) is None:
            raise _unreached(limit)
        steps.append(step)
        # Equalities that share any part of the prior have one joint density.
        columns, members = prior.given_parents(columns).columns, [step]
        for i in reversed(range(len(groups))):
            if np.isin(groups[i][0], columns).any():
                theirs, others = groups.pop(i)
                columns, members = np.union1d(columns, theirs), others + members
        groups.append((columns, [each for each in steps if any(each is m for m in members)]))
    densities = [
        _density(prior.given_parents(columns), members, prior, posterior, rng)
        for columns, members in groups
    ]
    return Conditioning(steps, densities)


def _unreached(limit: Limit) -> InputError:
    return InputError(
        f"{limit.label} = {limit.low:g} does not cut through the prior: it lies on the edge of the "
        "support or outside it, or the other conditions rule it out. To drop a scale or a term, "
        "compare with a model that lacks it"
    )


def _follows(limit: Limit, steps: Sequence[Step], cloud: Cloud) -> bool:
    """Whether it holds wherever the earlier ones do, as for the last of some shares."""
    chart = Chart(steps, cloud)
    x, log_jacobian = chart.forward(chart.inverse(probes := cloud.probes(1))[0])
    gaps = np.abs(limit.at(x) - limit.low)[np.isfinite(log_jacobian)]
    return bool(gaps.size and (gaps <= 1e-7 * np.std(limit.at(probes))).all())


def _density(
    piece: Piece, steps: Sequence[Step], prior: Prior, posterior: Measure, rng: Generator
) -> Density:
    cloud, chart = posterior.cloud, Chart(steps, posterior.cloud)
    free = np.setdiff1d(piece.columns, chart.idle)

    def on_surface(u: Array) -> Array:
        x, log_jacobian = chart.forward(u)
        entries = piece.pointwise(x)
        return np.column_stack([entries[:, :-1], entries[:, -1] + log_jacobian])

    def exactly(points: Array) -> Array:
        """NaN if it is beyond the formulas."""
        bases = points.copy()
        bases[:, piece.columns] = cloud.centre[piece.columns]
        found = _log_integral(lambda u: on_surface(u).sum(1, keepdims=True), bases, free, cloud)
        if not piece.normalised:
            found = found - _log_integral(piece.pointwise, bases, piece.columns, cloud)
        return found

    def shape(x: Array) -> Array:
        return np.column_stack([piece.log_density(x), *(step.limit.at(x) for step in steps)])

    parents = cloud.acting_on(shape, np.setdiff1d(cloud.columns, piece.columns))
    # Wide enough to see any bend that a hypothesis far out in a tail would meet.
    probes = np.tile(cloud.centre, (2 * len(parents) + 8 if len(parents) else 1, 1))
    reach = np.geomspace(0.2, 2, len(probes))[:, None] * np.maximum(cloud.spread[parents], 1)
    probes[1:, parents] += (reach * rng.normal(size=reach.shape))[1:]
    seen, error = exactly(probes), Evidence(0.0)
    if np.isneginf(seen).all():
        raise _unreached(steps[-1].limit)
    if np.isnan(seen[0]):
        if len(parents):
            raise InputError(
                f"the prior of {listing(prior.owners(piece.columns))} is not Gaussian and depends "
                f"on {listing(prior.owners(parents))}, so its density under an equality among this "
                "many entries cannot be found: compare with a model that has the equality built in"
            )
        error = _estimated(piece, steps, posterior, rng)
        seen, error = np.array([error.log_evidence]), replace(error, log_evidence=0.0)
    # Under a shared scale s it is −log s and a constant: a plane, which costs nothing.
    design = np.column_stack([np.ones(len(probes)), (probes - cloud.centre)[:, parents]])
    fitted = np.linalg.lstsq(design, np.nan_to_num(seen, posinf=1e9, neginf=-1e9))[0]
    if not np.allclose(design @ fitted, seen, 0, 1e-6):
        return Density(exactly, numeric_gradient(exactly, cloud, parents), parents)
    slope, parents = np.zeros(len(cloud.centre)), parents[(used := np.abs(fitted[1:]) > 1e-7)]
    slope[parents] = fitted[1:][used]
    return Density(
        lambda x: fitted[0] + (x - cloud.centre) @ slope,
        lambda x: np.broadcast_to(slope, x.shape),
        parents,
        error,
    )


def _estimated(piece: Piece, steps: Sequence[Step], posterior: Measure, rng: Generator) -> Evidence:
    """The density of δ under a prior that has no unknown parents, as an evidence."""
    gradient = piece.gradient or numeric_gradient(piece.log_density, posterior.cloud, piece.columns)
    density = Integrand(piece.log_density, gradient)
    rough = Measure(density, posterior.points, piece.columns, posterior.space, drawn=False)
    above = rough.within([], steps).integral(rng)
    below = Evidence(0.0) if piece.normalised else Restricted(rough, [], []).integral(rng)
    if above is None or below is None:
        raise _unreached(steps[-1].limit)
    return ratio(above, below)


@np.errstate(all="ignore")
def _log_integral(pointwise: Function, bases: Array, columns: np.ndarray, cloud: Cloud) -> Array:
    """Over the columns, at each base: if there are none, if it is Gaussian, or line by line."""

    def log_density(points: Array) -> Array:
        return pointwise(points).sum(axis=1)

    if not len(columns):
        return log_density(bases)
    found = _gaussian(log_density, bases, cloud.axes(columns))
    left, rng = np.flatnonzero(np.isnan(found)), np.random.default_rng(0)
    if len(left) > len(bases) / 2:  # a few are only overflow
        for some in np.array_split(left, len(left) // _LINES + 1):
            masses = by_quadrature(pointwise, bases[some], columns, rng)
            found[some] = np.nan if masses is None else masses.logs
    return found


def _gaussian(log_density: Function, bases: Array, axes: Array) -> Array:
    """By Laplace's formula, where the log density proves to be quadratic. Elsewhere NaN."""
    size, rows = len(axes), np.arange(len(bases))
    i, j = np.tril_indices(size, -1)
    unit, height = np.ones((len(bases), size)), log_density(bases)[:, None]

    def at(steps: Array) -> Array:
        """`steps` are (bases, count, size), in each base's units."""
        steps = np.broadcast_to(steps, (len(bases), *steps.shape[-2:])) * unit[:, None]
        points = (bases[:, None] + steps @ axes).reshape(-1, bases.shape[1])
        return along(log_density, points, 0 * axes[:1]).reshape(len(rows), -1) - height

    eye = np.eye(size)
    for _ in range(8):  # until a unit is about one sd, so that rounding does not matter
        up, down = np.split(at(np.vstack([eye, -eye])), 2, axis=1)
        if not (np.abs(np.log(bends := np.fmax(-up - down, 1e-8))) > 7).any():
            break
        unit /= np.sqrt(bends)
    slope, curvature = (up - down) / 2, bends[:, None] * eye
    if len(i):
        curvature[:, i, j] = curvature[:, j, i] = up[:, i] + up[:, j] - at(eye[i] + eye[j])
    values, vectors = np.linalg.eigh(np.nan_to_num(curvature, posinf=0, neginf=0))
    root = vectors / np.sqrt(values)[:, None]
    pull = np.einsum("ni,nij->nj", slope, root)
    z = 2 * np.random.default_rng(0).normal(size=(3, size))
    rise = (pull**2).sum(axis=1) / 2
    misfit = at((pull[:, None] + z) @ root.mT) - rise[:, None] + (z**2).sum(axis=1) / 2
    volume = np.log(unit * axes.sum(axis=1) * math.sqrt(2 * math.pi) / np.sqrt(values)).sum(axis=1)
    is_quadratic = np.abs(misfit).max(axis=1) < 1e-6 * size + 1e-9 * rise
    return np.where(is_quadratic, height[:, 0] + rise + volume, np.nan)
