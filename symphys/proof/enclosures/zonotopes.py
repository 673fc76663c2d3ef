"""Lays out a network and a batch of affine forms for the compiled kernels."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from symphys.kernels.activations import KINDS
from symphys.kernels.lanes import WIDTH
from symphys.kernels.memory import aligned
from symphys.model.program.steps import Dense, Layer
from symphys.proof.enclosures.affine import Enclosure, Form, centred, rounding, shares
from symphys.proof.enclosures.intervals import Interval
from symphys.proof.enclosures.network_sizes import (
    fits_singles,
    is_piecewise_linear,
    rectified,
    switches,
    tracked,
)
from symphys.proof.zonotopes.kernel import kernel_in
from symphys.proof.zonotopes.rectifiers import rectifier_kernel
from symphys.proof.zonotopes.relaxations import EDGE, STRAY
from symphys.proof.zonotopes.rows import BLOCK, NOTES
from symphys.proof.zonotopes.substitution import PLACE, TERMS
from symphys.symbolic.atoms import Array

_NEGLIGIBLE = 1e-6
_ROUNDS, _LEANING_ROUNDS = 3, 10
"""How often back-substitution is tried: for any bound, and for one that decides a rule."""


def load_kernel(step: Dense, singles: bool) -> None:
    """Compile the kernel that encloses a step, or read it from disk."""
    _ = rectifier_kernel() if is_piecewise_linear(step) else kernel_in(singles)


def network_forms(
    step: Dense, inputs: Sequence[Form], wanted: Array, singles: bool
) -> list[Enclosure]:
    """Enclose each output of a step that has at most two derivatives, wherever it is defined.

    ``singles`` lets the kernel trade a larger allowance for rounding against speed.
    """
    sides, count = inputs[0].slopes.shape
    # An input's own error gets an unknown too, so that it can cancel between neurons.
    loose = [k for k, form in enumerate(inputs) if (form.error > _NEGLIGIBLE * form.radius).any()]
    given = 1 + sides + len(loose)
    packed = np.zeros((len(inputs), given + 1, count))
    for position, form in enumerate(inputs):
        place = 1 + sides + loose.index(position) if position in loose else given
        packed[position, 0] = form.centre
        packed[position, 1 : 1 + sides] = form.slopes
        packed[position, place] = form.error

    bound = _by_substitution if is_piecewise_linear(step) else partial(_by_zonotopes, singles)
    through = [shares(inputs[position].blame) for position in loose]
    results = []
    for output, causes, ends in zip(*bound(step, packed, wanted), strict=True):
        cause = shares(causes[:sides] + sum(map(np.multiply, causes[sides:], through)))
        passed = np.abs(output[1 + sides : given])
        error = (output[given] + passed.sum(axis=0)) * (1 + rounding(len(loose)))
        blame = cause * output[given] + sum(map(np.multiply, passed, through))
        results.append(Enclosure(ends, Form(output[0], output[1 : 1 + sides], error, blame)))
    return results


def _padded(step: Dense, block: int) -> tuple[list[Layer], np.ndarray, Array, Array]:
    """Return layers that end without an activation, their widths, and their weights and biases."""
    layers = list(step.layers)
    if layers[-1].activation != "identity":
        width = layers[-1].bias.size
        layers.append(Layer(np.eye(width), np.zeros(width), "identity"))
    widths = np.array([len(step.inputs), *(layer.bias.size for layer in layers)], np.int64)
    stride = math.ceil(widths.max() / block) * block
    weights, biases = aligned(len(layers), stride, stride), np.zeros((len(layers), stride))
    for position, (matrix, bias, _) in enumerate(layers):
        weights[position, : len(matrix), : bias.size] = matrix
        biases[position, : bias.size] = bias
    return layers, widths, weights, biases


def _by_substitution(
    step: Dense, inputs: Array, wanted: Array
) -> tuple[Array, Array, list[Interval]]:
    layers, widths, weights, biases = _padded(step, WIDTH)
    given, count, stride = inputs.shape[1] - 1, inputs.shape[2], biases.shape[1]
    room, needs = given + switches(step), np.ravel([wanted, -wanted], "F")
    aims = np.argsort(-needs, kind="stable")
    rounds = np.append(_ROUNDS, np.where(needs[aims] > 0, _LEANING_ROUNDS, _ROUNDS))
    lines, causes = np.empty((2, len(aims), given, count))
    rectifier_kernel()(
        *(weights, biases, widths, np.array(list(map(rectified, layers)), np.int64)),
        *(rounding(room + stride), aims, rounds, inputs, lines, causes),
        *(aligned(2, room + 2, stride), aligned(PLACE + 1, room + 1, WIDTH)),
        *(np.empty((room, room)), np.empty((room, TERMS + 1)), np.empty(2 * stride)),
        *(np.empty(stride, np.int64), np.empty(2 * stride, np.int64)),
    )
    # The form runs along the line that matters more, and is wide enough to hold the other.
    below, above, share = lines[::2], -lines[1::2], (1 + wanted[:, None, None]) / 2
    slopes = share * below[:, 1:] + (1 - share) * above[:, 1:]
    centre, error = centred(_between(below, above, slopes))
    outputs = np.concatenate([centre[:, None], slopes, error[:, None]], axis=1)
    causes = share * causes[::2, 1:] + (1 - share) * causes[1::2, 1:]
    ends = _between(below, above, 0.0)
    return outputs, causes, [ends[unit] for unit in range(len(wanted))]


def _between(below: Array, above: Array, slopes: Array | float) -> Interval:
    """Enclose what is left of a quantity between two lines, once some slopes are taken away."""
    ends = []
    for line, side in ((below, -1), (above, 1)):
        reach = np.abs(line[:, 1:] - slopes).sum(axis=1)
        reach += rounding(line.shape[1]) * (reach + np.abs(line[:, 0]))
        ends.append(line[:, 0] + side * reach)
    return Interval(*ends)


def _by_zonotopes(
    singles: bool, step: Dense, packed: Array, wanted: Array
) -> tuple[Array, list[Array], list[Interval]]:
    layers, widths, weights, biases = _padded(step, BLOCK)
    kinds = np.array([KINDS.index(layer.activation) for layer in layers], np.int64)
    stride, count = biases.shape[1], packed.shape[2]
    number = np.float32 if (singles := singles and fits_singles(step)) else np.float64
    inputs = aligned(*packed.shape[:2], math.ceil(count / WIDTH) * WIDTH, number=number)
    inputs[:, :, :count] = packed
    inputs = inputs.reshape(*packed.shape[:2], -1, WIDTH)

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
    error = rounding(terms + stride) * float(np.finfo(number).eps / np.finfo(float).eps)

    def workspace(*shape: int) -> Array:
        return aligned(*shape, WIDTH, number=number)

    outputs, causes = workspace(widths[-1], given + 1, groups), workspace(given - 1, groups)
    kernel_in(singles)(
        weights.astype(number).reshape(len(layers), stride, -1, BLOCK),
        *(biases.astype(number), widths, kinds, counts, used, seeds, error, leans),
        *(inputs, outputs, causes),
        # An odd number of terms keeps the rows out of each other's way in the cache.
        *(workspace(rows, terms | 1), workspace(rows, NOTES), workspace(terms)),
        workspace(EDGE + 1, STRAY + 1),
    )
    return (
        outputs.reshape(len(outputs), given + 1, -1)[:, :, :count].astype(float),
        [causes.reshape(given - 1, -1)[:, :count].astype(float)] * len(outputs),
        [Interval(-np.inf, np.inf)] * len(outputs),
    )
