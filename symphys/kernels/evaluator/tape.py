"""A graph as the machine's instructions, and the running of them on rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from symphys.kernels.evaluator.columns import Columns, address
from symphys.kernels.evaluator.foreign import foreign, raise_if_interrupted
from symphys.kernels.evaluator.graph import ROW, Node
from symphys.kernels.evaluator.machine import (
    CODES,
    HEADER_BYTES,
    VECTOR_BYTES,
    WORDS,
    Header,
    machine,
)
from symphys.kernels.evaluator.scheduling import Line, Schedule, assign_registers, source
from symphys.kernels.evaluator.vectors import LANES
from symphys.symbolic.atoms import Array

_CACHE_DOUBLES = 3072
"""A block's registers should fit in the nearest cache..."""
_LEAST_BLOCK, _MOST_BLOCK = 64, 256
"""...but a short block spends its time on reading instructions."""


class Tape:
    """Instructions that compute ``outputs`` from ``columns`` and ``scalars``, a block at a time.

    Each of ``totals`` is a sum over the rows of the products of some pairs.

    Attributes
    ----------
    code
        The header and the instructions.
    constants
        The numbers that follow the scalars' values.
    native
        False if some function is computed by calling back to Python.
    """

    cheap = False

    def __init__(
        self,
        outputs: Sequence[Node],
        columns: Sequence[Node],
        scalars: Sequence[Node],
        block: int | None = None,
        totals: Sequence[Sequence[tuple[Node, Node]]] = (),
    ) -> None:
        schedule = Schedule([*outputs, *(n for pairs in totals for pair in pairs for n in pair)])
        once, body = schedule.lines(0), schedule.lines(ROW)
        sums = [("total", index) for index in range(len(totals))]
        for total, pairs in zip(sums, totals, strict=True):
            body += [Line("total", total, list(map(source, pair))) for pair in pairs]
        fixed: dict[Any, int] = {column: index for index, column in enumerate(columns)}
        for index, output in enumerate(map(source, outputs), len(columns)):
            if output.varies == ROW and output not in fixed:
                fixed[output] = index
            else:
                body.append(Line("copy", index, [output]))
                fixed[index] = index
        registers = assign_registers(body, fixed, len(columns) + len(outputs))
        count = 1 + max(registers.values(), default=0)
        fitting = _CACHE_DOUBLES // count // LANES * LANES
        block = block or min(max(fitting, _LEAST_BLOCK), _MOST_BLOCK)

        given = [*scalars, *schedule.constants, *sums]
        shared = dict.fromkeys([*given, *(line.result for line in once)])
        start = VECTOR_BYTES * len(shared)
        places = {value: (VECTOR_BYTES * index, 0) for index, value in enumerate(shared)}
        places |= {value: (start + 8 * block * k, VECTOR_BYTES) for value, k in registers.items()}
        first, second = _encode(once, places), _encode(body, places)
        self.header = Header(
            body=HEADER_BYTES + 4 * len(first),
            scalars=len(given),
            inputs=len(columns),
            outputs=len(outputs),
            block=block,
            first_input=start,
            first_output=start + 8 * block * len(columns),
            size=start // 8 + block * count + LANES,
            totals=len(totals),
        )
        self.outputs, self._given = len(outputs), len(scalars)
        self.code = np.array([*self.header, *first, *second], np.int32)
        self.constants = np.array([node.detail for node in schedule.constants] + [0.0] * len(sums))
        self.native = "block" not in schedule.calls.values()
        self.machine, self.address = machine(), self.code.ctypes.data

    def run(
        self, columns: Columns, scalars: Array, results: Array, rows: range | None = None
    ) -> None:
        """Fill ``results``, a contiguous array with all the rows of one output after another.

        The totals come last.
        """
        header, count = self.header, columns.rows
        assert len(columns.arrays) == header.inputs
        assert results.size == header.outputs * count + header.totals
        if results.size:
            memory = np.empty(header.scalars + header.size)
            memory[: self._given], memory[self._given : header.scalars] = scalars, self.constants
            start = address(memory)
            first, last = (0, count) if rows is None else (rows.start, min(rows.stop, count))
            places = start + 8 * header.scalars, start, columns.table, address(results)
            self.machine.sweep(self.address, *places, count, first, last)
            raise_if_interrupted()

    def run_finite(self, columns: Columns, scalars: Array, results: Array, rows: range) -> bool:
        """Fill some rows of ``results``, and say whether they and their columns are finite."""
        self.run(columns, scalars, results, rows)
        parts = (array[..., rows.start : rows.stop] for array in (results, *columns.arrays))
        return all(np.isfinite(part).all() for part in parts)


def _encode(lines: Sequence[Line], places: dict[Any, tuple[int, int]]) -> list[int]:
    words: list[int] = []
    for operation, result, operands, back in lines:
        if operation == "keep":
            continue
        fields = [word for value in operands for word in places[value]]
        fields += [0] * (WORDS - 2 - len(fields))
        if operation not in CODES:
            operation, address, _ = foreign(operation)
            fields[-2:] = np.array([address], np.int64).view(np.int32).tolist()
        target = 4 * WORDS * back if result is None else places[result][0]
        words += [CODES[operation], target, *fields]
    return words + [CODES["stop"]] * WORDS
