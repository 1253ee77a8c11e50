"""How many evaluations an estimate may spend, and on what."""

import math
from typing import NamedTuple

MIN_EVALUATIONS = 500
_FOR_A_MODE = 6000


class Budget(NamedTuple):
    """Evaluations for a flow that fits closely, for a loose one, and in all.

    The total leaves room to integrate effects out and to draw from other modes. ``search`` is for
    one round of looking for those, and most densities need only one. Evaluations at which effects
    are integrated out can be far cheaper, and may number up to ``with_effects``.

    Within those counts, an integration takes about ``work`` nanoseconds at most, and stops sooner
    at a standard error of ``target``.
    """

    usual: int
    for_a_loose_fit: int
    most: int
    search: int
    with_effects: int
    work: float = math.inf
    target: float = 0.0

    def capped(self, most: int) -> "Budget":
        """Under the caller's ``max_evaluations``, which replaces each allowance."""
        return Budget(most, most, most, min(self.search, most // 4), most, target=self.target)

    def after(self, spent: int) -> "Budget":
        most, with_effects = self.most - spent, self.with_effects - spent
        usual, loose = min(self.usual, most), min(self.for_a_loose_fit, with_effects)
        return self._replace(
            usual=usual, for_a_loose_fit=loose, most=most, with_effects=with_effects
        )

    def part(self, fraction: float, parts: int) -> "Budget":
        """The ``fraction`` for one of ``parts`` modes, raised if need be to what a bridge takes."""
        if parts == 1:
            return self
        least = min(_FOR_A_MODE, self.most // parts)
        most = least + int(fraction * (self.most - least * parts))
        usual, loose = (min(max(int(fraction * each), least), most) for each in self[:2])
        return Budget(usual, loose, most, 0, most, fraction * self.work, self.target)


DEFAULT_BUDGET = Budget(50_000, 50_000, 400_000, 6000, 400_000)
