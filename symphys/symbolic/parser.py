"""Reads equations and inequalities. Text is only ever matched against this grammar."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple, NoReturn

import sympy

from symphys.errors import ExpressionError, LimitError, suggestion
from symphys.symbolic.atoms import Slope, number, symbol
from symphys.symbolic.names import lookalike as lookalike
from symphys.symbolic.operators import apply
from symphys.symbolic.printing import quote
from symphys.symbolic.trees import adopt, call, check_numbers, function_list, function_names, power

MAX_LENGTH = 50_000
MAX_DEPTH = 40
MAX_FACTORS = 100
MAX_ORDER = 4

_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"|`(?P<quoted>[^`]+)`"
    r"|(?P<name>[^\W\d][\w\u0300-\u036f]*)"
    r"|(?P<mark>\*\*|<=|>=|\S)"
)
_TYPOGRAPHIC = {"^": "**", "−": "-", "×": "*", "·": "*", "≤": "<=", "≥": ">="}
_COMPARISONS = ("<", "<=", ">", ">=")


class Parsed(NamedTuple):
    """Expressions, the comparisons between them, and their names in order of appearance."""

    sides: tuple[sympy.Expr, ...]
    comparisons: tuple[str, ...]
    names: tuple[str, ...]


class _Token(NamedTuple):
    kind: str | None
    text: str
    position: int


def parse(text: str) -> sympy.Expr:
    """Read one expression.

    Examples
    --------
    >>> parse("a * x^2 + sqrt(`Age (day)`)")
    sqrt(Age (day)) + a*x**2
    """
    return parse_expression(text).sides[0]


def parse_expression(text: str) -> Parsed:
    """Read one expression, keeping the order of its names."""
    parsed = parse_comparisons(text)
    if parsed.comparisons:
        raise ExpressionError(f"{_excerpt(text)} is a comparison, where a formula was expected.")
    return parsed


def parse_comparisons(text: str) -> Parsed:
    """Read expressions joined by any number of ``<``, ``<=``, ``>`` and ``>=``."""
    return _read(text)[0]


def operations(text: str) -> tuple[sympy.Expr, ...]:
    """Return each quotient, power and call as it was written, before anything could cancel it.

    The text has a real value exactly where all of them have one.

    Examples
    --------
    >>> operations("log(y) + x/x > log(y)")
    (log(y), 1/x)
    """
    return _read(text)[1]


@lru_cache(maxsize=1024)
def _read(text: str) -> tuple[Parsed, tuple[sympy.Expr, ...]]:
    if len(text) > MAX_LENGTH:
        raise LimitError(
            f"An expression of {len(text):,} characters is past the limit of {MAX_LENGTH:,}. "
            "Split it into several equations."
        )
    parser = _Parser(text)
    return parser.comparisons(), tuple(parser.operations)


def rename(text: str, names: Mapping[str, str]) -> str:
    """Return the same text with other names in it."""

    def swap(match: re.Match[str]) -> str:
        name = match["quoted"] or match["name"]
        reserved = match["name"] and (name == "pi" or _is_called(match))
        return quote(names[name]) if name in names and not reserved else match[0]

    return _TOKEN.sub(swap, text)


def explicit_pi(text: str) -> str:
    """Return the same text with the constant written as ``pi()``, which no name can be."""
    return _TOKEN.sub(
        lambda match: "pi()" if match["name"] == "pi" and not _is_called(match) else match[0], text
    )


def has_doubtful_pi(text: str) -> bool:
    """Whether a bare ``pi`` could mean a name. Beside the name in back-quotes, it cannot."""
    return "pi" in text and explicit_pi(text) != text and "pi" not in parse_comparisons(text).names


def _is_called(match: re.Match[str]) -> bool:
    return match.string[match.end() :].lstrip()[:1] == "("


def _excerpt(text: str) -> str:
    return repr(text if len(text) <= 120 else text[:117] + "...")


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = [_Token("end", "", len(text))]
        for match in reversed(list(_TOKEN.finditer(text))):
            found = match[match.lastgroup or 0]
            spelled = _TYPOGRAPHIC.get(found, found) if match.lastgroup == "mark" else found
            self.tokens.append(_Token(match.lastgroup, spelled, match.start()))
        self.names: dict[str, None] = {}
        self.operations: dict[sympy.Expr, None] = {}
        self.depth = 0

    def noted(self, value: sympy.Expr) -> sympy.Expr:
        if not value.is_Rational:
            self.operations[value] = None
        return value

    def fail(self, problem: str) -> NoReturn:
        raise ExpressionError(f"Cannot read {_excerpt(self.text)}: {problem}")

    def unexpected(self, wanted: str) -> NoReturn:
        kind, text, position = self.tokens[-1]
        if kind == "end":
            self.fail(f"it ends where {wanted} was expected.")
        hint = ""
        if text in ("=", "!"):
            hint = " An equation is only the right-hand side, and a rule uses <, <=, > or >=."
        elif kind != "mark" or text == "(":
            hint = " Write * to multiply, and put a name with spaces in back-quotes."
        self.fail(f"found {text!r} at character {position + 1}, not {wanted}.{hint}")

    def take(self, *marks: str) -> str | None:
        if self.tokens[-1].kind == "mark" and self.tokens[-1].text in marks:
            return self.tokens.pop().text
        return None

    def comparisons(self) -> Parsed:
        sides, marks = [self.sum()], []
        while mark := self.take(*_COMPARISONS):
            marks.append(mark)
            sides.append(self.sum())
        if self.tokens[-1].kind != "end":
            self.unexpected("an operator")
        try:
            # SymPy may have brought in its own Abs, or found that a constant is not real.
            adopted = tuple(check_numbers(adopt(side)) for side in sides)
        except ExpressionError as error:
            self.fail(str(error))
        return Parsed(adopted, tuple(marks), tuple(self.names))

    def sum(self) -> sympy.Expr:
        terms = [self.product()]
        while mark := self.take("+", "-"):
            terms.append(self.product() if mark == "+" else -self.product())
        return sympy.Add(*terms)

    def product(self) -> sympy.Expr:
        factors = [self.signed()]
        while mark := self.take("*", "/"):
            if len(factors) == MAX_FACTORS:
                raise LimitError(f"A product is past the limit of {MAX_FACTORS} factors.")
            factor = self.signed()
            if mark == "/" and factor == 0:
                self.fail("it divides by zero.")
            factors.append(factor if mark == "*" else self.noted(1 / factor))
        return sympy.Mul(*factors)

    def signed(self) -> sympy.Expr:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise LimitError(
                f"{_excerpt(self.text)} nests deeper than the limit of {MAX_DEPTH}. "
                "Split it into several equations."
            )
        if mark := self.take("+", "-"):
            value = self.signed() if mark == "+" else -self.signed()
        else:
            value = self.operand()
            if self.take("**"):
                value = self.noted(power(value, self.signed()))
        if value in (sympy.zoo, sympy.nan):
            self.fail("it divides by zero.")
        self.depth -= 1
        return value

    def operand(self) -> sympy.Expr:
        if self.take("("):
            return self.closed(self.sum())
        if self.tokens[-1].kind in ("mark", "end"):
            self.unexpected("a number or a name")
        kind, text, _ = self.tokens.pop()
        if kind == "number":
            return number(float(text))
        if kind == "name":
            if not text.isidentifier():
                self.fail(f"{text!r} is not a name. Write a power with ** or ^.")
            if self.take("("):
                return self.closed(sympy.pi if text == "pi" else self.noted(self.call(text)))
            if text == "pi":
                return sympy.pi
        self.names[text] = None
        return symbol(text)

    def closed(self, value: sympy.Expr) -> sympy.Expr:
        if not self.take(")"):
            self.unexpected("a closing bracket")
        return value

    def call(self, name: str) -> sympy.Expr:
        name = {"ln": "log", "arctan": "atan"}.get(name, name)
        if name != "d" and name not in function_names():
            hint = suggestion(name, function_names())
            self.fail(f"{name!r} is an unknown function.{hint} {function_list()}")
        arguments = [self.sum()]
        while self.take(","):
            arguments.append(self.sum())
        if name == "d":
            if len(arguments) < 2 or not all(variable.is_Symbol for variable in arguments[1:]):
                self.fail("d takes an expression and then inputs, as in d(y, x) or d(y, x, x).")
            slope = Slope(*arguments)
            if _order(slope) > MAX_ORDER:
                raise LimitError(f"A derivative is past the limit of order {MAX_ORDER}.")
            return slope
        if name == "sqrt":
            if len(arguments) != 1:
                self.fail(f"sqrt takes one argument, not {len(arguments)}.")
            return power(arguments[0], sympy.S.Half)
        if name == "log" and len(arguments) == 2:
            above, below = (self.noted(apply("log", argument)) for argument in arguments)
            return above * self.noted(1 / below)
        return call(name, arguments)


def _order(expression: sympy.Expr) -> int:
    own = len(expression.args) - 1 if isinstance(expression, Slope) else 0
    return own + max(map(_order, expression.args), default=0)
