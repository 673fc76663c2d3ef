"""A model lowered to a straight line of steps, and its evaluation in floats."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from symphys.model.program.roots import compile_steps
from symphys.model.program.steps import Dense, Stacks, Step, dense_in
from symphys.model.program.steps import fitted_layers as fitted_layers
from symphys.symbolic.atoms import Array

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
        return dense_in(self.steps)

    def bind(
        self,
        constants: Mapping[str, Any] | None = None,
        stacks: Stacks | None = None,
    ) -> Callable[..., list[Any]]:
        """Return `function` with other parameter values and layers."""
        values = {name: np.float64(value) for name, value in self.constants.items()}
        values.update({name: v for name, v in (constants or {}).items() if name in values})
        compiled = compile_steps((*values, *self.inputs), self.steps, self.outputs, stacks)
        return partial(compiled, *values.values())
