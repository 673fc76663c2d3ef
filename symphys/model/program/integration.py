"""Integrates states whose rates are steps of a program, with their sensitivities."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from symphys.kernels.evaluator.derivatives import jacobian, kinks
from symphys.model.program.lowering import Lowering, Network, Shapes, Structure
from symphys.model.program.steps import Stacks, Step
from symphys.symbolic.atoms import Array

if TYPE_CHECKING:
    from symphys.kernels.evaluator.tape import Tape

MAX_STEPS = 500_000
"""The steps that one run may take, beyond two for each of its rows."""


class Runs:
    """The times at which states are wanted, and the inputs there.

    Parameters
    ----------
    times, offsets
        Run r is the rows from ``offsets[r]`` up to ``offsets[r + 1]``, in order of time.
    starts
        When each run has its initial states.
    inputs
        A row for each time. Before a run's first row they have that row's values.
    between
        "hold" if a row's inputs have acted since the row before; "ramp" if they change linearly.
    """

    def __init__(
        self,
        times: ArrayLike,
        offsets: ArrayLike,
        starts: ArrayLike,
        inputs: ArrayLike | None = None,
        between: str = "hold",
    ) -> None:
        self.times, self.starts = np.array(times, float), np.array(starts, float)
        self.offsets = np.array(offsets, np.int64)
        rows = len(self.times)
        self.inputs = np.empty((rows, 0)) if inputs is None else np.array(inputs, float, order="C")
        self.ramp = {"hold": False, "ramp": True}[between]
        lengths = np.diff(self.offsets)
        if (*self.offsets[[0, -1]], len(self.inputs)) != (0, rows, rows) or (lengths < 0).any():
            raise ValueError("The offsets and the inputs must cover the rows of the times.")
        before = np.roll(self.times, 1)
        before[self.offsets[:-1][lengths > 0]] = self.starts[lengths > 0]
        if not ((before <= self.times) & np.isfinite(self.times - before)).all():
            raise ValueError("The times of a run must be finite, and in order from its start.")


class Failure(NamedTuple):
    """Where integration stopped, and why.

    The reason is "blow-up"; "undefined" where a rate has no value; "collapse" where no step is
    short enough; or "limit" past the most steps.
    """

    run: int
    time: float
    reason: str
    state: Array


class Trajectories(NamedTuple):
    """States by row and their sensitivities by row and state. Both are NaN from a failure on."""

    states: Array
    sensitivities: Array | None
    failure: Failure | None
    steps: int


class _Tapes(NamedTuple):
    rates: Tape
    slopes: Tape
    entries: np.ndarray
    seeds: Array


class Integrator:
    """Solves for states, adaptively and whether or not they are stiff. Calls release the GIL.

    Sensitivities are the exact derivatives of the steps taken.

    Parameters
    ----------
    rates
        For each state, the name of its rate.
    inputs, constants
        The names that change along a run, and those that have one value for each run.
    wrt, networks
        The columns of the sensitivities: constants, or states for their initial values, and then
        the weights of these networks, layer by layer, the weights in C order before the bias.

    Examples
    --------
    >>> from symphys import Model
    >>> decay = Integrator(Model({"r": "-k*x"}).steps, {"x": "r"}, "t", constants=["k"], wrt=["k"])
    >>> found = decay(Runs([1, 2], [0, 2], [0]), [1.0], [0.5])
    >>> found.states.ravel().round(6), found.sensitivities.ravel().round(6)
    (array([0.606531, 0.367879]), array([-0.606531, -0.735759]))
    """

    def __init__(
        self,
        steps: Sequence[Step],
        rates: Mapping[str, str],
        time: str,
        inputs: Sequence[str] = (),
        constants: Sequence[str] = (),
        wrt: Sequence[str] = (),
        networks: Sequence[Network] = (),
    ) -> None:
        self._structure = Structure.of(steps, list(rates.values()))
        self._columns, self._constants = (*rates, time, *inputs), tuple(constants)
        self._wrt, self._networks = tuple(wrt), tuple(networks)
        self._tapes: dict[tuple[Shapes, bool], _Tapes] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_tapes": {}}

    def __call__(
        self,
        runs: Runs,
        initial: ArrayLike,
        constants: ArrayLike = (),
        stacks: Stacks | None = None,
        sensitivities: bool = True,
        tolerance: float = 1e-8,
        max_steps: int = MAX_STEPS,
    ) -> Trajectories:
        """Integrate each run. ``initial`` and ``constants`` have a row for each, or one for all."""
        from symphys.kernels.evaluator.foreign import raise_if_interrupted
        from symphys.kernels.integrator.driver import integrate
        from symphys.kernels.integrator.stepping import REASONS

        shapes, weights = self._structure.weights(stacks, self._networks)
        if (tapes := self._tapes.get((shapes, sensitivities))) is None:
            names = self._columns, self._constants, self._wrt, self._networks
            tapes = _tapes(self._structure, shapes, sensitivities, *names)
            self._tapes[shapes, sensitivities] = tapes
        (count, width), rows = tapes.seeds.shape, len(runs.times)
        if runs.inputs.shape[1:] != (len(self._columns) - count - 1,):
            raise ValueError(f"The runs must have the inputs {self._columns[count + 1 :]}.")
        by_run = [np.empty((len(runs.starts), size)) for size in (count, len(self._constants))]
        by_run[0][:], by_run[1][:] = initial, constants
        scalars = [np.zeros(len(self._constants)), *weights]
        states, tangents = np.full((rows, count), np.nan), np.full((rows, count * width), np.nan)
        state = np.empty(count)
        reason, steps, run, time = integrate(
            tapes.rates.machine.run_address,
            tapes.rates.code,
            np.concatenate([*scalars, tapes.rates.constants]),
            tapes.slopes.code,
            np.concatenate([*scalars, tapes.slopes.constants]),
            tapes.entries,
            tapes.rates.header.outputs - count,
            tapes.seeds.ravel(),
            len(self._wrt),
            runs.times,
            runs.offsets,
            runs.starts,
            runs.inputs,
            runs.ramp,
            *by_run,
            float(tolerance),
            int(max_steps),
            states,
            tangents,
            state,
        )
        raise_if_interrupted()
        return Trajectories(
            states,
            tangents.reshape(rows, count, width) if sensitivities else None,
            Failure(run, time, REASONS[reason], state) if reason else None,
            steps,
        )


@lru_cache(maxsize=64)
def _tapes(structure: Structure, shapes: Shapes, sensitivities: bool, *names: Any) -> _Tapes:
    from symphys.kernels.evaluator.tape import Tape
    from symphys.kernels.evaluator.vectors import LANES

    lowered = Lowering(structure, shapes, *names)
    rates, sources = lowered.outputs, lowered.sources if sensitivities else []
    states = lowered.columns[: len(rates)]
    # A sensitivity to an initial value starts at one, and nothing drives it.
    seeds = np.array([[source is state for source in sources] for state in states], float)
    driving = [lowered.graph.scalar() if source in states else source for source in sources]
    entries = {
        (row, column): slope
        for row, slopes in enumerate(jacobian(rates, states + driving))
        for column, slope in enumerate(slopes)
        if slope is not lowered.graph.zero
    }
    return _Tapes(
        Tape(rates + kinks(rates), lowered.columns, lowered.scalars, LANES),
        Tape(list(entries.values()), lowered.columns, lowered.scalars, LANES),
        np.array(list(entries), np.int64).reshape(-1, 2),
        seeds,
    )
