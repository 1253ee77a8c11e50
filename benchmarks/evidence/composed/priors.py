"""Ways to state a prior, each in PyMC and NumPyro and as a SciPy account of what it means.

The account maps uniform numbers to a variable, with the weight that its prior gives them.
"""

from dataclasses import dataclass

import numpy as np
import pymc as pm
from pymc.distributions import transforms
from scipy import stats

# Each family as PyMC's class, its arguments and SciPy's twin, given a shift in (−1, 1).
REAL = [
    (pm.Normal, lambda m: {"mu": m, "sigma": 1.5}, lambda m: stats.norm(m, 1.5)),
    (pm.Logistic, lambda m: {"mu": m, "s": 0.7}, lambda m: stats.logistic(m, 0.7)),
    (pm.Cauchy, lambda m: {"alpha": m, "beta": 1}, lambda m: stats.cauchy(m)),
    (pm.Gumbel, lambda m: {"mu": m, "beta": 1}, lambda m: stats.gumbel_r(m)),
]
POSITIVE = [
    (pm.HalfNormal, lambda m: {"sigma": 2 + m}, lambda m: stats.halfnorm(0, 2 + m)),
    (pm.Exponential, lambda m: {"scale": 2 + m}, lambda m: stats.expon(0, 2 + m)),
    (pm.LogNormal, lambda m: {"mu": m, "sigma": 0.8}, lambda m: stats.lognorm(0.8, 0, np.exp(m))),
    (pm.Weibull, lambda m: {"alpha": 2, "beta": 2 + m}, lambda m: stats.weibull_min(2, 0, 2 + m)),
    (pm.HalfCauchy, lambda m: {"beta": 2 + m}, lambda m: stats.halfcauchy(0, 2 + m)),
]
BOUNDED = [
    (pm.Uniform, lambda m: {"lower": m - 2, "upper": 3}, lambda m: stats.uniform(m - 2, 5 - m)),
]


def between(law, u, low, high):
    """Quantiles of the part of a distribution between two bounds, and that part's mass."""
    mass = law.sf(low) - law.sf(high)
    return law.isf((law.sf(high) + (1 - u) * mass).clip(1e-300, 1 - 1e-16)), mass


def own_density(log_prob):
    """A NumPyro distribution on the real line that has nothing but this."""
    import numpyro.distributions as dist

    members = {"support": dist.constraints.real, "log_prob": lambda _, value: log_prob(value)}
    return type("Own", (dist.Distribution,), members)()


@dataclass
class Variable:
    """One of `CONSTRUCTS` applied to a family. `offset` makes a pair's entries unlike."""

    name: str
    construct: str
    family: tuple
    offset: float

    @property
    def size(self):
        return 2 if "ordered" in self.construct else 1

    def in_pymc(self, m):
        kind, arguments, _ = self.family
        name, given = self.name, arguments(m)

        def dist(m, size=None):
            return kind.dist(**arguments(m), size=size)

        match self.construct:
            case "plain":
                return kind(name, **given)
            case "log transform":
                return kind(name, **given, default_transform=transforms.log, initval=1)
            case "interval transform":
                cut = transforms.Interval(0.3, 2.5)
                return kind(name, **given, default_transform=cut, initval=1)
            case "truncated":
                return pm.Truncated(name, dist(m), lower=0.3, upper=2.5)
            case "ordered" | "positive ordered":
                order = transforms.Ordered(positive=self.construct != "ordered")
                pair = arguments(m * np.ones(2) * 0.5 + np.array([0, self.offset]))
                return kind(name, **pair, shape=2, default_transform=order, initval=[0.5, 1])
            case "own logp":
                return pm.CustomDist(
                    name, m, logp=lambda x, m: pm.logp(dist(m), x) + 0.7 + self.offset * m
                )
            case "derived":
                return pm.CustomDist(name, m, dist=lambda m, size: 2 * dist(m, size) + 1)
            case "clipped":
                return pm.CustomDist(name, m, dist=lambda m, size: dist(m, size).clip(-0.5, 1.5))
            case "potential":
                x = kind(name, **given)
                pm.Potential(f"{name}_penalty", -pm.math.log(1 + x**2))
                return x
            case "cutting potential":
                x = kind(name, **given, initval=1)
                pm.Potential(f"{name}_cut", pm.math.switch((x > 0.3) & (x < 2.5), 0, -np.inf))
                return x

    def in_numpyro(self, m):
        """A support that is set by hand stands for PyMC's transforms."""
        import jax.numpy as jnp
        import numpyro
        import numpyro.distributions as dist

        kind, given = self.family[0].__name__, list(self.family[1](m).values())
        if kind in ("Exponential", "Weibull"):
            given = [1 / given[0]] if kind == "Exponential" else given[::-1]
        law = getattr(dist, kind)(*given)
        match self.construct:
            case "log transform":
                law.support = dist.constraints.positive
            case "interval transform":
                law.support = dist.constraints.interval(0.3, 2.5)
            case "truncated":
                law = dist.TruncatedDistribution(law, 0.3, 2.5)
            case "own logp":
                law = own_density(lambda x, law=law: law.log_prob(x) + 0.7 + self.offset * m)
            case "derived":
                law = dist.TransformedDistribution(law, dist.transforms.AffineTransform(1.0, 2.0))
        x = numpyro.sample(self.name, law)
        if self.construct == "potential":
            numpyro.factor(f"{self.name}_penalty", -jnp.log(1 + x**2))
        if self.construct == "cutting potential":
            numpyro.factor(f"{self.name}_cut", jnp.where((x > 0.3) & (x < 2.5), 0, -jnp.inf))
        return x

    def quantile(self, u, m):
        """Its values at uniform numbers (n, size), and the prior's weight there."""
        law, first = self.family[2](m), u[:, 0]
        match self.construct:
            case "log transform":
                return between(law, first, 0, np.inf)
            case "interval transform" | "cutting potential":
                return between(law, first, 0.3, 2.5)
            case "truncated":
                return between(law, first, 0.3, 2.5)[0], 1.0
            case "ordered" | "positive ordered":
                floor = -np.inf if self.construct == "ordered" else 0
                a, mass = between(self.family[2](m / 2), first, floor, np.inf)
                b, above = between(self.family[2](m / 2 + self.offset), u[:, 1], a, np.inf)
                return np.column_stack([a, b]), mass * above
            case "own logp":
                return law.ppf(first), np.exp(self.offset * m)
            case "derived":
                return 2 * law.ppf(first) + 1, 1.0
            case "clipped":
                return law.ppf(first).clip(-0.5, 1.5), 1.0
            case "potential":
                return law.ppf(first), 1 / (1 + law.ppf(first) ** 2)
        return law.ppf(first), 1.0


CONSTRUCTS = {
    "plain": REAL + POSITIVE + BOUNDED,
    "log transform": REAL + POSITIVE,
    "interval transform": REAL + POSITIVE + BOUNDED,
    "truncated": REAL + POSITIVE,
    "ordered": REAL,
    "positive ordered": REAL + POSITIVE,
    "own logp": REAL,
    "derived": REAL,
    "clipped": REAL,
    "potential": REAL + POSITIVE + BOUNDED,
    "cutting potential": REAL + POSITIVE + BOUNDED,
}
IN_NUMPYRO = {
    "plain": REAL + POSITIVE + BOUNDED,
    "log transform": REAL,
    "interval transform": REAL + POSITIVE,
    "truncated": REAL[:3],
    "own logp": REAL,
    "derived": REAL,
    "potential": REAL + POSITIVE,
    "cutting potential": REAL + POSITIVE,
}
