"""The terminal: results on standard output; progress and warnings on standard error."""

import logging
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum

from rich.console import Console

from validation.core.text import printable


class Exit(IntEnum):
    PASS = 0
    FAIL = 1
    BAD_INPUT = 2
    INCONCLUSIVE = 3
    INTERNAL = 4


def console(*, stderr: bool = False) -> Console:
    """A log has no width, so there nothing is wrapped short."""
    stream = sys.stderr if stderr else sys.stdout
    if hasattr(stream, "reconfigure"):
        stream.reconfigure(errors="backslashreplace")
    width = shutil.get_terminal_size().columns if stream.isatty() else 160
    return Console(file=stream, width=width, markup=False, highlight=False, emoji=False)


def say(text: object) -> None:
    console().print(printable(text), soft_wrap=True)


def complain(text: object) -> None:
    console(stderr=True).print(printable(text), soft_wrap=True)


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
            screen.print(
                f"[{bar.tasks[0].completed:.0f}/{total}] {printable(text)}", soft_wrap=True
            )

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
