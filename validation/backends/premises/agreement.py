"""Test that our density is the framework's own, and that our points are the trace's draws."""

import numpy as np

from validation.backends.base import Backend
from validation.backends.trace import Trace
from validation.core.arrays import Array, strided
from validation.evidence.premises import Claim, Premise

_DRAWS = 3


def agreement(backend: Backend, trace: Trace, points: Array) -> Premise:
    """At some draws, (n, d), and at one point that the sampler did not choose."""
    some, rng = strided(len(points), _DRAWS), np.random.default_rng(0)
    at = np.vstack(
        [points[some], points[0] + points.std(axis=0) * rng.normal(size=points.shape[1])]
    )
    ours, theirs = backend.log_density(at), backend.density.frameworks_own(at)
    # Two ways of rounding differ by about what a step in the last digit does to either.
    jostled = backend.log_density(np.vstack([at * (1 + step) for step in (1e-15, -1e-15, 1e-14)]))
    with np.errstate(invalid="ignore"):
        rounding = np.abs(jostled.reshape(-1, len(at)) - ours)
        gaps = np.where(np.isfinite(ours) | np.isfinite(theirs), np.abs(ours - theirs), 0)
    allowed = (
        1e-5 + 1e-10 * np.abs(ours[:_DRAWS]).max() + 10 * rounding[np.isfinite(rounding)].max()
    )
    doubts = []
    if not gaps.max() <= allowed:
        doubts.append(
            f"our reading of the model differs from the framework's own log density by "
            f"{gaps.max():.3g}: it uses a construct that is not followed, or is random"
        )
    draws = trace.arranged({p.name: list(p.axes) for p in backend.parameters}).end_to_end()
    for name, values in backend.constrain(points[some]).items():
        if not np.allclose(values, draws[name][some], 1e-3, 1e-4):
            doubts.append(f"the draws of {name!r} are not values that its transform can give")
    how = f"within {gaps.max():.1g} of the framework's own at {len(at)} points"
    further, more = backend.own_test(points, trace)
    return Premise.tested(Claim.DENSITY, "; ".join(filter(None, [how, further])), [*more, *doubts])
