"""Writes loops and accesses to memory in LLVM's language, and compiles them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir

_WORD, LONG, DOUBLE = ir.IntType(32), ir.IntType(64), ir.DoubleType()
ADDRESS = ir.IntType(8).as_pointer()


class Writer(ir.IRBuilder):
    """Addresses are whole numbers, and offsets from them count bytes."""

    def at(self, address: Any, offset: Any, kind: Any) -> Any:
        moved = self.gep(self.inttoptr(address, ADDRESS), [offset])
        return self.bitcast(moved, kind.as_pointer())

    def read(self, address: Any, offset: Any, kind: Any) -> Any:
        return self.load(self.at(address, offset, kind), align=4)

    def write(self, value: Any, address: Any, offset: Any) -> None:
        self.store(value, self.at(address, offset, value.type), align=4)

    def word(self, address: Any, index: int) -> Any:
        return self.sext(self.read(address, LONG(4 * index), _WORD), LONG)

    def scaled(self, count: Any, size: int = 8) -> Any:
        return self.mul(count, LONG(size))

    def least(self, first: Any, second: Any) -> Any:
        return self.select(self.icmp_signed("<", first, second), first, second)

    def repeated(self, value: Any, lanes: int) -> Any:
        blank = ir.VectorType(value.type, lanes)(None)
        first = self.insert_element(blank, value, _WORD(0))
        return self.shuffle_vector(first, blank, ir.VectorType(_WORD, lanes)(None))

    @contextmanager
    def counting(self, first: Any, last: Any, step: Any) -> Iterator[Any]:
        """Write a loop that runs at least once."""
        before, body, after = self.block, self.append_basic_block(), self.append_basic_block()
        self.branch(body)
        self.position_at_end(body)
        index = self.phi(LONG)
        index.add_incoming(first, before)
        yield index
        index.add_incoming(following := self.add(index, step), self.block)
        self.cbranch(self.icmp_signed("<", following, last), body, after)
        self.position_at_end(after)

    @contextmanager
    def each(self, count: Any) -> Iterator[Any]:
        some = self.icmp_signed(">", count, LONG(0))
        with self.if_then(some), self.counting(LONG(0), count, LONG(1)) as index:
            yield index


def compile_module(module: ir.Module) -> Any:
    """Return the engine that holds a module's code for this processor, for as long as it lives."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    module.triple = llvm.get_process_triple()
    target = llvm.Target.from_triple(module.triple).create_target_machine(
        llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), opt=1, jit=True
    )
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(str(module)), target)
    engine.finalize_object()
    return engine
