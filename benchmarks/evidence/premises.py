"""What testing the premises adds to a first call, and whether ordinary models stay reliable."""

import argparse
import time
from collections import Counter
from contextlib import ExitStack
from unittest import mock

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.evidence.applied.store import SETS, Case
from validation import estimate_evidence
from validation.backends import evidence
from validation.backends.premises import meaning
from validation.core.process import collect_seldom
from validation.evidence import estimator

TIMED = {
    "tests": [(evidence, "agreement"), (meaning.Meaning, "__init__"), (meaning.Meaning, "applied")],
    "search": [(estimator, "charted")],
}


def timed_call(model, trace):
    """The estimate, and CPU seconds by stage. Compiling counts, in whichever stage needs it."""
    seconds = Counter()

    def timed(stage, function):
        def call(*arguments, **named):
            seconds[stage] -= time.process_time()
            result = function(*arguments, **named)
            seconds[stage] += time.process_time()
            return result

        return call

    with ExitStack() as stack:
        for stage, places in TIMED.items():
            for owner, name in places:
                stack.enter_context(
                    mock.patch.object(owner, name, timed(stage, getattr(owner, name)))
                )
        return timed("call", estimate_evidence)(model, trace), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", choices=SETS, default="fresh")
    total = Counter()
    print(
        "| Model | Divergent | Reliable | Errors off | Call | Tests | Search |\n" + "|---" * 7 + "|"
    )
    for model in SETS[parser.parse_args().models]:
        case = Case(model)
        trace, (truth, slack) = case.trace(0), case.reference()
        found, seconds = timed_call(case.pymc, trace)
        total.update(seconds)
        off = abs(found.log_evidence - truth) / np.hypot(found.mcse, slack)
        times = " | ".join(f"{seconds[stage]:.1f}" for stage in ("call", *TIMED))
        print(
            f"| {model.name} | {trace.divergences} | {found.reliable} | {off:.1f} | {times} |",
            flush=True,
        )
    print(", ".join(f"{stage}: {total[stage] / total['call']:.0%}" for stage in TIMED))


if __name__ == "__main__":
    collect_seldom()
    with threadpool_limits(1):
        main()
