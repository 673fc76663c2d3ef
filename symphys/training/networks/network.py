"""A trainable network inside a larger model: its shape, its scaling and its bounds."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from symphys.model.net import Net
from symphys.model.program.steps import Layer
from symphys.symbolic.atoms import Array
from symphys.training.networks.stack import Stack
from symphys.training.networks.weight_bounds import draw, stack_of, weight_bounds

NetworkKey = tuple[str, int]
"""A network node's first name, and the member's number."""


class Scale(NamedTuple):
    """``centre + size * value`` takes values of order one to the user's units."""

    centre: Array
    size: Array

    @classmethod
    def none(cls, count: int) -> Scale:
        return cls(np.zeros(count), np.ones(count))

    def standard(self, values: Array) -> Array:
        """Return a matrix with a row for each unit, in values of order one."""
        return (values - self.centre[:, None]) / self.size[:, None]


class Network(NamedTuple):
    """One stack of a `Net`, in coordinates where its inputs and outputs are of order one.

    Attributes
    ----------
    start
        Only for a stand-in, whose weights are fitted from here like physical parameters.
    trend
        Some inputs, and outputs in these coordinates that new weights are to give there.
    """

    stack: Stack
    bounds: tuple[Array, Array]
    inputs: Scale
    outputs: Scale
    start: Array | None = None
    trend: tuple[Array, Array] | None = None

    @classmethod
    def of(cls, net: Net, inputs: Scale, outputs: Scale) -> Network:
        width = len(outputs.centre)
        return cls(stack_of(net, width), weight_bounds(net, width), inputs, outputs)

    @property
    def size(self) -> int:
        return self.stack.size

    def draw(self, random: np.random.Generator, sharp: bool = False) -> Array:
        """Return starting weights. ``sharp`` units bend over short stretches, all over the data."""
        weights = draw(self.stack, self.bounds, 1, random)[0]
        if sharp and len(self.stack.shapes) > 1:
            first, (inputs, units, *_) = self.stack.matrices(weights)[0], self.stack.widths
            lengths = np.linalg.norm(first[:-1], axis=0) + 1e-300
            first[:-1] *= units ** (random.uniform(0, 1.2, units) / inputs) / lengths
            first[-1] = np.linalg.norm(first[:-1], axis=0) * random.uniform(-1.8, 1.8, units)
        return self._with_trend(np.clip(weights, *self.bounds))

    def additive(self) -> Network | None:
        """Return the network as a sum of functions of one input each, if it has the units."""
        low, high = (np.array(bound) for bound in self.bounds)
        count, layers = (
            self.stack.widths[0],
            zip(*map(self.stack.matrices, (low, high)), strict=True),
        )
        owners = np.arange(count)
        for least, most in list(layers)[:-1]:
            joined, chosen = (least < most)[:-1], np.zeros(count, int)
            served = np.empty(least.shape[1], int)
            # Units that can see few inputs choose first, and each takes the least served.
            for unit in np.argsort(joined.sum(axis=0), kind="stable"):
                served[unit] = min(owners[joined[:, unit]], key=lambda own: chosen[own], default=0)
                chosen[served[unit]] += 1
            cut, owners = owners[:, None] != served, served
            least[:-1][cut] = most[:-1][cut] = np.clip(0.0, least, most)[:-1][cut]
            if not chosen.all():
                return None
        return (
            self._replace(bounds=(low, high)) if count > 1 and len(self.stack.shapes) > 1 else None
        )

    def tamed(self, weights: Array) -> Array:
        """Return weights whose function lies nearer to the trend, or to a constant."""
        return self._with_trend(np.clip(weights / 2, *self.bounds))

    def _with_trend(self, weights: Array) -> Array:
        if self.trend:
            inputs, outputs = self.trend
            units = self.stack.forward(weights, self.inputs.standard(inputs)).entries[-1][()]
            units = np.vstack([units, np.ones(units.shape[1])])
            gram = units @ units.T
            gram += 1e-3 * np.diag(gram.diagonal() - units.sum(axis=1) ** 2 / units.shape[1] + 1e-9)
            self.stack.matrices(weights)[-1][:] = np.linalg.solve(gram, units @ outputs.T)
        return np.clip(weights, *self.bounds)

    def layers(self, weights: Array) -> tuple[Layer, ...]:
        """Return the network in the user's units.

        Zeros and signs survive, since weights are only multiplied by positive scales.
        """
        matrices = self.stack.matrices(weights := np.array(weights, float))
        first, last = matrices[0], matrices[-1]
        first[:-1] /= self.inputs.size[:, None]
        first[-1] -= self.inputs.centre @ first[:-1]
        last *= self.outputs.size
        last[-1] += self.outputs.centre
        return self.stack.layers(weights)

    def flatten(self, layers: tuple[Layer, ...]) -> Array | None:
        """Undo `layers`, unless they are of another design."""
        if [layer.activation for layer in layers] != self.stack.activations:
            return None
        matrices = [np.vstack([layer.weights, layer.bias]) for layer in layers]
        if [matrix.shape for matrix in matrices] != self.stack.shapes:
            return None
        matrices[0][-1] += self.inputs.centre @ matrices[0][:-1]
        matrices[0][:-1] *= self.inputs.size[:, None]
        matrices[-1][-1] -= self.outputs.centre
        matrices[-1] /= self.outputs.size
        return np.clip(np.concatenate([matrix.ravel() for matrix in matrices]), *self.bounds)
