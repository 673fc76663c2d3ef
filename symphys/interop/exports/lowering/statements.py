"""The few statements that exported code is made of, whatever its language.

A variable is a number or a vector at each row. A routine reads the vector ``x``. In an expression,
the symbol ``v[2]`` is an element of the vector ``v``, counted from zero.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import sympy

from symphys.symbolic.atoms import symbol


class Let(NamedTuple):
    """``target = value``; with a ``size``, element by element over whole vectors."""

    target: str
    value: sympy.Expr
    size: int = 0


class Pack(NamedTuple):
    """Makes a vector of numbers."""

    target: str
    values: tuple[sympy.Expr, ...]


class Affine(NamedTuple):
    """``target = source @ weights + bias``; with no bias, ``source @ weights.T``."""

    target: str
    source: str
    weights: str
    bias: str | None = None


class Gather(NamedTuple):
    """Makes a vector of the elements of ``source`` at the positions in a table."""

    target: str
    source: str
    positions: str


class Invoke(NamedTuple):
    """Makes a vector of a routine's results. With ``where``, it is zero unless that is positive."""

    target: str
    routine: Routine
    source: str
    where: sympy.Expr | None = None


class FindRoot(NamedTuple):
    """Solves for the first element of ``source`` between the second and third; NaN if none.

    The routine gives the residual and its slope.
    """

    target: str
    routine: Routine
    source: str


class FindRoots(NamedTuple):
    """Makes a vector of a system's unknowns; NaN if there is no root.

    ``source`` starts with room for them, their low ends and their high ends. The routine gives the
    residuals, and their Jacobian row by row.
    """

    target: str
    routine: Routine
    source: str
    unknowns: int


class Descend(NamedTuple):
    """Takes the row of ``rows`` for the cell that holds ``x``.

    Each row of ``tree`` is (axis, cut, child). A leaf has the axis -1, and its cell for a child.
    """

    target: str
    tree: str
    rows: str
    depth: int


class Check(NamedTuple):
    """Gives up with a status unless the margin is positive, or also zero when not ``strict``."""

    margin: sympy.Expr
    strict: bool
    status: int


Statement = Let | Pack | Affine | Gather | Invoke | FindRoot | FindRoots | Descend | Check


@dataclass(frozen=True, eq=False)
class Routine:
    """Statements and their results. ``sizes`` holds each variable's length, 0 for a number."""

    name: str
    purpose: str
    inputs: int
    statements: Sequence[Statement]
    results: Sequence[sympy.Expr]
    sizes: dict[str, int]

    @property
    def reads_x(self) -> bool:
        return "x" in variables_in(self.results).union(*map(variables_read, self.statements))


class Motion(NamedTuple):
    """What the stepper of a model with states is filled in with.

    ``places`` has the position in ``x`` of the time and of the first state, and its other whole
    numbers. Of the ``routines``, only ``rates`` checks the model's requirements.
    """

    routines: dict[str, Routine]
    places: dict[str, int]


@dataclass(frozen=True)
class Entry:
    """A function for the user to call.

    ``value`` gives the output, and ``gradient`` the output and then its slopes. After the inputs,
    ``x`` holds one number for each column in ``groups``. Status k means ``problems[k - 1]``.
    """

    name: str
    inputs: Sequence[str]
    groups: dict[str, dict[str | float, float]]
    output: str
    notes: Sequence[str]
    problems: Sequence[str]
    value: Routine
    gradient: Routine | None
    motion: Motion | None = None

    @property
    def routines(self) -> list[Routine]:
        return [self.value, self.gradient] if self.gradient else [self.value]

    @property
    def outermost(self) -> list[Routine]:
        """The routines that no other calls."""
        return [*self.routines, *(self.motion.routines.values() if self.motion else ())]


@dataclass
class Listing:
    """One exported file. Every name that it makes up starts with its own."""

    name: str
    entries: list[Entry] = field(default_factory=list)
    tables: dict[str, np.ndarray] = field(default_factory=dict)
    count: int = 0

    def fresh(self, kind: str) -> str:
        self.count += 1
        return f"{self.name}_{kind}{self.count}"

    def table(self, kind: str, values: np.ndarray) -> str:
        """Return the name of a constant vector or matrix."""
        name = self.fresh(kind)
        self.tables[name] = np.asarray(values, float)
        return name

    def routines(self) -> list[Routine]:
        """Return every routine, after those that it calls."""
        found: dict[Routine, None] = {}

        def visit(routine: Routine) -> None:
            for statement in routine.statements:
                if isinstance(statement, Invoke | FindRoot | FindRoots):
                    visit(statement.routine)
            found[routine] = None

        for entry in self.entries:
            for routine in entry.outermost:
                visit(routine)
        return list(found)


def element(vector: str, position: int) -> sympy.Symbol:
    return symbol(f"{vector}[{position}]")


def split(name: str) -> tuple[str, int | None]:
    """Return the variable that a symbol reads, and the position if it is an element."""
    variable, _, position = name.partition("[")
    return variable, int(position[:-1]) if position else None


def variables_in(parts: Iterable[object]) -> set[str]:
    """Return the variables that the expressions among some parts read."""
    found: set[str] = set()
    for part in parts:
        if isinstance(part, sympy.Expr):
            found.update(split(leaf.name)[0] for leaf in part.free_symbols)
        elif isinstance(part, tuple):
            found |= variables_in(part)
    return found


def variables_read(statement: Statement) -> set[str]:
    if isinstance(statement, Affine | Gather | Invoke | FindRoot | FindRoots):
        return variables_in(statement) | {statement.source}
    return {"x"} if isinstance(statement, Descend) else variables_in(statement)


def without_unused(
    statements: Sequence[Statement], results: Sequence[sympy.Expr]
) -> list[Statement]:
    """Return the checks, and the statements that they or the results depend on."""
    wanted, kept = variables_in(results), []
    for statement in reversed(statements):
        if isinstance(statement, Check) or statement.target in wanted:
            wanted |= variables_read(statement)
            kept.append(statement)
    return kept[::-1]
