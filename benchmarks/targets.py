"""The time of a `Target`'s gradient at one point, beside the batched route that the evidence uses.

python -m benchmarks.targets [PART OF A NAME ...]
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from validation import Target
from validation.backends.pymc.density import ModelDensity


def microseconds(function: Callable[[Any], Any], points: np.ndarray) -> float:
    function(points[0])
    start = time.process_time()
    for point in points:
        function(point)
    return 1e6 * (time.process_time() - start) / len(points)


def main(patterns: list[str]) -> None:
    print(f"{'target':36}{'dimension':>10}{'compile, s':>12}{'µs':>7}{'batched':>9}{'gap':>8}")
    for name in Target.names():
        if patterns and not any(pattern in name for pattern in patterns):
            continue
        target = Target(name)
        batched = ModelDensity(target._twin.model)
        points = target.initial_point + np.random.default_rng(0).normal(
            0, 0.1, (3000, target.dimension)
        )
        start = time.process_time()
        ours = np.column_stack(target.value_and_gradient(points[:20]))
        compiling = time.process_time() - start
        theirs = np.column_stack([batched.log_density(points[:20]), batched.gradient(points[:20])])
        gap = (np.abs(ours - theirs) / np.abs(theirs).max(axis=0)).max()
        times = (
            microseconds(target.gradient, points),
            microseconds(batched.gradient, points[:50, None]),
        )
        row = f"{target.dimension:10}{compiling:12.1f}{times[0]:7.1f}{times[1]:9.0f}{gap:8.0e}"
        print(f"{name:36}{row}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
