"""The one way to compare names and labels that may be spelt differently."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any, TypeVar

_Name = TypeVar("_Name")

# These forms carry meaning: x² is not x2, and a script letter is not the plain one.
_MEANINGFUL = ("<super>", "<font>")


def fold(name: object, any_case: bool = True) -> str:
    """Return a name as it is compared. Runs of spaces and Unicode's duplicates do not count.

    Examples
    --------
    >>> fold(" Shear  Rate"), fold("x²") == fold("x2")
    ('shear rate', False)
    """
    text = str(name)
    if not text.isascii():
        text = unicodedata.normalize("NFC", "".join(map(_usual_form, text)))
    return " ".join((text.casefold() if any_case else text).split())


def letters_of(name: str) -> str:
    """Return a folded name without accents, spaces or joining marks, to look up in a vocabulary.

    Examples
    --------
    >>> letters_of("Viscosité_dynamique")
    'viscositedynamique'
    """
    return re.sub(r"[\s_.\-\u0300-\u036f]", "", unicodedata.normalize("NFKD", fold(name)).lower())


def _usual_form(character: str) -> str:
    meaningful = unicodedata.decomposition(character).startswith(_MEANINGFUL)
    return character if meaningful else unicodedata.normalize("NFKC", character)


def matching(name: object, known: Iterable[_Name], any_case: bool = True) -> list[_Name]:
    """Return the known names that are this one, or else those that fold to the same."""
    known, folded = list(known), fold(name, any_case)
    exact = [other for other in known if other == name]
    return exact or [other for other in known if fold(other, any_case) == folded]


def known_label(label: Any, known: Collection[Any]) -> Any:
    """Return the one known label that this is, though one be text and the other a number.

    One file holds 12 among names and another among numbers. The number 1.1 is neither of the texts
    1.1 and 1.10 when both are known, and comes back as it is.
    """
    if label in known:
        return label
    same = []
    for other in known:
        with suppress(ValueError):
            if (str(other) == label) if isinstance(label, str) else (float(other) == label):
                same.append(other)
    return same[0] if len(same) == 1 else label
