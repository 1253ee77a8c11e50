"""What a fitted model must offer for hypotheses about it to be weighed."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from numpy.random import Generator

from validation.compare.hypotheses.forms import Cell, Form
from validation.compare.hypotheses.names import Names
from validation.core.arrays import Array
from validation.evidence.result import Evidence


class Weighed(NamedTuple):
    """The evidence of the restricted model, and the prior's log mass or density behind it.

    That density is of the equalities. If it depends on `parents`, it is its mean over their
    posterior under the hypothesis.
    """

    evidence: Evidence
    log_prior: float
    is_density: bool
    method: str
    parents: Sequence[str] = ()


class Subject(Protocol):
    @property
    def names(self) -> Names: ...

    @property
    def whole(self) -> Evidence:
        """With no restriction. It may lack a constant that all the restricted models lack."""

    def weigh(self, cells: Sequence[Cell], rng: Generator) -> Weighed:
        """The cells share their equalities."""

    def draws(self, form: Form, rng: Generator) -> tuple[Array | None, Array]:
        """From its prior, if that can be had, and from its posterior. They are only for a plot."""
