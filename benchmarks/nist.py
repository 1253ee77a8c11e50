"""Correct digits on NIST's linear regression sets: ``python -m benchmarks.nist FOLDER``.

FOLDER holds one CSV file per set, and certified.json with each set's `file`, `response`,
`predictors`, `degree`, `intercept` and certified `coefficients`. Each figure is for the worst
coefficient in the worst of many row orders.
"""

import argparse
import json
from fractions import Fraction
from pathlib import Path

import numpy as np
from scipy import linalg

import analytic

ORDERS = 50


def load(folder):
    """Each set's name, X, y and certified values."""
    for name, entry in json.loads((folder / "certified.json").read_text()).items():
        table = np.genfromtxt(folder / entry["file"], delimiter=",", names=True)
        powers = range(1, entry["degree"] + 1)
        columns = [table[predictor] ** k for predictor in entry["predictors"] for k in powers]
        ones = [np.ones(len(table))] * entry["intercept"]
        yield name, np.column_stack(ones + columns), table[entry["response"]], entry


def digits(values, certified):
    """The least number of correct digits, from 0 to 15. A certified zero counts absolute error."""
    pairs = zip(map(Fraction, np.ravel(values)), map(Fraction, certified), strict=True)
    error = max(abs(value - truth) / (abs(truth) or 1) for value, truth in pairs)
    return float(np.clip(-np.log10(max(float(error), 1e-15)), 0, 15))


def by_qr(X, y):
    Q, R = linalg.qr(X, mode="economic")
    return linalg.solve_triangular(R, Q.T @ y)


def by_scikit_learn(X, y):
    from sklearn.linear_model import LinearRegression

    intercept = bool((X[:, 0] == 1).all())
    fit = LinearRegression(fit_intercept=intercept).fit(X[:, int(intercept) :], y)
    return np.append([fit.intercept_] * intercept, fit.coef_)


SOLVERS = {
    "LeastSquares": lambda X, y: analytic.LeastSquares().fit(X, y).coefficients,
    "numpy lstsq": lambda X, y: np.linalg.lstsq(X, y)[0],
    "scipy QR": by_qr,
    "scikit-learn": by_scikit_learn,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    rng = np.random.default_rng(0)
    sets = list(load(parser.parse_args().folder))
    print(f"{'':<10}" + "".join(f"{name:>14}" for name in SOLVERS))
    for name, X, y, entry in sets:
        orders = [np.arange(len(y))] + [rng.permutation(len(y)) for _ in range(ORDERS - 1)]
        worst = [
            min(digits(solve(X[i], y[i]), entry["coefficients"]) for i in orders)
            for solve in SOLVERS.values()
        ]
        print(f"{name:<10}" + "".join(f"{value:14.1f}" for value in worst))


if __name__ == "__main__":
    main()
