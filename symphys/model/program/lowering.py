"""Turns steps into the compiled evaluator's graph."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from symphys.kernels.evaluator.derivatives import ACTIVATION, jacobian
from symphys.kernels.evaluator.graph import Graph, Node
from symphys.kernels.evaluator.roots import bracketed_root
from symphys.kernels.evaluator.systems import System
from symphys.model.program.program import fitted_layers
from symphys.model.program.steps import (
    Assign,
    Dense,
    Layer,
    Solve,
    Stacks,
    Step,
    dense_in,
    needed,
    outline,
)
from symphys.symbolic.atoms import Array

Network = tuple[str, int]
Shape = tuple[tuple[tuple[int, int], str], ...]
"""For each layer of a network, its inputs and units, and its activation."""
Shapes = tuple[Shape, ...]
Function = Callable[[Sequence[Node]], list[Node]]


@dataclass(frozen=True)
class Structure:
    """Steps without their weights: what two programs must share to share a tape."""

    key: Hashable
    outputs: tuple[str, ...]
    steps: tuple[Step, ...] = field(compare=False)

    @classmethod
    def of(cls, steps: Sequence[Step], outputs: Sequence[str]) -> "Structure":
        kept = needed(steps, outputs)
        return cls(tuple(map(outline, kept)), tuple(outputs), kept)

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
        return tuple(map(shape_of, layers)), flat_weights(layers)


def products_in(steps: Sequence[Step], shapes: Mapping[Network, Shape]) -> int:
    """Return a measure of the networks' size as a graph, in products with weights.

    A derivative doubles a network, and a root's solver holds several copies of it.
    """
    inside = dense_in(step for step in steps if isinstance(step, Solve))
    counted = dense_in(steps) + 3 * inside
    return sum(m * n << len(step.wrt) for step in counted for (m, n), _ in shapes[step.network])


def shape_of(layers: Sequence[Layer]) -> Shape:
    return tuple(((len(weights), len(bias)), name) for weights, bias, name in layers)


def flat_weights(stacks: Iterable[Sequence[Layer]]) -> list[Array]:
    """Return the weights in pieces, in the order of the leaves of `network_of`."""
    return [np.ravel(part) for layers in stacks for layer in layers for part in layer[:2]]


def network_of(graph: Graph, shape: Shape) -> tuple[Function, list[Node]]:
    """Return a network, and a new scalar for each of its weights and then biases, by layers."""
    matrices = [[[graph.scalar() for _ in range(n)] for _ in range(m + 1)] for (m, n), _ in shape]

    def run(inputs: Sequence[Node]) -> list[Node]:
        signal = list(inputs)
        for (*weights, totals), (_, activation) in zip(matrices, shape, strict=True):
            for x, row in zip(signal, weights, strict=True):
                totals = [graph.apply("muladd", x, *pair) for pair in zip(row, totals, strict=True)]
            signal = totals
            if activation != "identity":
                signal = [graph.apply(activation, z, detail=ACTIVATION) for z in totals]
        return signal

    return run, [leaf for matrix in matrices for row in matrix for leaf in row]


def lower(
    graph: Graph,
    steps: Sequence[Step],
    given: Mapping[str, Node],
    networks: Mapping[Network, Function],
) -> dict[str, Node]:
    """Return the given nodes, and one for each output of the steps."""
    values = dict(given)
    for step in steps:
        results = _LOWERINGS[type(step)](graph, step, values, networks)
        values.update(zip(step.outputs, results, strict=True))
    return values


def _assign(graph: Graph, step: Assign, values: Mapping[str, Node], _: Any) -> list[Node]:
    return [graph.expression(step.expression, values)]


def _solve(graph: Graph, step: Solve, values: Mapping[str, Node], networks: Any) -> list[Node]:
    def residuals(unknowns: Sequence[Node]) -> list[Node]:
        given = {**values, **dict(zip(step.unknowns, unknowns, strict=True))}
        inside = lower(graph, step.body, given, networks)
        return [graph.expression(residual, inside) for residual in step.residuals]

    low, high = ([graph.expression(ends[k], values) for ends in step.brackets] for k in (0, 1))
    if len(step.unknowns) > 1:
        return System(residuals, low, high).roots()
    return [bracketed_root(lambda x: residuals([x])[0], low[0], high[0])]


def _dense(graph: Graph, step: Dense, values: Mapping[str, Node], networks: Any) -> list[Node]:
    given = tuple(values[name] for name in step.inputs)
    # A partial derivative holds the other inputs, even those computed from this one.
    inputs = [graph.apply("alias", x, detail=(k, given)) for k, x in enumerate(given)]
    signal = networks[step.network](inputs)
    for position in step.wrt:
        signal = [slope for (slope,) in jacobian(signal, [inputs[position]])]
    return signal


_LOWERINGS: dict[type, Callable[..., list[Node]]] = {Assign: _assign, Solve: _solve, Dense: _dense}


def where_met(values: list[Node], margins: Sequence[Node], strict: Sequence[bool]) -> list[Node]:
    """Make values NaN where a margin is negative, or is zero and must not be."""
    for margin, excludes_zero in zip(margins, strict, strict=True):
        met = margin > 0 if excludes_zero else margin >= 0
        values = [met.choose(value, np.nan) for value in values]
    return values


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
        functions, weights = {}, {}
        for key, shape in zip(dict.fromkeys([*structure.networks, *networks]), shapes, strict=True):
            functions[key], weights[key] = network_of(graph, shape)
            self.scalars += weights[key]
        self.sources = [values[name] for name in wrt]
        self.sources += [weight for network in networks for weight in weights[network]]
        values = lower(graph, structure.steps, values, functions)
        self.outputs = [values[name] for name in structure.outputs]
