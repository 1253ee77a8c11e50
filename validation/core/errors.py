"""The one error that stands for a user's mistake."""

import errno
from numbers import Integral


class InputError(ValueError):
    """Input that cannot be used. The message names the cause, in one line."""


def exhausted(error: BaseException) -> str | None:
    """What ran out, if that is what the error says. It is no fault of the program's."""
    if isinstance(error, MemoryError):
        advice = "use fewer --jobs, --draws or rows"
        return f"out of memory{f' ({error})' if str(error) else ''}; {advice}"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"no room to write {str(error.filename or 'a file')!r}: {error.strerror}"
    return None


def require_integer(name: str, value: object, least: int, most: int) -> None:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}")
