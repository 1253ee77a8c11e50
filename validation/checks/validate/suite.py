"""The built-in suite: every pair on real data, and designs that break careless code."""

from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache, partial

import numpy as np

import analytic
from validation.checks.validate.crosscheck import Crosscheck
from validation.checks.validate.identities import identity_cases
from validation.checks.validate.simulated import STUDIES
from validation.core.errors import InputError
from validation.data import Design, load_design
from validation.fit.settings import Settings
from validation.runs.cases import Case


@dataclass(frozen=True, eq=False)
class SuiteProblem:
    model: analytic.Model
    design: Design
    about: str


def _synthetic(seed: int, rows: int, columns: int, *, shared: float = 0.0) -> Design:
    """An intercept and Gaussian columns, with `shared` of each one's sd common to all."""
    rng = np.random.default_rng(seed)
    own, common = rng.normal(size=(rows, columns - 1)), rng.normal(size=(rows, 1))
    X = np.column_stack([np.ones(rows), np.sqrt(1 - shared**2) * own + shared * common])
    return Design.from_arrays(X, X @ rng.normal(size=columns) + rng.normal(0, 0.5, rows))


def _orthogonal(seed: int, columns: int) -> Design:
    """Orthogonal columns of length 3, and slopes of which most are near zero."""
    rng = np.random.default_rng(seed)
    X = 3 * np.linalg.qr(rng.normal(size=(columns + 20, columns)))[0]
    return Design.from_arrays(X, X @ (rng.normal(size=columns) ** 3 / 3) + rng.normal(size=len(X)))


def _bishop_line() -> Design:
    rng = np.random.default_rng(1)
    x = rng.uniform(-1, 1, 20)
    return Design.from_arrays(np.vander(x, 2, True), -0.3 + 0.5 * x + rng.normal(0, 0.2, 20))


@cache
def problems() -> dict[str, SuiteProblem]:
    """The data are fixed: `--seed` moves only the samplers."""
    diabetes = load_design("diabetes", "y ~ .")
    linnerud = load_design("linnerud", "Weight + Waist + Pulse ~ Chins + Situps + Jumps")
    waist = load_design("linnerud", "Waist ~ Chins + Situps + Jumps")
    line, wide = _bishop_line(), _synthetic(2, rows=6, columns=11)
    weighted = replace(line, row_precision=np.geomspace(0.1, 10, 20))
    noise = {"noise_shape": 2, "noise_scale": 3000}
    unit = analytic.NormalInverseGamma(precision=1, noise_shape=2, noise_scale=1)
    sparse = analytic.QNorm(q=0.5, sd=1, noise_precision=1)
    shared = {"intercept_mean": 150, "intercept_precision": 1e-4, **noise}
    hierarchical = analytic.Hierarchical(
        weight_shape=1, weight_rate=1e4, noise_shape=1, noise_rate=1e3
    )
    multi = analytic.MultiOutput(
        precision=[0.001, 100, 1e4, 1e4], noise_df=6, noise_scale=[1000, 20, 100]
    )
    joint = analytic.JointGaussian(
        mean=[35, 10, 150, 70], mean_precision=0.1, df=7, scale=[20, 50, 8000, 5000]
    )
    known = partial(analytic.KnownNoise, noise_precision=25)
    correlated = known(mean=[0.5, -0.5], precision=[[2, 1.5], [1.5, 2]])
    collinear, real = (
        _synthetic(3, 40, 11, shared=0.9999995),
        "442 diabetes patients, 10 predictors",
    )
    table = [
        ("diabetes", diabetes, real, known(precision=1e-5, noise_precision=3e-4)),
        ("diabetes", diabetes, real, analytic.NormalInverseGamma(precision=0.03, **noise)),
        ("diabetes", diabetes, real, analytic.SemiConjugate(precision=1e-5, **noise)),
        ("diabetes", diabetes, real, hierarchical),
        ("diabetes", diabetes, real, analytic.GPrior(g=442)),
        ("diabetes", diabetes, real, analytic.HyperG(a=3)),
        ("diabetes", diabetes, real, analytic.ZellnerSiow()),
        ("linnerud", linnerud, "20 men, 3 responses with correlated noise", multi),
        ("linnerud", waist, "20 men: waist and three exercises, modelled jointly", joint),
        ("bishop-line", line, "y = −0.3 + 0.5x, α = 2, β = 25", known(precision=2)),
        ("weighted-rows", weighted, "row precisions, and a correlated prior", correlated),
        ("wide", wide, "6 rows, 11 columns", known(precision=1, noise_precision=4)),
        ("wide", wide, "6 rows, 11 columns", unit),
        ("collinear", collinear, "columns correlated at 0.999999", unit.rescaled(1000)),
        ("few-rows", _synthetic(4, rows=3, columns=2), "3 rows, so heavy tails", unit),
        ("fifty-columns", _synthetic(5, rows=120, columns=50), "120 rows, 50 columns", unit),
        ("orthogonal-10", _orthogonal(6, 10), "10 orthogonal columns", sparse),
        ("orthogonal-50", _orthogonal(7, 50), "50 orthogonal columns", replace(sparse, q=1)),
    ]
    for q in (0.5, 1, 2, 4):
        table.append(("diabetes", diabetes, real, analytic.QNorm(q=q, sd=300, **shared)))
    for study in STUDIES:
        model, design = study(np.random.default_rng(8))
        table.append((study.__name__, design, str(study.__doc__), model))
    return {f"{data}/{_short(m)}": SuiteProblem(m, d, about) for data, d, about, m in table}


def _short(model: analytic.Model) -> str:
    """Its class, and its exponent if it has one."""
    q = getattr(model, "q", None)
    return type(model).__name__ if q is None else f"{type(model).__name__}-{q:g}"


def suite(settings: Settings) -> list[Case]:
    cases: list[Case] = [
        Crosscheck(name, problem.model, problem.design, settings, notes={"about": problem.about})
        for name, problem in problems().items()
    ]
    return [*cases, *identity_cases()]


def select(cases: list[Case], patterns: list[str] | None) -> list[Case]:
    """The cases whose names match one of the patterns, or contain it; by default all."""

    def matches(case: Case, pattern: str) -> bool:
        if any(other.name == pattern for other in cases):
            return case.name == pattern
        name, pattern = case.name.lower(), pattern.lower()
        return pattern in name or fnmatchcase(name, pattern)

    for pattern in patterns or []:
        if not any(matches(case, pattern) for case in cases):
            raise InputError(f"no case matches {pattern!r}; --list shows their names")
    return [case for case in cases if not patterns or any(matches(case, p) for p in patterns)]
