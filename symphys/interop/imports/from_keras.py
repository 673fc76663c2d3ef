"""Follows a Keras 3 model, Sequential or functional, on any backend."""

import math
from functools import cache, reduce
from operator import add, mul, sub, truediv
from typing import Any

import keras
import numpy as np

from symphys.errors import ModelError
from symphys.interop.imports import layers
from symphys.interop.imports.layers import FUNCTIONS, Original, rescaled, reshaped, unknown
from symphys.interop.imports.signals import Signal, joined, rearranged
from symphys.symbolic.atoms import Array

_KNOWN = "Dense layers, their usual activations, normalisation, Rescaling, dropout and merges"
_IDLE = """
    InputLayer Identity Dropout AlphaDropout GaussianDropout GaussianNoise ActivityRegularization
"""
_ARITHMETIC = {"Add": add, "Subtract": sub, "Multiply": mul, "TrueDivide": truediv}
_ACTIVATIONS = FUNCTIONS | {
    "linear": FUNCTIONS["identity"],
    "exponential": FUNCTIONS["exp"],
    "elu": layers.elu,
    "gelu": layers.gelu,
    "leaky_relu": lambda signal: layers.leaky_relu(signal, 0.2),
    "relu6": lambda signal: layers.clip(signal, 0, 6),
}


def read(model: Any) -> Original:
    if not model.built:
        raise ModelError("This Keras model has no weights yet. Build or fit it first.")
    if _kind(model) not in ("Sequential", "Functional"):
        unknown(f"{_kind(model)}, but it may convert once exported to ONNX", _KNOWN)
    shapes = [tuple(tensor.shape[1:]) for tensor in model.inputs]
    if any(None in shape for shape in shapes):
        raise ModelError(f"The model's inputs must have fixed sizes, not the shapes {shapes}.")
    ends = np.cumsum([math.prod(shape) for shape in shapes])

    def apart(rows: np.ndarray) -> list[np.ndarray]:
        parts = np.split(rows, ends[:-1], axis=1)
        return [part.reshape(-1, *shape) for part, shape in zip(parts, shapes, strict=True)]

    def predict(rows: Array) -> Array:
        given = apart(rows.astype(model.inputs[0].dtype))
        packed = keras.tree.pack_sequence_as(model.input, given) if len(given) > 1 else given[0]
        outputs = keras.tree.flatten(model(packed, training=False))
        return np.hstack([_numbers(output).reshape(len(rows), -1) for output in outputs])

    def follow(signal: Signal) -> Signal:
        return joined(_model(model, [signal.take(places) for places in apart(signal.places)]))

    types = [layer.compute_dtype for layer in model.layers if layer.weights]
    dtype = np.float16 if any("16" in name for name in types) else np.float32
    names = [tensor.name for tensor in model.inputs] if ends[-1] == len(shapes) > 1 else None
    return Original(follow, predict, dtype, int(ends[-1]), names)


def _kind(layer: Any) -> str:
    own = type(layer).__module__.startswith("keras.")
    return type(layer).__name__ if own else f"your own {type(layer).__name__}"


def _numbers(value: Any) -> Any:
    return None if value is None else np.asarray(keras.ops.convert_to_numpy(value), float)


def _model(model: Any, given: list[Signal]) -> list[Signal]:
    if _kind(model) == "Sequential":
        return reduce(lambda signals, layer: _step(layer, signals), model.layers, given)
    known = dict(zip(map(id, model.inputs), given, strict=True))

    # Keras has no public way from a tensor to the call that made it.
    @cache
    def called(layer: Any, node: int) -> list[Signal]:
        call = layer._inbound_nodes[node]
        _check_call(layer, call.arguments.args, call.arguments.kwargs)
        if isinstance(layer, keras.Layer):
            return _step(layer, list(map(signal_of, call.input_tensors)))
        arguments = [
            signal_of(value) if isinstance(value, keras.KerasTensor) else _numbers(value)
            for value in call.arguments.args
        ]
        kind = _kind(layer)
        if kind == "ReLU":
            return [_layer(layer, kind, *arguments)]
        rule: Any = _ARITHMETIC.get(kind) or FUNCTIONS.get(kind.lower())
        settings = {key for key, value in layer.get_config().items() if value is not None}
        if rule is None or settings - {"name"}:
            unknown(f"the Keras operation {kind}", _KNOWN)
        return [rule(*arguments)]

    def signal_of(tensor: Any) -> Signal:
        layer, node, position = tensor._keras_history
        return known.get(id(tensor)) or called(layer, node)[position]

    return list(map(signal_of, model.outputs))


def _check_call(layer: Any, args: Any, kwargs: dict[str, Any]) -> None:
    """Refuse a call with any argument that would not be read."""
    if kwargs.get("training"):
        raise ModelError(f"The layer {layer.name!r} stays in training mode, so it is random.")
    unread = [
        key
        for key, value in kwargs.items()
        if key not in ("training", "inputs")
        and any(v is not None for v in keras.tree.flatten(value))
    ]
    if isinstance(layer, keras.Layer):
        given = args[0] if args else kwargs.get("inputs")
        if args[1:] or not all(isinstance(v, keras.KerasTensor) for v in keras.tree.flatten(given)):
            unread.append("a constant")
        # Keras then pairs the inputs by name, and not by place.
        if isinstance(given, dict) and len(given) > 1:
            own = layer.input if _kind(layer) == "Functional" else None
            if not isinstance(own, dict) or set(own) != set(given):
                unread.append("a dict")
    if unread:
        unknown(f"the call of {layer.name!r} with {unread[0]} as an argument", _KNOWN)


def _step(layer: Any, given: list[Signal]) -> list[Signal]:
    kind = _kind(layer)
    if "float" not in layer.compute_dtype:
        unknown(f"the Keras layer {layer.name!r}, which rounds to {layer.compute_dtype}", _KNOWN)
    if kind in ("Sequential", "Functional"):
        if any("float" not in tensor.dtype for tensor in getattr(layer, "inputs", None) or ()):
            unknown(f"the inner model {layer.name!r}, whose input is whole numbers", _KNOWN)
        return _model(layer, given)
    if kind in _ARITHMETIC:
        return [reduce(_ARITHMETIC[kind], given)]
    if kind == "Average":
        return [reduce(add, given) / len(given)]
    if kind == "Concatenate":
        return rearranged(given, lambda places: [np.concatenate(places, layer.axis)])
    return given if kind in _IDLE.split() else [_layer(layer, kind, given[0])]


def _layer(layer: Any, kind: str, x: Signal) -> Signal:
    match kind:
        case "Dense" if layer.quantization_mode is None:
            total = rescaled(x @ _numbers(layer.kernel), None, _numbers(layer.bias))
            return _activated(layer, total)
        case "Activation":
            return _activated(layer, x)
        case "Flatten":
            if layer.data_format == "channels_first" and len(x.shape) > 1:
                x = x.take(np.moveaxis(x.places, 1, -1))
            return reshaped(x, (1, -1))
        case "Reshape":
            return reshaped(x, (1, *layer.target_shape))
        case "Rescaling" if keras.config.image_data_format() == "channels_last" or not np.ndim(
            layer.scale
        ):
            return rescaled(x, _numbers(layer.scale), _numbers(layer.offset))
        case "Normalization":
            centre = _numbers(layer.mean)
            spread = np.maximum(np.sqrt(_numbers(layer.variance)), keras.config.epsilon())
            return x * spread + centre if layer.invert else (x - centre) / spread
        case "BatchNormalization":
            channels = layer.moving_mean, layer.moving_variance, layer.gamma, layer.beta
            return layers.batch_norm(x, layer.axis, layer.epsilon, *map(_numbers, channels))
        case "LayerNormalization" if not layer.rms_scaling:
            standard = layers.layer_norm(x, np.ravel(layer.axis).tolist(), layer.epsilon)
            return rescaled(standard, _numbers(layer.gamma), _numbers(layer.beta))
        case "ReLU" if not layer.threshold:
            slope = layer.negative_slope
            rectified = layers.leaky_relu(x, slope) if slope else x.activated("relu")
            return layers.clip(rectified, None, layer.max_value)
        case "LeakyReLU":
            return layers.leaky_relu(x, layer.negative_slope)
        case "PReLU":
            return layers.leaky_relu(x, _numbers(layer.alpha))
        case "ELU":
            return layers.elu(x, layer.alpha)
    return unknown(f"the Keras layer {layer.name!r} ({kind})", _KNOWN)


def _activated(layer: Any, x: Signal) -> Signal:
    name = getattr(layer.activation, "__name__", type(layer.activation).__name__)
    if isinstance(layer.activation, keras.Layer):
        return _step(layer.activation, [x])[0]
    if name not in _ACTIVATIONS or layer.activation is not getattr(keras.activations, name, None):
        unknown(f"the activation {name} of the Keras layer {layer.name!r}", _KNOWN)
    return _ACTIVATIONS[name](x)
