"""Training the first paper's 128-32-8 ReLU network, beside Keras, scikit-learn and PyTorch.

Everyone gets the same standardised rows. Times are CPU seconds on one thread, after a warm-up.
Keras and PyTorch work in single precision, as they do by default; the others in double.
"""

import math
import os
import sys
import time
import warnings
from itertools import pairwise

os.environ.setdefault("KERAS_BACKEND", "jax")

import keras
import numpy as np
import torch
from harness import show
from sklearn.neural_network import MLPRegressor
from threadpoolctl import threadpool_limits

import symphys
from symphys.rheology.quemada_models import paper_suspension

HIDDEN = (128, 32, 8)
TABLES = ((1, 100), (1, 675), (2, 2700))
"""The paper's case, and the number of rows."""
PATIENCE = 8
"""A peer is stopped once it has had this many times our own time."""


def tables(case, rows, seed):
    """Standardised inputs and log viscosity: to train on, and 10,000 rows to test on."""
    truth, random = paper_suspension(case), np.random.default_rng(seed)
    data = {name: random.uniform(*truth.domain[name], rows + 10_000) for name in truth.inputs}
    data["rate"] = random.uniform(-5, 3, rows + 10_000)
    y = np.log10(truth.predict(data | {"rate": 10 ** data["rate"]}))
    x = np.column_stack(list(data.values()))
    x, y = (x - x[:rows].mean(0)) / x[:rows].std(0), (y - y[:rows].mean()) / y[:rows].std()
    return (x[:rows], y[:rows]), (x[rows:], y[rows:])


def cpu(call):
    start = time.process_time()
    return call(), time.process_time() - start


def named(x):
    return {f"x{k}": column for k, column in enumerate(x.T)}


def ours(x, y, solver, seed=0):
    net = symphys.Net(list(named(x)), HIDDEN, "relu", log=False, members=1)
    return symphys.fit(symphys.Model({"y": net}), named(x) | {"y": y}, solver=solver, seed=seed)


def keras_epoch(x, y, epochs, **options):
    layers = [keras.layers.Dense(width, "relu") for width in HIDDEN]
    model = keras.Sequential([keras.Input(x.shape[1:]), *layers, keras.layers.Dense(1)])
    model.compile(keras.optimizers.Adam(1e-3), "mse", **options)

    def train(count):
        model.fit(x, y, batch_size=32, epochs=count, validation_split=0.2, verbose=0)

    train(2)
    return cpu(lambda: train(epochs))[1] / epochs


def epoch_row(case, rows):
    (x, y), _ = tables(case, rows, 0)
    ours(x, y, symphys.Adam(epochs=2))
    own = cpu(lambda: ours(x, y, symphys.Adam(epochs=300)))[1] / 300
    plain, fused = keras_epoch(x, y, 30), keras_epoch(x, y, 30, steps_per_execution=32)
    return rows, 1e3 * own, 1e3 * plain, plain / own, 1e3 * fused, fused / own


def sklearn_time(training, test, goal, limit, seed):
    """Its L-BFGS cannot be watched, so it is run afresh for ever more iterations."""
    iterations, spent, before = 100, 0.0, 0.0
    while spent < limit:
        network = MLPRegressor(hidden_layer_sizes=HIDDEN, solver="lbfgs", tol=0, random_state=seed)
        network.max_iter, network.max_fun, before = iterations, 10**9, spent
        _, spent = cpu(lambda network=network: network.fit(*training))
        if np.mean((network.predict(test[0]) - test[1]) ** 2) <= goal:
            # It got there somewhere between the last two runs.
            return math.sqrt(spent * (before or spent))
        if network.n_iter_ < iterations:
            break
        iterations *= 2
    return math.inf


def torch_time(training, test, goal, limit, seed):
    torch.manual_seed(seed)
    (x, y), (new_x, new_y) = ([torch.tensor(a).float() for a in pair] for pair in (training, test))
    layers = [torch.nn.Linear(*pair) for pair in pairwise((x.shape[1], *HIDDEN, 1))]
    network = torch.nn.Sequential(*[m for layer in layers for m in (layer, torch.nn.ReLU())][:-1])
    options = {"tolerance_grad": 0, "tolerance_change": 0, "line_search_fn": "strong_wolfe"}
    optimiser = torch.optim.LBFGS(network.parameters(), max_iter=50, history_size=10, **options)

    def loss():
        optimiser.zero_grad()
        value = ((network(x)[:, 0] - y) ** 2).sum()
        value.backward()
        return value

    spent = 0.0
    while spent < limit:
        spent += cpu(lambda: optimiser.step(loss))[1]
        with torch.no_grad():
            if ((network(new_x)[:, 0] - new_y) ** 2).mean() <= goal:
                return spent
    return math.inf


def full_batch_row(case, rows, seed):
    training, test = tables(case, rows, seed)
    result, own = cpu(lambda: ours(*training, "lbfgs", seed))
    goal = float(np.mean((result.predict(named(test[0])) - test[1]) ** 2))
    peers = [
        peer(training, test, goal, PATIENCE * own, seed) for peer in (sklearn_time, torch_time)
    ]
    return rows, seed, goal, own, *(value for spent in peers for value in (spent, spent / own))


def main():
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    show(
        f"Milliseconds an epoch: Adam, batches of 32, 20% validation (Keras on "
        f"{keras.backend.backend()}; tuned is steps_per_execution=32)",
        ("rows", "symphys", "Keras", "ratio", "Keras tuned", "ratio"),
        [epoch_row(*table) for table in TABLES],
    )
    seeds = range(3 if "--full" in sys.argv else 1)
    with threadpool_limits(1):
        full_batch_row(1, 30, 0)
        rows = [full_batch_row(*table, seed) for table in TABLES for seed in seeds]
    show(
        'Seconds for all of fit(solver="lbfgs"), and for a peer\'s L-BFGS to first reach its test '
        f"error (inf: it stalled, or took over {PATIENCE} times as long)",
        ("rows", "seed", "test MSE", "symphys", "scikit-learn", "ratio", "PyTorch", "ratio"),
        rows,
    )


if __name__ == "__main__":
    main()
