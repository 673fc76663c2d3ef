"""Puts a graph's nodes in order, and gives each a register."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from symphys.kernels.evaluator.elementary import ELEMENTARY
from symphys.kernels.evaluator.foreign import foreign
from symphys.kernels.evaluator.graph import Node, ancestors
from symphys.kernels.evaluator.machine import CODES
from symphys.symbolic.operators import OPERATORS

_ALIASES = ("alias", "held", "implicit")
_UNCOMPUTED = ("constant", "scalar", "column", "variable", "result")


class Line(NamedTuple):
    """An instruction whose values have no places yet. ``keep`` only prolongs its operands' life."""

    operation: str
    result: Any
    operands: Sequence[Any]
    back: int = 0


def source(node: Node) -> Node:
    """Return the node whose register holds this one's value."""
    while node.operation in _ALIASES:
        node = node.arguments[0]
    return node.detail if node.operation == "result" else node


class Schedule:
    """Lines in which each node stands outside every loop that it does not depend on."""

    def __init__(self, outputs: Sequence[Node]) -> None:
        nodes = ancestors(outputs, lambda n: n.arguments[: 1 if n.operation in _ALIASES else None])
        self.constants = [node for node in nodes if node.operation == "constant"]
        used = {node.operation for node in nodes} & {*OPERATORS, *ELEMENTARY}
        self.calls = {name: foreign(name).instruction for name in used - {*CODES}}
        self._scopes = defaultdict(list)
        for node in nodes:
            if node.operation not in _ALIASES and node.operation not in _UNCOMPUTED:
                self._scopes[node.varies.bit_length()].append(node)

    def lines(self, bit: int) -> list[Line]:
        lines = []
        for node in self._scopes[bit.bit_length()]:
            operands = [source(argument) for argument in node.arguments]
            if node.operation == "loop":
                lines += self._loop(node, operands)
                continue
            if self.calls.get(node.operation, "vector") != "vector" and len(operands) > 1:
                # A function outside the machine knows nothing of strides.
                lines += [Line("copy", (node, k), [value]) for k, value in enumerate(operands)]
                lines.append(Line(node.operation, node, [(node, 0), (node, 1)]))
            else:
                lines.append(Line(node.operation, node, operands))
        return lines

    def _loop(self, node: Node, operands: list[Node]) -> list[Line]:
        bit, variables = node.detail
        when, *rest = operands
        starts, updates = rest[: len(variables)], rest[len(variables) :]
        body = self.lines(bit)
        # An update that is itself a variable must be read before that one changes.
        body += [Line("copy", (node, k), [update]) for k, update in enumerate(updates)]
        body += [Line("copy", variable, [(node, k)]) for k, variable in enumerate(variables)]
        made = {line.result for line in body}
        outside = [value for line in body for value in line.operands if value not in made]
        length = sum(line.operation != "keep" for line in body)
        return [
            *(Line("copy", v, [start]) for v, start in zip(variables, starts, strict=True)),
            Line("copy", (node, "when"), [when]),
            Line("skip", None, [(node, "when")], -length - 2),
            *body,
            Line("repeat", None, [(node, len(variables))], length),
            Line("keep", None, [*outside, *variables]),
        ]


def assign_registers(lines: Sequence[Line], fixed: dict[Any, int], count: int) -> dict[Any, int]:
    """Give a register to each result, and take it back after its last use."""
    last_use = {value: at for at, line in enumerate(lines) for value in line.operands}
    registers, free = dict(fixed), []
    for at, line in enumerate(lines):
        for value in dict.fromkeys(line.operands):
            if last_use[value] == at and value in registers and value not in fixed:
                free.append(registers[value])
        if line.operation != "total" and line.result is not None and line.result not in registers:
            registers[line.result] = free.pop() if free else count
            count = max(count, registers[line.result] + 1)
    return registers
