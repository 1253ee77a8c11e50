"""The sampler driver: nutpie or PyMC's own, compiled once, following the model's `pm.Data`."""

import logging
import warnings
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pymc.initial_point import make_initial_point_fn
from pymc.sampling.mcmc import assign_step_methods, instantiate_steppers

from validation.backends.pymc.batching import BatchedFunction, strict_arithmetic, without_compiler
from validation.backends.pymc.compiled import Compiled
from validation.backends.pymc.internals import low_rank_options, start_chain
from validation.backends.pymc.machine.model import MachineModel
from validation.backends.reader import read_trace
from validation.backends.sampling import Effort, Sampler, SamplerError
from validation.backends.trace import STATISTICS, Trace
from validation.core.arrays import Arrays
from validation.core.errors import InputError

log = logging.getLogger(__name__)

WIDE = 60
"""Past this many dimensions, learning a low-rank mass matrix can cost far more than sampling."""
_PROBE = Effort(draws=50, chains=1, tune=300)


def sampler_for(
    model: pm.Model, name: str = "nutpie", kind: Hashable = None, *, refits: bool = False
) -> Sampler:
    """The sampler called `name`, compiled. For `kind`, see `Compiled`.

    One for many `refits` keeps to one core, since the refits are what runs in parallel.
    nutpie has no step for a discrete variable, so PyMC takes a model that has one.
    """
    try:
        with _quiet():
            if name == "nutpie" and not model.discrete_value_vars:
                return _Nutpie(model, kind, cores=1 if refits else None)
            return _StepMethods(model) if refits else partial(_pm_sample, model)
    except Exception as error:
        message = f"{type(error).__name__}: {error}".splitlines()[0]
        raise InputError(f"the sampler cannot be compiled for this model: {message}") from error


class _Nutpie:
    """It reads nutpie's raw trace: on a small model, labelling draws costs as much as drawing."""

    def __init__(self, model: pm.Model, kind: Hashable, cores: int | None) -> None:
        self._compiled, self._names = Compiled(model, kind), [rv.name for rv in model.free_RVs]
        self._options = {"cores": cores, "progress_bar": False}
        self._for_data()

    def _for_data(self) -> Any:
        try:
            with _quiet():
                return self._compiled.get("machine", MachineModel).for_nutpie()
        except Exception as error:  # whatever it is, Numba can compile it or say what is wrong
            log.debug("the model is left to Numba: %r", error)
        compiled = self._compiled.get("nutpie", self._by_numba)
        for name, value in self._compiled.data.items():
            with suppress(KeyError):  # the density does not use it
                compiled = compiled.with_data(**{name: value})
        return compiled

    def _by_numba(self, model: pm.Model) -> Any:
        import nutpie

        log.info("compiling the sampler with Numba, which is slow")
        # The mode is only that of the starting points, which are too few to compile for.
        with _quiet(), pytensor.config.change_flags(mode="FAST_COMPILE"), without_compiler():
            return nutpie.compile_pymc_model(model, var_names=self._names)

    def __call__(self, effort: Effort, seed: int) -> Trace:
        compiled = self._for_data()
        if (size := compiled.n_dim) > WIDE:
            # A diagonal matrix serves if it takes fewer steps a draw than there are dimensions.
            depth = min(size.bit_length(), 10)
            probe = self._sample(compiled, _PROBE, seed, maxdepth=depth)
            if probe.statistics["n_steps"].mean() < min(size, 0.9 * 2**depth):
                return self._sample(compiled, effort, seed)
        return self._sample(compiled, effort, seed, **low_rank_options())

    def _sample(self, compiled: Any, effort: Effort, seed: int, **settings: Any) -> Trace:
        import nutpie

        # A blocking call would swallow Ctrl-C, and return the unfinished chains.
        options = vars(effort) | self._options | {"blocking": False, "return_raw_trace": True}
        running = nutpie.sample(compiled, seed=seed, **options, **settings)
        try:
            draws, statistics = running.wait().get_arrow_trace()
        except KeyboardInterrupt:
            running.cancel()
            raise
        except BaseException as error:  # a Rust panic is not an Exception
            if not isinstance(error, RuntimeError) and type(error).__name__ != "PanicException":
                raise
            cause = " ".join(str(error).partition("Stack backtrace")[0].split())[:200]
            raise SamplerError(f"nutpie gave up ({cause}); centre and scale the data") from error
        return Trace(
            {
                name: _column(draws, name, compiled.shapes[name])[:, effort.tune :]
                for name in self._names
            },
            {name: _column(statistics, name, ())[:, effort.tune :] for name in STATISTICS},
        )


def _column(chains: Any, name: str, shape: Sequence[int]) -> np.ndarray:
    import pyarrow

    columns = [pyarrow.array(chain.column(name)) for chain in chains]
    flat = [column.flatten() if hasattr(column, "flatten") else column for column in columns]
    return np.stack([column.to_numpy(zero_copy_only=False).reshape(-1, *shape) for column in flat])


def _pm_sample(model: pm.Model, effort: Effort, seed: int) -> Trace:
    names = [rv.name for rv in model.free_RVs]
    options = dict(vars(effort))
    with _quiet():
        if pm.NUTS not in assign_step_methods(model)[1]:
            del options["target_accept"]
        result = pm.sample(
            model=model,
            nuts_sampler="pymc",
            init="jitter+adapt_full",  # a full mass matrix, as nutpie has a low-rank one
            var_names=names,
            random_seed=seed,
            cores=1,
            progressbar=False,
            compute_convergence_checks=False,
            **options,
        )
    trace = read_trace(result)
    if trace.shape != (effort.chains, effort.draws):
        raise KeyboardInterrupt  # PyMC swallowed it, and returned what it had
    return Trace({name: trace.values[name] for name in names}, trace.statistics)


class _StepMethods:
    """PyMC's own choice of step methods, which also covers discrete variables.

    `pm.sample` would compile them again for every fit.
    """

    def __init__(self, model: pm.Model) -> None:
        self._step = instantiate_steppers(model, *assign_step_methods(model))
        if isinstance(self._step, list):
            self._step = pm.CompoundStep(self._step)
        self._untuned = self._step.sampling_state
        continuous = {rv for rv in model.free_RVs if rv.dtype.startswith("float")}
        self._start = make_initial_point_fn(model=model, jitter_rvs=continuous)
        self._names = [value.name for value in model.value_vars]
        constrained = model.replace_rvs_by_values(model.free_RVs)
        self._constrain = {
            rv.name: BatchedFunction(model.value_vars, value)
            for rv, value in zip(model.free_RVs, constrained, strict=True)
        }

    def __call__(self, effort: Effort, seed: int) -> Trace:
        generators = np.random.default_rng(seed).spawn(effort.chains)
        draws = [draw for rng in generators for draw in self._chain(effort, rng)]
        points, divergent = zip(*draws, strict=True)
        stacks = [np.array([point[name] for point in points]) for name in self._names]
        values = {name: constrain(*stacks) for name, constrain in self._constrain.items()}
        diverging = np.reshape(divergent, (effort.chains, -1))
        return Trace.in_chains(values, effort.chains, {"diverging": diverging})

    def _chain(self, effort: Effort, rng: np.random.Generator) -> list[tuple[Arrays, bool]]:
        step, point, kept = self._step, self._start(int(rng.integers(2**31))), []
        step.sampling_state = self._untuned
        start_chain(step, rng, effort)
        for i in range(effort.tune + effort.draws):
            if i == effort.tune:
                step.stop_tuning()
            point, statistics = step.step(point)
            kept.append((point, any(each.get("diverging") for each in statistics)))
        return kept[effort.tune :]


@contextmanager
def _quiet() -> Iterator[None]:
    """The checks report on the draws; the samplers' own remarks would only repeat them."""
    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), strict_arithmetic():
            yield
    finally:
        logger.setLevel(level)
