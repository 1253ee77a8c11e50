from validation.backends.base import Arguments, Backend
from validation.core.arrays import Array


def arguments_of(backend: Backend, name: str, point: Array) -> Arguments | None:
    return backend.arguments(name, point)
