"""Exact fits on large data, beside scikit-learn and a bare XᵀX.

python -m benchmarks.tall_fit
"""

import time
import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.linear_model import BayesianRidge
from threadpoolctl import threadpool_limits

import analytic

MODEL = analytic.NormalInverseGamma(precision=1, noise_shape=2, noise_scale=1)


def cpu_seconds(work: Callable[[], Any], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def peak_megabytes(work: Callable[[], Any]) -> float:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main() -> None:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1_000_000, 100))
    y = X @ rng.normal(size=100) + rng.normal(size=len(X))

    def fit() -> Any:
        posterior = MODEL.fit(X, y)
        return posterior.log_evidence, posterior.mean, posterior.covariance

    ours, gram = cpu_seconds(fit, 3), cpu_seconds(lambda: X.T @ X, 3)
    peer = cpu_seconds(lambda: BayesianRidge().fit(X, y), 1)
    print(
        f"10⁶ × 100: ours {ours:.2f} s; XᵀX {gram:.2f} s (we take {ours / gram:.1f}× as long); "
        f"BayesianRidge {peer:.1f} s ({peer / ours:.1f}× ours)"
    )

    for count in (10, 100):
        chunks = (
            (X[i : i + 10_000].copy(), y[i : i + 10_000]) for i in range(0, count * 10_000, 10_000)
        )
        peak = peak_megabytes(
            lambda chunks=chunks: MODEL.fit_factor(analytic.Factor.of_chunks(chunks))
        )
        print(f"{count * 10_000:,} rows in chunks of 10,000: peak {peak:.0f} MB")

    wide = rng.normal(size=(200, 10_000))

    def predict() -> Any:
        posterior = MODEL.fit(wide[:100], y[:100])
        return posterior.log_evidence, posterior.predict(wide[100:]).interval()

    print(
        f"100 × 10,000, with 100 predictions: {cpu_seconds(predict, 3):.2f} s, "
        f"peak {peak_megabytes(predict):.0f} MB (one D × D matrix is 800 MB)"
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
