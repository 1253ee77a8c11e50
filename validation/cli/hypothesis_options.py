"""The options with which a command also tests hypotheses about the model that it fits."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from validation.cli.options import gathering, option
from validation.core.errors import InputError

if TYPE_CHECKING:
    from validation.fit.base import Fit
    from validation.runs.folder import Finished


@dataclass(frozen=True)
class Questions:
    hypothesis: list[str] | None
    against: str | None
    pairs: list[str] | None

    def __post_init__(self) -> None:
        if self.against is not None and not self.hypothesis:
            raise InputError("--against needs a --hypothesis")

    def __bool__(self) -> bool:
        return bool(self.hypothesis or self.pairs)

    def put_to(self, fit: Fit) -> Callable[[Finished], Finished]:
        """Refuses a slip at once. What it returns adds the answers to the fit's run."""
        from validation.compare.hypotheses.inquiry import Inquiry

        inquiry, factors = Inquiry(fit), list(dict.fromkeys(self.pairs or ()))
        if self.hypothesis:
            inquiry.read([*self.hypothesis, *([] if self.against is None else [self.against])])
        for factor in factors:
            inquiry.levels(factor)

        def answered(run: Finished) -> Finished:
            if self.hypothesis:
                run = inquiry.test(self.hypothesis, self.against).added_to(run)
            for factor in factors:
                run = inquiry.pairs(factor).added_to(run)
            return run

        return answered


_PANEL = "Hypotheses"
_OPTIONS = {
    "hypothesis": (
        list[str] | None,
        None,
        option("TEXT", "Such as 'x > 0', 'a = b' or 'abs(x) < 0.1'. Repeatable.", _PANEL),
    ),
    "against": (str | None, None, option("TEXT", "Its rival. By default, no restriction.", _PANEL)),
    "pairs": (
        list[str] | None,
        None,
        option("FACTOR", "Test whether each two of its levels differ. Repeatable.", _PANEL),
    ),
}
with_hypothesis_options = gathering("questions", Questions, _OPTIONS)
