"""The kinds of part that a rule is a conjunction of.

Each holds exactly where ``margin > 0``, or ``margin >= 0`` if it is not ``strict``. So whatever
handles an inequality handles them all, though a proof does better to use their structure.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations
from typing import NamedTuple

import sympy

from symphys.symbolic.atoms import Slope, number, symbol
from symphys.symbolic.operators import apply

_NUDGE = number(1e-300)


class Inequality(NamedTuple):
    """``greater > lesser``, or ``>=`` when not ``strict``."""

    greater: sympy.Expr
    lesser: sympy.Expr
    strict: bool

    @property
    def margin(self) -> sympy.Expr:
        return self.greater - self.lesser


class _AgainstZero:
    """A part that, as an inequality, compares its margin with zero."""

    lesser = sympy.S.Zero

    @property
    def margin(self) -> sympy.Expr:
        raise NotImplementedError

    @property
    def greater(self) -> sympy.Expr:
        return self.margin

    @property
    def strict(self) -> bool:
        return False


@dataclass(frozen=True)
class Equality(_AgainstZero):
    """``left == right``."""

    left: sympy.Expr
    right: sympy.Expr

    @property
    def difference(self) -> sympy.Expr:
        return self.left - self.right

    @property
    def margin(self) -> sympy.Expr:
        return -apply("abs", self.difference)


@dataclass(frozen=True)
class Convexity(_AgainstZero):
    """``subject`` is jointly convex in several names, or concave if ``sign`` is -1."""

    subject: sympy.Expr
    variables: tuple[str, ...]
    sign: int

    def hessian(self, row: int, column: int) -> sympy.Expr:
        """Return an entry of the matrix that must be positive semidefinite, ``sign`` included."""
        by = (symbol(self.variables[place]) for place in sorted((row, column)))
        return self.sign * Slope(self.subject, *by)

    @cached_property
    def minors(self) -> tuple[Inequality, ...]:
        """That each principal minor is not negative, the diagonal first: the same statement."""

        @cache
        def minor(rows: tuple[int, ...], columns: tuple[int, ...]) -> sympy.Expr:
            terms = (
                (-1) ** k
                * self.hessian(rows[0], c)
                * minor(rows[1:], columns[:k] + columns[k + 1 :])
                for k, c in enumerate(columns)
            )
            return sympy.Add(*terms) if rows else sympy.S.One

        places = range(len(self.variables))
        chosen = (rows for size in places for rows in combinations(places, size + 1))
        return tuple(Inequality(minor(rows, rows), sympy.S.Zero, False) for rows in chosen)

    @cached_property
    def margin(self) -> sympy.Expr:
        return _extreme("min", [minor.margin for minor in self.minors])


Single = Inequality | Equality | Convexity


@dataclass(frozen=True)
class Either(_AgainstZero):
    """One at least of the ``alternatives`` holds."""

    alternatives: tuple[Single, ...]

    @property
    def strict(self) -> bool:
        return any(part.strict for part in self.alternatives)

    @cached_property
    def margin(self) -> sympy.Expr:
        largest = _extreme("max", [part.margin for part in self.alternatives])
        closed = [part.margin for part in self.alternatives if not part.strict]
        if closed and self.strict:
            # A step is positive from zero on, so this is > 0 also where a closed margin is 0.
            return largest + _NUDGE * apply("step", _extreme("max", closed))
        return largest


Part = Single | Either


def _extreme(name: str, values: list[sympy.Expr]) -> sympy.Expr:
    """Take the min or max by halves, which keeps the expression shallow."""
    if not (half := len(values) // 2):
        return values[0]
    return apply(name, _extreme(name, values[:half]), _extreme(name, values[half:]))
