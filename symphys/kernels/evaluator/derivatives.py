"""Derivatives of a graph, as further nodes of it. Those known to be zero cost nothing."""

from collections.abc import Sequence
from functools import cache

import sympy

from symphys.kernels.evaluator.graph import Node, ancestors
from symphys.symbolic.atoms import symbol
from symphys.symbolic.operators import OPERATORS

ACTIVATION = "activation"
"""The detail of a node whose slope is taken from its value, which loses the digits of its tails."""
_NAMES = ("a", "b")


def jacobian(outputs: Sequence[Node], sources: Sequence[Node]) -> list[list[Node]]:
    """Return each output's derivative by each source, a leaf or an alias."""
    if not outputs or not sources:
        return [[] for _ in outputs]
    zero, one = outputs[0].graph.zero, outputs[0].graph.one
    earliest = min(source.number for source in sources)
    moving, edges = set(sources), []
    for node in ancestors(outputs, lambda n: _moved_by(n) if n.number > earliest else ()):
        for position, argument in enumerate(node.arguments):
            if argument in moving and argument in _moved_by(node):
                edges.append((argument, node, _slope(node, position)))
                moving.add(node)

    def spread(seed: Node, edges: Sequence[tuple[Node, Node, Node]]) -> dict[Node, Node]:
        slopes = {seed: one}
        for start, end, slope in edges:
            if start in slopes:
                slopes[end] = _chain(slopes[start], slope, slopes.get(end, zero))
        return slopes

    if len(sources) <= len(outputs):
        tangents = [spread(source, edges) for source in sources]
        return [[slopes.get(output, zero) for slopes in tangents] for output in outputs]
    backward = [(end, start, slope) for start, end, slope in reversed(edges)]
    adjoints = [spread(output, backward) for output in outputs]
    return [[slopes.get(source, zero) for source in sources] for slopes in adjoints]


def kinks(outputs: Sequence[Node]) -> list[Node]:
    """Return the values that change sign where some output is not smooth."""
    found = []
    for node in ancestors(outputs, _moved_by):
        if node.varies and (row := OPERATORS.get(node.operation)) and row.kink:
            kink = row.kink(*map(symbol, _NAMES[: row.arity]))
            found.append(node.graph.expression(kink, _named(node)))
    return list(dict.fromkeys(found))


def _moved_by(node: Node) -> Sequence[Node]:
    if node.operation in ("held", "result"):
        return ()
    return node.arguments[1:] if node.operation in ("implicit", "choose") else node.arguments


def _named(node: Node) -> dict[str, Node]:
    return dict(zip(_NAMES, node.arguments, strict=False), value=node)


def _chain(first: Node, second: Node, total: Node) -> Node:
    graph = total.graph
    for factor, other in ((first, second), (second, first)):
        if factor is graph.one:
            return other if total is graph.zero else total + other
    return graph.apply("chain", first, second, total)


def _slope(node: Node, position: int) -> Node:
    graph, arguments = node.graph, node.arguments
    match node.operation:
        case "add" | "alias" | "implicit":
            return graph.one
        case "subtract":
            return graph.constant(-1 if position else 1)
        case "negate":
            return graph.constant(-1)
        case "multiply" | "muladd" | "chain":
            return arguments[1 - position] if position < 2 else graph.one
        case "divide":
            inverse = graph.one / arguments[1]
            return -(node * inverse) if position else inverse
        case "choose":
            return arguments[0] if position == 1 else ~arguments[0]
        case "sqrt":
            return graph.constant(0.5) / node
        case "power":
            base, exponent = arguments
            if position:
                return graph.apply("chain", node, graph.apply("log", base), 0)
            # Dividing by the base spares a second power, in every row where it is not zero.
            lowered = base.equals(0).choose(graph.apply("power", 0, exponent - 1), node / base)
            return graph.apply("chain", exponent, lowered, 0)
    return graph.expression(_row_slopes(node.operation, node.detail)[position], _named(node))


@cache
def _row_slopes(name: str, detail: str | None) -> tuple[sympy.Expr, ...]:
    row = OPERATORS[name]
    if detail == ACTIVATION and row.layer_slope:
        return (row.layer_slope(symbol("a"), symbol("value")),)
    return row.slopes(*map(symbol, _NAMES[: row.arity]))
