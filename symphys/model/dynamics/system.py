"""A model's rates and initial values, ready to be integrated over the runs of a table."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, NoReturn, Protocol

import numpy as np
import sympy

from symphys.display import describe_point
from symphys.errors import LimitError, RequirementError
from symphys.model.dynamics.runs import Groups, Schedule
from symphys.model.param import Param
from symphys.model.program.compiled import Evaluator
from symphys.model.program.integration import MAX_STEPS, Integrator, Runs, Trajectories
from symphys.model.program.lowering import Network, Structure
from symphys.model.program.program import Program, Stacks
from symphys.model.state import State, Timing
from symphys.symbolic.atoms import Array, Slope, symbol

_CAUSES = {
    "blow-up": ("The solution blows up", "Check the signs of the rates, and the parameters"),
    "undefined": ("A rate has no value", "Keep what is under a root or a logarithm positive"),
    "collapse": ("The step size collapses", "Look for a pole in a rate, or a jump that chatters"),
}


class Dynamic(Protocol):
    """What integration needs of a model."""

    @property
    def inputs(self) -> tuple[str, ...]: ...
    @property
    def params(self) -> Mapping[str, Param]: ...
    @property
    def states(self) -> Mapping[str, State]: ...
    @property
    def timing(self) -> Timing | None: ...
    def draft(self, *expressions: str | sympy.Expr) -> Program: ...


def motion(model: Dynamic) -> list[str | sympy.Expr]:
    """Return each state's rate, and then each state's initial value."""
    time = symbol(model.timing.time if model.timing else "")
    rates = [Slope(symbol(name), time) for name in model.states]
    return [*rates, *(state.initial for state in model.states.values())]


def names_read(program: Program) -> set[str]:
    return {*program.outputs, *(name for step in program.steps for name in step.inputs)}


def networks_in(program: Program) -> Collection[Network]:
    return Structure.of(program.steps, program.outputs).networks


class Limits(NamedTuple):
    """The relative tolerance, the most steps in a run, and the workers that share the runs."""

    tolerance: float
    steps: int = MAX_STEPS
    n_jobs: int | None = None


class System:
    """Integrates the states, with their sensitivities to ``free`` parameters and ``networks``.

    Attributes
    ----------
    driving, constants
        The inputs and the parameters that the rates read.
    opening
        The inputs and parameters that the initial values read.
    sources, moving
        The sensitivities are by the parameters in ``sources``, then by the initial values of the
        states in ``moving``, and then by the weights of ``networks``.
    """

    def __init__(
        self, model: Dynamic, free: Sequence[str] = (), networks: Sequence[Network] = ()
    ) -> None:
        assert model.timing
        self.timing, self.states, params = model.timing, tuple(model.states), model.params
        time, formulas, count = self.timing.time, motion(model), len(self.states)
        self.rates, self.initial = model.draft(*formulas[:count]), model.draft(*formulas[count:])
        read, opening = names_read(self.rates), names_read(self.initial)
        self.driving = [name for name in model.inputs if name in read and name != time]
        self.constants = [name for name in params if name in read]
        self.opening = [name for name in (*model.inputs, *params) if name in opening | {time}]
        self._grouped_by = {p.per for name, p in params.items() if p.per and name in read | opening}
        self.sources = [name for name in free if name in read]
        self.networks = [key for key in networks if key in networks_in(self.rates)]
        moves = opening.intersection(free) or set(networks).intersection(networks_in(self.initial))
        self.moving = self.states if moves else ()
        self._integrator = Integrator(
            self.rates.steps,
            dict(zip(self.states, self.rates.outputs, strict=True)),
            time,
            self.driving,
            self.constants,
            (*self.sources, *self.moving),
            self.networks,
        )
        self._initial = Evaluator(self.initial.steps, self.initial.outputs, self.opening)

    def schedule(self, columns: Mapping[str, Array], groups: Groups, table: Any) -> Schedule:
        """Return the checked runs of some columns. Errors name the rows of ``table``."""
        schedule = Schedule.of(self.timing, columns, groups)
        inputs = {k: v for k, v in columns.items() if k in self.driving or k in self.opening}
        schedule.check(table, inputs, {name: groups[name][1] for name in sorted(self._grouped_by)})
        return schedule

    def runs(self, schedule: Schedule, columns: Mapping[str, Array]) -> Runs:
        inputs = np.empty((len(schedule.order), len(self.driving)))
        for place, name in enumerate(self.driving):
            inputs[:, place] = columns[name][schedule.order]
        return Runs(schedule.times, schedule.offsets, schedule.starts, inputs, self.timing.between)

    def at_start(self, schedule: Schedule, values: Mapping[str, Any]) -> dict[str, Array]:
        """Return for each run the inputs and parameters, which are numbers or columns."""
        firsts, count = schedule.firsts, len(schedule.starts)
        found = {k: v[firsts] if np.ndim(v) else np.full(count, v) for k, v in values.items()}
        return found | {self.timing.time: schedule.starts}

    def initial_states(self, opening: Mapping[str, Array], stacks: Stacks | None = None) -> Array:
        """Return the states, in shape (runs, states), from the values `at_start`."""
        return self._initial([opening[name] for name in self.opening], (), stacks)[:, 0].T

    def integrate(
        self,
        runs: Runs,
        initial: Array,
        opening: Mapping[str, Array],
        limits: Limits,
        stacks: Stacks | None = None,
        sensitivities: bool = False,
    ) -> Trajectories:
        """Return the states in the schedule's order. The workers do not change the result."""
        constants = np.array([opening[name] for name in self.constants]).reshape(-1, len(initial)).T
        options = stacks, sensitivities, limits.tolerance, limits.steps
        if limits.n_jobs in (None, 1) or len(initial) == 1:
            return self._integrator(runs, initial, constants, *options)
        from joblib import Parallel, delayed, effective_n_jobs

        workers = min(effective_n_jobs(limits.n_jobs), len(initial))
        shares = list(pairwise(np.arange(workers + 1) * len(initial) // workers))
        parts = Parallel(workers, prefer="threads")(
            delayed(self._integrator)(_some(runs, a, b), initial[a:b], constants[a:b], *options)
            for a, b in shares
        )
        failures = [
            part.failure._replace(run=part.failure.run + first)
            for part, (first, _) in zip(parts, shares, strict=True)
            if part.failure
        ]
        return Trajectories(
            np.concatenate([part.states for part in parts]),
            np.concatenate([part.sensitivities for part in parts]) if sensitivities else None,
            failures[0] if failures else None,
            sum(part.steps for part in parts),
        )

    def explain(
        self, schedule: Schedule, run: int, time: float, reason: str, at: Array
    ) -> NoReturn:
        """Raise the error for a run that could not be followed."""
        states = describe_point(dict(zip(self.states, at.tolist(), strict=True)))
        place = f"{self.timing.time} = {time:.6g} in {schedule.name(run)}, where {states}"
        if reason == "limit":
            raise LimitError(
                f"A run may take {MAX_STEPS:,} steps beyond two for each row, and they were spent "
                f"by {place}. Check the units of time and of the rates, or shorten the run."
            )
        cause, remedy = _CAUSES.get(reason, ("An initial value is not finite", "Check its formula"))
        raise RequirementError(f"{cause} at {place}.\n{remedy}.")


def _some(runs: Runs, first: int, last: int) -> Runs:
    offsets = runs.offsets[first : last + 1]
    rows, between = slice(offsets[0], offsets[-1]), "ramp" if runs.ramp else "hold"
    starts = runs.starts[first:last]
    return Runs(runs.times[rows], offsets - offsets[0], starts, runs.inputs[rows], between)
