"""The audit on the reference networks beside the recorded peer, and on models it was not tuned to.

The peer is auto_LiRPA 0.7.1's CROWN bound in a plain splitting loop on one thread. Its times were
recorded in yardsticks, which this script converts to seconds of this machine.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from itertools import pairwise, product

import numpy as np
from harness import best_time, geometric_mean, reference, show, timed

import symphys
from symphys import Model, Net
from symphys.proof import worst_points

CASES = ["yacht-fast", "yacht-whole", "yacht-trained", "power-deep", "power-wide"]
CASES += ["concrete-plain", "concrete-rare", "concrete-centre"]
FURTHER = [
    ("yacht", (16,), "tanh"),
    ("yacht", (48, 48), "tanh"),
    ("yacht", (12,) * 5, "tanh"),
    ("yacht", (24, 24), "logistic"),
    ("power_plant", (32, 32, 32), "tanh"),
    ("power_plant", (128, 128), "tanh"),
    ("power_plant", (32, 8), "relu"),
    ("concrete", (12, 12), "tanh"),
]
ADVISORY_MARGINS = ("y0 - min(y1, y2, y3, y4)", "max(y0, y1, y3, y4) - y2", "-y0")
GRADES = ((1.0, 1.0), (0.1, 0.001), (0.25, 0.01))
"""As in ACAS Xu: the whole domain with much room, a small box with next to none, and between."""


def yardstick():
    from threadpoolctl import threadpool_limits

    random = np.random.default_rng(0)
    matrices = [random.normal(size=shape) for shape in [(6, 20), (20, 20), (20, 20)]]
    rows = random.normal(size=(2000, 6))

    def passes():
        for _ in range(500):
            h = rows
            for w in matrices:
                h = np.tanh(h @ w)

    with threadpool_limits(1):
        return min(timed(passes)[1] for _ in range(3))


def reference_case(name):
    case = json.loads((reference() / "proofs" / f"{name}.json").read_text())
    net = Net.from_weights(case["inputs"], case["weights"], case["biases"])
    return case, Model({case["output"]: net}, domain=case["domain"])


def measured(model, rule, domain=None):
    def call():
        return symphys.audit(model, rule, domain)[0]

    return call(), best_time(call)


def reference_cases():
    unit, rows, ratios = yardstick(), [], []
    for name in CASES:
        case, model = reference_case(name)
        found, seconds = measured(model, case["rule"])
        recorded = case.get("peer_yardsticks")
        speeds = (seconds, "undecided" * (case["expected"] == "holds"), "")
        if recorded and case["expected"] == "holds" and found:
            ratios.append(unit * recorded / seconds)
            speeds = (seconds, f"{unit * recorded:.3g}", f"{ratios[-1]:.0f}")
        rows.append((name, case["expected"], found.verdict, found.boxes, *speeds))
    header = ("case", "expected", "verdict", "boxes", "seconds", "peer", "times as fast")
    show(f"Reference networks (one yardstick is {unit:.2f} s here)", header, rows)
    mean = geometric_mean(ratios)
    print(f"Geometric mean over the {len(ratios)} cases that both prove: {mean:.0f} times as fast")


def quemada_cases():
    from symphys.rheology import paper_suspension

    model, rows = paper_suspension(), []
    stress = "d(eta*rate, rate) > 0"
    for rule, top in [
        ("d(eta, rate) < 0", 0.2),
        ("d(eta, phi) > 0", 0.2),
        (stress, 0.19),
        (stress, 0.2),
    ]:
        found, seconds = measured(model, rule, {"phi": (0.01, top)})
        rows.append((rule, top, found.verdict, found.boxes, seconds))
    show("The paper's suspension", ("rule", "phi up to", "verdict", "boxes", "seconds"), rows)


def trained(name, hidden, activation):
    """Train with scikit-learn on standardised columns, and return the model and its first input."""
    import pandas as pd
    from sklearn.neural_network import MLPRegressor

    table = pd.read_csv(reference() / "data" / "regression" / f"{name}.csv")[:1030]
    table = (table - table.mean()) / table.std()
    x, y = table.iloc[:, :-1], table.iloc[:, -1]
    with warnings.catch_warnings(action="ignore"):
        fitted = MLPRegressor(hidden_layer_sizes=hidden, activation=activation, random_state=0)
        fitted.set_params(learning_rate_init=3e-3, max_iter=150).fit(x.to_numpy(), y)
    kind = activation.replace("logistic", "sigmoid")
    net = Net.from_weights(list(x), fitted.coefs_, fitted.intercepts_, kind)
    return Model({"y": net}, domain={k: (x[k].min(), x[k].max()) for k in x}), x.columns[0]


def further_networks():
    rows = []
    for name, hidden, activation in FURTHER:
        model, variable = trained(name, hidden, activation)
        slope = f"d(y, {variable})"
        least, most = (worst_points(model, f"{slope} {mark} 0")[1][0] for mark in "><")
        rules = [f"{slope} > {least + share * (-most - least)}" for share in (-0.1, 0.001)]
        (true, slow), (false, quick) = (
            timed(partial(symphys.audit, model, rule, timeout=8)) for rule in rules
        )
        shape = f"{len(model.inputs)}, {'-'.join(map(str, hidden))} {activation}"
        rows.append(
            (name, shape, true.verdict, true[0].share, true[0].boxes, slow, false.verdict, quick)
        )
    header = ("data", "network", "10% below", "share", "boxes", "seconds", "0.1% above", "seconds")
    show("Further networks: a bound on a slope, either side of its least value", header, rows)


def advisory_network(seed):
    """Train six ReLU layers of 50 to give the cost of five turns, as collision avoidance does."""
    from sklearn.neural_network import MLPRegressor

    x, turns = np.random.default_rng(seed).uniform(-1, 1, (3000, 5)), np.linspace(-1, 1, 5)
    ahead = x[:, :1] + x[:, 3:4] * np.cos(3 * x[:, 2:3]) / 2
    aside = x[:, 1:2] + x[:, 4:] * np.sin(3 * x[:, 2:3]) / 2 + 0.3 * turns
    with warnings.catch_warnings(action="ignore"):
        fitted = MLPRegressor(hidden_layer_sizes=(50,) * 6, random_state=seed)
        fitted.set_params(learning_rate_init=3e-3, max_iter=25)
        fitted.fit(x, 3 * np.exp(-2 * (ahead**2 + aside**2)) + 0.1 * abs(turns))
    net = Net.from_weights(list("abcde"), fitted.coefs_, fitted.intercepts_, "relu")
    return Model({"y0, y1, y2, y3, y4": net}, domain=dict.fromkeys("abcde", (-0.5, 0.5)))


def deep_relu_networks(seeds=(1, 2), grades=((0.5, 0.03),)):
    """Each grade is the reach of the box round the origin, and the room below the least value."""
    rows = []
    for seed in seeds:
        model = advisory_network(seed)
        for (reach, room), margin in product(grades, ADVISORY_MARGINS):
            domain = dict.fromkeys(model.inputs, (-reach, reach))
            least = worst_points(model, f"{margin} > 0", domain)[1][0]
            call = partial(symphys.audit, model, f"{margin} > {least - room}", domain, n_jobs=1)
            found, seconds = timed(partial(call, timeout=10))
            rows.append((seed, reach, room, margin, found.verdict, found[0].boxes, seconds))
    header = ("seed", "reach", "room", "margin", "verdict", "boxes", "seconds")
    show("Six ReLU layers of 50: a bound below the least value", header, rows)


def certified_covers():
    rows = []
    square = {"a": (0, 1), "b": (0, 1)}
    for name, model, tol in [
        (
            "sin(3ab) + exp(a)/(1 + b)",
            Model({"y": "sin(3*a*b) + exp(a)/(1 + b)"}, domain=square),
            1e-6,
        ),
        ("power-deep", reference_case("power-deep")[1], 1.0),
    ]:
        tiles, seconds = timed(partial(symphys.cover, model, tol, certify=True, timeout=20))
        rows.append((name, tol, len(tiles.regions), len(tiles.unresolved), seconds))
    show("Certified covers", ("model", "tol", "regions", "unresolved", "seconds"), rows)


def in_new_process(name):
    """Audit one model, and print the verdict, the seconds and the process's peak megabytes."""
    timeout = 60
    if name == "law":
        model, rule = Model({"y": "x * exp(-x)"}, domain={"x": (0, 3)}), "y < 0.37"
    elif name == "large":
        random, names = np.random.default_rng(0), [f"x{k}" for k in range(20)]
        shapes = list(pairwise([20, 256, 256, 256, 1]))
        weights = [random.normal(size=shape) / np.sqrt(shape[0]) for shape in shapes]
        net = Net.from_weights(names, weights, [np.zeros(width) for _, width in shapes])
        model = Model({"y": net}, domain=dict.fromkeys(names, (-1, 1)))
        rule, timeout = "d(y, x0) > -1", 5
    else:
        case, model = reference_case(name)
        rule = case["rule"]
    found, seconds = timed(lambda: symphys.audit(model, rule, timeout=timeout))
    print(found.verdict, seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


def first_calls():
    rows = []
    with tempfile.TemporaryDirectory() as cache:
        for name, meaning in [
            ("law", "a law, nothing compiled"),
            ("power-wide", "power-wide, nothing compiled"),
            ("yacht-fast", "yacht-fast, compiling the kernel"),
            ("yacht-fast", "yacht-fast, reading it from disk"),
            ("large", "20 inputs, 256-256-256, timeout=5"),
        ]:
            command = [sys.executable, __file__, "--one", name]
            settings = os.environ | {"NUMBA_CACHE_DIR": cache}
            verdict, *figures = subprocess.check_output(command, env=settings, text=True).split()
            rows.append((meaning, verdict, *map(float, figures)))
    show("The first audit in a new process", ("model", "verdict", "seconds", "peak MB"), rows)


def concrete_whole(timeout):
    case, model = reference_case("concrete-whole")
    call = partial(symphys.audit, model, case["rule"], n_jobs=1)
    call(timeout=3)  # Both kernels are compiled before the clock starts.
    found, seconds = timed(lambda: call(timeout=timeout)[0])
    row = (found.verdict, found.share, found.boxes, seconds, seconds / yardstick())
    header = ("verdict", "share", "boxes", "seconds", "yardsticks")
    show(f"concrete-whole on one thread, timeout={timeout:g}", header, [row])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="add the cases that take minutes")
    parser.add_argument("--whole", type=float, default=120, help="seconds for concrete-whole")
    parser.add_argument("--one", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        return in_new_process(options.one)
    parts = [reference_cases, quemada_cases, deep_relu_networks]
    if options.full:
        parts += [first_calls, further_networks, certified_covers]
        parts.append(partial(deep_relu_networks, (3, 4), GRADES))
        parts.append(partial(concrete_whole, options.whole))
    for part in parts:
        part()
    return None


if __name__ == "__main__":
    main()
