"""Flow curves: unseen formulations beside neighbour interpolation, and one curve beside rheofit.

With ``--full``, every choice of three training curves is tried in place of six a family.
"""

import itertools
import sys

import numpy as np
import pandas as pd
from harness import best_time, geometric_mean, reference, show, timed

from symphys.rheology import example_family, fit_family, fit_law, interpolate_neighbours, read

KEPT_ASIDE = (
    "ghosh2019_fig3",
    "pamvouxoglou2021_fig6",
    "paredes2013_fig1",
    "seth2011_S4a",
    "seth2011_S4b",
)
"""The priors were chosen on the reference families and on simulated ones, without these."""


def families():
    """Each family's group, name, data and formulation column."""
    for path in sorted((reference() / "data" / "families").glob("*.csv")):
        data = read(path)
        yield "reference", path.stem, data, "phi" if "phi" in data else "T_C"
    for name in KEPT_ASIDE:
        yield "kept aside", name, example_family(name), "phi"


def score(data, by, trainings):
    """The RMSE of the fit and of neighbours, and the coverage, on the curves left out."""
    ours, theirs, covered = [], [], []
    for kept in trainings:
        train, test = data[data[by].isin(kept)], data[~data[by].isin(kept)]
        result, measured = fit_family(train, by), test["viscosity"].to_numpy()
        assert result.audit.verdict == "proved"
        low, high = result.interval(test)
        ours += np.log10(result.predict(test) / measured).tolist()
        theirs += np.log10(interpolate_neighbours(train, test, by) / measured).tolist()
        covered += ((low <= measured) & (measured <= high)).tolist()
    ours, theirs = (float(np.sqrt(np.mean(np.square(errors)))) for errors in (ours, theirs))
    return ours, theirs, ours / theirs, float(np.mean(covered))


def accuracy(title, trainings):
    rows = []
    for group, name, data, by in families():
        if chosen := trainings(sorted(data[by].unique())):
            rows.append((group, name, *score(data, by, chosen)))
    for group in ("reference", "kept aside", "all"):
        ratios, covered = zip(*(row[4:] for row in rows if group in (row[0], "all")), strict=True)
        title += f"\n  {group}: ratio {geometric_mean(ratios):.3f}, worst {max(ratios):.2f}, "
        title += f"coverage {np.mean(covered):.1%}"
    show(title, ("group", "family", "RMSE", "neighbours", "ratio", "in 90% band"), rows)


def all_but_one(values):
    return list(itertools.combinations(values, len(values) - 1))


def ends_and_middle(values):
    return [(values[0], values[len(values) // 2], values[-1])] * (len(values) > 3)


def any_three(values):
    triples = list(itertools.combinations(values, 3)) * (len(values) > 3)
    order = np.random.default_rng(0).permutation(len(triples))
    return [triples[index] for index in order[: None if "--full" in sys.argv else 6]]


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
    accuracy("One curve left out: RMSE of log10 viscosity", all_but_one)
    accuracy("Trained on the first, middle and last curve", ends_and_middle)
    accuracy("Trained on any three curves", any_three)
    sizes()
    one_curve()


if __name__ == "__main__":
    main()
