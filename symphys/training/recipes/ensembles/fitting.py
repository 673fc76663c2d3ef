"""Decides whether an ensemble serves a problem, and poses the problem for it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import sympy

from symphys.errors import FitError, ModelError
from symphys.model.model import Model
from symphys.model.net import Net
from symphys.symbolic.atoms import symbol
from symphys.training.networks import scaling
from symphys.training.networks.network import Network
from symphys.training.networks.weight_bounds import stack_of
from symphys.training.optimisers.interface import Solution
from symphys.training.problem.coordinates import Coordinates
from symphys.training.problem.posing import pose, spreads_of
from symphys.training.recipes.ensembles.planning import train_ensemble
from symphys.training.recipes.ensembles.regression import Regression
from symphys.training.recipes.hybrids import fit_hybrid
from symphys.training.recipes.laws.multistart import no_start
from symphys.training.recipes.preparation import (
    head_of,
    regression_step,
    single,
    trainable,
    with_link,
)
from symphys.training.recipes.solved import HeldOut, Options, Solved
from symphys.training.rows.neighbours import pattern
from symphys.training.rows.observations import Observations

_FEW_WEIGHTS = 80
"""Levenberg-Marquardt finds the best of so small a network, and its fits differ little."""
_FEW_INPUTS, _FEW_ROWS = 2, 300
"""With either, one network under the evidence does as well, and shows the physics best."""


def suits_ensemble(model: Model, rows: Observations, options: Options) -> bool:
    """Whether the problem is a regression on one network, large enough to gain by averaging."""
    plain = options.solver is None and options.loss == "squared" and not rows.input_sigmas
    if not plain or not (step := regression_step(model, rows)):
        return False
    net = model.nets[step.network[0]]
    physics = any(not param.fixed for param in model.params.values())
    small = len(net.inputs) <= _FEW_INPUTS or len(rows) <= _FEW_ROWS
    large = stack_of(net).size > _FEW_WEIGHTS and not (physics and small)
    return large or (net.members or 1) > 1


def fit_ensemble(model: Model, rows: Observations, options: Options) -> Solved:
    """Train members from fresh weights, with the physics that one network finds."""
    ((name, net),) = trainable(model).items()
    if options.starts and net.members and options.starts != net.members and not net.stacks:
        raise ModelError(
            f"Each member of the network for {name!r} is one start, so starts={options.starts} "
            f"cannot go with members={net.members}. Give one of them."
        )
    if any(not param.fixed for param in model.params.values()):
        guide = fit_hybrid(single(model), rows, options._replace(starts=1))
        model = model.updated(params=guide.model.params)
    used = np.flatnonzero(rows.precisions[0])
    regression, net, network = _regression(model, name, seen := rows.take(used))
    members, random = options.starts or net.members, np.random.default_rng(options.seed)
    found = train_ensemble(
        regression,
        members,
        options.steps,
        random,
        options.n_jobs,
        lambda errors: pattern(seen, errors[None]),
    )
    if not np.isfinite(found.weights).all():
        raise FitError("The network's training overflowed. Check the data for wild values.")
    model = model.updated(nets={name: replace(net, members=len(found.weights), stacks=())})
    networks = {(name, member): network for member in range(len(found.weights))}
    problem = pose(coordinates := Coordinates(model, rows.points, networks), rows)
    vector = np.concatenate([coordinates.start[: coordinates.physical], *found.weights])
    if model.requires and problem.cost(vector) == np.inf:
        no_start(problem, rows)
    held = used[found.held_rows]
    errors = HeldOut(held, found.held_predictions - rows.measured[:, held])
    return Solved(rows, problem, Solution(vector, np.nan, found.converged), errors)


def _regression(model: Model, name: str, rows: Observations) -> tuple[Regression, Net, Network]:
    """Choose the network's logarithms and scales from the values that the data ask of it."""
    net = replace(model.nets[name], members=None, stacks=())
    head, inputs = head_of(model.updated(nets={name: replace(net, log=())}), rows, name)
    if not np.isfinite(inputs).all():
        model.evaluate(sympy.Add(*map(symbol, net.inputs)), rows.named)
    scaling.check_logs(net, dict(zip(net.inputs, inputs, strict=True)))
    net = net if net.log is not None else scaling.with_logs(net, inputs, model)
    net, wanted = with_link(net, head, rows)
    if not len(wanted):
        raise FitError(
            f"No value of {name} makes {rows.target.text} match the data at any row. "
            "Check the equations and the data's units."
        )
    head, inputs = head_of(model.updated(nets={name: net}), rows)
    outputs = scaling.scale_of(scaling.before_link(net, wanted)[None])
    network = Network.of(net, scaling.resolved_scale(inputs), outputs)
    factors = rows.precisions[0] / spreads_of(rows)[0]
    features = network.inputs.standard(inputs)
    regression = Regression(network, features, head, rows.observed, factors, rows.clusters)
    return regression, replace(net, members=model.nets[name].members), network
