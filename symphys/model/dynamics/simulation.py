"""Checked integration: the states at every row, or an error that names the run and the time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import sympy

from symphys.data.columns import Data, as_table, find_column, labels, numbers, row_count
from symphys.errors import ModelError
from symphys.model.dynamics.runs import Groups, Schedule
from symphys.model.dynamics.system import Dynamic, Limits, System, names_read
from symphys.model.prediction import Evaluable, Predictor
from symphys.model.values import Box
from symphys.symbolic.atoms import Array, At, Slope, names_in
from symphys.symbolic.printing import to_text

_PREDICTING = Limits(1e-10)
_ROWS_FOR_RANGES = 100


class Simulable(Evaluable, Dynamic, Protocol):
    """What predictions need of a model with states."""

    def system(self) -> System: ...


class Simulator:
    """Follows a model's states through tables."""

    def __init__(self, model: Simulable) -> None:
        self._model, self._system = model, model.system()

    def __call__(self, table: Any) -> dict[str, Array]:
        """Return each state at each row."""
        columns, groups = self._read(table)
        if not len(columns[self._system.timing.time]):
            return {name: np.empty(0) for name in self._system.states}
        return self._follow(self._system.schedule(columns, groups, table), columns, groups)

    def _follow(
        self, schedule: Schedule, columns: Mapping[str, Array], groups: Groups
    ) -> dict[str, Array]:
        system, values = self._system, dict[str, Any](columns)
        for name, param in self._model.params.items():
            values[name] = param.start
            if param.per:
                distinct, codes = groups[param.per]
                values[name] = np.array([param.value_for(label) for label in distinct])[codes]
        opening = system.at_start(schedule, values)
        initial = system.initial_states(opening)
        for run in np.flatnonzero(~np.isfinite(initial).all(axis=1)).tolist():
            system.explain(schedule, run, schedule.starts[run], "initial", initial[run])
        found = system.integrate(system.runs(schedule, columns), initial, opening, _PREDICTING)
        if found.failure:
            system.explain(schedule, *found.failure)
        return dict(zip(system.states, found.states.T[:, schedule.places], strict=True))

    def ranges(self, table: Mapping[str, np.ndarray]) -> Box:
        """Return the range of time and of each state, from the starts and between the rows too."""
        fine, time = self.filled(table, _ROWS_FOR_RANGES), self._system.timing.time
        found = self(fine) | {time: fine[time]}
        return {name: (float(values.min()), float(values.max())) for name, values in found.items()}

    def filled(self, table: Mapping[str, np.ndarray], rows: int) -> dict[str, np.ndarray]:
        """Return a table of whole columns, with each run's start and about so many more rows."""
        return Schedule.of(self._system.timing, *self._read(table)).between(table, rows)

    def _read(self, table: Any) -> tuple[dict[str, Array], Groups]:
        inputs, by = self._model.inputs, self._system.timing.by
        found = {name: numbers(table, name, inputs) for name in inputs}
        named = [param.per for param in self._model.params.values() if param.per]
        named += [by] if by and find_column(table, by) is not None else []
        groups = {name: labels(table, name) for name in dict.fromkeys(named)}
        rows = row_count(found | {name: codes for name, (_, codes) in groups.items()})
        return (
            {name: np.full(rows, values) for name, values in found.items()},
            {name: (own, np.full(rows, codes)) for name, (own, codes) in groups.items()},
        )


class RunPredictor(Predictor):
    """Evaluates expressions along runs, or at given states if a table has those and no time."""

    def __init__(self, model: Simulable, expressions: Sequence[str | sympy.Expr]) -> None:
        super().__init__(model, expressions)
        for expression in expressions:
            check_along_runs(model, model.expression(expression))
        assert model.timing
        self._simulator, self._time = Simulator(model), model.timing.time
        self._is_a_state = any(name in model.states for name in self._program.outputs)
        self._needed = names_read(self._program).intersection(self._inputs)

    def __call__(self, data: Data) -> list[Array]:
        table = as_table(data)
        if self._time not in table and not self._is_a_state:
            # Any other column might be the time under another name.
            given = set(table.keys()) - {param.per for param in self._grouped.values()}
            if self._needed <= given <= set(self._inputs):
                return super().__call__(_joined(table, dict.fromkeys({*self._inputs} - given, 0.0)))
        return super().__call__(_joined(table, self._simulator(table)))


def check_along_runs(model: Dynamic, expression: sympy.Expr) -> None:
    """Refuse to vary an input with the states held, where the whole run would seem to be meant."""
    assert model.timing
    for mark in expression.atoms(Slope, At):
        varied = set(mark.values if isinstance(mark, At) else names_in(*mark.args[1:]))
        varied -= {model.timing.time} if isinstance(mark, Slope) else set()
        if (inputs := sorted(varied.intersection(model.inputs))) and (
            held := sorted(names_read(model.draft(mark.args[0])).intersection(model.states))
        ):
            raise ModelError(
                f"{to_text(mark)} would vary {inputs[0]} with the state {held[0]} held. Predict "
                f"again with another {inputs[0]}, or use model.rates() for one instant."
            )


def _joined(table: Any, columns: Mapping[str, Any]) -> Any:
    """Return the table with more columns, and with its own names for its rows."""
    return table.assign(**columns) if hasattr(table, "assign") else {**table, **columns}
