"""Parse a formula against a header.

A formula is code, and a column's name is not: each name is replaced by an alias such as `_3_`
before formulaic sees anything, and put back in what the user reads.
"""

import keyword
import math
import re
import unicodedata
from dataclasses import dataclass

from formulaic import SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import ASTNode, Term

from validation.core.errors import InputError
from validation.core.text import quote, tidy
from validation.data.limits import MAX_INTERACTION, MAX_PRODUCTS, check_size
from validation.data.special_terms import Bar, cut_out
from validation.data.table import Table

_TOKEN = re.compile(
    r"""`(?P<quoted>[^`]*)`|\bQ\(\s*(?P<mark>["'])(?P<argument>.*?)(?P=mark)\s*\)"""
    r"""|"[^"]*"|'[^']*'|(?<![\w.])(?P<bare>[^\W\d][\w.]*)(?P<call>(?=\s*(?:\(|=(?!=))))?"""
)
_ALIAS = re.compile(r"\b_(\d+)_\b")
_OF_EVERY = re.compile(r"\b(scale|center)\(\s*\.\s*\)")
_NAMESPACES = ("np", "contr")
_ROW_WISE = {"np", "C", "I", "abs", "sqrt", "exp", "log", "log2", "log10", "log1p", "sin", "cos"}


@dataclass(frozen=True)
class Side:
    """The terms on one side of the tilde, in aliases."""

    terms: SimpleFormula
    header: tuple[str, ...]

    @property
    def variables(self) -> dict[str, str]:
        """The columns that the terms use, by alias."""
        return self._find(_ALIAS)

    @property
    def declared_categorical(self) -> list[str]:
        """The columns that stand alone in C(...), or are compared with text."""
        pattern = re.compile(r"(?:\bC\(|(?=_\d+_ [=!]= ['\"]))_(\d+)_\b(?=[,)]| [=!]=)")
        return list(self._find(pattern).values())

    @property
    def is_row_wise(self) -> bool:
        """Whether it is certain that no row's terms depend on the other rows' numbers."""
        words = re.findall(r"\b[^\W\d]\w*|[@[]", _ALIAS.sub("", self._code))
        return _ROW_WISE.issuperset(words)

    def restore(self, text: str) -> str:
        """Put the user's names back."""
        return _restore(text, self.header)

    def _find(self, pattern: re.Pattern[str]) -> dict[str, str]:
        return {f"_{j}_": self.header[int(j)] for j in pattern.findall(self._code)}

    @property
    def _code(self) -> str:
        return " ".join(factor.expr for term in self.terms for factor in term.factors)


@dataclass(frozen=True)
class GroupTerm:
    """The effects that vary, and the columns whose combinations they vary by."""

    effects: Side
    by: tuple[str, ...]
    correlated: bool


@dataclass(frozen=True)
class Formula:
    """A parsed formula, with the intercept first and the other terms as they were written."""

    text: str
    responses: Side
    predictors: Side
    groups: tuple[GroupTerm, ...] = ()
    offset: Side | None = None

    @property
    def inputs(self) -> list[Side]:
        """Every side that is computed from columns, but for the responses."""
        return [self.predictors, *(g.effects for g in self.groups), *filter(None, [self.offset])]


def mentioned_names(text: str) -> set[str]:
    """The names in a formula that may be columns."""
    if not isinstance(text, str):
        raise InputError(f"a formula must be text, such as 'y ~ x1 + x2', not {text!r}")
    return {name for token in _TOKEN.finditer(_composed(text)) if (name := _name(token))}


def parse(text: str, table: Table) -> Formula:
    """Parse a formula. Its `.` stands for every column that has no other part to play."""
    code = _TOKEN.sub(lambda token: _alias(token, table), _composed(text))
    if code.count("~") != 1 or not all(side.strip() for side in code.split("~")):
        raise InputError(f"formula {quote(text)} must have the form 'y ~ x1 + x2'")
    (responses, predictors), header = code.split("~"), table.header
    roles = table.options.roles
    named_offset = [f"_{table.position(roles['offset'])}_"] if "offset" in roles else []
    try:
        predictors, bars, offsets = cut_out(predictors)
        used = " ".join([responses, *(bar.by for bar in bars), *offsets])
        taken = {header[int(j)] for j in _ALIAS.findall(used)} | {*roles.values(), *table.index, ""}
        others = [f"_{j}_" for j, name in enumerate(header) if name not in taken]
        predictors = _OF_EVERY.sub(
            lambda m: f"({' + '.join(f'{m[1]}({x})' for x in others)})", predictors
        )
        left, right = _expand(f"{responses} ~ {predictors}", others)
        groups = [term for bar in bars for term in _group_terms(bar, responses, header)]
        if len({(str(g.effects.terms), frozenset(g.by)) for g in groups}) < len(groups):
            raise InputError("a group term is there twice")
        total = " + ".join(f"({offset})" for offset in offsets + named_offset)
        offset = _side(_expand(f"{responses} ~ 0 + I({total})", [])[1], header) if total else None
    except (FormulaicError, SyntaxError, InputError) as error:
        reason = _restore(str(error).splitlines()[0], header)
        raise InputError(f"formula {quote(text)}: {tidy(reason)}") from None
    return Formula(text, _side(left, header), _side(right, header), tuple(groups), offset)


def _side(terms: list[Term], header: tuple[str, ...]) -> Side:
    ordered = sorted(terms, key=lambda term: term.degree > 0)
    return Side(SimpleFormula(ordered, _ordering="none"), header)


def _group_terms(bar: Bar, responses: str, header: tuple[str, ...]) -> list[GroupTerm]:
    """One for each term of the grouping: (1|a/b) is (1|a) + (1|a:b)."""
    effects, found = _side(_expand(f"{responses} ~ {bar.effects}", [])[1], header), []
    by = re.sub(r"\bC\(\s*(_\d+_)\s*\)", r"\1", bar.by)  # a grouping is categorical anyway
    for term in _expand(f"{responses} ~ 0 + {by}", [])[1]:
        if not all(_ALIAS.fullmatch(factor.expr) for factor in term.factors):
            raise InputError("a group term varies by columns, as in (1|a), (1|a:b) or (1|a/b)")
        columns = tuple(_restore(factor.expr, header) for factor in term.factors)
        found.append(GroupTerm(effects, columns, bar.correlated))
    return found


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _restore(text: str, header: tuple[str, ...]) -> str:
    return _ALIAS.sub(lambda m: header[int(m[1])] if int(m[1]) < len(header) else m[0], text)


def _name(token: re.Match[str]) -> str:
    """The column that a token names: nothing for a string, a function or a keyword argument."""
    bare = token["bare"] if token["call"] is None else None
    return tidy(token["quoted"] or token["argument"] or bare or "")


def _alias(token: re.Match[str], table: Table) -> str:
    name, bare = _name(token), token["bare"]
    if name in table.positions:
        return f"_{table.position(name)}_"
    if bare:
        owner, dot, attribute = bare.rpartition(".")
        if bare.split(".")[0] in _NAMESPACES or keyword.iskeyword(bare):
            return bare
        if dot and not name:  # a method, as in x.clip(0, 1)
            return f"_{table.position(owner)}_.{attribute}"
        for spaced in (column for column in table.positions if column.startswith(bare)):
            if name and token.string.startswith(spaced, token.start()):
                raise InputError(f"column {quote(spaced)} must stand in `backticks` in a formula")
    return f"_{table.position(name)}_" if name else token[0]


def _expand(code: str, others: list[str]) -> tuple[list[Term], list[Term]]:
    parser = DefaultFormulaParser()
    context = {"__formulaic_variables_available__": others}
    tree = parser.get_ast(code, context=context)
    if not isinstance(tree, ASTNode) or tree.operator.symbol != "~":
        raise InputError("it must have the form 'y ~ x1 + x2'")
    responses, predictors = tree.args
    if any(node.operator.symbol != "+" for node in _nodes(responses)):
        raise InputError("responses are joined by +; for arithmetic write I(...), as in I(y - x)")
    _check_expansion(predictors, len(others))
    terms = parser.get_terms(code, context=context)
    left, right = list(terms.lhs), list(terms.rhs)
    if not right or not left or any(term.degree == 0 for term in left):
        raise InputError("it needs a column on the left and at least one term on the right")
    if set(left) & set(right):
        raise InputError("a response is also among the predictors")
    if max(len(term.factors) for term in right) > MAX_INTERACTION:
        raise InputError(f"a term may multiply at most {MAX_INTERACTION} factors")
    check_size("its design", 0, len(right))
    return left, right


def _nodes(tree: object) -> list[ASTNode]:
    """Every operator, parents first. A long sum is too deep a tree for recursion."""
    nodes = [tree] if isinstance(tree, ASTNode) else []
    for node in nodes:
        nodes.extend(arg for arg in node.args if isinstance(arg, ASTNode))
    return nodes


def _check_expansion(tree: object, dot: int) -> None:
    """Bound the number of terms without forming them, and refuse operators that would mislead."""
    sizes: dict[int, int] = {}
    for node in reversed(_nodes(tree)):
        counts = [sizes.get(id(arg), 1) for arg in node.args]
        sizes[id(node)] = dot if node.operator.symbol == "." else _count(node, counts)
        if sizes[id(node)] > MAX_PRODUCTS:
            raise InputError(f"it expands to more than {MAX_PRODUCTS:,} products")


def _count(node: ASTNode, counts: list[int]) -> int:
    match node.operator.symbol:
        case "|":
            raise InputError("a group term stands in its own parentheses, as in y ~ x + (1|g)")
        case "**" | "^":
            power = str(list(node.args)[1])
            if counts[0] == 1:
                raise InputError("a power of one column is that column; write I(x**2) for a square")
            if not power.isdecimal() or not 1 <= int(power) <= MAX_INTERACTION:
                raise InputError(f"a power must be a whole number from 1 to {MAX_INTERACTION}")
            return int(counts[0] ** int(power))
        case ":":
            return math.prod(counts)
        case "*":
            return math.prod(counts) + sum(counts)
        case _:
            return sum(counts)
