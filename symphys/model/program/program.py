"""A model lowered to a straight line of steps, and its evaluation in floats."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from symphys.errors import ModelError
from symphys.model.program.dense import run_layers
from symphys.model.program.roots import solver
from symphys.model.program.steps import Assign, Dense, Layer, Solve, Step
from symphys.symbolic.atoms import Array
from symphys.symbolic.compiler import Call, Line, compile_lines

Stacks = Mapping[tuple[str, int], Sequence[Layer]]

_BLOCK_VALUES = 2**15
"""Rows are evaluated in blocks whose widest array has about this many values, to stay in cache."""


@dataclass(frozen=True, eq=False)
class Program:
    """Steps that compute ``outputs`` from ``inputs`` and the parameter values in ``constants``."""

    inputs: tuple[str, ...]
    constants: Mapping[str, float]
    steps: tuple[Step, ...]
    outputs: tuple[str, ...]

    def evaluate(self, columns: Mapping[str, Any]) -> tuple[Array, ...]:
        """Return each output at each row. Nothing is checked: an undefined value is NaN.

        ``columns`` holds a 1-D array or a number for each input.
        """
        values = [np.asarray(columns[name], float) for name in self.inputs]
        sizes = [value.size for value in values if value.size != 1]
        rows = sizes[0] if sizes else 1
        results = np.empty((len(self.outputs), rows))
        with np.errstate(all="ignore"):
            for start in range(0, rows, self.block_rows):
                block = slice(start, start + self.block_rows)
                computed = self.function(*[v[block] if v.size > 1 else v for v in values])
                for position, value in enumerate(computed):
                    results[position, block] = value
        return tuple(results)

    @cached_property
    def function(self) -> Callable[..., list[Any]]:
        """The compiled steps, as a function of one NumPy array or scalar for each input."""
        return self.bind()

    @cached_property
    def block_rows(self) -> int:
        widths = [layer.bias.size for step in self.dense_steps for layer in step.layers]
        return max(256, _BLOCK_VALUES // max([1 + len(self.steps) // 8, *widths]))

    @property
    def dense_steps(self) -> list[Dense]:
        return [step for step in self.steps if isinstance(step, Dense)]

    def bind(
        self,
        constants: Mapping[str, Any] | None = None,
        stacks: Stacks | None = None,
    ) -> Callable[..., list[Any]]:
        """Return `function` with other parameter values and layers."""
        values = {name: np.float64(value) for name, value in self.constants.items()}
        values.update({name: v for name, v in (constants or {}).items() if name in values})
        helpers: list[Callable[..., Any]] = []
        for step in self.steps:
            if isinstance(step, Solve):
                helpers.append(solver(step))
            elif isinstance(step, Dense):
                layers = (stacks or {}).get(step.network) or fitted_layers(step)
                helpers.append(partial(run_layers, layers, step.wrt))
        lines = tuple(map(line_of, self.steps))
        called = [line.function for line in lines if isinstance(line, Call)]
        compiled = compile_lines((*called, *values, *self.inputs), lines, self.outputs)
        return partial(compiled, *helpers, *values.values())


def fitted_layers(step: Dense) -> tuple[Layer, ...]:
    if not step.layers:
        raise ModelError(
            f"The network for {step.network[0]!r} has no weights yet. "
            "Use the model that fit returns, or Net.from_weights."
        )
    return step.layers


def line_of(step: Step) -> Line:
    """Return a step as the compiler takes it."""
    if isinstance(step, Assign):
        return step.name, step.expression
    return Call(f"`call {step.outputs[0]}", step.inputs, step.outputs)
