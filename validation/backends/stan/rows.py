"""Programs that add each increment of a term to the entry of its variable that it is about.

Which entry that is, is measured: the same selection is made from an array of the entries' numbers.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from math import prod

import numpy as np

from validation.backends.stan.attribution import Site, is_subtracted
from validation.backends.stan.families import domain_of, family_of, varies_by_row, without_glm
from validation.backends.stan.parser import functions_in
from validation.backends.stan.rewriting import opening
from validation.backends.stan.runtime import Kinds
from validation.backends.stan.supports import between_ends, guarded, guarded_functions
from validation.backends.stan.syntax import (
    NOTHING,
    Body,
    Expr,
    Function,
    Kind,
    Program,
    Statement,
    Type,
    UnreadableError,
    call,
    index,
    literal,
    name,
    rewritten,
)
from validation.backends.stan.tokens import OURS
from validation.backends.stan.variants import ROWS, Variants, declaration, verbatim
from validation.core.arrays import Array

VALUES, _TAGS = f"{OURS}values", f"{OURS}tags"
_BY_COLUMNS = functions_in(
    f"""array[] int {OURS}by_columns(array[,] int x) {{
        array[num_elements(x)] int flat;
        for (j in 1:size(x[1])) for (i in 1:size(x)) flat[(j - 1) * size(x) + i] = x[i, j];
        return flat;
    }}"""
)


class Rows:
    """Of one variable, whose entries are counted as NumPy counts them. Every site has a place."""

    def __init__(
        self, variants: Variants, kinds: Kinds, sites: Sequence[Site], shape: tuple[int, ...]
    ) -> None:
        self._variants, self._kinds, self._shape = variants, kinds, shape
        self._places = {site: site.place for site in sites if site.place}
        self._own = {function.name for function in variants.flow.program.functions}
        self.data = {_TAGS: np.arange(1, prod(shape) + 1).reshape(shape)}

    def _tags(self, place: Expr) -> Expr:
        """The same selection from the numbers, which are an array whatever the variable is."""
        if place.kind == "name":
            return name(_TAGS)
        base, rest = self._tags(place.args[0]), place.args[1:]
        if place.kind == "index" or place.text in ("segment", "head", "tail"):
            return place._replace(args=(base, *rest))
        if place.text in ("row", "col"):
            return index(base, *[NOTHING] * (place.text == "col"), *rest)
        if (kind := self._kinds(place.args[0])).rank == 1:
            return base
        if place.kind == "transpose":
            raise UnreadableError("a transposed matrix is not followed")
        return call(f"{OURS}by_columns" if kind == Kind("matrix") else "to_array_1d", base)

    def _program(
        self, new: Mapping[Statement, Body], added: Sequence[Function], size: int
    ) -> Program:
        """`added` are further functions."""
        tags = declaration(Type("int", dims=tuple(map(literal, self._shape))), _TAGS)
        program = self._variants.reporting(new, size)
        functions = (*guarded_functions(program.functions), *_BY_COLUMNS, *added)
        return replace(program, functions=functions, data=(*program.data, tags))

    def _over(self, site: Site, text: str, *mentioned: Expr) -> Statement:
        """Text in which $t numbers the site's entries, in $n rows of $step. $ marks our names."""
        tags = self._tags(place := self._places[site])
        rank = self._kinds(place).rank
        flat = (
            call("to_array_1d", tags) if rank > 1 else tags if rank else Expr("list", "{}", (tags,))
        )
        count = f"size({tags})" if self._is_split(site) else 1
        head = f"array[num_elements({flat})] int $t = {flat}; int $n = {count};"
        text = f"{{ {head} int $step = $n > 0 ? size($t) %/% $n : 1; {text} }}"
        return verbatim(text.replace("$", OURS), tags, name(ROWS), *mentioned)

    def _is_split(self, site: Site) -> bool:
        kind = self._kinds(self._places[site])
        if site.density is None or site.density.text in self._own:
            return kind.rank > 0 and (site.density is None or kind != Kind("matrix"))
        return varies_by_row(family_of(site.density), 0, kind)

    def census(self, point: Array) -> tuple[np.ndarray, np.ndarray]:
        """How many densities each entry has, and whether it is the first of a row."""
        size, new = prod(self._shape), {}
        for site in self._places:
            text = f"for ($i in 1:size($t)) {ROWS}[$t[$i]] += {int(bool(site.density))} + 1e-9;"
            text += f"for ($i in 1:$n) {ROWS}[{size} + $t[($i - 1) * $step + 1]] = 1;"
            new[site.statement] = (self._over(site, text),)
        variant = self._variants.of(self._program(new, (), 2 * size), **self.data)
        counts, firsts = variant.outputs(point[None])[ROWS].reshape(2, size)
        return counts, firsts > 0

    def _by_row(self, site: Site, density: Expr, number: int, suffix: str) -> tuple[Expr, Function]:
        """A call that gives a vectorised density, or with "_rng" a draw, for each of its rows."""
        density = density if density.text in self._own else without_glm(density)
        kinds = [self._kinds(arg) for arg in density.args]
        args = [name(f"a{i}") for i in range(len(kinds))]
        indexed = {}
        for i, kind in enumerate(kinds if self._is_split(site) else ()):
            if density.text not in self._own:
                if varies_by_row(family_of(density), i, kind):
                    args[i], indexed[i] = index(args[i], name("i")), 0
            elif kind.rank:  # its type must stay, and whether that cuts it into rows is tested
                length = "rows" if kind == Kind("matrix") else "size"
                args[i], indexed[i] = literal(f"({length}(a{i}) == n ? a{i}[i:i] : a{i})"), i
        row = call(family_of(density) + suffix, *args[1:])
        row = row if suffix else guarded(call(density.text, *args), self._own)
        (function,) = functions_in(
            f"""vector {OURS}rows{number}{suffix}{opening(kinds, indexed, "data")}
                int n = {"size(a0)" if self._is_split(site) else 1};
                vector[n] rows;
                for (i in 1:n) rows[i] = {row};
                return rows;
            }}"""
        )
        return call(function.name, *density.args), function

    def densities(self, change: Callable[[Site, Expr], Expr] = lambda _, each: each) -> Program:
        """`change` is made to each increment, and to the call in it that is taken by rows.

        A second half of the output marks the rows that had any increment.
        """
        new, added, size = {}, [], prod(self._shape)

        def adding(at: object, value: object) -> str:
            return f"{{ {ROWS}[{at}] += {value}; {ROWS}[{size} + {at}] = 1; }}"

        for number, (site, place) in enumerate(self._places.items()):
            if not self._kinds(place).rank:
                value, tags = guarded(change(site, site.value), self._own), self._tags(place)
                step = verbatim(adding(tags, value), value, tags, name(ROWS))
            elif site.density is None:
                text = f"for ($i in 1:size($t)) {adding('$t[$i]', '$v / size($t)')}"
                step = self._over(site, f"real $v = {site.value}; {text}", site.value)
            else:
                each, function = self._by_row(site, site.density, number, "")
                each = change(site, each)
                scaled = change(site, site.value.replaced({site.density: literal("$v[$i]")}))
                text = f"for ($i in 1:$n) {adding('$t[($i - 1) * $step + 1]', scaled)}"
                step = self._over(site, f"vector[$n] $v = {each}; {text}", each, scaled)
                added.append(function)
            new[site.statement] = (step,)
        return self._program(new, added, 2 * size)

    def at_other_values(self, *, plain: bool) -> Program:
        """With `VALUES` for the variable: as a plain density's variate, or else wherever it is."""
        moved = {place: _with_root(place, name(VALUES)) for place in self._places.values()}

        def change(site: Site, value: Expr) -> Expr:
            row = moved[self._places[site]]
            if plain and value.args[:1] == (site.place,):
                return value._replace(args=(row, *value.args[1:]))
            value = value.replaced(moved)
            normalises = is_subtracted(site.value) and not self._kinds(self._places[site]).rank
            return between_ends(value, row) if normalises else value

        program = self.densities(change)
        return program if plain else with_values(program, moved)

    def draws(self) -> Program:
        """Of a variable whose densities are all plain."""
        new, added = {}, []
        for number, (site, place) in enumerate(self._places.items()):
            assert site.density
            family = family_of(site.density)
            if domain_of(family) or not self._kinds(place).rank:
                _, *args = without_glm(site.density).args
                each, tags = (
                    call(f"{family_of(without_glm(site.density))}_rng", *args),
                    self._tags(place),
                )
                step = verbatim(f"{ROWS}[{tags}] = {each};", each, tags, name(ROWS))
            else:
                each, function = self._by_row(site, site.density, number, "_rng")
                step = self._over(site, f"{ROWS}[$t] = {each};", each)
                added.append(function)
            new[site.statement] = (step,)
        return self._program(new, added, prod(self._shape))


def _with_root(selection: Expr, root: Expr) -> Expr:
    """The same entries of another variable."""
    if selection.kind == "name":
        return root
    return selection._replace(args=(_with_root(selection.args[0], root), *selection.args[1:]))


def with_values(program: Program, moved: Mapping[Expr, Expr]) -> Program:
    """With these expressions replaced in its body, though not where they bound a loop."""

    def changed(statement: Statement) -> Body:
        if statement.kind in ("for", "verbatim"):
            return (statement,)
        return (replace(statement, exprs=tuple(e.replaced(moved) for e in statement.exprs)),)

    model, generated = rewritten(program.model, changed), rewritten(program.generated, changed)
    return replace(program, model=model, generated=generated)
