"""The orders in which measured values may follow on from each other."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from symphys.training.rows.observations import Observations


class Chain(NamedTuple):
    """Places of residuals in order along curves, and whether each follows on from the last."""

    places: np.ndarray
    linked: np.ndarray


class Curves:
    """The measured values of some rows. A curve keeps to one target, one group and one batch."""

    def __init__(self, rows: Observations, kept: np.ndarray) -> None:
        labels = [codes for _, codes in rows.groups.values()]
        labels += [] if rows.batches is None else [rows.batches]
        self.targets, self.places, picks = [], kept, kept
        if len(rows.targets) > 1 or rows.count < len(rows):
            own, places = np.nonzero(rows.precisions[:, kept])
            self.targets, picks = [own], kept[places]
            self.places = own * len(rows) + picks
        self.labels = [codes.take(picks) for codes in labels]
        self.axes = {name: rows.columns[name].take(picks) for name in rows.inputs}
        self._distinct: set[str] = set()

    def kinds(self) -> Iterator[tuple[str | None, tuple[str, ...]]]:
        """Yield an input to go along, or None for the table's order, and the inputs to hold."""
        yield from ((name, ()) for name in self.axes)
        if all(np.count_nonzero(own[1:] < own[:-1]) for own in self.axes.values()):
            yield None, ()
        for name in self.axes:
            others = tuple(other for other in self.axes if other != name)
            # No curve holds an input that is never the same twice.
            if others and self._distinct.isdisjoint(others):
                yield name, others

    def chain(self, along: str | None, held: tuple[str, ...]) -> Chain:
        keys = [*self.labels, *(self.axes[name] for name in held), *self.targets]
        order = np.arange(len(self.places)) if along is None else self._order(along)
        linked = np.empty(len(order), bool)
        linked[0], linked[1:] = False, True
        if keys:
            order = order.take(np.lexsort([key.take(order) for key in keys]))
        for key in keys:
            ordered = key.take(order)
            linked[1:] &= ordered[1:] == ordered[:-1]
        return Chain(self.places.take(order), linked)

    def _order(self, name: str) -> np.ndarray:
        """Sort by an input, and keep the table's order among equals."""
        values = self.axes[name]
        if np.count_nonzero(values[1:] <= values[:-1]):
            # A stable sort takes several times as long.
            ordered = values.take(order := values.argsort())
            if np.count_nonzero(ordered[1:] == ordered[:-1]):
                return values.argsort(kind="stable")
        else:
            order = np.arange(len(values))
        self._distinct.add(name)
        return order
