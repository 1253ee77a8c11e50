"""Traces and references, which are slow to make and so are kept between runs."""

import time
import zlib
from functools import cached_property
from pathlib import Path

import numpy as np
import nutpie
import pymc as pm

from benchmarks.evidence import peer
from benchmarks.evidence.applied.kinds import KINDS, Kind
from benchmarks.evidence.applied.models import MODELS
from benchmarks.evidence.applied.reference import log_integral
from validation.backends.base import points_of
from validation.backends.frameworks import as_backend
from validation.backends.reader import read_trace
from validation.backends.trace import Trace

_FOLDER = Path(__file__).resolve().parents[2] / ".peers" / "applied"
_SMALL = 12  # dimensions in which plain importance sampling is precise enough for a reference

SETS = MODELS | KINDS


class Case:
    def __init__(self, model):
        self.model, self._stem = model, f"{zlib.crc32(repr(model).encode()):08x}"
        with pm.Model() as self.pymc:
            model.build()

    @cached_property
    def backend(self):
        return as_backend(self.pymc)

    def reference(self):
        """The log evidence and its standard error; None if there is no precise route to it."""
        if isinstance(self.model, Kind):
            density, size = self.backend.log_density, self.backend.dimension
            if size > _SMALL:
                return None
            points = 2**16
        else:
            density, size = self.model.log_marginal, self.model.outer
            points = 2**14 if 2 < size < 7 else 2**17
        found = self._kept("reference", lambda: {"value": log_integral(density, size, points)})
        return found["value"]

    def trace(self, seed):
        arrays = self._kept(seed, lambda: self._sample(seed))
        del arrays["seconds"]
        diverging = arrays.pop("diverging")
        return Trace(arrays, {"diverging": diverging})

    def sampling_seconds(self, seed):
        """CPU time of the warm-up and the draws, without compiling."""
        return float(self._kept(seed, lambda: self._sample(seed))["seconds"])

    def points(self, seed):
        return points_of(self.backend, self.trace(seed))

    def by_r(self, seed):
        """The log evidence by each method of R's bridgesampling."""
        return self._kept(
            f"{seed}-r",
            lambda: peer.replay(peer.install(), self.backend.log_density, self.points(seed), seed),
        )

    @cached_property
    def _compiled(self):
        return nutpie.compile_pymc_model(
            self.pymc, var_names=[rv.name for rv in self.pymc.free_RVs]
        )

    def _sample(self, seed):
        options = {"chains": 4, "draws": 1000, "target_accept": 0.9, "progress_bar": False}
        compiled, start = self._compiled, time.process_time()
        result = nutpie.sample(compiled, seed=seed + 1, cores=1, save_warmup=False, **options)
        seconds, trace = time.process_time() - start, read_trace(result)
        values = {rv.name: trace.values[rv.name] for rv in self.pymc.free_RVs}
        return values | {"diverging": trace.statistics["diverging"], "seconds": seconds}

    def _kept(self, label, make):
        path = _FOLDER / f"{self._stem}-{label}.npz"
        if not path.exists():
            _FOLDER.mkdir(parents=True, exist_ok=True)
            np.savez(path, **make())
        return dict(np.load(path))
