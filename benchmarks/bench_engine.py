"""Training the first paper's 128-32-8 ReLU network, beside Keras, scikit-learn and PyTorch.

Everyone gets the same standardised rows. Times are CPU time, after a warm-up.
Keras and PyTorch work in single precision, as they do by default; the others in double.
Pass --full for five seeds in place of two.
"""

import math
import os
import sys
import time
import warnings

os.environ.setdefault("KERAS_BACKEND", "jax")

from types import SimpleNamespace

import keras
import numpy as np
import torch
from harness import geometric_mean, show
from sklearn.neural_network import MLPRegressor
from threadpoolctl import threadpool_limits

import symphys
from symphys.rheology.suspensions.models import paper_suspension
from symphys.training.optimisers.lbfgs import lbfgs
from symphys.training.recipes import preparation
from symphys.training.recipes.solved import Options
from symphys.training.rows.observations import observe

HIDDEN = (128, 32, 8)
TABLES = ((1, 100), (1, 675), (2, 2700))
"""The paper's case, and the number of rows."""
ITERATIONS = 1500
TEST_ROWS = 2000


def tables(case, rows, seed):
    """Standardised inputs and log viscosity: to train on, and to test on."""
    truth, random = paper_suspension(case), np.random.default_rng(seed)
    data = {name: random.uniform(*truth.domain[name], rows + TEST_ROWS) for name in truth.inputs}
    data["rate"] = random.uniform(-5, 3, rows + TEST_ROWS)
    y = np.log10(truth.predict(data | {"rate": 10 ** data["rate"]}))
    x = np.column_stack(list(data.values()))
    x, y = (x - x[:rows].mean(0)) / x[:rows].std(0), (y - y[:rows].mean()) / y[:rows].std()
    return (x[:rows], y[:rows]), (x[rows:], y[rows:])


def cpu(call):
    start = time.process_time()
    return call(), time.process_time() - start


def named(x):
    return {f"x{k}": column for k, column in enumerate(x.T)}


def network(x):
    return symphys.Model({"y": symphys.Net(list(named(x)), HIDDEN, "relu", log=False, members=1)})


def ours(x, y, solver, seed=0):
    return symphys.fit(network(x), named(x) | {"y": y}, solver=solver, seed=seed)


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
    _, fixed, longer = (
        cpu(lambda count=count: ours(x, y, symphys.Adam(epochs=count)))[1] for count in (1, 1, 501)
    )
    own = (longer - fixed) / 500
    plain, fused = keras_epoch(x, y, 30), keras_epoch(x, y, 30, steps_per_execution=32)
    return rows, 1e3 * own, 1e3 * plain, plain / own, 1e3 * fused, fused / own, 1e3 * fixed


class Watch:
    """Notes the time and the test error at every tenth evaluation, with the clock stopped."""

    def __init__(self, test):
        self.test, self.calls, self.marks, self.start = test, 0, [], time.process_time()

    def __call__(self, layers):
        self.calls += 1
        if self.calls % 10 == 0:
            now, values = time.process_time(), self.test[0]
            for weights, bias in layers():
                sums = values @ weights + bias
                values = np.maximum(sums, 0)
            self.marks.append((now - self.start, np.mean((sums[:, 0] - self.test[1]) ** 2)))
            self.start += time.process_time() - now

    def least(self):
        return min(error for _, error in self.marks)

    def time_to(self, goal):
        return next((spent for spent, error in self.marks if error <= goal), math.inf)


def race_ours(training, test, seed):
    """Return the watch, and the starting layers, which the peers get too."""
    model, (x, y) = network(training[0]), training
    problem, base = preparation.prepare(
        model, observe(model, named(x) | {"y": y}, None, None), Options(seed)
    )
    start = preparation.start(problem, base, 0, np.random.default_rng(seed))
    (scaled,) = problem.coordinates.networks.values()
    watch, loss = Watch(test), problem.gradient

    def watched(vector):
        watch(lambda: [layer[:2] for layer in scaled.layers(vector)])
        return loss(vector)

    lbfgs(
        SimpleNamespace(space=problem.space, prior=problem.prior, gradient=watched),
        start,
        ITERATIONS,
    )
    return watch, [layer[:2] for layer in scaled.layers(start)]


def race_sklearn(training, test, start):
    class Watched(MLPRegressor):
        def _loss_grad_lbfgs(self, *arguments, **options):
            watch(lambda: zip(self.coefs_, self.intercepts_, strict=True))
            return super()._loss_grad_lbfgs(*arguments, **options)

    watch = Watch(test)
    peer = Watched(hidden_layer_sizes=HIDDEN, solver="lbfgs", alpha=0, tol=0, max_iter=1)
    peer.fit(*training).set_params(warm_start=True, max_iter=ITERATIONS)
    peer.coefs_, peer.intercepts_ = ([a.copy() for a in part] for part in zip(*start, strict=True))
    watch = Watch(test)
    peer.fit(*training)
    return watch


def race_torch(training, test, start):
    x, y = (torch.tensor(array).float() for array in training)
    layers = [[torch.tensor(a).float().requires_grad_() for a in layer] for layer in start]
    # Ten pairs are quicker here than its default of a hundred.
    optimiser = torch.optim.LBFGS(
        [array for layer in layers for array in layer],
        max_iter=ITERATIONS,
        history_size=10,
        tolerance_grad=0,
        tolerance_change=0,
        line_search_fn="strong_wolfe",
    )

    def loss():
        watch(lambda: [[array.detach().numpy() for array in layer] for layer in layers])
        optimiser.zero_grad()
        values = x
        for weights, bias in layers:
            sums = torch.addmm(bias, values, weights)
            values = sums.relu()
        value = ((sums[:, 0] - y) ** 2).sum()
        value.backward()
        return value

    watch = Watch(test)
    optimiser.step(loss)
    return watch


def full_batch_rows(case, rows, seed):
    """Return one row for the solvers alone, and one for the whole of `fit`."""
    training, test = tables(case, rows, seed)
    own, start = race_ours(training, test, seed)
    peers = [race(training, test, start) for race in (race_sklearn, race_torch)]

    def row(goal, spent):
        times = [peer.time_to(goal) for peer in peers]
        return rows, seed, goal, spent, *(v for time in times for v in (time, time / spent))

    goal = 1.1 * float(max(watch.least() for watch in (own, *peers)))
    result, spent = cpu(lambda: ours(*training, "lbfgs", seed))
    error = float(np.mean((result.predict(named(test[0])) - test[1]) ** 2))
    return row(goal, own.time_to(goal)), row(error, spent)


def main():
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    show(
        f"Milliseconds an epoch: Adam, batches of 32, 20% validation (Keras on "
        f"{keras.backend.backend()}; tuned is steps_per_execution=32)",
        ("rows", "symphys", "Keras", "ratio", "Keras tuned", "ratio", "symphys, once a fit"),
        [epoch_row(*table) for table in TABLES],
    )
    seeds = range(5 if "--full" in sys.argv else 2)
    with threadpool_limits(1):
        ours(*tables(1, 30, 0)[0], "lbfgs")
        results = [full_batch_rows(*table, seed) for table in TABLES for seed in seeds]
    alone, whole = zip(*results, strict=True)
    header = ("rows", "seed", "test MSE", "symphys", "scikit-learn", "ratio", "PyTorch", "ratio")
    means = [geometric_mean(row[column] for row in alone) for column in (5, 7)]
    show(
        "Seconds for L-BFGS, from the same weights, to come within 10% of the least test error "
        "that all three reach",
        header,
        [*alone, ("geometric mean", "", "", "", "", means[0], "", means[1])],
    )
    show(
        'Seconds for all of fit(solver="lbfgs"), with its search for a weight decay, and for a '
        f"peer to first reach its test error (inf: it stalled or used up {ITERATIONS} iterations)",
        header,
        whole,
    )


if __name__ == "__main__":
    main()
