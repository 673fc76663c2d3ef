"""Copies functions of the formulation into a network whose hidden layer is fixed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from symphys.model.net import Net
from symphys.rheology.families.axes import Space
from symphys.symbolic.atoms import Array

_OUTWARDS = np.array([0.02, 0.05, 0.1, 0.17, 0.25, 0.35, 0.5, 0.7, 1.0, 1.4, 2.0, 2.8, 4.0])
_MOST_KNOTS = 60
_OFF = -1e9
"""The weight by which a category switches off the hidden units of the others."""
_STRAIGHT = 40.0
"""The softplus of a number this large is that number."""


@dataclass(frozen=True, eq=False)
class TeachingPoints:
    """Points on the numeric axes at which a network copies a function, and its hidden layer.

    The last hidden unit is the constant 1, so that a category can have a bias of its own.
    """

    space: Space
    t: Array
    weights: Array
    biases: Array

    @classmethod
    def around(cls, space: Space, known: Array, seed: int) -> "TeachingPoints":
        if not (dimensions := len(space.numeric)):
            return cls(space, np.zeros((1, 0)), np.zeros((0, 1)), np.array([_STRAIGHT]))
        known = known[:, :dimensions]
        knots = [_knots(column, dimensions) for column in known.T]
        sharpness = [2.5 / np.gradient(own) for own in knots]
        weights = np.hstack([np.outer(np.eye(dimensions)[k], v) for k, v in enumerate(sharpness)])
        biases = -np.concatenate(knots) * np.concatenate(sharpness)
        if dimensions == 1:
            positions = np.linspace(0, len(knots[0]) - 1, 3 * len(knots[0]) - 2)
            t = np.interp(positions, np.arange(len(knots[0])), knots[0])[:, None]
        else:
            random = np.random.default_rng(seed)
            inside = random.uniform(-0.1, 1.1, (900, dimensions))
            wide = 0.5 + random.normal(size=(900, dimensions)) * random.uniform(0.3, 1.5, (900, 1))
            measured = np.resize(known, (max(len(known), 300), dimensions))
            t = np.vstack([measured, inside, wide])
            slanted = random.normal(size=(dimensions, 240))
            slanted *= random.uniform(3, 12, 240) / np.linalg.norm(slanted, axis=0)
            weights = np.hstack([weights, slanted])
            through = t[random.integers(len(t), size=240)]
            biases = np.r_[biases, -(through * slanted.T).sum(axis=1)]
        # Ramps face away from the middle, so that the far ones do not cancel each other near it.
        facing, straight = (
            np.where(weights.sum(axis=0) / 2 + biases > 0, -1, 1),
            4 * np.eye(dimensions),
        )
        weights = np.hstack([weights * facing, straight, -straight, np.zeros((dimensions, 1))])
        biases = np.r_[
            biases * facing, -straight.diagonal() / 2, straight.diagonal() / 2, _STRAIGHT
        ]
        return cls(space, t, weights, biases)

    def in_each_category(self) -> Iterator[Array]:
        """Yield the points on all the axes, for each combination of labels."""
        named = self.space.axes[self.t.shape[1] :]
        for codes in self.space.categories:
            flags = [axis.low == codes[axis.name] for axis in named]
            yield np.hstack([self.t, np.tile(flags, (len(self.t), 1))])

    def _hidden(self, t: Array) -> Array:
        return np.logaddexp(0, t @ self.weights + self.biases)

    def features(self, settings: Array) -> Array:
        """Return the hidden layer at some numeric settings, in the user's units."""
        t = [axis.scaled(own) for axis, own in zip(self.space.numeric, settings.T, strict=True)]
        return self._hidden(np.reshape(t, (len(t), len(settings))).T)

    @cached_property
    def _share(self) -> Array:
        importance = (1 + 5 * np.linalg.norm(self.t - np.clip(self.t, 0, 1), axis=1)) ** -4
        return importance / importance.sum()

    def _form(self, ridge: float) -> Array:
        hidden = self._hidden(self.t)
        return hidden.T * self._share @ hidden + ridge * np.diag((self.weights**2).sum(axis=0))

    @property
    def metric(self) -> Array:
        """The mean square of a smooth change to an output, as a form in the last layer."""
        return self._form(1e-6)

    def last_layer(self, outputs: Array) -> np.ndarray:
        """Return the weights that give these outputs at the points."""
        return np.linalg.solve(self._form(1e-9), self._hidden(self.t).T * self._share @ outputs)

    def network(self, last: Array) -> Net:
        """Return the network of one category."""
        return self._network([last], [], np.zeros((0, len(last))))

    def joined(self, lasts: Sequence[Array]) -> Net:
        """Return one network of the whole formulation, with a last layer for each category."""
        space, switches = self.space, list(self.space.switches)
        own = [[space.switch(*label) for label in codes.items()] for codes in space.categories]
        gates = np.array([[_OFF * (name in names) for names in own] for name in switches])
        gates = np.repeat(gates.reshape(len(switches), len(own)), len(self.biases), axis=1)
        return self._network(lasts, switches, gates)

    def _network(self, lasts: Sequence[Array], switches: list[str], gates: Array) -> Net:
        axes = self.space.numeric
        lows, spans = np.array([(axis.low, axis.span) for axis in axes]).reshape(-1, 2).T
        first = np.vstack([np.tile(self.weights / spans[:, None], len(lasts)), gates])
        biases = np.tile(self.biases - (lows / spans) @ self.weights, len(lasts))
        net = Net.from_weights(
            [*(axis.name for axis in axes), *switches],
            [first, np.vstack(lasts)],
            [biases, np.zeros(lasts[0].shape[1])],
            "softplus",
        )
        return replace(net, log={a.name: a.offset for a in axes if a.offset is not None})


def _knots(values: Array, dimensions: int) -> Array:
    """Return places along one axis: dense among the measured values, and ever wider beyond."""
    count, levels = _MOST_KNOTS // dimensions + 4, np.unique(values)
    fine = np.linspace(0, 1, 2000)
    rank = (fine + np.interp(fine, levels, np.linspace(0, 1, len(levels)))) / 2
    outwards = _OUTWARDS if dimensions == 1 else _OUTWARDS[2:-2:2]
    inside = np.interp(np.linspace(0, 1, count), rank, fine)
    return np.r_[-outwards[::-1], inside, 1 + outwards]
