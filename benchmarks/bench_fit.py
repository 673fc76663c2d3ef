"""Fitting laws and hybrids: the paper's two cases, and laws of other kinds, beside lmfit."""

import itertools

import lmfit
import numpy as np
from harness import best_time, show, timed

from symphys import Model, Param, Root, fit
from symphys.rheology import paper_suspension, quemada, quemada_case2


def grid(truth, fractions, **formulation):
    axes = {"phi": fractions, "rate": np.logspace(-5, 3, 50), **formulation}
    data = dict(zip(axes, np.array(list(itertools.product(*axes.values()))).T.copy(), strict=True))
    return data | {"eta": truth.predict(data)}


def error(predicted, data):
    return float(np.mean(np.log10(predicted / data["eta"]) ** 2))


def peer(function, starts, data, observed):
    """lmfit's default fit, with its standard errors."""
    model = lmfit.Model(function, independent_vars=list(data))
    params = model.make_params(**starts)
    return lambda: model.fit(observed, params, **data)


def case1():
    truth, model = paper_suspension(), quemada()
    data, unseen = grid(truth, np.linspace(0.01, 0.2, 5)), grid(truth, [0.03, 0.12, 0.18])

    def log_eta(phi, rate, log_tau, log_C, log_phi_m, log_eta_f):
        structure = 1 / (1 + np.exp(log_tau) * rate)
        gap = 1 - phi * (1 + np.exp(log_C) * structure) / np.exp(log_phi_m)
        return np.log10(np.exp(log_eta_f) / gap**2)

    inputs = {name: data[name] for name in ("phi", "rate")}
    starts = dict.fromkeys(("log_tau", "log_C", "log_phi_m", "log_eta_f"), 0.0)
    theirs = peer(log_eta, starts, inputs, np.log10(data["eta"]))
    calls = {
        "symphys, one start": lambda: fit(model, data, "log10(eta)", starts=1),
        "symphys, default": lambda: fit(model, data, "log10(eta)"),
    }
    rows = [(k, 1e3 * best_time(c), error(c().predict(unseen), unseen)) for k, c in calls.items()]
    predicted = 10 ** theirs().eval(phi=unseen["phi"], rate=unseen["rate"])
    rows.append(("lmfit", 1e3 * best_time(theirs), error(predicted, unseen)))
    rows = [(*row, rows[-1][1] / row[1]) for row in rows]
    show("Case 1, 250 rows, neutral starts", ("", "ms", "test MSE", "speed over lmfit"), rows)


def case2():
    truth, levels = paper_suspension(2), {"p1": (0, 1), "p2": (0, 1)}
    data = grid(truth, np.linspace(0.01, 0.2, 5), **levels)
    unseen = grid(truth, [0.03, 0.12, 0.18], **levels)
    runs = [timed(lambda s=s: fit(quemada_case2(), data, "log10(eta)", seed=s)) for s in range(20)]
    worst = max(error(result.predict(unseen), unseen) for result, _ in runs)
    times = [seconds for _, seconds in runs]
    header = ("median s", "slowest s", "worst test MSE")
    show("Case 2, 1,000 rows, 20 seeds", header, [(np.median(times), max(times), worst)])


def other_laws():
    from scipy.optimize.elementwise import find_root

    def peak(x, height, centre, width, base):
        return base + height * np.exp(-(((x - centre) / width) ** 2))

    def kepler(x, e, scale):
        return find_root(lambda y, m: y - e * np.sin(y) - m, (-1.0, 20.0), args=(scale * x,)).x

    bell = "base + height*exp(-((x - centre)/width)**2)"
    laws = [
        ("peak", peak, bell, {"height": 1, "centre": 2, "width": 1, "base": 0}, (3, 2.4, 0.6, 1)),
        (
            "implicit",
            kepler,
            Root("y - e*sin(y) = scale*x", (-1, 20)),
            {"e": 0.1, "scale": 1},
            (0.6, 1.2),
        ),
    ]
    table, random = [], np.random.default_rng(0)
    for (name, function, equation, starts, truth), rows in itertools.product(laws, (100, 100_000)):
        x = np.linspace(0, 5, rows)
        y = function(x, *truth) + 0.05 * random.standard_normal(rows)
        model, data = Model({"y": equation}, starts), {"x": x, "y": y}
        one, default = (best_time(lambda: fit(model, data, starts=n)) for n in (1, None))  # noqa: B023
        theirs = best_time(peer(function, starts, {"x": x}, y))
        table.append((name, rows, 1e3 * one, 1e3 * default, 1e3 * theirs, theirs / one))
    header = ("law", "rows", "one start, ms", "default, ms", "lmfit, ms", "speed over lmfit")
    show("Other laws, with noise", header, table)


def groups():
    def one_size(count):
        random = np.random.default_rng(0)
        sample, t = np.repeat(np.arange(count), 25), np.tile(np.linspace(0, 3, 25), count)
        y = random.uniform(1, 5, count)[sample] * np.exp(-0.7 * t) + random.normal(0, 0.02, len(t))
        model = Model({"y": "a*exp(-k*t)"}, {"a": Param(1, per="sample"), "k": 1})
        params = lmfit.create_params(k=1, **{f"a{i}": 1 for i in range(count)})

        def residuals(values):
            k, *heights = values.valuesdict().values()
            return np.array(heights)[sample] * np.exp(-k * t) - y

        ours = best_time(lambda: fit(model, {"t": t, "y": y, "sample": sample}, starts=1))
        theirs = best_time(lambda: lmfit.minimize(residuals, params))
        return count, 1e3 * ours, 1e3 * theirs, theirs / ours

    header = ("groups", "one start, ms", "lmfit, ms", "speed over lmfit")
    show("A parameter for each group of 25 rows", header, [one_size(n) for n in (10, 200)])


def main():
    case1()
    case2()
    other_laws()
    groups()


if __name__ == "__main__":
    main()
