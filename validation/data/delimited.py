"""Find the table in a delimited file: its separator, its header, and where its rows end."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from glob import escape
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from validation.core.errors import InputError
from validation.core.text import tidy
from validation.data.cells import parse_number
from validation.data.limits import HEADER_WITHIN, SUMMARY_WITHIN, check_size
from validation.data.options import ReadOptions
from validation.data.table import Database, Table

_SEPARATORS = ",\t;| "
_BLOCK = 2**16  # characters, which stay in the processor's cache
_SPACES = re.compile(r'("[^"]*")|[ \t]+')


def read_delimited(
    db: Database, lines: TextIO, name: str, wanted: Collection[str], options: ReadOptions, to: Path
) -> Table:
    """The data rows are copied `to` a plain UTF-8 file, with nothing around or between them."""
    skipped = sum(1 for _ in islice(lines, options.skip_rows or 0))
    head = [line.lstrip("\ufeff") for line in islice(lines, HEADER_WITHIN)]
    separator, header, above, row_names = _find_header(head, wanted, options)
    check_size("it", 0, len(header))
    notes = [f"Took line {skipped + above} of {name} as its header."] if skipped + above > 1 else []
    if row_names:
        notes.append(f"The header of {name} is one name short: took the first column as row names.")
    below = iter(head[above:])
    # Captions are counted as records, since a survey's question may span lines.
    ends = (end for cells, end in _records(chain(below, lines), separator) if any(cells))
    above += max(islice(ends, options.skip_after_header or 0), default=0)
    # Blocks of whole lines, which the usual file passes through at the speed of C.
    blocks: Iterable[str] = chain(below, iter(lambda: lines.read(_BLOCK) + lines.readline(), ""))
    if separator == " ":
        stripped = (line.strip() + "\n" for block in blocks for line in io.StringIO(block))
        blocks = (_SPACES.sub(lambda m: m[1] or " ", line) for line in stripped)
    rows, blanks, last = _copy_rows(blocks, separator, options.skip_footer or 0, to)
    labels = [cells[0] for line in last for cells, _ in _records([line], separator) if cells]
    # Nothing is left to DuckDB's guessing, which skips the rows above a ragged one.
    dialect: dict = {"sep": separator, "quotechar": '"', "escapechar": '"', "header": False}
    types = {f"c{j}": "VARCHAR" for j in range(len(header))}
    cells = db.read_csv(escape(str(to)), auto_detect=False, columns=types, **dialect)
    first_line = skipped + above + 1
    return Table(name, header, cells, rows, options, first_line, separator, blanks, labels, notes)


def _find_header(
    head: Sequence[str], wanted: Collection[str], options: ReadOptions
) -> tuple[str, tuple[str, ...], int, bool]:
    """The separator, the names, the lines up to the header's end, and if rows have names.

    The formulas say what the header must hold, which tells it from a title and tells the
    separator from a decimal comma far more surely than the look of the lines can.
    """
    candidates = []
    for separator in options.separator or _SEPARATORS:
        rows = [row for row in _records(head, separator) if any(row[0])]
        for i, (written, end) in enumerate(rows if options.skip_rows is None else rows[:1]):
            below = [cells for cells, _ in rows[i + 1 : i + 11]]
            quoted = bool(below) and head[rows[i + 1][1] - 1].startswith('"')
            readings = [(written, False)]
            if written[0].startswith("#"):  # NumPy's savetxt
                rest = written[0][1:].strip()
                readings.append(((rest, *written[1:]) if rest else written[1:], False))
            if _has_row_names(written, below, separator, quoted):  # R's write.table
                readings.append((("", *written), True))
            for names, row_names in readings:
                regular = 2 * sum(len(cells) == len(names) for cells in below) > len(below)
                found = len(set(names).intersection(wanted))
                filled = sum(map(bool, names))
                split = filled > 1 and separator != " "
                rank = (found > 0, regular, found, split, filled, -end)
                candidates.append((rank, (separator, names, end, row_names)))
    if not candidates:
        raise InputError("it is empty" + (" below the skipped rows" if options.skip_rows else ""))
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _has_row_names(
    names: Sequence[str], below: Sequence[Sequence[str]], separator: str, quoted: bool
) -> bool:
    """Whether each row's extra cell is its name, not a trailing separator or a decimal comma."""
    if any(len(cells) != len(names) + 1 for cells in below) or not any(c[-1] for c in below):
        return False
    first = [cells[0] for cells in below]
    counting = first == [str(i + 1) for i in range(len(first))] and separator != ","
    worded = all(parse_number(cell, mark) is None for cell in first for mark in ".,")
    return len(set(first)) == len(first) and (quoted or counting or worded)


def _records(head: Iterable[str], separator: str) -> Iterator[tuple[tuple[str, ...], int]]:
    """Each record's cells and its last line. A quoted cell may span lines, as wrapped names do."""
    lines = map(str.strip, head) if separator == " " else head
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            yield tuple(map(tidy, cells)), reader.line_num
    except csv.Error:  # one enormous field: this is not the separator
        return


def _copy_rows(
    blocks: Iterable[str], separator: str, footer: int, path: Path
) -> tuple[int, list[int], list[str]]:
    """Write all but blank lines and the footer. Return the count, `Table.blanks`, the last few."""
    padding = separator + ' \t"'
    blank, rows = re.compile(f"\n[{re.escape(padding)}]*\n"), 0
    blanks: list[int] = []
    held: list[str] = []  # lines that may yet prove to be the footer or the last rows
    with path.open("w", encoding="utf-8", newline="") as out:
        for block in blocks:
            block = block.removesuffix("\n")
            if blank.search(f"\n{block}\n"):
                for line in block.split("\n"):
                    if line.strip(padding) or line.count('"') % 2:  # a lone quote closes a cell
                        held.append(line)
                        rows += 1
                    else:
                        blanks.append(rows)
            else:
                held += block.rsplit("\n", footer + SUMMARY_WITHIN)
                rows += block.count("\n") + 1
            ready, held = held[: -footer - SUMMARY_WITHIN], held[-footer - SUMMARY_WITHIN :]
            out.write("\n".join([*ready, ""]))
        held = held[: max(len(held) - footer, 0)]
        out.write("\n".join([*held, ""]))
    return max(rows - footer, 0), blanks, held
