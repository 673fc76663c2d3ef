"""Lays out a network and a batch of affine forms for the compiled kernel."""

import math
from collections.abc import Sequence

import numpy as np

from symphys.kernels.activations import KINDS
from symphys.kernels.lanes import WIDTH
from symphys.model.program.steps import Dense, Layer
from symphys.proof.enclosures.affine import Form, rounding, shares
from symphys.proof.enclosures.network_sizes import tracked
from symphys.proof.zonotopes.kernel import bound_network
from symphys.proof.zonotopes.relaxations import EDGE, STRAY
from symphys.proof.zonotopes.rows import BLOCK, NOTES
from symphys.symbolic.atoms import Array

_NEGLIGIBLE = 1e-6


def _workspace(*shape: int) -> Array:
    """Return zeros with one more axis for lanes, starting on a cache line."""
    count = math.prod(shape) * WIDTH
    memory = np.zeros(count + 8)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start + count].reshape(*shape, WIDTH)


def network_forms(step: Dense, inputs: Sequence[Form], wanted: Array) -> list[Form]:
    """Return an affine form of each output of a step that has at most two derivatives."""
    sides, count = inputs[0].slopes.shape
    # An input's own error gets an unknown too, so that it can cancel between neurons.
    loose = [k for k, form in enumerate(inputs) if (form.error > _NEGLIGIBLE * form.radius).any()]
    given, groups = 1 + sides + len(loose), math.ceil(count / WIDTH)
    packed = np.zeros((len(inputs), given + 1, groups * WIDTH))
    for position, form in enumerate(inputs):
        place = 1 + sides + loose.index(position) if position in loose else given
        packed[position, 0, :count] = form.centre
        packed[position, 1 : 1 + sides, :count] = form.slopes
        packed[position, place, :count] = form.error

    outputs, causes = _bound(step, packed.reshape(len(inputs), given + 1, groups, WIDTH), wanted)
    outputs = outputs.reshape(len(outputs), given + 1, -1)[:, :, :count]
    causes = causes.reshape(given - 1, -1)[:, :count]
    through = [shares(inputs[position].blame) for position in loose]
    cause = shares(causes[:sides] + sum(map(np.multiply, causes[sides:], through)))
    forms = []
    for output in outputs:
        passed = np.abs(output[1 + sides : given])
        error = (output[given] + passed.sum(axis=0)) * (1 + rounding(len(loose)))
        blame = cause * output[given] + sum(map(np.multiply, passed, through))
        forms.append(Form(output[0], output[1 : 1 + sides], error, blame))
    return forms


def _bound(step: Dense, inputs: Array, wanted: Array) -> tuple[Array, Array]:
    layers = list(step.layers)
    if layers[-1].activation != "identity":
        width = layers[-1].bias.size
        layers.append(Layer(np.eye(width), np.zeros(width), "identity"))
    widths = np.array([len(inputs), *(layer.bias.size for layer in layers)], np.int64)
    stride = math.ceil(widths.max() / BLOCK) * BLOCK
    weights, biases = np.zeros((len(layers), stride, stride)), np.zeros((len(layers), stride))
    for position, (matrix, bias, _) in enumerate(layers):
        weights[position, : len(matrix), : bias.size] = matrix
        biases[position, : bias.size] = bias
    kinds = np.array([KINDS.index(layer.activation) for layer in layers], np.int64)

    leans = np.zeros(biases.shape)
    if len(layers) > 1:
        leans[-2, : widths[-2]] = np.sign(layers[-1].weights @ wanted)

    seeds = np.array([-1, *dict.fromkeys(step.wrt), *[-1] * (len(step.wrt) == 2)], np.int64)
    parts, given, groups = len(seeds), inputs.shape[1] - 1, inputs.shape[2]
    kept = tracked(step, given)
    counts = given + parts * np.cumsum([0, *kept], dtype=np.int64)
    terms = int(counts[-1])
    # An error made in one part never reaches an earlier part.
    owners = np.concatenate([np.zeros(given), *(np.repeat(range(parts), width) for width in kept)])
    used = np.full((parts, terms + 3), terms, np.int64)
    for part in range(parts):
        reached = np.flatnonzero(owners <= part)
        used[part, : len(reached)] = reached

    rows = (len(layers) + 1) * parts * stride + 1
    outputs, causes = _workspace(widths[-1], given + 1, groups), _workspace(given - 1, groups)
    bound_network(
        weights.reshape(len(layers), stride, -1, BLOCK),
        *(biases, widths, kinds, counts, used, seeds, rounding(terms + stride), leans),
        *(inputs, outputs, causes),
        # An odd number of terms keeps the rows out of each other's way in the cache.
        *(_workspace(rows, terms | 1), _workspace(rows, NOTES), _workspace(terms)),
        _workspace(EDGE + 1, STRAY + 1),
    )
    return outputs, causes
