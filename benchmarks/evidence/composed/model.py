"""A random small model: priors, a mean, and a way to state the likelihood.

Quadrature over the priors' uniform numbers gives its evidence, and rejection gives exact draws.
"""

import math
import warnings
from dataclasses import dataclass, field

import numpy as np
import pymc as pm
from pymc.distributions import transforms
from scipy import special, stats

from benchmarks.evidence.composed.priors import (
    CONSTRUCTS,
    IN_NUMPYRO,
    Variable,
    between,
    own_density,
)
from validation import NumPyroModel, estimate_evidence
from validation.core.errors import InputError

# Functions of the sum of the variables' effects, each of which lies in (−1, 1).
MEANS = {
    "linear": lambda s, _: s,
    "parabola": lambda s, _: 9 * (s - 0.45) ** 2 - 0.6,
    "cubic": lambda s, _: 25 * (s - 0.1) * (s - 0.4) * (s - 0.8) + 0.2 * s,
    "wave": lambda s, module: 1.5 * module.sin(7 * s) + 0.3 * s,
}
LIKELIHOODS = ["plain"] * 4 + [
    "own",
    "no constant",
    "moving mass",
    "potential",
    "twice",
    "censored",
]
ONLY_NUMPYRO = ["residual", "obs_mask", "scan"]
_VALLEY = 12  # nats that a chain does not cross


@dataclass
class Composed:
    """Variables that may each shift the next. The datum `y`, if any, depends on them all.

    A `lost` datum is known only to exceed 1. Without `roles`, penalties are given none.
    """

    numpyro: bool
    linked: bool
    y: float | None = None
    mean: str = "linear"
    likelihood: str = "plain"
    lost: bool = False
    roles: bool = True
    variables: list[Variable] = field(default_factory=list)

    @classmethod
    def at_random(cls, rng, y):
        model = cls(numpyro=rng.random() < 0.25, linked=rng.random() < 0.6)
        if rng.random() < 0.9:
            model.y, model.roles = y, rng.random() < 0.7
            model.mean = str(rng.choice(list(MEANS), p=[0.55, 0.15, 0.15, 0.15]))
            model.likelihood = str(rng.choice(LIKELIHOODS + ONLY_NUMPYRO * 2 * model.numpyro))
            model.lost = rng.random() < 0.15 and model.mean == "linear" and not model.numpyro
        constructs = IN_NUMPYRO if model.numpyro else CONSTRUCTS
        for name in "abc"[: rng.integers(1, 4)]:
            construct = str(rng.choice(list(constructs)))
            family = constructs[construct][rng.integers(len(constructs[construct]))]
            variable = Variable(name, construct, family, float(rng.choice([0, 1e-6, 0.4])))
            if model.dimension + variable.size <= (3 if model.mean == "linear" else 2):
                model.variables.append(variable)
        return model

    def __str__(self):
        parts = [f"{v.construct} {v.family[0].__name__} {v.offset}" for v in self.variables]
        settings = {key: value for key, value in vars(self).items() if key != "variables"}
        return f"{', '.join(parts)}; {settings}"

    @property
    def dimension(self):
        return sum(variable.size for variable in self.variables)

    @property
    def sd(self):
        return 0.8 if self.mean == "linear" else 0.1

    @property
    def stated_roles(self):
        roles = {f"{v.name}_penalty": "prior" for v in self.variables if v.construct == "potential"}
        roles |= {"y": "likelihood"} if self.likelihood == "potential" else {}
        return roles if self.roles else {}

    @property
    def has_one_meaning(self):
        """If not, any reliable number is wrong."""
        constructs = {variable.construct for variable in self.variables}
        unsettled = "potential" in constructs and not self.roles
        return not (unsettled or "clipped" in constructs or self.likelihood == "moving mass")

    @property
    def data(self):
        """Equal for two models just when they describe the same data in the same sense."""
        sense = self.likelihood if self.likelihood in ("twice", "censored", "potential") else "once"
        return self.y, sense, self.lost

    def _mean(self, declare, module):
        shift = total = 0.0
        for variable in self.variables:
            effect = module.tanh(declare(variable, shift) / 2).mean()
            shift, total = effect if self.linked else 0.0, total + effect
        return MEANS[self.mean](total, module)

    def _own_log_density(self, y, mean):
        bare = -(((y - mean) / self.sd) ** 2) / 2
        whole = bare - math.log(self.sd * math.sqrt(2 * math.pi))
        faulty = {"no constant": bare, "moving mass": whole + mean / 2, "twice": 2 * whole}
        return faulty.get(self.likelihood, whole)

    def in_pymc(self):
        with pm.Model() as model, warnings.catch_warnings(action="ignore", category=UserWarning):
            mean = self._mean(Variable.in_pymc, pm.math)
            match self.y is not None and self.likelihood:
                case "plain":
                    pm.Normal("y", mean, self.sd, observed=self.y)
                case "potential":
                    pm.Potential("y", self._own_log_density(self.y, mean))
                case "censored":
                    law = pm.Normal.dist(mean, self.sd)
                    pm.Censored("y", law, lower=None, upper=self.y, observed=self.y)
                case str():
                    pm.CustomDist("y", mean, logp=self._own_log_density, observed=self.y)
            if self.lost:
                above = transforms.Interval(1, None)
                pm.Normal("lost", mean, self.sd, default_transform=above, initval=2)
        return model

    def in_numpyro(self):
        import jax.numpy as jnp
        import numpyro
        import numpyro.distributions as dist
        from numpyro.contrib.control_flow import scan

        mean = self._mean(Variable.in_numpyro, jnp)
        law = dist.Normal(mean, self.sd)
        match self.y is not None and self.likelihood:
            case "plain":
                numpyro.sample("y", law, obs=self.y)
            case "potential":
                numpyro.factor("y", law.log_prob(self.y))
            case "censored":
                numpyro.sample("y", dist.RightCensoredDistribution(law, True), obs=self.y)
            case "twice":
                with numpyro.handlers.scale(scale=2):
                    numpyro.sample("y", law, obs=self.y)
            case "residual":
                numpyro.sample("y", dist.Normal(0, self.sd), obs=np.array([self.y]) - mean)
            case "obs_mask":
                seen = np.array([True])
                numpyro.sample("y", law.expand([1]), obs=np.array([self.y]), obs_mask=seen)
            case "scan":
                scan(lambda _, y: (None, numpyro.sample("y", law, obs=y)), None, np.array([self.y]))
            case str():
                own = own_density(lambda y: self._own_log_density(y, mean))
                numpyro.sample("y", own, obs=self.y)

    def _likelihood(self, total):
        if self.y is None:
            return np.ones(len(total))
        law = stats.norm(MEANS[self.mean](total, np), self.sd)
        if self.likelihood == "censored":
            return law.sf(self.y)
        moving = np.exp(law.mean() / 2) if self.likelihood == "moving mass" else 1
        return law.pdf(self.y) ** (2 if self.likelihood == "twice" else 1) * moving

    def account(self, u):
        """Values, prior weights, likelihoods and total effects at uniform (n, dimension + 1)."""
        values, prior = {}, np.ones(len(u))
        shift = total = np.zeros(len(u))
        for variable in self.variables:
            values[variable.name], weight = variable.quantile(u[:, : variable.size], shift)
            effect = np.tanh(values[variable.name] / 2).reshape(len(u), -1).mean(axis=1)
            u, prior = u[:, variable.size :], prior * weight
            shift, total = effect * self.linked, total + effect
        likelihood = self._likelihood(total)
        if self.lost:
            values["lost"], mass = between(stats.norm(total, self.sd), u[:, 0], 1, np.inf)
            likelihood = likelihood * mass
        return values, prior, likelihood, total

    def log_evidence(self):
        """By a product of tanh-sinh rules, with the change from a coarser one as its error."""
        found = []
        for nodes in {1: (2001, 4001), 2: (351, 501), 3: (41, 55)}[self.dimension]:
            t = np.linspace(-2.9, 2.9, nodes)
            u = special.expit(math.pi * np.sinh(t))
            index = np.indices([nodes] * self.dimension).reshape(self.dimension, -1).T
            weights = (np.cosh(t) * u * (1 - u))[index].prod(axis=1)
            _, prior, likelihood, _ = self.account(np.c_[u[index], np.full(len(index), 0.5)])
            found.append(math.log(np.average(likelihood, weights=weights * prior)))
        return found[1], abs(found[1] - found[0]) + 1e-9

    def draws(self, rng, count=2000):
        """From one mode, chosen at random among those that rejection can fill."""
        values, prior, likelihood, total = self.account(rng.random((150_000, self.dimension + 1)))
        grid = np.linspace(total.min(), total.max(), 4001)
        heights = self._likelihood(grid)
        high = heights > heights.max() * math.exp(-_VALLEY)
        modes = np.searchsorted(grid[1:][high[1:] & ~high[:-1]], total + 0.02)
        for mode in rng.permutation(np.unique(modes)):
            weights = prior * likelihood * (modes == mode)
            kept = np.flatnonzero(rng.random(len(weights)) * weights.max() < weights)
            if len(kept) >= 600 and likelihood[kept].max() > heights.max() * math.exp(-4):
                break
        else:
            weights = prior * likelihood
            kept = np.flatnonzero(rng.random(len(weights)) * weights.max() < weights)
        kept = kept[: min(count, len(kept) // 2 * 2)].reshape(2, -1)
        return {name: value[kept] for name, value in values.items()}

    def outcome(self, rng, **options):
        """'right', 'wrong', 'unreliable' or 'refused'; the particulars; and the estimate."""
        try:
            model = NumPyroModel(self.in_numpyro) if self.numpyro else self.in_pymc()
            estimate = estimate_evidence(model, self.draws(rng), roles=self.stated_roles, **options)
        except InputError as error:
            return "refused", str(error), None
        if not estimate.reliable:
            return "unreliable", estimate.warnings[0], estimate
        (truth, slack), (low, high) = self.log_evidence(), estimate.interval(1 - 1e-5)
        right = self.has_one_meaning and low - slack <= truth <= high + slack
        gap = f"off by {estimate.log_evidence - truth:.2g}, stating {estimate.mcse:.2g}"
        return "right" if right else "wrong", gap, estimate
