"""A Numba type that holds one double for each of several points or boxes.

A kernel reads like scalar code, and each operation on a `Lanes` value compiles to the
processor's vector instructions, with IEEE rounding in every lane. Lanes read from an array of
singles hold singles, and whatever meets them is rounded to a single first.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import intrinsic, lower_cast, models, overload, register_model

WIDTH = 16

Lanes = Any
_intrinsic: Callable[..., Any] = intrinsic


class _LanesType(types.Type):
    def __init__(self, number: Any) -> None:
        super().__init__(f"symphys.Lanes{number.bitwidth}")
        self.number = number

    @property
    def vector(self) -> Any:
        return ir.VectorType(ir.DoubleType() if self == _DOUBLES else ir.FloatType(), WIDTH)

    def can_convert_to(self, context: Any, other: Any) -> Any:
        return Conversion.safe if other == _SINGLES else None


_DOUBLES, _SINGLES = _LanesType(types.float64), _LanesType(types.float32)
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))


@lower_cast(_LanesType, _LanesType)
def _vector(context: Any, builder: Any, kind: Any, wanted: Any, value: Any) -> Any:
    """Return a value as a vector, with a plain number repeated in every lane."""
    if isinstance(kind, _LanesType):
        resize = builder.fptrunc if wanted == _SINGLES else builder.fpext
        return value if kind == wanted else resize(value, wanted.vector)
    blank = ir.Constant(wanted.vector, None)
    number = context.cast(builder, value, kind, wanted.number)
    first = builder.insert_element(blank, number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _lanewise(emit: Callable[..., Any], *kinds: Any) -> Any:
    result = _SINGLES if _SINGLES in kinds else _DOUBLES

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(signature.args, values, strict=True)
        return emit(builder, *(_vector(context, builder, k, result, v) for k, v in pairs))

    return result(*kinds), generate


def _bits(vector: Any) -> int:
    return 64 if vector.type.element == ir.DoubleType() else 32


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *vectors: Any) -> Any:
        kind, full_name = vectors[0].type, f"llvm.{name}.v{WIDTH}f{_bits(vectors[0])}"
        shape = ir.FunctionType(kind, [kind] * len(vectors))
        function = cgutils.get_or_insert_function(builder.module, shape, full_name)
        return builder.call(function, vectors)

    return emit


def _binary(emit: Callable[..., Any]) -> Any:
    return _intrinsic(lambda _, first, second: _lanewise(emit, first, second))


def _arithmetic(operations: tuple[Any, ...], instruction: str) -> None:
    function = _binary(lambda builder, a, b: getattr(builder, instruction)(a, b))
    for operation in operations:
        overload(operation)(
            lambda a, b: (lambda a, b: function(a, b)) if {_DOUBLES, _SINGLES} & {a, b} else None
        )


_arithmetic((operator.add, operator.iadd), "fadd")
_arithmetic((operator.sub, operator.isub), "fsub")
_arithmetic((operator.mul, operator.imul), "fmul")
_arithmetic((operator.truediv,), "fdiv")


def _choose(builder: Any, left: Any, right: Any, below: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), below, otherwise)


def _power_of_two(builder: Any, whole: Any) -> Any:
    digits, bias = (52, 1023) if _bits(whole) == 64 else (23, 127)
    integers = ir.VectorType(ir.IntType(_bits(whole)), WIDTH)
    biased = builder.fadd(whole, whole.type([2.0**digits + bias] * WIDTH))
    bits = builder.shl(builder.bitcast(biased, integers), integers([digits] * WIDTH))
    return builder.bitcast(bits, whole.type)


# Where either argument is NaN these two give the second.
least = _binary(lambda builder, a, b: _choose(builder, a, b, a, b))
most = _binary(lambda builder, a, b: _choose(builder, b, a, a, b))
if_less = _intrinsic(lambda _, a, b, then, other: _lanewise(_choose, a, b, then, other))
muladd = _intrinsic(lambda _, a, b, c: _lanewise(_llvm("fmuladd"), a, b, c))
size = _intrinsic(lambda _, a: _lanewise(_llvm("fabs"), a))
floor = _intrinsic(lambda _, a: _lanewise(_llvm("floor"), a))
power_of_two = _intrinsic(lambda _, a: _lanewise(_power_of_two, a))
repeated = _intrinsic(lambda _, a: _lanewise(lambda builder, vector: vector, a))


@_intrinsic
def across(_: Any, lanes: Any) -> Any:
    """Return the sum of the lanes, which is taken by halves."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (vector,), index = values, ir.IntType(32)
        while half := vector.type.count // 2:
            sides = (ir.VectorType(index, half)([*range(k, k + half)]) for k in (0, half))
            vector = builder.fadd(*(builder.shuffle_vector(vector, vector, own) for own in sides))
        return builder.extract_element(vector, index(0))

    return lanes.number(lanes), generate


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind, index_kind = signature.args[:2]
    vector = _LanesType(kind.dtype).vector
    array = context.make_array(kind)(context, builder, values[0])
    if isinstance(index_kind, types.Integer):
        offset = context.cast(builder, values[1], index_kind, types.intp)
        return builder.bitcast(builder.gep(array.data, [offset]), vector.as_pointer())
    parts = zip(cgutils.unpack_tuple(builder, values[1]), index_kind, strict=True)
    index = [context.cast(builder, part, part_kind, types.intp) for part, part_kind in parts]
    pointer = cgutils.get_item_pointer(context, builder, kind, array, [*index, index[0].type(0)])
    return builder.bitcast(pointer, vector.as_pointer())


@_intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Read ``array[index]`` from a contiguous array whose last axis runs over lanes.

    A plain integer is an offset into the flattened array.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values)
        return builder.load(address, align=array.dtype.bitwidth // 8)

    return _LanesType(array.dtype)(array, index), generate


@_intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write ``array[index]``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = _vector(context, builder, signature.args[2], _LanesType(array.dtype), values[2])
        address = _address(context, builder, signature, values)
        builder.store(vector, address, align=array.dtype.bitwidth // 8)
        return context.get_dummy_value()

    return types.none(array, index, value), generate
