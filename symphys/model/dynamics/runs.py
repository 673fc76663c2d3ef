"""Sorts the rows of a table into runs, and refuses times that make no run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from symphys.data.columns import Label, row_name
from symphys.errors import DataError
from symphys.model.state import Timing
from symphys.symbolic.atoms import Array

Groups = Mapping[str, tuple[list[Label], np.ndarray]]
"""For each column of labels, the labels and each row's place in them."""


class Schedule(NamedTuple):
    """Run r is the rows ``order[offsets[r]:offsets[r + 1]]`` of a table, at those ``times``."""

    timing: Timing
    order: np.ndarray
    offsets: np.ndarray
    times: Array
    starts: Array
    labels: Sequence[Label | None]

    @classmethod
    def of(cls, timing: Timing, columns: Mapping[str, Array], groups: Groups) -> Schedule:
        """A table without the column that tells runs apart is one run."""
        times = columns[timing.time]
        labels: Sequence[Label | None] = [None]
        labels, codes = groups.get(timing.by or "") or (labels, np.zeros(len(times), int))
        order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
        present = np.flatnonzero(sizes)
        offsets, times = np.concatenate([[0], np.cumsum(sizes[present])]), times[order]
        first = isinstance(timing.start, str)
        starts = times[offsets[:-1]] if first else np.full(len(present), timing.start)
        return cls(
            timing, order, offsets, times, starts, [labels[code] for code in present.tolist()]
        )

    @property
    def firsts(self) -> np.ndarray:
        """The first row of each run."""
        return self.order[self.offsets[:-1]]

    @property
    def runs(self) -> np.ndarray:
        """The run of each row, in sorted order."""
        return np.repeat(np.arange(len(self.starts)), np.diff(self.offsets))

    @property
    def places(self) -> np.ndarray:
        """Where each row of the table is in the sorted order."""
        places = np.empty(len(self.order), int)
        places[self.order] = np.arange(len(places))
        return places

    def leading_to(self, rows: np.ndarray) -> np.ndarray:
        """Return, in order, these rows and all that come before them in their runs."""
        places, runs = self.places[rows], self.runs
        last = np.full(len(self.starts), -1)
        np.maximum.at(last, runs[places], places)
        return np.sort(self.order[np.arange(len(runs)) <= last[runs]])

    def stretches(self, least: int) -> np.ndarray:
        """Number each row's run. Runs are cut into even stretches until there are ``least``."""
        runs, sizes = self.runs, np.diff(self.offsets)
        cuts = np.clip(np.round(least * sizes / len(runs)).astype(int), 1, sizes)
        within = (np.arange(len(runs)) - self.offsets[runs]) * cuts[runs] // sizes[runs]
        return ((np.cumsum(cuts) - cuts)[runs] + within)[self.places]

    def name(self, run: int) -> str:
        label = self.labels[run]
        return "the run" if label is None else f"the run with {self.timing.by} = {label!r}"

    def check(
        self, table: Any, inputs: Mapping[str, Array], constant: Mapping[str, np.ndarray]
    ) -> None:
        """Refuse rows out of order, two ``inputs`` at one time, or a ``constant`` that changes."""
        time, times, gaps = self.timing.time, self.times, np.diff(self.times, prepend=0.0)
        inner = np.ones(len(times), bool)
        inner[self.offsets[:-1]] = False
        apart = "name the column that tells runs apart with Model(..., by=)"
        if self.timing.by:
            apart = f"give each run its own label in the column {self.timing.by!r}"

        def where(faults: np.ndarray) -> str:
            place = int(faults.argmax())
            row = row_name(table, int(self.order[place]))
            return f"{row}, {time} = {times[place]:.10g} in {self.name(self.runs[place])}"

        def changes(values: np.ndarray) -> np.ndarray:
            ordered = values[self.order]
            return inner & (ordered != np.roll(ordered, 1))

        if (backwards := inner & (gaps < 0)).any():
            raise DataError(
                f"Time runs backwards at {where(backwards)}, which follows {time} = "
                f"{times[backwards.argmax() - 1]:.10g}. Sort the rows by {time}, or {apart}."
            )
        if (early := times < self.starts[self.runs]).any():
            raise DataError(
                f"The states start at {time} = {self.timing.start:g}, which is after {where(early)}"
                ". Give the model an earlier start, or start='first' for each run's first row."
            )
        repeated = inner & (gaps == 0)
        for name, values in inputs.items() if repeated.any() else ():
            if (clash := repeated & changes(values)).any():
                raise DataError(
                    f"A time is repeated with another {name} at {where(clash)}. "
                    f"Keep one value of {name} for each time, or {apart}."
                )
        for name, codes in constant.items():
            if (changed := changes(codes)).any():
                raise DataError(
                    f"The states' parameters differ by {name!r}, which changes within a run at "
                    f"{where(changed)}. Use an input for what changes along a run, or {apart}."
                )

    def between(self, columns: Mapping[str, np.ndarray], rows: int) -> dict[str, np.ndarray]:
        """Return a table of the same runs with their starts, and about ``rows`` more times.

        The rows that were there keep their values, so the states follow the same paths.
        """
        runs, opens = self.runs, self.offsets[:-1]
        earlier, before = np.arange(len(runs)) - 1, np.roll(self.times, 1)
        earlier[opens], before[opens] = opens, self.starts
        gaps = self.times - before
        cuts = np.ceil(rows * gaps / (gaps.sum() or 1.0)).astype(int) + 1
        own = np.repeat(np.arange(len(runs)), cuts)
        left = (np.cumsum(cuts)[own] - 1 - np.arange(len(own))) / cuts[own]
        own, left = np.insert(own, (ends := np.cumsum(cuts) - cuts)[opens], opens), left
        left = np.insert(left, ends[opens], 1.0)
        table = {name: values[self.order[own]] for name, values in columns.items()}
        times = np.maximum(self.times[own] - left * gaps[own], before[own])
        # Rounding may put a new time on an old one, whose inputs differ.
        kept = (times > before[own]) | (left == 0) | (left == 1)
        for name, values in table.items():
            if self.timing.between == "ramp" and values.dtype.kind == "f":
                table[name] = values + left * (columns[name][self.order[earlier[own]]] - values)
        return {name: v[kept] for name, v in (table | {self.timing.time: times}).items()}
