"""Flow curves: unseen formulations beside neighbour interpolation, and one curve beside rheofit.

By default three formulations of each family are held out in turn: both ends and the middle. With
``--full`` all are, the family is set beside a stock Gaussian process and a hybrid, and it is also
trained on three curves alone. ``--accuracy`` leaves out the timings.
"""

import sys
import warnings
from collections import defaultdict

import numpy as np
import pandas as pd
from harness import best_time, geometric_mean, reference, show, timed

from symphys import Net, fit
from symphys.rheology import (
    example_family,
    fit_family,
    fit_law,
    flow_law,
    interpolate_neighbours,
    read,
)

FULL = "--full" in sys.argv
KEPT_ASIDE = ("ghosh2019_fig3", "pamvouxoglou2021_fig6", "seth2011_S4a", "seth2011_S4b")
"""With mud_density_T, these had no part in the choice of any prior."""
MOST_FOLDS = 12


def families():
    """Each family's group, name, data and formulation columns."""
    for path in sorted((reference() / "data" / "families").glob("*.csv")):
        data = read(path)
        by = [k for k in ("phi", "density", "T_C", "xanthan", "kcl", "barite") if k in data]
        yield "kept aside" if path.stem == "mud_density_T" else "seen", path.stem, data, by
    yield "seen", "paredes2013_fig1", example_family("paredes2013_fig1"), ["phi"]
    for name in KEPT_ASIDE:
        yield "kept aside", name, example_family(name), ["phi"]


def folds(data, by):
    """The training rows, the held-out ones, and whether those lie past the last formulation."""
    groups = list(data.groupby(by).indices.values())
    for k in np.unique(np.linspace(0, len(groups) - 1, MOST_FOLDS if FULL else 3).round()):
        test = data.iloc[groups[int(k)]]
        train = data.drop(test.index)
        place = test[by].iloc[0]
        yield train, test, bool(((place < train[by].min()) | (place > train[by].max())).any())


def stock_process(train, test, by):
    """scikit-learn's Gaussian process of log stress: Matern 5/2, a plane and noise."""
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    x, at = (np.column_stack([t[by], np.log10(t["shear_rate"])]) for t in (train, test))
    rows = slice(None, None, 1 + len(x) // 250)
    kernel = 1.0 * kernels.Matern(np.ones(x.shape[1]), nu=2.5) + 0.1 * kernels.DotProduct()
    process = GaussianProcessRegressor(kernel + kernels.WhiteKernel(1e-3), normalize_y=True)
    with warnings.catch_warnings(action="ignore"):
        process.fit(((x - x.mean(0)) / x.std(0))[rows], np.log10(train["stress"])[rows])
    return 10 ** process.predict((at - x.mean(0)) / x.std(0)) / test["shear_rate"]


def hybrid(train, test, by):
    """Herschel-Bulkley on the general engine, with a small network for each of its two scales."""
    scale = Net(by, hidden=(3,))
    model = flow_law("herschel_bulkley", train, yield_stress=scale, K=scale)
    return fit(model, train, "log10(viscosity)", by=by).predict(test)


def errors(data, by):
    """One row for each held-out reading, with each method's error in log10 viscosity."""
    parts = []
    for train, test, end in folds(data, by):
        family, measured = fit_family(train, by), test["viscosity"].to_numpy()
        assert family.audit.verdict == "proved"
        middle = np.argsort(test["shear_rate"].to_numpy())[len(test) // 2]
        batch, plain = family.given(test.iloc[[middle]]), interpolate_neighbours(train, test, by)
        found = {"family": family.predict(test), "neighbours": plain, "given": batch.predict(test)}
        found["shifted"] = plain * measured[middle] / plain[middle]
        if FULL:
            found |= {"process": stock_process(train, test, by), "hybrid": hybrid(train, test, by)}
        part = pd.DataFrame({k: np.log10(np.asarray(v) / measured) for k, v in found.items()})
        for name, result in (("covered", family), ("covered given", batch)):
            low, high = result.interval(test)
            part[name] = (low <= measured) & (measured <= high)
        parts.append(part.assign(end=end, reading=part.index == middle))
    return pd.concat(parts, ignore_index=True)


def ratio(rows, method):
    return float(np.sqrt((rows[method] ** 2).mean() / (rows["neighbours"] ** 2).mean()))


def summarised(rows):
    """The rows, and the geometric mean of each ratio and the mean of each share, by group."""
    table = pd.DataFrame(rows)
    for group in ("seen", "kept aside", "all"):
        own = table[(table["group"] == group) | (group == "all")].select_dtypes("number")
        means = {k: v.mean() if "band" in k else geometric_mean(v) for k, v in own.items()}
        rows = [*rows, {"group": group, "family": "mean", **means}]
    return list(rows[0]), [list(row.values()) for row in rows]


def accuracy():
    tables = defaultdict(list)
    for group, name, data, by in families():
        found, names = errors(data, by), {"group": group, "family": name}
        stated = fit_family(data, by).held_out_rmse
        inner, others = found[~found["end"]], found[~found["reading"]]
        tables["RMSE over that of neighbour interpolation, one formulation held out"].append(
            names
            | {"between": ratio(inner, "family"), "with the ends": ratio(found, "family")}
            | {"given one reading": ratio(others, "given")}
            | {"neighbours shifted by it": ratio(others, "shifted")}
            | {"in 90% band": found["covered"].mean(), "band given": others["covered given"].mean()}
            | {"stated error over measured": stated / np.sqrt((found["family"] ** 2).mean())}
        )
        if FULL:
            tables["The same for simpler methods"].append(
                names
                | {
                    f"{method}, {part}": ratio(rows, method)
                    for method in ("process", "hybrid")
                    for part, rows in (("between", inner), ("with the ends", found))
                }
            )
        if FULL and len(by) == 1 and len(values := np.unique(data[by])) > 3:
            kept = data[by[0]].isin(values[[0, len(values) // 2, -1]])
            train, test = data[kept], data[~kept]
            predicted = {"family": fit_family(train, by).predict(test)}
            predicted["neighbours"] = interpolate_neighbours(train, test, by)
            rows = {k: np.log10(v / test["viscosity"]) for k, v in predicted.items()}
            tables["Trained on the first, middle and last curve"].append(
                names | {"ratio": ratio(rows, "family")}
            )
    for title, rows in tables.items():
        show(title, *summarised(rows))


def simulated(random, curves, columns, points):
    """A jammed emulsion in an Arrhenius liquid, thickest at pH 7, with 2% errors."""
    phi, temperature, pH = random.uniform([0.65, 280, 4], [0.85, 340, 10], (curves, 3)).T[..., None]
    rate = np.logspace(-2, 2, points)
    shift = np.exp(4000 * (1 / temperature - 1 / 300) * (columns > 1))
    stress = 300 * (phi - 0.6) ** 2 + 20 * (phi - 0.55) * np.sqrt(shift * rate)
    stress *= np.exp(-((pH - 7) ** 2) / 12 * (columns > 2))
    stress *= random.lognormal(0, 0.02, (curves, 1)) * random.lognormal(0, 0.02, stress.shape)
    table = {"phi": phi, "temperature": temperature, "pH": pH, "shear_rate": rate}
    table["viscosity"] = stress / rate
    return pd.DataFrame({k: np.broadcast_to(v, stress.shape).ravel() for k, v in table.items()})


def sizes():
    random, rows = np.random.default_rng(0), []
    for curves, columns, points in (
        (3, 1, 4),
        (7, 1, 30),
        (12, 2, 20),
        (30, 3, 20),
        (200, 1, 40),
        (200, 3, 40),
    ):
        by = ["phi", "temperature", "pH"][:columns]
        train, test = (simulated(random, count, columns, points) for count in (curves, 40))
        result, seconds = timed(lambda train=train, by=by: fit_family(train, by))
        predictions = result.predict(test), interpolate_neighbours(train, test, by)
        errors = [
            float(np.sqrt(np.mean(np.log10(p / test["viscosity"]) ** 2))) for p in predictions
        ]
        rows.append((curves, columns, points, seconds, *errors))
    header = ("curves", "columns", "points a curve", "seconds", "RMSE", "neighbours")
    show("Simulated families, with the proof", header, rows)
    rows = [(name, timed(lambda d=d, by=by: fit_family(d, by))[1]) for _, name, d, by in families()]
    show("Measured families, with the proof", ("family", "seconds"), rows)


def one_curve():
    import rheofit

    emulsion = example_family("paredes2013_fig1").query("phi == 0.74")
    micelles = example_family("caggioni_wlm_polymer_temp_series").query("curve == 'T_22'")
    cases = [(emulsion, law, law) for law in ("bingham", "casson", "herschel_bulkley")]
    cases += [(emulsion, "three_component", "tc"), (micelles, "power_law", "power_law")]
    rows = []
    for curve, law, theirs in [*cases, (micelles, "carreau_yasuda", "carreau")]:
        table = curve.rename(columns={"shear_rate": "Shear rate / 1/s", "stress": "Stress / Pa"})
        ours = best_time(lambda curve=curve, law=law: fit_law(curve, law))
        fast = best_time(lambda t=table, m=theirs: rheofit.fit(t, m, effort="fast"), repeats=1)
        peer, default = timed(lambda t=table, m=theirs: rheofit.fit(t, m))
        error = float(np.sqrt(np.mean(np.log10(peer["y_fit"] / peer["y_data"]) ** 2)))
        rows.append((law, 1e3 * ours, default / ours, fast / ours, fit_law(curve, law).rmse, error))
    header = ("law", "ms", "times rheofit", "times its fast mode", "RMSE", "rheofit's RMSE")
    show(
        "One curve (rheofit minimises relative errors, and its Carreau law has a = 2)", header, rows
    )


def main():
    accuracy()
    if "--accuracy" not in sys.argv:
        sizes()
        one_curve()


if __name__ == "__main__":
    main()
