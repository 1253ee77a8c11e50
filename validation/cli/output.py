"""The terminal: results on standard output; progress and warnings on standard error."""

import logging
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_COLOURS = {"pass": "green", "fail": "bold red", "inconclusive": "yellow", "skipped": "dim"}


class Exit(IntEnum):
    PASS = 0
    FAIL = 1
    BAD_INPUT = 2
    INCONCLUSIVE = 3
    INTERNAL = 4


def plain(text: object) -> str:
    """Text that cannot move the cursor or change a colour, whoever wrote it."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def console(*, stderr: bool = False) -> Console:
    """A log has no width, so there nothing is wrapped short."""
    stream = sys.stderr if stderr else sys.stdout
    if hasattr(stream, "reconfigure"):
        stream.reconfigure(errors="backslashreplace")
    width = shutil.get_terminal_size().columns if stream.isatty() else 160
    return Console(file=stream, width=width, markup=False, highlight=False, emoji=False)


def say(text: object = "", style: str = "") -> None:
    console().print(Text(plain(text), style), soft_wrap=True)


def complain(text: object) -> None:
    console(stderr=True).print(plain(text), soft_wrap=True)


def show_table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], *, numeric: Sequence[int] = ()
) -> None:
    """The columns at the `numeric` positions are aligned right. Verdicts are coloured."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for position, heading in enumerate(headings):
        justify: Any = "right" if position in numeric else "left"
        table.add_column(Text(plain(heading)), justify=justify, overflow="fold")
    for row in rows:
        table.add_row(*(Text(plain(cell), _COLOURS.get(str(cell), "")) for cell in row))
    screen = console()
    with screen.capture() as captured:
        screen.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def show_checks(checks: Iterable[Any]) -> None:
    show_table(
        ("check", "verdict", "detail"), [(c["name"], c["verdict"], c["detail"]) for c in checks]
    )
    say()


def show_verdict(verdict: str, text: str) -> None:
    line = Text.assemble((verdict.upper(), _COLOURS[verdict]), ". ", plain(text))
    console().print(line, soft_wrap=True)


class _Stages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else "  "
        complain(prefix + record.getMessage())


@contextmanager
def logging_to_stderr() -> Iterator[None]:
    """The library logs its stages at INFO, and its warnings."""
    logger, handler = logging.getLogger("validation"), _Stages()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)
        logger.propagate = True


@contextmanager
def progress(total: int, unit: str = "cases") -> Iterator[Callable[[str], None]]:
    """Yields a function to call as each piece finishes: a bar in a terminal, lines in a log."""
    from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

    screen, logger = console(stderr=True), logging.getLogger("validation")
    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeElapsedColumn())
    hidden = total < 2 or not screen.is_terminal
    bar, level = Progress(*columns, console=screen, transient=True, disable=hidden), logger.level
    task = bar.add_task(unit, total=total)

    def advance(text: str) -> None:
        bar.advance(task)
        if total > 1:
            screen.print(f"[{bar.tasks[0].completed:.0f}/{total}] {plain(text)}", soft_wrap=True)

    if total > 1:  # the stages of many cases would only be noise
        logger.setLevel(logging.WARNING)
    try:
        if not hidden:
            bar.start()
        yield advance
    except (KeyboardInterrupt, OSError):
        if total:
            complain("stopped: what had finished is kept, and --resume does the rest")
        raise
    finally:
        if not hidden:
            bar.stop()
        logger.setLevel(level)
