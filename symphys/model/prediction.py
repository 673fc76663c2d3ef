"""Checked evaluation: a value at every row, or an error that says where and why not."""

import math
import os
import sys
from collections.abc import Container, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn, Protocol

import numpy as np
import sympy

from symphys.data.columns import Data, all_true, as_table, labels, numbers, row_count, row_name
from symphys.display import describe_point
from symphys.errors import RequirementError
from symphys.model.param import Param
from symphys.model.program.program import Program
from symphys.model.program.steps import Solve, readable
from symphys.model.rules import Rule
from symphys.symbolic.atoms import Array, names_in

_THREADED_ROWS = 2**19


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
        results = [np.empty(rows) for _ in range(self._count)]
        starts = range(0, rows, self._program.block_rows)
        if len(starts) > 1:
            # Once it has freed one large array, glibc keeps each block's memory for the next.
            np.empty(2**21)
        fill = partial(self._fill, found, results)
        # Networks already have the threads of BLAS.
        if rows >= _THREADED_ROWS and not self._program.dense_steps:
            with ThreadPoolExecutor(workers := min(os.cpu_count() or 1, 4)) as pool:
                row = min(pool.map(fill, np.array_split(starts, workers)))
        else:
            row = fill(starts)
        if row < rows:
            point = {k: float(v[row] if v.ndim else v) for k, v in found.items()}
            self._explain(point, row_name(table, row))
        return results

    @np.errstate(all="ignore")
    def _fill(self, found: Mapping[str, Array], results: list[Array], starts: Iterable[int]) -> int:
        """Evaluate some blocks. Return the first row that fails, or else a vast number."""
        for start in starts:
            block = slice(start, start + self._program.block_rows)
            values = self._program.function(*[v[block] if v.ndim else v for v in found.values()])
            for result, value in zip(results, values, strict=False):
                result[block] = value
            if not all(map(all_true, checks := self._checks(values))):
                return start + min(int(check.argmin()) for check in checks if not check.all())
        return sys.maxsize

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
