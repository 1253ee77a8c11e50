"""Wall time of a long calibration on one worker and on two: ``python -m benchmarks.workers``.

Each run is the command in a fresh process, so its imports and every worker's compilation count.
It needs two idle cores. With ``--dask``, the workers are those of a Dask cluster on loopback.
"""

import argparse
import json
import subprocess
import sys
import time
from contextlib import ExitStack
from tempfile import TemporaryDirectory

CASE = (
    *("linnerud", "--formula", "Waist ~ scale(Chins) + scale(Jumps)"),
    *("--model", "NormalInverseGamma(precision=1, noise_shape=2, noise_scale=1)"),
)
COMMAND = (sys.executable, "-c", "from validation.cli import main; raise SystemExit(main())")


def run(simulations, workers, dask):
    """Seconds, and the case as it stands in results.json."""
    with ExitStack() as stack:
        where = ["--jobs", str(workers)]
        if dask:
            from distributed import LocalCluster

            cluster = LocalCluster(
                n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
            )
            where = ["--scheduler", stack.enter_context(cluster).scheduler_address]
        output = ["--out", stack.enter_context(TemporaryDirectory()), "--json", "--no-report"]
        command = [*COMMAND, "calibrate", *CASE, "--simulations", str(simulations), *where, *output]
        start = time.perf_counter()
        done = subprocess.run(command, capture_output=True, text=True)
        seconds = time.perf_counter() - start
    if not done.stdout:
        raise SystemExit(done.stderr)
    return seconds, json.loads(done.stdout)["cases"][0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=4000)
    parser.add_argument("--dask", action="store_true")
    arguments = parser.parse_args()
    run(1, 1, dask=False)  # fills the compiler's disk cache
    (one, case), (two, again) = (run(arguments.simulations, n, arguments.dask) for n in (1, 2))
    print(f"{arguments.simulations:,} simulations: {case['verdict']}")
    print(f"one worker {one:.1f} s, two workers {two:.1f} s: {one / two:.2f}× faster")
    print("the results are identical" if case == again else "THE RESULTS DIFFER")
    raise SystemExit(case != again)


if __name__ == "__main__":
    main()
