"""Which variables an equality conditions, and which are their parents and keep their prior.

An equality must be linear in the first kind, given the second. Otherwise what it means would
depend on how it is written, which is Borel's paradox.
"""

from collections.abc import Sequence

import numpy as np

from validation.backends.base import Backend
from validation.compare.hypotheses.forms import Form
from validation.compare.hypotheses.prior import Prior
from validation.compare.hypotheses.probing import Cloud, Function, differences
from validation.core.arrays import Array, Arrays
from validation.core.errors import InputError

_FAR = 30  # in unconstrained coordinates


def not_linear(form: Form) -> InputError:
    return InputError(
        f"an equality must be linear in the parameters, and {form} is not. Such an equality has no "
        "one Bayes factor: restate it as a linear one, or test a narrow interval"
    )


def conditioned(
    form: Form, at: Function, backend: Backend, prior: Prior, cloud: Cloud
) -> list[str]:
    """The variables whose prior is conditioned by an equality on `form`, which `at` evaluates."""
    involved = prior.owners(cloud.acting_on(at, cloud.columns))
    own = [name for name in involved if name not in prior.ancestors(involved)]
    lines = _Lines(at, backend, cloud)
    if not lines.is_linear(own):
        bounded = [name for name in own if _is_bounded(name, backend, cloud)]
        scales = [name for name in own if name in bounded or not lines.is_linear([name])]
        own = [name for name in own if name not in scales]
        if not (own and lines.is_linear(own)):
            raise not_linear(form)
        for name in {*scales} - {*bounded}:
            if not _is_scale(at, backend.columns_of([name]), backend.columns_of(own), cloud):
                raise not_linear(form)
    held = [name for name in involved if name not in own]
    derived = [name for name in form.variables if name in backend.derived and own[1:]]
    locations = {m for name in derived for m in _locations(name, own, held, backend, cloud)}
    return [name for name in own if name not in locations] or own


class _Lines:
    """A function of the variables' own values, between pairs of points."""

    def __init__(self, at: Function, backend: Backend, cloud: Cloud) -> None:
        self._at, self._backend = at, backend
        # Wide in absolute terms too, since anything is straight within a narrow posterior.
        steps = np.random.default_rng(0).normal(size=(2, 32, len(cloud.centre)))
        steps *= np.maximum(3 * cloud.spread, np.geomspace(1e-3, 1, 32)[:, None])
        self._here, self._there = map(backend.constrain, cloud.centre + steps)

    def _mixed(self, shares: dict[str, float]) -> Array:
        """With each variable that has a share moved so far from one point to the other."""
        mixed: Arrays = {
            name: here + shares.get(name, 0) * (self._there[name] - here)
            for name, here in self._here.items()
        }
        with np.errstate(all="ignore"):
            return self._at(self._backend.unconstrain(mixed))

    def is_linear(self, names: Sequence[str]) -> bool:
        start, between, end = (self._mixed(dict.fromkeys(names, t)) for t in (0, 0.4, 1))
        bend = np.abs(0.6 * start + 0.4 * end - between)
        allowed = 1e-7 * np.abs(end - start) + 1e-11 * (np.abs(start) + np.abs(end))
        return bool(np.isfinite(bend).any() and not (bend > allowed).any())


def _is_scale(at: Function, scale: np.ndarray, others: np.ndarray, cloud: Cloud) -> bool:
    """Whether the columns `scale` stretch the effect of the others, and never reverse it."""
    points = np.tile(cloud.centre, (64, 1))
    steps = np.random.default_rng(0).normal(size=(63, len(scale)))
    steps *= np.geomspace(0.1, 10, 63)[:, None] * (cloud.spread + np.abs(cloud.centre))[scale]
    points[1:, scale] += steps
    effects = differences(at, points, cloud.axes(others))
    return not (np.allclose(effects, effects[0], 1e-7, 0) or (effects * effects[0] < 0).any())


def _is_bounded(name: str, backend: Backend, cloud: Cloud) -> bool:
    """Whether a transform keeps it from some values, as it does a scale or a correlation."""
    far = np.tile(cloud.centre, (2, 1))
    far[:, backend.columns_of([name])] = [[-_FAR], [_FAR]]
    with np.errstate(all="ignore"):
        low, high = backend.evaluate(name, far)
    return not np.allclose(low, -high)


def _locations(
    quantity: str, own: Sequence[str], held: Sequence[str], backend: Backend, cloud: Cloud
) -> list[str]:
    """The m of a non-centred quantity m + s·z, which would be its parents if it were centred.

    z is as large as the quantity, and m is nothing to the likelihood that other variables are not.
    """

    def slopes(name: str) -> Array:
        steps = cloud.axes(backend.columns_of([name])).sum(axis=0, keepdims=True)
        return differences(lambda x: backend.evaluate(quantity, x), cloud.probes(1, 4), steps)

    moving = {name: found for name in own if (found := slopes(name)).any()}
    sizes = {p.name: np.prod(p.shape) for p in backend.parameters}
    standard = [name for name, found in moving.items() if sizes[name] == found[0].size]
    if len(standard) > 1:
        standard = [name for name in standard if not np.allclose(moving[name], moving[name][0])]
    if len(standard) != 1:
        return []
    return [m for m in moving if m != standard[0] and _is_redundant(m, held, backend, cloud)]


def _is_redundant(name: str, held: Sequence[str], backend: Backend, cloud: Cloud) -> bool:
    """Whether other variables can undo all that it does to the likelihood, at fixed scales."""
    others = [p.name for p in backend.parameters if p.name not in (name, *held)]
    own = backend.columns_of([name])
    rest = backend.columns_of([each for each in others if not _is_bounded(each, backend, cloud)])
    axes = cloud.axes(np.r_[own, rest])
    near = cloud.centre + np.random.default_rng(0).normal(size=(len(axes) + 8, len(axes))) @ axes
    part = backend.part([t.name for t in backend.inspect().terms if t.kind != "parameter"])
    slopes = (
        part.gradient(near) @ axes.T
        if part.gradient
        else differences(part.log_density, near, axes, 1e-4)
    )
    slopes /= np.linalg.norm(slopes, axis=1, keepdims=True) + 1e-300
    ours, theirs = np.split(np.nan_to_num(slopes), [len(own)], axis=1)
    left = ours - theirs @ np.linalg.lstsq(theirs, ours)[0]
    return bool(np.linalg.norm(left) <= 1e-5 * np.linalg.norm(ours))
