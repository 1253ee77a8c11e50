"""The one seam through which work runs: in this process, on local processes, or on Dask.

A task and its result travel by pickle, so workers need no shared disk. Every task runs on one
BLAS thread, so its numbers do not depend on where it runs.
"""

import logging
import os
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from dataclasses import dataclass
from threading import Lock
from typing import Any, Self, TypeVar

from threadpoolctl import threadpool_limits

from validation.core.errors import InputError, exhausted, require_integer
from validation.core.process import collect_seldom, skip_notices

log = logging.getLogger(__name__)

T = TypeVar("T")
R = TypeVar("R")

_POLL_SECONDS = 0.2
_IDLE_SECONDS = 120  # after which a worker leaves, as it must if its parent was killed
# loky would take a worker's compiled models for a leak, and restart it.
_ENVIRONMENT = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}


@dataclass(frozen=True)
class Crash:
    """What a task gives in place of a result. `bad_input` tells a user's mistake from ours."""

    message: str
    bad_input: bool = False
    traceback: str | None = None

    def error(self) -> Exception:
        if self.bad_input:
            return InputError(self.message)
        return RuntimeError(self.traceback or self.message)


def _guarded(function: Callable[[T], R], item: T) -> R | Crash:
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded before it can be limited)

    try:
        with threadpool_limits(1):
            return function(item)
    except KeyboardInterrupt:
        raise
    except InputError as error:
        return Crash(str(error), bad_input=True)
    except BaseException as error:  # a Rust panic is not an Exception
        if lack := exhausted(error):
            return Crash(lack, bad_input=True)
        summary = f"{type(error).__name__}: {error}".splitlines()[0]
        return Crash(summary, traceback=traceback.format_exc())


class Workers:
    """`jobs` local processes (by default one per core), or the Dask cluster at `scheduler`."""

    def __init__(self, jobs: int | None = None, scheduler: str | None = None) -> None:
        from loky import cpu_count

        self.jobs = cpu_count() if jobs is None else jobs
        require_integer("jobs", self.jobs, 1, 1024)
        self._client = None if scheduler is None else _connect(scheduler)
        self._idle = False
        # One single-process pool per job: a process that dies then takes only its own task.
        self._pools: dict[int, Any] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for slot in list(self._pools):
            self._pools.pop(slot).shutdown(kill_workers=True)
        if self._client is not None:
            self._client.close()

    def map(
        self, function: Callable[[T], R], items: Sequence[T]
    ) -> Iterator[tuple[int, R | Crash]]:
        """Each item's position and result, in the order in which they finish."""
        if self._client is not None:
            return self._on_dask(function, items)
        if min(self.jobs, len(items)) > 1:
            return self._on_processes(function, items)
        return enumerate(_guarded(function, item) for item in items)

    def results(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Every result, in the items' order; the first crash is raised."""
        done = {}
        for index, result in self.map(function, items):
            if isinstance(result, Crash):
                raise result.error()
            done[index] = result
        return [done[index] for index in range(len(items))]

    def _on_processes(self, function: Any, items: Sequence[Any]) -> Iterator[tuple[int, Any]]:
        from loky import ProcessPoolExecutor

        waiting = iter(enumerate(items))
        running: dict[Future, tuple[int, int]] = {}

        def start(slot: int) -> None:
            if task := next(waiting, None):
                if slot not in self._pools:
                    self._pools[slot] = ProcessPoolExecutor(
                        1, timeout=_IDLE_SECONDS, initializer=_detach, env=_ENVIRONMENT
                    )
                running[self._pools[slot].submit(_guarded, function, task[1])] = slot, task[0]

        for slot in range(self.jobs):
            start(slot)
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                slot, index = running.pop(future)
                try:
                    result = future.result()
                except BrokenExecutor:
                    self._pools.pop(slot).shutdown(kill_workers=True)
                    result = Crash("the worker process died; it may have run out of memory")
                start(slot)
                yield index, result

    def _on_dask(self, function: Any, items: Sequence[Any]) -> Iterator[tuple[int, Any]]:
        import cloudpickle
        from distributed import KilledWorker, as_completed

        assert self._client is not None
        # As opaque bytes, so that the scheduler need not import PyMC to look inside.
        tasks = (cloudpickle.dumps((function, item)) for item in items)
        positions = {
            self._client.submit(_run_pickled, t, pure=False): i for i, t in enumerate(tasks)
        }
        finishing = as_completed(positions, loop=self._client.loop)
        while positions:
            if not finishing.has_ready():
                self._remark_if_idle()
                time.sleep(_POLL_SECONDS)
                continue
            future = next(finishing)
            try:
                result = cloudpickle.loads(future.result())
            except KilledWorker:
                result = Crash("every Dask worker that tried this task died")
            yield positions.pop(future), result

    def _remark_if_idle(self) -> None:
        """Waiting is right, since a cluster may start workers only once it has tasks."""
        assert self._client is not None
        idle, was_idle = not self._client.nthreads(), self._idle
        if idle and not was_idle:
            log.warning("the Dask scheduler has no workers: waiting for one, or for Ctrl-C")
        self._idle = idle


def _detach() -> None:
    """Ctrl-C is for the parent, which then stops its workers; and stdout is for its results."""
    import signal

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)
    collect_seldom()
    skip_notices()


_ONE_AT_A_TIME = Lock()


def _run_pickled(task: bytes) -> bytes:
    import cloudpickle

    # Tasks in one process share compiled models, which a Dask worker's threads must not race for.
    with _ONE_AT_A_TIME:
        return cloudpickle.dumps(_guarded(*cloudpickle.loads(task)))


def _connect(scheduler: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: install this package's 'dask' extra") from None
    try:
        return Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {scheduler!r}: {error}") from None
