"""How often `validate` fails a correct shipped twin of each family, or cannot decide.

python -m benchmarks.families.false_alarms [DATA_SETS [FIRST_SEED]]

Each run has fresh data, so the reference's own error is drawn anew too.
"""

import sys

import numpy as np

from benchmarks.false_alarms import HEADING, judged, row
from benchmarks.families.faults import CATALOGUE
from validation.checks.validate.trial import Harness
from validation.fit.exact import matched
from validation.fit.settings import Settings


def main(count: int = 10, first_seed: int = 100) -> None:
    print(HEADING)
    every = []
    for study in CATALOGUE:
        runs = []
        for seed in range(first_seed, first_seed + count):
            model, design = matched(*study(np.random.default_rng([2, seed])))
            runs.append(judged(study.__name__, Harness(model, design, Settings(seed=seed))))
        print(row(f"{study.__name__}: {type(model).__name__}", runs), flush=True)
        every += runs
    print(row("All", every))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
