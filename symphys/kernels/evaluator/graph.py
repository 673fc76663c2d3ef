"""A graph of arithmetic on doubles, in which each value is computed once."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import reduce
from math import pi
from operator import add, mul, or_
from typing import Any, NamedTuple

import sympy

from symphys.symbolic.atoms import Literal
from symphys.symbolic.printing import is_negated

ROW = 1
"""The bit of `Node.varies` for a value that differs from row to row. Each loop has a higher one."""


class Node:
    """One operation on earlier nodes. A comparison gives 1 or 0."""

    __slots__ = ("arguments", "detail", "graph", "number", "operation", "varies")

    def __init__(
        self, graph: Graph, operation: str, arguments: tuple[Node, ...], detail: Any, varies: int
    ) -> None:
        self.graph, self.operation, self.arguments = graph, operation, arguments
        self.detail, self.varies = detail, varies
        self.number = graph.size
        graph.size += 1

    def __add__(self, other: Node | float) -> Node:
        return self.graph.apply("add", self, other)

    def __sub__(self, other: Node | float) -> Node:
        return self.graph.apply("subtract", self, other)

    def __mul__(self, other: Node | float) -> Node:
        return self.graph.apply("multiply", self, other)

    def __truediv__(self, other: Node | float) -> Node:
        return self.graph.apply("divide", self, other)

    def __neg__(self) -> Node:
        return self.graph.apply("negate", self)

    def __abs__(self) -> Node:
        return self.graph.apply("abs", self)

    def __lt__(self, other: Node | float) -> Node:
        return self.graph.apply("less", self, other)

    def __gt__(self, other: Node | float) -> Node:
        return self.graph.apply("less", other, self)

    def __le__(self, other: Node | float) -> Node:
        return self.graph.apply("at_most", self, other)

    def __ge__(self, other: Node | float) -> Node:
        return self.graph.apply("at_most", other, self)

    def __and__(self, other: Node) -> Node:
        return self * other

    def __or__(self, other: Node) -> Node:
        return self.graph.apply("max", self, other)

    def __invert__(self) -> Node:
        return self.equals(0)

    def equals(self, other: Node | float) -> Node:
        return self.graph.apply("equal", self, other)

    def choose(self, then: Node | float, otherwise: Node | float) -> Node:
        return self.graph.apply("choose", self, then, otherwise)


class Loop(NamedTuple):
    """The detail of a loop's node, whose arguments are ``when``, starts, updates and a test."""

    bit: int
    variables: tuple[Node, ...]


class Graph:
    """Makes nodes. An operation is an instruction, a row of the operator table, or one of these:

    - ``constant``, ``scalar``, ``column``: a leaf;
    - ``alias``: its argument again, as a separate thing to differentiate by;
    - ``held``: its argument, with no derivative;
    - ``implicit``: the value of its first argument, with the derivative of its second;
    - ``loop``, ``variable``, ``result``: see `loop`.
    """

    def __init__(self) -> None:
        self.size = 0
        self._loops = 0
        self._known: dict[Hashable, Node] = {}
        self.zero, self.one = self.constant(0.0), self.constant(1.0)

    def constant(self, value: Node | float) -> Node:
        return value if isinstance(value, Node) else self.apply("constant", detail=float(value))

    def scalar(self) -> Node:
        """Return a new leaf that has one value for all rows."""
        return Node(self, "scalar", (), None, 0)

    def column(self) -> Node:
        return Node(self, "column", (), None, ROW)

    def apply(self, operation: str, *arguments: Node | float, detail: Hashable = None) -> Node:
        key = (operation, arguments, detail)
        if (node := self._known.get(key)) is None:
            nodes, varies = tuple(map(self.constant, arguments)), 0
            for argument in nodes:
                varies |= argument.varies
            if operation == "multiply" and self.one in nodes:
                return nodes[nodes[0] is self.one]
            node = self._known[key] = Node(self, operation, nodes, detail, varies)
        return node

    def loop(
        self,
        starts: Sequence[Node | float],
        body: Callable[..., tuple[Sequence[Node], Node]],
        when: Node | float = 1,
    ) -> list[Node]:
        """Update some variables until a test is zero in all rows of a block, and return them.

        ``body`` takes the variables and gives their updates and the test. Rows that have finished
        go round with the others, so it must leave them as they are. A block in which ``when`` is
        zero in all rows does not go round at all.
        """
        self._loops += 1
        bit = ROW << self._loops
        variables = tuple(Node(self, "variable", (), None, bit) for _ in starts)
        updates, test = body(*variables)
        arguments = (self.constant(when), *map(self.constant, starts), *updates, test)
        varies = reduce(or_, (argument.varies for argument in arguments)) & ~bit
        loop = Node(self, "loop", arguments, Loop(bit, variables), varies)
        return [Node(self, "result", (loop,), variable, varies) for variable in variables]

    def expression(self, expression: sympy.Expr, values: Mapping[str, Node]) -> Node:
        """Return an expression's node. It rounds in the order of the printed expression."""
        if expression.is_Symbol:
            return values[expression.name]
        if isinstance(expression, Literal):
            return self.constant(expression.value)
        if expression.is_Rational:
            return self.constant(float(expression.p) / float(expression.q))
        if expression is sympy.pi:
            return self.constant(pi)
        if expression.is_Function:
            arguments = [self.expression(argument, values) for argument in expression.args]
            return self.apply(expression.operator.name, *arguments)
        if not expression.is_Add:
            product = self._product(expression, values)
            return -product if is_negated(expression) else product
        added = [self.expression(term, values) for term in expression.args if not is_negated(term)]
        taken = [self._product(term, values) for term in expression.args if is_negated(term)]
        return reduce(Node.__sub__, taken, reduce(add, added) if added else -taken.pop(0))

    def _product(self, expression: sympy.Expr, values: Mapping[str, Node]) -> Node:
        """Return a product without its sign."""
        coefficient, factors = expression.as_coeff_mul()
        above = [self.constant(abs(coefficient.p))]
        below = [self.constant(coefficient.q)] if coefficient.q != 1 else []
        for factor in sorted(factors, key=lambda factor: not isinstance(factor, Literal)):
            base, exponent = factor.args if factor.is_Pow else (factor, sympy.S.One)
            side, exponent = (below, -exponent) if is_negated(exponent) else (above, exponent)
            side.append(self._power(self.expression(base, values), exponent, values))
        return reduce(Node.__truediv__, below, reduce(mul, above))

    def _power(self, base: Node, exponent: sympy.Expr, values: Mapping[str, Node]) -> Node:
        if exponent is sympy.S.Half:
            return self.apply("sqrt", base)
        if exponent.is_Integer and exponent.p <= 4:
            return reduce(mul, [base] * exponent.p)
        return self.apply("power", base, self.expression(exponent, values))


def ancestors(
    nodes: Sequence[Node], through: Callable[[Node], Sequence[Node]] = lambda node: node.arguments
) -> list[Node]:
    """Return some nodes and all that they are computed from, earliest first."""
    found, pending = set(nodes), list(nodes)
    while pending:
        for argument in through(pending.pop()):
            if argument not in found:
                found.add(argument)
                pending.append(argument)
    return sorted(found, key=lambda node: node.number)
