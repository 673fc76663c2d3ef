"""Follows an ONNX graph node by node."""

import json
import math
import os
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from symphys.errors import LimitError, ModelError, StorageError, SymphysError
from symphys.interop.exports.languages.onnx import digest, fingerprint, onnx, swapped_weights
from symphys.interop.imports.layers import Original, unknown
from symphys.interop.imports.onnx_mixing import MIXING
from symphys.interop.imports.onnx_nodes import RULES, Comparison
from symphys.interop.imports.onnx_reference import evaluator, softmax_axes
from symphys.interop.imports.signals import Signal, joined, rearranged
from symphys.model.model import Model
from symphys.symbolic.atoms import Array

MAX_BYTES = 256 * 2**20
_MOST_VALUES = 10_000
_KNOWN = (
    "Gemm, MatMul, a Conv whose kernel is its whole input, the usual activations, softmax, Scaler, "
    "normalisation, dropout, sums, means and arithmetic"
)
_MOVES = """
    Identity Reshape Flatten Squeeze Unsqueeze Transpose Gather Slice Split Concat Expand
    ArrayFeatureExtractor
"""
_ON_CONSTANTS = """
    ConstantOfShape Range Tile Size Equal Less LessOrEqual GreaterOrEqual Not And Or Xor Floor Ceil
    Round Sign Mod Mean ReduceProd ReduceMax ReduceMin ReduceL1 ReduceL2 ReduceSumSquare CumSum
    GatherElements GatherND ScatterND ScatterElements EyeLike Trilu ArgMax ArgMin
"""
_SIZES: dict[str, Callable[..., float]] = {
    "Expand": lambda _, shape: math.prod(shape.tolist()),
    "ConstantOfShape": lambda shape: math.prod(shape.tolist()),
    "Tile": lambda values, repeats: values.size * math.prod(repeats.tolist()),
    "Range": lambda start, limit, step: (limit.item() - start.item()) / step.item(),
}


def read(source: Any) -> Original | Model:
    """Read a path, the bytes of a file, or a ModelProto."""
    what = os.fspath(source) if isinstance(source, str | os.PathLike) else "The ONNX model"

    def guarded(action: Callable[..., Any]) -> Callable[..., Any]:
        def run(*arguments: Any) -> Any:
            try:
                return action(*arguments)
            except SymphysError:
                raise
            except OSError as error:
                raise StorageError(f"Cannot read {what}: {error.strerror or error}.") from None
            # Protobuf, the checker and the evaluator share no narrower class of error.
            except Exception as error:
                detail = " ".join(str(error).split())[:200]
                raise StorageError(
                    f"{what} is damaged or is not an ONNX file ({detail}). Export it again."
                ) from error

        return run

    graph = guarded(_Graph)(source)
    return guarded(graph.source)() or Original(
        guarded(graph.follow), guarded(graph.predict), graph.dtype, graph.width, graph.names
    )


def _load(source: Any) -> Any:
    if isinstance(source, bytes):
        return onnx.load_from_string(source)
    if not isinstance(source, str | os.PathLike):
        return source
    if Path(source).stat().st_size > MAX_BYTES:
        raise LimitError(f"{source} is past the limit of {MAX_BYTES >> 20} MiB.")
    return onnx.load(source, format="protobuf")


class _Graph:
    def __init__(self, source: Any) -> None:
        self._model = _load(source)
        onnx.checker.check_model(self._model)
        graph = self._model.graph
        self._constants = {t.name: onnx.numpy_helper.to_array(t) for t in graph.initializer}
        self._types = {
            i.name: i.type.tensor_type for i in graph.input if i.name not in self._constants
        }
        self._read = {name for node in graph.node for name in node.input}
        self._read.update(output.name for output in graph.output)
        self._opsets = {entry.domain: entry.version for entry in self._model.opset_import}
        self._mixed: list[tuple[str, str, tuple[int, ...], Sequence[int]]] = []
        self._shapes, self._batch = {}, 0
        for name, kind in self._types.items():
            shape = [axis.dim_value for axis in kind.shape.dim]
            batched = len(shape) > 1 or shape == [0]
            self._batch = shape[0] if batched else 1
            self._shapes[name] = (1, *shape[1:]) if batched else tuple(shape)
            if not 0 < math.prod(self._shapes[name]) <= _MOST_VALUES or self._batch > _MOST_VALUES:
                raise ModelError(
                    f"The input {name!r} must have a fixed size of at most {_MOST_VALUES:,} "
                    "after its batch axis."
                )
        self._ends = np.cumsum([math.prod(shape) for shape in self._shapes.values()])
        self._dtypes = [
            onnx.helper.tensor_dtype_to_np_dtype(t.elem_type) for t in self._types.values()
        ]
        self.dtype = np.float16 if np.float16 in self._dtypes else np.float32
        self.width = int(self._ends[-1])
        self.names = list(self._shapes) if self.width == len(self._shapes) > 1 else None

    def source(self) -> Model | None:
        """Return the model that this graph was exported from, if it has not changed since."""
        saved = {entry.key: entry.value for entry in self._model.metadata_props}
        if "symphys.graph" not in saved:
            return None
        if json.loads(saved["symphys.graph"]) != fingerprint(self._model.graph):
            raise ModelError("The graph was changed after symphys wrote it. Use the original file.")
        stated = saved.get("symphys.digest")
        if stated is not None and json.loads(stated) != digest(saved["symphys.model"]):
            raise ModelError("The model was changed after symphys wrote it. Use the original file.")
        return Model.from_dict(
            swapped_weights(json.loads(saved["symphys.model"]), self._constants.get)
        )

    def _apart(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        parts = zip(self._shapes.items(), np.split(rows, self._ends[:-1], axis=1), strict=True)
        return {
            name: part.reshape(shape if len(rows) == 1 else (-1, *shape[1:]))
            for (name, shape), part in parts
        }

    @cached_property
    def _evaluator(self) -> Any:
        return evaluator(self._model)

    def _evaluated(self, names: list[str] | None, block: Array) -> Any:
        typed = zip(self._apart(block).items(), self._dtypes, strict=True)
        return self._evaluator.run(names, {name: part.astype(kind) for (name, part), kind in typed})

    def predict(self, rows: Array) -> Array:
        results, size = [], self._batch or len(rows)
        for start in range(0, len(rows), size):
            outputs = self._evaluated(
                None, np.resize(rows[start : start + size], (size, self.width))
            )
            results.append(np.hstack([np.reshape(output, (size, -1)) for output in outputs]))
        return np.vstack(results)[: len(rows)]

    def _mix(self, node: Any, given: list[Any], options: dict[str, Any], what: str) -> Signal:
        if node.op_type.endswith("Softmax"):
            options = {"axes": softmax_axes(len(given[0].shape), self._opsets[""], **options)}
        result, operand, axes = MIXING[node.op_type](*given, **options)
        self._mixed.append((what, node.input[operand], given[operand].shape, axes))
        return result

    def _check_rows_stay_apart(self) -> None:
        """An axis holds several rows if it is longer in a real batch than for one row."""
        names = [name for _, name, _, _ in self._mixed]
        batch = self._evaluated(names, np.ones((self._batch or 2, self.width))) if names else []
        for (what, _, alone, axes), values in zip(self._mixed, batch, strict=True):
            if any(values.shape[axis] != alone[axis] for axis in axes):
                unknown(f"{what}, which mixes the rows of a batch", _KNOWN)

    def follow(self, signal: Signal) -> Signal:
        given = {name: signal.take(places) for name, places in self._apart(signal.places).items()}
        values: dict[str, Any] = {"": None} | self._constants | given
        types = dict(zip(self._shapes, self._dtypes, strict=True))
        whole = {name for name, kind in types.items() if not np.issubdtype(kind, np.floating)}
        for node in self._model.graph.node:
            kind = node.op_type
            if kind == "CastLike" and node.input[1] in whole:
                unknown("a Cast to whole numbers", _KNOWN)
            if whole.intersection(node.input) and kind not in ("Cast", "CastLike", "Shape"):
                if kind in ("Div", "Pow", "Reciprocal", "Gemm", "ReduceMean"):
                    unknown(f"the ONNX node {kind} on whole numbers, which rounds", _KNOWN)
                if node.domain != "ai.onnx.ml" or kind in _MOVES.split():
                    whole.update(filter(None, node.output))
            results = self._node(node, [values[name] for name in node.input])
            values.update(zip(node.output, results, strict=False))
            if any(name in self._read for name in node.output[len(results) :] if name):
                unknown(f"the further outputs of the ONNX node {kind}", _KNOWN)
        outputs = [values[output.name] for output in self._model.graph.output]
        if not all(isinstance(output, Signal) for output in outputs):
            raise ModelError("An output of the graph does not depend on its inputs.")
        self._check_rows_stay_apart()
        return joined(outputs)

    def _node(self, node: Any, given: list[Any]) -> list[Any]:
        kind, signals = node.op_type, [value for value in given if isinstance(value, Signal)]
        what = f"the ONNX node {kind}" + f" ({node.name!r})" * bool(node.name)
        is_constant = not any(isinstance(value, Signal | Comparison) for value in given)
        known = kind in (*RULES, *MIXING, *_MOVES.split(), "Constant", "Shape", "Cast", "CastLike")
        known |= is_constant and kind in _ON_CONSTANTS.split()
        if not known or node.domain not in ("", "ai.onnx", "ai.onnx.ml"):
            unknown(what, _KNOWN)
        if any((f.domain, f.name) == (node.domain, kind) for f in self._model.functions):
            unknown(f"{what}, which the file defines anew", _KNOWN)
        if any(isinstance(value, Comparison) for value in given[kind == "Where" :]):
            unknown(f"{what} of a comparison", _KNOWN)
        options = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        if kind == "Cast" and signals:
            return [self._cast(given[0], onnx.helper.tensor_dtype_to_np_dtype(options["to"]))]
        if kind == "CastLike" and signals:
            return [self._cast(given[0], getattr(given[1], "dtype", self.dtype))]
        if kind == "BatchNormalization" and any(node.output[1:]):
            unknown(f"{what} in training mode", _KNOWN)
        if kind == "Shape" or is_constant:
            return self._run(node, [getattr(value, "places", value) for value in given])
        if kind in _MOVES.split():
            return self._move(node, given, signals, what)
        try:
            if kind in MIXING:
                return [self._mix(node, given, options, what)]
            return [RULES[kind](*given, **options)]
        except (TypeError, AttributeError):
            unknown(f"{what} with these arguments", _KNOWN)

    def _cast(self, value: Any, dtype: Any) -> Any:
        if dtype not in (np.float64, np.float32, self.dtype):
            target = "whole numbers" if np.dtype(dtype).kind in "iub" else np.dtype(dtype).name
            unknown(f"a Cast to {target}", _KNOWN)
        return value if isinstance(value, Signal) else value.astype(float)

    def _move(self, node: Any, given: list[Any], signals: list[Signal], what: str) -> list[Signal]:
        if (
            len(signals) != (len(given) if node.op_type == "Concat" else 1)
            or signals[0] is not given[0]
        ):
            unknown(f"{what} with these arguments", _KNOWN)
        rest = given[len(signals) :]
        if node.op_type == "Reshape" and self._batch > 1 and list(rest[0][:1]) == [self._batch]:
            rest = [np.array([1, *rest[0][1:]])]
        return rearranged(signals, lambda places: self._run(node, [*places, *rest]))

    def _run(self, node: Any, given: list[Any]) -> list[Any]:
        if node.op_type in _SIZES and _SIZES[node.op_type](*given) > _MOST_VALUES:
            raise LimitError(
                f"The ONNX node {node.op_type} makes more than {_MOST_VALUES:,} values."
            )
        untyped = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output]
        alone = onnx.helper.make_graph([node], "node", [], untyped)
        feed = {name: value for name, value in zip(node.input, given, strict=True) if name}
        return list(evaluator(alone, self._opsets).run(None, feed))
