"""From tokens to a tree. Stan's compiler has accepted the program, so little is checked here."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from validation.backends.stan.syntax import (
    BLOCKS,
    NOTHING,
    Body,
    Expr,
    Function,
    Program,
    Statement,
    Type,
    UnreadableError,
    call,
    index,
    literal,
    name,
)
from validation.backends.stan.tokens import Line, Token, tokens_of

T = TypeVar("T")

_LEVELS = ["?", "||", "&&", "== !=", "< <= > >=", "+ -", "* / % .* ./", "%/% \\", "", "^ .^"]
_POWER = {operator: power for power, each in enumerate(_LEVELS, 1) for operator in each.split()}
_PREFIX = _LEVELS.index("") + 1
_ASSIGNMENTS = ("=", "+=", "-=", "*=", "/=", ".*=", "./=")
_TYPES = """array int real vector row_vector matrix simplex unit_vector ordered positive_ordered
    sum_to_zero_vector sum_to_zero_matrix cov_matrix corr_matrix cholesky_factor_cov
    cholesky_factor_corr row_stochastic_matrix column_stochastic_matrix""".split()  # noqa: SIM905


def parse(tokens: list[Token]) -> Program:
    """Calls of `print` are left out."""
    return _Parser(tokens).program()


def functions_in(code: str) -> tuple[Function, ...]:
    return parse([*tokens_of(f"functions {{ {code} }}", ())]).functions


class _Parser:
    def __init__(self, tokens: list[Token]) -> None:
        self._tokens = [Token("", Line(0)), *reversed(tokens)]

    @property
    def _next(self) -> str:
        return self._tokens[-1].text

    def _take(self, expected: str = "") -> str:
        text, line = self._tokens.pop()
        if (expected and text != expected) or text == "tuple" or text.startswith("complex"):
            raise UnreadableError(f"{text!r} on {line} is not followed")
        return text

    def _took(self, *texts: str) -> bool:
        return self._next in texts and bool(self._take())

    def _list(self, item: Callable[[], T], close: str) -> list[T]:
        items = [] if self._next == close else [item()]
        while self._took(",", "|"):
            items += [] if self._next == ")" else [item()]
        self._take(close)
        return items

    def program(self) -> Program:
        keys, blocks = {title: key for key, title in BLOCKS.items()}, {}
        functions = tuple(self._functions()) if self._took("functions") else ()
        while self._next:
            title = self._take()
            title += f" {self._take()}" if title in ("transformed", "generated") else ""
            try:
                blocks[keys[title]] = self._body()
            except UnreadableError:
                if keys[title] != "generated":
                    raise
                break  # the density does not need them
        return Program(functions, **blocks)

    def _functions(self) -> Iterator[Function]:
        self._take("{")
        while not self._took("}"):
            function, returns = self._formal()
            self._take("(")
            formals = dict(self._list(self._formal, ")"))
            if not self._took(";"):  # a declaration alone is no longer needed
                yield Function(returns, function, formals, self._body())

    def _formal(self) -> tuple[str, str]:
        words: list[str] = []
        while self._next not in ("(", ")", ",") or words.count("[") > words.count("]"):
            words.append(self._take())
        return words[-1], " ".join(words[:-1])

    def _body(self) -> Body:
        if not self._took("{"):
            return tuple(self._statement())
        body: list[Statement] = []
        while not self._took("}"):
            body += self._statement()
        return tuple(body)

    def _statement(self) -> Iterator[Statement]:
        word, line = self._tokens[-1]
        if word in _TYPES:
            yield from self._declarations(line)
        elif word in ("{", "profile"):
            if self._took("profile"):
                self._primary()
            yield Statement("block", line, (), (self._body(),))
        elif self._took("if", "while"):
            self._take("(")
            (condition,), bodies = self._list(self._expr, ")"), [self._body()]
            if word == "if":
                bodies.append(self._body() if self._took("else") else ())
            yield Statement(word, line, (condition,), tuple(bodies))
        elif self._took("for"):
            _, variable, _, over = self._take("("), self._take(), self._take("in"), self._index()
            self._take(")")
            ends = over.args if over.kind == "range" else (over,)
            yield Statement("for", line, ends, (self._body(),), variable)
        elif self._took("return", "break", "continue"):
            yield Statement(word, line, tuple(self._list(self._expr, ";")))
        elif not self._took(";"):
            simple = self._simple(line)
            self._take(";")
            yield from [] if word == "print" else [simple]

    def _simple(self, line: Line) -> Statement:
        first = self._expr()
        if self._next in _ASSIGNMENTS:
            operator, value = self._take(), self._expr()
            if first == name("target"):
                return Statement("increment", line, (value,))
            return Statement("assign", line, (first, value), name=operator)
        if not self._took("~"):
            return Statement("call", line, (first,))
        family, _ = self._take(), self._take("(")
        density, ends = call(family, first, *self._list(self._expr, ")")), []
        if self._took("T"):
            self._take("[")
            ends = self._list(self._index, "]")
        return Statement("tilde", line, (density, *ends))

    def _declarations(self, line: Line) -> Iterator[Statement]:
        dims = self._sizes() if self._took("array") else ()
        base = self._take()
        bounds = dict(self._list(self._bound, ">")) if self._took("<") else {}
        kind = Type(base, self._sizes(), dims, bounds)

        def one() -> Statement:
            variable, value = self._take(), (self._expr(),) if self._took("=") else ()
            return Statement("declare", line, value, name=variable, type=kind)

        yield from self._list(one, ";")

    def _sizes(self) -> tuple[Expr, ...]:
        return tuple(self._list(self._expr, "]")) if self._took("[") else ()

    def _bound(self) -> tuple[str, Expr]:
        key, _ = self._take(), self._take("=")
        return key, self._expr(above=_POWER[">"])

    def _index(self) -> Expr:
        def end() -> Expr:
            return NOTHING if self._next in (":", ",", "]") else self._expr()

        first = end()
        return Expr("range", "", (first, end())) if self._took(":") else first

    def _expr(self, above: int = 0) -> Expr:
        """By precedence climbing: it takes the operators that bind more tightly than `above`."""
        if self._next in ("-", "+", "!"):
            left = Expr("prefix", self._take(), (self._expr(_PREFIX),))
        else:
            left = self._postfix(self._primary())
        while (power := _POWER.get(self._next, 0)) > above:
            if (operator := self._take()) == "?":
                then, _ = self._expr(), self._take(":")
                left = Expr("choice", "", (left, then, self._expr()))
            else:
                left = Expr("infix", operator, (left, self._expr(min(power, _PREFIX))))
        return left

    def _postfix(self, base: Expr) -> Expr:
        if self._took("'"):
            return self._postfix(Expr("transpose", "", (base,)))
        if self._took("["):
            return self._postfix(index(base, *self._list(self._index, "]") or [NOTHING]))
        return base

    def _primary(self) -> Expr:
        text = self._take()
        if text == "(":
            inner, _ = self._expr(), self._take(")")
            return inner
        if close := {"{": "}", "[": "]"}.get(text):
            return Expr("list", text + close, tuple(self._list(self._expr, close)))
        if not text[0].isalpha():
            return literal(text)
        return call(text, *self._list(self._expr, ")")) if self._took("(") else name(text)
