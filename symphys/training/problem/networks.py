"""A trainable network inside a larger model: its scaling, its bounds and its derivatives."""

from __future__ import annotations

from collections import deque
from typing import Any

import numpy as np

from symphys.model.net import Net
from symphys.model.program.dense import stack as stack_columns
from symphys.model.program.steps import Layer
from symphys.symbolic.atoms import Array
from symphys.training.problem.stack import Trace
from symphys.training.problem.weight_bounds import draw, stack_of, weight_bounds


class Network:
    """One stack of a `Net`, in coordinates where its inputs and outputs are of order one."""

    def __init__(self, net: Net, inputs: tuple[Array, Array], outputs: tuple[Array, Array]) -> None:
        self.inputs, self.outputs = inputs, outputs
        self.stack = stack_of(net, len(outputs[0]))
        self.size, self.width = self.stack.size, len(outputs[0])
        self.bounds = weight_bounds(net, len(outputs[0]))

    def draw(self, random: np.random.Generator) -> Array:
        return draw(self.stack, self.bounds, 1, random)[0]

    def flatten(self, layers: tuple[Layer, ...]) -> Array | None:
        """Return fitted layers in these coordinates, unless they are of another design."""
        names = [self.stack.activation] * (len(self.stack.shapes) - 1) + ["identity"]
        if [layer.activation for layer in layers] != names:
            return None
        matrices = [np.vstack([layer.weights, layer.bias]) for layer in layers]
        if [matrix.shape for matrix in matrices] != self.stack.shapes:
            return None
        matrices[0][-1] += self.inputs[0] @ matrices[0][:-1]
        matrices[0][:-1] *= self.inputs[1][:, None]
        matrices[-1][-1] -= self.outputs[0]
        matrices[-1] /= self.outputs[1]
        return np.clip(np.concatenate([matrix.ravel() for matrix in matrices]), *self.bounds)

    def layers(self, weights: Array) -> tuple[Layer, ...]:
        return self.stack.layers(weights, self.inputs, self.outputs)

    def traced_layers(self, weights: Any) -> tuple[Layer, ...]:
        """Return `layers` without writing in place, which autograd cannot follow."""
        import autograd.numpy as anp

        pairs = [[matrix[:-1], matrix[-1]] for matrix in self.stack.matrices(weights)]
        pairs[0][0] = pairs[0][0] / self.inputs[1][:, None]
        pairs[0][1] = pairs[0][1] - anp.dot(self.inputs[0], pairs[0][0])
        pairs[-1] = [
            pairs[-1][0] * self.outputs[1],
            pairs[-1][1] * self.outputs[1] + self.outputs[0],
        ]
        names = [self.stack.activation] * (len(pairs) - 1) + ["identity"]
        return tuple(Layer(w, b, name) for (w, b), name in zip(pairs, names, strict=True))

    def forward(self, weights: Array, blank: Array, *columns: Any) -> list[Any]:
        """Return each output, then the trace. ``blank`` has one entry for each row."""
        features = (stack_columns([*columns, blank])[:-1].T - self.inputs[0]) / self.inputs[1]
        trace = self.stack.forward(weights, features)
        return [*(trace.outputs * self.outputs[1] + self.outputs[0]).T, trace]

    def seeds(self, trace: Trace, adjoints: Any) -> Array:
        """Return the sensitivity to the last layer, from the sensitivity to each output."""
        seeds = np.empty_like(trace.outputs)
        for unit, adjoint in enumerate(adjoints):
            seeds[:, unit] = adjoint * self.outputs[1][unit]
        return seeds

    def backward(self, trace: Trace, *adjoints: Any) -> Array:
        """Return the sensitivity to each input."""
        _, pulled = deque(self.stack.backward(trace, self.seeds(trace, adjoints)), maxlen=1)[0]
        return (pulled @ trace.matrices[0][:-1].T / self.inputs[1]).T

    def jacobian(self, trace: Trace, adjoints: Any) -> Array:
        return self.stack.jacobian(trace, self.seeds(trace, adjoints))

    def gradient(self, trace: Trace, adjoints: Any) -> Array:
        return self.stack.gradient(trace, self.seeds(trace, adjoints))


class Constant:
    """Stands in for a network while the sizes of its inputs and outputs are still unknown."""

    def __init__(self, net: Net, outputs: int) -> None:
        self.size = self.width = outputs
        # Two bounds give the scale already, and a constant pressed against one would saturate.
        limit = 1.0 if net.bounds and np.isfinite(net.bounds).all() else np.inf
        self.bounds = np.full(outputs, -limit), np.full(outputs, limit)
        self.start = np.full(outputs, 0.0 if net.bounds else 1.0)

    def forward(self, values: Array, blank: Array, *columns: Any) -> list[Any]:
        """The trace is the matrix of inputs."""
        return [*values, stack_columns([*columns, blank])[:-1].T]

    def backward(self, inputs: Array, *adjoints: Any) -> Array:
        return np.zeros(inputs.shape[1])

    def jacobian(self, inputs: Array, adjoints: Any) -> Array:
        return stack_columns([*adjoints, inputs[:, 0]])[:-1].T

    def gradient(self, inputs: Array, adjoints: Any) -> Array:
        return self.jacobian(inputs, adjoints).sum(axis=0)
