"""A fast path for gradients: a Numba kernel, if the residuals are linear in one network."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from symphys.model.program.dense import stack
from symphys.symbolic.atoms import Array
from symphys.training.problem.heads import Head, only_network
from symphys.training.problem.losses import Loss, Misfit
from symphys.training.problem.response import Response

_NO_GRADIENT = np.empty(0)


class LoneNetwork:
    """A problem's rows, in the coordinates of its only network."""

    def __init__(self, *rows: Any) -> None:
        from symphys.kernels import backprop

        self.kernels, self.rows = backprop, backprop.Rows(*rows)
        self.work, self.every = backprop.workspace(self.rows.widths), np.arange(len(rows[2]))

    @classmethod
    def of(cls, response: Response, losses: Sequence[Loss]) -> LoneNetwork | None:
        coordinates, model, (loss, *others) = (
            response.coordinates,
            response.coordinates.model,
            losses,
        )
        if coordinates.physical or response.requires or others or not isinstance(loss, Misfit):
            return None
        if len(coordinates.networks) != 1 or not (step := only_network(response.program, model)):
            return None
        head = Head(response.program, model, response.points, step.outputs[0])
        if not head.is_affine:
            return None
        from symphys.kernels.activations import KINDS

        network = coordinates.networks[step.network]
        offset, gain = head(np.full(response.rows, network.outputs.centre[0]), slice(None))
        gain = np.full(response.rows, gain * network.outputs.size[0])
        if not gain.all():
            return None
        features = stack([head.known[name] for name in step.inputs], response.rows)
        return cls(
            np.array(network.stack.widths),
            KINDS.index(network.stack.activation),
            np.ascontiguousarray(network.inputs.standard(features).T),
            (loss.observed - offset) / gain,
            gain * loss.factors,
        )

    def cost(self, vector: Array, gradient: Array = _NO_GRADIENT) -> float:
        """Return the problem's cost, and fill in its gradient if there is room for it."""
        cost = self.kernels.squared_error(self.rows, self.every, vector, gradient, self.work)
        return cost if cost < math.inf else math.inf
