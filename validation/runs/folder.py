"""The run folder: results.json, a NetCDF file of draws per case, and index.html.

Every file is written under a temporary name and then renamed, so it is whole or absent. Until a
run is complete, each finished case waits in a checkpoint file of its own.
"""

from __future__ import annotations

import hashlib
import json
import math
import platform
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from filelock import FileLock, Timeout

from validation.core.errors import InputError
from validation.core.files import replacing, write_whole
from validation.core.verdict import overall
from validation.runs.migration import migrated
from validation.runs.schema import FORMAT_VERSION, Document, Entry

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

RESULTS, REPORT = "results.json", "index.html"
_CHECKPOINT = ".case.json"
_REPLACED = ".replaced-run"  # an overwritten run waits here until its successor is complete
_SEAL = "sha256"  # in a checkpoint: of the rest of it, and of its draws
_LOCK = ".lock"
_PACKAGES = ("bayes-crosscheck", "pymc", "pytensor", "nutpie", "arviz-stats", "numpy", "scipy")


@dataclass(frozen=True, eq=False)
class Record:
    """A finished case: its entry in results.json, which has at least a name, and its draws."""

    entry: Entry
    trace: xr.DataTree | None = None


@dataclass(frozen=True, eq=False)
class Finished:
    """What a command made: its cases, any further top-level keys, and tables by file name."""

    cases: Sequence[Record | Entry]
    summary: Mapping[str, object] = field(default_factory=dict)
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)

    def record(self, command: str) -> Document[Any]:
        """The run as results.json would give it back, less how and where it was made."""
        blank: Entry = {"verdict": None, "cause": None, "coefficients": None, "checks": []}
        blank["log_evidence"] = {"reference": None, "estimate": None}
        cases = [blank | (case.entry if isinstance(case, Record) else case) for case in self.cases]
        verdict = overall([case["verdict"] for case in cases])
        found = {"command": command, "verdict": verdict, "complete": True, "cases": cases}
        return json.loads(to_json({**self.summary, **found}))


class RunFolder:
    """As a context manager, it takes back what it created if the run stops with nothing to keep."""

    def __init__(self, path: Path, document: Document[Any], *, made: bool = False) -> None:
        self.path, self.document, self._made = path, document, made

    @classmethod
    def create(
        cls,
        out: Path | None,
        command: str,
        *,
        seed: int | None = None,
        command_line: str | None = None,
        overwrite: bool = False,
    ) -> Self:
        """Claim `out`, or else a new folder under reports/."""
        path = _new_folder(command) if out is None else Path(out)
        if path.exists() and not path.is_dir():
            raise InputError(f"{str(path)!r} is a file, not a folder")
        if overwrite and (path / RESULTS).exists():
            cls.open(path, unfinished=True)._set_aside()
        made = out is None or not path.exists()
        path.mkdir(parents=True, exist_ok=True)
        taken = f"{str(path)!r} already holds {{}}: choose another --out"
        if (path / REPORT).exists() and not (path / RESULTS).exists():
            raise InputError(taken.format(f"an {REPORT} that is not a run's"))
        try:
            (path / RESULTS).touch(exist_ok=False)  # atomic, so two runs cannot both claim it
        except FileExistsError:
            raise InputError(taken.format("a run") + ", or add --resume or --overwrite") from None
        document: Document[Entry] = {
            "format_version": FORMAT_VERSION,
            "command": command,
            "verdict": None,
            "complete": False,
            "seed": seed,
            "command_line": command_line,
            "versions": versions(),
            "files": [],
            "cases": [],
        }
        folder = cls(path, document, made=made)
        with folder:
            folder._save()
        return folder

    @classmethod
    def open(cls, path: Path, *, unfinished: bool = False) -> Self:
        """A stored run, given its folder or its results.json."""
        path = Path(path).parent if Path(path).name == RESULTS else Path(path)
        if not (path / RESULTS).is_file():
            raise InputError(f"{str(path)!r} is not a run folder: it has no {RESULTS}")
        document = _read_json(path / RESULTS)
        stored = document.get("format_version")
        if isinstance(stored, int) and stored > FORMAT_VERSION:
            raise InputError(
                f"{str(path)!r} is in format {stored}, and this release reads up to "
                f"{FORMAT_VERSION}: upgrade bayes-crosscheck"
            )
        try:
            named = all(isinstance(case["name"], str) for case in document["cases"])
            sound = stored == FORMAT_VERSION and named and isinstance(document["command"], str)
            document = migrated(document)
        except (KeyError, TypeError, AttributeError):
            sound = False
        if not sound:
            raise InputError(f"{str(path / RESULTS)!r} is damaged, or is not a run's results")
        if not unfinished and not document.get("complete"):
            message = f"the run in {str(path)!r} is unfinished: repeat it with --resume"
            if (path / _REPLACED / RESULTS).exists():
                message += f"; the run that it overwrites is still in {str(path / _REPLACED)!r}"
            raise InputError(message)
        return cls(path, document)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        stopped = kind is not None and not self.document["complete"]
        if stopped and not (self.document["cases"] or self._checkpoints()):
            self._remove()
            for path in sorted((self.path / _REPLACED).glob("*"), key=lambda p: p.name == RESULTS):
                path.rename(self.path / path.name)
            self._forget_replaced()
            if self._made:
                with suppress(OSError):
                    self.path.rmdir()

    def finished_cases(self) -> dict[str, Entry]:
        """What an earlier attempt completed, by name, leaving out any that is damaged."""
        found = {}
        for source in (*self.document["cases"], *self._checkpoints()):
            try:
                entry: Any = _read_json(source) if isinstance(source, Path) else dict(source)
                seal = entry.pop(_SEAL, None)
                if seal is None and entry.get("trace"):
                    self.trace(entry)
                if seal in (None, seal and self._seal(entry)):
                    found[entry["name"]] = entry
            except (InputError, OSError, KeyError, TypeError):
                continue
        return found

    def _seal(self, entry: Entry) -> str:
        digest = hashlib.sha256(to_json(entry).encode())
        if entry["trace"]:
            digest.update(self._inside(entry["trace"]).read_bytes())
        return digest.hexdigest()

    def store(self, record: Record) -> Entry:
        """Checkpoint one case, and return its entry."""
        stem = file_stem(record.entry["name"])
        entry: Entry = {**record.entry, "trace": None}
        if record.trace is not None:
            entry["trace"] = f"{stem}.nc"
            # In memory first: HDF5 does not recover from a disk that fills as it writes.
            write_whole(self.path / f"{stem}.nc", record.trace.to_netcdf(engine="h5netcdf"))
        write_whole(
            self.path / f"{stem}{_CHECKPOINT}",
            to_json({**entry, _SEAL: self._seal(entry)}).encode(),
        )
        return entry

    def _store_table(self, name: str, table: pd.DataFrame) -> None:
        if name not in self.document["files"]:
            if (self.path / name).exists():
                raise InputError(f"{str(self.path / name)!r} already exists: choose another --out")
            self.document["files"].append(name)
            self._save()
        with replacing(self.path / name) as temporary:
            table.to_csv(temporary, index=False)

    def finish(self, run: Finished) -> Document[Any]:
        """Write the tables, the draws and results.json. The verdict is the worst case's."""
        for name, table in run.tables.items():
            self._store_table(name, table)
        cases = [self.store(case) if isinstance(case, Record) else case for case in run.cases]
        whole = {**self.document, **replace(run, cases=cases).record(self.document["command"])}
        write_whole(self.path / RESULTS, to_json(whole).encode())
        self.document = self.open(self.path).document
        for checkpoint in self._checkpoints():
            checkpoint.unlink()
        self._forget_replaced()
        return self.document

    def stored_text(self) -> str:
        return (self.path / RESULTS).read_text(encoding="utf-8")

    def write_report(self, html: str) -> Path:
        write_whole(self.path / REPORT, html.encode())
        return self.path / REPORT

    def trace(self, entry: Entry) -> xr.DataTree:
        """A sampled case's stored draws."""
        import xarray as xr

        path = self._inside(entry["trace"] or "")
        try:
            return xr.load_datatree(path, engine="h5netcdf")
        except (OSError, ValueError, KeyError, RuntimeError):
            raise InputError(f"the draws in {str(path)!r} are missing or damaged") from None

    def _inside(self, name: str) -> Path:
        """A stored name never leads out of the folder."""
        return self.path / Path(name).name

    def _checkpoints(self) -> list[Path]:
        return sorted(self.path.glob(f"*{_CHECKPOINT}"))

    def _save(self) -> None:
        write_whole(self.path / RESULTS, to_json(self.document).encode())

    def _set_aside(self) -> None:
        """A run that already waits there gives way only to a complete one.

        results.json moves last, so a move that was cut short is carried on.
        """
        aside = self.path / _REPLACED
        if (aside / RESULTS).exists():
            if not self.document.get("complete"):
                self._remove()
                return
            self._forget_replaced()
        aside.mkdir(exist_ok=True)
        for path in self._own_files():
            path.replace(aside / path.name)

    def _remove(self) -> None:
        for path in self._own_files():
            path.unlink()

    def _forget_replaced(self) -> None:
        if (self.path / _REPLACED).exists():
            shutil.rmtree(self.path / _REPLACED)

    def _own_files(self) -> list[Path]:
        """Only what the run lists as its own."""
        traces = [entry["trace"] for entry in self.document["cases"] if entry.get("trace")]
        traces += [path.name.removesuffix(_CHECKPOINT) + ".nc" for path in self._checkpoints()]
        own = [*map(self._inside, [*traces, *self.document.get("files", []), REPORT])]
        files = dict.fromkeys([*own, *self._checkpoints(), self.path / RESULTS])
        return [path for path in files if path.is_file()]


@contextmanager
def sole_use(path: Path | None) -> Iterator[None]:
    """Keep other processes out of a folder. The system frees the lock if this one is killed."""
    if path is None or path.is_file():
        yield
        return
    made, lock = not path.exists(), FileLock(path / _LOCK, timeout=0)
    path.mkdir(parents=True, exist_ok=True)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"another process is at work in {str(path)!r}") from None
    try:
        yield
    finally:
        with suppress(OSError):
            (path / _LOCK).unlink()
        lock.release()
        if made:
            with suppress(OSError):
                path.rmdir()


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


def file_stem(name: str) -> str:
    """Safe on every file system, and different for different names."""
    words = "-".join(re.findall(r"[a-z0-9]+", name.lower()))[:60].rstrip("-") or "case"
    return f"{words}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def to_json(document: Any) -> str:
    """Strict JSON: arrays become lists, and a number that is not finite becomes null."""

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            value = value.tolist()
        if isinstance(value, Mapping):
            return {str(key): plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    return json.dumps(plain(document), indent=1, allow_nan=False) + "\n"


def _new_folder(command: str) -> Path:
    stem = f"{command}-{datetime.now():%Y%m%d-%H%M%S}"
    for attempt in count(1):
        path = Path("reports", stem if attempt == 1 else f"{stem}-{attempt}")
        with suppress(FileExistsError):
            path.mkdir(parents=True)
            break
    return path


def _read_json(path: Path) -> Any:
    with suppress(ValueError):
        if isinstance(document := json.loads(path.read_bytes()), dict):
            return document
    raise InputError(f"{str(path)!r} is damaged: it does not hold a JSON object")
