"""The activations and normalisations that frameworks share, written exactly on signals."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple, NoReturn

import numpy as np
import sympy

from symphys.errors import ModelError
from symphys.interop.imports.signals import Signal, joined
from symphys.symbolic.atoms import Array, number
from symphys.symbolic.operators import ACTIVATIONS, OPERATORS, apply
from symphys.symbolic.trees import power as raised


class Original(NamedTuple):
    """A network of another framework.

    ``follow`` takes a signal through it, and ``predict`` takes rows of numbers, in the precision
    ``dtype``. The rest is what it knows of its inputs; unless ``is_sure``, ``width`` is a guess.
    """

    follow: Callable[[Signal], Signal]
    predict: Callable[[Array], Any]
    dtype: Any
    width: int | None
    inputs: list[str] | None = None
    extremes: Array | None = None
    is_sure: bool = True


def unknown(what: str, known: str) -> NoReturn:
    raise ModelError(f"Cannot convert {what}. symphys converts {known}.")


def _ramps(signal: Signal, *arguments: Signal) -> list[Signal]:
    """Return the ReLU of several signals of one shape, from a single layer."""
    layer = joined(arguments).activated("relu")
    return [layer.take(signal.places + k * signal.size) for k in range(len(arguments))]


def leaky_relu(signal: Signal, slope: Any) -> Signal:
    above, below = _ramps(signal, signal, -signal)
    return above - below * slope


def clip(signal: Signal, low: Any, high: Any) -> Signal:
    if low is not None:
        if isinstance(low, Signal) or np.any(low):
            signal = signal.mapped("max", low)
        else:
            signal = (signal + low).activated("relu")
    return signal if high is None else signal.mapped("min", high)


def elu(signal: Signal, alpha: float = 1.0) -> Signal:
    zero = sympy.S.Zero
    return signal.mapped(
        lambda a: apply("relu", a) + number(alpha) * (apply("exp", apply("min", a, zero)) - 1)
    )


def selu(
    signal: Signal, alpha: float = 1.6732632423543772, scale: float = 1.0507009873554805
) -> Signal:
    return elu(signal, alpha) * scale


def gelu(signal: Signal, approximate: bool = False) -> Signal:
    if approximate:
        scale, cubic = number(math.sqrt(2 / math.pi)), number(0.044715)
        return signal.mapped(lambda a: a * (1 + apply("tanh", scale * (a + cubic * a**3))) / 2)
    return signal.mapped(lambda a: a * (1 + apply("erf", a * number(math.sqrt(0.5)))) / 2)


def power(signal: Signal, exponent: Any) -> Signal:
    return signal.mapped(raised, exponent)


def mean(signal: Signal) -> Signal:
    """Average along the last axis, and keep it."""
    return signal @ np.full((signal.size, 1), 1 / signal.size)


def along(signal: Signal, axis: int, values: Any) -> Any:
    """Shape a value for each channel so that it broadcasts along one axis of a signal."""
    rank = len(signal.shape)
    if np.ndim(values) != 1:
        return values
    return np.reshape(values, (-1,) + (1,) * (rank - 1 - axis % rank))


def batch_norm(signal: Signal, axis: int, epsilon: float, *channels: Any) -> Signal:
    """``channels`` are the means, variances, scales and shifts; the last two may be None."""
    centre, variance, scale, shift = (along(signal, axis, values) for values in channels)
    return rescaled(
        (signal - centre) / np.sqrt(np.asarray(variance, float) + epsilon), scale, shift
    )


def layer_norm(signal: Signal, axes: Iterable[int], epsilon: float) -> Signal:
    rank = len(signal.shape)
    chosen = {axis % rank for axis in axes}
    if rank - 1 not in chosen or signal.shape[-1] != signal.size or (0 in chosen and rank > 1):
        raise ModelError(
            f"Cannot convert a layer normalisation over the axes {sorted(chosen)} of the shape "
            f"{signal.shape}. symphys converts one over a whole row, along the last axis."
        )
    centred = signal - mean(signal)
    return centred / power(mean(power(centred, 2)) + epsilon, 0.5)


def log_softmax(signal: Signal, axes: Sequence[int]) -> Signal:
    """The logarithm of the sum is taken two terms at a time by softplus, which cannot overflow."""
    signal = signal.named
    kept = [1 if axis in axes else size for axis, size in enumerate(signal.shape)]
    places = np.moveaxis(signal.places, axes, range(len(axes))).reshape(-1, *kept)
    return signal - reduce(
        lambda total, term: total.mapped(lambda a, b: a + apply("softplus", b - a), term),
        map(signal.take, places),
    )


def rescaled(signal: Signal, scale: Any, shift: Any) -> Signal:
    """Multiply and add, where either may be None."""
    return signal * (1.0 if scale is None else scale) + (0.0 if shift is None else shift)


def reshaped(signal: Signal, shape: tuple[int, ...]) -> Signal:
    return replace(signal, shape=signal.places.reshape(shape).shape)


FUNCTIONS: dict[str, Callable[[Signal], Signal]] = {
    **{
        name: partial(Signal.mapped, formula=name)
        for name, row in OPERATORS.items()
        if row.public and row.arity == 1
    },
    **{name: partial(Signal.activated, name=name) for name in ACTIVATIONS},
    "identity": lambda signal: signal,
    "neg": Signal.__neg__,
    "sqrt": partial(power, exponent=0.5),
    "square": partial(power, exponent=2),
    "reciprocal": lambda signal: 1 / signal,
    "softsign": lambda signal: signal.mapped(lambda a: a / (1 + apply("abs", a))),
    "mish": lambda signal: signal.mapped(lambda a: a * apply("tanh", apply("softplus", a))),
    "selu": selu,
}
"""The functions of one signal that have no options, by their usual names."""
