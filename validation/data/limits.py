"""How large a table or a formula may be. Past a limit, input is refused before the work is done."""

from validation.core.errors import InputError

MAX_COLUMNS = 20_000  # of a table, and of a design
MAX_CELLS = 10**9  # rows × columns: 8 GB
MAX_LEVELS = 2_000  # of one categorical column
MAX_PRODUCTS = 100_000  # formed while expanding `*`, `:` and `**`, before duplicates are merged
MAX_INTERACTION = 8  # factors in one term
HEADER_WITHIN = 100  # lines from the top, unless the user says where it is
SUMMARY_WITHIN = 10  # rows from the end, in which a mean or a note is looked for
CAPTIONS_WITHIN = 3  # rows under the header, in which questions or units are looked for
MAX_SKIPPED = 1_000  # lines under the header, or under the data
PART_CELLS = 2**20  # read at a time


def part_rows(columns: int) -> int:
    """How many rows of a table are read at a time."""
    return max(PART_CELLS // max(columns, 1), 1)


def check_size(what: str, rows: int, columns: int) -> None:
    """Refuse a matrix of this shape if it is past a limit."""
    if columns > MAX_COLUMNS:
        raise InputError(f"{what} has {columns:,} columns or more; the limit is {MAX_COLUMNS:,}")
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"{what} has {rows:,} rows of {columns:,} columns or more; "
            f"the limit is {MAX_CELLS:,} numbers in all"
        )


def check_levels(what: str, levels: int) -> None:
    """Refuse a categorical column with this many levels if it is past the limit."""
    if levels > MAX_LEVELS:
        raise InputError(f"{what} has {levels:,} categories; the limit is {MAX_LEVELS:,}")
