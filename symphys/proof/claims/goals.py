"""What must be shown of a named quantity, and how enclosures settle it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from symphys.model.rules import Rule
from symphys.proof.enclosures.expressions import Evaluator


class Goal(NamedTuple):
    """A quantity that must be defined and, unless ``strict`` is None, not below zero.

    With ``members`` it is met where all of them are, or any one if it ``is_choice``. Its own
    quantity is then their joint margin.
    """

    name: str
    strict: bool | None
    rule: Rule | None = None
    members: tuple[Goal, ...] = ()
    is_choice: bool = False

    def holds(self, values: Evaluator) -> np.ndarray:
        ends = values.named(self.name).range
        if self.members:
            join = np.logical_or if self.is_choice else np.logical_and
            met = reduce(join, [goal.holds(values) for goal in self.members])
            return ends.defined & met | ends.positive
        return ends.defined if self.strict is None else ends.holds(self.strict)

    def fails(self, values: Evaluator) -> np.ndarray:
        if self.members:
            join = np.logical_and if self.is_choice else np.logical_or
            return reduce(join, [goal.fails(values) for goal in self.members])
        return values.named(self.name).range.fails(bool(self.strict)) & (self.strict is not None)


def lowest(goal: Goal, values: Evaluator) -> Any:
    """Return a lower bound on a goal's margin."""
    own = values.named(goal.name).range.low
    if not goal.members:
        return own
    join = np.maximum if goal.is_choice else np.minimum
    return np.maximum(own, reduce(join, [lowest(each, values) for each in goal.members]))


def within(goals: Sequence[Goal]) -> Iterator[Goal]:
    """Yield some goals and their members, at any depth."""
    for goal in goals:
        yield goal
        yield from within(goal.members)


def every(masks: Sequence[np.ndarray], count: int) -> np.ndarray:
    return reduce(np.logical_and, masks, np.ones(count, bool))


def some(masks: Sequence[np.ndarray], count: int) -> np.ndarray:
    return reduce(np.logical_or, masks, np.zeros(count, bool))
