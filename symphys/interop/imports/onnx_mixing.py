"""The ONNX nodes that combine the values along some axes.

A signal holds one row, so it cannot show that such an axis is the batch's. Each rule therefore
returns the axes with its result, for the reader to check. Refusals are as in `onnx_nodes`.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from symphys.interop.imports import layers
from symphys.interop.imports.signals import Signal


class Mixed(NamedTuple):
    """A node's result, which combines values along some axes of the operand numbered."""

    result: Signal
    operand: int
    axes: Sequence[int]


def _matmul(left: Any, right: Any) -> Mixed:
    if not isinstance(right, Signal):
        return Mixed(left @ right, 0, [-1])
    product = right.transformed(partial(np.matmul, _constant(left)))
    return Mixed(product, 1, [-min(2, len(right.shape))])


def _constant(value: Any) -> np.ndarray:
    if not isinstance(value, np.ndarray):
        raise TypeError
    return value.astype(float)


def _gemm(
    left: Any,
    right: Any,
    bias: Any = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    broadcast: int = 1,
) -> Mixed:
    def turned(x: Any) -> Any:
        return x.take(x.places.T) if isinstance(x, Signal) else x.T

    product, operand, _ = _matmul(
        turned(left) if transA else left, turned(right) if transB else right
    )
    result = product * alpha if bias is None else product * alpha + bias * beta
    return Mixed(result, operand, [int(bool(transB) if operand else not transA)])


def _conv(
    x: Signal,
    kernel: Any,
    bias: Any = None,
    *,
    auto_pad: bytes = b"NOTSET",
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Mixed:
    """A kernel that covers the whole input has one place to be, and is a dense layer."""
    kernel, rank = _constant(kernel), len(x.shape)
    padded = any(pads) or (auto_pad not in (b"NOTSET", b"VALID") and x.size != x.shape[1])
    if x.shape != (1, *kernel.shape[1:]) or padded or group != 1 or max([1, *dilations]) > 1:
        raise TypeError
    dense = layers.reshaped(x, (1, -1)) @ kernel.reshape(len(kernel), -1).T
    result = layers.reshaped(layers.rescaled(dense, None, bias), (1, -1) + (1,) * (rank - 2))
    return Mixed(result, 0, range(1, rank))


def _reduced(
    how: Callable[..., Any],
    x: Signal,
    /,
    axes: Any = None,
    *,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Mixed:
    chosen = tuple(map(int, () if axes is None else axes))
    if not chosen and not noop_with_empty_axes:
        chosen = tuple(range(len(x.shape)))
    return Mixed(x.transformed(partial(how, axis=chosen, keepdims=bool(keepdims))), 0, chosen)


def _softmax(x: Signal, *, axes: Sequence[int], log: bool = False) -> Mixed:
    logarithm = layers.log_softmax(x, axes)
    return Mixed(logarithm if log else logarithm.mapped("exp"), 0, axes)


MIXING: dict[str, Callable[..., Mixed]] = {
    "MatMul": _matmul,
    "Gemm": _gemm,
    "Conv": _conv,
    "ReduceSum": partial(_reduced, np.sum),
    "ReduceMean": partial(_reduced, np.mean),
    "Softmax": _softmax,
    "LogSoftmax": partial(_softmax, log=True),
}
