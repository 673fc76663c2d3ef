"""Reads equations and rules, and rewrites the names in their text."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import NamedTuple

import sympy

from symphys.errors import ExpressionError, LimitError
from symphys.symbolic.grammar import Parser, excerpt
from symphys.symbolic.names import lookalike as lookalike
from symphys.symbolic.printing import quote
from symphys.symbolic.statements import Statement
from symphys.symbolic.tokens import Token, tokens_of

MAX_LENGTH = 50_000


class Parsed(NamedTuple):
    """A text's expressions, what it says of them if it is a rule, and its names in order."""

    sides: tuple[sympy.Expr, ...]
    statement: Statement | None
    names: tuple[str, ...]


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
    if parsed.statement:
        raise ExpressionError(f"{excerpt(text)} is a comparison, where a formula was expected.")
    return parsed


def parse_comparisons(text: str) -> Parsed:
    """Read an expression or a rule."""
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
    parser = Parser(text)
    statement = parser.whole()
    parsed = Parsed(tuple(parser.sides), statement, tuple(parser.names))
    return parsed, tuple(dict.fromkeys(parser.operations))


def rename(text: str, names: Mapping[str, str]) -> str:
    """Return the same text with other names in it."""

    def swap(token: Token) -> str | None:
        return quote(names[token.text]) if _is_name(token) and token.text in names else None

    return _rewritten(text, swap)


def explicit_pi(text: str) -> str:
    """Return the same text with the constant written as ``pi()``, which no name can be."""
    return _rewritten(text, lambda token: "pi()" if _is_bare_pi(token) else None)


def has_doubtful_pi(text: str) -> bool:
    """Whether a bare ``pi`` could mean a name. Beside the name in back-quotes, it cannot."""
    return "pi" in text and explicit_pi(text) != text and "pi" not in parse_comparisons(text).names


def as_difference(text: str) -> str:
    """Return ``left - (right)`` for the text ``left = right``, and any other text as it is."""
    depth = 0
    for token in tokens_of(text[:MAX_LENGTH]):
        depth += token.is_mark("(") - token.is_mark(")")
        if not depth and token.is_mark("=", "=="):
            return f"{text[: token.start].strip()} - ({text[token.end :].strip()})"
    return text


def name_uses(text: str) -> list[tuple[str, bool]]:
    """Return each name where it stands, and whether it is replaced there, as in ``g(name=a)``."""
    tokens = tokens_of(text)
    return [
        (token.text, any(after.is_mark("=") for after in tokens[place + 1 : place + 2]))
        for place, token in enumerate(tokens)
        if _is_name(token)
    ]


def _is_name(token: Token) -> bool:
    return token.kind in ("name", "quoted") and not _is_bare_pi(token)


def _is_bare_pi(token: Token) -> bool:
    return (token.kind, token.text) == ("name", "pi")


def _rewritten(text: str, swap: Callable[[Token], str | None]) -> str:
    pieces, done = [], 0
    for token in tokens_of(text):
        if (new := swap(token)) is not None:
            pieces += [text[done : token.start], new]
            done = token.end
    return "".join([*pieces, text[done:]])
