"""ONNX's own evaluator, with the nodes that it gets wrong at older opsets replaced."""

from typing import Any

import numpy as np
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun


class BatchNormalization(OpRun):
    """At opsets 9 to 13 the original mixes in the statistics of the batch."""

    def _run(self, x: Any, *channels: Any, epsilon: float = 1e-5, **_: Any) -> tuple[Any]:
        shape = (-1,) + (1,) * (x.ndim - 2)
        scale, shift, mean, variance = (c.reshape(shape) if c.ndim == 1 else c for c in channels)
        return ((scale * (x - mean) / np.sqrt(variance + epsilon) + shift).astype(x.dtype),)


class LogSoftmax(OpRun):
    """Before opset 13 it spans every axis from the one named, which the original ignores."""

    def _run(self, x: Any, **_: Any) -> tuple[Any]:
        named = [attribute.i for attribute in self.onnx_node.attribute]
        axes = softmax_axes(x.ndim, self.run_params["opsets"][""], *named)
        shifted = x - x.max(axis=axes, keepdims=True)
        return (shifted - np.log(np.exp(shifted).sum(axis=axes, keepdims=True)),)


class Softmax(LogSoftmax):
    def _run(self, x: Any, **_: Any) -> tuple[Any]:
        return (np.exp(super()._run(x)[0]),)


def softmax_axes(rank: int, opset: int, axis: int | None = None) -> tuple[int, ...]:
    if opset < 13:
        return tuple(range(rank)[1 if axis is None else axis :])
    return (range(rank)[-1 if axis is None else axis],)


def evaluator(graph: Any, opsets: dict[str, int] | None = None) -> ReferenceEvaluator:
    replaced: list[type[OpRun]] = [BatchNormalization, LogSoftmax, Softmax]
    return ReferenceEvaluator(graph, opsets=opsets, new_ops=replaced)
