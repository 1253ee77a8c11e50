"""Whether the residuals say that a model misfits: python -m benchmarks.misfit NAME

alarms  how often a true model is said to misfit, or is given advice
power   how often a fault is found, beside DHARMa's tests together on the same tables
cost    CPU seconds against rows
"""

import argparse
import time
from collections import Counter

import numpy as np

from benchmarks.misfit import faults, peer
from benchmarks.misfit.true_models import TRUE_MODELS
from validation.residuals.verdict import NOTABLE


def alarms(count, seed, only, **_):
    total = Counter()
    for k, (name, study) in enumerate(TRUE_MODELS.items()):
        if only and name not in only:
            continue
        found = [study(np.random.default_rng([seed, k, i])) for i in range(count)]
        standings = Counter(each["standing"] for each in found)
        kinds = Counter(each["findings"][0]["kind"] for each in found if each["findings"])
        total += standings
        print(f"{name:20}{_rates(standings)}  {dict(kinds)}", flush=True)
    print(f"{'all':20}{_rates(total)}")


def _rates(standings):
    count, misfit = standings.total(), standings["misfit"]
    either = misfit + standings["advice"]
    return f"of {count}: misfit {misfit / count:.2%}, misfit or advice {either / count:.2%}"


def power(count, seed, **_):
    """DHARMa's limit is set on sound tables, to the most false alarms that we allow advice.

    On those its test of quantiles, which takes a second, is taken to have its nominal size.
    """

    def run(key, cases, count, enough):
        tables, found = [], []
        for k, (family, make, size, n) in enumerate(cases):
            for i in range(count):
                rng = np.random.default_rng([seed, key, k, i])
                tables.append((family, *faults.table(make, size, n, rng)))
                found.append(bool(faults.ours(*tables[-1], rng)["findings"]))
        return np.reshape([found, peer.least_p_values(tables, enough)], (2, len(cases), count))

    sound = [(family, make, 0, n) for family, make in faults.SOUND.items() for n in faults.ROWS]
    ours, theirs = run(0, sound, 2 * count, enough=1)
    limits = np.linspace(0, NOTABLE, 201)
    rates = 1 - (1 - limits) * (theirs.reshape(-1, 1) > limits).mean(axis=0)
    limit, rate = limits[at := np.searchsorted(rates, NOTABLE).clip(max=200)], rates[at]
    print(
        f"{ours.size} sound tables: ours {ours.mean():.1%}, DHARMa {rate:.1%} at p <= {limit:.2g}"
    )
    print(f"Faults found in {count} tables, ours / DHARMa's, at {faults.ROWS} rows")
    for k, (name, (family, make, sizes)) in enumerate(faults.FAULTS.items(), 1):
        cases = [(family, make, *pair) for pair in zip(sizes, faults.ROWS, strict=True)]
        cells = zip(*run(k, cases, count, limit), strict=True)
        shares = (f"{ours.mean():4.0%} /{np.mean(theirs <= limit):4.0%}" for ours, theirs in cells)
        print(f"{name:18}" + "    ".join(shares), flush=True)


def cost(seed, **_):
    """With the draws, and on a model in code with all that has to be compiled for it."""
    import pymc as pm

    import analytic
    from validation.data import Design
    from validation.fit.base import Fit
    from validation.fit.table import TableFit

    rng = np.random.default_rng(seed)
    for n in (100, 1000, 2000, 4000, 16_000):
        X, w = np.column_stack([np.ones(n), rng.normal(size=(n, 5))]), np.full(6, 0.2)
        y = rng.poisson(np.exp(X @ w))
        table = TableFit(analytic.PoissonRegression(), Design.from_arrays(X, y))
        with pm.Model() as model:
            pm.Poisson("y", pm.math.exp(X @ pm.Normal("w", shape=6)), observed=y)
        code = Fit(model, {"w": table.posterior.draw(400, rng)["w"].reshape(4, 100, 6)})
        _ = code.found, code.flat  # which any other use of a fit needs too
        seconds = []
        for fit in (table, code):
            start = time.process_time()
            fit.residuals()
            seconds.append(time.process_time() - start)
        print(f"{n:6} rows: {seconds[0]:.2f} s on a table, {seconds[1]:.2f} s in PyMC")


if __name__ == "__main__":
    studies = {study.__name__: study for study in (alarms, power, cost)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("name", choices=studies)
    parser.add_argument("--count", type=int, default=1000, help="tables of each kind")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", nargs="*", help="some of the true models")
    arguments = parser.parse_args()
    studies[arguments.name](**vars(arguments))
