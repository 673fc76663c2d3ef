"""A short graph compiled to one loop of its own, for very many rows.

Its values stay in the processor's registers, so a law of a few sums and quotients runs twice as
fast as on the machine. Compiling takes some milliseconds for each graph.
"""

import ctypes
from collections.abc import Sequence

import llvmlite.binding as llvm
from llvmlite import ir

from symphys.kernels.evaluator.columns import Columns, address
from symphys.kernels.evaluator.elementary import ELEMENTARY
from symphys.kernels.evaluator.graph import Node, ancestors
from symphys.kernels.evaluator.instructions import INSTRUCTIONS
from symphys.kernels.evaluator.vectors import LANES, Vector
from symphys.kernels.evaluator.writing import DOUBLE, LONG, Writer, compile_module
from symphys.symbolic.atoms import Array

_MOST_NODES = 150
_EMITTERS = INSTRUCTIONS | ELEMENTARY
_LEAVES = ("constant", "scalar", "column")


def can_fuse(outputs: Sequence[Node]) -> bool:
    nodes = ancestors(outputs)
    return len(nodes) <= _MOST_NODES and {n.operation for n in nodes} <= {*_EMITTERS, *_LEAVES}


class Fused:
    """Computes what a `Tape` would, for one vector of rows at least.

    A ``cheap`` loop has nothing but arithmetic, and mostly waits for memory.
    """

    def __init__(
        self, outputs: Sequence[Node], columns: Sequence[Node], scalars: Sequence[Node]
    ) -> None:
        self.cheap = {node.operation for node in ancestors(outputs)}.isdisjoint(ELEMENTARY)
        # An elementary function is one long chain of steps. Several vectors overlap theirs.
        roomy = llvm.get_host_cpu_features().get("avx512f")
        self.lanes = lanes = 4 * LANES if roomy and not self.cheap else LANES
        doubles = ir.VectorType(DOUBLE, lanes)
        module, count = ir.Module(), 5 + len(columns)
        function = ir.Function(module, ir.FunctionType(LONG, [LONG] * count), "fused")
        given, results, stride, first, last, *addresses = function.args
        code = Writer(function.append_basic_block())
        blank = Vector(code, doubles(None))
        values = {
            scalar: Vector(code, code.repeated(code.read(given, LONG(8 * index), DOUBLE), lanes))
            for index, scalar in enumerate(scalars)
        }
        last_vector, before = code.sub(last, LONG(lanes)), code.block
        with code.counting(first, last, LONG(lanes)) as row:
            (earlier := code.phi(doubles)).add_incoming(blank.value, before)
            # The last vector overlaps the one before it.
            offset = code.scaled(code.least(row, last_vector))
            for column, start in zip(columns, addresses, strict=True):
                values[column] = Vector(code, code.read(start, offset, doubles))
            for node in ancestors(outputs):
                if node.operation == "constant":
                    values[node] = blank.like(node.detail)
                elif node not in values:
                    values[node] = _EMITTERS[node.operation](*map(values.get, node.arguments))
            for index, output in enumerate(outputs):
                code.write(
                    values[output].value, results, code.add(offset, code.scaled(stride, 8 * index))
                )
            # Zero times a value is NaN unless that is finite, and costs less than a comparison.
            checked = (*columns, *outputs)
            spoiled = values[checked[0]] * 0
            for node in checked[1:]:
                spoiled = values[node].muladd(0, spoiled)
            spoiled = spoiled + Vector(code, earlier)
            earlier.add_incoming(spoiled.value, code.block)
        flags = code.bitcast(spoiled.is_nan().value, ir.IntType(lanes))
        code.ret(code.zext(code.icmp_signed("==", flags, flags.type(0)), LONG))
        self.outputs = len(outputs)
        self._engine = compile_module(module)
        prototype = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * count)
        self._function = prototype(self._engine.get_function_address("fused"))

    def run_finite(self, columns: Columns, scalars: Array, results: Array, rows: range) -> bool:
        """Fill some rows of ``results``, and say whether they and their columns are finite."""
        assert len(rows) >= self.lanes and rows.stop <= results.shape[-1]
        given = address(scalars), address(results), results.shape[-1], rows.start, rows.stop
        return bool(self._function(*given, *columns.addresses.tolist()))
