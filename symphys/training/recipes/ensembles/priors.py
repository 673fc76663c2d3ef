"""Two opinions on what a network should look like where the data are silent.

Weight decay on the weights as they are favours ridges and steps. The gentle prior decays other
coordinates of the same network: it prefers small first weights, large last ones, and units that
lean to one side of the activation's bend. That favours low-order polynomials and exponentials,
which is what most physical laws resemble over the range of one table.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from symphys.symbolic.atoms import Array
from symphys.training.networks.stack import Stack

_FIRST_GAIN = 0.5
_LAST_GAIN = {"tanh": 20.0, "sigmoid": 40.0}
_OTHER_LAST_GAIN = 8.0
_LEAN = {"tanh": 0.6, "sigmoid": 1.2}

_FIRST_LAYER, _BIAS = 0.2, 0.1
"""How strongly these weights decay, next to the others."""


class Shape:
    """The affine map from the coordinates that decay to the weights. It keeps signs and zeros.

    ``gentle`` is one flag, or one for each of several networks.
    """

    def __init__(self, stack: Stack, gentle: Any, dtype: Any = float) -> None:
        self.stack, name = stack, stack.activation
        on = np.asarray(gentle, float)[..., None] * (len(stack.shapes) > 1)
        lean = _LEAN.get(name, 0.0) * on
        self.gains = np.ones((*on.shape[:-1], stack.size), dtype)
        self.shifts = np.zeros_like(self.gains)
        gains = stack.matrices(self.gains)
        gains[0][..., :-1, :] = _FIRST_GAIN ** on[..., None]
        gains[-1][:] = _LAST_GAIN.get(name, _OTHER_LAST_GAIN) ** on[..., None]
        for matrix in stack.matrices(self.shifts)[:-1]:
            matrix[..., -1, :] = -lean
        # The next layer's bias takes off what leaning adds to each unit at rest.
        self.rest = (stack.activate(0 * lean) - stack.activate(-lean)).astype(dtype)
        # Past the first layer: each unit's bias, and in one list the weights that enter each unit.
        places, none = stack.matrices(np.arange(stack.size))[1:], np.arange(0)
        self.biases = np.concatenate([none, *(own[-1] for own in places)]).astype(int)
        self.entering = np.concatenate([none, *(own[:-1].T.ravel() for own in places)]).astype(int)
        counts = np.repeat(stack.widths[1:-1], stack.widths[2:]).astype(int)
        self.firsts, self.owners = np.cumsum(counts) - counts, np.zeros(stack.size, int)
        self.owners[self.entering] = np.repeat(self.biases, counts)
        self.carried = self.rest * (self.owners > 0)

    def weights(self, coordinates: Array) -> Array:
        weights = coordinates * self.gains
        sums = np.add.reduceat(weights.take(self.entering, -1), self.firsts, -1)
        weights[..., self.biases] += self.rest * sums
        weights += self.shifts
        return weights

    def pull(self, slopes: Array) -> Array:
        """Turn derivatives by the weights into derivatives by the coordinates, in place."""
        slopes += self.carried * slopes.take(self.owners, -1)
        slopes *= self.gains
        return slopes

    def start(self, drawn: Array) -> Array:
        """Return coordinates whose outputs are no larger than those of the drawn weights."""
        return drawn / np.maximum(self.gains, 1)

    def shares(self, coordinates: Array) -> Array:
        """Return each one's share of the decay. An input that is little used decays faster."""
        shares = np.ones_like(coordinates)
        matrices, first = self.stack.matrices(shares), self.stack.matrices(coordinates)[0]
        use = np.mean(first[..., :-1, :] ** 2, axis=-1, keepdims=True)
        use /= use.mean(axis=-2, keepdims=True) + 1e-20
        matrices[0][..., :-1, :] = _FIRST_LAYER * (use + 1e-3) ** -0.7
        for matrix in matrices:
            matrix[..., -1, :] = _BIAS
        matrices[-1][..., -1, :] = 1e-3
        return shares
