"""Users' names as identifiers, and as text that no language can mistake for code."""

import re
import unicodedata

_LONGEST = 32
_OPENS_OR_CLOSES = re.compile(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)")


def greek(letter: str) -> str | None:
    """Return the name of a Greek letter, with a capital if it is one."""
    found = re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(letter, ""))
    if not found:
        return None
    name = found[2].lower().replace("lamda", "lambda")
    return name if found[1] == "SMALL" else name.capitalize()


def name_parts(name: str) -> list[str]:
    """Return the base and the subscripts of ``eta_f`` or ``x1``; nothing if the name is prose."""
    numbered = re.fullmatch(r"([A-Za-z]+)([0-9]+)", name)
    parts = list(numbered.groups()) if numbered else name.split("_")
    return parts if name.isidentifier() and all(parts) else []


def stem(name: str) -> str:
    """Return ASCII letters, digits and underscores that recall a name, starting with a letter."""
    letters = (c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    words = re.findall(r"[A-Za-z0-9]+", "".join(greek(c) or c for c in letters))
    joined = "_".join(words)[:_LONGEST].rstrip("_")
    return joined if joined[:1].isalpha() else f"v{joined}"


class Identifiers:
    """Hands out identifiers that differ in more than letter case, as Fortran needs.

    Each ends in an underscore, as no keyword, library function or generated name does.
    """

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._counts: dict[str, int] = {}

    def new(self, name: str) -> str:
        base = stem(name)
        identifier = f"{base}_"
        while identifier.lower() in self._taken:
            self._counts[base] = self._counts.get(base, 1) + 1
            identifier = f"{base}_{self._counts[base]}_"
        self._taken.add(identifier.lower())
        return identifier


def inert(text: str) -> str:
    """Return one printable line with no C comment mark or trigraph in it."""
    printable = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    return _OPENS_OR_CLOSES.sub(" ", printable)
