"""A fit's intervals as expressions of its model, so that a proof can use them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import sympy

from symphys.model.model import Model
from symphys.proof.claims.scope import Scope
from symphys.symbolic.atoms import Array, At
from symphys.symbolic.printing import source_text

Ends = dict[sympy.Expr, tuple[sympy.Expr, sympy.Expr]]


def interval_of(
    fit: Any, term: sympy.Expr, table: Mapping[str, Any], level: float
) -> tuple[Array, Array]:
    """Return the interval of a term. For ``y(x=1)`` it is that of y, in rows where x is 1."""
    if isinstance(term, At) and term.values.keys() <= table.keys():
        moved = {name: fit.model.evaluate(value, table) for name, value in term.values.items()}
        return interval_of(fit, term.args[0], {**table, **moved}, level)
    return fit.interval(table, level, of=term.name if term.is_Symbol else source_text(term))


def inner_ends(
    fit: Any, scope: Scope, terms: Sequence[sympy.Expr], level: float
) -> tuple[Model, Ends]:
    return scope.model, {}
