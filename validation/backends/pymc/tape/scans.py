"""A `scan` of a fixed length, written out step by step."""

from collections.abc import Callable
from itertools import islice
from typing import Any

import numpy as np

from validation.backends.pymc.tape.arithmetic import Arithmetic
from validation.backends.pymc.tape.indexing import stacked
from validation.backends.pymc.tape.recording import UntraceableError, Value

_LONGEST = 40_000  # nodes in all steps, past which native code is quicker to make and to run


def unrolled(
    tape: Arithmetic, op: Any, body: Callable[..., list[Any]], inputs: list[Any]
) -> list[Any]:
    """Each recurrence has a buffer of rows, which begins at its earliest tap.

    A step reads the rows at its taps. It writes the row at tap 0, or in a gradient several.
    """
    info, steps, rest = op.info, int(inputs[0].known), iter(inputs[1:])
    if info.as_while or steps * len(op.fgraph.apply_nodes) > _LONGEST:
        raise UntraceableError("the scan is long, or stops on a condition")
    reads = [*info.mit_mot_in_slices, *info.mit_sot_in_slices, *info.sit_sot_in_slices]
    writes = [*info.mit_mot_out_slices, *[(0,)] * (len(reads) - len(info.mit_mot_in_slices))]
    sequences = [_rows(tape, each) for each in islice(rest, info.n_seqs)]
    buffers = [_rows(tape, each) for each in islice(rest, len(reads))]
    carried = list(islice(rest, info.n_untraced_sit_sot))
    lengths, fixed = [int(each.known) for each in islice(rest, info.n_nit_sot)], list(rest)
    recurrences = list(zip(buffers, reads, writes, strict=True))
    if not steps or any(length != steps for length in lengths):
        raise UntraceableError("the scan keeps other than one row for each step")
    mapped: list[list[Value]] = [[] for _ in lengths]
    for t in range(steps):
        past = [rows[t + tap - min(taps)] for rows, taps, _ in recurrences for tap in taps]
        results = iter(body(*(rows[t] for rows in sequences), *past, *carried, *fixed))
        for rows, taps, written in recurrences:
            for tap in written:
                rows[t + tap - min(taps)] = next(results)
        for rows in mapped:
            rows.append(next(results))
        carried = list(results)
    outputs = (stacked(tape, rows[-1].example.dtype.name, rows) for rows in (*buffers, *mapped))
    return [*outputs, *carried]


def _rows(tape: Arithmetic, value: Value) -> list[Value]:
    return [tape.gather(value, np.asarray(row)) for row in tape.addresses(value)]
