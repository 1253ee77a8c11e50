"""The route for log-concave counts under a Gaussian prior, with at most one random intercept.

The posterior of the weights has one mode, about which quasi-Monte Carlo integrates. Each group's
effect is integrated out first, by quadrature.
"""

from functools import partial
from itertools import pairwise

import numpy as np
from numpy.random import Generator
from scipy import linalg

from analytic.arrays import FloatArray
from analytic.base import NoReferenceError, Posterior
from analytic.factor import upper_root
from analytic.parts.family import Concave
from analytic.parts.joint import Joint
from analytic.parts.weights import WeightPrior
from analytic.routes.integration.peak import Peak, climb
from analytic.routes.integration.posterior import Integrable, IntegratedPosterior, Outer
from analytic.routes.integration.rule import ReferenceIntegrand, in_blocks, require_affordable
from analytic.routes.intercepts import Intercepts

_NODES = (5, 7, 9, 13, 19, 27, 39, 55, 79, 121, 181)  # for each group's integral
_RULE_ERROR = 1e-4  # in the log evidence
_NEWTON_STEPS = 200


def over_weights(joint: Joint) -> Posterior | None:
    family, prior, groups = joint.family, joint.weights, joint.data.rows.groups
    if not (isinstance(family, Concave) and isinstance(prior, WeightPrior)) or prior.slopes:
        return None
    if len(groups) > 1 or any(group.width > 1 or (group.Z != 1).any() for group in groups):
        raise NoReferenceError(
            "for counts, only a single random intercept can be integrated to a stated error"
        )
    return IntegratedPosterior((_WithIntercepts if groups else _Pooled)(joint, family, prior))


class _Pooled(Integrable):
    """A point is w. Rows that share a predictor are pooled."""

    def __init__(self, joint: Joint, family: Concave, prior: WeightPrior) -> None:
        self.joint, self._family, self._prior = joint, family, prior
        rows, y = joint.data.rows, joint.data.y
        trials = family.given({}, rows)
        keys = np.column_stack([*(group.codes for group in rows.groups), rows.X, rows.shift])
        _, first, cell = np.unique(keys, return_index=True, return_inverse=True, axis=0)
        self._rows, self._constant = rows[first], float(family.constant(y, trials).sum())
        self._y, self._trials = (np.bincount(cell.ravel(), counts) for counts in (y, trials))

    def _eta(self, w: FloatArray) -> FloatArray:
        return self._rows.X @ w.T + self._rows.shift[:, None]

    def _log_ungrouped(self, w: FloatArray) -> FloatArray:
        kernel = self._family.kernel(self._eta(w), self._y[:, None], self._trials[:, None])
        return kernel.sum(0) + self._constant + self._prior.log_gaussian(w)

    def _ungrouped_peak(self) -> Peak:
        """The one mode, by Newton's method as reweighted least squares."""
        y, trials, prior = self._y, self._trials, self._prior
        X, root, eta = self._rows.X, prior.root, self._family.guess(y, trials)
        w, height = None, -np.inf
        for _ in range(_NEWTON_STEPS):
            slope, curvature = self._family.derivatives(eta, y, trials)
            upper = upper_root(root, X * np.sqrt(-curvature)[:, None])
            start = prior.mean if w is None else w
            pull = slope - curvature * (eta - self._eta(start[None])[:, 0])
            gradient = pull @ X - root.T @ (root @ (start - prior.mean))
            step = linalg.cho_solve((upper, False), gradient)
            tried = start + np.outer(4.0 ** -np.arange(8), step)
            heights = self._log_ungrouped(tried)
            if w is not None and not heights.max() > height + 1e-6:
                break
            w, height = tried[heights.argmax()], heights.max()
            eta = self._eta(w[None])[:, 0]
        return Peak(start, linalg.solve_triangular(upper, np.eye(len(upper))), float(height))

    def integrand(self) -> ReferenceIntegrand:
        cost = len(self._y) * self._family.nanoseconds + self._rows.X.size / 10
        require_affordable(cost, 0)
        return ReferenceIntegrand(
            in_blocks(self._log_ungrouped, 8 * cost), [self._ungrouped_peak()], cost
        )

    def complete(self, points: FloatArray, rng: Generator) -> dict[str, FloatArray]:
        return {"w": points}


class _WithIntercepts(_Pooled):
    """A point is the log of the groups' sd, and then w."""

    def __init__(self, joint: Joint, family: Concave, prior: WeightPrior) -> None:
        super().__init__(joint, family, prior)
        self._scales = joint.effects.scales
        self._intercepts = Intercepts(family, self._y, self._trials, self._rows.groups[0])

    def _log_grouped(self, points: FloatArray, nodes: int) -> FloatArray:
        (scales, log_prior), w = self._scales.at(points[:, :1]), points[:, 1:]
        fit = self._intercepts.log_integral(self._eta(w), scales["group_sd"][:, 0], nodes)
        return fit + self._constant + log_prior + self._prior.log_gaussian(w)

    def integrand(self) -> ReferenceIntegrand:
        rows, size = self._rows.X.shape
        per_node = rows * (self._family.nanoseconds + 3) + 10 * self._intercepts.levels

        def rule(nodes: int) -> tuple[partial[FloatArray], float]:
            return partial(self._log_grouped, nodes=nodes), (nodes + 6) * per_node

        require_affordable(rule(_NODES[2])[1], size + 1)
        w, root, _ = self._ungrouped_peak()
        start = np.r_[np.log(min(1, self._scales.scale[0])), w], linalg.block_diag(0.3, root)
        peak = climb(in_blocks(*rule(_NODES[1])), *start)
        # Nodes are added until more change nothing, even at a large sd, where quadrature is worst.
        along = peak.root @ peak.root[0] / np.linalg.norm(peak.root[0])
        probes = peak.centre + np.outer([0, 1.0], along)
        for nodes, more in pairwise(_NODES):
            if np.abs(rule(nodes)[0](probes) - rule(more)[0](probes)).max() < _RULE_ERROR:
                break
        return ReferenceIntegrand(
            rule(nodes)[0], [peak], rule(nodes)[1], [0], rule(more + more // 2)[0]
        )

    def outer(self, points: FloatArray, rng: Generator) -> Outer:
        return Outer({"w": points[:, 1:], **self._scales.at(points[:, :1])[0]})

    def complete(self, points: FloatArray, rng: Generator) -> dict[str, FloatArray]:
        drawn = self.outer(points, rng).parameters
        u = self._intercepts.draw(self._eta(drawn["w"]), drawn["group_sd"][:, 0], rng)
        return drawn | {"u": u.T}
