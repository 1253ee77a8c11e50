"""Data simulated from the prior and from the posterior, beside the data."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.random import Generator

from validation.core.arrays import Array, Arrays, spaced, strided
from validation.core.checks import Check, Verdict
from validation.fit.base import Fit
from validation.runs.schema import Row

_DRAWS, _LEAST_DRAWS, _ENTRIES = 400, 100, 20_000_000
_VARIABLES, _STORED_DRAWS, _STORED_ROWS = 4, 40, 500
_GROSS = 5.0  # sds of the replicates
_VAGUE = 100  # times the data's spread
_STATISTICS: dict[str, Callable[[Array], Array]] = {
    "mean": lambda y: y.mean(-1),
    "sd": lambda y: y.std(-1),
    "median": lambda y: np.median(y, axis=-1),
    "least value": lambda y: y.min(-1),
    "greatest value": lambda y: y.max(-1),
    "share of zeros": lambda y: (y == 0).mean(-1),
}


@dataclass(frozen=True, eq=False)
class Simulations:
    """Stacks of draws by name. One that could not be made is empty, and `notes` say why."""

    observed: Arrays
    prior: Arrays
    posterior: Arrays
    notes: list[str]

    @classmethod
    def of(cls, fit: Fit, rng: Generator) -> "Simulations":
        backend, notes = fit.backend, []
        observed = dict(list(backend.observed().items())[:_VARIABLES])
        size = len(backend.labels) + sum(values.size for values in observed.values())
        count = int(np.clip(_ENTRIES // size, _LEAST_DRAWS, _DRAWS))

        def stacked(what: str, draw: Callable[[Array], Arrays]) -> Arrays:
            try:
                drawn = [draw(point) for point in fit.flat[strided(len(fit.flat), count)]]
            except Exception as error:  # a distribution may have no way to be drawn from
                reason = (str(error).splitlines() or [type(error).__name__])[0]
                notes.append(f"There are no draws from the {what}: {reason}")
                return {}
            return {name: np.array([each[name] for each in drawn]) for name in drawn[0]}

        stated = {name for name, role in fit.roles.items() if role == "prior"}
        shaped = [
            t.name
            for t in fit.found.terms
            if t.improper or t.cut or (t.kind == "potential" and t.name in stated)
        ]
        if shaped:
            why = f"{shaped[0]!r} is flat, cut or a potential"
            notes.append(f"There are no draws from the prior, as {why}.")
        prior = {} if shaped else stacked("prior", lambda _: backend.simulate(rng))
        posterior = stacked("posterior predictive", lambda at: backend.replicate(at, rng))
        return cls(observed, prior, posterior, notes)

    def statistics(self) -> list[Row]:
        rows: list[Row] = []
        for name, y in self.observed.items():
            for label, statistic in _STATISTICS.items() if name in self.posterior else ():
                value, copies = float(statistic(y.ravel())), statistic(_flat(self.posterior[name]))
                low, middle, high = np.quantile(copies, [0.025, 0.5, 0.975])
                if low == high == value:
                    continue
                # Each side has its own spread, since an extreme is skewed.
                reach = (high - middle if value > middle else middle - low) / 2
                beyond = not copies.min() <= value <= copies.max()
                gross = bool(beyond and abs(value - middle) > _GROSS * max(reach, copies.std()))
                row = {"label": f"{label} of {name}", "observed": value}
                rows.append(row | {"lower": low, "upper": high, "gross": gross})
        return rows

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


def check_replicates(rows: list[Row]) -> tuple[Check, list[str]]:
    """Only a gross misfit counts: every model of real data is somewhat wrong."""
    if not rows:
        return Check("replicates", Verdict.SKIPPED, "skipped: there are none"), []
    if not (gross := [row for row in rows if row["gross"]]):
        detail = f"none of {len(rows)} statistics is far from its replicates"
        return Check("replicates", Verdict.PASS, detail), []
    detail = "; ".join(
        f"the {r['label']} is {r['observed']:.3g}, where the model expects "
        f"{r['lower']:.3g} to {r['upper']:.3g}"
        for r in gross[:2]
    )
    advice = (
        f"The model cannot reproduce the {gross[0]['label']}: try a likelihood that allows for "
        "it, such as one with heavier tails, more dispersion or extra zeros."
    )
    return Check("replicates", Verdict.INCONCLUSIVE, detail), [advice]
