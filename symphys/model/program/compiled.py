"""Steps and their first derivatives at many rows, on the compiled evaluator."""

from __future__ import annotations

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from symphys.data.columns import all_true
from symphys.kernels.evaluator.columns import Columns
from symphys.kernels.evaluator.derivatives import jacobian
from symphys.kernels.evaluator.graph import Node
from symphys.model.program.lowering import (
    Lowering,
    Network,
    Shapes,
    Structure,
    where_met,
)
from symphys.model.program.steps import Stacks, Step
from symphys.symbolic.atoms import Array

# LLVM is imported where it is used, so that no model waits for it.
if TYPE_CHECKING:
    from symphys.kernels.evaluator.fused import Fused
    from symphys.kernels.evaluator.tape import Tape

_CHEAP_ROWS_A_THREAD = 2**20


class Evaluator:
    """Computes some outputs of steps, and their derivatives, at each row.

    Nothing is checked: an undefined value is NaN. Calls release the GIL, and may overlap.

    Parameters
    ----------
    columns, scalars
        The names that have a value for each row, and those that have one for all.
    wrt, networks
        The columns and scalars to differentiate by, and the networks whose weights follow them:
        layer by layer, the weights in C order and then the bias.
    margins
        Names that must not be negative, nor zero where paired with True. In a row that breaks
        one, the outputs' values are NaN.

    Examples
    --------
    >>> from symphys import Model
    >>> steps = Model({"y": "a * x**2"}, {"a": 1}).steps
    >>> Evaluator(steps, ["y"], ["x"], ["a"], wrt=["x", "a"])([np.array([1.0, 3.0])], [2.0])
    array([[[ 2., 18.],
            [ 4., 12.],
            [ 1.,  9.]]])
    """

    def __init__(
        self,
        steps: Sequence[Step],
        outputs: Sequence[str],
        columns: Sequence[str],
        scalars: Sequence[str] = (),
        wrt: Sequence[str] = (),
        networks: Sequence[Network] = (),
        margins: Sequence[tuple[str, bool]] = (),
    ) -> None:
        self._structure = Structure.of(steps, [*outputs, *(name for name, _ in margins)])
        self._count, self._networks = len(outputs), tuple(networks)
        strict = tuple(strict for _, strict in margins)
        self._names = strict, tuple(columns), tuple(scalars), tuple(wrt), self._networks
        self._tapes: dict[Shapes, Tape] = {}

    def __getstate__(self) -> dict[str, Any]:
        # A tape holds addresses, which mean nothing to another process.
        return vars(self) | {"_tapes": {}}

    def __call__(
        self, columns: Sequence[ArrayLike], scalars: ArrayLike = (), stacks: Stacks | None = None
    ) -> Array:
        """Return an array of shape (outputs, 1 + derivatives, rows), with the values first."""
        tape, values = self.bind(scalars, stacks)
        arrays = Columns(columns)
        results = np.empty((self._count, tape.outputs // max(self._count, 1), arrays.rows))
        tape.run(arrays, values, results)
        return results

    def finite(
        self, columns: Sequence[Array], scalars: Sequence[Any], threads: int
    ) -> Array | None:
        """Return the results at very many rows, on some threads, with the first two axes as one.

        Gives None if an argument or a result is not finite, or if some function would have to be
        left to Python.
        """
        shapes, weights = self._structure.weights(None)
        if (loop := _loop(self._structure, shapes, *self._names)) is None:
            return None
        results = np.empty((loop.outputs, rows := columns[0].size))
        values = np.concatenate([scalars, *weights], dtype=float)
        if not all_true(np.isfinite(values)):
            return None
        run = partial(loop.run_finite, Columns(columns), values, results)
        if loop.cheap:
            threads = min(threads, rows // _CHEAP_ROWS_A_THREAD)
        if threads <= 1 or (workers := min(threads, os.cpu_count() or 1)) == 1:
            return results if run(range(rows)) else None
        shares = [range(rows * k // workers, rows * (k + 1) // workers) for k in range(workers)]
        with ThreadPoolExecutor(workers) as pool:
            others = pool.map(run, shares[1:])
            return results if run(shares[0]) and all(others) else None

    def bind(self, scalars: ArrayLike = (), stacks: Stacks | None = None) -> tuple[Tape, Array]:
        """Return the tape, and the values of its scalars. ``stacks`` replaces the steps' layers."""
        shapes, weights = self._structure.weights(stacks, self._networks)
        if (tape := self._tapes.get(shapes)) is None:
            tape = self._tapes[shapes] = _tape(self._structure, shapes, *self._names)
        return tape, np.concatenate([scalars, *weights]) if weights else np.asarray(scalars, float)


@lru_cache(maxsize=256)
def _tape(structure: Structure, shapes: Shapes, strict: tuple[bool, ...], *names: Any) -> Tape:
    from symphys.kernels.evaluator.tape import Tape

    lowered = Lowering(structure, shapes, *names)
    return Tape(_nodes(lowered, strict), lowered.columns, lowered.scalars)


@lru_cache(maxsize=64)
def _loop(
    structure: Structure, shapes: Shapes, strict: tuple[bool, ...], *names: Any
) -> Fused | Tape | None:
    from symphys.kernels.evaluator.fused import Fused, can_fuse
    from symphys.kernels.evaluator.tape import Tape

    lowered = Lowering(structure, shapes, *names)
    arguments = (nodes := _nodes(lowered, strict)), lowered.columns, lowered.scalars
    if can_fuse(nodes):
        return Fused(*arguments)
    return tape if (tape := Tape(*arguments)).native else None


def _nodes(lowered: Lowering, strict: tuple[bool, ...]) -> list[Node]:
    outputs = lowered.outputs[: len(lowered.outputs) - len(strict)]
    values = where_met(outputs, lowered.outputs[len(outputs) :], strict)
    rows = zip(values, jacobian(outputs, lowered.sources), strict=True)
    return [node for value, slopes in rows for node in (value, *slopes)]
