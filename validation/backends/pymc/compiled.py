"""Compile once: one model of each kind stays alive, and takes on the others' data."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle
import numpy as np
import pymc as pm

from validation.backends.pymc import shelf
from validation.backends.pymc.batching import without_compiler

T = TypeVar("T")

_TEMPLATES: dict[Hashable, tuple[pm.Model, dict[str, Any], set[str]]] = {}
_KEPT = 32


class Compiled:
    """Whatever has been compiled for this model, or for another of its `kind`.

    Models of one kind must differ only in their `pm.Data` and their shapes. A model whose kind is
    None shares nothing. A kind that is a string is ours, and can be kept for later processes.
    """

    def __init__(self, model: pm.Model, kind: Hashable = None) -> None:
        self._model = model
        with without_compiler():
            start = model.initial_point(random_seed=0)
        self.start = [np.ravel(start[model.rvs_to_values[rv].name]) for rv in model.free_RVs]
        self._template = model
        self._parts: dict[str, Any] = {}
        self._shelved: set[str] = set()
        self._file: Path | None = None
        if kind is not None:
            key = (kind, tuple((name, v.shape) for name, v in start.items()), tuple(self.data))
            self._file = shelf.file_for(key) if isinstance(kind, str) else None
            kept = _TEMPLATES.pop(key, None) or (self._file and shelf.load(self._file))
            kept = kept or (_unlabelled(model), {}, set())
            self._template, self._parts, self._shelved = _TEMPLATES[key] = kept
            if len(_TEMPLATES) > _KEPT:
                del _TEMPLATES[next(iter(_TEMPLATES))]

    @property
    def data(self) -> dict[str, np.ndarray]:
        """The model's present `pm.Data`, and the lengths of its dimensions."""
        return {name: v.get_value(borrow=True) for name, v in _shared(self._model).items()}

    def get(self, name: str, build: Callable[[pm.Model], T]) -> T:
        """The part called `name`, built from the template if need be, and set to this model's data.

        It follows that data only until `get` is called for another model of the kind.
        """
        self._lend_data()
        if name not in self._parts:
            self._parts[name] = build(self._template)
        return self._parts[name]

    def keep(self) -> None:
        """Write any new parts to disk, without the user's data."""
        if self._file and not self._shelved.issuperset(self._parts):
            self._shelved.update(self._parts)
            with self.without_data():
                shelf.store(self._file, (self._template, self._parts, self._shelved))

    @contextmanager
    def without_data(self) -> Iterator[None]:
        """A template that is bound for the disk holds ones meanwhile, and zeros for indices."""
        if self._file:
            for variable in self._template.data_vars:
                value = variable.get_value(borrow=True)
                variable.set_value(np.full_like(value, value.dtype.kind == "f"))
            self._lend_start(np.zeros(sum(map(len, self.start))))
        try:
            yield
        finally:
            self._lend_data()

    def _lend_data(self) -> None:
        if self._template is not self._model:
            data = self.data
            for key, variable in _shared(self._template).items():
                variable.set_value(data[key], borrow=True)
            self._lend_start(np.concatenate(self.start))

    def _lend_start(self, point: np.ndarray) -> None:
        """A density's initial point is computed from the data, so it changes hands with them."""
        for part in self._parts.values():
            if hasattr(part, "initial_point"):
                part.initial_point = point


def _unlabelled(model: pm.Model) -> pm.Model:
    """A copy whose coordinates are numbered, since it will serve data with other labels."""
    copy = cloudpickle.loads(cloudpickle.dumps(model))
    copy.coords.update({k: tuple(range(len(v))) for k, v in copy.coords.items() if v is not None})
    return copy


def _shared(model: pm.Model) -> dict[str, Any]:
    variables = [*model.data_vars, *model.dim_lengths.values()]
    return {v.name: v for v in variables if hasattr(v, "set_value")}
