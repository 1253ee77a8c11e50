"""The terminal: results on standard output; progress and warnings on standard error."""

import logging
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum

from rich.console import Console

from validation.core.text import printable

_FIRST_WORD, _SILENCE = 3.0, 10.0  # seconds: the most that pass before a line, and between two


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
    """It prints what is logged, and says what is still going on when that has lasted a while."""

    def __init__(self) -> None:
        super().__init__()
        self._started = time.monotonic()
        self._doing, self._due = "loading libraries and data", self._started + _FIRST_WORD

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            complain(f"warning: {record.getMessage()}")
        else:
            self.begin(record.getMessage())
            complain(f"  {self._doing}")

    def begin(self, doing: str) -> None:
        self._doing, self._due = doing, time.monotonic() + _SILENCE

    def remind(self, finished: threading.Event) -> None:
        while not finished.wait(min(self._due - time.monotonic(), _SILENCE)):
            if (now := time.monotonic()) >= self._due:
                self.begin(self._doing)
                complain(f"  still {self._doing} ({now - self._started:.0f} s)")


def _begin(doing: str) -> None:
    """Name a stage, which is mentioned only if it is long."""
    for handler in logging.getLogger("validation").handlers:
        if isinstance(handler, _Stages):
            handler.begin(doing)


@contextmanager
def logging_to_stderr(*, reminding: bool = True) -> Iterator[None]:
    """The library logs its stages at INFO, and its warnings."""
    logger, handler, finished = logging.getLogger("validation"), _Stages(), threading.Event()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    logger.propagate = False
    reminders = threading.Thread(target=handler.remind, args=[finished], daemon=True)
    if not reminding:
        finished.set()
    reminders.start()
    try:
        yield
    finally:
        finished.set()
        reminders.join()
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

    def under_way() -> str:
        left = total - int(bar.tasks[0].completed)
        counted = total > 1 and left > 0
        return f"working, with {left:,} of {total:,} {unit} to go" if counted else "working"

    def advance(text: str) -> None:
        bar.advance(task)
        _begin(under_way())
        if total > 1:
            screen.print(
                f"[{bar.tasks[0].completed:.0f}/{total}] {printable(text)}", soft_wrap=True
            )

    _begin(under_way())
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
