"""The functions that a learned term might also have been.

Each network gets one more member: a layer of random units of all widths, whose last weights are
zero. The model's values stay as they are, and its slopes by those weights say how any change of the
learned function would show, also through derivatives, roots and differential equations.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import sympy

from symphys.model.model import Model
from symphys.model.net import MAX_MEMBERS, Net
from symphys.model.program.dense import forward
from symphys.model.program.steps import Layer
from symphys.symbolic.atoms import Array
from symphys.training.networks.network import Network, Scale
from symphys.training.networks.scaling import gaps_of, scale_of
from symphys.training.networks.stack import Stack
from symphys.training.problem.coordinates import Coordinates
from symphys.training.problem.design import Design, on_bound
from symphys.training.problem.posing import respond
from symphys.training.rows.points import Points

_WIDEST, _SPARSITY = 0.25, 0.5
_PER_GAP = 0.6
"""A unit's argument changes by at most about this between the levels of a coarse input."""
_LEAST_RELEVANCE = 0.2
_STEP = 1e-4


class Units(NamedTuple):
    """Units ``tanh(weights.T @ [standard inputs, 1])``."""

    scale: Scale
    weights: Array

    @property
    def frequencies(self) -> Array:
        return self.weights[:-1]

    def __call__(self, inputs: Array) -> Array:
        """Return their values, in shape (rows, units)."""
        return np.tanh(self.scale.standard(inputs).T @ self.weights[:-1] + self.weights[-1])


def draw_units(
    inputs: Array, count: int, relevance: Array | float = 1.0, widest: float = _WIDEST
) -> Units:
    """Spread units over and around some points, from nearly linear to as fine as their spacing."""
    random, scale = np.random.default_rng(0), scale_of(inputs)
    standard = scale.standard(inputs)
    gaps, finest = gaps_of(standard), np.clip(2 * inputs.shape[1] ** (1 / len(inputs)), 4, 60)
    # Detail along a curve says nothing of how rough the way is from one curve to the next.
    coarse = gaps - gaps.min(where=gaps > 0, initial=gaps.max())
    limits = 1 / np.maximum(1 / finest, coarse / _PER_GAP)
    ranks = np.linspace(0, 1, count) ** 0.7
    directions = random.standard_normal((len(inputs), count))
    # Many units then look along one input or a few, as the terms of a sum do.
    directions *= np.exp(_SPARSITY * random.standard_normal(directions.shape))
    directions *= np.reshape(relevance, (-1, 1)) / np.linalg.norm(directions, axis=0)
    weights = directions * widest * (limits[:, None] / widest) ** ranks
    along = standard.T @ weights
    reach = np.linalg.norm(weights, axis=0) * (0.5 + 1 / (widest * (finest / widest) ** ranks))
    # The golden ratio spreads the units of each width evenly.
    shares = np.arange(count) * 0.6180339887498949 % 1
    centres = along.min(axis=0) - reach + shares * (np.ptp(along, axis=0) + 2 * reach)
    return Units(scale, np.vstack([weights, -centres]))


def unit_count(inputs: int, functions: int) -> int:
    return max(min(40 + 80 * inputs, 400, 700 // functions), 20)


def relevance_of(net: Net, inputs: Array) -> Array:
    """Return how much the network depends on each input, against the one that matters most."""
    inputs = inputs[:, :: 1 + inputs.shape[1] // 500]
    slopes = [
        np.mean([forward(stack, (place,), inputs).outputs for stack in net.stacks], axis=0)
        for place in range(len(inputs))
    ]
    effects = np.sqrt(np.mean(np.square(slopes), axis=(1, 2))) * inputs.std(axis=1)
    return np.maximum(np.sqrt(effects / (effects.max() or 1.0)), _LEAST_RELEVANCE)


class Doubted:
    """A model whose ``names`` have that further member, with the ``units`` that a rule chooses.

    The rule is given a network and the inputs that it sees when ``expressions`` are evaluated.
    """

    def __init__(
        self,
        model: Model,
        names: Sequence[str],
        expressions: Sequence[sympy.Expr],
        points: Points,
        rule: Callable[[Net, Array], Units] | None,
    ) -> None:
        self.model, self.names, self.points = model, names, points
        blank = {
            name: Units(Scale.none(size := len(model.nets[name].inputs)), np.ones((size + 1, 1)))
            for name in names
        }
        seen = {}
        if names:
            trial, vector = self._coordinates(blank)
            seen = respond(trial, expressions, points).features(vector)
        self.sites = {key[0]: own[:, np.isfinite(own).all(axis=0)] for key, own in seen.items()}
        self.units = {name: rule(model.nets[name], own) for name, own in self.sites.items() if rule}
        self.coordinates, self.vector = self._coordinates(self.units)
        space = self.coordinates.space
        places = np.arange(self.coordinates.size) - space.per_group * space.groups
        lasts = [
            self.coordinates.networks[key].stack.matrices(places[span])[-1].T
            for key, span in self.coordinates.spans.items()
        ]
        self.on_bound = on_bound(self.vector, space)[: self.coordinates.physical]
        physical = places[: self.coordinates.physical]
        self.flat = [physical[physical >= 0], *(own[:, -1] for own in lasts)]
        pairs = zip(lasts, self.units.values(), strict=True)
        self.sets = [units.frequencies for last, units in pairs for _ in last]
        # Physical parameters, each function's constant, then each function's units.
        self.columns = np.concatenate([*self.flat, *(own[:, :-1].ravel() for own in lasts)])

    def _coordinates(self, chosen: dict[str, Units]) -> tuple[Coordinates, Array]:
        nets, networks, weights = {}, {}, []
        for name, units in chosen.items():
            net = self.model.nets[name]
            stacks, outputs = net.stacks[: MAX_MEMBERS - 1], net.stacks[0][-1].bias.size
            stack = Stack(len(net.inputs), [units.weights.shape[1]], "tanh", outputs)
            ends = np.full(stack.size, np.inf)
            network = Network(stack, (-ends, ends), units.scale, Scale.none(outputs))
            weights.append(np.pad(units.weights.ravel(), (0, stack.size - units.weights.size)))
            kept = _times(stacks, 1 + 1 / len(stacks))
            nets[name] = replace(net, stacks=(*kept, network.layers(weights[-1])))
            networks[name, len(stacks)] = network
        coordinates = Coordinates(self.model.updated(nets=nets), self.points, networks)
        return coordinates, np.concatenate([coordinates.start[: coordinates.physical], *weights])

    def design(self, expression: sympy.Expr, points: Points) -> Design:
        """Return an expression's slopes by the ``columns``."""
        response, vector = respond(self.coordinates, [expression], points), self.vector
        parts = ((rows, response.take(rows)) for rows in response.blocks())
        slopes = (
            (rows, part.jacobian(part.at(vector), vector, np.ones((1, part.rows))))
            for rows, part in parts
        )
        design = Design.of(slopes, points.rows, self.coordinates.space, self.columns)
        return design.without(self.on_bound)

    @cached_property
    def _nudged(self) -> list[Coordinates]:
        nets = {name: self.model.nets[name] for name in self.names}
        changes = [
            {name: replace(net, stacks=_times(net.stacks, gain)) for name, net in nets.items()}
            for gain in (1 + _STEP, 1 - _STEP)
        ]
        return [Coordinates(self.model.updated(nets=own), self.points) for own in changes]

    def learned(self, expressions: Sequence[sympy.Expr], points: Points) -> Array:
        """Return how the learned functions themselves show: the slope by a factor on them all."""
        if not self.names:
            return np.zeros((len(expressions), points.rows))
        above, below = (values_at(own, expressions, points) for own in self._nudged)
        return np.nan_to_num((above - below) / (2 * _STEP))


def values_at(coordinates: Coordinates, expressions: Sequence[sympy.Expr], points: Points) -> Array:
    """Return expressions of a fitted model, in shape (expressions, rows). Nothing is checked."""
    response, vector = respond(coordinates, expressions, points), coordinates.start
    return np.hstack([response.take(rows).at(vector, True).values for rows in response.blocks()])


def _times(stacks: Sequence[tuple[Layer, ...]], gain: float) -> tuple[tuple[Layer, ...], ...]:
    return tuple(
        (*rest, Layer(gain * last.weights, gain * last.bias, last.activation))
        for *rest, last in stacks
    )
