"""Data simulated from the prior and from the posterior, beside the data."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.random import Generator

from validation.core.arrays import Array, Arrays, spaced, strided
from validation.fit.base import Fit
from validation.fit.code_residuals import Observations, first_line
from validation.residuals.left_out import left_out_quantiles
from validation.runs.schema import Series

_DRAWS, _LEAST_DRAWS, _ENTRIES = 400, 100, 20_000_000
_VARIABLES, _STORED_DRAWS, _STORED_ROWS = 4, 40, 500
_VAGUE = 100  # times the data's spread


@dataclass(frozen=True, eq=False)
class Simulations:
    """Stacks of draws by name. One that could not be made is empty, and `notes` say why.

    Those of the `posterior` are at its `points`.
    """

    observed: Arrays
    prior: Arrays
    posterior: Arrays
    points: np.ndarray
    notes: list[str]

    @classmethod
    def of(cls, fit: Fit, rng: Generator) -> "Simulations":
        backend, notes = fit.backend, []
        observed = dict(list(backend.observed().items())[:_VARIABLES])
        size = len(backend.labels) + sum(values.size for values in observed.values())
        count = int(np.clip(_ENTRIES // size, _LEAST_DRAWS, _DRAWS))
        points = fit.flat[strided(len(fit.flat), count)]

        def stacked(what: str, draw: Callable[[Array], Arrays]) -> Arrays:
            try:
                drawn = [draw(point) for point in points]
            except Exception as error:  # a distribution may have no way to be drawn from
                notes.append(f"There are no draws from the {what}: {first_line(error)}")
                return {}
            return {name: np.array([each[name] for each in drawn]) for name in drawn[0]}

        stated = {name for name, role in fit.roles.items() if role == "prior"}
        shaped = [
            t.name
            for t in fit.found.terms
            if t.improper or t.cut or (t.kind == "potential" and t.name in stated)
        ]
        shaped = shaped if backend.draws_forward else []
        if shaped:
            why = f"{shaped[0]!r} is flat, cut or a potential"
            notes.append(f"There are no draws from the prior, as {why}.")
        prior = {} if shaped else stacked("prior", lambda _: backend.simulate(rng))
        posterior = stacked("posterior predictive", lambda at: backend.replicate(at, rng))
        return cls(observed, prior, posterior, points, notes)

    def left_out(self, fit: Fit, observations: Observations, rng: Generator) -> list[Series]:
        """The leave-one-out PIT of each variable that has one term for each value."""
        entries, found = {term.name: term.entries for term in fit.found.terms}, []
        for name in (name for name in self.observed if name in observations.names):
            drawn, size = self.posterior.get(name), self.observed[name].size
            if drawn is not None and entries[name] == drawn[0].size == size > 1:
                terms = fit.backend.part([name]).pointwise(self.points)
                found.append(left_out_quantiles(observations.variable(name), drawn, terms, rng))
        return list(filter(None, found))

    def prior_advice(self) -> list[str]:
        advice = []
        for name, y in self.observed.items():
            if name in self.prior and (spread := np.ptp(y.astype(float))):
                low, high = np.quantile(self.prior[name].astype(float), [0.05, 0.95])
                aside = high < np.median(y) - spread or low > np.median(y) + spread
                if aside or high - low > _VAGUE * spread:
                    advice.append(
                        f"The prior expects {name} from {low:.3g} to {high:.3g}, and the data run "
                        f"from {y.min():.3g} to {y.max():.3g}. A Bayes factor pays for such a "
                        "prior."
                    )
        return advice

    def groups(self) -> dict[str, xr.Dataset]:
        """A little of each, as ArviZ's groups, with the variables numbered."""
        groups: dict[str, xr.Dataset] = defaultdict(xr.Dataset)
        stacks = {"prior_predictive": self.prior, "posterior_predictive": self.posterior}
        for k, (name, y) in enumerate(self.observed.items()):
            rows, key, dim = spaced(y.size, _STORED_ROWS), f"y{k}", f"row{k}"
            groups["observed_data"][key] = (dim, y.ravel()[rows].astype(float), {"name": name})
            for group, stack in stacks.items():
                if name in stack and stack[name][0].size == y.size:
                    some = _flat(stack[name])[spaced(len(stack[name]), _STORED_DRAWS)][:, rows]
                    groups[group][key] = (("chain", "draw", dim), some[None])
        return {
            group: data.assign_coords({dim: range(n) for dim, n in data.sizes.items()})
            for group, data in groups.items()
        }


def _flat(stack: np.ndarray) -> Array:
    return stack.reshape(len(stack), -1).astype(float)
