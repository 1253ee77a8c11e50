"""Small simulated studies of counts, times, groups and factors, each with a model that suits it."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import special

import analytic
from validation.data import Design, ReadOptions, load_design

Study = tuple[analytic.Model, Design]


def separated(rng: Generator) -> Study:
    """20 rows that a line separates, so that no maximum likelihood exists"""
    table = pd.DataFrame({"x": rng.normal(size=20), "z": rng.normal(size=20)})
    table["y"] = table.x + table.z / 2 > 0.2
    return analytic.LogisticRegression(mean=0, precision=0.16), load_design(table, "y ~ x + z")


def doses(rng: Generator) -> Study:
    """a binomial table of 8 doses"""
    table = pd.DataFrame({"dose": np.linspace(0, 70, 8), "n": rng.integers(5, 30, 8)})
    table["y"] = rng.binomial(table.n, special.ndtr(table.dose / 20 - 2))
    model = analytic.ProbitRegression(mean=0, precision=[0.1, 25])
    return model, load_design(table, "y ~ dose", ReadOptions(trials="n"))


def clinics(rng: Generator) -> Study:
    """counts over unequal exposures, with a random intercept for 8 clinics"""
    clinic = np.arange(32) % 8
    table = pd.DataFrame(
        {"clinic": clinic, "x": rng.normal(size=32), "years": rng.uniform(1, 5, 32)}
    )
    table["y"] = rng.poisson(table.years * np.exp(table.x / 2 + rng.normal(0, 0.5, 8)[clinic]))
    model = analytic.PoissonRegression(mean=0, precision=0.25, group_sd=1)
    return model, load_design(table, "y ~ x + offset(log(years)) + (1|clinic)")


def growth(rng: Generator) -> Study:
    """6 children at 5 ages, with correlated random slopes"""
    child, age = np.repeat(np.arange(6), 5), np.tile(np.arange(-2.0, 3), 6)
    level, rate = rng.multivariate_normal([10, 1], [[1, 0.2], [0.2, 0.25]], 6)[child].T
    table = pd.DataFrame({"child": child, "age": age, "y": rng.normal(level + rate * age, 0.8)})
    model = analytic.Mixed(mean=[10, 0], precision=[0.04, 0.25], group_sd=[2, 1], noise_sd=2)
    return model, load_design(table, "y ~ age + (age|child)")


def repeated(rng: Generator) -> Study:
    """8 subjects under 3 conditions, with a covariate"""
    subject, condition = np.repeat(np.arange(8), 3), np.tile([*"abc"], 8)
    table = pd.DataFrame({"subject": subject, "condition": condition, "x": rng.normal(size=24)})
    table["y"] = rng.normal((condition == "b") + table.x / 2 + rng.normal(size=8)[subject])
    return analytic.JZS(), load_design(table, "y ~ condition + x + (1|subject)").sum_coded()


def ticks(rng: Generator) -> Study:
    """50 counts that vary more than a Poisson's, with extra zeros"""
    x = rng.normal(size=50)
    y = rng.poisson(rng.gamma(3, np.exp(1.5 + x / 2) / 3)) * (rng.random(50) > 0.25)
    model = analytic.NegativeBinomialRegression(
        mean=0, precision=0.25, shape=(2, 0.5), zero_inflation=(1, 1)
    )
    return model, load_design(pd.DataFrame({"x": x, "y": y}), "y ~ x")


def ratings(rng: Generator) -> Study:
    """40 ratings from 1 to 5, none of which is 5"""
    x = rng.normal(size=40)
    table = pd.DataFrame({"x": x, "y": 1 + np.digitize(rng.logistic(x), [-1, 0, 1.5])})
    model = analytic.OrdinalRegression(mean=0, precision=0.25, cutpoint_sd=2, levels=range(1, 6))
    return model, load_design(table, "y ~ x").without_intercept()


def relapses(rng: Generator) -> Study:
    """40 times to an event, of which about a third are censored"""
    x, limit = rng.normal(size=40), rng.uniform(1, 4, 40)
    time = np.exp(0.7 + x / 2) * rng.weibull(1.5, 40)
    table = pd.DataFrame({"x": x, "y": np.minimum(time, limit), "seen": time < limit})
    model = analytic.WeibullRegression(mean=0, precision=0.25, shape=(2, 1.5))
    return model, load_design(table, "y ~ x", ReadOptions(event="seen"))


STUDIES: tuple[Callable[[Generator], Study], ...]
STUDIES = (separated, doses, clinics, growth, repeated, ticks, ratings, relapses)
