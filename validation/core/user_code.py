"""An object from a user's Python file, named as FILE.py:NAME."""

import hashlib
import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from validation.core.errors import InputError

_OURS = ("analytic", "pymc_models", "validation")


def load_object(reference: str) -> Any:
    """Run the file and return NAME. It may import its neighbours."""
    path, name = _split(reference)
    # Last on the path, so that a neighbour named validation.py cannot shadow this package.
    sys.path.append(str(path.resolve().parent))
    with users_code(str(path)):
        namespace = runpy.run_path(str(path), run_name="crosscheck_user_file")
    if name not in namespace:
        raise InputError(f"{str(path)!r} defines nothing named {name!r}")
    return namespace[name]


def source_of(reference: str) -> str:
    """A loaded reference, with a hash of its code, so that a resumed run notices an edit."""
    path = _split(reference)[0].resolve()
    code = b"".join(file.read_bytes() for file in [path, *_imported_from(path.parent)])
    return f"{reference} {digest(code)}"


def _imported_from(folder: Path) -> list[Path]:
    files = []
    for name, module in sorted(sys.modules.items()):
        top = name.partition(".")[0]
        file = Path(getattr(module, "__dict__", {}).get("__file__") or "")
        if top not in _OURS and (file == folder / f"{top}.py" or file.is_relative_to(folder / top)):
            files.append(file)
    return files


@contextmanager
def users_code(where: str) -> Iterator[None]:
    """Its errors are bad input, and what it prints stays out of the results."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if where.startswith(frame.filename)]
        place = f"{where}, line {lines[-1]}," if lines else where
        message = (str(error).strip().splitlines() or [""])[0]
        raise InputError(f"{place} raised {type(error).__name__}: {message}") from error


def _split(reference: str) -> tuple[Path, str]:
    file, _, name = reference.rpartition(":")
    if not file or not name.isidentifier():
        raise InputError(f"expected FILE.py:NAME, not {reference!r}")
    if not Path(file).is_file():
        raise InputError(f"no such file: {file!r}")
    return Path(file), name


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
