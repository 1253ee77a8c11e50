"""The groups' effects as parameters: `u`, or `u1`, `u2`, ... if there are several group terms."""

import zlib
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy import sparse

from analytic.arrays import LOG_2PI, FloatArray, Parameters, stratified_normal
from analytic.covariates import Covariates, Grouping
from analytic.groups.scales import GroupScales
from analytic.structure import Component


class GroupEffects(Component):
    """Each level's effects are N(0, Σ), with one Σ for each group term, which `scales` set."""

    def __init__(self, groups: Sequence[Grouping] = (), scales: GroupScales | None = None) -> None:
        for group in groups:
            if len(group.levels) < 2:
                raise ValueError(
                    f"the grouping {group.name!r} has only one level, so nothing varies by it: "
                    "leave its term out"
                )
        names = ["u"] if len(groups) == 1 else [f"u{k + 1}" for k in range(len(groups))]
        self.groups, self.scales = dict(zip(names, groups, strict=True)), scales or GroupScales()
        self.supports = dict.fromkeys(names, "real")
        self.axes = {
            name: {f"{name}_level": list(group.levels)}
            | ({f"{name}_column": list(group.columns)} if group.width > 1 else {})
            for name, group in self.groups.items()
        }

    def roots(self, parameters: Parameters) -> list[FloatArray]:
        """For each term a root of Σ, shape (draws, width, width): Σ = root @ root.T."""
        return self.scales.roots(parameters)

    def named(self, effects: list[FloatArray]) -> dict[str, FloatArray]:
        """From each term's (draws, levels, width). A term of one column has no last axis."""
        pairs = zip(self.groups, effects, strict=True)
        return {name: u if u.shape[2] > 1 else u[..., 0] for name, u in pairs}

    def _of(self, name: str, parameters: Parameters) -> FloatArray:
        return parameters[name].reshape(-1, len(self.groups[name].levels), self.groups[name].width)

    def draw_prior(self, count: int, drawn: Parameters, rng: Generator) -> dict[str, FloatArray]:
        pairs = zip(self.groups.values(), self.roots(drawn), strict=True)
        return self.named(
            [rng.standard_normal((count, len(g.levels), g.width)) @ root.mT for g, root in pairs]
        )

    def log_prior(self, parameters: Parameters) -> FloatArray:
        total = np.zeros(len(parameters["w"]))
        for (name, group), root in zip(self.groups.items(), self.roots(parameters), strict=True):
            whitened = np.linalg.solve(root, self._of(name, parameters).mT)
            total -= len(group.levels) * np.linalg.slogdet(root).logabsdet
            total -= ((whitened**2).sum((1, 2)) + group.size * LOG_2PI) / 2
        return total

    def _places(self, rows: Covariates) -> list[np.ndarray]:
        """In each group term, each row's place among the fitted levels. New ones come after."""
        widths = [group.width for group in self.groups.values()]
        if rows.groups and [group.width for group in rows.groups] != widths:
            raise ValueError("new rows must have the group terms of the fit, or none")
        found = []
        for fitted, given in zip(self.groups.values(), rows.groups, strict=False):
            if given.levels == fitted.levels:
                found.append(given.codes)
                continue
            used, codes = np.unique(given.codes, return_inverse=True)
            places = {level: j for j, level in enumerate(fitted.levels)}
            order = [places.setdefault(given.levels[j], len(places)) for j in used]
            found.append(np.array(order, dtype=int)[codes])
        return found

    def predictor(self, parameters: Parameters, rows: Covariates) -> FloatArray:
        """Xw, the offset and the effects: (draws, rows). Rows with no group terms get none."""
        total = parameters["w"] @ rows.X.T + rows.shift
        each = zip(self.groups, rows.groups, self._places(rows), strict=False)
        for k, (name, given, places) in enumerate(each):
            effects = self._of(name, parameters)
            if (new := places.max(initial=0) + 1 - effects.shape[1]) > 0:
                # Seeded by the draws, so that a likelihood is a function of its arguments.
                rng = np.random.default_rng([k, zlib.crc32(parameters["w"].tobytes())])
                normal = stratified_normal((len(effects), new, given.width), rng)
                effects = np.hstack([effects, normal @ self.roots(parameters)[k].mT])
            for column in range(given.width):
                total += effects[:, places, column] * given.Z[:, column]
        return total

    def flattened(self, parameters: Parameters) -> tuple[FloatArray, FloatArray]:
        """For each draw, every term's effects side by side, and the `covariances`."""
        effects = _side_by_side([parameters[name] for name in self.groups], parameters)
        return effects, self.covariances(parameters)

    def covariances(self, parameters: Parameters) -> FloatArray:
        """For each draw, every term's Σ side by side."""
        return _side_by_side([root @ root.mT for root in self.roots(parameters)], parameters)

    def known_and_new(self, rows: Covariates) -> tuple[sparse.csr_array, FloatArray]:
        """What the two arrays of `flattened` are multiplied by in each row.

        The first gives the effects of its fitted levels, and the second the variance of those of
        its new ones. One row's prediction needs no more of a new level than that.
        """
        count, groups = len(rows), self.groups.values()
        known, new = [sparse.csr_array((count, 0))], [np.empty((count, 0))]
        for fitted, given, places in zip(groups, rows.groups, self._places(rows), strict=False):
            (i,), width = np.nonzero(seen := places < len(fitted.levels)), fitted.width
            at = np.repeat(i, width), (width * places[i, None] + np.arange(width)).ravel()
            known.append(sparse.csr_array((given.Z[i].ravel(), at), shape=(count, fitted.size)))
            Z = given.Z * ~seen[:, None]
            new.append((Z[:, :, None] * Z[:, None]).reshape(count, width**2))
        if not rows.groups:
            known = [sparse.csr_array((count, sum(group.size for group in groups)))]
            new = [np.zeros((count, sum(group.width**2 for group in groups)))]
        return sparse.hstack(known, format="csr"), np.hstack(new)


def _side_by_side(arrays: list[FloatArray], parameters: Parameters) -> FloatArray:
    count = len(parameters["w"])
    return np.hstack([np.empty((count, 0)), *(each.reshape(count, -1) for each in arrays)])
