"""Turns steps into the compiled evaluator's graph."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from symphys.errors import ModelError
from symphys.kernels.evaluator.derivatives import ACTIVATION, jacobian
from symphys.kernels.evaluator.graph import Graph, Node
from symphys.kernels.evaluator.roots import bracketed_root
from symphys.model.program.program import fitted_layers
from symphys.model.program.steps import (
    Assign,
    Dense,
    Solve,
    Stacks,
    Step,
    dense_in,
    needed,
    readable,
)
from symphys.symbolic.atoms import Array

Network = tuple[str, int]
Shapes = tuple[tuple[tuple[tuple[int, int], str], ...], ...]
"""For each network, the shape of the weights and the activation of each layer."""


@dataclass(frozen=True)
class Structure:
    """Steps without their weights: what two programs must share to share a tape."""

    key: Hashable
    outputs: tuple[str, ...]
    steps: tuple[Step, ...] = field(compare=False)

    @classmethod
    def of(cls, steps: Sequence[Step], outputs: Sequence[str]) -> "Structure":
        kept = needed(steps, outputs)
        return cls(tuple(map(_key, kept)), tuple(outputs), kept)

    @cached_property
    def networks(self) -> dict[Network, Dense]:
        """One step for each network that is used."""
        return {step.network: step for step in dense_in(self.steps)}

    def weights(
        self, stacks: Stacks | None, others: Sequence[Network] = ()
    ) -> tuple[Shapes, list[Array]]:
        """Return the shapes and the flat weights of the networks in use, and then of ``others``."""
        layers = [
            (stacks or {}).get(network) or fitted_layers(self.networks[network])
            for network in dict.fromkeys([*self.networks, *others])
        ]
        shapes = tuple(tuple(((len(w), len(b)), f) for w, b, f in stack) for stack in layers)
        return shapes, [np.ravel(part) for stack in layers for layer in stack for part in layer[:2]]


def _key(step: Step) -> Hashable:
    if isinstance(step, Dense):
        return step.outputs, step.inputs, step.wrt, step.network
    if isinstance(step, Solve):
        return step.unknowns, step.residuals, step.brackets, tuple(map(_key, step.body))
    return step


def can_lower(steps: Sequence[Step]) -> bool:
    return all(len(step.outputs) == 1 for step in steps if isinstance(step, Solve))


class _Layer(NamedTuple):
    weights: list[list[Node]]
    bias: list[Node]
    activation: str


class Lowering:
    """A structure's graph, with a leaf for each column, scalar and weight.

    Attributes
    ----------
    scalars
        The named scalars and then the weights, in the order of `Structure.weights`.
    sources
        The leaves named in ``wrt``, and then the weights of ``networks``.
    """

    def __init__(
        self,
        structure: Structure,
        shapes: Shapes,
        columns: Sequence[str],
        scalars: Sequence[str],
        wrt: Sequence[str],
        networks: Sequence[Network],
    ) -> None:
        self.graph = graph = Graph()
        self.columns = [graph.column() for _ in columns]
        self.scalars = [graph.scalar() for _ in scalars]
        values = dict(zip([*scalars, *columns], self.scalars + self.columns, strict=True))
        self._layers: dict[Network, list[_Layer]] = {}
        weights = {}
        every = dict.fromkeys([*structure.networks, *networks])
        for network, layers in zip(every, shapes, strict=True):
            first = len(self.scalars)
            self._layers[network] = [self._layer(*shape, name) for shape, name in layers]
            weights[network] = self.scalars[first:]
        self.sources = [values[name] for name in wrt]
        self.sources += [weight for network in networks for weight in weights[network]]
        values = self._run(structure.steps, values)
        self.outputs = [values[name] for name in structure.outputs]

    def _layer(self, inputs: int, units: int, activation: str) -> _Layer:
        *weights, bias = [[self.graph.scalar() for _ in range(units)] for _ in range(inputs + 1)]
        self.scalars += [leaf for row in (*weights, bias) for leaf in row]
        return _Layer(weights, bias, activation)

    def _run(self, steps: Sequence[Step], given: Mapping[str, Node]) -> dict[str, Node]:
        values = dict(given)
        for step in steps:
            if (lower := _LOWERINGS.get(type(step))) is None:
                raise ModelError(f"A {type(step).__name__} step cannot be compiled.")
            values.update(zip(step.outputs, lower(self, step, values), strict=True))
        return values

    def _assign(self, step: Assign, values: Mapping[str, Node]) -> list[Node]:
        return [self.graph.expression(step.expression, values)]

    def _solve(self, step: Solve, values: Mapping[str, Node]) -> list[Node]:
        def residual(unknown: Node) -> Node:
            inside = self._run(step.body, {**values, step.unknowns[0]: unknown})
            return self.graph.expression(step.residuals[0], inside)

        if len(step.unknowns) > 1:
            names = ", ".join(map(readable, step.unknowns))
            raise ModelError(f"A rate cannot use a system of equations, as that for {names} is.")
        low, high = (self.graph.expression(end, values) for end in step.brackets[0])
        return [bracketed_root(residual, low, high)]

    def _dense(self, step: Dense, values: Mapping[str, Node]) -> list[Node]:
        apply, given = self.graph.apply, tuple(values[name] for name in step.inputs)
        # A partial derivative holds the other inputs, even those computed from this one.
        signal = inputs = [apply("alias", x, detail=(k, given)) for k, x in enumerate(given)]
        for weights, bias, activation in self._layers[step.network]:
            totals = bias
            for x, row in zip(signal, weights, strict=True):
                totals = [apply("muladd", x, w, t) for w, t in zip(row, totals, strict=True)]
            signal = totals
            if activation != "identity":
                signal = [apply(activation, z, detail=ACTIVATION) for z in totals]
        for position in step.wrt:
            signal = [slope for (slope,) in jacobian(signal, [inputs[position]])]
        return signal


_LOWERINGS: dict[type, Any] = {
    Assign: Lowering._assign,
    Solve: Lowering._solve,
    Dense: Lowering._dense,
}
