"""Tables that were made by the model that is fitted to them. Each function gives the findings."""

from functools import partial

import numpy as np

from benchmarks.misfit import families
from benchmarks.misfit.families import FAMILIES, GAUSSIAN, POISSON
from benchmarks.misfit.fitting import checked
from validation.residuals.variable import Column, Variable

_SIZES, _CHANCES = (20, 50, 100, 200, 1000), (0.3, 0.4, 0.2, 0.09, 0.01)


def _table(family, rng, n=None, shift=0):
    """One to three predictors, normal, uniform or skewed, and parameters that differ each time."""
    n = n or rng.choice(_SIZES, p=_CHANCES)
    kinds = [rng.normal(size=n), rng.uniform(-1.7, 1.7, n), rng.exponential(size=n) - 1]
    X = np.column_stack([np.ones(n), *rng.permutation(kinds)[: rng.integers(1, 4)]])
    w = np.r_[rng.normal(0.5, 0.7), rng.normal(0, 0.4, X.shape[1] - 1)]
    own = np.array(family.own) + rng.normal(0, 0.3, len(family.own))
    return X, family.draw(X @ w + shift, own, rng).astype(float), np.r_[w, own]


def _checked(family, X, y, start, rng, groups=None, **known):
    columns = [Column(f"x{j}", X[:, j]) for j in range(1, X.shape[1])]
    columns += [] if groups is None else [Column("g", groups.astype(str))]
    return checked(family, Variable("y", y, columns, **known), X, start, rng, groups)


def plain(family, rng, n=None):
    return _checked(family, *_table(family, rng, n), rng)


def _any(rng):
    return FAMILIES[rng.choice(list(FAMILIES))]


def weibull(rng):
    """From none to about four fifths are censored: at one time, or each at its own."""
    X, t, start = _table(families.weibull(1), rng)
    limit = np.exp(start[0] + rng.uniform(-1, 1.5))
    limit = limit * (rng.exponential(size=len(t)) if rng.random() < 0.5 else 1)
    seen = t < limit
    return _checked(
        families.weibull(seen), X, np.minimum(t, limit), start, rng, censored=1.0 - seen
    )


def tobit(rng):
    X, y, start = _table(families.TOBIT, rng)
    return _checked(families.TOBIT, X, y, start, rng, censored=-1.0 * (y == 0))


def weighted(rng):
    """A frequency table of up to 500 rows."""
    family, x = FAMILIES[rng.choice(["poisson", "logistic", "ordinal"])], rng.integers(-2, 3, 500)
    x, start = x[: rng.choice([50, 200, 500], p=[0.5, 0.4, 0.1])], np.r_[0.5, 0.3, family.own]
    y = family.draw(0.5 + 0.3 * x, start[2:], rng)
    rows, counts = np.unique(
        np.column_stack([x**0, x, y]).astype(float), axis=0, return_counts=True
    )
    return _checked(family, rows[:, :2], rows[:, 2], start, rng, counts=counts)


def rounded(rng):
    """The model takes no notice of the rounding, which is to as much as one sd."""
    (X, y, start), step = _table(GAUSSIAN, rng), rng.choice([0.01, 0.1, 0.5, 1])
    return _checked(GAUSSIAN, X, step * np.round(y / step), start, rng)


def hierarchical(rng):
    family = (GAUSSIAN, POISSON, FAMILIES["logistic"])[rng.integers(3)]
    groups, log_sd = (
        np.arange(n := rng.choice([24, 60])) // rng.choice([2, 3, 6]),
        rng.normal(-0.7, 0.3),
    )
    X, y, start = _table(family, rng, n, rng.normal(0, np.exp(log_sd), n)[groups])
    return _checked(family, X, y, np.r_[start, log_sd], rng, groups)


def by_response(rng):
    X, y, start = _table(family := _any(rng), rng)
    order = np.argsort(rng.choice([-1, 1]) * y, kind="stable")
    return _checked(family, X[order], y[order], start, rng)


TRUE_MODELS = {name: partial(plain, family) for name, family in FAMILIES.items()} | {
    "weibull, censored": weibull,
    "gaussian, censored": tobit,
    "truncated": partial(plain, families.TRUNCATED),
    "weighted": weighted,
    "rounded": rounded,
    "hierarchical": hierarchical,
    "tiny": lambda rng: plain(_any(rng), rng, rng.integers(4, 13)),
    "sorted": by_response,
}
