"""Whole commands beside an earlier commit, each in a fresh process with its report.

python -m benchmarks.suite [example] [suite] [wide] [tall] [--beside COMMIT]

It needs idle cores. Each side has empty compiler caches of its own, so its first run is cold.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.large_files import write_table
from benchmarks.workers import COMMAND

ROOT = Path(__file__).parents[1]
PATIENCE = 600  # seconds


def validate(source, scratch, *arguments, **options):
    caches = Path(scratch, f"caches of {source.name}".replace(" ", "-"))
    setting = {
        "PYTHONPATH": str(source),
        "PYTENSOR_FLAGS": f"base_compiledir={caches}",
        "NUMBA_CACHE_DIR": str(caches),
    }
    command = [*COMMAND, "validate", *map(str, arguments)]
    return subprocess.run(
        command, cwd=scratch, env=os.environ | setting, capture_output=True, text=True, **options
    )


def seconds(source, scratch, arguments, patience):
    start = time.perf_counter()
    try:
        status = validate(source, scratch, *arguments, timeout=patience).returncode
    except subprocess.TimeoutExpired:
        return f"over {patience}"
    return f"{time.perf_counter() - start:.1f}" + f" (exit {status})" * bool(status)


def runs(name, earlier, scratch):
    """Labels and arguments."""
    if name == "example":
        for state in ("cold", "warm", "warm again"):
            yield f"The README's example, {state}", ["diabetes", "--formula=y ~ bmi + bp"]
    elif name == "suite":
        names = validate(earlier, scratch, "--list").stdout.splitlines()
        for state in ("cold", "warm"):
            yield f"Its {len(names)} cases of the suite, {state}", [f"--only={n}" for n in names]
    else:
        for rows, inputs in {"wide": [(1000, 200), (1000, 400)], "tall": [(10**5, 5)]}[name]:
            write_table(table := Path(scratch, "table.csv"), rows, inputs)
            yield f"{rows:,} rows × {inputs} inputs", [table, "--formula=y ~ ."]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["example", "suite", "wide", "tall"])
    parser.add_argument("--beside", default="135e82b")
    parser.add_argument("--patience", type=int, default=PATIENCE, help="seconds for one run")
    given = parser.parse_args()
    with TemporaryDirectory() as checkout:
        archive = subprocess.check_output(["git", "archive", given.beside], cwd=ROOT)
        subprocess.run(["tar", "x"], input=archive, cwd=checkout, check=True)
        subprocess.run([sys.executable, "-m", "compileall", "-q", checkout], check=True)
        print(f"| Seconds | Now | {given.beside} |\n|---|---|---|")
        for name in given.names:
            with TemporaryDirectory() as scratch:
                for label, arguments in runs(name, Path(checkout), scratch):
                    sides = (ROOT, Path(checkout))
                    now, then = (seconds(s, scratch, arguments, given.patience) for s in sides)
                    print(f"| {label} | {now} | {then} |", flush=True)


if __name__ == "__main__":
    main()
