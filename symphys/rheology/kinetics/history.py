"""Reads a table of shear rates as the runs of a model in time."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from symphys.data.columns import columns, find_column, labels, row_name
from symphys.errors import DataError
from symphys.model.model import Model
from symphys.model.state import State
from symphys.model.values import as_name, as_number
from symphys.rheology.kinetics.laws import rate_of
from symphys.symbolic.atoms import Array
from symphys.symbolic.printing import quote

History = dict[str, np.ndarray]
"""A model's inputs, with each history's own clock for the time, and the labels of the histories."""


@dataclass(frozen=True)
class Protocol:
    """How to read a table as histories. See `simulate`."""

    by: str | None = None
    preshear: float | str | None = None
    between: str = "hold"

    def __post_init__(self) -> None:
        if self.by is not None:
            as_name(self.by)
        if not isinstance(self.preshear, str | None):
            object.__setattr__(self, "preshear", as_number(self.preshear, "preshear"))

    @property
    def column(self) -> str:
        return as_name(self.by or "curve")

    def applied_to(self, model: Model) -> Model:
        """Return a kinetic model with ``S`` as a state, which starts as this protocol says."""
        before = quote(as_name(self.preshear)) if isinstance(self.preshear, str) else self.preshear
        initial = "S_eq" if before is None else f"S_eq(shear_rate={before})" if before else 1
        return Model(
            model.nodes | {("S",): State(rate_of(model), initial)},
            model.params,
            by=self.column,
            start="first" if before is None else 0,
            between=self.between,
        )

    def read(self, table: Any, model: Model) -> History:
        """Return what a model that this was applied to takes from a table."""
        found = columns(table, model.inputs)
        if not (count := len(found["time"])):
            raise DataError("The history has no rows.")
        names, history = _labels(table, self.column, count, self.by is not None)
        clock = _clock(table, found["time"], history, self.preshear is not None)
        return {self.column: np.array(names, object)[history]} | found | {"time": clock}

    def inputs(self, table: Any, model: Model) -> History:
        """Return a kinetic model's inputs at each row: for a closed form, the step to that row."""
        history = self.read(table, lagging := self.applied_to(model))
        return history if model.states else self.steps(history, lagging)

    def steps(self, history: History, lagging: Model) -> History:
        """Return the step that ends at each row. After a ramp it takes no time."""
        structure, time = np.clip(lagging.evaluate("S", history), 0, 1), history["time"]
        earlier, codes = np.arange(len(time)), labels(history, self.column)[1]
        if self.between == "hold":
            order = np.argsort(codes, kind="stable")
            follows = np.diff(codes[order]) == 0
            earlier[order[1:][follows]] = order[:-1][follows]
        return history | {"S_before": structure[earlier], "duration": time - time[earlier]}


def _labels(
    table: Any, name: str, count: int, needed: bool = False
) -> tuple[list[Any], np.ndarray]:
    if not needed and find_column(table, name) is None:
        return [""], np.zeros(count, np.intp)
    names, codes = labels(table, name)
    if codes.shape not in ((), (count,)):
        raise DataError(f"Column {name!r} has {len(codes)} rows, and the history has {count}.")
    return names, np.full(count, codes)


def _clock(table: Any, time: Array, history: np.ndarray, from_zero: bool) -> Array:
    """Return each row's time in its history. An instrument may restart its clock at each curve."""
    order = np.argsort(history, kind="stable")
    own, opens = time[order], np.diff(history[order], prepend=-1) > 0
    before = np.where(opens, 0.0 if from_zero else own, np.roll(own, 1))
    turns = np.diff(_labels(table, "curve", len(time))[1][order], prepend=-1) != 0
    restarts = turns & ~opens & (own <= before)
    gaps = own - np.where(restarts, 0.0, before)
    if (gaps < 0).any():
        raise DataError(
            f"Time runs backwards at {row_name(table, int(order[gaps.argmin()]))}. Sort the rows, "
            "name the column that tells the histories apart with by=, and count time from the end "
            "of any preshear."
        )
    # A jump is written as two rates at one time, and a run needs an instant between them.
    jumps = ~opens & (gaps == 0)
    shifts = np.cumsum(before * restarts + jumps * 1e-14 * (np.abs(own).max() + gaps.sum()))
    clock = np.empty(len(time))
    clock[order] = own + (shifts - shifts[opens][history[order]])
    return clock
