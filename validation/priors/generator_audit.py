"""Do a prior's forward draws follow its density? An exact test, after Besag and Clifford (1989).

A reversible chain runs from each draw to a hub, and from the hub along several spokes. If the draw
follows the density, it and the spokes' ends are exchangeable, however badly the chain mixes. So its
rank among them is uniform, and every count of ranks is binomial. A draw is ranked given the other
variables, so neither a parent's heavy tail nor an unknown constant costs any power.
"""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator
from scipy import special, stats

from analytic.arrays import FloatArray
from validation.backends.base import Backend, Findings, Parameter, Part, labels_of
from validation.core.checks import Check, Verdict
from validation.core.series import judge

_RANKS, _STEPS, _TUNING, _BINS = 16, 6, 24, 24
_ENTRIES = 36_000  # of one variable, over all draws
_FALSE_ALARM_RATE = 1e-6


def check_draws(density: Backend, found: Findings, points: FloatArray, rng: Generator) -> Check:
    usable = np.isfinite(points).all(1)
    usable[usable] = np.isfinite(density.log_density(points[usable])) if usable.any() else False
    if usable.mean() < 0.99:
        detail = f"{1 - usable.mean():.0%} of its draws lie where its density is zero or NaN"
        return Check("generator", Verdict.FAIL, detail)
    pilot, draws = np.split(points[usable], [len(points) // 12])
    z_scores: dict[str, float] = {}
    for parameter in density.parameters:
        # A variable is drawn before its children, so their terms say nothing of it.
        own = [
            term.name
            for term in found.terms
            if term.name == parameter.name
            or (term.kind == "potential" and parameter.name in term.parents)
        ]
        columns, ranks = _ranks(density.part(own), parameter, pilot, draws, rng)
        z_scores |= _z_scores(parameter, columns, ranks)
    check = judge("generator", z_scores, _FALSE_ALARM_RATE)
    detail = f"{len(points):,} draws follow the density, by {len(z_scores):,} counts of their ranks"
    if check.verdict == Verdict.FAIL:
        detail = f"its draws do not follow its density: {check.detail}"
    return Check("generator", check.verdict, detail, check.z_scores, check.limit)


@np.errstate(all="ignore")
def _ranks(
    part: Part, parameter: Parameter, pilot: FloatArray, draws: FloatArray, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Which of the variable's coordinates were ranked, and their ranks.

    Where the term is a sum over its entries, all move at once. Otherwise one of each draw does.
    """
    own = np.r_[parameter.columns]
    if separate := _is_separable(part, own, pilot, rng):
        draws = draws[: max(_ENTRIES // len(own), 1000)]
        columns = np.tile(own, (len(draws), 1))
    else:
        columns = rng.choice(own, (len(draws), 1))
    rows, work = np.arange(len(draws))[:, None], draws.copy()

    def heights(values: FloatArray) -> FloatArray:
        work[rows, columns] = values
        return part.pointwise(work) if separate else part.log_density(work)[:, None]

    # The pilot's histogram, with bins of equal mass: (columns, bins + 1).
    edges = np.quantile(pilot, np.linspace(0, 1, _BINS + 1), axis=0).T
    widths = np.pad(np.diff(edges), ((0, 0), (1, 1)), constant_values=np.inf)

    def afresh(which: np.ndarray) -> tuple[FloatArray, FloatArray]:
        """Draws from the histogram, and the widths of their bins."""
        place = rng.integers(_BINS, size=which.shape)
        width = widths[which, place + 1]
        return edges[which, place] + width * rng.random(which.shape), width

    def step(at: FloatArray, height: FloatArray, size: FloatArray) -> tuple[FloatArray, FloatArray]:
        """A walk, now and then in long strides; or a fresh draw, which can reach another mode."""
        kind, bar = rng.random(at.shape), height - rng.exponential(size=at.shape)
        strides = np.exp(np.where(kind < 0.1, 60 * kind, 0))
        trial, fresh = at + size * strides * rng.normal(size=at.shape), kind > 0.7
        trial[fresh], width = afresh(which := columns[fresh])
        bar[fresh] += np.log(widths[which, (edges[which] <= at[fresh, None]).sum(1)] / width)
        taken = (there := heights(trial)) > bar
        return np.where(taken, trial, at), np.where(taken, there, height)

    def run(at: FloatArray, height: FloatArray, size: FloatArray) -> tuple[FloatArray, FloatArray]:
        for _ in range(_STEPS):
            at, height = step(at, height, size)
        return at, height

    # The sizes are tuned on a chain that starts elsewhere, so they know nothing of the draw.
    size = np.ptp(np.quantile(pilot, [0.25, 0.75], axis=0), axis=0)[columns]
    height = heights(at := afresh(columns)[0])
    for gain in np.geomspace(2, 0.4, _TUNING):
        before, (at, height) = at, step(at, height, size)
        size = size * np.exp(gain * ((at != before) - 0.4))
    start = draws[rows, columns]
    hub = run(start, heights(start), size)
    ends = np.array([run(*hub, size)[0] for _ in range(_RANKS - 1)])
    ranks = (ends < start).sum(0) + rng.integers((ends == start).sum(0) + 1)
    return columns.ravel() - own[0], ranks.ravel()


def _is_separable(part: Part, own: np.ndarray, pilot: FloatArray, rng: Generator) -> bool:
    """Whether each entry of the term depends on its own coordinate, and on no other."""
    before, moved = part.pointwise(pilot), pilot.copy()
    changed = rng.random((len(pilot), len(own))) < 0.5
    moved[:, own] = np.where(changed, np.roll(pilot[:, own], 1, axis=0), pilot[:, own])
    return before.shape == changed.shape and bool((part.pointwise(moved) == before)[~changed].all())


def _z_scores(parameter: Parameter, columns: np.ndarray, ranks: np.ndarray) -> dict[str, float]:
    """Of all the entries together in detail, and of each alone in outline."""
    found = {
        label: _binomial_z(ranks, chosen)
        for label, chosen in _counts(parameter.name, range(1, _RANKS // 2 + 1))
    }
    size, labels = len(np.r_[parameter.columns]), labels_of(parameter.name, parameter.axes)
    for column in range(size) if size > 1 else ():
        name = labels[column] if len(labels) == size else f"coordinate {column} of {parameter.name}"
        mine = ranks[columns == column]
        found |= {label: _binomial_z(mine, chosen) for label, chosen in _counts(name, (2, 5, 8))}
    return found


def _counts(name: str, depths: range | tuple[int, ...]) -> Iterator[tuple[str, np.ndarray]]:
    """Sets of ranks: each tail, both, and a band on both sides."""
    ranks = np.arange(_RANKS)
    inward = np.minimum(ranks, _RANKS - 1 - ranks)
    for depth in depths:
        share = f"{depth}/{_RANKS}"
        yield f"the location of {name}, by its lowest {share}", ranks < depth
        if depth < _RANKS // 2:
            yield f"the location of {name}, by its highest {share}", ranks >= _RANKS - depth
            yield f"the spread of {name}, by its outer {share} on each side", inward < depth
        if 2 < depth < _RANKS // 2:
            yield f"the shape of {name}, by its shoulders at {share}", abs(inward - depth + 1) < 2


def _binomial_z(ranks: np.ndarray, chosen: np.ndarray) -> float:
    """The z-score with the exact tail probability of how many ranks are chosen ones."""
    count, law = chosen[ranks].sum(), (len(ranks), chosen.mean())
    low, high = stats.binom.cdf(count, *law), stats.binom.sf(count - 1, *law)
    if (tail := min(low, high, 0.5)) > 1e-300:
        return float((1 if low < high else -1) * special.ndtri(tail))
    # Past floating point, the root of the deviance still says which count is the worst.
    seen, share = np.array([count, law[0] - count]), np.array([law[1], 1 - law[1]])
    return float(np.copysign(np.sqrt(2 * special.rel_entr(seen, law[0] * share).sum()), low - high))
