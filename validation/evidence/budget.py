"""How many evaluations an estimate may spend, and on what."""

from typing import NamedTuple

MIN_EVALUATIONS = 500
_FOR_A_MODE = 6000


class Budget(NamedTuple):
    """Evaluations for a flow that fits closely, for a loose one, and in all.

    The total leaves room to integrate effects out and to draw from other modes. ``search`` is for
    one round of looking for those, and most densities need only one.
    """

    usual: int
    for_a_loose_fit: int
    most: int
    search: int

    def capped(self, most: int) -> "Budget":
        """Under the caller's ``max_evaluations``, which replaces each allowance."""
        return Budget(most, most, most, min(self.search, most // 4))

    def after(self, spent: int) -> "Budget":
        most = self.most - spent
        return Budget(min(self.usual, most), min(self.for_a_loose_fit, most), most, self.search)

    def part(self, fraction: float, parts: int) -> "Budget":
        """The ``fraction`` for one of ``parts`` modes, raised if need be to what a bridge takes."""
        least = min(_FOR_A_MODE, self.most // parts)
        most = least + int(fraction * (self.most - least * parts))
        usual, loose = (min(max(int(fraction * each), least), most) for each in self[:2])
        return Budget(usual, loose, most, 0)


DEFAULT_BUDGET = Budget(50_000, 50_000, 400_000, 6000)
