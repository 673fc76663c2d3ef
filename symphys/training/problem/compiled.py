"""Hands a problem to the compiled kernel, if its residuals are linear in one network's output."""

from __future__ import annotations

import math

import numpy as np

from symphys.kernels import backprop
from symphys.kernels.activations import KINDS
from symphys.symbolic.atoms import Array, symbol
from symphys.symbolic.compiler import compile_expressions
from symphys.symbolic.trees import differentiate
from symphys.training.problem import scaling
from symphys.training.problem.networks import Network
from symphys.training.problem.problem import Problem
from symphys.training.recipes.single_network import is_lone_network

_NO_GRADIENT = np.empty(0)


class Lone:
    """A problem's rows, in the coordinates of its only network."""

    def __init__(self, rows: backprop.Rows) -> None:
        self.rows, self.work = rows, backprop.workspace(rows.widths)
        self.every = np.arange(len(rows.wanted))

    @classmethod
    def of(cls, problem: Problem) -> Lone | None:
        coordinates, model = problem.coordinates, problem.coordinates.model
        if not is_lone_network(model) or model.params or problem.requires:
            return None
        (network, *others), output = coordinates.networks.values(), symbol(model.output)
        net = model.nets[model.output]
        if others or not isinstance(network, Network) or net.activation not in KINDS:
            return None
        linked = problem.expression.xreplace({output: net.link(output)})
        slope = differentiate(linked, output)
        if problem.expression.free_symbols != {output} or slope.free_symbols or slope == 0:
            return None
        centre, scale = network.outputs
        offset, gain = compile_expressions((output.name,), (linked, slope))(centre)
        features = scaling.features(net, dict(zip(model.inputs, problem.known, strict=True)))
        return cls(
            backprop.Rows(
                np.array(network.stack.widths),
                KINDS.index(net.activation),
                np.ascontiguousarray((features - network.inputs[0]) / network.inputs[1]),
                (problem.observed - offset) / (gain * scale),
                np.full(len(features), gain * scale) * problem.factors,
            )
        )

    def cost(self, vector: Array, gradient: Array = _NO_GRADIENT) -> float:
        """Return the problem's cost, and fill in its gradient if there is room for it."""
        cost = backprop.squared_error(self.rows, self.every, vector, gradient, self.work)
        return cost if cost < math.inf else math.inf
