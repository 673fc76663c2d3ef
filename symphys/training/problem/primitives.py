"""Runs a program's steps under autograd, which defines every derivative of a fit.

Each kind of step is one primitive: an equation that SymPy has differentiated and lambdified, a
network, or a root. Rows do not depend on each other, so if each is given its own copy of the
parameters and weights, one reverse pass yields the whole Jacobian. Derivatives that the user wrote
are steps like any other, so only first derivatives are ever traced.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from autograd.extend import defvjp_argnums, primitive
from autograd.tracer import getval

from symphys.model.program import dense
from symphys.model.program.roots import compile_steps, residual_program, solver
from symphys.model.program.steps import (
    Assign,
    Dense,
    Solve,
    Step,
    dense_in,
    dependents,
    fitted_layers,
    needed,
)
from symphys.symbolic.atoms import Array, symbol
from symphys.symbolic.compiler import compile_expressions
from symphys.symbolic.trees import differentiate
from symphys.training.networks.network import Network, NetworkKey

Pullback = Callable[[Array], Sequence[Any]]


@primitive
def _operation(value: Any, pullback: Callable[[tuple[int, ...]], Pullback], *arguments: Any) -> Any:
    return value


defvjp_argnums(_operation, lambda places, _, given, __: given[1](tuple(k - 2 for k in places)))


def traced(value: Any, pullback: Callable[[tuple[int, ...]], Pullback], *arguments: Any) -> Any:
    """Tell autograd that a value was computed from some arguments.

    ``pullback`` takes the places of those that are traced, and returns the function that gives
    their seeds from the value's.
    """
    return _operation(value, pullback, *arguments)


def rows_of(values: Sequence[Any], rows: int) -> Any:
    """Return traced columns as the rows of one matrix."""
    matrix = dense.stack([np.asarray(getval(value)) for value in values], rows)
    return traced(matrix, lambda places: lambda seed: [seed[k] for k in places], *values)


def _unit(matrix: Any, unit: int) -> Any:
    def pullback(seed: Array) -> list[Array]:
        whole = np.zeros(getval(matrix).shape)
        whole[unit] = seed
        return [whole]

    return traced(getval(matrix)[unit], lambda _: pullback, matrix)


@lru_cache(maxsize=4096)
def _equation(step: Assign, places: tuple[int, ...] | None = None) -> Callable[..., list[Any]]:
    """Return the lambdified equation, or its partial derivatives by some of its inputs."""
    if places is None:
        return compile_expressions(step.inputs, (step.expression,))
    slopes = (differentiate(step.expression, symbol(step.inputs[place])) for place in places)
    return compile_expressions(step.inputs, tuple(slopes))


class Run:
    """One pass through some steps.

    Whatever is traced has a value for each row. ``weights`` has each trained network's: a vector,
    whose gradient is summed over the rows, or a matrix with a copy of it for each row.
    ``features`` collects the inputs that each such network saw.
    """

    def __init__(
        self,
        rows: int,
        networks: Mapping[NetworkKey, Network] | None = None,
        weights: Mapping[NetworkKey, Any] | None = None,
    ) -> None:
        self.rows, self.networks, self.weights = rows, networks or {}, weights or {}
        self.features: dict[NetworkKey, list[Array]] = {key: [] for key in self.networks}

    def __call__(self, steps: Sequence[Step], values: Mapping[str, Any]) -> dict[str, Any]:
        """Return the given values, and those of every step."""
        known = dict(values)
        for step in steps:
            results = _PRIMITIVES[type(step)](self, step, [known[name] for name in step.inputs])
            known.update(zip(step.outputs, results, strict=True))
        return known

    def equation(self, step: Assign, arguments: list[Any]) -> list[Any]:
        plain = list(map(getval, arguments))

        def pullback(places: tuple[int, ...]) -> Pullback:
            return lambda seed: [seed * slope for slope in _equation(step, places)(*plain)]

        return [traced(_equation(step)(*plain)[0], pullback, *arguments)]

    def network(self, step: Dense, arguments: list[Any]) -> list[Any]:
        features = dense.stack([np.asarray(getval(value)) for value in arguments], self.rows)
        network, weights = self.networks.get(step.network), self.weights.get(step.network)
        if network is None:
            trace = dense.forward(fitted_layers(step), step.wrt, features)
            outputs, gain, sizes = trace.outputs, 1.0, np.ones(len(features))
        else:
            self.features[step.network].append(features)
            sizes = network.inputs.size
            standard = network.inputs.standard(features)
            trace = network.stack.forward(self.own_weights(step.network), standard, step.wrt)
            gain = network.outputs.size[:, None] / sizes[list(step.wrt)].prod()
            outputs = trace.outputs * gain + (0 if step.wrt else network.outputs.centre[:, None])

        def pull(places: tuple[int, ...], seed: Array) -> list[Any]:
            if network and len(arguments) in places:
                by_weights = (
                    network.stack.jacobian
                    if np.ndim(getval(weights)) > 1
                    else network.stack.gradient
                )
                last, first = by_weights(trace, seed * gain)
            else:
                last, first = None, list(dense.backward(trace, seed * gain))[-1][1]
            if places[0] == len(arguments):
                return [last]
            by_inputs = trace.layers[0].weights @ first[()] if () in first else 0 * features
            return [by_inputs[k] / sizes[k] if k < len(arguments) else last for k in places]

        matrix = traced(
            outputs, lambda places: lambda seed: pull(places, seed), *arguments, weights
        )
        return [_unit(matrix, unit) for unit in range(len(outputs))]

    def root(self, step: Solve, arguments: list[Any]) -> list[Any]:
        """The roots move against their residuals, by the implicit function theorem."""
        keys = [inner.network for inner in dense_in([step]) if inner.network in self.networks]
        stacks = {key: self.networks[key].layers(self.own_weights(key)) for key in keys}
        roots = dense.stack(solver(step, stacks)(*map(getval, arguments)), self.rows)
        known = dict(zip((*step.inputs, *step.unknowns), (*arguments, *roots), strict=True))
        steps, names, jacobian = residual_program(step)
        found = self(needed(steps, names), known)

        def pullback(seed: Array) -> list[Array]:
            entries = [name for row in jacobian for name in row]
            slopes = compile_steps([*known], steps, entries, stacks)(*map(getval, known.values()))
            matrices = dense.stack(slopes, self.rows).reshape(len(names), len(names), -1)
            if len(names) == 1:
                return [-seed / matrices[0]]
            singular = ~(np.abs(np.linalg.det(matrices.T)) > 0)
            matrices[..., singular] = np.eye(len(names))[..., None]
            pulled = np.linalg.solve(matrices.T, -seed.T[..., None])[..., 0].T
            return [np.where(singular, np.nan, pulled)]

        residuals = rows_of([found[name] for name in names], self.rows)
        matrix = traced(roots, lambda _: pullback, residuals)
        return [_unit(matrix, unit) for unit in range(len(roots))]

    def own_weights(self, key: NetworkKey) -> Array:
        weights = getval(self.weights[key])
        return weights[:, 0] if weights.ndim > 1 else weights


_PRIMITIVES: dict[type, Callable[[Run, Any, list[Any]], list[Any]]] = {
    Assign: Run.equation,
    Dense: Run.network,
    Solve: Run.root,
}


def downstream(steps: Sequence[Step], names: Sequence[str], networks: Any = ()) -> list[Step]:
    """Return the steps that depend on some names or networks."""
    sources = [step for step in steps if any(own.network in networks for own in dense_in([step]))]
    found = {*sources, *dependents(steps, [*names, *(n for step in sources for n in step.outputs)])}
    return [step for step in steps if step in found]
