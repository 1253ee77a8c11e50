"""From relations to cells: abs() is opened, and what is redundant or impossible is removed."""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy.optimize import linprog

from validation.compare.hypotheses.forms import Bound, Call, Cell, Form, matrix_of
from validation.core.errors import InputError

_MOST_CELLS, _MOST_BOUNDS = 16, 256
_ROUNDING = 1e-10

NO_PRIOR_MASS = "the region has no prior mass, so it has no Bayes factor"


def cells_of(relations: Sequence[tuple[Form, str, Form]]) -> list[Cell]:
    cells: list[list[Bound]] = [[]]
    for left, relation, right in relations:
        form = left - right
        if not np.abs(matrix_of([form])).max(initial=0) > 0:
            raise InputError(f"{left} {relation} {right} says nothing of any parameter")
        if not np.isfinite([form.constant, *matrix_of([form])[0]]).all():
            raise InputError("a number in it is not finite")
        if relation == "=":
            bound = _positive(form, closed=False)
            end = bound.low if math.isfinite(bound.low) else bound.high
            own = [[Bound(bound.form, end, end)]]
        else:
            own = _opened(form if ">" in relation else form * -1, "=" in relation)
        cells = _both(cells, own)
    kept = [cell for cell in map(_simplified, cells) if cell is not None]
    if not kept:
        raise InputError(f"its conditions contradict each other: {NO_PRIOR_MASS}")
    return kept


def _both(first: list[list[Bound]], second: list[list[Bound]]) -> list[list[Bound]]:
    if len(first) * len(second) > _MOST_CELLS or len(first[0]) + len(second[0]) > _MOST_BOUNDS:
        raise InputError("it has too many conditions, or abs() splits it into too many regions")
    return [a + b for a, b in product(first, second)]


def _opened(form: Form, closed: bool) -> list[list[Bound]]:
    """form > 0. A small abs(e) bounds both e and −e; a large one is e's two signs in turn."""
    for part, weight in form.terms:
        if isinstance(part, Call) and part.name == "abs":
            rest, (inside,) = form - Form.of(part) * weight, part.arguments
            up, down = (_opened(rest + inside * (sign * weight), closed) for sign in (1, -1))
            if weight < 0:
                return _both(up, down)
            return _both(_opened(inside, True), up) + _both(_opened(inside * -1, False), down)
    return [[_positive(form, closed)]]


def _positive(form: Form, closed: bool) -> Bound:
    """form > 0, with a first weight of 1. If `closed`, a point mass at the end is inside."""
    first = form.terms[0][1] if form.terms else 1.0
    bare, end = Form(tuple((p, w / first) for p, w in form.terms)), -form.constant / first + 0.0
    end = math.nextafter(end, -first * math.inf) if closed else end
    return Bound(bare, low=end) if first > 0 else Bound(bare, high=end)


def _simplified(bounds: list[Bound]) -> Cell | None:
    """With the equalities first, and each form once. None if it is empty."""
    kept: list[Bound] = []
    for bound in sorted(bounds, key=lambda bound: not bound.is_equality):
        *rows, row = matrix_of([each.form for each in (*kept, bound)])
        fixed = [(r, b.low) for r, b in zip(rows, kept, strict=True) if b.is_equality]
        if (shares := _shares([r for r, _ in fixed], row)) is not None:
            value = shares @ [end for _, end in fixed]
            close = math.isclose(value, bound.low, rel_tol=_ROUNDING, abs_tol=1e-14)
            if not (close if bound.is_equality else bound.low < value < bound.high):
                return None
            continue
        for i, other in enumerate(kept):
            if (ratio := _shares([rows[i]], row)) is not None:
                low, high = sorted(end / float(ratio[0]) for end in bound[1:])
                kept[i] = Bound(other.form, max(low, other.low), min(high, other.high))
                if not kept[i].high - kept[i].low > 4 * math.ulp(min(map(abs, kept[i][1:]))):
                    return None
                break
        else:
            kept.append(bound)
    if not kept or np.linalg.matrix_rank(matrix_of([b.form for b in kept])) == len(kept):
        return tuple(kept)
    return _without_implied(kept)


def _shares(rows: Sequence[np.ndarray], row: np.ndarray) -> np.ndarray | None:
    """The combination of `rows` that is `row`, if there is one."""
    matrix = np.reshape(rows, (len(rows), len(row))).T
    shares = np.linalg.lstsq(matrix, row)[0]
    return shares if np.allclose(matrix @ shares, row, 0, _ROUNDING * np.abs(row).sum()) else None


def _without_implied(bounds: list[Bound]) -> Cell | None:
    """By linear programming: how far can each form move while the other bounds hold?"""
    rows = dict(zip(bounds, matrix_of([bound.form for bound in bounds]), strict=True))
    unit = max((abs(e) for b in bounds for e in b[1:] if 1e-300 < abs(e) < math.inf), default=1)
    for bound in [each for each in reversed(bounds) if not each.is_equality]:
        row = rows.pop(bound)
        sides = [
            (sign * other, sign * end / unit)
            for each, other in rows.items()
            for sign, end in ((-1, each.low), (1, each.high))
            if math.isfinite(end)
        ]
        reach = []
        for sign in (1, -1):
            found = linprog(sign * row, *zip(*sides, strict=True), bounds=(None, None))
            reach.append(sign * (found.fun * unit if found.success else -math.inf))
        slack = _ROUNDING * unit
        if reach[1] <= bound.low + slack or reach[0] >= bound.high - slack:
            return None
        if reach[0] < bound.low - slack or reach[1] > bound.high + slack:
            rows[bound] = row
    return tuple(bound for bound in bounds if bound in rows)
