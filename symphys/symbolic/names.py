"""Keeps a user's names apart from each other, and from the constant pi."""

import unicodedata
from collections.abc import Iterable

from symphys.errors import ExpressionError


def lookalike(name: str, known: Iterable[str]) -> str:
    """Return the known name that is this one, or the only one that is the same letters.

    Keyboards encode an accent, or the Greek mu, in two ways. Letters that differ in shape, as the
    two forms of phi do, are different names.
    """
    letters = _letters(name)
    matches = [other for other in known if _letters(other) == letters]
    return matches[0] if len(matches) == 1 else name


def _letters(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\N{MICRO SIGN}", "\N{GREEK SMALL LETTER MU}")


def two_encodings(first: str, second: str) -> ExpressionError:
    return ExpressionError(
        f"{first!r} is written with two sets of characters that look alike, {first!a} and "
        f"{second!a}. Use one of them if they are one thing, and rename one if they are two."
    )


def two_pis(text: str, owner: str) -> ExpressionError:
    return ExpressionError(
        f"In {text!r}, pi could be the constant or the {owner} named pi. "
        f"Write `pi` in back-quotes for the {owner}, or pi() for the constant."
    )
