"""What each ONNX node does to signals.

A rule names every operand and attribute that it accepts, so that any other is a TypeError, which
the reader turns into a refusal. A rule raises one itself for a value that it cannot follow.
"""

from collections.abc import Callable
from functools import reduce
from operator import add, mul, sub, truediv
from typing import Any, NamedTuple

import numpy as np

from symphys.interop.imports import layers
from symphys.interop.imports.layers import FUNCTIONS, rescaled
from symphys.interop.imports.signals import Signal, same_layers


class Comparison(NamedTuple):
    """``tested > threshold``, which only a Where can use."""

    tested: Signal
    threshold: Any


def _batch_norm(
    x: Signal,
    scale: Any,
    shift: Any,
    centre: Any,
    variance: Any,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
    is_test: int = 1,
) -> Signal:
    if training_mode or not is_test:
        raise TypeError
    return layers.batch_norm(x, 1, epsilon, centre, variance, scale, shift)


def _layer_norm(
    x: Signal,
    scale: Any,
    shift: Any = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Signal:
    rank = len(x.shape)
    return rescaled(layers.layer_norm(x, range(axis % rank, rank), epsilon), scale, shift)


def _dropout(
    x: Signal, ratio: Any = None, training: Any = None, *, seed: int = 0, is_test: int = 1
) -> Signal:
    if training or not is_test or not isinstance(x, Signal):
        raise TypeError
    return x


def _extreme(name: str) -> Callable[..., Signal]:
    def pair(a: Any, b: Any) -> Signal:
        a, b = (a, b) if isinstance(a, Signal) else (b, a)
        if isinstance(b, Signal):
            return a.mapped(name, b)
        return layers.clip(a, *((b, None) if name == "max" else (None, b)))

    return lambda *values: reduce(pair, values)


def _where(condition: Comparison, line: Signal, curve: Signal) -> Signal:
    """PyTorch writes Softplus with a switch to a straight line, where the two no longer differ."""
    tested, threshold = condition.tested, np.asarray(condition.threshold, float)
    scale = np.diag(curve.weights)
    # Both branches must be one scaling and shift: of the softplus, and of its argument.
    if not (
        np.all(threshold >= 20)
        and np.broadcast_shapes(tested.shape, threshold.shape) == tested.shape
        and tested.shape == line.shape == curve.shape
        and same_layers(curve, tested.activated("softplus"))
        and np.array_equal(curve.weights, np.diag(scale))
        and same_layers(line, tested)
        and np.allclose(line.weights, tested.weights * scale, rtol=1e-12, atol=0)
        and np.allclose(line.bias, tested.bias * scale + curve.bias, rtol=1e-12, atol=0)
    ):
        raise TypeError
    return curve


def _linear(
    x: Signal,
    *,
    coefficients: Any,
    intercepts: Any = 0.0,
    targets: int = 1,
    post_transform: bytes = b"NONE",
) -> Signal:
    if post_transform != b"NONE":
        raise TypeError
    return x @ np.reshape(coefficients, (targets, -1)).T + intercepts


RULES: dict[str, Callable[..., Any]] = {
    **{name.capitalize(): rule for name, rule in FUNCTIONS.items()},
    **{"Add": add, "Sub": sub, "Mul": mul, "Div": truediv, "Pow": layers.power},
    "Sum": lambda *values: reduce(add, values),
    "Max": _extreme("max"),
    "Min": _extreme("min"),
    "Greater": Comparison,
    "Where": _where,
    "Dropout": _dropout,
    "Scaler": lambda x, offset=0.0, scale=1.0: (x - offset) * scale,
    "LinearRegressor": _linear,
    "BatchNormalization": _batch_norm,
    "LayerNormalization": _layer_norm,
    "Clip": lambda x, min=None, max=None: layers.clip(x, min, max),
    "LeakyRelu": lambda x, alpha=0.01: layers.leaky_relu(x, alpha),
    "PRelu": layers.leaky_relu,
    "Elu": layers.elu,
    "Selu": lambda x, alpha=1.6732632, gamma=1.050701: layers.selu(x, alpha, gamma),
    "Gelu": lambda x, approximate=b"none": layers.gelu(x, approximate == b"tanh"),
    "Swish": lambda x, alpha=1.0: (x * alpha).activated("silu") / alpha,
}
