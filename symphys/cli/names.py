"""Names, points and ranges as they are typed on a command line."""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from symphys.data.names import fold, matching
from symphys.display import bare
from symphys.errors import LimitError, ModelError
from symphys.model.values import one_of, spans_decades
from symphys.symbolic.parser import parse_comparisons, rename
from symphys.symbolic.printing import quote

MAX_POINTS = 1_000_000
_SWEEP = 25
_OPERATOR = re.compile(r"^\s*-|\s-\s|[+*/^]")
_WORD = re.compile(r"[^_\W]+")


@dataclass(frozen=True)
class Names:
    """The names that can be meant, and the output, for which ``y`` may stand.

    A long column name such as "Fly Ash (kg)" can be typed as ``fly_ash`` or ``ash``, if no other
    fits as well.
    """

    known: Sequence[str]
    output: str | None = None

    def __call__(self, typed: str) -> str:
        typed = typed.strip().strip("`")
        # A short name stands only for an awkward one, so that phi never means phi_m.
        awkward = [name for name in self.known if not name.isidentifier()]
        short = {name: _words(bare(name)) for name in awkward}
        for matches in (
            matching(typed, self.known),
            [self.output] if typed == "y" and self.output else [],
            [name for name, words in short.items() if _words(typed) == words],
            [name for name, words in short.items() if _words(typed) in words],
        ):
            if len(matches) > 1:
                raise ModelError(f"{typed!r} could be any of {matches}. Type more of the name.")
            if matches:
                return matches[0]
        return one_of(typed, self.known, "a name here")

    def in_formula(self, text: str) -> str:
        """Return a formula or a rule with each name in full."""
        return rename(text, {name: self(name) for name in parse_comparisons(text).names})

    def in_rules(self, rules: Iterable[str]) -> list[str]:
        return list(map(self.in_formula, rules))

    def quantity(self, typed: str) -> str:
        """Return a name, however awkward, or else a formula, as the text of an expression."""
        with suppress(ModelError):
            # Words alone would read "-age" or "age/day" as the column "Age (day)".
            if matching(typed.strip(), self.known) or not _OPERATOR.search(typed):
                return quote(self(typed))
        return self.in_formula(typed)

    def domain(
        self, settings: Iterable[str], groups: Mapping[str, Collection[Any]] | None = None
    ) -> dict[str, Any]:
        """Read settings such as ``T=300:inf`` and ``p=1``, and labels for a column of groups."""
        box: dict[str, Any] = {}
        for name, text in map(self._setting, settings):
            if groups and name in groups:
                box.setdefault(name, []).append(_label(text, groups[name]))
            elif name in box:
                raise ModelError(f"--domain gives {name} twice. A range is {name}=LOW:HIGH.")
            else:
                ends = _numbers(name, text, most=2, open_ended=":" in text)
                box[name] = (ends[0], ends[-1])
        return box

    def points(
        self, settings: Iterable[str], groups: Mapping[str, Collection[Any]] | None = None
    ) -> dict[str, list[Any]]:
        """Return columns that hold every combination of the values given for each name."""
        values: dict[str, list[Any]] = {}
        for name, text in map(self._setting, settings):
            values.setdefault(name, []).extend(
                [_label(text, groups[name])]
                if groups and name in groups
                else _sweep(*_numbers(name, text, most=3))
            )
        _check_count(math.prod(map(len, values.values())))
        columns = zip(*product(*values.values()), strict=True)
        return dict(zip(values, map(list, columns), strict=True))

    def _setting(self, text: str) -> tuple[str, str]:
        name, value = setting(text)
        return self(name), value


def setting(text: str, first: bool = False) -> tuple[str, str]:
    """Split ``NAME=VALUE`` at its last equals sign, or at its first."""
    name, _, value = text.partition("=") if first else text.rpartition("=")
    if not name or not value:
        raise ModelError(f"Write {text!r} as NAME=VALUE, with no space beside the equals sign.")
    return name, value


def _words(name: str) -> str:
    return f" {' '.join(_WORD.findall(fold(name)))} "


def _numbers(name: str, text: str, most: int, open_ended: bool = False) -> list[float]:
    try:
        numbers = list(map(float, text.split(":")))
    except ValueError:
        numbers = []
    sound = all(math.isfinite(x) or (open_ended and math.isinf(x)) for x in numbers)
    if not 1 <= len(numbers) <= most or not sound:
        raise ModelError(
            f"{name}={text} needs a number with a decimal point, such as 0.5, or LOW:HIGH."
        )
    return numbers


def _label(text: str, known: Collection[Any]) -> str | float:
    if text in known:
        return text
    try:
        return float(text)
    except ValueError:
        return text


def _sweep(low: float, high: float | None = None, count: float = _SWEEP) -> list[float]:
    if high is None:
        return [low]
    if count < 2 or count != int(count):
        raise ModelError(f"A sweep has a whole number of points from 2, not {count:g}.")
    _check_count(count)
    decades = spans_decades(min(low, high), max(low, high))
    return (np.geomspace if decades else np.linspace)(low, high, int(count)).tolist()


def _check_count(count: float) -> None:
    if count > MAX_POINTS:
        raise LimitError(f"{count:,.0f} points are past the limit of {MAX_POINTS:,}. Use a table.")
