"""Whole commands beside an earlier commit, each in a fresh process with its report.

python -m benchmarks.suite [example] [suite] [whole] [wide] [tall] [--beside COMMIT] [--jobs N]

Each side is a copy with its bytecode compiled, as pip leaves it, and has empty compiler caches of
its own, so its first run is cold. CPU time includes the workers'. Wall time needs idle cores.
`suite` runs the earlier commit's cases on both sides, and `whole` all the cases of each.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.large_files import write_table
from benchmarks.workers import COMMAND

ROOT = Path(__file__).parents[1]
PACKAGES = ("analytic", "pymc_models", "validation")


def install(commit, folder):
    """The packages as they were at a commit, or as they are now."""
    folder.mkdir()
    if commit == "now":
        for package in PACKAGES:
            shutil.copytree(ROOT / package, folder / package)
    else:
        archive = subprocess.check_output(["git", "archive", commit, *PACKAGES], cwd=ROOT)
        subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder], check=True)
    return folder


def validate(source, scratch, *arguments):
    caches = Path(scratch, f"caches-{source.name}")
    setting = {
        "PYTHONPATH": str(source),
        "PYTENSOR_FLAGS": f"base_compiledir={caches}",
        "NUMBA_CACHE_DIR": str(caches),
        "MPLCONFIGDIR": str(caches),
    }
    command = [*COMMAND, "validate", *map(str, arguments)]
    piped = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, cwd=scratch, env=os.environ | setting, **piped)


def cpu_seconds():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def seconds(source, scratch, arguments):
    """Of CPU, of the clock, and of the longest wait for a line of output."""
    before, times = cpu_seconds(), [time.perf_counter()]
    with validate(source, scratch, *arguments) as running:
        times += [time.perf_counter() for _ in running.stdout]
    cpu, wall = cpu_seconds() - before, time.perf_counter() - times[0]
    silence = max(later - earlier for earlier, later in pairwise(times))
    status = f" (exit {running.returncode})" if running.returncode else ""
    return f"{cpu:.1f}, {wall:.1f}, {silence:.1f}{status}"


def runs(name, earlier, scratch):
    """Labels and arguments."""
    if name == "example":
        for state in ("cold", "warm", "warm again"):
            yield f"The README's example, {state}", ["diabetes", "--formula=y ~ bmi + bp"]
    elif name == "suite":
        names = validate(earlier, scratch, "--list").communicate()[0].splitlines()
        for state in ("cold", "warm"):
            yield f"Its {len(names)} cases of the suite, {state}", [f"--only={n}" for n in names]
    elif name == "whole":
        for state in ("cold", "warm"):
            yield f"The whole suite, {state}", []
    else:
        for rows, inputs in {"wide": [(1000, 200), (1000, 400)], "tall": [(10**5, 5)]}[name]:
            write_table(table := Path(scratch, "table.csv"), rows, inputs)
            yield f"{rows:,} rows × {inputs} inputs", [table, "--formula=y ~ ."]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["example", "suite", "wide", "tall"])
    parser.add_argument("--beside", default="912932d")
    parser.add_argument("--jobs", type=int, help="by default, one per core")
    parser.add_argument("--side", choices=["now", "earlier"], help="run only this one")
    given = parser.parse_args()
    jobs = [f"--jobs={given.jobs}"] if given.jobs else []
    with TemporaryDirectory() as copies:
        now = install("now", Path(copies, "now"))
        earlier = install(given.beside, Path(copies, "earlier"))
        sides = [side for side in (now, earlier) if given.side in (None, side.name)]
        print("| Seconds: CPU, wall, longest silence", *(side.name for side in sides), sep=" | ")
        print("|---" * (1 + len(sides)))
        for name in given.names:
            with TemporaryDirectory() as scratch:
                for label, arguments in runs(name, earlier, scratch):
                    found = [seconds(side, scratch, [*arguments, *jobs]) for side in sides]
                    print(f"| {label}", *found, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
