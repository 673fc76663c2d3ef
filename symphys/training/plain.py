"""Trains a model that is one network of its inputs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy

from symphys.errors import DataError, FitError
from symphys.model.model import Model
from symphys.model.net import Net
from symphys.symbolic.atoms import Array, names_in, symbol
from symphys.symbolic.compiler import compile_expressions
from symphys.symbolic.trees import differentiate
from symphys.training import scaling
from symphys.training.ensemble import train_ensemble
from symphys.training.regression import Regression
from symphys.training.signs import stack_of, weight_bounds


@dataclass(frozen=True, eq=False)
class Trained:
    """A fitted network, its weight decay, and its target's values at rows that were held out."""

    net: Net
    decay: float
    held_rows: Array
    held_predictions: Array


def is_plain(model: Model, target: sympy.Expr) -> bool:
    """Whether the model is one trainable network, and the target a function of its one output."""
    net = model.nets.get(model.output)
    return (
        net is not None
        and not (net.frozen or model.params or model.requires)
        and list(model.quantities) == names_in(target)
    )


def train_plain(
    model: Model,
    table: Mapping[str, Array],
    target: sympy.Expr,
    seed: int,
    weights: Any = 1.0,
    steps: int | None = None,
) -> Trained:
    """Fit the network of a model that `is_plain`, with each residual multiplied by its weight."""
    output, measured = symbol(model.output), table[model.output]
    if len(measured) < 2:
        raise DataError(f"A network needs at least 2 rows, not {len(measured)}.")
    net = scaling.with_logs(model.nets[model.output], table, model.domain)
    net = scaling.with_positive_output(net, measured, needed=target != output)
    features = scaling.features(net, table)
    inputs, (centre, scale) = (
        scaling.spread(features),
        scaling.spread(scaling.before_link(net, measured)),
    )
    linked = target.xreplace({output: net.link(output)})
    head = compile_expressions((output.name,), (linked, differentiate(linked, output)))
    observed = compile_expressions((output.name,), (target,))(measured)[0]
    weights = np.broadcast_to(weights, measured.shape) / np.max(weights)
    weights = (
        weights / scaling.spread((observed - np.average(observed, weights=weights**2)) * weights)[1]
    )

    def misfit(outputs: Array, rows: Any) -> tuple[Array, Array]:
        value, slope = head(centre + scale * outputs.astype(float))
        weight = weights[rows]
        return (value - observed[rows]) * weight, scale * weight * slope

    stack = stack_of(net)
    regression = Regression(stack, weight_bounds(net), (features - inputs[0]) / inputs[1], misfit)
    with np.errstate(all="ignore"):
        found = train_ensemble(regression, net.members, steps, np.random.default_rng(seed))
        predictions = head(centre + scale * found.held_outputs)[0]
    if not np.isfinite(found.weights).all():
        raise FitError("The network's training overflowed. Check the data for wild values.")
    stacks = tuple(stack.layers(member, inputs, (centre, scale)) for member in found.weights)
    return Trained(replace(net, stacks=stacks), found.decay, found.held_rows, predictions)
