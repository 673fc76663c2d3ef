"""The verbs that other benchmarks leave out, and the command line with its first calls."""

import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
from bench_core import network
from bench_fit import peer
from harness import best_time, show, timed

import symphys
from symphys import Model, Net, Param

LAW = '[equations]\ny = "a * x**n * exp(-k*t)"\n[params]\na = 1\nn = 1\nk = 1\n'
SCRIPT = """
import lmfit, numpy as np, pandas as pd
data = pd.read_csv("law.csv")
law = lmfit.Model(lambda x, t, a=1, n=1, k=1: a * x**n * np.exp(-k*t), ["x", "t"])
print(law.fit(data.y, x=data.x, t=data.t).fit_report())
"""
COMMANDS = (
    "fit law.csv law.toml --out law.json",
    "fit law.csv --target y --rule d(y,x)>=0 --out fitted.json",
    "predict law.json law.csv",
    "audit law.json --rule d(y,t)<0",
    "audit net.json --rule y<9",
    "audit law.json --rule d(y,t)<0 --report law.html",
    "explain net.json",
    "export net.json --to c",
    "flow curves.csv --by phi --at phi=0.71",
    "derive",
    "demo",
)


def measured(rows, seed=0):
    random = np.random.default_rng(seed)
    x, t = random.uniform(0.1, 3, (2, rows))
    y = 2 * x**0.7 * np.exp(-0.6 * t) + random.normal(0, 0.02, rows)
    return pd.DataFrame({"x": x, "t": t, "run": np.arange(rows) % 10, "y": y})


def law():
    return Model({"y": "a * x**n * exp(-k*t)"}, dict.fromkeys("ank", 1))


def cross_validation(rows):
    data, model = measured(rows), law()

    def function(x, t, a, n, k):
        return a * x**n * np.exp(-k * t)

    def by_lmfit():
        for _, held in data.groupby("run"):
            kept = data.drop(held.index)
            inputs = {name: kept[name].to_numpy() for name in "xt"}
            found = peer(function, dict.fromkeys("ank", 1), inputs, kept.y.to_numpy())()
            found.eval(x=held.x.to_numpy(), t=held.t.to_numpy())

    ours = best_time(lambda: symphys.cross_validate(model, data, by="run", starts=1))
    return "cross_validate, one start", rows, "lmfit in a loop", ours, best_time(by_lmfit), "", ""


def hybrid(rows):
    import torch

    data, fresh = measured(rows), measured(2000, 1)
    model = Model({"f": Net(["x"]), "y": "f*exp(-k*t)"}, {"k": Param(1, log=True)})

    def by_torch():
        torch.manual_seed(0)
        linear, tanh = torch.nn.Linear, torch.nn.Tanh
        layers = (linear(1, 20), tanh(), linear(20, 20), tanh(), linear(20, 20), tanh())
        net = torch.nn.Sequential(*layers, linear(20, 1)).double()
        log_k = torch.zeros((), dtype=torch.double, requires_grad=True)
        solver = torch.optim.LBFGS(
            [*net.parameters(), log_k], max_iter=300, line_search_fn="strong_wolfe"
        )

        def errors(x, t, y):
            return net(x[:, None] - 1.5)[:, 0] * torch.exp(-log_k.exp() * t) - y

        def loss():
            solver.zero_grad()
            value = errors(*training).square().mean()
            value.backward()
            return value

        training, test = (torch.tensor(d[["x", "t", "y"]].to_numpy().T) for d in (data, fresh))
        solver.step(loss)
        return errors(*test).square().mean().sqrt().item()

    def ours():
        return rmse(symphys.fit(model, data).predict(fresh), fresh)

    times = best_time(ours, repeats=1), best_time(by_torch, repeats=1)
    return "fit, hybrid", rows, "PyTorch L-BFGS", *times, ours(), by_torch()


def estimator(rows):
    from sklearn.neural_network import MLPRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    tables, fresh = [measured(rows, seed) for seed in range(30, 35)], measured(2000, 1)
    mlp = MLPRegressor(
        hidden_layer_sizes=(20, 20, 20),
        activation="tanh",
        solver="lbfgs",
        max_iter=2000,
        random_state=0,
    )
    rivals = (
        symphys.sklearn.PhysicsRegressor(["d(y, x) >= 0"], random_state=0),
        make_pipeline(StandardScaler(), mlp),
    )

    def once(rival, data):
        seconds = timed(lambda: rival.fit(data[["x", "t"]], data.y))[1]
        return seconds, rmse(rival.predict(fresh[["x", "t"]]), fresh)

    once(rivals[0], measured(rows))
    found = np.mean([[once(rival, data) for rival in rivals] for data in tables], axis=0)
    return "PhysicsRegressor, proved, mean of 5", rows, "one MLPRegressor", *found.T.ravel()


def network_of_two(rows):
    from sklearn.neural_network import MLPRegressor

    tables, fresh = [measured(rows, seed) for seed in range(30, 35)], measured(2000, 1)
    shape = {"hidden_layer_sizes": (20, 20, 20), "activation": "tanh", "solver": "lbfgs"}

    def twelve(data):
        inputs, test = ((own[["x", "t"]].to_numpy() - 1.55) / 0.84 for own in (data, fresh))
        members = [MLPRegressor(**shape, random_state=k).fit(inputs, data.y) for k in range(12)]
        return rmse(np.mean([member.predict(test) for member in members], axis=0), fresh)

    def ours(data):
        return rmse(symphys.fit(Model({"y": Net(["x", "t"])}), data).predict(fresh), fresh)

    ours(measured(rows))
    found = np.mean([[timed(partial(f, data)) for f in (ours, twelve)] for data in tables], axis=0)
    return "fit, network, mean of 5", rows, "twelve MLPRegressors", *found[:, ::-1].T.ravel()


def report(rows):
    from matplotlib.figure import Figure

    data = measured(rows)
    result = symphys.fit(law(), data)

    def by_hand():
        figure = Figure(figsize=(9.6, 3.8), layout="constrained")
        left, right = figure.subplots(1, 2)
        figure.colorbar(left.scatter(data.x, data.y, c=data.t))
        left.plot(data.x, fitted := result.predict(data), "+")
        right.plot(fitted, data.y - fitted, "o")
        figure.savefig(BytesIO(), format="png", dpi=110)

    times = best_time(lambda: symphys.report(result)), best_time(by_hand)
    return "report", rows, "its figure in Matplotlib", *times, "", ""


def rmse(predicted, data):
    return float(np.sqrt(np.mean((predicted - data.y) ** 2)))


def library():
    sizes = {cross_validation: (200, 20_000), hybrid: (50, 2000), estimator: (200, 2000)}
    sizes[network_of_two] = (300,)
    rows = [
        job(count) for job, counts in (sizes | {report: (200, 100_000)}).items() for count in counts
    ]
    header = ("verb", "rows", "peer", "s", "peer's s", "speed-up", "test RMSE", "peer's")
    show("From Python", header, [(*row[:5], row[4] / row[3], *row[5:]) for row in rows])


def command_line():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "law.toml").write_text(LAW)
        measured(200).drop(columns="run").to_csv(folder / "law.csv", index=False)
        symphys.rheology.example_family().to_csv(folder / "curves.csv", index=False)
        net, _ = network((3, 20, 20, 1))
        symphys.save(net.updated(seen=dict.fromkeys(net.inputs, (-1, 1))), folder / "net.json")

        def seconds(arguments, cache):
            settings = {"cwd": folder, "env": os.environ | {"NUMBA_CACHE_DIR": str(folder / cache)}}
            command = [sys.executable, *arguments]
            return timed(
                lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **settings)
            )[1]

        table = [
            (line, *(seconds(["-m", "symphys", *line.split()], f"cache{index}") for _ in range(2)))
            for index, line in enumerate(COMMANDS)
        ]
        table.append(
            ("an lmfit script for the first", *(seconds(["-c", SCRIPT], "") for _ in "12"))
        )
    show("The command line, with nothing compiled and again", ("symphys", "first s", "s"), table)


def main():
    warnings.simplefilter("ignore")
    library()
    command_line()


if __name__ == "__main__":
    main()
