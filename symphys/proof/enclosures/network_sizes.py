"""How much room and work the enclosure of a network takes."""

import numpy as np

from symphys.model.program.steps import Dense, Layer

HINGE = "hinge"
"""The activation of a layer that proofs add: a ReLU on its last neuron alone."""
_MOST_ENTRIES = 2**20
"""With this many coefficients a box, the kernel's workspace takes 128 MB."""
_MOST_SWITCHES = 320
"""Back-substitution takes work in the cube of this."""


def _parts(step: Dense) -> int:
    return len(step.wrt) + len(set(step.wrt)) // 2 + 1


def _rows(step: Dense) -> int:
    widest = max(max(layer.weights.shape) for layer in step.layers)
    return (len(step.layers) + 2) * _parts(step) * widest


def tracked(step: Dense, terms: int) -> list[int]:
    """Return how many neurons of each hidden layer get unknowns for their errors: all, or none."""
    widths = []
    for layer in step.layers[: -1 if step.layers[-1].activation == "identity" else None]:
        fits = (terms + _parts(step) * layer.bias.size) * _rows(step) <= _MOST_ENTRIES
        widths.append(layer.bias.size * fits)
        terms += _parts(step) * widths[-1]
    return widths


def has_forms(step: Dense, sides: int) -> bool:
    return len(step.wrt) <= 2 and (sides + len(step.inputs)) * _rows(step) <= _MOST_ENTRIES


def fits_singles(step: Dense) -> bool:
    """Whether a step's kernel can work in singles, which needs weights that keep their digits."""
    sizes = np.abs(np.concatenate([layer.weights.ravel() for layer in step.layers]))
    is_normal = (sizes == 0) | (sizes > 1e-30) & (sizes < 1e30)
    return bool(is_normal.all()) and not is_piecewise_linear(step)


def has_kinks(step: Dense) -> bool:
    return any(layer.activation == "relu" for layer in step.layers)


def is_piecewise_linear(step: Dense) -> bool:
    """Whether a step gives the values of a network that has ReLUs and no other activation."""
    kinds = {layer.activation for layer in step.layers}
    return not step.wrt and kinds - {"identity", HINGE} == {"relu"}


def rectified(layer: Layer) -> int:
    """Return how many of a layer's neurons, from the last, are ReLUs."""
    return {"relu": layer.bias.size, HINGE: 1}.get(layer.activation, 0)


def switches(step: Dense) -> int:
    """Return for how many ReLUs that can switch in a box there is room to have unknowns."""
    return min(sum(map(rectified, step.layers)), _MOST_SWITCHES)


def needs_intervals(step: Dense) -> bool:
    """A ReLU and its slope are exactly zero over whole regions, which only intervals can show."""
    return has_kinks(step) and bool(
        step.wrt or step.layers[-1].activation == "relu" or len(step.layers) < 5
    )


def cost(step: Dense, sides: int) -> int:
    """Return roughly the work of one box, in units of a tenth of a nanosecond."""
    weights, parts = sum(layer.weights.size for layer in step.layers), _parts(step)
    neurons = sum(layer.bias.size for layer in step.layers)
    forms = (2 * sides + parts * sum(tracked(step, sides))) * parts * weights // 4
    if is_piecewise_linear(step):
        usual = sides + switches(step) // 4
        forms = usual * weights // 2 + 3 * usual**3 + 200 * neurons
    by_intervals = needs_intervals(step) or not has_forms(step, sides)
    return forms + by_intervals * 2 ** len(step.wrt) * (10 * weights + 2000 * neurons)
