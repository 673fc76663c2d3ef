"""Cuts text into numbers, names and marks."""

import re
from typing import NamedTuple

_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"|`(?P<quoted>[^`]+)`"
    r"|(?P<name>[^\W\d][\w\u0300-\u036f]*)"
    r"|(?P<mark>\*\*|<=|>=|==|\S)"
)
_TYPOGRAPHIC = {"^": "**", "−": "-", "×": "*", "·": "*", "≤": "<=", "≥": ">="}


class Token(NamedTuple):
    """``kind`` is "number", "name", "quoted", "function", "mark" or "end"."""

    kind: str
    text: str
    start: int
    end: int

    def is_mark(self, *marks: str) -> bool:
        return self.kind == "mark" and self.text in marks


def tokens_of(text: str) -> list[Token]:
    """Return the tokens of a text, without one for its end."""
    tokens: list[Token] = []
    for match in _TOKEN.finditer(text):
        kind = str(match.lastgroup)
        found = _TYPOGRAPHIC.get(match[kind], match[kind]) if kind == "mark" else match[kind]
        # Where an operand is due, these two words are ordinary names.
        follows_operand = bool(tokens) and (tokens[-1].kind != "mark" or tokens[-1].text == ")")
        if kind == "name" and found in ("and", "or") and follows_operand:
            kind = "mark"
        tokens.append(Token(kind, found, *match.span()))
    for place, token in enumerate(tokens[:-1]):
        bracket_follows = token.kind == "name" and tokens[place + 1].is_mark("(")
        if bracket_follows and not starts_replacement(tokens[place + 1 : place + 4]):
            tokens[place] = token._replace(kind="function")
    return tokens


def starts_replacement(tokens: list[Token]) -> bool:
    """Whether three tokens are as in ``(u=``."""
    return len(tokens) == 3 and tokens[0].is_mark("(") and tokens[2].is_mark("=")
