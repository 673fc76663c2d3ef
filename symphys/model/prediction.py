"""Checked evaluation: a value at every row, or an error that says where and why not."""

import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NoReturn, Protocol

import numpy as np
import sympy

from symphys.data.columns import (
    Data,
    all_true,
    as_table,
    finite,
    floats,
    labels,
    plain_columns,
    row_count,
    row_name,
)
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
        self._evaluators: dict[tuple[tuple[str, ...], ...], Any] = {}

    def _with_group_columns(self, program: Program) -> Program:
        shared = {k: v for k, v in program.constants.items() if k not in self._grouped}
        return replace(program, inputs=(*program.inputs, *self._grouped), constants=shared)

    def __call__(self, data: Data) -> list[Array]:
        plain = None if self._grouped else plain_columns(data, self._inputs)
        table = data if plain else as_table(data)
        self._model.check_columns(table)
        if plain and (quick := self._few_rows(plain)) is not None:
            return quick
        found = {name: floats(table, name, self._inputs) for name in self._inputs}
        for name, param in self._grouped.items():
            distinct, codes = labels(table, str(param.per))
            found[name] = np.array([param.value_for(label) for label in distinct])[codes]
        rows = row_count(found)
        if rows == 1:
            quick = self._few_rows([column.flat[0] for column in found.values()])
        else:
            quick = self._compiled(found, rows) if rows >= self._compiled_rows else None
        if quick is not None:
            return quick
        for name in self._inputs:
            finite(table, name, found[name])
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
            checks = [*self._margins_met(values), *map(np.isfinite, values[: self._count])]
            if not all(map(all_true, checks)):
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
        columns = {name: values for name, values in found.items() if values.ndim}
        scalars = {name: v for name, v in found.items() if not v.ndim} | {**self._program.constants}
        if (names := ((*columns,), (*scalars,))) not in self._evaluators:
            self._evaluators[names] = self._evaluator(*names)
        if (evaluator := self._evaluators[names]) is None:
            return None
        threads = min(4, int(rows / self._compiled_rows / _THREADED))
        results = evaluator.finite([*columns.values()], [*scalars.values()], threads)
        return None if results is None else list(results)

    def _evaluator(self, columns: Sequence[str], scalars: Sequence[str]) -> Any:
        from symphys.model.program.compiled import Evaluator
        from symphys.model.program.lowering import products_in, shape_of

        program = self._program
        shapes = {step.network: shape_of(step.layers) for step in dense_in(program.steps)}
        if products_in(program.steps, shapes) > _MOST_PRODUCTS:
            return None
        outputs, margins = program.outputs[: self._count], program.outputs[self._count :]
        limits = list(zip(margins, self._strict, strict=True))
        return Evaluator(program.steps, outputs, columns, scalars, margins=limits)

    @np.errstate(all="ignore")
    def _few_rows(self, columns: list[Any]) -> list[Array] | None:
        """Evaluate one block of `plain_columns` with the fewest calls, unless anything is amiss."""
        rows = len(columns[0]) if columns and type(columns[0]) is np.ndarray else None
        if rows is None or rows == 1:
            # Scalar arithmetic is several times quicker than arrays of one element.
            point = [column[0] for column in columns] if rows else [*map(np.float64, columns)]
            values = self._program.function(*point)
            results = [np.array(value, ndmin=1) for value in values[: self._count]]
            if not all(map(math.isfinite, [*point, *map(np.ndarray.item, results)])):
                return None
            if self._strict and not all(self._margins_met(values)):
                return None
            return results
        if rows > self._program.block_rows or rows >= self._compiled_rows:
            return None
        values = self._program.function(*columns)
        if self._strict and not all(map(all_true, self._margins_met(values))):
            return None
        arrays = columns.copy()
        for value in values[: self._count]:
            # A result may be a constant, an input, a view or another result.
            own = value.ndim and value.base is None and id(value) not in map(id, arrays)
            arrays.append(value if own and len(value) == rows else np.full(rows, value))
        for array in arrays:
            if not all_true(np.isfinite(array)):
                return None
        return arrays[len(columns) :]

    def _margins_met(self, values: Sequence[Any]) -> list[Any]:
        margins = zip(values[self._count :], self._strict, strict=True)
        return [margin > 0 if strict else margin >= 0 for margin, strict in margins]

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
