"""Puts a graph's nodes in order, gives each a place in memory, and runs them on rows."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from symphys.kernels.evaluator.elementary import ELEMENTARY
from symphys.kernels.evaluator.foreign import foreign, raise_if_interrupted
from symphys.kernels.evaluator.graph import ROW, Node, ancestors
from symphys.kernels.evaluator.machine import CODES, VECTOR_BYTES, WORDS, Header, machine
from symphys.kernels.evaluator.vectors import LANES
from symphys.symbolic.atoms import Array
from symphys.symbolic.operators import OPERATORS

_ALIASES = ("alias", "held", "implicit")
_UNCOMPUTED = ("constant", "scalar", "column", "variable", "result")
_CACHE_DOUBLES = 3072
"""A block's registers should fit in the nearest cache..."""
_LEAST_BLOCK, _MOST_BLOCK = 64, 256
"""...but a short block spends its time on reading instructions."""


class _Line(NamedTuple):
    """An instruction whose values have no places yet. ``keep`` only prolongs its operands' life."""

    operation: str
    result: Any
    operands: Sequence[Any]
    back: int = 0


def _source(node: Node) -> Node:
    """Return the node whose register holds this one's value."""
    while node.operation in _ALIASES:
        node = node.arguments[0]
    return node.detail if node.operation == "result" else node


class _Schedule:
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

    def lines(self, bit: int) -> list[_Line]:
        lines = []
        for node in self._scopes[bit.bit_length()]:
            operands = [_source(argument) for argument in node.arguments]
            if node.operation == "loop":
                lines += self._loop(node, operands)
                continue
            if self.calls.get(node.operation, "vector") != "vector" and len(operands) > 1:
                # A function outside the machine knows nothing of strides.
                lines += [_Line("copy", (node, k), [value]) for k, value in enumerate(operands)]
                lines.append(_Line(node.operation, node, [(node, 0), (node, 1)]))
            else:
                lines.append(_Line(node.operation, node, operands))
        return lines

    def _loop(self, node: Node, operands: list[Node]) -> list[_Line]:
        bit, variables = node.detail
        starts, updates = operands[: len(variables)], operands[len(variables) :]
        body = self.lines(bit)
        # An update that is itself a variable must be read before that one changes.
        body += [_Line("copy", (node, k), [update]) for k, update in enumerate(updates)]
        body += [_Line("copy", variable, [(node, k)]) for k, variable in enumerate(variables)]
        made = {line.result for line in body}
        outside = [value for line in body for value in line.operands if value not in made]
        length = sum(line.operation != "keep" for line in body)
        return [
            *(_Line("copy", v, [start]) for v, start in zip(variables, starts, strict=True)),
            *body,
            _Line("repeat", None, [(node, len(variables))], length),
            _Line("keep", None, [*outside, *variables]),
        ]


def _registers(lines: Sequence[_Line], fixed: dict[Any, int], count: int) -> dict[Any, int]:
    """Give a register to each result, and take it back after its last use."""
    last_use = {value: at for at, line in enumerate(lines) for value in line.operands}
    registers, free = dict(fixed), []
    for at, line in enumerate(lines):
        for value in dict.fromkeys(line.operands):
            if last_use[value] == at and value in registers and value not in fixed:
                free.append(registers[value])
        if line.result is not None and line.result not in registers:
            registers[line.result] = free.pop() if free else count
            count = max(count, registers[line.result] + 1)
    return registers


class Tape:
    """Instructions that compute ``outputs`` from ``columns`` and ``scalars``, a block at a time.

    Attributes
    ----------
    code
        The header and the instructions.
    constants
        The numbers that follow the scalars' values.
    native
        False if some function is computed by calling back to Python.
    """

    def __init__(
        self,
        outputs: Sequence[Node],
        columns: Sequence[Node],
        scalars: Sequence[Node],
        block: int | None = None,
    ) -> None:
        schedule = _Schedule(outputs)
        once, body = schedule.lines(0), schedule.lines(ROW)
        fixed: dict[Any, int] = {column: index for index, column in enumerate(columns)}
        for index, output in enumerate(map(_source, outputs), len(columns)):
            if output.varies == ROW and output not in fixed:
                fixed[output] = index
            else:
                body.append(_Line("copy", index, [output]))
                fixed[index] = index
        registers = _registers(body, fixed, len(columns) + len(outputs))
        count = 1 + max(registers.values(), default=0)
        fitting = _CACHE_DOUBLES // count // LANES * LANES
        block = block or min(max(fitting, _LEAST_BLOCK), _MOST_BLOCK)

        given = [*scalars, *schedule.constants]
        shared = dict.fromkeys([*given, *(line.result for line in once)])
        start = VECTOR_BYTES * len(shared)
        places = {value: (VECTOR_BYTES * index, 0) for index, value in enumerate(shared)}
        places |= {value: (start + 8 * block * k, VECTOR_BYTES) for value, k in registers.items()}
        first, second = _encode(once, places), _encode(body, places)
        self.header = Header(
            body=4 * (WORDS + len(first)),
            scalars=len(given),
            inputs=len(columns),
            outputs=len(outputs),
            block=block,
            first_input=start,
            first_output=start + 8 * block * len(columns),
            size=start // 8 + block * count + LANES,
        )
        self.outputs = len(outputs)
        self.code = np.array([*self.header, *first, *second], np.int32)
        self.constants = np.array([node.detail for node in schedule.constants], float)
        self.native = "block" not in schedule.calls.values()
        self.machine, self._address = machine(), self.code.ctypes.data

    def run(
        self, columns: Sequence[Array], scalars: Array, results: Array, rows: range | None = None
    ) -> None:
        """Fill ``results``, which has a row for each output. All arrays are contiguous doubles."""
        header, count = self.header, results.shape[-1]
        assert len(columns) == header.inputs and results.size == header.outputs * count
        # One array holds the scalars, the columns' addresses and the registers.
        memory = np.zeros(header.scalars + header.inputs + header.size)
        given = header.scalars - self.constants.size
        memory[:given], memory[given : header.scalars] = scalars, self.constants
        table = memory[header.scalars : header.scalars + header.inputs].view(np.int64)
        table[:] = [column.ctypes.data for column in columns]
        base = memory.ctypes.data
        self.machine.sweep(
            self._address,
            base + 8 * (header.scalars + header.inputs),
            base,
            base + 8 * header.scalars,
            results.ctypes.data,
            count,
            *((0, count) if rows is None else (rows.start, min(rows.stop, count))),
        )
        raise_if_interrupted()

    def run_finite(
        self, columns: Sequence[Array], scalars: Array, results: Array, rows: range
    ) -> bool:
        """Fill some rows of ``results``, and say whether all their values are finite."""
        self.run(columns, scalars, results, rows)
        return bool(np.isfinite(results[..., rows.start : rows.stop]).all())


def _encode(lines: Sequence[_Line], places: dict[Any, tuple[int, int]]) -> list[int]:
    words: list[int] = []
    for operation, result, operands, back in lines:
        if operation == "keep":
            continue
        fields = [word for value in operands for word in places[value]]
        fields += [0] * (WORDS - 2 - len(fields))
        if operation not in CODES:
            operation, address, _ = foreign(operation)
            fields[-2:] = np.array([address], np.int64).view(np.int32).tolist()
        target = 4 * WORDS * back if operation == "repeat" else places[result][0]
        words += [CODES[operation], target, *fields]
    return words + [CODES["stop"]] * WORDS
