"""From the text of a hypothesis to its cells. The text is parsed, and never run."""

import math
import re
import unicodedata
from collections.abc import Iterator

from validation.compare.hypotheses.cells import cells_of
from validation.compare.hypotheses.forms import FUNCTIONS, Call, Cell, Entry, Form
from validation.compare.hypotheses.names import Names
from validation.core.errors import InputError
from validation.core.text import quote

_LONGEST, _DEEPEST = 5000, 40
_NUMBER = re.compile(r"([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_WORD = re.compile(r"[^\W\d][\w.]*|`[^`]*`")
_SYMBOL = re.compile(r"<=|>=|==|!=|\*\*|&&|[-+*/^()<>=&≤≥−]")
_SAME_AS = {"==": "=", "≤": "<=", "≥": ">=", "−": "-", "**": "^", "&": "and", "&&": "and"}
_RELATIONS = ("=", "<", ">", "<=", ">=")
_HINTS = {
    "!=": "to test that, test the equality: no restriction is its alternative",
    "or": "only 'and' joins conditions; test the two sides as separate hypotheses",
}

Token = str | float | Entry


def parse(text: str, names: Names) -> list[Cell]:
    if not isinstance(text, str) or not 0 < len(text.strip()) <= _LONGEST:
        raise InputError(f"a hypothesis is text such as 'a > 0', of up to {_LONGEST:,} characters")
    return cells_of(_Parser([*_tokens(unicodedata.normalize("NFC", text), names)]).relations())


def _tokens(text: str, names: Names) -> Iterator[Token]:
    """The longest known name is taken whole, so that I(x**2) or a:b needs no quoting."""
    spellings = sorted(filter(None, names.spellings), key=len, reverse=True)
    while text := text.lstrip():
        found = _NUMBER.match(text) or _WORD.match(text) or _SYMBOL.match(text)
        word = found[0] if found else ""
        known = next((name for name in spellings if _starts(text, name)), "")
        is_call = word in FUNCTIONS and text[len(word) :].lstrip().startswith("(")
        is_name = _WORD.fullmatch(word) and word != "and" and not is_call
        if len(known) <= len(word) and not is_name:
            if not word:
                raise InputError(f"{quote(text[0])} has no meaning here")
            yield float(word) if _NUMBER.fullmatch(word) else _SAME_AS.get(word, word)
            text = text[len(word) :]
        elif word in _HINTS and not known:
            raise InputError(_HINTS[word])
        else:
            name = max(known, word, key=len)
            index, text = _index(text[len(name) :])
            yield names.find(name.strip("`") if name != known else name, index)


def _starts(text: str, name: str) -> bool:
    return text.startswith(name) and not re.fullmatch(r"\w\w", text[len(name) - 1 : len(name) + 1])


def _index(text: str) -> tuple[str | None, str]:
    """What stands in any brackets that open the text, and the rest. Labels may hold brackets."""
    if not text.startswith("["):
        return None, text
    depth = 0
    for end, character in enumerate(text):
        depth += (character == "[") - (character == "]")
        if not depth:
            return text[1:end], text[end + 1 :]
    raise InputError("a '[' is never closed")


class _Parser:
    """Recursive descent, with arithmetic's usual precedence."""

    def __init__(self, tokens: list[Token]) -> None:
        self._left, self._depth = tokens[::-1], 0

    def _take(self, *symbols: str) -> str | None:
        return str(self._left.pop()) if self._left and self._left[-1] in symbols else None

    def _unexpected(self, wanted: str) -> InputError:
        found = str(self._left[-1]) if self._left else ""
        where = f"at {quote(found)}" if found else "at the end"
        return InputError(_HINTS.get(found, f"expected {wanted} {where}"))

    def relations(self) -> list[tuple[Form, str, Form]]:
        found: list[tuple[Form, str, Form]] = []
        while True:
            left, before = self._sum(), len(found)
            while relation := self._take(*_RELATIONS):
                found.append((left, relation, left := self._sum()))
            if len(found) == before:
                raise self._unexpected("=, < or >")
            if not self._left:
                return found
            if not self._take("and"):
                raise self._unexpected("'and'")

    def _sum(self) -> Form:
        total = self._product()
        while sign := self._take("+", "-"):
            total += self._product() * (1 if sign == "+" else -1)
        return total

    def _product(self) -> Form:
        total, count = self._factor(), 0
        while operator := self._take("*", "/"):
            total, count = _applied(operator, total, self._factor()), count + 1
            if count > _DEEPEST:
                raise InputError("it multiplies too many factors")
        return total

    def _factor(self) -> Form:
        if (depth := self._depth) > _DEEPEST:
            raise InputError("it is nested too deeply")
        self._depth += 1
        if sign := self._take("+", "-"):
            found = self._factor() * (1 if sign == "+" else -1)
        else:
            found = self._simple()
            found = _applied("^", found, self._factor()) if self._take("^") else found
        self._depth = depth
        return found

    def _simple(self) -> Form:
        function = self._take(*FUNCTIONS)
        if self._take("("):
            inside = self._sum()
            if not self._take(")"):
                raise self._unexpected("')'")
            return _applied(function, inside) if function else inside
        if not self._left or isinstance(token := self._left[-1], str):
            raise self._unexpected("a name or a number")
        self._left.pop()
        return Form.of(token) if isinstance(token, Entry) else _number(token)


def _applied(name: str, *arguments: Form) -> Form:
    """As a linear form, wherever it is one."""
    first, last = arguments[0], arguments[-1]
    if not (first.terms or last.terms):
        with_numbers = Form.of(Call(name, arguments))
        return _number(float(with_numbers.at({})))
    if name == "*" and not (first.terms and last.terms):
        return last * first.constant if last.terms else first * last.constant
    if name == "/" and not last.terms:
        return first * _applied("/", Form((), 1.0), last).constant
    return Form.of(Call(name, arguments))


def _number(value: float) -> Form:
    if not math.isfinite(value):
        raise InputError("a number in it is not finite")
    return Form((), value)
