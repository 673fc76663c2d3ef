"""A stack of layers as a routine: its outputs, and any of their derivatives."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import sympy

from symphys.interop.exports.lowering.building import Builder
from symphys.interop.exports.lowering.statements import Listing, Routine, element
from symphys.model.program.dense import partitions
from symphys.model.program.steps import Dense
from symphys.symbolic.atoms import symbol
from symphys.symbolic.operators import apply
from symphys.symbolic.trees import differentiate

Index = tuple[int, ...]


class _Stored(NamedTuple):
    weights: str
    bias: str
    activation: str


class Networks:
    """The routines of one model's networks, which share one copy of the weights."""

    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        self._stored: dict[tuple[str, int], list[_Stored]] = {}
        self._routines: dict[tuple[tuple[str, int], tuple[Index, ...]], Routine] = {}

    def routine(self, steps: Sequence[Dense]) -> Routine:
        """Return a routine that gives the outputs of some steps of one network, in order."""
        network, wanted = steps[0].network, tuple(step.wrt for step in steps)
        if network not in self._stored:
            table = self._listing.table
            self._stored[network] = [
                _Stored(table("weights", weights), table("bias", bias), activation)
                for weights, bias, activation in steps[0].layers
            ]
        if (network, wanted) not in self._routines:
            self._routines[network, wanted] = self._build(steps[0], wanted)
        return self._routines[network, wanted]

    def _build(self, step: Dense, wanted: Sequence[Index]) -> Routine:
        stack = _Stack(self._listing, self._stored[step.network], len(step.inputs))
        results = [stack.result(unit, wrt) for wrt in wanted for unit in range(len(step.outputs))]
        name, member = step.network
        slopes = ", with derivatives" if any(wanted) else ""
        return stack.builder.finish("net", f"Network {member + 1} for {name!r}{slopes}.", results)


class _Stack:
    def __init__(self, listing: Listing, layers: Sequence[_Stored], inputs: int) -> None:
        self.builder = Builder(listing, inputs)
        self._listing, self._layers, self._inputs = listing, layers, inputs
        self._widths = [listing.tables[layer.bias].size for layer in layers]
        self._outer, self._backward = cache(self._activation), cache(self._gradient)
        self._carried = cache(self._forward)
        self._inner = cache(self._summed)
        self._sums: list[str] = []
        self._value = "x"
        for depth, layer in enumerate(layers):
            self._sums.append(self.builder.affine(self._value, layer.weights, layer.bias))
            linear = layer.activation == "identity"
            self._value = self._sums[-1] if linear else self._outer(depth, 0).name

    def result(self, unit: int, wrt: Index) -> sympy.Expr:
        if len(wrt) == 1:
            return element(self._backward(unit), wrt[0])
        return element(self._carried(len(self._layers), wrt) if wrt else self._value, unit)

    def _activation(self, depth: int, order: int) -> sympy.Symbol:
        """Return a derivative of one layer's activation, at every unit."""
        total = symbol(self._sums[depth])
        value = apply(self._layers[depth].activation, total)
        for _ in range(order):
            value = differentiate(value, total)
        for u in (total, 2 * total):
            # The slope of sigmoid or tanh needs only one exponential, and is as exact in the tails.
            if value.as_coeff_Mul()[1] == (bell := apply("sigmoid", u) * apply("sigmoid", -u)):
                decay = self.builder.let(apply("exp", -apply("abs", u)), size=self._widths[depth])
                value = value / bell * decay / (1 + decay) ** 2
        return self.builder.let(value, size=self._widths[depth])

    def _unit_vector(self, size: int, position: int | None) -> str:
        return self.builder.pack([sympy.Integer(k == position) for k in range(size)])

    def _gradient(self, unit: int) -> str:
        """One pass backwards gives an output's slope along every input."""
        slope = self._unit_vector(self._widths[-1], unit)
        for depth, layer in reversed(list(enumerate(self._layers))):
            if layer.activation != "identity":
                product = symbol(slope) * self._outer(depth, 1)
                slope = self.builder.let(product, size=self._widths[depth]).name
            slope = self.builder.affine(slope, layer.weights)
        return slope

    def _forward(self, depth: int, wrt: Index) -> str:
        """Return a mixed derivative of what some layers give, by Faà di Bruno's formula."""
        if not depth:
            return self._unit_vector(self._inputs, wrt[0] if len(wrt) == 1 else None)
        if self._layers[depth - 1].activation == "identity":
            return self._inner(depth - 1, wrt)
        chained = sum(
            self._outer(depth - 1, len(blocks))
            * sympy.Mul(*(symbol(self._inner(depth - 1, block)) for block in blocks))
            for blocks in partitions(wrt)
        )
        return self.builder.let(chained, size=self._widths[depth - 1]).name

    def _summed(self, depth: int, wrt: Index) -> str:
        layer = self._layers[depth]
        zeros = f"{layer.bias}_zeros"
        self._listing.tables.setdefault(zeros, np.zeros(self._widths[depth]))
        return self.builder.affine(self._carried(depth, wrt), layer.weights, zeros)
