"""Steps and their first derivatives at many rows, on the compiled evaluator."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from symphys.kernels.evaluator.derivatives import jacobian
from symphys.kernels.evaluator.tape import Tape
from symphys.model.program.lowering import Lowering, Network, Shapes, Structure
from symphys.model.program.program import Stacks
from symphys.model.program.steps import Step
from symphys.symbolic.atoms import Array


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
    ) -> None:
        self._structure = Structure.of(steps, outputs)
        self._networks = tuple(networks)
        self._names = tuple(columns), tuple(scalars), tuple(wrt), self._networks
        self._tapes: dict[Shapes, Tape] = {}

    def __getstate__(self) -> dict[str, Any]:
        # A tape holds addresses, which mean nothing to another process.
        return vars(self) | {"_tapes": {}}

    def __call__(
        self, columns: Sequence[ArrayLike], scalars: ArrayLike = (), stacks: Stacks | None = None
    ) -> Array:
        """Return an array of shape (outputs, 1 + derivatives, rows), with the values first."""
        tape, values = self.bind(scalars, stacks)
        arrays = full_columns(columns)
        outputs, rows = len(self._structure.outputs), arrays[0].size if arrays else 1
        results = np.empty((outputs, tape.header.outputs // max(outputs, 1), rows))
        tape.run(arrays, values, results)
        return results

    def bind(self, scalars: ArrayLike = (), stacks: Stacks | None = None) -> tuple[Tape, Array]:
        """Return the tape, and the values of its scalars. ``stacks`` replaces the steps' layers."""
        shapes, weights = self._structure.weights(stacks, self._networks)
        if (tape := self._tapes.get(shapes)) is None:
            tape = self._tapes[shapes] = _tape(self._structure, shapes, *self._names)
        return tape, np.concatenate([scalars, *weights]) if weights else np.asarray(scalars, float)


def full_columns(columns: Sequence[ArrayLike]) -> list[Array]:
    """Return columns and numbers as contiguous doubles of one length."""
    arrays = [np.ascontiguousarray(column, float) for column in columns]
    if len({array.shape for array in arrays}) > 1:
        return [np.ascontiguousarray(array) for array in np.broadcast_arrays(*arrays)]
    return arrays


@lru_cache(maxsize=256)
def _tape(structure: Structure, shapes: Shapes, *names: Any) -> Tape:
    lowered = Lowering(structure, shapes, *names)
    rows = zip(lowered.outputs, jacobian(lowered.outputs, lowered.sources), strict=True)
    nodes = [node for value, slopes in rows for node in (value, *slopes)]
    return Tape(nodes, lowered.columns, lowered.scalars)
