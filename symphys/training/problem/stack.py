"""Dense layers as one flat vector of weights, with the derivatives that training needs.

Each layer is an ``(in + 1, out)`` matrix whose last row is the bias. Leading axes of the weights
run over networks that are trained side by side, and the arithmetic keeps the weights' precision.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import sympy

from symphys.model.program.steps import Layer
from symphys.symbolic.atoms import Array, symbol
from symphys.symbolic.compiler import compile_lines
from symphys.symbolic.operators import OPERATORS


@cache
def _activation(name: str) -> Callable[..., list[Any]]:
    """Return ``(z, one) -> [value, slope]``. A literal 1 would widen single precision."""
    row, z, value = OPERATORS[name], symbol("z"), symbol("value")
    assert row.layer_slope
    slope = row.layer_slope(z, value).xreplace({sympy.S.One: symbol("one")})
    return compile_lines(("z", "one"), (("value", row(z)), ("slope", slope)), ("value", "slope"))


class Trace(NamedTuple):
    """A forward pass: each layer's matrix, what went into it, and the activations' slopes."""

    outputs: Array
    matrices: list[Array]
    entries: list[Array]
    slopes: list[Array]


class Stack:
    """The shape of a network."""

    def __init__(
        self, inputs: int, hidden: Sequence[int], activation: str, outputs: int = 1
    ) -> None:
        self.activation = activation
        self.widths = (inputs, *hidden, outputs)
        self.shapes = [(before + 1, after) for before, after in pairwise(self.widths)]
        self._cuts = list(pairwise(accumulate((a * b for a, b in self.shapes), initial=0)))
        self.size = self._cuts[-1][1]

    def matrices(self, weights: Array) -> list[Array]:
        """Return a view of each layer's matrix."""
        return [
            weights[..., start:end].reshape(*weights.shape[:-1], *shape)
            for (start, end), shape in zip(self._cuts, self.shapes, strict=True)
        ]

    def activate(self, sums: Any) -> Any:
        return _activation(self.activation)(sums, 1)[0]

    def forward(self, weights: Array, features: Array) -> Trace:
        """Run the networks on features of shape (..., rows, inputs)."""
        matrices, entries, slopes = self.matrices(weights), [features], []
        activation = _activation(self.activation)
        for matrix in matrices:
            sums = entries[-1] @ matrix[..., :-1, :]
            sums += matrix[..., -1:, :]
            if len(entries) < len(matrices):
                value, slope = activation(sums, 1)
                entries.append(value)
                slopes.append(slope)
        return Trace(sums, matrices, entries, slopes)

    def backward(self, trace: Trace, seeds: Array) -> Iterator[tuple[int, Array]]:
        for layer in reversed(range(len(self.shapes))):
            yield layer, seeds
            if layer:
                back = np.ascontiguousarray(trace.matrices[layer][..., :-1, :].swapaxes(-1, -2))
                seeds = seeds * back if back.shape[-2] == 1 else seeds @ back
                seeds *= trace.slopes[layer - 1]

    def gradient(self, trace: Trace, seeds: Array) -> Array:
        """Return the gradient of ``sum(seeds * outputs)`` with respect to the weights."""
        gradient = np.empty((*seeds.shape[:-2], self.size), seeds.dtype)
        blocks, ones = self.matrices(gradient), np.ones(seeds.shape[-2], seeds.dtype)
        for layer, pulled in self.backward(trace, seeds):
            np.matmul(trace.entries[layer].swapaxes(-1, -2), pulled, out=blocks[layer][..., :-1, :])
            blocks[layer][..., -1, :] = ones @ pulled
        return gradient

    def jacobian(self, trace: Trace, seeds: Array) -> Array:
        """Return each row's own `gradient`, for one network, in shape (rows, weights)."""
        jacobian = np.empty((len(seeds), self.size), seeds.dtype)
        blocks = self.matrices(jacobian)
        for layer, pulled in self.backward(trace, seeds):
            np.multiply(trace.entries[layer][..., None], pulled[:, None], out=blocks[layer][:, :-1])
            blocks[layer][:, -1] = pulled
        return jacobian

    def layers(
        self, weights: Array, inputs: tuple[Array, Array], outputs: tuple[Any, Any]
    ) -> tuple[Layer, ...]:
        """Return one network in the user's units, given each side's centre and scale.

        Zeros and signs survive, since weights are only multiplied by positive scales.
        """
        matrices = self.matrices(np.array(weights, float))
        first, last = matrices[0], matrices[-1]
        first[:-1] /= inputs[1][:, None]
        first[-1] -= inputs[0] @ first[:-1]
        last *= outputs[1]
        last[-1] += outputs[0]
        names = [self.activation] * (len(matrices) - 1) + ["identity"]
        return tuple(Layer(m[:-1], m[-1], name) for m, name in zip(matrices, names, strict=True))
