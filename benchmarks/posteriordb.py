"""The evidence of every Stan program in a copy of posteriordb, each on its smallest data.

    python -m benchmarks.posteriordb FOLDER [NAME ...]

FOLDER is its `posterior_database`. Each program has a process of its own and a limit of CPU time,
which covers sampling too. `--part` picks the programs that were used in development, or the rest.
"""

import argparse
import json
import multiprocessing
import resource
import signal
import time
import zipfile
from collections import Counter
from pathlib import Path

import stanli  # noqa: F401  (once, and not in each process)

import validation
from validation.backends.sampling import Effort
from validation.core.chains import split_r_hat
from validation.fit.base import Fit

EFFORT = Effort(draws=1000, chains=4)  # Stan's own default
HEALTHY_R_HAT = 1.01


def programs_in(folder):
    """Each program's name, with the archive of its data. It is None if the copy lacks it."""
    archives = {path.stem: [] for path in sorted(folder.glob("models/stan/*.stan"))}
    for path in sorted(folder.glob("posteriors/*.json")):
        entry = json.loads(path.read_text())
        archive = folder / "data/data" / f"{entry['data_name']}.json.zip"
        if zipfile.is_zipfile(archive) and entry["model_name"] in archives:
            archives[entry["model_name"]].append(archive)
    return {
        k: min(v, key=lambda each: each.stat().st_size, default=None) for k, v in archives.items()
    }


def model_in(folder, name, archive):
    with zipfile.ZipFile(archive) as opened:
        data = json.loads(opened.read(opened.namelist()[0]))
    return validation.StanModel(folder / "models/stan" / f"{name}.stan", data)


def attempt(folder, name, archive, options, pipe):
    """Reports at each stage, so that a time-out can say where it fell."""
    resource.setrlimit(resource.RLIMIT_CPU, (options.seconds, options.seconds + 1))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        fit = Fit(model_in(folder, name, archive), effort=EFFORT)
        fit.require_roles()
        pipe.send({"stage": "sampling", "dimension": fit.backend.dimension})
        r_hat = float(split_r_hat(fit.scalars[..., fit.scalars.std(axis=(0, 1)) > 1e-12]).max())
        healthy = r_hat < HEALTHY_R_HAT and not fit.trace.diverged
        pipe.send({"stage": "estimating", "healthy": healthy, "sampled": time.process_time()})
        found = fit.estimate_by(max_evaluations=options.max_evaluations)
    except validation.InputError as error:
        pipe.send({"outcome": "refused", "why": str(error)})
    else:
        outcome, why = ("reliable", "") if found.reliable else ("doubted", found.warnings[0])
        pipe.send({"outcome": outcome, "why": why, "log_evidence": found.log_evidence})
        pipe.send({"mcse": found.mcse})
    pipe.send({"seconds": time.process_time()})


def result_of(folder, name, archive, options):
    if archive is None:
        return {"outcome": "without data"}
    context = multiprocessing.get_context("fork")
    (ours, theirs), result = context.Pipe(), {"stage": "reading"}
    process = context.Process(target=attempt, args=(folder, name, archive, options, theirs))
    process.start()
    process.join()
    while ours.poll():
        result |= ours.recv()
    timed_out = process.exitcode in (-signal.SIGXCPU, -signal.SIGKILL)
    return {"outcome": f"timed out {result['stage']}" if timed_out else "crashed"} | result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--part", choices=["development", "rest"])
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--max-evaluations", type=int)
    options, counts = parser.parse_args(), Counter()
    for number, (name, archive) in enumerate(programs_in(options.folder).items()):
        part = "rest" if number % 3 == 2 else "development"
        if options.part in (None, part) and name in (options.names or [name]):
            result = result_of(options.folder, name, archive, options)
            counts[result["outcome"], result.get("healthy")] += 1
            print(json.dumps({"name": name, "part": part} | result), flush=True)
    for (outcome, healthy), count in counts.most_common():
        chains = {None: "", True: ", healthy chains", False: ", unhealthy chains"}[healthy]
        print(f"{count:4d} {outcome}{chains}")


if __name__ == "__main__":
    main()
