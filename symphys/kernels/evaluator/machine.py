"""The interpreter of tapes, written in LLVM's language and compiled once in a process.

It serves every model, needs no cache on disk, and starts far sooner than Numba does.

An instruction is eight 32-bit words: its code, the place of its result, and a place and a stride
for each of three operands. Places are bytes from the start of the memory. An operand that is the
same in all rows fills one vector, and has a stride of zero.
"""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, reduce
from inspect import signature
from typing import Any, NamedTuple

from llvmlite import ir

from symphys.kernels.evaluator.instructions import INSTRUCTIONS
from symphys.kernels.evaluator.vectors import DOUBLES, LANES, Vector
from symphys.kernels.evaluator.writing import ADDRESS, DOUBLE, LONG, Writer, compile_module

WORDS = 8
VECTOR_BYTES = 8 * LANES
_JUMPS = ("stop", "repeat", "skip")
_CALLS = ("vector", "unary", "binary", "block")
CODES = {name: code for code, name in enumerate([*_JUMPS, *_CALLS, "total", *INSTRUCTIONS])}
"""``repeat`` jumps if its operand is not zero in some row, and ``skip`` if it is zero in all.
A call goes to the address that stands for the third operand: ``unary`` and ``binary`` for each row.
``total`` adds its operands' products to one vector."""

RUN = ir.FunctionType(ir.VoidType(), [LONG] * 3)
"""``run(instructions, memory, rows)`` runs as far as the next stop."""


class Header(NamedTuple):
    """What a tape says of itself, in its first words. Then comes the part that runs once."""

    body: int
    scalars: int
    inputs: int
    outputs: int
    block: int
    first_input: int
    first_output: int
    size: int
    totals: int


HEADER_BYTES = 4 * len(Header._fields)


class Machine(NamedTuple):
    """``sweep(tape, memory, scalars, columns, results, stride, first, last)`` runs a tape on rows.

    ``columns`` is a table of addresses, and each result starts ``stride`` doubles after the last.
    The totals follow them. They are the last of the scalars, and start as those.
    """

    sweep: Callable[..., None]
    sweep_address: int
    run_address: int
    engine: Any


def _write_vectors(
    code: Writer, emit: Callable[..., Vector], instruction: Any, memory: Any, vectors: Any
) -> None:
    """Write the loop that carries out an instruction on some vectors."""
    words = range(2, 2 + 2 * len(signature(emit).parameters), 2)
    result = code.add(memory, code.word(instruction, 1))
    places = [code.add(memory, code.word(instruction, k)) for k in words]
    strides = [code.word(instruction, k + 1) for k in words]
    with code.counting(LONG(0), vectors, LONG(1)) as index:
        operands = zip(places, strides, strict=True)
        values = [code.read(place, code.mul(index, stride), DOUBLES) for place, stride in operands]
        value = emit(*(Vector(code, value) for value in values)).value
        code.write(value, result, code.scaled(index, VECTOR_BYTES))


def _write_total(code: Writer, instruction: Any, memory: Any, rows: Any) -> None:
    result, *places = (code.add(memory, code.word(instruction, k)) for k in (1, 2, 4))
    strides = [code.word(instruction, k) for k in (3, 5)]

    def added(index: Any, total: Any) -> Vector:
        operands = zip(places, strides, strict=True)
        a, b = (Vector(code, code.read(at, code.mul(index, by), DOUBLES)) for at, by in operands)
        return a.muladd(b, Vector(code, total))

    last = code.udiv(code.sub(rows, LONG(1)), LONG(LANES))
    start, before = code.read(result, LONG(0), DOUBLES), code.block
    with code.counting(LONG(0), code.add(last, LONG(1)), LONG(1)) as index:
        (total := code.phi(DOUBLES)).add_incoming(start, before)
        total.add_incoming((whole := added(index, total)).value, code.block)
    # The lanes of the last vector that lie past the rows hold anything.
    filled = code.repeated(code.sub(rows, code.scaled(last, LANES)), LANES)
    inside = code.icmp_signed("<", filled.type(list(range(LANES))), filled)
    code.write(code.select(inside, whole.value, total), result, LONG(0))


def vector_function(emit: Callable[..., Vector]) -> tuple[int, Any]:
    """Compile a function for the ``vector`` instruction. Return its address and its engine."""
    function = ir.Function(module := ir.Module(), RUN, "function")
    _write_vectors(code := Writer(function.append_basic_block()), emit, *function.args)
    code.ret_void()
    engine = compile_module(module)
    return engine.get_function_address("function"), engine


def _write_run(module: ir.Module) -> ir.Function:
    run = ir.Function(module, RUN, "run")
    first, memory, rows = run.args
    code = Writer(run.append_basic_block())
    entry, fetch, stop = code.block, run.append_basic_block(), run.append_basic_block()
    vectors = code.udiv(code.add(rows, LONG(LANES - 1)), LONG(LANES))
    length = code.scaled(rows)
    code.branch(fetch)
    code.position_at_end(stop)
    code.ret_void()
    code.position_at_end(fetch)
    here = code.phi(LONG)
    here.add_incoming(first, entry)
    following = code.add(here, LONG(4 * WORDS))
    result = code.add(memory, code.word(here, 1))
    switch = code.switch(code.word(here, 0), stop)

    @contextmanager
    def case(name: str, arity: int) -> Iterator[list[Any]]:
        switch.add_case(LONG(CODES[name]), block := run.append_basic_block(name))
        code.position_at_end(block)
        yield [code.add(memory, code.word(here, 2 + 2 * k)) for k in range(arity)]
        if not code.block.is_terminated:
            go_to(following)

    def go_to(instruction: Any) -> None:
        here.add_incoming(instruction, code.block)
        code.branch(fetch)

    def called(returned: Any, arguments: list[Any]) -> Any:
        address = code.read(here, LONG(24), LONG)
        return code.inttoptr(address, ir.FunctionType(returned, arguments).as_pointer())

    for name, emit in INSTRUCTIONS.items():
        with case(name, 0):
            _write_vectors(code, emit, here, memory, vectors)
    with case("total", 0):
        _write_total(code, here, memory, rows)
    with case("vector", 0):
        code.call(called(ir.VoidType(), [LONG] * 3), [here, memory, vectors])
    for arity, name in enumerate(("unary", "binary"), 1):
        with case(name, arity) as operands, code.counting(LONG(0), length, LONG(8)) as offset:
            values = [code.read(place, offset, DOUBLE) for place in operands]
            code.write(code.call(called(DOUBLE, [DOUBLE] * arity), values), result, offset)
    with case("block", 2) as operands:
        code.call(called(ir.VoidType(), [LONG] * 4), [rows, result, *operands])
    for name in ("repeat", "skip"):
        with case(name, 1) as operands:
            target = code.sub(here, code.word(here, 1))
            if_any, if_none = (target, following) if name == "repeat" else (following, target)
            with code.counting(LONG(0), length, LONG(8)) as offset:
                active = code.fcmp_ordered("!=", code.read(operands[0], offset, DOUBLE), DOUBLE(0))
                with code.if_then(active):
                    go_to(if_any)
            go_to(if_none)
    return run


def _write_sweep(module: ir.Module, run: ir.Function) -> None:
    sweep = ir.Function(module, ir.FunctionType(ir.VoidType(), [LONG] * 8), "sweep")
    tape, unaligned, scalars, columns, results, stride, first, last = sweep.args
    code = Writer(sweep.append_basic_block())
    header = Header(*(code.word(tape, index) for index in range(len(Header._fields))))
    memory = code.and_(code.add(unaligned, LONG(VECTOR_BYTES - 1)), LONG(-VECTOR_BYTES))
    first_total = code.sub(header.scalars, header.totals)
    memcpy = module.declare_intrinsic("llvm.memcpy", [ADDRESS, ADDRESS, LONG])

    def copy(target: Any, source: Any, rows: Any) -> None:
        ends = [code.inttoptr(address, ADDRESS) for address in (target, source)]
        code.call(memcpy, [*ends, code.scaled(rows), ir.IntType(1)(0)])

    def register(start: Any, index: Any) -> Any:
        return code.add(code.add(memory, start), code.scaled(code.mul(index, header.block)))

    with code.each(code.scaled(header.scalars, LANES)) as lane:
        value = code.read(scalars, code.scaled(code.udiv(lane, LONG(LANES))), DOUBLE)
        code.write(value, memory, code.scaled(lane))
    code.call(run, [code.add(tape, LONG(HEADER_BYTES)), memory, LONG(LANES)])
    with (
        code.if_then(code.icmp_signed("<", first, last)),
        code.counting(first, last, header.block) as row,
    ):
        rows = code.least(code.sub(last, row), header.block)
        with code.each(header.inputs) as index:
            column = code.read(columns, code.scaled(index), LONG)
            copy(register(header.first_input, index), code.add(column, code.scaled(row)), rows)
        code.call(run, [code.add(tape, header.body), memory, rows])
        with code.each(header.outputs) as index:
            target = code.add(results, code.scaled(code.add(code.mul(index, stride), row)))
            copy(target, register(header.first_output, index), rows)
    with code.each(header.totals) as index:
        lanes = code.read(memory, code.scaled(code.add(first_total, index), VECTOR_BYTES), DOUBLES)
        total = reduce(code.fadd, (code.extract_element(lanes, LONG(k)) for k in range(LANES)))
        code.write(total, results, code.scaled(code.add(code.mul(header.outputs, stride), index)))
    code.ret_void()


@cache
def machine() -> Machine:
    """Return the interpreter, compiled for this processor. Its calls release the GIL."""
    module = ir.Module()
    _write_sweep(module, _write_run(module))
    engine = compile_module(module)
    sweep, run = map(engine.get_function_address, ("sweep", "run"))
    return Machine(ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 8)(sweep), sweep, run, engine)
