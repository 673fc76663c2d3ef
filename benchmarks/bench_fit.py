"""Fitting laws and hybrids: the paper's two cases, and laws of other kinds, beside lmfit."""

import itertools
from functools import partial
from inspect import signature

import lmfit
import numpy as np
from harness import best_time, show, timed
from scipy.optimize.elementwise import find_root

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


def agree(ours, theirs):
    """A comparison counts only if both sides reach the same fitted values."""
    np.testing.assert_allclose(ours, theirs.best_fit, rtol=1e-4, atol=1e-6)


def case1():
    """lmfit stops across the pole from most starts. These are some from which it does not."""
    truth = paper_suspension()
    data = grid(truth, np.linspace(0.01, 0.2, 5))
    starts = {"tau": 300.0, "C": 1.5, "phi_m": 0.8, "eta_f": 2e-3}

    def log_eta(phi, rate, log_tau, log_C, log_phi_m, log_eta_f):
        structure = 1 / (1 + np.exp(log_tau) * rate)
        gap = 1 - phi * (1 + np.exp(log_C) * structure) / np.exp(log_phi_m)
        return np.log10(np.exp(log_eta_f) / gap**2)

    inputs = {name: data[name] for name in ("phi", "rate")}
    logs = {f"log_{name}": np.log(value) for name, value in starts.items()}
    theirs = peer(log_eta, logs, inputs, np.log10(data["eta"]))
    calls = {
        "one start": partial(fit, quemada().with_values(starts), data, "log10(eta)", starts=1),
        "default, from neutral starts": partial(fit, quemada(), data, "log10(eta)"),
    }
    for call in calls.values():
        agree(np.log10(call().predict(data)), theirs())
    times = {name: best_time(call) for name, call in (calls | {"lmfit": theirs}).items()}
    rows = [(name, 1e3 * seconds, times["lmfit"] / seconds) for name, seconds in times.items()]
    show("Case 1, 250 rows", ("", "ms", "speed over lmfit"), rows)


def case2():
    truth, levels = paper_suspension(2), {"p1": (0, 1), "p2": (0, 1)}
    data = grid(truth, np.linspace(0.01, 0.2, 5), **levels)
    unseen = grid(truth, [0.03, 0.12, 0.18], **levels)
    runs = [timed(lambda s=s: fit(quemada_case2(), data, "log10(eta)", seed=s)) for s in range(20)]
    worst = max(error(result.predict(unseen), unseen) for result, _ in runs)
    times = [seconds for _, seconds in runs]
    header = ("median s", "slowest s", "worst test MSE")
    show("Case 2, 1,000 rows, 20 seeds", header, [(np.median(times), max(times), worst)])


def peak(x, height, centre, width, base):
    return base + height * np.exp(-(((x - centre) / width) ** 2))


def bulkley(x, yielding, K, n):
    return yielding + K * x**n


def saturating(x, top, half):
    return top * x / (half + x)


def decays(x, a, b, fast, slow):
    return a * np.exp(-fast * x) + b * np.exp(-slow * x)


def kepler(x, e, scale):
    return find_root(lambda y, m: y - e * np.sin(y) - m, (-1.0, 20.0), args=(scale * x,)).x


# Each law's equation, and the start and the true value of each parameter.
LAWS = {
    peak: ("base + height*exp(-((x - centre)/width)**2)", (1, 2, 1, 0), (3, 2.4, 0.6, 1)),
    bulkley: ("yielding + K*x**n", (1, 1, 1), (2, 3, 0.5)),
    saturating: ("top*x/(half + x)", (1, 1), (4, 0.7)),
    decays: ("a*exp(-fast*x) + b*exp(-slow*x)", (5, 5, 2, 0.5), (8, 4, 3, 0.3)),
    kepler: (Root("y - e*sin(y) = scale*x", (-1, 20)), (0.1, 1), (0.6, 1.2)),
}


def other_laws():
    table, random = [], np.random.default_rng(0)
    for function, (equation, start, truth) in LAWS.items():
        starts = dict(zip(list(signature(function).parameters)[1:], start, strict=True))
        for rows in (40, 2000, 20_000 if function is kepler else 100_000):
            x = np.linspace(0.1, 5, rows)
            y = function(x, *truth) + 0.05 * random.standard_normal(rows)
            ours = partial(fit, Model({"y": equation}, starts), {"x": x, "y": y})
            theirs = peer(function, starts, {"x": x}, y)
            agree(ours(starts=1).predict({"x": x}), theirs())
            one, default, other = (
                best_time(c, 0.2) for c in (partial(ours, starts=1), ours, theirs)
            )
            table.append(
                (function.__name__, rows, 1e3 * one, 1e3 * default, 1e3 * other, other / one)
            )
    header = ("law", "rows", "one start, ms", "default, ms", "lmfit, ms", "speed over lmfit")
    show("Other laws, with noise", header, table)


def logistic(x, top, rate, middle):
    return top / (1 + np.exp(-rate * (x - middle)))


def stretched(x, height, tau, beta):
    return height * np.exp(-((x / tau) ** beta))


def ringing(x, height, k, w, base):
    return base + height * np.exp(-k * x) * np.cos(w * x)


def inhibited(x, z, top, half, Ki):
    return top * x / (half * (1 + z / Ki) + x)


# Written after the last change for speed. The rows are in no order; the last number is of repeats.
LATER_LAWS = {
    logistic: ("top/(1 + exp(-rate*(x - middle)))", (2, 1, 2), (3, 2, 2.6), 1),
    stretched: ("height*exp(-(x/tau)**beta)", (3, 1, 1), (4, 1.7, 0.6), 4),
    ringing: ("base + height*exp(-k*x)*cos(w*x)", (2, 0.3, 3, 0), (3, 0.5, 3.3, 1), 1),
    inhibited: ("top*x/(half*(1 + z/Ki) + x)", (3, 1, 1), (5, 0.6, 2), 1),
}


def later_laws():
    table, random = [], np.random.default_rng(0)
    for function, (equation, start, truth, repeats) in LATER_LAWS.items():
        names = list(signature(function).parameters)
        inputs, starts = names[: -len(start)], dict(zip(names[-len(start) :], start, strict=True))
        for rows in (40, 2000, 100_000):
            data = {k: np.tile(random.uniform(0.1, 5, rows // repeats), repeats) for k in inputs}
            y = function(*data.values(), *truth) + 0.05 * random.standard_normal(rows)
            ours = partial(fit, Model({"y": equation}, starts), data | {"y": y}, starts=1)
            agree(ours().predict(data), (theirs := peer(function, starts, data, y))())
            one, other = best_time(ours, 0.2), best_time(theirs, 0.2)
            table.append((function.__name__, rows, 1e3 * one, 1e3 * other, other / one))
    header = ("law", "rows", "one start, ms", "lmfit, ms", "speed over lmfit")
    show("Laws that were never profiled", header, table)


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

        call = partial(fit, model, {"t": t, "y": y, "sample": sample}, starts=1)
        found = lmfit.minimize(residuals, params).params["k"].value
        np.testing.assert_allclose(call().params["k"], found, rtol=1e-4)
        ours = best_time(call)
        theirs = best_time(lambda: lmfit.minimize(residuals, params))
        return count, 1e3 * ours, 1e3 * theirs, theirs / ours

    header = ("groups", "one start, ms", "lmfit, ms", "speed over lmfit")
    show("A parameter for each group of 25 rows", header, [one_size(n) for n in (10, 200)])


def many_groups():
    def seconds(count):
        random = np.random.default_rng(0)
        sample, t = np.repeat(np.arange(count), 10), np.tile(np.linspace(0, 3, 10), count)
        y = random.uniform(1, 5, count)[sample] * np.exp(-0.7 * t) + random.normal(0, 0.02, len(t))
        model = Model({"y": "a*exp(-k*t)"}, dict.fromkeys("ak", Param(1, per="sample")))
        return best_time(partial(fit, model, {"t": t, "y": y, "sample": sample}))

    show("Two parameters for each group", ("groups", "s"), [(n, seconds(n)) for n in (360, 3600)])


def main():
    case1()
    case2()
    other_laws()
    later_laws()
    groups()
    many_groups()


if __name__ == "__main__":
    main()
