"""The suite's cases as targets for people who write samplers and approximations."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from validation.checks.battery.blame import decide_case
from validation.checks.battery.draws import SHARES
from validation.checks.validate.claims import Claimed, check_weights, normalised, numbers, resampled
from validation.checks.validate.scored import Ranking, Scored
from validation.checks.validate.scores import overall, scores_by_quantity
from validation.checks.validate.suite import problems
from validation.core.checks import Check
from validation.core.errors import InputError
from validation.core.text import closest
from validation.evidence.result import Evidence
from validation.fit.settings import Settings
from validation.fit.truth import Draws

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from analytic.arrays import FloatArray


class Target:
    """A posterior on an unconstrained vector, with its exact answers.

    Attributes
    ----------
    model, X, y, row_precision
        The exact model and its data, for those who would rather code the density themselves.
    covariates
        X with any group terms, trials and offset.
    posterior
        The exact posterior; ``posterior.reference`` says how exact.
    dimension, initial_point
        The length of a point, and a place to start.
    log_evidence
        The log of the integral of ``exp(log_density)``.
    mean, sd
        The exact moments of the constrained parameters, by name.
    """

    def __init__(self, name: str, *, false_alarm_rate: float = 1e-3) -> None:
        from validation.checks.validate.trial import Harness

        if name not in problems():
            near = closest(name, self.names())
            hint = f"did you mean {near!r}?" if near else "see Target.names()"
            raise InputError(f"no target is named {name!r}; {hint}")
        self.name, self.model, design = name, problems()[name].model, problems()[name].design
        self.X, self.y, self.row_precision = design.X, design.y, design.row_precision
        self.covariates = design.covariates
        self._harness = Harness(self.model, design, Settings(false_alarm_rate=false_alarm_rate))
        self.posterior, self._twin = self._harness.posterior, self._harness.twin
        self.dimension, self.initial_point = self._twin.size, self._twin.start[0].copy()
        self.log_evidence, marginals = self.posterior.log_evidence, self.posterior.marginals()
        self.mean = {key: marginal.mean for key, marginal in marginals.items()}
        self.sd = {key: marginal.sd for key, marginal in marginals.items()}

    @staticmethod
    def names() -> list[str]:
        """Of the targets: the sampled cases of the built-in suite."""
        return list(problems())

    @cached_property
    def _native(self) -> Callable[[FloatArray], list[FloatArray]]:
        from validation.backends.pymc.machine.model import MachineModel

        return MachineModel(self._twin.model).density.compiled(self._twin.start[0])

    def _points(self, points: ArrayLike) -> FloatArray:
        """A copy: machine code checks no lengths, and is compiled for one layout."""
        array = numbers("points", points).copy()
        if array.shape[-1:] != (self.dimension,):
            raise InputError(f"points need a last axis of {self.dimension}, not {array.shape}")
        return array

    def value_and_gradient(self, points: ArrayLike) -> tuple[FloatArray, FloatArray]:
        """`log_density` and `gradient`, for the price of one. The first call compiles them."""
        array, native = self._points(points), self._native
        if array.ndim == 1:
            slope, value = native(array)
            return np.float64(value), slope  # type: ignore[return-value]
        values, slopes = np.empty(array.shape[:-1]), np.empty(array.shape)
        for index in np.ndindex(values.shape):
            slopes[index], values[index] = native(array[index])
        return values, slopes

    def log_density(self, points: ArrayLike) -> FloatArray:
        """The log joint density, Jacobian included: (..., dimension) -> (...)."""
        return self.value_and_gradient(points)[0]

    def gradient(self, points: ArrayLike) -> FloatArray:
        """Of `log_density`, in the shape of `points`."""
        return self.value_and_gradient(points)[1]

    def constrain(self, points: ArrayLike) -> dict[str, FloatArray]:
        """The parameters by name, at (..., dimension) points."""
        array = self._points(points)
        flat = self._twin.unflatten(self._twin.values(array.reshape(-1, self.dimension)))
        return {k: v.reshape((*array.shape[:-1], *v.shape[1:])) for k, v in flat.items()}

    def check(
        self,
        points: ArrayLike,
        *,
        weights: ArrayLike | None = None,
        log_weights: ArrayLike | None = None,
        log_evidence: float | tuple[float, float] | None = None,
        elbo: float | tuple[float, float] | None = None,
    ) -> Scored:
        """Judge and score a method's output.

        Parameters
        ----------
        points
            Unconstrained draws, (chain, draw, dimension) or (draw, dimension). Their order is read
            as a chain's, so shuffle any that are sorted, as a nested sampler's are.
        weights, log_weights
            One for each draw, on any scale.
        log_evidence, elbo
            The method's own figure, or a pair of that and its standard error. The first is judged
            in place of a bridge estimate from the draws. An ELBO above the evidence fails.
        """
        array = self._points(points)
        if array.ndim not in (2, 3) or not array.size:
            shapes = "(chain, draw, dimension) or (draw, dimension)"
            raise InputError(f"points need shape {shapes}, not {array.shape}")
        given = normalised(weights, log_weights, array.shape[:-1])
        claims = Claimed.of("log_evidence", log_evidence), Claimed.of("elbo", elbo)
        array = array.reshape(-1, *array.shape[-2:])
        if given is None:
            return self._scored(array, array, np.ones(array.shape[:2]), [], *claims)
        given, flat = given.reshape(array.shape[:2]), array.reshape(-1, self.dimension)
        even = flat[resampled(given, np.random.default_rng(0))]
        array[given == 0] = flat[given.argmax()]  # a draw without weight may be anywhere, or NaN
        return self._scored(even, array, given, [check_weights(given)], *claims)

    def _scored(
        self,
        even: FloatArray,
        points: FloatArray,
        weights: FloatArray,
        own: list[Check],
        claimed: Claimed | None,
        elbo: Claimed | None,
    ) -> Scored:
        """The battery judges the `even`ly weighted draws; the scores use the weights themselves."""
        harness, reference = self._harness, self.posterior.reference
        result = harness.run(self.constrain(even), *([_no_estimate] if claimed else []))
        rate = SHARES["evidence"] * harness.settings.false_alarm_rate / (2 if elbo else 1)
        standard = reference, harness.identity.rounding, rate
        checks = [*own, *(c for c in result.checks if not (claimed and c.name == "evidence"))]
        checks += [claimed.as_evidence(*standard)] if claimed else []
        checks += [elbo.as_bound(*standard)] if elbo else []
        details = result.details | {"about": self._about}
        if "summary" in details:  # or else the draws were screened out
            rows = scores_by_quantity(Draws(harness.truth, self.constrain(points)), weights)
            details["scores"] = {
                **overall(rows),
                "evidence_gap": claimed.gap(reference) if claimed else None,
                "elbo_gap": elbo.gap(reference) if elbo else None,
                "quantities": rows,
            }
        decision = decide_case(checks, exact_reference=np.isinf(reference.effective_size))
        result = replace(result, evidence=None) if claimed else result
        return Scored(
            **vars(replace(result, checks=tuple(checks), details=details, **decision._asdict()))
        )

    def rank(self, results: Mapping[str, Scored]) -> Ranking:
        """What `check` returned for several methods, by name, as one table and one report."""
        if not isinstance(results, Mapping) or not results:
            raise InputError("rank needs a mapping from each method's name to its result")
        for name, result in results.items():
            if not isinstance(result, Scored) or result.details["about"] != self._about:
                raise InputError(f"{name!r} is not a result of checking draws {self._about}")
        return Ranking({str(name): result for name, result in results.items()})

    @property
    def _about(self) -> str:
        return f"on the target {self.name}"

    def __repr__(self) -> str:
        return f"Target({self.name!r})"


def _no_estimate(*_: Any, **__: Any) -> Evidence:
    return Evidence(np.nan, np.nan, reliable=False)
