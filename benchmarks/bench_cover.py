"""Covers of the paper's test functions and of the 4-input networks: ours beside its strategy.

Errors are the worst at 50,000 fresh random points, as multiples of the tolerance. "Taylor" is our
strategy without economisation, so with the same polynomials that the paper uses. Prediction is
timed against the model itself on those points.
"""

import json

import numpy as np
from harness import best_time, reference, show, timed

from symphys import Model, Net, cover

FIVE = {f"x{k}": (0, 1) for k in range(1, 6)}
SHARED = "10*sin(pi*x1*x2) + 20*(x3 - 0.5)**2 + 10*x4"
FUNCTIONS = [  # name, equation, domain, tolerance
    ("sin x", "sin(x)", {"x": (-4, 4)}, 1e-3),
    ("sin(x)/x", "sin(x)/x", {"x": (-7.5, 7.5)}, 1e-3),
    ("1-D peak", "x**2 + 1/((x - 1)**2 + 0.05)", {"x": (-4, 4)}, 0.01),
    ("narrow bump", "x - 0.5*(tanh(200*(x - 0.11)) - tanh(200*(x - 0.14)))", {"x": (0, 1)}, 0.01),
    ("2-D", "x*exp(-(x**2 + y**2))", {"x": (-2, 2), "y": (-2, 2)}, 0.005),
    ("5-D", f"{SHARED} + 5*x5", FIVE, 0.01),
    ("5-D peak", f"{SHARED} + 4/((x5 - 0.5)**2 + (x4 - 0.5)**2 + 0.05)", FIVE, 0.1),
]
NETWORKS = [("power-deep", 0.5), ("power-wide", 0.5)]  # megawatts, of a range of 75


def cases():
    for name, equation, domain, tol in FUNCTIONS:
        yield name, Model({"t": equation}, domain=domain), tol
    for name, tol in NETWORKS:
        case = json.loads((reference() / "proofs" / f"{name}.json").read_text())
        net = Net.from_weights(case["inputs"], case["weights"], case["biases"])
        yield name, Model({case["output"]: net}, domain=case["domain"]), tol


def compare(name, model, tol):
    random = np.random.default_rng(0)
    fresh = {k: random.uniform(*ends, 50_000) for k, ends in model.domain.items()}
    ours, seconds = timed(lambda: cover(model, tol))
    plain = cover(model, tol, economise=False)
    paper, paper_seconds = timed(lambda: cover(model, tol, strategy="paper"))
    errors = [abs(c.predict(fresh) - model.predict(fresh)).max() / tol for c in (ours, paper)]
    speed = best_time(lambda: model.predict(fresh)) / best_time(lambda: ours.predict(fresh))
    # A cover that ran out of budget would have needed more cells than it has.
    cells = [f"{len(c)}{'+' * bool(c.unresolved)}" for c in (ours, plain, paper)]
    return [name, tol, *cells, len(ours) / len(paper), *errors, seconds, paper_seconds, speed]


def main():
    cover(Model({"y": "x*exp(x)"}), 0.01, {"x": (0, 1)})  # loads the kernels
    header = ["case", "tol", "cells", "Taylor", "paper", "cells/paper", "error", "paper's error"]
    rows = [compare(*case) for case in cases()]
    show("Covers", [*header, "seconds", "paper's seconds", "predict speed-up"], rows)


if __name__ == "__main__":
    main()
