"""Time of the built-in suite, cold and warm, and of `validate` on many rows.

python -m benchmarks.suite [--rows N]

Each run is the command in a fresh process, report included. It needs idle cores.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.large_files import measure, write_table
from benchmarks.workers import COMMAND

TABLE = """
import sys
from validation.cli import main
sys.exit(main(["validate", sys.argv[1], "--formula", "y ~ ."]))
"""


def suite_seconds(scratch: str) -> float:
    """The compilers keep their caches in `scratch`, so the first run there is cold."""
    caches = {"PYTENSOR_FLAGS": f"base_compiledir={scratch}", "NUMBA_CACHE_DIR": scratch}
    start = time.perf_counter()
    subprocess.run(
        [*COMMAND, "validate"], cwd=scratch, env=os.environ | caches, stdout=sys.stderr, check=True
    )
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10**5, help="of the largest table")
    most = parser.parse_args().rows
    with TemporaryDirectory() as scratch:
        for state in ("cold", "warm"):
            print(f"the suite, {state}: {suite_seconds(scratch):.0f} s", flush=True)
        for rows in (most // 100, most // 10, most):
            write_table(path := Path(scratch, "table.csv"), rows, 5)
            print(f"{rows:,} rows × 5 inputs: CPU {measure(TABLE, path)}", flush=True)


if __name__ == "__main__":
    main()
