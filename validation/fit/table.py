"""The fit of an exact model to a table. PyMC is loaded only if its twin is needed."""

from functools import cached_property
from typing import Any

import numpy as np

from analytic import Factor, NoReferenceError, Posterior
from analytic.base import Reference
from analytic.ensemble import Drawn
from validation.backends.base import Backend, points_of
from validation.backends.frameworks import DEFAULT_EFFORT, as_backend
from validation.backends.sampling import Effort, settled_draws
from validation.backends.trace import Trace
from validation.core.arrays import Array, Arrays
from validation.core.errors import InputError
from validation.data import Design
from validation.fit.base import Fit
from validation.fit.exact import drawn_posterior, fit_exactly
from validation.fit.leave_one_out import LeftOut, leave_one_out
from validation.fit.settings import MAX_UNJUDGED_PARAMETERS, Settings
from validation.fit.table_residuals import table_residuals
from validation.runs.schema import ResidualsEntry


class TableFit(Fit):
    """Exact where the model has a reference, and otherwise by NUTS on its shipped twin.

    `draws` of the model's parameters take the place of both. A `factor` stands for the rows, so
    that `design` may hold only some of them. A `sharp` reference is fine enough to judge a
    sampler by. `rng` serves leave-one-out.
    """

    log_jacobian = 0.0
    """What its evidence includes, to be a density of a column and not of a function of that."""

    def __init__(
        self,
        model: Any,
        design: Design,
        draws: Trace | None = None,
        *,
        factor: Factor | None = None,
        sharp: bool = False,
        effort: Effort = DEFAULT_EFFORT,
        seed: int = 0,
        rng: np.random.Generator | None = None,
    ) -> None:
        # A flat prior in a shipped twin is the model's own, and `evidence_of` says so.
        super().__init__(model, draws, allow_improper=True, effort=effort, seed=seed)
        self.design, self._factor, self._sharp = design, factor, sharp
        self._rng = rng or np.random.default_rng(seed)

    @property
    def from_factor(self) -> bool:
        """Whether the cross products of X and y hold all that the data say to this model."""
        return self.model.models_inputs or not self.model.needs_rows

    @cached_property
    def _outcome(self) -> Posterior | NoReferenceError:
        try:
            if self._factor is None or self.model.needs_rows:
                posterior = fit_exactly(self.model, self.design)
            else:
                posterior = self.model.fit_factor(self._factor)
            return posterior.sharpened() if self._sharp else posterior
        except NoReferenceError as error:
            return error
        except ValueError as error:
            raise InputError(str(error)) from None

    @property
    def exact(self) -> Posterior | None:
        return self._outcome if isinstance(self._outcome, Posterior) else None

    @property
    def no_reference(self) -> NoReferenceError | None:
        """Why there is no `exact` posterior."""
        return self._outcome if isinstance(self._outcome, NoReferenceError) else None

    @property
    def reference(self) -> Reference | None:
        return self.exact.reference if self.exact else None

    @cached_property
    def drawn(self) -> Drawn:
        return drawn_posterior(self.model, self.design, self.trace.end_to_end())

    @property
    def posterior(self) -> Posterior:
        return (self._given is None and self.exact) or self.drawn

    @property
    def responses(self) -> Array:
        return self.design.y.ravel()

    @cached_property
    def twin(self) -> Any:
        from validation.fit.pairs import shipped_twin

        return shipped_twin(self.model, self.design)

    @cached_property
    def backend(self) -> Backend:
        return as_backend(self.twin)

    @cached_property
    def trace(self) -> Trace:
        """Of the twin's free variables, and of all that it derives from them."""
        if self._given is not None:
            return self._given
        from validation.backends.pymc.samplers import sampler_for
        from validation.fit.pairs import twin_kind

        settings = Settings(draws=self.effort.draws, chains=self.effort.chains, seed=self.seed)
        settings.most_draws(self.design.coefficients, MAX_UNJUDGED_PARAMETERS)
        sampler = sampler_for(self.twin, kind=twin_kind(self.model))
        free = settled_draws(sampler, self.effort, self.seed)
        flat = points_of(self.backend, free).reshape(-1, self.backend.dimension)
        derived = Trace.in_chains(self.backend.values(self.backend.derived, flat), free.shape[0])
        return Trace({**free.values, **derived.values}, free.statistics)

    def tree(self) -> Any:
        return None if self.exact else self.trace.to_tree()

    @cached_property
    def leave_one_out(self) -> LeftOut:
        return leave_one_out(self.posterior, self.design, self._rng)

    def residuals(self, predictors: Arrays | None = None) -> ResidualsEntry:
        return table_residuals(self.model, self.posterior, self.design, self.seed, predictors)
