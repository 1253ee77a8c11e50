"""Textbook identities as cases: two routes to the same numbers, with no sampling."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, stats

import analytic
from analytic.arrays import FloatArray
from validation.core.checks import Cause, Check, Verdict
from validation.core.verdict import Fault, decide
from validation.data import Design
from validation.fit.result import Result
from validation.runs.folder import Record
from validation.runs.schema import Inputs

# The designs' condition numbers are below 100, so a direct solve errs by about 1e-14. An optimiser
# that watches the objective stops near the square root of that. A slip moves the third digit.
DIRECT, SEARCHED = 1e-11, 1e-6
_PENALTY = 7.0


class Route(NamedTuple):
    name: str
    values: FloatArray
    tolerance: float = DIRECT


Pairs = list[tuple[Route, Route]]


@dataclass(frozen=True)
class IdentityCase:
    """`routes` computes pairs that must agree, as its docstring says. Or else blame `suspect`."""

    name: str
    routes: Callable[[], Pairs]
    suspect: Cause = Cause.REFERENCE

    def inputs(self) -> Inputs:
        return {"identity": self.routes.__doc__}

    def run(self) -> Record:
        checks = tuple(_agreement(*pair) for pair in self.routes())
        fault = Fault(self.suspect, "The identity is broken.")
        decision = decide(checks, "Every route gives the same numbers.", lambda _: fault)
        return Record(Result(*decision, checks).to_dict() | {"about": str(self.routes.__doc__)})


def _agreement(first: Route, second: Route) -> Check:
    gap = np.abs(first.values - second.values).max() / np.abs(first.values).max()
    tolerance = max(first.tolerance, second.tolerance)
    detail = f"differs from {first.name} by a relative {gap:.0e}; the limit is {tolerance:.0e}"
    return Check(second.name, Verdict.PASS if gap <= tolerance else Verdict.FAIL, detail)


def _data(*, centred: bool = False) -> tuple[FloatArray, FloatArray]:
    """Correlated columns. Centred data have no intercept."""
    rng = np.random.default_rng(5)
    inputs = rng.normal(1, 1, (40, 4)) + rng.normal(size=(40, 1))
    y = 2 + inputs @ [1.5, -1, 0.4, 0] + rng.normal(0, 0.7, 40)
    if centred:
        return inputs - inputs.mean(0), y - y.mean()
    return np.column_stack([np.ones(40), inputs]), y


def _least_squares() -> Pairs:
    """least squares = conditional maximum likelihood = a joint Gaussian's regression"""
    X, y = _data()

    def surprise(point: FloatArray) -> float:
        return -stats.norm.logpdf(y, X @ point[:-1], np.exp(point[-1] / 2)).mean()

    peak = optimize.minimize(surprise, np.zeros(6), jac="3-point", tol=1e-9).x
    direct, joint = analytic.LeastSquares().fit(X, y), analytic.JointGaussianMLE().fit(X, y)
    first = Route("least squares", np.append(direct.coefficients, direct.noise_variance))
    return [
        (first, Route("likelihood", np.append(peak[:-1], np.exp(peak[-1])), SEARCHED)),
        (first, Route("joint Gaussian", np.append(joint.coefficients, joint.noise_variance))),
    ]


def _ridge() -> Pairs:
    """on centred data, ridge = posterior mode = extra rows = noisy inputs in expectation"""
    (X, y), solve = _data(centred=True), analytic.LeastSquares().fit
    n, size = X.shape
    prior = analytic.KnownNoise(precision=2 * _PENALTY, noise_precision=2)
    extra = solve(np.vstack([X, np.sqrt(_PENALTY) * np.eye(size)]), np.pad(y, (0, size)))
    # The squared error is quadratic in the input noise, so its expectation needs only the noise's
    # mean and covariance. These 2D equally likely shifts have covariance σ²I, for λ = nσ².
    shifts = np.sqrt(size * _PENALTY / n) * np.vstack([np.eye(size), -np.eye(size)])
    noisy = solve((X + shifts[:, None]).reshape(-1, size), np.tile(y, len(shifts)))
    first = Route("ridge", analytic.Ridge(penalty=_PENALTY).fit(X, y).coefficients)
    return [
        (first, Route("posterior mode", prior.fit(X, y).mean)),
        (first, Route("extra rows", extra.coefficients)),
        (first, Route("noisy inputs", noisy.coefficients)),
    ]


def _constrained() -> Pairs:
    """a penalty = a bound, for ridge and the lasso"""
    X, y = _data()
    ridge = analytic.Ridge(penalty=_PENALTY).fit(X, y)
    lasso = analytic.Lasso(penalty=_PENALTY).fit(X, y)
    signs = 1 - 2 * (np.arange(16)[:, None] >> np.arange(4) & 1)  # the faces of the lasso's ball

    def searched(room: Callable[[FloatArray], Any]) -> FloatArray:
        return optimize.minimize(
            lambda w: np.mean((y - X @ w) ** 2),
            np.zeros(5),
            jac=lambda w: 2 * (X @ w - y) @ X / len(y),
            method="SLSQP",
            constraints={"type": "ineq", "fun": lambda w: room(w[1:])},
            options={"ftol": 1e-16, "maxiter": 500},
        ).x

    by_ridge = Route("penalised ridge", ridge.coefficients)
    by_lasso = Route("penalised lasso", lasso.coefficients)
    bounded_ridge = analytic.Ridge(max_norm_squared=ridge.norm_squared).fit(X, y)
    bounded_lasso = analytic.Lasso(max_norm=lasso.norm).fit(X, y)
    return [
        (by_ridge, Route("bounded ridge", bounded_ridge.coefficients)),
        (by_ridge, Route("L2 search", searched(lambda w: ridge.norm_squared - w @ w), SEARCHED)),
        (by_lasso, Route("bounded lasso", bounded_lasso.coefficients)),
        (by_lasso, Route("L1 search", searched(lambda w: lasso.norm - signs @ w), SEARCHED)),
    ]


def _q_norm_modes() -> Pairs:
    """the q-norm posterior mode = ridge at q = 2, and the lasso at q = 1"""
    X, y = _data(centred=True)

    def mode(q: float) -> Route:
        model = analytic.QNorm(q=q, alpha=2 * _PENALTY, noise_precision=2)
        return Route(f"mode at q = {q}", model.mode(X, y).coefficients)

    return [
        (Route("ridge", analytic.Ridge(penalty=_PENALTY).fit(X, y).coefficients), mode(2)),
        (Route("lasso", analytic.Lasso(penalty=_PENALTY).fit(X, y).coefficients), mode(1)),
    ]


def _kernel() -> Pairs:
    """kernel-weighted responses = the predictive mean"""
    (X, y), alpha, beta = _data(), 3.0, 2.0
    X, y, new = X[:30], y[:30], X[30:]
    posterior = analytic.KnownNoise(precision=alpha, noise_precision=beta).fit(X, y)
    dual = new @ X.T @ np.linalg.solve(X @ X.T + alpha / beta * np.eye(len(X)), y)
    first = Route("the predictive mean", posterior.predict(new).mean)
    return [
        (first, Route("kernel weights", posterior.equivalent_kernel(new, X) @ y)),
        (first, Route("dual form", dual)),
    ]


def _twin_mode(model: analytic.Model[Any], X: FloatArray, y: FloatArray) -> Route:
    import pymc as pm
    import pytensor

    from validation.fit.pairs import shipped_twin

    # Interpreting a graph for a few dozen evaluations is far cheaper than compiling it.
    # The optimiser runs until rounding stops it, and says so; the comparison is the judge.
    interpreted = pytensor.config.change_flags(mode="FAST_COMPILE", cxx="")
    with interpreted, warnings.catch_warnings(action="ignore"):
        twin = shipped_twin(model, Design.from_arrays(X, y))
        found = pm.find_MAP(model=twin, progressbar=False, method="BFGS", tol=1e-9)
    return Route(type(model).__name__, found["w"], SEARCHED)


def _find_map() -> Pairs:
    """pm.find_MAP on a twin = the matching estimator"""
    (X, y), centred = _data(), _data(centred=True)
    ridge = Route("ridge", analytic.Ridge(penalty=_PENALTY).fit(*centred).coefficients)
    known = analytic.KnownNoise(precision=2 * _PENALTY, noise_precision=2)
    unknown = analytic.NormalInverseGamma(precision=_PENALTY, noise_shape=2, noise_scale=1)
    flat = _twin_mode(analytic.KnownNoise(precision=1e-12, noise_precision=2), X, y)
    direct = Route("least squares", analytic.LeastSquares().fit(X, y).coefficients)
    # A penalty that leaves every slope off the cusp, where a gradient method could not stop.
    lasso = Route("the lasso", analytic.Lasso(penalty=1).fit(*centred).coefficients)
    return [
        (ridge, _twin_mode(known, *centred)),
        (ridge, _twin_mode(unknown, *centred)),
        (lasso, _twin_mode(analytic.QNorm(q=1, alpha=2, noise_precision=2), *centred)),
        (direct, flat._replace(name="flat prior")),
    ]


def identity_cases() -> list[IdentityCase]:
    exact = {
        "least-squares": _least_squares,
        "ridge": _ridge,
        "constrained": _constrained,
        "q-norm-mode": _q_norm_modes,
        "kernel": _kernel,
    }
    cases = [IdentityCase(f"identity/{name}", routes) for name, routes in exact.items()]
    return [*cases, IdentityCase("identity/find-map", _find_map, Cause.MODEL)]
