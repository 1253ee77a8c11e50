"""Parse a formula against a header.

A formula is code, and a column's name is not: each name is replaced by an alias such as `_3_`
before formulaic sees anything, and put back in what the user reads. `_3c_` is the same column
read as labels.
"""

import ast
import keyword
import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, product
from typing import Any

from formulaic import SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.algos import tokenize
from formulaic.parser.types import ASTNode, Factor, Term

from validation.core.errors import InputError
from validation.core.text import quote, tidy
from validation.data.columns import Kind, Use
from validation.data.levels import stated_levels
from validation.data.limits import MAX_INTERACTION, MAX_PRODUCTS, check_size
from validation.data.table import Table

_TOKEN = re.compile(
    r"""`(?P<quoted>[^`]*)`|\bQ\(\s*(?P<mark>["'])(?P<argument>.*?)(?P=mark)\s*\)"""
    r"""|"[^"]*"|'[^']*'|(?<![\w.])(?P<bare>[^\W\d][\w.]*)(?P<call>(?=\s*(?:\(|=(?!=))))?"""
)
_ALIAS = re.compile(r"\b_(\d+)(c?)_\b")
# A column that stands alone in C(...), or is compared with text.
_AS_LABELS = re.compile(
    r"""(\bC\(\s*(?=_\d+_\s*[,)])|['"]\s*[=!]=\s*"""
    r"""|\b(?=_\d+_(?:\s*[=!]=|\.isin\()[\s\[({]*['"]))_(\d+)_"""
)
_CBIND = re.compile(r"\s*cbind\s*\((.*)\)\s*", re.DOTALL)
_SUMMAND = re.compile(r"(?:^|\+)\s*(?P<offset>offset\s*)?\((?P<inside> *)\)\s*(?=[-+]|$)")
_FROM_R = {"factor(": "C", "as.factor(": "C", "TRUE": "True", "FALSE": "False"}
_OF_EVERY = re.compile(r"\b(scale|center)\(\s*\.\s*\)")
NOTHING = "(nothing)"
"""The one column of y ~ 0: zeros, so that its weight has no effect and integrates to 1."""
_NAMESPACES = ("np", "contr")
_ROW_WISE = {"np", "C", "I", "abs", "sqrt", "exp", "log", "log2", "log10", "log1p", "sin", "cos"}


@dataclass(frozen=True)
class TermList:
    """The terms on one side of the tilde, in aliases.

    `kind` is what its columns should hold, unless C(...) has `declared` them to be labels.
    """

    terms: SimpleFormula
    header: tuple[str, ...]
    kind: Kind = Kind.EITHER
    declared: frozenset[str] = frozenset()

    @cached_property
    def variables(self) -> dict[str, Use]:
        """The terms' columns, by alias. What is compared with a number is numbers."""
        uses = {match[0]: self.use(match[1], match[2]) for match in _ALIAS.finditer(self._code)}
        numeric = [alias for alias, value in self.compared if not isinstance(value, str)]
        return uses | {alias: Use(uses[alias].name, Kind.NUMBERS) for alias in numeric}

    @property
    def uses(self) -> list[Use]:
        return list(self.variables.values())

    @property
    def compared(self) -> Iterator[tuple[str, object]]:
        """Each alias that is compared with a constant, and that constant."""
        codes = (f.expr for t in self.terms for f in t.factors if f.eval_method.value == "python")
        for node in (node for code in codes for node in ast.walk(ast.parse(code))):
            match node:
                case ast.Compare(a, _, [b]) | ast.Call(ast.Attribute(a, "isin"), [b]):
                    parts: Any = [getattr(x, "operand", x) for x in (a, *getattr(b, "elts", [b]))]
                    names = [x.id for x in parts if _ALIAS.fullmatch(getattr(x, "id", ""))]
                    yield from product(names, [x.value for x in parts if type(x) is ast.Constant])

    def use(self, position: str, as_labels: object) -> Use:
        vouched = (name := self.header[int(position)]) in self.declared
        if as_labels:
            return Use(name, Kind.FACTOR if vouched else Kind.GROUPS)
        return Use(name, Kind.DECLARED if vouched and self.kind is Kind.EITHER else self.kind)

    def column_of(self, factor: str) -> str | None:
        """The column that a factor is, bare or in C(...)."""
        match = re.fullmatch(r"_(\d+)_|C\(_(\d+)c_[,)].*", factor)
        return match and self.header[int(match[1] or match[2])]

    def with_terms(self, terms: list[Term]) -> "TermList":
        """The intercept goes first."""
        ordered = sorted(terms, key=lambda term: term.degree > 0)
        return replace(self, terms=SimpleFormula(ordered, _ordering="none"))

    @property
    def is_row_wise(self) -> bool:
        """Whether it is certain that no row's terms depend on the other rows' numbers."""
        words = re.findall(r"\b[^\W\d]\w*|[@[]", _ALIAS.sub("", self._code))
        return _ROW_WISE.issuperset(words)

    @property
    def is_difference(self) -> bool:
        return bool(re.fullmatch(r"I\(_\d+_ - _\d+_\)", self._code))

    def restore(self, text: str) -> str:
        """Put the user's names back."""
        return _restore(text, self.header)

    @property
    def _code(self) -> str:
        return " ".join(factor.expr for term in self.terms for factor in term.factors)


@dataclass(frozen=True)
class BarTerm:
    """(effects | by): what varies, and the columns whose combinations it varies by."""

    effects: TermList
    by: tuple[Use, ...]
    correlated: bool

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(use.name for use in self.by)


@dataclass(frozen=True)
class Formula:
    """A parsed formula, with the intercept first and the other terms as they were written."""

    text: str
    responses: TermList
    predictors: TermList
    groups: tuple[BarTerm, ...] = ()
    offset: TermList | None = None
    trials: TermList | None = None
    weights: Use | None = None
    event: Use | None = None

    @property
    def inputs(self) -> list[TermList]:
        """Every side that is computed from columns, but for the responses and their trials."""
        return [self.predictors, *(g.effects for g in self.groups), *filter(None, [self.offset])]

    @cached_property
    def only_grouping(self) -> list[Use]:
        """The columns that are grouped by and are in no term, so that new rows may add labels."""
        inputs = {use for side in self.inputs for use in side.uses}
        return [use for group in self.groups for use in group.by if use not in inputs]

    @property
    def uses(self) -> list[Use]:
        sides = [self.responses, *self.inputs, *filter(None, [self.trials])]
        uses = [*(use for side in sides for use in side.uses), *self.only_grouping]
        return list(dict.fromkeys(filter(None, [*uses, self.weights, self.event])))


def mentioned_names(text: str) -> set[str]:
    """The names in a formula that may be columns."""
    if not isinstance(text, str):
        raise InputError(f"a formula must be text, such as 'y ~ x1 + x2', not {text!r}")
    return {name for token in _TOKEN.finditer(_composed(text)) if (name := _name(token))}


def parse(text: str, table: Table, allow_null: bool = False) -> Formula:
    """Parse a formula. Its `.` stands for every column that has no other part to play."""
    code = _TOKEN.sub(lambda token: _alias(token, table), _composed(text))
    code = _AS_LABELS.sub(r"\1_\2c_", code)
    if code.count("~") != 1 or not all(side.strip() for side in code.split("~")):
        raise InputError(f"formula {quote(text)} must have the form 'y ~ x1 + x2'")
    (responses, predictors), header = code.split("~"), table.header
    roles = {role: f"_{table.position(name)}_" for role, name in table.roles.items()}
    declared = frozenset(header[int(j)] for j in re.findall(r"\bC\(\s*_(\d+)c_", code))
    for name in table.options.codes:  # misspelt, it would leave labels where numbers were meant
        table.position(name)
    blank = TermList(SimpleFormula([]), header, Kind.EITHER, declared)
    try:
        predictors, bars, offsets = _cut_out(predictors)
        used = " ".join([responses, *(by for _, _, by in bars), *offsets, *roles.values()])
        taken = {header[int(j)] for j, _ in _ALIAS.findall(used)} | {*table.index, ""}
        others = [f"_{j}_" for j, name in enumerate(header) if name not in taken]
        predictors = _OF_EVERY.sub(
            lambda m: f"({' + '.join(f'{m[1]}({x})' for x in others)})", predictors
        )
        responses, trials = _successes_and_trials(responses, roles.get("trials"))
        left, right = _expand(f"{responses} ~ {predictors}", others)
        if "event" in roles and re.search(roles["event"][:-1] + "c?_", f"{left} {right}"):
            raise InputError("the event column is part of the response, so leave it out")
        if not right and not allow_null:
            raise InputError("it has no term on the right, so it serves only as a null in compare")
        right = right or [Term([Factor(NOTHING, eval_method="lookup")])]
        groups = [term for bar in bars for term in _group_terms(responses, blank, *bar)]
        if len({(frozenset(g.effects.terms), frozenset(g.names)) for g in groups}) < len(groups):
            raise InputError("a group term is there twice")
        total = " + ".join(f"({part})" for part in [*offsets, roles.get("offset")] if part)
        offset, count = (_expand(f"{responses} ~ 0 + I({x or 0})", [])[1] for x in (total, trials))
    except (FormulaicError, SyntaxError, InputError) as error:
        reason = _restore(str(error).splitlines()[0], header)
        raise InputError(f"formula {quote(text)}: {tidy(reason)}") from None
    return Formula(
        text,
        replace(blank, kind=_response_kind(left, blank, table)).with_terms(left),
        blank.with_terms(right),
        tuple(groups),
        blank.with_terms(offset) if total else None,
        replace(blank, kind=Kind.NUMBERS).with_terms(count) if trials else None,
        Use(table.roles["weights"], Kind.NUMBERS) if "weights" in roles else None,
        Use(table.roles["event"], Kind.EVENT) if "event" in roles else None,
    )


def _response_kind(left: list[Term], blank: TermList, table: Table) -> Kind:
    column = _ALIAS.fullmatch(str(left[0])) and len(left) == 1 and blank.column_of(str(left[0]))
    if table.options.levels and not column:
        raise InputError("--levels needs a response that is one column, as in 'rating ~ x'")
    return Kind.LEVELS if column and stated_levels(table, column) else Kind.RESPONSE


def _cut_out(predictors: str) -> tuple[str, list[list[str]], list[str]]:
    """Cut out what formulaic does not know: lme4's group terms and R's offset(...).

    Gives the rest, each group term as its effects, bar and grouping, and each offset's argument.
    """
    bars, offsets, rest = list[list[str]](), list[str](), predictors
    for match in reversed([*_SUMMAND.finditer(_outline(predictors))]):
        inside = predictors[slice(*match.span("inside"))]
        if match["offset"]:
            offsets.insert(0, inside)
        elif bar := re.fullmatch(r"[^|]*(\|\|?)[^|]*", _outline(inside)):
            bars.insert(0, [inside[: bar.start(1)], bar[1], inside[bar.end(1) :]])
        else:
            continue
        rest = rest[: match.start()] + rest[match.end() :]
    if re.search(r"\boffset\s*\(", rest) or any(
        t.kind is t.Kind.OPERATOR and "|" in t.token for t in tokenize(rest)
    ):
        raise InputError(
            "a group term, in its own parentheses, or an offset must be added on its own, as in "
            "y ~ x + (1|g) + offset(log(t))"
        )
    return rest.strip() or "1", bars, offsets


def _outline(code: str) -> str:
    """The code with whatever stands in quotes or inside brackets turned into spaces."""
    code = re.sub(r""""[^"]*"|'[^']*'""", lambda text: " " * len(text[0]), code)
    depths = accumulate((c in "([{") - (c in ")]}") for c in code)
    return "".join(" " if d > (c in "([{") else c for c, d in zip(code, depths, strict=True))


def _successes_and_trials(responses: str, trials: str | None) -> tuple[str, str | None]:
    """From cbind(successes, failures). With cbind(k, n - k), new rows need only n."""
    if not (match := _CBIND.fullmatch(responses)):
        return responses, trials
    parts = getattr(ast.parse(f"({match[1]},)", mode="eval").body, "elts", [])
    if len(parts) != 2:
        raise InputError("cbind takes successes and failures; several responses are joined by +")
    if trials:
        raise InputError("cbind already gives the trials, so leave out --trials")
    successes, failures = map(ast.unparse, parts)
    trials = f"({successes}) + ({failures})"
    match parts[1]:
        case ast.BinOp(total, ast.Sub(), part) if ast.unparse(part) == successes:
            trials = ast.unparse(total)
    return successes if _ALIAS.fullmatch(successes) else f"I({successes})", trials


def _group_terms(responses: str, blank: TermList, varying: str, bar: str, by: str) -> list[BarTerm]:
    """One for each term of the grouping: (1|a/b) is (1|a) + (1|a:b)."""
    if not (varying.strip() and by.strip()):
        raise InputError("a group term needs both sides of its bar, as in (1|g) or (x|g)")
    effects, found = blank.with_terms(_expand(f"{responses} ~ {varying}", [])[1]), []
    if not effects.terms:
        raise InputError("a group term needs an effect that varies, as in (1|g) or (x|g)")
    for term in _expand(f"{responses} ~ 0 + {by}", [])[1]:
        uses = []
        for factor in term.factors:
            if not (match := re.fullmatch(r"(I\(|C\(|C\(I\()?_(\d+)c?_\)*", factor.expr)):
                raise InputError("a group term varies by columns, as in (1|a), (1|a:b) or (1|a/b)")
            use = blank.use(match[2], as_labels=True)
            uses.append(Use(use.name, Kind.NUMBERS) if "I" in factor.expr else use)
        found.append(BarTerm(effects, tuple(uses), correlated=bar == "|"))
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
        if (spelt := bare if name else f"{bare}(") in _FROM_R:
            return _FROM_R[spelt]
        if dot and not name:  # a method, as in x.clip(0, 1)
            return f"_{table.position(owner)}_.{attribute}"
        for spaced in (column for column in table.positions if column.startswith(bare)):
            if name and token.string.startswith(spaced, token.start()):
                raise InputError(f"column {quote(spaced)} must stand in `backticks` in a formula")
    return f"_{table.position(name)}_" if name else token[0]


def _expand(code: str, others: list[str]) -> tuple[list[Term], list[Term]]:
    """The terms on each side. `others` are the aliases that a dot stands for."""
    parser = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.TWOSIDED)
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
    if not left or any(term.degree == 0 for term in left):
        raise InputError("it needs a column on the left")
    if set(left) & set(right):
        raise InputError("a response is also among the predictors")
    if max((len(term.factors) for term in right), default=0) > MAX_INTERACTION:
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
