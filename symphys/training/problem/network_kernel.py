"""A fast path for gradients, if the target is linear or exponential in one network."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from symphys.model.program.dense import stack
from symphys.symbolic.atoms import Array
from symphys.training.networks.network import Network
from symphys.training.problem.heads import Head, only_network
from symphys.training.problem.losses import Loss, Misfit
from symphys.training.problem.response import Response


class NetworkKernel:
    """A problem's rows, in the coordinates of its only network."""

    def __init__(self, precision: Any, *rows: Any) -> None:
        from symphys.kernels import backprop

        self.kernels, self.rows = backprop, backprop.Rows(*rows)
        self.work = backprop.workspace(self.rows.widths, precision)
        self.every = np.arange(len(self.rows.wanted))

    @classmethod
    def of(cls, response: Response, losses: Sequence[Loss]) -> NetworkKernel | None:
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
        network = coordinates.networks[step.network]
        features = stack([head.known[name] for name in step.inputs], response.rows)
        return cls.through(head, network, network.inputs.standard(features), *loss)

    @classmethod
    def through(
        cls,
        head: Head,
        network: Network,
        features: Array,
        observed: Array,
        factors: Any,
        precision: Any = float,
    ) -> NetworkKernel | None:
        """Return the rows of a misfit, given the standardised features, if the head is simple."""
        if (rate := head.rate) is None:
            return None
        from symphys.kernels.activations import KINDS

        offset, gain = head(np.full(len(observed), network.outputs.centre[0]), slice(None))
        if not (gain := np.full(len(observed), gain * network.outputs.size[0])).all():
            return None
        shape = np.array(network.stack.widths), KINDS.index(network.stack.activation)
        misfit = (observed - offset) / gain, gain * factors, rate * float(network.outputs.size[0])
        return cls(precision, *shape, np.ascontiguousarray(features.T), *misfit)

    def cost(self, vector: Array, gradient: Array | None = None, rows: Any = None) -> float:
        """Return the problem's cost, and fill in its ``gradient`` if that is given."""
        rows, work = self.every if rows is None else rows, self.work
        weights = vector.astype(work.dtype, copy=False)
        gradient = weights[:0] if gradient is None else gradient
        cost = self.kernels.squared_error(self.rows, rows, weights, gradient, work, math.inf)
        return cost if cost < math.inf else math.inf

    def gradients(self, weights: Array, rows: np.ndarray, limit: float) -> Array:
        """Return the gradient for each row of weights. No row's slope counts for over ``limit``."""
        # Threads may share this object, so each call has its own room.
        work = self.kernels.workspace(self.rows.widths, weights.dtype)
        return self.kernels.gradients(self.rows, rows, weights, work, limit)
