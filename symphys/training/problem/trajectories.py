"""Expressions of states along runs, as functions of a fit's coordinates."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import sympy

from symphys.model.dynamics.system import Limits
from symphys.model.program.integration import MAX_STEPS
from symphys.model.rule_parts import Part
from symphys.symbolic.atoms import Array
from symphys.training.networks.network import NetworkKey
from symphys.training.optimisers.interface import Jacobian
from symphys.training.problem.coordinates import Coordinates
from symphys.training.problem.response import Evaluation, Response
from symphys.training.problem.sensitivities import Followed, Formulas, TracedRuns
from symphys.training.rows.points import Points

TOLERANCE, NETWORK_TOLERANCE = 1e-8, 1e-5
_STEPS, _STEPS_A_ROW, _STEPS_OF_START = 3000, 100, 20
"""A trial point is rejected past these steps, unless the user's start takes a share of them."""


class AlongRuns(Response):
    """A response whose rows remember those before them.

    Attributes
    ----------
    history
        Every row that leads to one of this response's, which are its rows ``chosen``.
    places
        Where this response's rows are in the ``schedule`` of the history.
    """

    def __init__(
        self,
        coordinates: Coordinates,
        expressions: Sequence[sympy.Expr],
        points: Points,
        requires: Sequence[Part] = (),
    ) -> None:
        super().__init__(coordinates, expressions, points, requires)
        # Measured states are no inputs: the integrator supplies their values.
        self.known = {k: v for k, v in self.known.items() if k not in coordinates.model.states}
        self.system = coordinates.model.system(list(coordinates.free), list(coordinates.networks))
        self._follow(points, np.arange(points.rows))
        steps = _STEPS + _STEPS_A_ROW * int(np.diff(self.schedule.offsets).max())
        tolerance = NETWORK_TOLERANCE if coordinates.networks else TOLERANCE
        self.limits, self._whole = Limits(tolerance, min(steps, MAX_STEPS)), self
        self.resolution = tolerance / 10
        self.outputs = Formulas(self.program, coordinates, self.system.states)
        self.initial = Formulas(self.system.initial, coordinates)

    def _follow(self, history: Points, chosen: np.ndarray) -> None:
        self.history, self.chosen, coordinates = history, chosen, self.coordinates
        self.schedule = self.system.schedule(history.columns, history.groups, history.columns)
        self.runs = self.system.runs(self.schedule, history.columns)
        self.places = self.schedule.places[chosen]
        self.run_of_row = self.schedule.runs[self.places]
        known = history.values(coordinates.model, coordinates.free)
        self._opening = self.system.at_start(self.schedule, {k: known[k] for k in self.known})
        firsts, groups = self.schedule.firsts, history.groups
        self._slots = np.zeros((len(coordinates.free), len(firsts)), int)
        for own, (name, param) in zip(self._slots, coordinates.free.items(), strict=True):
            own += coordinates.places[name].start + (
                groups[param.per][1][firsts] if param.per else 0
            )

    def opening(self, vector: Array) -> dict[str, Array]:
        """Return the free parameters and then all that is known, at the start of each run."""
        values = self.coordinates.values(vector)[self._slots]
        return dict(zip(self.coordinates.free, values, strict=True)) | self._opening

    @cached_property
    def fixed_initial(self) -> Array | None:
        """The initial states, if nothing that is fitted moves them."""
        if self.system.moving:
            return None
        return self.system.initial_states(self._opening)[:, None].T

    @cached_property
    def most_steps(self) -> int:
        """The steps that a trial point may take in one run, if the usual limit is too few."""
        if self is not self._whole:
            return self._whole.most_steps
        patient = self.within(steps=MAX_STEPS)
        found = Followed(patient, self.coordinates.start, True).found
        return 0 if found.failure else min(_STEPS_OF_START * found.steps, MAX_STEPS)

    def within(self, **limits: Any) -> AlongRuns:
        """Return the response with some of its `Limits` changed."""
        other = copy(self)
        other.limits = self.limits._replace(**limits)
        other.resolution = other.limits.tolerance / 10
        return other

    def of(self, expressions: Sequence[sympy.Expr]) -> AlongRuns:
        return AlongRuns(self.coordinates, expressions, self.history).take(self.chosen)

    def take(self, rows: Any) -> AlongRuns:
        if isinstance(rows, slice) and range(self.rows)[rows] == range(self.rows):
            return self
        part, chosen = super().take(rows), self.chosen[rows]
        assert isinstance(part, AlongRuns)
        leading = self.schedule.leading_to(chosen)
        vars(part).pop("fixed_initial", None)
        part._follow(self.history.take(leading), np.searchsorted(leading, chosen))
        return part

    def blocks(self) -> list[slice]:
        """Cut only where no run would be integrated twice."""
        if len(usual := super().blocks()) == 1:
            return usual
        rows, lasts = np.arange(self.rows), np.zeros(len(self.schedule.starts), int)
        lasts[self.run_of_row] = rows
        ends = 1 + np.flatnonzero(np.maximum.accumulate(lasts[self.run_of_row]) == rows)
        wanted = [min(block.stop, self.rows) for block in usual]
        cuts = np.unique(ends[np.searchsorted(ends, wanted)]).tolist()
        return [slice(start, end) for start, end in pairwise([0, *cuts])]

    def at(self, vector: Array, summed: bool = False) -> Followed:
        return Followed(self, vector, summed)

    def features(self, vector: Array) -> dict[NetworkKey, Array]:
        seen = TracedRuns(self, vector).features()
        return {key: np.hstack(matrices) for key, matrices in seen.items() if matrices}

    def jacobians(self, evaluation: Evaluation, seeds: Array) -> Array | None:
        if not isinstance(evaluation, Followed) or evaluation.by_coordinates is None:
            return None
        slopes = np.multiply(evaluation.by_coordinates.swapaxes(0, 1), seeds, order="C")
        return slopes.reshape(len(slopes), -1)

    def jacobian(self, evaluation: Evaluation, vector: Array, seeds: Array) -> Jacobian:
        if isinstance(evaluation, Followed) and evaluation.by_coordinates is not None:
            return np.einsum("er,ecr->cr", seeds, evaluation.by_coordinates)
        return super().jacobian(evaluation, vector, seeds)
