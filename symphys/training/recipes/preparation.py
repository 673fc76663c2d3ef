"""Finds the scales on which each network works, and starting weights that suit them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from symphys.errors import ModelError
from symphys.model.dynamics.system import motion
from symphys.model.model import Model
from symphys.model.net import Net
from symphys.model.program.dense import stack
from symphys.model.program.steps import Dense, dense_in
from symphys.symbolic.atoms import Array
from symphys.training.networks import scaling
from symphys.training.networks.network import Network, NetworkKey, Scale
from symphys.training.networks.stack import Stack
from symphys.training.optimisers.grams import gram_at
from symphys.training.problem.coordinates import Coordinates
from symphys.training.problem.heads import Head, only_network
from symphys.training.problem.posing import pose
from symphys.training.problem.primitives import downstream
from symphys.training.problem.problem import Problem
from symphys.training.recipes.horizons import search
from symphys.training.recipes.laws.multistart import no_start
from symphys.training.recipes.laws.requirements import enter
from symphys.training.recipes.laws.starts import scattered
from symphys.training.recipes.sketch import around, is_rugged, sketch
from symphys.training.recipes.solved import Options
from symphys.training.rows.observations import Observations

_SCALING_ROWS = 2000
_SUNK = 1e-4


def trainable(model: Model) -> dict[str, Net]:
    return {name: net for name, net in model.nets.items() if not net.frozen}


def single(model: Model) -> Model:
    """Return the model with one member in each trainable network."""
    nets = trainable(model).items()
    return model.updated(nets={k: replace(n, members=None, stacks=n.stacks[:1]) for k, n in nets})


def regression_step(model: Model, rows: Observations) -> Dense | None:
    """Return the network, if one target is a function of it and no requirement is."""
    if len(trainable(model)) > 1 or len(rows.targets) > 1 or model.states:
        return None
    margins = [part.margin for rule in model.requires for part in rule.parts]
    program = single(model).draft(rows.target.expression, *margins)
    if not (step := only_network(program, model)):
        return None
    moving = {
        name for own in (step, *downstream(program.steps, step.outputs)) for name in own.outputs
    }
    return None if moving.intersection(program.outputs[1:]) else step


def head_of(model: Model, rows: Observations, name: str | None = None) -> tuple[Head, Array]:
    """Return the way to the target from a quantity or the last layer, and the network's inputs."""
    program = model.draft(rows.target.expression)
    step = only_network(program, model)
    assert step
    head = Head(program, model, rows.points, name or step.outputs[0])
    return head, stack([head.known[feature] for feature in step.inputs], len(rows))


def with_link(net: Net, head: Head, rows: Observations, skew: bool = True) -> tuple[Net, Array]:
    """Return the values that the data ask of a network, and make it positive if they must be."""
    wanted = head.inverse(rows.observed, scaling.inside(net))
    mirrored = head(-wanted, slice(None))[0][np.isfinite(wanted)]
    wanted, needed = wanted[np.isfinite(wanted)], not np.isfinite(mirrored).all()
    if len(wanted) and (needed or skew):
        net = scaling.with_positive_output(net, wanted, needed)
    return net, wanted


def prepare(model: Model, rows: Observations, options: Options) -> tuple[Problem, Array]:
    """Return the scaled problem, and a vector with the best physics for simple networks.

    Each network is first replaced by a constant, or by a plane where a constant would say nothing:
    if its changes matter, or parameters feed it. Peaks and waves are placed by a `sketch`.
    """
    if (step := regression_step(model, rows)) and not (net := model.nets[step.network[0]]).stacks:
        # Whether the wanted values are skewed may depend on parameters that are still unknown.
        settled = all(param.fixed for param in model.params.values()) and options.solver is None
        head = head_of(single(model), rows, step.network[0])[0]
        model = model.updated(nets={step.network[0]: with_link(net, head, rows, settled)[0]})
    asked = trainable(model)
    model = model.updated(nets={k: replace(net, log=net.log or ()) for k, net in asked.items()})
    program = model.draft(*(target.expression for target in rows.targets), *motion(model))
    steps = dense_in(program.steps)
    if unused := [name for name in asked if all(step.network[0] != name for step in steps)]:
        raise ModelError(f"The target does not depend on the network for {unused[0]!r}.")
    for net in asked.values():
        scaling.check_logs(net, rows.columns)
    fed = downstream(program.steps, [k for k, param in model.params.items() if not param.fixed])
    uses = Counter(step.network for step in steps)
    sloped = {step.network for step in steps if step.wrt or uses[step.network] > 1 or step in fed}
    widths = {step.network: len(step.outputs) for step in steps if step.network[0] in asked}

    def stand_ins(model: Model, inputs: Mapping[NetworkKey, Array]) -> tuple[Problem, Array]:
        networks = {
            key: _stand_in(model.nets[key[0]], width, inputs.get(key), key in sloped)
            for key, width in widths.items()
        }
        problem = pose(Coordinates(model, rows.points, networks), rows, options.loss)
        return problem, problem.coordinates.start

    rough, vector = stand_ins(model, {})
    if sloped:
        rough, vector = stand_ins(model, _features(rough, vector))
    # With no physics beside them, the stand-ins are nearly linear and need no search.
    effort = Options(options.seed, None if rough.coordinates.physical or model.states else 1)
    physics = None
    if is_rugged(rough):
        inputs = _features(rough, vector)
        logged = _with_logs(rough, asked, inputs)
        shifted = {k: scaling.features(logged.get(k[0]), v) for k, v in inputs.items()}
        physics = sketch(model.updated(nets=logged), shifted, rows, options)

    def best_for(problem: Problem) -> Array:
        found = None if physics is None else around(problem, physics)
        return search(problem, effort, rows).vector if found is None else found

    vector = best_for(rough)
    inputs = _features(rough, vector)
    if logged := _with_logs(rough, asked, inputs):
        model = rough.coordinates.model.updated(nets=logged)
        shifted = {k: scaling.features(logged.get(k[0]), v) for k, v in inputs.items()}
        other, moved = stand_ins(model, shifted)
        moved = best_for(other) if sloped else vector
        if other.at(moved).cost < math.inf:
            rough, vector, inputs = other, moved, _features(other, moved)
    coordinates, base = _scaled(rough, vector, inputs, rows)
    return pose(coordinates, rows, options.loss), base


def _stand_in(net: Net, width: int, inputs: Array | None, sloped: bool) -> Network:
    """Return a linear network that gives a usable value at zero weights."""
    count = len(net.inputs)
    # Two bounds give the scale already, and a constant pressed against one would saturate.
    limit = 1.0 if net.bounds and np.isfinite(net.bounds).all() else np.inf
    signs = np.array([net.monotone.get(name, 0) for name in net.inputs])
    reach = np.inf if sloped else 0.0
    low = np.repeat([*np.where(signs > 0, 0, -reach), -limit], width)
    high = np.repeat([*np.where(signs < 0, 0, reach), limit], width)
    start = np.repeat([*np.where(signs < 0, -1.0, 1.0) * sloped, 0.0 if net.bounds else 1.0], width)
    scale = Scale.none(count) if inputs is None or not sloped else scaling.scale_of(inputs)
    return Network(
        Stack(count, (), net.activation, width), (low, high), scale, Scale.none(width), start
    )


def _sample(problem: Problem) -> Problem:
    every = 1 + problem.rows // _SCALING_ROWS
    return problem if every == 1 else problem.take(slice(None, None, every))


def _features(problem: Problem, vector: Array) -> dict[NetworkKey, Array]:
    seen = _sample(problem).data.response.features(vector)
    usable = {key: values[:, np.isfinite(values).all(axis=0)] for key, values in seen.items()}
    return {key: values for key, values in usable.items() if values.size}


def _with_logs(
    problem: Problem, asked: Mapping[str, Net], inputs: Mapping[NetworkKey, Array]
) -> dict[str, Net]:
    """Return the networks whose skewed inputs go on a log scale, where the user has not chosen."""
    coordinates, response = problem.coordinates, problem.data.response
    # What a parameter computes may end anywhere, and below zero too.
    moving = {n for s in downstream(response.program.steps, [*coordinates.free]) for n in s.outputs}
    moving.update(coordinates.model.quantities if coordinates.model.states else ())
    chosen = {
        name: scaling.with_logs(
            net, inputs[name, 0], coordinates.model, moving | {*coordinates.free}
        )
        for name, net in asked.items()
        if net.log is None and (name, 0) in inputs
    }
    return {name: net for name, net in chosen.items() if net.log}


def _scaled(
    rough: Problem, vector: Array, inputs: Mapping[NetworkKey, Array], rows: Observations
) -> tuple[Coordinates, Array]:
    coordinates, sample = rough.coordinates, _sample(rough)
    model, networks = coordinates.model, {}
    point = sample.at(vector)
    effects = np.sqrt(gram_at(point, 0 * vector, rough.space).diagonal / len(point.residuals))
    for key, stand_in in coordinates.networks.items():
        net, span = model.nets[key[0]], coordinates.spans[key]
        (plane,), (effect,) = map(stand_in.stack.matrices, (vector[span], effects[span]))
        sloped = stand_in.start is not None and stand_in.start[: -len(plane[-1])].any()
        # One unit of output should move the target by about its own spread.
        effect, centre = effect.max(axis=0) if sloped else effect[-1], plane[-1]
        size = np.where(np.isfinite(1 / effect) & (effect < math.inf), 1 / effect, 1.0)
        size = np.maximum(size, np.abs(plane[:-1]).max(axis=0))
        if net.bounds:
            size = np.minimum(size, 2.0)
        if net.bounds and not np.isfinite(net.bounds).all():
            # A constant that sank to its one bound has no slope left for the weights to follow.
            lifted = centre + np.sign(sum(net.bounds)) * np.log(0.1 / effect)
            centre = np.where(effect > _SUNK, centre, np.where(effect > 0, lifted, 0.0))
        seen = inputs.get(key, np.zeros((len(net.inputs), 1)))
        network = Network.of(net, scaling.scale_of(seen), Scale(centre, size))
        trend = plane[:-1].T @ stand_in.inputs.standard(seen) / size[:, None]
        networks[key] = network._replace(trend=(seen, trend) if sloped else None)
    scaled = Coordinates(model, rows.points, networks)
    base = scaled.start.copy()
    base[: scaled.physical] = vector[: scaled.physical]
    return scaled, base


def rescaled(problem: Problem, vector: Array, rows: Observations) -> tuple[Problem, Array] | None:
    """Return the same model on new scales, if the networks' inputs have moved far from the old."""
    coordinates, networks = problem.coordinates, dict(problem.coordinates.networks)
    for key, seen in _features(problem, vector).items():
        old, new = networks[key].inputs, scaling.scale_of(seen)
        drift = np.abs(np.log(new.size / old.size)) + np.abs(new.centre - old.centre) / old.size / 2
        if drift.max() > 0.4:
            networks[key] = networks[key]._replace(inputs=new, trend=None)
    if all(networks[key] is network for key, network in coordinates.networks.items()):
        return None
    moved = vector.copy()
    for key, span in coordinates.spans.items():
        moved[span] = networks[key].flatten(coordinates.networks[key].layers(vector[span]))
    return problem.on(Coordinates(coordinates.model, rows.points, networks)), moved


def start(problem: Problem, base: Array, number: int, random: np.random.Generator) -> Array:
    """Return a valid start. The first keeps any weights that the networks already have."""
    coordinates = problem.coordinates
    physical = slice(coordinates.physical)
    vector, drawn = base.copy(), base.copy()
    if number % 2:
        # The best physics for a constant network may be a poor guide to the true values.
        vector[physical] = coordinates.start[physical]
    if number > 2:
        vector[physical] = scattered(coordinates, 1.0, random)[physical]
    for (name, member), network in coordinates.networks.items():
        stacks = coordinates.model.nets[name].stacks
        kept = network.flatten(stacks[member]) if stacks and not number else None
        if kept is not None:
            vector[physical] = coordinates.start[physical]
        weights = network.draw(random, sharp=number > 0) if kept is None else kept
        vector[coordinates.spans[name, member]] = drawn[coordinates.spans[name, member]] = weights
    if (inside := enter(problem, vector)) is not None:
        return inside
    for _ in range(40):
        if problem.at(drawn).cost < math.inf:
            return drawn
        for key, span in coordinates.spans.items():
            drawn[span] = coordinates.networks[key].tamed(drawn[span])
    return no_start(problem)
