"""Vectors of doubles in LLVM's language. Arithmetic on them writes the instructions for it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir

LANES = 8
DOUBLES = ir.VectorType(ir.DoubleType(), LANES)


class Vector:
    """One value in each lane. A comparison gives a vector of truths, for `choose`."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.value, self.lanes = builder, value, value.type.count
        self.doubles = ir.VectorType(ir.DoubleType(), self.lanes)
        self.integers = ir.VectorType(ir.IntType(64), self.lanes)

    def like(self, other: Vector | float) -> Vector:
        """Return a vector as it is, and a number repeated in every lane."""
        if isinstance(other, Vector):
            return other
        return Vector(self.builder, self.doubles([float(other)] * self.lanes))

    def _emit(self, instruction: str, *leading: str, other: Vector | float) -> Vector:
        emit = getattr(self.builder, instruction)
        return Vector(self.builder, emit(*leading, self.value, self.like(other).value))

    def __add__(self, other: Vector | float) -> Vector:
        return self._emit("fadd", other=other)

    def __sub__(self, other: Vector | float) -> Vector:
        return self._emit("fsub", other=other)

    def __mul__(self, other: Vector | float) -> Vector:
        return self._emit("fmul", other=other)

    def __truediv__(self, other: Vector | float) -> Vector:
        return self._emit("fdiv", other=other)

    def __rsub__(self, other: float) -> Vector:
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> Vector:
        return self.like(other) / self

    def __neg__(self) -> Vector:
        return Vector(self.builder, self.builder.fneg(self.value))

    def __abs__(self) -> Vector:
        return self.intrinsic("fabs")

    def __lt__(self, other: Vector | float) -> Vector:
        return self._emit("fcmp_ordered", "<", other=other)

    def __le__(self, other: Vector | float) -> Vector:
        return self._emit("fcmp_ordered", "<=", other=other)

    def __gt__(self, other: Vector | float) -> Vector:
        return self._emit("fcmp_ordered", ">", other=other)

    def __and__(self, other: Vector) -> Vector:
        return self._emit("and_", other=other)

    def __or__(self, other: Vector) -> Vector:
        return self._emit("or_", other=other)

    def __invert__(self) -> Vector:
        return Vector(self.builder, self.builder.not_(self.value))

    def is_plus_zero(self) -> Vector:
        bits = self.builder.bitcast(self.value, self.integers)
        return Vector(self.builder, self.builder.icmp_signed("==", bits, bits.type(None)))

    def equals(self, other: Vector | float) -> Vector:
        return self._emit("fcmp_ordered", "==", other=other)

    def is_nan(self) -> Vector:
        return self._emit("fcmp_unordered", "uno", other=self)

    def choose(self, then: Vector | float, otherwise: Vector | float) -> Vector:
        choices = self.like(then).value, self.like(otherwise).value
        return Vector(self.builder, self.builder.select(self.value, *choices))

    def choose_seldom(self, then: Callable[[], Vector], otherwise: Vector) -> Vector:
        """Like `choose`, but ``then`` is computed only if some lane needs it."""
        builder, before = self.builder, self.builder.block
        lanes = builder.bitcast(self.value, ir.IntType(self.lanes))
        with builder.if_then(builder.icmp_unsigned("!=", lanes, lanes.type(0)), likely=False):
            mixed, inside = self.choose(then(), otherwise), builder.block
        merged = builder.phi(self.doubles)
        merged.add_incoming(otherwise.value, before)
        merged.add_incoming(mixed.value, inside)
        return Vector(builder, merged)

    def intrinsic(self, name: str, *others: Vector | float) -> Vector:
        """Apply one of LLVM's own functions, such as sqrt or fma."""
        values = [self.value, *(self.like(other).value for other in others)]
        module, full_name = self.builder.module, f"llvm.{name}.v{self.lanes}f64"
        function = module.globals.get(full_name) or ir.Function(
            module, ir.FunctionType(self.doubles, [self.doubles] * len(values)), full_name
        )
        return Vector(self.builder, self.builder.call(function, values))

    def muladd(self, factor: Vector | float, term: Vector | float) -> Vector:
        """Return ``self*factor + term``, rounded once where the processor can."""
        return self.intrinsic("fmuladd", factor, term)

    def on_bits(self, *operations: tuple[str, int]) -> Vector:
        """Apply integer instructions, each with a constant, to the bits of each double."""
        bits: Any = self.builder.bitcast(self.value, self.integers)
        for instruction, constant in operations:
            bits = getattr(self.builder, instruction)(bits, self.integers([constant] * self.lanes))
        return Vector(self.builder, self.builder.bitcast(bits, self.doubles))
