"""Small cases worked by hand, published values, and input that must be refused."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import analytic
from analytic import GPrior, HyperG, KnownNoise, NormalInverseGamma

X, y = np.array([[1.0], [2], [3]]), np.array([1.0, 2, 2])
LINE = np.column_stack([np.ones(5), np.arange(5)])
UNIT = KnownNoise(precision=1, noise_precision=1)


@pytest.mark.parametrize(
    ("model", "data", "log_evidence"),
    [
        (UNIT, (X, y), -4.577507),
        (NormalInverseGamma(precision=1, noise_shape=2, noise_scale=1), (X, y), -4.250340),
        (UNIT, (X, 0 * y), -4.110841),
        (KnownNoise(precision=1e-12, noise_precision=1e-12), (X, 1e6 * y), -46.024039),
        (UNIT, (X, y, [2, 1, 1]), -4.296536),
        (UNIT, ([[1, 0]], [1]), -1.515512),
    ],
)
def test_small_evidences(model, data, log_evidence):
    assert model.fit(*data).log_evidence == pytest.approx(log_evidence, abs=5e-7)


def test_small_posteriors():
    posterior = UNIT.fit(X, y)
    assert (posterior.mean[0], posterior.covariance[0, 0]) == pytest.approx((11 / 15, 1 / 15))
    posterior = UNIT.fit([[1, 0]], [1])
    assert posterior.mean == pytest.approx([0.5, 0])
    assert posterior.covariance == pytest.approx(np.diag([0.5, 1]))


def test_predictive_variance_includes_the_intercept():
    model = KnownNoise(precision=[1e-12, 1], noise_precision=1)
    predictive = model.fit([[1, 99], [1, 100], [1, 101]], y).predict([[1, 100], [1, 0]])
    assert predictive.variance == pytest.approx([4 / 3, 3334.667], rel=2e-7)
    assert predictive.noise_variance == pytest.approx([1, 1])


@pytest.mark.parametrize(("number", "column"), [(1, "density"), (2, "adjusted_density")])
@pytest.mark.parametrize(
    ("case", "kind", "precision"),
    [
        ("radiata_conjugate", NormalInverseGamma, [0.06, 6]),
        ("radiata_independent", analytic.SemiConjugate, [1e-6, 1e-4]),
    ],
)
def test_radiata_pine(shared_data, case, kind, precision, number, column):
    published = json.loads((shared_data / "published.json").read_text())[case]
    table = pd.read_csv(shared_data / published["data"])
    design = np.column_stack([np.ones(len(table)), table[column] - table[column].mean()])
    model = kind(mean=[3000, 185], precision=precision, noise_shape=3, noise_scale=180000)
    expected = published["recomputed"][f"log_evidence_{number}"]
    assert model.fit(design, table.strength).log_evidence == pytest.approx(expected, abs=1e-8)


def test_a_wide_design_forms_nothing_of_size_columns_squared(rng):
    design = rng.normal(size=(10, 5000))
    tracemalloc.start()
    posterior = UNIT.fit(design[:8], rng.normal(size=8))
    variance = posterior.predict(design[8:]).variance
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    gram = design @ design.T + np.eye(10)
    expected = gram[8:, 8:] - gram[8:, :8] @ np.linalg.solve(gram[:8, :8], gram[:8, 8:])
    assert variance == pytest.approx(np.diag(expected))
    assert peak < 8 * 5000**2 / 20


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: KnownNoise(precision=-1, noise_precision=1), "precision must be positive"),
        (lambda: KnownNoise(precision=[[1, 2], [2, 1]], noise_precision=1), "positive definite"),
        (lambda: KnownNoise(precision=[[1, 0.5], [0, 1]], noise_precision=1), "symmetric"),
        (lambda: KnownNoise(precision=1, noise_precision=np.nan), "noise_precision must be finite"),
        (lambda: KnownNoise(precision="1", noise_precision=1), "precision must be a number"),
        (lambda: KnownNoise(precision=[1, 1], noise_precision=1).fit(X, y), "precision has size 2"),
        (lambda: KnownNoise(mean=[1, 1], precision=1, noise_precision=1).fit(X, y), "mean has"),
        (lambda: UNIT.fit(X, y[:2]), "one entry per row"),
        (lambda: UNIT.fit(X, X), "takes one response"),
        (lambda: UNIT.fit(X, [1, np.inf, 2]), r"y\[1\] is inf"),
        (lambda: UNIT.fit(X, y, [1, 0, 1]), "entry 1 is 0"),
        (lambda: UNIT.fit(X, y).predict(LINE), r"shape \(rows, 1\)"),
        (lambda: HyperG(a=2), "a must exceed 2"),
        (lambda: GPrior(g=1).fit(X, y), "needs an intercept"),
        (lambda: GPrior(g=1).fit(LINE, np.full(5, 0.1)), "y is constant"),
        (lambda: HyperG().fit(LINE, LINE @ [0.1, 0.7]), "fit is perfect"),
    ],
)
def test_bad_input_names_its_cause(attempt, cause):
    with pytest.raises(ValueError, match=cause):
        attempt()
