"""What a tensor of another framework holds at one row, as a function of the inputs.

Affine operations fold into one matrix and activations stack into layers, so that a plain network
with its scalers becomes a single `Net`. Any other operation becomes equations between networks.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import sympy

from symphys.errors import LimitError, ModelError
from symphys.model.definition import MAX_NODES
from symphys.model.graph import Node
from symphys.model.net import Net
from symphys.model.program.steps import Layer
from symphys.symbolic.atoms import Array, number, symbol
from symphys.symbolic.operators import apply
from symphys.symbolic.printing import to_text


@dataclass(eq=False)
class Graph:
    """The nodes of the model in the making."""

    inputs: Sequence[str]
    outputs: Sequence[str]
    nodes: dict[tuple[str, ...], Node] = field(default_factory=dict)

    def define(self, node: Node, count: int = 1) -> tuple[str, ...]:
        if len(self.nodes) >= MAX_NODES:
            raise LimitError(
                f"The network needs more than {MAX_NODES:,} equations for the operations that are "
                "not dense layers. Use tanh, sigmoid, softplus, SiLU or ReLU in its wide layers."
            )
        names = tuple(f"h{len(self.nodes) + 1}" + f"_{k + 1}" * (count > 1) for k in range(count))
        while {*self.inputs, *self.outputs}.intersection(names):
            names = tuple(f"{name}_" for name in names)
        self.nodes[names] = node
        return names

    def signal(self, names: Sequence[str]) -> Signal:
        count = len(names)
        return Signal(self, tuple(names), (), np.eye(count), np.zeros(count), (1, count))


@dataclass(frozen=True, eq=False)
class Signal:
    """``layers(sources) @ weights + bias``, arranged in a shape whose batch axis has length one."""

    graph: Graph
    sources: tuple[str, ...]
    layers: tuple[Layer, ...]
    weights: Array
    bias: Array
    shape: tuple[int, ...]

    __array_ufunc__ = None

    @property
    def size(self) -> int:
        return self.bias.size

    @property
    def places(self) -> np.ndarray:
        return np.arange(self.size).reshape(self.shape)

    def take(self, places: Any) -> Signal:
        """Return some elements, numbered as in `places`, in the shape in which they are given."""
        places = np.asarray(places, np.intp)
        if places.shape == self.shape and (places == self.places).all():
            return self
        flat = places.ravel()
        return replace(
            self, weights=self.weights[:, flat], bias=self.bias[flat], shape=places.shape
        )

    def _spread(self, other: Any) -> tuple[Signal, Any]:
        """Broadcast against a constant, which comes back flat, or against another signal."""
        shape = np.broadcast_shapes(self.shape, getattr(other, "shape", np.shape(other)))
        wide = self.take(np.broadcast_to(self.places, shape))
        if isinstance(other, Signal):
            return wide, other.take(np.broadcast_to(other.places, shape))
        return wide, np.broadcast_to(np.asarray(other, float), shape).ravel()

    def __add__(self, other: Any) -> Signal:
        wide, other = self._spread(other)
        if not isinstance(other, Signal):
            return replace(wide, bias=wide.bias + other)
        both, half = joined([wide, other]), wide.size
        weights = both.weights[:, :half] + both.weights[:, half:]
        bias = both.bias[:half] + both.bias[half:]
        return replace(both, weights=weights, bias=bias, shape=wide.shape)

    def __mul__(self, other: Any) -> Signal:
        if not isinstance(other, Signal):
            wide, other = self._spread(other)
            return replace(wide, weights=wide.weights * other, bias=wide.bias * other)
        for value, gate in ((self, other), (other, self)):
            if gate.shape == value.shape and same_layers(
                gate._as_layers(), value.activated("sigmoid")
            ):
                return value.activated("silu")
        return self.mapped(lambda a, b: a * b, other)

    def __truediv__(self, other: Any) -> Signal:
        if isinstance(other, Signal):
            return self.mapped(lambda a, b: a / b, other)
        wide, other = self._spread(other)
        return replace(wide, weights=wide.weights / other, bias=wide.bias / other)

    def __rtruediv__(self, other: Any) -> Signal:
        return self.mapped(lambda a, b: b / a, other)

    def __neg__(self) -> Signal:
        return self * -1.0

    def __sub__(self, other: Any) -> Signal:
        return self + (-other if isinstance(other, Signal) else -np.asarray(other, float))

    def __rsub__(self, other: Any) -> Signal:
        return -self + other

    __radd__, __rmul__ = __add__, __mul__

    def __matmul__(self, matrix: Any) -> Signal:
        matrix = np.asarray(matrix, float)
        if matrix.ndim > 2 or matrix.shape[:1] != self.shape[-1:] or self.shape[-1] != self.size:
            raise ModelError(
                f"A layer has weights of shape {matrix.shape}, but {self.size} values come in. "
                "Check the number of inputs."
            )
        shape, matrix = self.shape[:-1] + matrix.shape[1:], matrix.reshape(self.size, -1)
        return replace(self, weights=self.weights @ matrix, bias=self.bias @ matrix, shape=shape)

    def transformed(self, linear: Callable[[Array], Array]) -> Signal:
        """Apply any linear function of an array of this shape."""
        bias = np.asarray(linear(self.bias.reshape(self.shape)))
        weights = np.array([np.ravel(linear(row.reshape(self.shape))) for row in self.weights])
        return replace(self, weights=weights, bias=bias.ravel(), shape=bias.shape)

    def activated(self, name: str) -> Signal:
        """Apply one of the activations that a `Net` can have."""
        layers = (*self.layers, Layer(self.weights, self.bias, name))
        return replace(self, layers=layers, weights=np.eye(self.size), bias=np.zeros(self.size))

    def mapped(self, formula: Callable[..., sympy.Expr] | str, other: Any = None) -> Signal:
        """Apply a function of the operator table, or any formula, to each element."""
        wide, other = (self, None) if other is None else self._spread(other)
        arguments = [wide.expressions]
        if other is not None:
            arguments.append(
                other.expressions if isinstance(other, Signal) else [*map(number, other)]
            )
        values = [
            apply(formula, *row) if isinstance(formula, str) else formula(*row)
            for row in zip(*arguments, strict=True)
        ]
        names = [self.graph.define(to_text(value))[0] for value in values]
        return replace(self.graph.signal(names), shape=wide.shape)

    def _as_layers(self) -> Signal | None:
        """Return this signal if it is the output of its last layer and nothing more."""
        plain = not self.bias.any() and np.array_equal(self.weights, np.eye(self.size))
        return self if plain and self.layers else None

    def net(self) -> Net:
        last = () if self._as_layers() else (Layer(self.weights, self.bias, "identity"),)
        return Net.from_weights(self.sources, *zip(*self.layers, *last, strict=True))

    @cached_property
    def named(self) -> Signal:
        """The same values, as an affine function of quantities that have names."""
        if not self.layers:
            return self
        return replace(
            self.graph.signal(self.graph.define(self.net(), self.size)), shape=self.shape
        )

    @cached_property
    def expressions(self) -> list[sympy.Expr]:
        flat = self.named
        if np.count_nonzero(flat.weights) > 3 * self.size:
            return list(map(symbol, self.graph.define(flat.net(), self.size)))
        if not (np.isfinite(flat.weights).all() and np.isfinite(flat.bias).all()):
            raise ModelError("The network holds a weight or a scale that is NaN or infinite.")
        return [
            sum(
                (number(column[k]) * symbol(flat.sources[k]) for k in column.nonzero()[0]),
                number(b),
            )
            for column, b in zip(flat.weights.T, flat.bias, strict=True)
        ]


def same_layers(first: Signal | None, second: Signal) -> bool:
    """Whether two signals come from the same layers."""
    if first is None or (first.sources, len(first.layers)) != (second.sources, len(second.layers)):
        return False
    return all(
        a is b or (a.activation == b.activation and all(map(np.array_equal, a[:2], b[:2])))
        for a, b in zip(first.layers, second.layers, strict=True)
    )


def joined(signals: Sequence[Signal]) -> Signal:
    """Return one row of all the elements of some signals."""
    first = signals[0]
    if len(signals) == 1:
        return first.take(first.places.reshape(1, -1))
    if all(same_layers(first, other) for other in signals[1:]):
        weights = np.hstack([signal.weights for signal in signals])
    else:
        signals = [signal.named for signal in signals]
        first = first.graph.signal(list(dict.fromkeys(n for s in signals for n in s.sources)))
        rows = {name: k for k, name in enumerate(first.sources)}
        weights = np.hstack(
            [first.weights[:, [rows[name] for name in s.sources]] @ s.weights for s in signals]
        )
    bias = np.concatenate([signal.bias for signal in signals])
    return replace(first, weights=weights, bias=bias, shape=(1, bias.size))


def rearranged(
    signals: Sequence[Signal], arrange: Callable[[list[np.ndarray]], Any]
) -> list[Signal]:
    """Follow an operation that only moves elements, by running it on their numbers."""
    ends = np.cumsum([signal.size for signal in signals])
    moved = arrange([s.places + end - s.size for s, end in zip(signals, ends, strict=True)])
    pool = joined(signals) if len(signals) > 1 else signals[0]
    return [pool.take(places) for places in moved]
