"""Collects the statements of one routine, and computes what repeats only once."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import sympy

from symphys.interop.exports.lowering.statements import (
    Affine,
    Check,
    Gather,
    Invoke,
    Let,
    Listing,
    Pack,
    Routine,
    Statement,
    element,
    without_unused,
)
from symphys.interop.exports.names import Identifiers
from symphys.symbolic.atoms import symbol
from symphys.symbolic.printing import is_negated

# Fortran limits a statement's length, and Python's compiler recurses once for each term.
_MOST_LEAVES = 48


class Builder:
    """A routine in the making. Each method that adds a variable returns it."""

    def __init__(self, listing: Listing, inputs: int) -> None:
        self.listing = listing
        self._inputs = inputs
        self._identifiers = Identifiers()
        self._statements: list[Statement] = []
        self._sizes: dict[str, int] = {}

    def variable(self, size: int = 0, name: str | None = None) -> str:
        """Declare a variable, named after one of the user's if ``name`` is given."""
        made_up = f"{'v' if size else 't'}{len(self._sizes) + 1}"
        identifier = self._identifiers.new(name) if name else made_up
        self._sizes[identifier] = size
        return identifier

    def add(self, statement: Statement) -> None:
        self._statements.append(statement)

    def let(self, value: sympy.Expr, name: str | None = None, size: int = 0) -> sympy.Symbol:
        target = self.variable(size, name)
        self.add(Let(target, value, size))
        return symbol(target)

    def pack(self, values: Sequence[sympy.Expr]) -> str:
        target = self.variable(len(values))
        self.add(Pack(target, tuple(values)))
        return target

    def affine(self, source: str, weights: str, bias: str | None = None) -> str:
        target = self.variable(self.listing.tables[weights].shape[1 if bias else 0])
        self.add(Affine(target, source, weights, bias))
        return target

    def gather(self, source: str, positions: np.ndarray) -> sympy.Symbol:
        target = self.variable(len(positions))
        self.add(Gather(target, source, self.listing.table("positions", positions)))
        return symbol(target)

    def invoke(
        self, routine: Routine, source: str, where: sympy.Expr | None = None
    ) -> list[sympy.Symbol]:
        target = self.variable(len(routine.results))
        self.add(Invoke(target, routine, source, where))
        return [element(target, k) for k in range(len(routine.results))]

    def finish(self, kind: str, purpose: str, results: Sequence[sympy.Expr]) -> Routine:
        results = [result if result.is_Symbol else self.let(result) for result in results]
        statements = without_unused(self._statements, results)
        sharing = _Sharing(self, (s.value for s in statements if isinstance(s, Let) and not s.size))
        self._statements = []
        for statement in statements:
            if isinstance(statement, Let) and not statement.size:
                statement = sharing.rewritten(statement)
            self.add(statement)
        sizes = {
            s.target: self._sizes[s.target] for s in self._statements if not isinstance(s, Check)
        }
        name = self.listing.fresh(kind)
        return Routine(name, purpose, self._inputs, self._statements, results, sizes)


class _Sharing:
    """Moves repeated and long parts of expressions into variables, keeping the order of terms."""

    def __init__(self, builder: Builder, expressions: Iterable[sympy.Expr]) -> None:
        self._builder = builder
        self._stored: dict[sympy.Expr, sympy.Expr] = {}
        self._uses: Counter[sympy.Expr] = Counter()
        pending = list(expressions)
        while pending:
            expression = pending.pop()
            self._uses[expression] += 1
            if self._uses[expression] == 1 or not _is_worth_storing(expression):
                pending += expression.args

    def rewritten(self, statement: Let) -> Let:
        original = statement.value
        value = self._stored.get(original, None) or self._rebuilt(original)[0]
        if _is_worth_storing(original):
            self._stored.setdefault(original, symbol(statement.target))
        return statement._replace(value=value)

    def _part(self, expression: sympy.Expr) -> tuple[sympy.Expr, int]:
        if expression in self._stored:
            return self._stored[expression], 1
        value, leaves = self._rebuilt(expression)
        if leaves > _MOST_LEAVES or (self._uses[expression] > 1 and _is_worth_storing(expression)):
            self._stored[expression] = self._builder.let(value)
            return self._stored[expression], 1
        return value, leaves

    def _rebuilt(self, expression: sympy.Expr) -> tuple[sympy.Expr, int]:
        """Return the expression in terms of stored parts, and how many leaves it then has."""
        if not expression.args:
            return expression, 1
        parts: list[sympy.Expr] = []
        leaves = 0
        for argument in expression.args:
            if expression.is_Add and leaves > _MOST_LEAVES:
                parts, leaves = [self._builder.let(sympy.Add(*parts, evaluate=False))], 1
            part, count = self._part(argument)
            parts.append(part)
            leaves += count
        if tuple(parts) == expression.args:
            return expression, leaves
        return expression.func(*parts, evaluate=False), leaves


def _is_worth_storing(expression: sympy.Expr) -> bool:
    """A product costs little, and a negative power is written as a division."""
    if expression.is_Pow:
        return not is_negated(expression.exp)
    return bool(expression.is_Add or expression.is_Function)
