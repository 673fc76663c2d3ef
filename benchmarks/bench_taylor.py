"""All Taylor coefficients of a network: `symphys.taylor` against JAX, in float64.

JAX is timed already compiled, with its points already on the device, and the faster of its two
ways counts. Nested `jacfwd` gives the top derivative tensor alone. `jet` runs along as many
directions as the top degree has monomials, and is not charged for solving them for the mixed
coefficients. The kernel was tuned on the default cases. `--full` runs 40 random shapes instead,
which takes JAX minutes to compile.
"""

import sys
from itertools import pairwise
from math import comb, factorial

import numpy as np
from harness import best_time, geometric_mean, show, timed

from symphys import Model, Net
from symphys.expansion.series.taylor import taylor

CASES = [  # inputs, degree, hidden layers, points, activation
    (2, 2, (20, 20, 20), 200, "tanh"),
    (2, 3, (64, 64), 2000, "tanh"),
    (2, 5, (15, 15, 15), 2000, "tanh"),
    (2, 7, (20, 20, 20), 500, "tanh"),
    (3, 6, (32, 8), 200, "tanh"),
    (4, 2, (64, 64), 2000, "tanh"),
    (4, 4, (20, 20, 20), 1000, "tanh"),
    (5, 3, (15, 15, 15), 2000, "tanh"),
    (5, 5, (20, 20, 20), 200, "tanh"),
    (6, 3, (50,), 1000, "tanh"),
    (8, 2, (20, 20, 20), 2000, "tanh"),
    (8, 4, (32, 32), 200, "tanh"),
    (7, 2, (32, 32), 500, "tanh"),
    (1, 1, (32, 32), 1000, "tanh"),
    (1, 7, (16, 16), 5000, "tanh"),
    (3, 2, (20, 20), 1, "tanh"),
]
PEER_VALUES = 3e7  # JAX is not run where one layer would hold more values than this
HOPELESS = 10  # jacfwd takes far longer than jet once its tensor repeats entries this often


def random_cases(count=40):
    random = np.random.default_rng(19)
    while count:
        inputs, degree, depth = map(int, random.integers(1, (11, 8, 4)))
        width, points = (
            round(value) for value in np.exp(random.uniform(*np.log([[8, 1], [128, 5000]])))
        )
        activation = str(random.choice(["tanh", "sigmoid", "softplus", "silu"]))
        if comb(inputs + degree - 1, degree) * degree * width * points < PEER_VALUES / 10:
            count -= 1
            yield inputs, degree, (width,) * depth, points, activation


def network(inputs, hidden, activation="tanh"):
    random = np.random.default_rng(0)
    shapes = list(pairwise((inputs, *hidden, 1)))
    weights = [random.normal(size=shape) / np.sqrt(shape[0]) for shape in shapes]
    biases = [random.normal(size=shape[1]) / 2 for shape in shapes]
    names = [f"x{k}" for k in range(inputs)]
    return Model({"y": Net.from_weights(names, weights, biases, activation)}), weights, biases


def peers(weights, biases, activation, degree, points, directions):
    """Each of JAX's ways that fits in memory, and how to read derivatives along `directions`."""
    import jax
    from jax.experimental.jet import jet

    # The plainest forms, which spare JAX its own guards against overflow.
    bend = {
        "tanh": jax.numpy.tanh,
        "sigmoid": jax.lax.logistic,
        "softplus": lambda z: jax.numpy.log1p(jax.numpy.exp(z)),
        "silu": lambda z: z * jax.lax.logistic(z),
    }[activation]

    def forward(x):
        for matrix, bias in zip(weights[:-1], biases, strict=False):
            x = bend(x @ matrix + bias)
        return (x @ weights[-1] + biases[-1])[0]

    def along(x, direction):
        return jet(forward, (x,), ([direction, *[0 * direction] * (degree - 1)],))[1]

    def contracted(tensor):
        for _ in range(degree):
            tensor = np.asarray(tensor) @ directions[0]
        return tensor

    nested = forward
    for _ in range(degree):
        nested = jax.jacfwd(nested)
    layer = points * max(len(bias) for bias in biases)
    ways = {}
    tensor = len(weights[0]) ** degree
    if layer * tensor < PEER_VALUES and tensor < HOPELESS * len(directions):
        ways["jacfwd"] = jax.jit(jax.vmap(nested)), contracted
    if layer * len(directions) * degree < PEER_VALUES:
        every = jax.vmap(lambda x: jax.vmap(lambda direction: along(x, direction))(directions))
        ways["jet"] = jax.jit(every), lambda terms: np.asarray(terms[-1])[:, 0]
    return ways


def compare(inputs, degree, hidden, points, activation):
    import jax

    model, weights, biases = network(inputs, hidden, activation)
    random = np.random.default_rng(1)
    x = random.normal(size=(points, inputs))
    directions = random.normal(size=(comb(inputs + degree - 1, degree), inputs))
    at = dict(zip(model.inputs, x.T.copy(), strict=True))
    first = timed(lambda: taylor(model, dict(zip(model.inputs, x[0], strict=True)), degree))[1]
    ours = best_time(lambda: taylor(model, at, degree))
    series = taylor(model, at, degree)
    top = series.exponents.sum(axis=1) == degree
    powers = (directions[0] ** series.exponents[top]).prod(axis=1)
    expected = factorial(degree) * series.coefficients[:, top] @ powers
    times, compiling, device = {}, [], jax.numpy.asarray(x)
    for name, (function, read) in peers(
        weights, biases, activation, degree, points, directions
    ).items():
        compiled, seconds = timed(function.lower(device).compile)
        np.testing.assert_allclose(
            read(compiled(device)), expected, atol=1e-9 * abs(expected).max()
        )
        times[name] = best_time(lambda run=compiled: jax.block_until_ready(run(device)))
        compiling.append(seconds)
    shown = [1e3 * times[name] if name in times else "-" for name in ("jacfwd", "jet")]
    ratio = min(times.values()) / ours if times else "-"
    shape = (inputs, degree, f"{'-'.join(map(str, hidden))} {activation}", points)
    return [*shape, 1e3 * ours, *shown, ratio, 1e3 * first, 1e3 * min(compiling, default=np.nan)]


def main():
    import jax

    jax.config.update("jax_enable_x64", True)
    taylor(network(1, (3, 3))[0], {"x0": 0.0}, 2)  # loads the kernels, once for every shape
    rows = [compare(*case) for case in (random_cases() if "--full" in sys.argv else CASES)]
    header = ["inputs", "degree", "hidden", "points", "ours ms", "jacfwd ms", "jet ms", "speed-up"]
    show("Taylor coefficients", [*header, "new shape ms", "JAX compile ms"], rows)
    ratios = [row[7] for row in rows if row[7] != "-"]
    print(f"Speed-up: geometric mean {geometric_mean(ratios):.1f}, least {min(ratios):.1f}.")
    print(f"One point on a new shape: at most {max(row[8] for row in rows):.1f} ms.")


if __name__ == "__main__":
    main()
