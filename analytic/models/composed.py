"""What follows for a model that is put together from parts."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from analytic.arrays import Seed
from analytic.base import Model, Posterior, Simulated
from analytic.covariates import Covariates
from analytic.parts.joint import Joint
from analytic.routes.choice import solve
from analytic.structure import Data


class ComposedModel(Model[Posterior]):
    """A subclass says only what it is, in `_joint`.

    `fit` takes the first route to a reference that applies, or raises `NoReferenceError`.
    """

    needs_rows = True

    @abstractmethod
    def _joint(self, data: Data) -> Joint:
        """Raises a ValueError if the model cannot take these data."""

    def _with_defaults(self, data: Data) -> Self:
        return self

    def _solve(self, joint: Joint) -> Posterior:
        return solve(joint)

    def for_data(self, X: ArrayLike, y: ArrayLike, row_precision: ArrayLike | None = None) -> Self:
        model = self._with_defaults(data := Data.of(X, y, row_precision))
        model._joint(data)
        return model

    def given(
        self,
        X: ArrayLike,
        y: ArrayLike,
        row_precision: ArrayLike | None = None,
        *,
        names: Sequence[str] | None = None,
    ) -> Joint:
        data = Data.of(X, y, row_precision, names)
        return self._with_defaults(data)._joint(data)

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        row_precision: ArrayLike | None = None,
        *,
        names: Sequence[str] | None = None,
    ) -> Posterior:
        return self._solve(self.given(X, y, row_precision, names=names))

    def simulate(
        self, X: ArrayLike, y: ArrayLike, row_precision: ArrayLike | None = None, seed: Seed = None
    ) -> Simulated:
        rng, joint = np.random.default_rng(seed), self.given(X, y, row_precision)
        drawn = joint.draw_prior(1, rng)
        noisy = joint.likelihood(drawn, X, row_precision).draw(rng)[0, :, 0]
        truth = {name: np.asarray(values[0]) for name, values in drawn.items()}
        return truth, *joint.family.recorded(Covariates.of(X), joint.data.y, noisy)
