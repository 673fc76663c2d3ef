"""What a rule says, in the form in which it was written."""

from __future__ import annotations

from typing import NamedTuple

import sympy

COMPARISONS = ("<", "<=", ">", ">=", "==")
CURVATURES = {"convex": 1, "concave": -1}


class Chain(NamedTuple):
    """Expressions with one of `COMPARISONS` between each and the next."""

    sides: tuple[sympy.Expr, ...]
    marks: tuple[str, ...]


class Curved(NamedTuple):
    """``convex(subject, a, b)`` or ``concave(subject, a, b)``."""

    word: str
    subject: sympy.Expr
    variables: tuple[sympy.Symbol, ...]


class Junction(NamedTuple):
    """Statements joined by ``and``, or by ``or``."""

    word: str
    members: tuple[Statement, ...]


Statement = Chain | Curved | Junction
