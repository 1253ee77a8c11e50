"""The groups' effects as parameters: `u`, or `u1`, `u2`, ... if there are several group terms."""

import zlib
from abc import abstractmethod

import numpy as np
from numpy.random import Generator
from scipy import sparse

from analytic.arrays import LOG_2PI, FloatArray, Parameters, stratified_normal
from analytic.base import Axes, Support
from analytic.covariates import Covariates
from analytic.integration.integrable import Integrable
from analytic.structure import Data


class Grouped(Integrable):
    """Each level's effects are N(0, Σ), with one Σ for each group term."""

    def __init__(self, data: Data, *, has_noise: bool) -> None:
        super().__init__(data)
        groups = data.rows.groups
        names = ["u"] if len(groups) == 1 else [f"u{k + 1}" for k in range(len(groups))]
        self.groups = dict(zip(names, groups, strict=True))
        for group in groups:
            if len(group.levels) < 2:
                raise ValueError(
                    f"the grouping {group.name!r} has only one level, so nothing varies by it: "
                    "leave its term out"
                )
            if has_noise and np.bincount(group.codes).max() == 1:
                raise ValueError(
                    f"the grouping {group.name!r} has as many levels as there are rows, so its "
                    "effects cannot be told from the noise: leave its term out"
                )

    @abstractmethod
    def _group_roots(self, parameters: Parameters) -> list[FloatArray]:
        """For each term a root of Σ, shape (draws, width, width): Σ = root @ root.T."""

    @property
    def _effect_supports(self) -> dict[str, Support]:
        return dict.fromkeys(self.groups, "real")

    @property
    def axes(self) -> dict[str, Axes]:
        return {
            name: {f"{name}_level": list(group.levels)}
            | ({f"{name}_column": list(group.columns)} if group.width > 1 else {})
            for name, group in self.groups.items()
        }

    def _named_effects(self, effects: list[FloatArray]) -> dict[str, FloatArray]:
        """From (draws, levels, width). A term of one column has no last axis."""
        return {
            k: u if u.shape[2] > 1 else u[..., 0] for k, u in zip(self.groups, effects, strict=True)
        }

    def _effects(self, parameters: Parameters, name: str) -> FloatArray:
        return parameters[name].reshape(-1, len(self.groups[name].levels), self.groups[name].width)

    def _draw_effects(self, parameters: Parameters, rng: Generator) -> dict[str, FloatArray]:
        pairs = zip(self.groups.values(), self._group_roots(parameters), strict=True)
        return self._named_effects(
            [rng.standard_normal((len(g.levels), g.width)) @ root.mT for g, root in pairs]
        )

    def _log_effects_prior(self, parameters: Parameters) -> FloatArray:
        total = np.zeros(len(parameters["w"]))
        for name, root in zip(self.groups, self._group_roots(parameters), strict=True):
            group, whitened = (
                self.groups[name],
                np.linalg.solve(root, self._effects(parameters, name).mT),
            )
            total -= len(group.levels) * np.linalg.slogdet(root).logabsdet
            total -= ((whitened**2).sum((1, 2)) + group.size * LOG_2PI) / 2
        return total

    def _places(self, rows: Covariates) -> list[np.ndarray]:
        """In each group term, each row's place among the fitted levels. New ones come after."""
        if rows.groups and [g.width for g in rows.groups] != [
            g.width for g in self.groups.values()
        ]:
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

    def _predictor(self, parameters: Parameters, rows: Covariates) -> FloatArray:
        """Shape (draws, rows, 1). Rows that have no group terms get no effects."""
        total = parameters["w"] @ rows.X.T + (0 if rows.offset is None else rows.offset)
        each = zip(self.groups, rows.groups, self._places(rows), strict=False)
        for k, (name, given, places) in enumerate(each):
            effects = self._effects(parameters, name)
            if (new := places.max(initial=0) + 1 - effects.shape[1]) > 0:
                # Seeded by the draws, so that a likelihood is a function of its arguments.
                rng = np.random.default_rng([k, zlib.crc32(parameters["w"].tobytes())])
                normal = stratified_normal((len(effects), new, given.width), rng)
                effects = np.hstack([effects, normal @ self._group_roots(parameters)[k].mT])
            for column in range(given.width):
                total += effects[:, places, column] * given.Z[:, column]
        return total[..., None]

    def _all_effects(self, parameters: Parameters) -> FloatArray:
        draws = len(parameters["w"])
        return np.hstack(
            [np.empty((draws, 0)), *(parameters[k].reshape(draws, -1) for k in self.groups)]
        )

    def _all_covariances(self, parameters: Parameters) -> FloatArray:
        """Each term's Σ, flattened, side by side."""
        draws, roots = len(parameters["w"]), self._group_roots(parameters)
        return np.hstack([np.empty((draws, 0)), *((r @ r.mT).reshape(draws, -1) for r in roots)])

    def _known_and_new(self, rows: Covariates) -> tuple[sparse.csr_array, FloatArray]:
        """What `_all_effects` and `_all_covariances` are multiplied by in each row.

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
