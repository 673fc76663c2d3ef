"""How the residuals of a fit would change if one quantity were another function of its inputs.

A formula is judged by the data, through this map, and never by its likeness to the network. It is
measured with a probe: a wide layer that is added to the quantity, with its output weights at zero.
The slopes by those weights pass through whatever the model does: derivatives, roots or time.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from symphys.design.formulas.kernel import Misfit
from symphys.design.formulas.search import Evidence
from symphys.errors import FitError
from symphys.model.model import Model
from symphys.model.net import Net
from symphys.model.program.steps import Layer
from symphys.model.values import Box, spans_decades
from symphys.symbolic.atoms import Array
from symphys.symbolic.printing import quote
from symphys.training.networks.network import Network, Scale
from symphys.training.networks.stack import Stack
from symphys.training.optimisers.interface import Grouped
from symphys.training.problem.coordinates import Coordinates
from symphys.training.problem.posing import respond
from symphys.training.rows.observations import Observations

_MOST_ROWS, _MOST_MIXED_POINTS = 400, 160
_UNITS = 48
_GUARDS = 24
_TRUST = 0.5
"""The share by which a physical parameter may move before the linear map is doubted."""


class Learned(NamedTuple):
    """A model, and the quantity in it that is a function of some ``inputs``."""

    model: Model
    name: str
    inputs: tuple[str, ...]

    def alone(self) -> Model:
        """Return the quantity as a model of just those inputs."""
        key, node = next((k, v) for k, v in self.model.nodes.items() if self.name in k)
        if isinstance(node, Net):
            return Model({key: node}).part(self.name)
        used = {own.name for own in self.model.expression(str(node)).free_symbols}
        params = {k: p for k, p in self.model.params.items() if k in used - set(self.inputs)}
        return Model({self.name: node}, params)

    def __call__(self, points: Array) -> Array:
        alone = self.alone()
        found = alone.program().evaluate(dict(zip(self.inputs, points, strict=True)))[0]
        return np.resize(found, points.shape[1])


class Linearised(NamedTuple):
    """Observed less predicted targets, one after the other, and their slopes.

    Attributes
    ----------
    slopes
        By the quantity's ``values`` at the ``points``: a vector, if each residual has a point of
        its own, or else a matrix with a row for each residual.
    physical
        By each free parameter, times the change in it that can be trusted.
    """

    points: Array
    values: Array
    residuals: Array
    slopes: Array
    physical: Array
    box: Box

    @property
    def sees_level(self) -> bool:
        """Whether adding a constant to the quantity would change any residual."""
        if self.slopes.ndim == 1:
            return True
        return bool(np.abs(self.slopes.sum(axis=1)).sum() > 1e-4 * np.abs(self.slopes).sum())

    def misfit(self, weights: Array) -> tuple[Misfit, Evidence]:
        """Return the search's problem, with each residual multiplied by its weight."""
        rows, random = np.flatnonzero(weights), np.random.default_rng(0)
        mixed, guards = self.slopes.ndim > 1, _guards(self.box, random)
        if not mixed and len(rows) > _MOST_ROWS:
            rows = np.sort(random.choice(rows, _MOST_ROWS, replace=False))
        weights, slopes = weights[rows], (self.slopes[rows].T * weights[rows]).T
        points = self.points if mixed else self.points[:, rows]
        own = slopes @ self.values if mixed else slopes * self.values[rows]
        residuals, physical = weights * self.residuals[rows], weights * self.physical[:, rows]
        absorbed = _absorbed(physical, own, residuals)
        observed, rest = own + residuals, 1e-22 * float(own @ own) + 1e-300
        observed -= (absorbed @ observed) @ absorbed
        mixing = np.zeros((0, 1))
        if mixed:
            # The residuals move in far fewer directions than there are rows.
            slopes = slopes - absorbed.T @ (absorbed @ slopes)
            left, sizes, right = np.linalg.svd(slopes, full_matrices=False)
            kept = sizes > 1e-9 * sizes[0]
            mixing = np.pad(sizes[kept, None] * right[kept], ((0, 0), (0, guards.shape[1])))
            seen = observed @ left[:, kept]
            rest += float(((observed - left[:, kept] @ seen) ** 2).sum())
            observed, slopes, absorbed = seen, np.zeros(0), np.zeros((0, len(seen)))
        points = np.hstack([points, guards])
        arrays = points, np.log(points), slopes, mixing, absorbed, observed
        # Long tables make every flaw of the model significant, so their rows count for less.
        count = min(len(rows), 10 * len(rows) ** 0.5)
        return Misfit(*(np.array(own, order="C") for own in arrays)), Evidence(count, rest)


def _guards(box: Box, random: np.random.Generator) -> Array:
    """Return points of the box, corners among them, at which a formula must have a value."""
    low, high = np.array(list(box.values())).T[:, :, None]
    shares = random.random((len(box), _GUARDS))
    corners = np.arange(min(2 ** len(box), _GUARDS - 8))
    shares[:, corners] = corners >> np.arange(len(box))[:, None] & 1
    return np.where(shares == 1, high, low + (high - low) * shares)


def _absorbed(physical: Array, own: Array, residuals: Array) -> Array:
    """Return the directions of the residuals that the physical parameters can take up."""
    # A parameter that only scales the quantity would pass the network itself off as physics.
    overlap = (physical @ own) ** 2 / ((physical**2).sum(axis=1) * (own @ own) + 1e-300)
    if not len(physical := physical[overlap < 1 - 1e-6]):
        return physical
    _, sizes, directions = np.linalg.svd(physical, full_matrices=False)
    noise = np.sqrt(np.mean(residuals**2)) + 1e-300
    return directions * np.sqrt(1 - noise / np.hypot(noise, sizes))[:, None]


def linearise(learned: Learned, rows: Observations) -> Linearised:
    """Measure the map about a model as it stands."""
    inputs, random = learned.inputs, np.random.default_rng(0)
    seen = _probe(learned, rows, np.zeros((len(inputs) + 1, 1)), ())[0]
    if not (usable := np.isfinite(seen).all(axis=0)).any():
        raise FitError(f"The inputs of {learned.name} have no value at any row.")
    known = learned.model.domain
    box = {
        name: (min([own.min(), *known.get(name, ())]), max([own.max(), *known.get(name, ())]))
        for name, own in zip(inputs, seen[:, usable], strict=True)
    }
    logs = [name for name in inputs if spans_decades(box[name][0], 5 * box[name][1])]
    is_log = np.isin(inputs, logs)[:, None]
    features = np.where(is_log, np.log(seen), seen)[:, usable]
    layer = _random_layer(features, random)
    _, residuals, physical, by_weight = _probe(learned, rows, layer, logs)

    def units(at: Array) -> Array:
        return np.vstack([np.tanh(layer[:-1].T @ at + layer[-1:].T), np.ones(at.shape[1])])

    points, slopes = np.tile(seen, len(rows.targets)), by_weight[-1]
    direct = units(np.tile(features, len(rows.targets)))
    scale = np.abs(by_weight).max()
    if direct.shape != by_weight.shape or np.abs(direct * slopes - by_weight).max() > 1e-7 * scale:
        features = _spread_over(features, random)
        points = np.where(is_log, np.exp(features), features)
        points = points.clip(*np.array(list(box.values())).T[:, :, None])
        slopes = by_weight.T @ np.linalg.pinv(units(features).T, rcond=1e-6)
    box = {name: (float(low), float(high)) for name, (low, high) in box.items()}
    return Linearised(points, learned(points), residuals, slopes, physical, box)


def _random_layer(features: Array, random: np.random.Generator) -> Array:
    """Return weights, with the biases last, for units that bend among the points."""
    count = _UNITS * min(len(features), 3)
    widths = np.ptp(features, axis=1, keepdims=True)
    weights = random.standard_normal((len(features), count)) / np.where(widths > 0, widths, np.inf)
    weights *= np.geomspace(1, 16 / len(features), count)
    centres = features[:, random.integers(features.shape[1], size=count)]
    return np.vstack([weights, -(weights * centres).sum(axis=0)])


def _spread_over(features: Array, random: np.random.Generator) -> Array:
    """Return points at and near the given ones, so that values there settle slopes as well."""
    low, high = features.min(axis=1, keepdims=True), features.max(axis=1, keepdims=True)
    if len(features) == 1:
        shares = (1 - np.cos(np.linspace(0, np.pi, _UNITS))) / 2
        return np.r_[low[0] + (high - low)[0] * shares, np.quantile(features, shares)][None]
    count = _MOST_MIXED_POINTS * min(len(features) - 1, 2)
    chosen = features[:, np.resize(random.permutation(features.shape[1]), count)]
    return (chosen + 0.04 * (high - low) * random.standard_normal(chosen.shape)).clip(low, high)


def _probe(
    learned: Learned, rows: Observations, layer: Array, logs: Sequence[str]
) -> tuple[Array, Array, Array, Array]:
    """Return the probe's inputs, the residuals, and slopes by parameters and by output weights."""
    model, name, inputs = learned
    base, probe, count = f"{name} so far", f"{name} probe", layer.shape[1]
    last = Layer(np.zeros((count, 1)), np.zeros(1), "identity")
    net = Net(inputs, (count,), log=logs, stacks=((Layer(layer[:-1], layer[-1], "tanh"), last),))
    both = Model({base: learned.alone(), probe: net, name: f"{quote(base)} + {quote(probe)}"})
    probed, key = (
        model.updated(nets=model.freeze().nets).replaced({name: both}),
        (f"{name}.{probe}", 0),
    )
    start = np.r_[layer.ravel(), np.zeros(count + 1)]
    ends = np.full(len(start), -np.inf), np.full(len(start), np.inf)
    network = Network(
        Stack(len(inputs), (count,), "tanh"), ends, Scale.none(len(inputs)), Scale.none(1), start
    )
    coordinates = Coordinates(probed, rows.points, {key: network})
    response = respond(coordinates, [own.expression for own in rows.targets], rows.points)
    vector = coordinates.start
    evaluation, blocks = response.at(vector), []
    for seeds in np.eye(len(rows.targets)):
        block = response.jacobian(evaluation, vector, seeds[:, None] + np.zeros(len(rows)))
        blocks.append(block.dense() if isinstance(block, Grouped) else block)
    slopes, free = np.hstack(blocks), slice(coordinates.physical)
    reach = _TRUST * coordinates.space.units[free]
    residuals = np.nan_to_num(rows.measured - evaluation.values).ravel()
    seen = response.features(vector).get(key, np.zeros((len(inputs), 0)))
    return seen, residuals, slopes[free] * reach[:, None], slopes[-count - 1 :]
