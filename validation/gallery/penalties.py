"""Three ways to hold the weights back: stop early, penalise them, or bound them."""

import numpy as np
from numpy.random import Generator

from analytic import Constant, EarlyStopping, Lasso, LeastSquares, Radial, Ridge
from validation.gallery.shared import Figure, noisy_sine


def early_stopping(rng: Generator) -> Figure:
    basis = Constant() + Radial(np.linspace(0, 1, 40), width=0.06)
    (X, y), validation, (new_X, new_y) = (
        (basis(x), y) for x, y in (noisy_sine(rng, rows) for rows in (30, 100, 1000))
    )
    fit = EarlyStopping(max_iterations=20_000).fit(X, y, validation=validation)
    steps = np.union1d(np.geomspace(1, 20_000, 120).astype(int), fit.step)
    test = ((new_y - fit.path[steps] @ new_X.T) ** 2).mean(1)
    caption = (
        "Gradient descent on 41 weights and 30 points. The training error only falls. The error on "
        "other rows falls while the descent learns the broad directions, then rises as it starts "
        f"on the noise. The validation rows stop it at iteration {fit.step:,}, with a test error "
        f"of {test[steps == fit.step][0]:.3f}; by iteration 20,000 that is {test[-1]:.3f}."
    )
    data = {
        "iteration": steps,
        "training": fit.training_errors[steps],
        "validation": fit.validation_errors[steps],
        "test": test,
        "stop": fit.step,
    }
    return "Early stopping", caption, data


def bound_against_penalty(rng: Generator) -> Figure:
    X = np.column_stack([np.ones(30), rng.normal(size=(30, 4)) + rng.normal(size=(30, 1))])
    y = X @ [1, 1.5, -1, 0.5, 0] + rng.normal(size=30)
    penalties = np.geomspace(0.1, 1e4, 61)
    slack = float((LeastSquares().fit(X, y).coefficients[1:] ** 2).sum())
    bounds = slack * np.array([0.95, 0.75, 0.5, 0.25, 0.05, 0.005])
    caption = (
        "Each ridge penalty λ gives slopes of some squared norm η (the line), and each bound η is "
        "met by one λ (the dots, found by solving the bounded problem). The map is monotone, so "
        f"the two forms are one estimator. A bound above {slack:.2f}, the squared norm of the "
        "least-squares slopes, is slack and means λ = 0."
    )
    data = {
        "penalty": penalties,
        "norm_squared": [Ridge(penalty=value).fit(X, y).norm_squared for value in penalties],
        "bounds": bounds,
        "bound_penalties": [Ridge(max_norm_squared=value).fit(X, y).penalty for value in bounds],
        "slack": slack,
    }
    return "Norm bound against ridge penalty", caption, data


def norm_balls(rng: Generator) -> Figure:
    X = rng.normal(size=(200, 2)) @ [[1, 0.4], [0, 0.9]]
    y = X @ [0.5, 1.9] + rng.normal(0, 0.3, 200)

    def error(w: np.ndarray) -> np.ndarray:
        return ((y - w @ X.T) ** 2).mean(-1)

    angle, axis = np.linspace(0, 2 * np.pi, 241), np.linspace(-1.5, 3, 61)
    circle, balls, firsts = np.column_stack([np.cos(angle), np.sin(angle)]), [], []
    for q, name, estimator in (
        (2, "ridge", Ridge(max_norm_squared=1)),
        (1, "lasso", Lasso(max_norm=1)),
        (0.5, "q-norm", None),
    ):
        edge = (np.sign(circle) * np.abs(circle) ** (2 / q)).round(12)
        # Below q = 1 the problem is not convex, so the edge is searched.
        best = estimator.fit(X, y).coefficients if estimator else edge[error(edge).argmin()]
        balls.append({"q": q, "name": name, "edge": edge, "best": best, "error": error(best)})
        firsts.append(f"{best[0]:z.2f} at q = {q:g}")
    caption = (
        "Contours of the squared error around the least-squares weights (the cross), and the "
        "region Σ|w|^q ≤ 1. The estimate is where the lowest contour touches it. A round ball is "
        "touched almost anywhere; corners on the axes catch the contour, and set a weight to "
        f"exactly zero. Here w₁ is {', '.join(firsts)}."
    )
    data = {
        "axis": axis,
        "error": error(np.stack(np.meshgrid(axis, axis), axis=-1)).round(5),
        "least_squares": LeastSquares().fit(X, y).coefficients,
        "balls": balls,
    }
    return "Error contours and norm balls", caption, data
