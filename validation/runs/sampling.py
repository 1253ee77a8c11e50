"""NUTS draws from a PyMC model, by nutpie or by PyMC's own sampler."""

import logging
import warnings
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pymc as pm
import xarray as xr

from validation.bridge.batching import strict_arithmetic
from validation.compiled import Compiled
from validation.errors import InputError
from validation.stack import as_datatree, low_rank_options

log = logging.getLogger(__name__)


class Nuts:
    """Samples one model's free variables, compiling at most once. For `kind`, see `Compiled`."""

    def __init__(self, model: pm.Model, sampler: str = "nutpie", kind: Hashable = None) -> None:
        if sampler not in ("nutpie", "pymc"):
            raise InputError(f"sampler must be 'nutpie' or 'pymc', not {sampler!r}")
        self._model, self._sampler, self._compiled = model, sampler, Compiled(model, kind)
        self._names = [rv.name for rv in model.free_RVs]

    def sample(
        self, *, draws: int, chains: int, seed: int, tune: int = 1000, target_accept: float = 0.8
    ) -> xr.DataTree:
        """Draws after warm-up, with their sampler statistics."""
        settings = {"draws": draws, "tune": tune, "chains": chains, "target_accept": target_accept}
        with _quiet(), strict_arithmetic():
            run = self._nutpie if self._sampler == "nutpie" else self._pymc
            trace = as_datatree(run(seed, settings))
        posterior = trace["posterior"].to_dataset()[self._names]
        if (posterior.sizes["chain"], posterior.sizes["draw"]) != (chains, draws):
            raise KeyboardInterrupt  # PyMC swallowed it, and returned what it had
        statistics = trace["sample_stats"].to_dataset()
        return xr.DataTree.from_dict({"posterior": posterior, "sample_stats": statistics})

    def _pymc(self, seed: int, settings: dict[str, Any]) -> Any:
        # A full mass matrix does for correlated weights what nutpie's low-rank one does.
        return pm.sample(
            model=self._model,
            nuts_sampler="pymc",
            init="jitter+adapt_full",
            var_names=self._names,
            random_seed=seed,
            cores=1,
            progressbar=False,
            compute_convergence_checks=False,
            **settings,
        )

    def _nutpie(self, seed: int, settings: dict[str, Any]) -> Any:
        import nutpie

        options = {"save_warmup": False, "progress_bar": False, **low_rank_options()}
        # A blocking call would swallow Ctrl-C, and return the unfinished chains.
        sampler = nutpie.sample(self.compiled(), seed=seed, blocking=False, **settings, **options)
        try:
            return sampler.wait()
        except KeyboardInterrupt:
            sampler.cancel()
            raise

    def compiled(self) -> Any:
        """nutpie's compiled model, holding the model's present `pm.Data`."""
        compiled = self._compiled.get("nutpie", self._compile)
        for name, value in self._compiled.data.items():
            with suppress(KeyError):  # the density does not use it
                compiled = compiled.with_data(**{name: value})
        return compiled

    def _compile(self, model: pm.Model) -> Any:
        import nutpie

        log.info("compiling the sampler")
        with _quiet(), strict_arithmetic():
            return nutpie.compile_pymc_model(model, var_names=self._names)


@contextmanager
def _quiet() -> Iterator[None]:
    """The checks report on the draws; the samplers' own remarks would only repeat them."""
    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logger.setLevel(level)
