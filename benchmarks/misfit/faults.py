"""Tables with one fault each, for `y ~ x` with a column g handed in. A size of 0 is no fault.

A fault shrinks as the rows grow, so that its power stays away from both 0 and 1.
"""

import numpy as np
from scipy import signal, special, stats

from benchmarks.misfit.families import FAMILIES
from benchmarks.misfit.fitting import checked
from validation.residuals.variable import Column, Variable

ROWS = (50, 200, 1000)
_GROUP = 5  # rows


def square(x, g, size, rng):
    return rng.normal(1 + x + size * x**2)


def fan(x, g, size, rng):
    return rng.normal(1 + x, np.exp(size * x))


def autocorrelation(x, g, size, rng):
    return 1 + x + signal.lfilter([1], [1, -size], rng.normal(size=len(x)))


def groups(x, g, size, rng):
    return rng.normal(1 + x + size * rng.normal(size=len(x))[g])


def dispersion(x, g, size, rng):
    return rng.poisson(np.exp(1 + x / 2) * (rng.gamma(1 / size, size, len(x)) if size else 1))


def zeros(x, g, size, rng):
    return rng.poisson(np.exp(1 + x / 2)) * (rng.random(len(x)) >= size)


def tails(x, g, size, rng):
    return 1 + x + rng.standard_t(1 / size, len(x))


def link(x, g, size, rng):
    """Successes in ten trials, whose link is the complementary log-log and not the logit."""
    return rng.binomial(10, stats.gumbel_l.cdf(size * x) if size else special.expit(x))


FAULTS = {
    "omitted square": ("gaussian", square, (0.6, 0.3, 0.13)),
    "fan": ("gaussian", fan, (0.45, 0.2, 0.09)),
    "autocorrelation": ("gaussian", autocorrelation, (0.5, 0.25, 0.11)),
    "ignored groups": ("gaussian", groups, (0.9, 0.5, 0.3)),
    "over-dispersion": ("poisson", dispersion, (0.25, 0.1, 0.045)),
    "excess zeros": ("poisson", zeros, (0.22, 0.09, 0.035)),
    "heavy tails": ("gaussian", tails, (1 / 2, 1 / 5, 1 / 11)),
    "wrong link": ("binomial", link, (1.5, 0.9, 0.55)),
}
SOUND = {"gaussian": square, "poisson": dispersion, "binomial": link}


def table(make, size, n, rng):
    x, g = rng.uniform(-1.7, 1.7, n), rng.permutation(n) // _GROUP
    return x, g, make(x, g, size, rng).astype(float)


def ours(family, x, g, y, rng):
    columns = [Column("x", x), Column("g", g.astype(str), own=False)]
    start = np.r_[0.5, 0.5, FAMILIES[family].own]
    X = np.column_stack([np.ones(len(x)), x])
    return checked(FAMILIES[family], Variable("y", y, columns), X, start, rng)
