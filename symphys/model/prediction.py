"""Checked evaluation: a value at every row, or an error that says where and why not."""

import math
import os
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NoReturn, Protocol

import numpy as np
import sympy

from symphys.data.columns import Data, all_true, as_table, labels, numbers, row_count, row_name
from symphys.display import describe_point
from symphys.errors import RequirementError
from symphys.model.param import Param
from symphys.model.program.program import Program
from symphys.model.program.steps import Solve, dense_in, readable
from symphys.model.rules import Rule
from symphys.symbolic.atoms import Array, names_in

_COMPILED_ROWS, _FEWEST_ROWS = 2**17, 2**12
"""Fewer rows of a law than this are left to NumPy, which has nothing to start."""
_THREADED = 2
"""Each thread gets at least this many times those rows."""
_ROOT_COST, _UNIT_COST = 15, 0.25
"""What a root and a network's unit cost NumPy, in laws."""
_MOST_PRODUCTS = 4000
"""Past this, BLAS multiplies a network's matrices sooner than the evaluator."""


class Evaluable(Protocol):
    """What a predictor needs of a model."""

    @property
    def params(self) -> Mapping[str, Param]: ...
    @property
    def requires(self) -> Sequence[Rule]: ...
    def check_columns(self, table: Container[str]) -> None: ...
    def draft(self, *expressions: str | sympy.Expr) -> Program: ...
    def expression(self, formula: str | sympy.Expr) -> sympy.Expr: ...


class Predictor:
    """Evaluates expressions of a model on data, inside the model's ``requires``."""

    def __init__(self, model: Evaluable, expressions: Sequence[str | sympy.Expr]) -> None:
        self._model = model
        self._count = len(expressions)
        self._parts = [(rule, part) for rule in model.requires for part in rule.parts]
        self._strict = [part.strict for _, part in self._parts]
        self._grouped = {name: param for name, param in model.params.items() if param.per}
        program = model.draft(*expressions, *(part.margin for _, part in self._parts))
        self._inputs = program.inputs
        self._program = self._with_group_columns(program)

    def _with_group_columns(self, program: Program) -> Program:
        shared = {k: v for k, v in program.constants.items() if k not in self._grouped}
        return replace(program, inputs=(*program.inputs, *self._grouped), constants=shared)

    def __call__(self, data: Data) -> list[Array]:
        table = as_table(data)
        self._model.check_columns(table)
        found = {name: numbers(table, name, self._inputs) for name in self._inputs}
        for name, param in self._grouped.items():
            distinct, codes = labels(table, str(param.per))
            found[name] = np.array([param.value_for(label) for label in distinct])[codes]
        rows = row_count(found)
        if rows == 1 and (quick := self._one_row(found)) is not None:
            return quick
        if rows >= self._compiled_rows and (quick := self._compiled(found, rows)) is not None:
            return quick
        results = [np.empty(rows) for _ in range(self._count)]
        if (row := self._fill(found, results, rows)) < rows:
            point = {k: float(v[row] if v.ndim else v) for k, v in found.items()}
            self._explain(point, row_name(table, row))
        return results

    @np.errstate(all="ignore")
    def _fill(self, found: Mapping[str, Array], results: list[Array], rows: int) -> int:
        """Evaluate in NumPy, and return the number of rows before the first that fails."""
        for start in range(0, rows, self._program.block_rows):
            block = slice(start, start + self._program.block_rows)
            values = self._program.function(*[v[block] if v.ndim else v for v in found.values()])
            for result, value in zip(results, values, strict=False):
                result[block] = value
            if not all(map(all_true, checks := self._checks(values))):
                return start + min(int(check.argmin()) for check in checks if not check.all())
        return rows

    @cached_property
    def _compiled_rows(self) -> float:
        """The fewest rows that repay starting the compiled evaluator."""
        dense = dense_in(self._program.steps)
        layers = [layer for step in dense for layer in step.layers]
        # The evaluator's slopes of activations lose the digits of their tails.
        if any(step.wrt for step in dense):
            return math.inf
        roots = sum(isinstance(step, Solve) for step in self._program.steps)
        units = sum(layer.bias.size for layer in layers)
        return max(_COMPILED_ROWS / (1 + _ROOT_COST * roots + _UNIT_COST * units), _FEWEST_ROWS)

    def _compiled(self, found: Mapping[str, Array], rows: int) -> list[Array] | None:
        """Evaluate on the compiled evaluator. If a row fails, leave it to NumPy to say which."""
        from symphys.model.program.compiled import Evaluator
        from symphys.model.program.lowering import products_in, shape_of

        program = self._program
        shapes = {step.network: shape_of(step.layers) for step in dense_in(program.steps)}
        if products_in(program.steps, shapes) > _MOST_PRODUCTS:
            return None
        columns = {name: values for name, values in found.items() if values.ndim}
        scalars = {name: v for name, v in found.items() if not v.ndim} | dict(program.constants)
        outputs, margins = program.outputs[: self._count], program.outputs[self._count :]
        limits = list(zip(margins, self._strict, strict=True))
        evaluator = Evaluator(program.steps, outputs, [*columns], [*scalars], margins=limits)
        workers = min(os.cpu_count() or 1, 4, int(rows / self._compiled_rows / _THREADED) or 1)
        results = evaluator.finite([*columns.values()], [*scalars.values()], workers)
        return None if results is None else list(results)

    @np.errstate(all="ignore")
    def _one_row(self, found: Mapping[str, Array]) -> list[Array] | None:
        """Scalar arithmetic is several times quicker than arrays of one element."""
        values = self._program.function(*[column.flat[0] for column in found.values()])
        for margin, strict in zip(values[self._count :], self._strict, strict=True):
            if not (margin > 0 if strict else margin >= 0):
                return None
        results = [np.array(value, ndmin=1) for value in values[: self._count]]
        return results if all(math.isfinite(result[0]) for result in results) else None

    def _checks(self, values: Sequence[Any]) -> list[Any]:
        margins = zip(values[self._count :], self._strict, strict=True)
        return [margin > 0 if strict else margin >= 0 for margin, strict in margins] + [
            np.isfinite(value) for value in values[: self._count]
        ]

    def _explain(self, point: Mapping[str, float], row: str) -> NoReturn:
        program = self._program
        names = tuple(name for step in program.steps for name in step.outputs)
        computed = replace(program, outputs=names).evaluate(point)
        values = {**program.constants, **point}
        values.update({name: float(v[0]) for name, v in zip(names, computed, strict=True)})
        place = f"{row} ({describe_point({name: point[name] for name in self._inputs})})"

        def show(used: Sequence[str]) -> str:
            return ", ".join(f"{readable(name)} = {values[name]:.6g}" for name in used)

        for (rule, part), name in zip(self._parts, program.outputs[self._count :], strict=True):
            if values[name] < 0 or (part.strict and values[name] == 0):
                used = [n for n in names_in(self._model.expression(part.margin)) if n in values]
                raise RequirementError(
                    f"{rule} does not hold at {place}: {show(used)}.\n"
                    "The model does not apply there. Drop the row, or use a law that covers it."
                )
        for step in program.steps:
            for name in step.outputs:
                if math.isfinite(values[name]):
                    continue
                problem = f"is {values[name]}"
                if isinstance(step, Solve):
                    problem = "has no root in its bracket"
                subject = "The result" if name.startswith("`result") else readable(name)
                raise RequirementError(
                    f"{subject} {problem} at {place}, from {show(step.inputs) or 'constants'}."
                    "\nThe model is not defined there. Check the row, or the equation's range."
                )
        raise RequirementError(f"The model is within rounding of its limits at {place}.")
