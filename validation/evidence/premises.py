"""What must be true for an evidence, or a ratio of two, to be right."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, Self


class Claim(StrEnum):
    """In the order in which they are reported."""

    DENSITY = "The density that was integrated is the one that the framework samples"
    ROLES = "Each term is known to be prior or likelihood"
    PRIOR = "The prior has mass 1, or was divided by its mass"
    LIKELIHOOD = "The likelihood has mass 1 over the data"
    DRAWS = "The draws follow that density"
    MODES = "No mode that matters was left out"
    ERROR = "The stated error covers the integral"
    SAME_DATA = "The models describe the same data in the same sense"
    CHOSEN_PRIORS = "The ratio rests on no prior that was left to a default unseen"

    def __repr__(self) -> str:
        return f"Claim.{self.name}"


@dataclass(frozen=True)
class Premise:
    """One thing that a result rests on.

    Attributes
    ----------
    claim
        What must be true, as a sentence.
    standing
        ``"holds"``, ``"doubted"``, or ``"caller's"`` if only the caller can know.
    how
        How it was tested, or why it could not be.
    doubts
        What the test found against it.
    """

    claim: Claim
    standing: Literal["holds", "doubted", "caller's"]
    how: str
    doubts: tuple[str, ...] = ()

    @classmethod
    def tested(cls, claim: Claim, how: str, doubts: Sequence[str] = ()) -> Self:
        return cls(claim, "doubted" if doubts else "holds", how, tuple(doubts))

    @classmethod
    def callers(cls, claim: Claim, why: str) -> Self:
        return cls(claim, "caller's", why)
