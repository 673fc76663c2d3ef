"""The rows that a model is fitted to, and the quantity on which the two are compared."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import sympy

from symphys.data.alignment import aligned
from symphys.data.columns import Data, Label, as_table, labels, numbers, row_count, row_name
from symphys.display import describe_point
from symphys.errors import DataError, ModelError, suggestion
from symphys.model.model import Model
from symphys.model.values import Box
from symphys.symbolic.atoms import Array, Slope, symbol
from symphys.symbolic.compiler import compile_expressions
from symphys.symbolic.parser import lookalike, parse_expression, rename
from symphys.symbolic.printing import quote, source_text


class Target(NamedTuple):
    """An expression in the model's names, and the column that measures each of its quantities."""

    text: str
    expression: sympy.Expr
    measured: Mapping[str, str]


@dataclass(frozen=True, eq=False)
class Observations:
    """Checked columns under the model's names, with the target's value and weight at each row."""

    target: Target
    columns: Mapping[str, Array]
    groups: Mapping[str, tuple[list[Label], np.ndarray]]
    observed: Array
    weights: Array | None
    source: Any

    def __len__(self) -> int:
        return len(self.observed)

    @property
    def count(self) -> int:
        """The number of rows that have any weight."""
        return len(self) if self.weights is None else int(np.count_nonzero(self.weights))

    def table(self) -> dict[str, np.ndarray]:
        """Return the columns, labels included, as `Model.predict` takes them."""
        named = {k: np.array(names, object)[codes] for k, (names, codes) in self.groups.items()}
        return named | dict(self.columns)

    def ranges(self, model: Model) -> Box:
        columns = {name: self.columns[name] for name in model.inputs}
        return {name: (float(v.min()), float(v.max())) for name, v in columns.items()}

    def take(self, rows: Any) -> Observations:
        return replace(
            self,
            columns={name: values[rows] for name, values in self.columns.items()},
            groups={name: (names, codes[rows]) for name, (names, codes) in self.groups.items()},
            observed=self.observed[rows],
            weights=None if self.weights is None else self.weights[rows],
        )


def read_target(model: Model, target: str | sympy.Expr | None, table: Any = ()) -> Target:
    """Read a target. One name that the model lacks is the column that measures its output."""
    plain = isinstance(target, str) and (target in model.quantities or target in table)
    text = quote(model.output) if target is None else source_text(target)
    return _target(quote(text) if plain else text, model.inputs, model.quantities, (*model.params,))


@lru_cache(maxsize=256)
def _target(
    text: str, inputs: tuple[str, ...], quantities: tuple[str, ...], params: tuple[str, ...]
) -> Target:
    known = (*inputs, *quantities, *params)
    text = rename(text, {name: lookalike(name, known) for name in parse_expression(text).names})
    names = parse_expression(text).names
    if used := [name for name in names if name in params]:
        raise ModelError(
            f"The target {text!r} is computed from the data, so cannot use {used[0]!r}."
        )
    measured = {name: name for name in names if name in quantities}
    unknown = [name for name in names if name not in known]
    if len(unknown) == 1 and not measured:
        measured = {quantities[-1]: unknown[0]}
        text = rename(text, {unknown.pop(): quantities[-1]})
    if unknown:
        hint = suggestion(unknown[0], known)
        raise ModelError(f"The target uses {unknown[0]!r}, which is not in the model.{hint}")
    expression = parse_expression(text).sides[0]
    if not expression.has(*map(symbol, quantities)) or expression.has(Slope):
        raise ModelError(
            f"The target {text!r} must be a formula of what the model computes, "
            f"such as {quantities[-1]!r} or 'log10({quote(quantities[-1])})'."
        )
    return Target(text, expression, measured)


def observe(
    model: Model, data: Data, target: str | sympy.Expr | None = None, weights: Any = None
) -> Observations:
    """Take from the data everything that a fit needs, and check it."""
    table = as_table(data)
    goal = read_target(model, target, table)
    sources = {name: name for name in model.inputs} | dict(goal.measured)
    wanted = list(sources.values())
    found = {name: numbers(table, column, wanted) for name, column in sources.items()}
    groups = {column: labels(table, column) for column in model.groups}
    sized = found | {name: codes for name, (_, codes) in groups.items()}
    if weights is not None:
        weights = sized["weights"] = (
            numbers(table, weights, wanted)
            if isinstance(weights, str)
            else numbers({"weights": aligned(weights, table, "weights")}, "weights")
        )
    rows = row_count(sized)
    if not rows:
        raise DataError("The data have no rows.")
    # Copies, so that a fit does not change when its caller's arrays do.
    columns = {name: np.full(rows, values) for name, values in found.items()}
    groups = {name: (names, np.full(rows, codes)) for name, (names, codes) in groups.items()}
    if weights is not None:
        weights = np.full(rows, weights)
        if weights.min() < 0:
            raise DataError(f"The weight at {row_name(table, int(weights.argmin()))} is negative.")
        if not weights.any():
            raise DataError("Every weight is zero.")
    with np.errstate(all="ignore"):
        observed = compile_expressions((*columns,), (goal.expression,))(*columns.values())[0]
    if not (finite := np.isfinite(observed)).all():
        row = int(finite.argmin())
        cells = describe_point(
            {column: columns[name][row] for name, column in goal.measured.items()}
        )
        others = rows - int(finite.sum()) - 1
        raise DataError(
            f"The target {goal.text} has no value at {row_name(table, row)}, where {cells}"
            + (f", or at {others} more" if others else "")
            + ". "
            + ("A logarithm needs positive values. " if "log" in goal.text else "")
            + "Drop such rows or choose another target."
        )
    return Observations(goal, columns, groups, observed, weights, table)
