"""Time and peak memory of `crosscheck fit` on large files, beside pandas and scikit-learn.

Run as ``python -m benchmarks.large_files``. Each measurement is a fresh process, imports included.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

OURS = """
import sys
from validation.cli import main
sys.argv[1:] = ["fit", sys.argv[1], "--formula", "y ~ .", "--no-report"]
sys.exit(main())
"""
PEER = """
import sys, pandas, sklearn.linear_model
table = pandas.read_csv(sys.argv[1])
sklearn.linear_model.BayesianRidge().fit(table.drop(columns="y"), table.y)
"""


def write_table(path: Path, rows: int, inputs: int) -> None:
    """Uniform numbers of six decimals, as CSV or Parquet by the path's suffix."""
    names = ["y", *(f"x{j}" for j in range(inputs))]
    columns = ", ".join(f"round(random(), 6) AS {name}" for name in names)
    with duckdb.connect() as database:
        database.execute("SET enable_progress_bar = false")
        database.execute("SET disabled_optimizers = 'common_subexpressions'")
        database.execute(f"COPY (SELECT {columns} FROM range({rows})) TO '{path}'")


def measure(script: str, path: Path) -> str:
    """Elapsed seconds, CPU seconds and peak resident memory."""
    quiet = subprocess.DEVNULL
    command = [sys.executable, "-c", script, path.name]
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=path.parent, stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"the run on {path.name} failed")
    unit = 1 if sys.platform == "darwin" else 1024
    times = f"{time.perf_counter() - start:.1f} s ({usage.ru_utime + usage.ru_stime:.1f} CPU)"
    return f"{times}, {usage.ru_maxrss * unit / 1e6:,.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10**7, help="of the third file")
    most = parser.parse_args().rows
    shapes = [(most // 100, 5, "csv"), (most // 10, 5, "csv"), (most, 5, "csv")]
    shapes += [(3 * most, 5, "csv")]
    shapes += [(most, 5, "parquet"), (100, 2_000, "csv")]
    print("| Rows × inputs | File | `crosscheck fit` | pandas and `BayesianRidge` |")
    print("|---|---|---|---|")
    for rows, inputs, kind in shapes:
        with TemporaryDirectory() as scratch:
            path = Path(scratch, f"table.{kind}")
            write_table(path, rows, inputs)
            ours, peer = measure(OURS, path), measure(PEER, path) if kind == "csv" else ""
            size = f"{kind}, {path.stat().st_size / 1e6:,.0f} MB"
            print(f"| {rows:,} × {inputs:,} | {size} | {ours} | {peer} |", flush=True)


if __name__ == "__main__":
    main()
