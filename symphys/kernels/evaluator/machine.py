"""The interpreter of tapes, written in LLVM's language and compiled once in a process.

It serves every model, needs no cache on disk, and starts far sooner than Numba does.

An instruction is eight 32-bit words: its code, the place of its result, and a place and a stride
for each of three operands. Places are bytes from the start of the memory. An operand that is the
same in all rows fills one vector, and has a stride of zero.
"""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from inspect import signature
from typing import Any, NamedTuple

import llvmlite.binding as llvm
from llvmlite import ir

from symphys.kernels.evaluator.instructions import INSTRUCTIONS
from symphys.kernels.evaluator.vectors import DOUBLES, LANES, Vector

WORDS = 8
VECTOR_BYTES = 8 * LANES
CODES = {
    name: code
    for code, name in enumerate(["stop", "repeat", "unary", "binary", "block", *INSTRUCTIONS])
}
"""``repeat`` goes back while its operand is not zero in some row. The next three call the function
whose address stands for the third operand: for each row, or once for all."""

_WORD, _LONG, _DOUBLE = ir.IntType(32), ir.IntType(64), ir.DoubleType()
_ADDRESS = ir.IntType(8).as_pointer()
RUN = ir.FunctionType(ir.VoidType(), [_LONG] * 3)
"""``run(instructions, memory, rows)`` runs as far as the next stop."""


class Header(NamedTuple):
    """What a tape says of itself, in its first eight words. Then comes the part that runs once."""

    body: int
    scalars: int
    inputs: int
    outputs: int
    block: int
    first_input: int
    first_output: int
    size: int


class Machine(NamedTuple):
    """``sweep(tape, memory, scalars, columns, results, stride, first, last)`` runs a tape on rows.

    ``columns`` is a table of addresses, and each result starts ``stride`` doubles after the last.
    """

    sweep: Callable[..., None]
    run_address: int
    engine: Any


class _Writer(ir.IRBuilder):
    def at(self, address: Any, offset: Any, kind: Any) -> Any:
        moved = self.gep(self.inttoptr(address, _ADDRESS), [offset])
        return self.bitcast(moved, kind.as_pointer())

    def read(self, address: Any, offset: Any, kind: Any) -> Any:
        return self.load(self.at(address, offset, kind), align=4)

    def write(self, value: Any, address: Any, offset: Any) -> None:
        self.store(value, self.at(address, offset, value.type), align=4)

    def word(self, address: Any, index: int) -> Any:
        return self.sext(self.read(address, _LONG(4 * index), _WORD), _LONG)

    def scaled(self, count: Any, size: int = 8) -> Any:
        return self.mul(count, _LONG(size))

    @contextmanager
    def counting(self, first: Any, last: Any, step: Any) -> Iterator[Any]:
        """Write a loop that runs at least once."""
        before, body, after = self.block, self.append_basic_block(), self.append_basic_block()
        self.branch(body)
        self.position_at_end(body)
        index = self.phi(_LONG)
        index.add_incoming(first, before)
        yield index
        index.add_incoming(following := self.add(index, step), self.block)
        self.cbranch(self.icmp_signed("<", following, last), body, after)
        self.position_at_end(after)

    @contextmanager
    def each(self, count: Any) -> Iterator[Any]:
        some = self.icmp_signed(">", count, _LONG(0))
        with self.if_then(some), self.counting(_LONG(0), count, _LONG(1)) as index:
            yield index


def _write_run(module: ir.Module) -> ir.Function:
    run = ir.Function(module, RUN, "run")
    first, memory, rows = run.args
    code = _Writer(run.append_basic_block())
    entry, fetch, stop = code.block, run.append_basic_block(), run.append_basic_block()
    vectors = code.udiv(code.add(rows, _LONG(LANES - 1)), _LONG(LANES))
    length = code.scaled(rows)
    code.branch(fetch)
    code.position_at_end(stop)
    code.ret_void()
    code.position_at_end(fetch)
    here = code.phi(_LONG)
    here.add_incoming(first, entry)
    following = code.add(here, _LONG(4 * WORDS))
    result = code.add(memory, code.word(here, 1))
    switch = code.switch(code.word(here, 0), stop)

    @contextmanager
    def case(name: str, arity: int) -> Iterator[list[tuple[Any, Any]]]:
        switch.add_case(_LONG(CODES[name]), block := run.append_basic_block(name))
        code.position_at_end(block)
        words = range(2, 2 + 2 * arity, 2)
        yield [(code.add(memory, code.word(here, k)), code.word(here, k + 1)) for k in words]
        here.add_incoming(following, code.block)
        code.branch(fetch)

    def called(returned: Any, arguments: list[Any]) -> Any:
        address = code.read(here, _LONG(24), _LONG)
        return code.inttoptr(address, ir.FunctionType(returned, arguments).as_pointer())

    for name, emit in INSTRUCTIONS.items():
        with (
            case(name, len(signature(emit).parameters)) as operands,
            code.counting(_LONG(0), vectors, _LONG(1)) as index,
        ):
            values = [code.read(place, code.mul(index, step), DOUBLES) for place, step in operands]
            value = emit(*(Vector(code, value) for value in values)).value
            code.write(value, result, code.scaled(index, VECTOR_BYTES))
    for arity, name in enumerate(("unary", "binary"), 1):
        with case(name, arity) as operands, code.counting(_LONG(0), length, _LONG(8)) as offset:
            values = [code.read(place, offset, _DOUBLE) for place, _ in operands]
            code.write(code.call(called(_DOUBLE, [_DOUBLE] * arity), values), result, offset)
    with case("block", 2) as operands:
        places = [place for place, _ in operands]
        code.call(called(ir.VoidType(), [_LONG] * 4), [rows, result, *places])
    with case("repeat", 1) as operands, code.counting(_LONG(0), length, _LONG(8)) as offset:
        active = code.read(operands[0][0], offset, _DOUBLE)
        with code.if_then(code.fcmp_ordered("!=", active, _DOUBLE(0))):
            here.add_incoming(code.sub(here, code.word(here, 1)), code.block)
            code.branch(fetch)
    return run


def _write_sweep(module: ir.Module, run: ir.Function) -> None:
    sweep = ir.Function(module, ir.FunctionType(ir.VoidType(), [_LONG] * 8), "sweep")
    tape, unaligned, scalars, columns, results, stride, first, last = sweep.args
    code = _Writer(sweep.append_basic_block())
    header = Header(*(code.word(tape, index) for index in range(WORDS)))
    memory = code.and_(code.add(unaligned, _LONG(VECTOR_BYTES - 1)), _LONG(-VECTOR_BYTES))
    memcpy = module.declare_intrinsic("llvm.memcpy", [_ADDRESS, _ADDRESS, _LONG])

    def copy(target: Any, source: Any, rows: Any) -> None:
        ends = [code.inttoptr(address, _ADDRESS) for address in (target, source)]
        code.call(memcpy, [*ends, code.scaled(rows), ir.IntType(1)(0)])

    def register(start: Any, index: Any) -> Any:
        return code.add(code.add(memory, start), code.scaled(code.mul(index, header.block)))

    with code.each(code.scaled(header.scalars, LANES)) as lane:
        value = code.read(scalars, code.scaled(code.udiv(lane, _LONG(LANES))), _DOUBLE)
        code.write(value, memory, code.scaled(lane))
    code.call(run, [code.add(tape, _LONG(4 * WORDS)), memory, _LONG(LANES)])
    with (
        code.if_then(code.icmp_signed("<", first, last)),
        code.counting(first, last, header.block) as row,
    ):
        left = code.sub(last, row)
        rows = code.select(code.icmp_signed("<", left, header.block), left, header.block)
        with code.each(header.inputs) as index:
            column = code.read(columns, code.scaled(index), _LONG)
            copy(register(header.first_input, index), code.add(column, code.scaled(row)), rows)
        code.call(run, [code.add(tape, header.body), memory, rows])
        with code.each(header.outputs) as index:
            target = code.add(results, code.scaled(code.add(code.mul(index, stride), row)))
            copy(target, register(header.first_output, index), rows)
    code.ret_void()


@cache
def machine() -> Machine:
    """Return the interpreter, compiled for this processor. Its calls release the GIL."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    module = ir.Module()
    module.triple = llvm.get_process_triple()
    _write_sweep(module, _write_run(module))
    target = llvm.Target.from_triple(module.triple).create_target_machine(
        llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), opt=1, jit=True
    )
    # A context of its own, because Numba may be compiling in another thread.
    parsed = llvm.parse_assembly(str(module), llvm.create_context())
    engine = llvm.create_mcjit_compiler(parsed, target)
    engine.finalize_object()
    sweep = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 8)(engine.get_function_address("sweep"))
    return Machine(sweep, engine.get_function_address("run"), engine)
