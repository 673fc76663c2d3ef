"""What the writers of all source languages share."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Iterator
from importlib.resources import files
from string import Template

import numpy as np
import sympy

from symphys.interop.exports.languages.stepping import TABLEAU
from symphys.interop.exports.lowering.statements import (
    Entry,
    Listing,
    Routine,
    Statement,
    split,
)
from symphys.interop.exports.names import inert
from symphys.symbolic.operators import Operator
from symphys.symbolic.printing import Printer

_KERNELS_NEEDED = {"solver": ["middle"], "system": ["middle", "inverse"]}


class Writer(Printer):
    """Writes a listing. A subclass has a method ``write_<kind>`` for each kind of statement.

    While routines are written, the helpers, tables and kernels that they need are noted.
    """

    language: str
    first_index = 0
    line_break = "\n        "
    assignment = "{} = {}"
    handle = "{}"
    """How a routine is passed as an argument."""

    def __init__(self, listing: Listing) -> None:
        self.listing = listing
        self.helpers: dict[str, tuple[str, str]] = {}
        self.tables: dict[str, np.ndarray] = {}
        self.kernels: set[str] = set()
        self.sizes: dict[str, int] = {}

    def source(self) -> str:
        raise NotImplementedError

    def element(self, vector: str, position: int | str) -> str:
        return f"{vector}[{position}]"

    def whole(self, vector: str) -> str:
        """Write a vector inside a statement that goes element by element."""
        return vector

    def name(self, name: str) -> str:
        variable, position = split(name)
        if position is not None:
            return self.element(variable, position + self.first_index)
        return self.whole(variable) if self.sizes[variable] else variable

    def number(self, value: float) -> str:
        return repr(float(value))

    def pi(self) -> str:
        return self.number(math.pi)

    def call(self, operator: Operator, arguments: list[str]) -> str:
        spelling = operator.spelling[self.language]
        if isinstance(spelling, tuple):
            first, *later = stages = spelling
            spelling = self.function(f"{operator.name}0", first, *"ab"[: operator.arity])
            for stage in later:
                spelling = self.function(
                    f"{operator.name}{stages.index(stage)}", stage, "a", spelling
                )
        return self.function(operator.name, spelling, *arguments)

    def function(self, name: str, spelling: str, *arguments: str) -> str:
        """Call a function of the language, or else a helper whose body is a formula of a and b."""
        if not re.fullmatch(r"[\w.]+", spelling):
            body, spelling = spelling, f"{self.listing.name}_op_{name}"
            self.helpers[spelling] = ("ab"[: len(arguments)], body)
        return f"{spelling}({', '.join(arguments)})"

    def power_by_call(self, base: sympy.Expr, exponent: sympy.Expr, root: str, general: str) -> str:
        """Write a power with a language's two functions, or as a product if that is quicker."""
        if exponent.is_Integer and 2 <= exponent <= 4:
            return self.function(f"power{exponent}", "*".join("a" * int(exponent)), self(base))
        if exponent is sympy.S.Half:
            return f"{root}({self(base)})"
        return f"{general}({self(base)}, {self(exponent)})"

    def table(self, name: str) -> np.ndarray:
        """Return a table, and note that the file needs it."""
        return self.tables.setdefault(name, self.listing.tables[name])

    def body(self, routine: Routine) -> Iterator[str]:
        self.sizes = routine.sizes
        for statement in routine.statements:
            yield from self.statement(statement)

    def statement(self, statement: Statement) -> Iterable[str]:
        return getattr(self, f"write_{type(statement).__name__.lower()}")(*statement)

    def write_findroot(self, target: str, routine: Routine, source: str) -> Iterator[str]:
        call = f"{self.kernel('solver')}_solve({self.handle.format(routine.name)}, {source})"
        yield self.assignment.format(target, call)

    def write_findroots(self, target: str, routine: Routine, source: str, n: int) -> Iterator[str]:
        call = f"{self.kernel('system')}_system({self.handle.format(routine.name)}, {n}, {source})"
        yield self.assignment.format(target, call)

    def template(self, part: str, **values: object) -> str:
        """Fill in a piece of fixed text from the folder of templates."""
        text = (files(__package__) / "templates" / f"{self.language}_{part}.txt").read_text("utf-8")
        return Template(text).substitute({"name": self.listing.name} | values).rstrip()

    def kernel(self, name: str) -> str:
        """Note that the file needs a piece of fixed text, and return the prefix of its names."""
        self.kernels.update([name, *_KERNELS_NEEDED.get(name, ())])
        return self.listing.name

    def motion(self) -> str:
        """Fill in the rates, their Jacobian and the stepper, if there are states."""
        entry = self.listing.entries[0]
        if not entry.motion:
            return ""
        self.kernel("inverse")
        tableau = {
            name: f",{self.line_break}".join(numbers(values, 3, spell=self._respelled))
            for name, values in TABLEAU.items()
        }
        names = {role: routine.name for role, routine in entry.motion.routines.items()}
        sizes = {"columns": entry.value.inputs, "last": len(entry.problems)}
        return self.template("motion", **tableau, **names, **sizes, **entry.motion.places)

    def _respelled(self, text: str) -> str:
        return self.number(float(text))

    def checked_functions(self, entry: Entry) -> Iterator[str]:
        """Fill in the functions that users of a compiled language call."""
        for routine, part in zip(entry.routines, ("value", "gradient"), strict=False):
            yield self.template(
                part,
                name=entry.name,
                routine=routine.name,
                columns=routine.inputs,
                inputs=len(entry.inputs),
                last=len(entry.problems),
            )

    def summary(self, entry: Entry, statuses: bool = False) -> list[str]:
        """Describe a function's arguments, in lines that are safe inside any comment."""
        described = [*map(repr, entry.inputs)]
        for column, codes in entry.groups.items():
            listed = (f"{code:g} for {k!r}" if k != code else repr(k) for k, code in codes.items())
            described.append(f"{column!r}: {', '.join(listed)}.")
        lines = [f"{entry.name} gives {entry.output!r} from:" if described else "No inputs."]
        lines += [f"  {self.name(f'x[{k}]')}  {text}" for k, text in enumerate(described)]
        lines += entry.notes
        if statuses:
            lines.append("The result is NaN when the status is not 0:")
            lines += [f"  {k}  {problem}." for k, problem in enumerate(entry.problems, 1)]
        return list(map(inert, lines))


def numbers(
    values: np.ndarray, per_line: int = 4, separator: str = ", ", spell: Callable[[str], str] = str
) -> list[str]:
    """Return lines of numbers, each with the fewest digits that give the same double back."""
    texts = list(map(spell, map(repr, values.ravel().tolist())))
    return [separator.join(texts[k : k + per_line]) for k in range(0, len(texts), per_line)]


def indented(lines: Iterable[str], width: int = 4) -> list[str]:
    return [" " * width + line for line in lines]


def sections(*parts: str | Iterable[str], gap: int = 1) -> str:
    """Join pieces of a file, each given as text or as lines, with blank lines between."""
    texts = (part if isinstance(part, str) else "\n".join(part) for part in parts)
    return ("\n" * (gap + 1)).join(text for text in texts if text) + "\n"
