"""Dense layers as one flat vector of weights, with the derivatives that training needs.

Each layer is an ``(in + 1, out)`` matrix whose last row is the bias. Leading axes of the weights
run over networks that are trained side by side, and the arithmetic keeps the weights' precision.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from symphys.model.program.dense import Index, Jet, Trace, activation_derivatives, backward, forward
from symphys.model.program.steps import Layer
from symphys.symbolic.atoms import Array


class Stack:
    """The shape of a network."""

    def __init__(
        self, inputs: int, hidden: Sequence[int], activation: str, outputs: int = 1
    ) -> None:
        self.activation = activation
        self.activations = [activation] * len(hidden) + ["identity"]
        self.widths = (inputs, *hidden, outputs)
        self.shapes = [(before + 1, after) for before, after in pairwise(self.widths)]
        self.cuts = list(pairwise(accumulate((a * b for a, b in self.shapes), initial=0)))
        self.size = self.cuts[-1][1]

    def matrices(self, weights: np.ndarray) -> list[Array]:
        """Return a view of each layer's matrix."""
        return [
            weights[..., start:end].reshape(*weights.shape[:-1], *shape)
            for (start, end), shape in zip(self.cuts, self.shapes, strict=True)
        ]

    def layers(self, weights: Array) -> tuple[Layer, ...]:
        """Return a view of the weights as layers."""
        pairs = zip(self.matrices(weights), self.activations, strict=True)
        return tuple(Layer(m[..., :-1, :], m[..., -1, :], name) for m, name in pairs)

    def activate(self, sums: Any) -> Any:
        return activation_derivatives(self.activation, 0, True)(sums, 1)[0]

    def forward(self, weights: Array, features: Array, wrt: Index = ()) -> Trace:
        """Run the networks on features of shape (..., inputs, rows)."""
        return forward(self.layers(weights), wrt, features)

    def gradient(self, trace: Trace, seeds: Array) -> tuple[Array, Jet]:
        """Return the gradient of ``sum(seeds * outputs)``, and its slope by the first sums."""
        gradient = np.zeros((*seeds.shape[:-2], self.size), seeds.dtype)
        blocks, ones = self.matrices(gradient), np.ones(seeds.shape[-1], seeds.dtype)
        for depth, pulled in backward(trace, seeds):
            for index, seed in pulled.items():
                entry = trace.entries[depth][index]
                if entry.shape[-1] < seed.shape[-1]:
                    seed = (seed @ ones)[..., None]
                if len(pulled) == 1:
                    np.matmul(entry, seed.swapaxes(-1, -2), out=blocks[depth][..., :-1, :])
                else:
                    blocks[depth][..., :-1, :] += entry @ seed.swapaxes(-1, -2)
            if () in pulled:
                blocks[depth][..., -1, :] = pulled[()] @ ones
        return gradient, pulled

    def jacobian(self, trace: Trace, seeds: Array) -> tuple[Array, Jet]:
        """Return each row's own `gradient`, for one network, in shape (weights, rows)."""
        jacobian = np.empty((self.size, seeds.shape[-1]))
        for depth, pulled in backward(trace, seeds):
            block = jacobian[slice(*self.cuts[depth])].reshape(*self.shapes[depth], -1)
            (first, seed), *others = pulled.items()
            np.multiply(trace.entries[depth][first][:, None], seed, out=block[:-1])
            for index, seed in others:
                block[:-1] += trace.entries[depth][index][:, None] * seed
            block[-1] = pulled.get((), 0)
        return jacobian, pulled
