"""The rows that a model is fitted to, and what is known of their errors."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from symphys.data.alignment import aligned
from symphys.data.columns import (
    Data,
    Label,
    as_table,
    labels,
    numbers,
    raw_column,
    row_count,
    row_name,
)
from symphys.display import describe_point
from symphys.errors import DataError, ModelError
from symphys.model.dynamics.simulation import check_along_runs
from symphys.model.model import Model
from symphys.model.values import Box, one_of
from symphys.symbolic.atoms import Array
from symphys.symbolic.compiler import compile_expressions
from symphys.training.rows.points import Points, equal_rows, firsts_of
from symphys.training.rows.targets import Target, Targets, read_targets

_LEAST_STRETCHES = 8


@dataclass(frozen=True, eq=False)
class Observations:
    """Checked columns under the model's names, and each target's value at each row.

    Attributes
    ----------
    measured
        In shape (targets, rows). With several targets, NaN where one was not measured.
    sigmas, input_sigmas
        Known standard deviations at each row, by the text of a target and by input.
    batches
        For each row, the number of the rows with which the user said that it shares errors.
    stretches
        For a model with states, the number of each row's run, or of its stretch of one.
    option_columns
        The columns that the user named for ``weights``, under "", and for each sigma.
    source
        The table as it was given, by which errors name a row.
    """

    targets: tuple[Target, ...]
    points: Points
    inputs: tuple[str, ...]
    measured: Array
    weights: Array | None = None
    sigmas: Mapping[str, Array] = field(default_factory=dict)
    input_sigmas: Mapping[str, Array] = field(default_factory=dict)
    batches: np.ndarray | None = None
    stretches: np.ndarray | None = None
    source: Any = None
    option_columns: Mapping[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.points.rows

    @property
    def target(self) -> Target:
        """The first target."""
        return self.targets[0]

    @property
    def observed(self) -> Array:
        """The first target's values."""
        return self.measured[0]

    @property
    def columns(self) -> Mapping[str, Array]:
        return self.points.columns

    @property
    def groups(self) -> Mapping[str, tuple[list[Label], np.ndarray]]:
        return self.points.groups

    @cached_property
    def precisions(self) -> Array:
        """One over each value's standard deviation, or in proportion to that; zero if left out."""
        precisions = np.isfinite(self.measured).astype(float)
        if (weights := self.weights) is not None:
            precisions *= np.sqrt(weights / weights[weights > 0].mean())
        for place, target in enumerate(self.targets):
            if target.text in self.sigmas:
                precisions[place] /= self.sigmas[target.text]
        return precisions

    @cached_property
    def filled(self) -> Array:
        """``measured``, with zero where a value is missing."""
        missing = np.isnan(self.measured)
        return np.where(missing, 0.0, self.measured) if np.count_nonzero(missing) else self.measured

    @cached_property
    def count(self) -> int:
        """The number of values that have any weight."""
        return int(np.count_nonzero(self.precisions > 0))

    @cached_property
    def clusters(self) -> np.ndarray:
        """Numbers the rows that share errors: a batch, or else all rows with the same inputs."""
        if self.batches is not None:
            return self.batches
        if self.stretches is not None:
            return self.stretches
        columns = [self.columns[name] for name in self.inputs]
        columns += [codes for _, codes in self.groups.values()]
        codes = equal_rows(columns, len(self))
        # With one setting only, the rows differ by nothing but their own errors.
        return codes if codes[-1] or codes.any() else np.arange(len(self))

    @cached_property
    def are_apart(self) -> bool:
        """Whether each row is a cluster of its own."""
        return self.clusters.item(self.clusters.argmax()) + 1 == self.points.rows

    @cached_property
    def are_replicates(self) -> bool:
        """Whether the clusters are rows with equal inputs, and no batches or runs."""
        if self.batches is not None or self.stretches is None:
            return self.batches is None
        firsts = firsts_of(self.clusters)[self.clusters]
        return all((self.columns[k][firsts] == self.columns[k]).all() for k in self.inputs)

    def table(self) -> dict[str, np.ndarray]:
        """Return the columns, labels included, as `Model.predict` takes them."""
        return self.points.table()

    @property
    def named(self) -> Any:
        """The table on which to evaluate a model, so that an error names the user's own row."""
        return self.table() if self.source is None else self.source

    def ranges(self, model: Model) -> Box:
        columns = {name: self.columns[name] for name in model.inputs}
        return {name: (v.item(v.argmin()), v.item(v.argmax())) for name, v in columns.items()}

    def without_source(self) -> Observations:
        """Return the same rows, with what is known of them, but not the user's table."""
        rows = object.__new__(Observations)
        vars(rows).update(vars(self), source=None)
        return rows

    def take(self, rows: Any) -> Observations:
        return replace(
            self,
            points=self.points.take(rows),
            measured=self.measured[:, rows],
            weights=None if self.weights is None else self.weights[rows],
            sigmas={name: values[rows] for name, values in self.sigmas.items()},
            input_sigmas={name: values[rows] for name, values in self.input_sigmas.items()},
            batches=None if self.batches is None else self.batches[rows],
            stretches=None if self.stretches is None else self.stretches[rows],
            source=None,
        )


def observe(
    model: Model,
    data: Data,
    target: Targets = None,
    weights: Any = None,
    sigma: Any = None,
    by: Any = None,
) -> Observations:
    """Take from the data everything that a fit needs, and check it. The options are `fit`'s."""
    table = as_table(data)
    model.check_columns(table)
    targets = read_targets(model, target, table)
    sources = {name: column for own in targets for name, column in own.measured.items()}
    # A row with no measurement may still say what the inputs of a run were.
    wanted, gaps = [*model.inputs, *sources.values()], len(targets) > 1 or bool(model.states)
    found = {name: numbers(table, name, wanted) for name in model.inputs}
    found |= {k: _column(table, v, wanted, gaps) for k, v in sources.items()}
    runs = [model.timing.by] if model.timing and model.timing.by else []
    groups = {column: labels(table, column) for column in (*model.groups, *runs)}
    sized = found | {name: codes for name, (_, codes) in groups.items()}
    named = {"": weights} if isinstance(weights, str) else {}
    if weights is not None:
        sized["weights"] = weights = option_values(table, weights, "weights")
    if not (rows := row_count(sized)):
        raise DataError("The data have no rows.")
    # Copies, so that a fit does not change when its caller's arrays do.
    columns = {name: np.full(rows, values) for name, values in found.items()}
    groups = {name: (names, np.full(rows, codes)) for name, (names, codes) in groups.items()}
    measures = [_measure(own, columns, table, gaps) for own in targets]
    observations = Observations(
        targets,
        Points(rows, columns, groups),
        model.inputs,
        np.array(measures) if len(measures) > 1 else measures[0][None],
        source=table,
        option_columns=named,
    )
    if model.states:
        observations = replace(observations, stretches=_stretches(model, observations))
    if weights is not None:
        if sigma is not None:
            raise ModelError("Give either weights or sigma. The weight for a sigma is 1/sigma².")
        observations = replace(observations, weights=_checked_weights(table, weights, rows))
    if sigma is not None:
        observations = _with_sigmas(observations, sigma)
    if by is not None:
        observations = replace(observations, batches=batches_of(table, by, rows))
    return observations


def _stretches(model: Model, rows: Observations) -> np.ndarray:
    """Check the runs, and cut them until enough can be held out. Each keeps its own parameters."""
    for target in rows.targets:
        check_along_runs(model, target.expression)
    schedule = model.system().schedule(rows.columns, rows.groups, rows.source)
    own = any(param.per and not param.fixed for param in model.params.values())
    return schedule.stretches(max(_LEAST_STRETCHES, 3 * own * len(schedule.starts)))


def _column(table: Any, name: str, others: Sequence[str], gaps: bool) -> Array:
    """Return a column of numbers. With ``gaps``, an empty cell is NaN and no error."""
    with suppress(*[DataError] * gaps):
        return numbers(table, name, others)
    import pandas as pd

    cells: np.ndarray = np.ma.asarray(raw_column(table, name, others), object).filled(np.nan)
    empty = pd.isna(cells) | (cells == "")
    filled = {name: np.where(empty, 0.0, cells)}
    if hasattr(table, "columns"):
        (filled := pd.DataFrame(filled, table.index)).attrs = table.attrs
    return np.where(empty, np.nan, numbers(filled, name))


def option_values(table: Any, given: Any, option: str, gaps: bool = False) -> Array:
    """Return an option that is a column's name, one number or a value for each row."""
    if isinstance(given, bool):
        raise DataError(f"{option} is {given}. Give a number, a column's name or a value a row.")
    if isinstance(given, str):
        return _column(table, given, (), gaps)
    return _column({option: aligned(given, table, option)}, option, (), gaps)


def _checked_weights(table: Any, weights: Array, rows: int) -> Array:
    weights = np.full(rows, weights)
    if weights.min() < 0:
        raise DataError(f"The weight at {row_name(table, int(weights.argmin()))} is negative.")
    if not weights.any():
        raise DataError("Every weight is zero.")
    return weights


def _measure(target: Target, columns: Mapping[str, Array], table: Any, gaps: bool) -> Array:
    if target.of_columns.is_Symbol and not gaps:
        return columns[target.of_columns.name]
    with np.errstate(all="ignore"):
        values = compile_expressions((*columns,), (target.of_columns,))(*columns.values())[0]
    if np.shape(values) and not gaps and math.isfinite(np.vdot(values, values)):
        return values
    empty = np.isnan([columns[name] for name in target.measured]).any(axis=0)
    if empty.all():
        raise DataError(f"No row has a value for the target {target.text}.")
    if (broken := ~(np.isfinite(values) | empty)).any():
        row, others = int(broken.argmax()), int(broken.sum()) - 1
        cells = {column: columns[name][row] for name, column in target.measured.items()}
        raise DataError(
            f"The target {target.text} has no value at {row_name(table, row)}, "
            f"where {describe_point(cells)}"
            + (f", or at {others} more" if others else "")
            + ". "
            + ("A logarithm needs positive values. " if "log" in target.text else "")
            + "Drop such rows or choose another target."
        )
    return np.where(empty, np.nan, values)


def _with_sigmas(rows: Observations, sigma: Any) -> Observations:
    spellings = {text: own for own in rows.targets for text in (own.as_written, own.text)}
    spellings |= {text.strip("`"): own for text, own in spellings.items()}
    if not isinstance(sigma, Mapping):
        sigma = {own.text: sigma for own in rows.targets}
    of_targets, of_inputs, named = {}, {}, {}
    for key, given in sigma.items():
        same = [text for text in spellings if text.replace(" ", "") == str(key).replace(" ", "")]
        name = same[0] if same else one_of(key, [*spellings, *rows.inputs], "a target or an input")
        values = option_values(
            rows.source, given, "sigma", gaps=bool(np.isnan(rows.measured).any())
        )
        values = np.full(row_count({"the data": rows.observed, "sigma": values}), values)
        if isinstance(given, str):
            named[spellings[name].text if name in spellings else name] = given
        if name in spellings:
            used = np.isfinite(rows.measured[rows.targets.index(spellings[name])])
            of_targets[spellings[name].text] = values = np.where(used, values, 1.0)
        else:
            of_inputs[name] = values
        if (bad := ~(values > 0 if name in spellings else values >= 0)).any():
            raise DataError(
                f"The sigma of {name} is {values[bad][0]:g} at "
                f"{row_name(rows.source, int(bad.argmax()))}. A standard deviation is above zero."
            )
    if of_inputs and len(rows.targets) > 1:
        raise ModelError("A sigma for an input cannot be combined with several targets.")
    if of_inputs and rows.stretches is not None:
        raise ModelError(
            "A model with states takes a sigma for its targets, and none for an input."
        )
    return replace(rows, sigmas=of_targets, input_sigmas=of_inputs, option_columns=named)


def batches_of(table: Any, by: str | Sequence[str], rows: int) -> np.ndarray:
    """Number the rows that agree in one column, or in several."""
    names = [by] if isinstance(by, str) else by
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise ModelError(f"by names one column or a list of them, not {by!r:.60}.")
    found = {name: labels(table, name)[1] for name in names}
    rows = row_count({"the data": np.empty(rows), **found})
    codes = equal_rows([np.full(rows, own) for own in found.values()], rows)
    if not codes.any():
        raise DataError(
            f"Every row has the same {' and '.join(names) or 'batch'}, so the errors that a batch "
            "shares cannot be told from the model. Leave out by, or add another batch."
        )
    return codes
