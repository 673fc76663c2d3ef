"""Families of flow curves: accuracy on unseen formulations, and the result as an ordinary fit."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import symphys
from symphys.errors import DataError, LimitError, ModelError, RequirementError
from symphys.rheology import (
    example_family,
    fit_family,
    interpolate_neighbours,
    read,
)
from symphys.rheology.families import validation

RATE = np.logspace(-2, 2, 13)


def emulsion(rate, phi, temperature=300.0):
    return (
        300 * (phi - 0.62) ** 2 + 20 * (phi - 0.55) * (rate * np.exp(4e3 / temperature - 13)) ** 0.5
    )


def polymer(rate, c):
    return rate * 1e-3 * (1 + (3 * c + (2 * c) ** 3.5) / (1 + (0.05 * c**1.5 * rate) ** 0.7))


def curves(law, rates=lambda *_: RATE, noise=0.02, **settings):
    random, parts = np.random.default_rng(0), []
    for number, values in enumerate(zip(*settings.values(), strict=True)):
        rate = rates(*values)
        stress = law(rate, *values) * random.lognormal(0, noise, len(rate))
        table = {"curve": f"s{number}", "shear_rate": rate, "viscosity": stress / rate}
        parts.append(pd.DataFrame(table | dict(zip(settings, values, strict=True))))
    return pd.concat(parts, ignore_index=True)


def error(predicted, data):
    return np.sqrt(np.mean(np.log10(predicted / data["viscosity"]) ** 2))


@cache
def emulsions():
    data = curves(emulsion, phi=[0.66, 0.7, 0.76, 0.82])
    return data, fit_family(data, "phi")


def window(c):
    return np.logspace(0, 3, 12) / 10**c


@pytest.mark.parametrize(
    ("law", "known", "new", "rates"),
    [
        (emulsion, {"phi": [0.65, 0.72, 0.85]}, {"phi": [0.68, 0.78]}, lambda _: RATE[::4]),
        (polymer, {"c": [0, 0.1, 0.3, 1, 3, 10]}, {"c": [0.5, 2, 6]}, lambda _: RATE),
        (
            lambda rate, c: rate * 10**c / (1 + (rate * 10 ** (c - 2)) ** 0.6),
            {"c": [1, 1.5, 2, 2.5, 3]},
            {"c": [1.25, 2.2, 3.5]},
            window,
        ),
        (
            emulsion,
            {"phi": np.repeat([0.66, 0.75, 0.85], 3), "temperature": [280, 310, 340] * 3},
            {"phi": [0.7, 0.8], "temperature": [325, 290]},
            lambda *_: RATE,
        ),
    ],
    ids=["three short curves", "dilution series", "shifted windows", "two columns"],
)
def test_it_beats_neighbours_on_new_formulations(law, known, new, rates):
    data, truth = curves(law, rates, **known), curves(law, rates, 0, **new)
    result = fit_family(data, list(known))
    baseline = interpolate_neighbours(data, truth, list(known))
    assert error(result.predict(truth), truth) < 0.8 * error(baseline, truth)
    assert result.audit.verdict == "proved"


def test_exact_curves_are_reproduced():
    assert fit_family(curves(emulsion, noise=0, phi=np.linspace(0.65, 0.85, 7)), "phi").rmse < 0.002


def test_many_curves_average_their_noise_away():
    data = curves(emulsion, noise=0.05, phi=np.linspace(0.66, 0.85, 200))
    result = fit_family(data, "phi")
    truth = curves(emulsion, noise=0, phi=[0.68, 0.75, 0.84])
    assert error(result.predict(truth), truth) < 0.006
    low, high = result.interval(data)
    assert 0.8 < data["viscosity"].between(low, high).mean() < 0.97


def test_a_measured_family_beats_neighbours(reference):
    path = reference / "data" / "families" / "hard_spheres_petekidis2004.csv"
    data, errors = read(path), {"fit": [], "neighbours": []}
    for phi, held in data.groupby("phi"):
        rest = data[data["phi"] != phi]
        errors["fit"] += list(np.log10(fit_family(rest, "phi").predict(held) / held["viscosity"]))
        errors["neighbours"] += list(
            np.log10(interpolate_neighbours(rest, held, "phi") / held["viscosity"])
        )
    rmse = {name: np.sqrt(np.mean(np.square(values))) for name, values in errors.items()}
    assert rmse["neighbours"] == pytest.approx(0.180, abs=5e-4)
    assert rmse["fit"] < 0.9 * rmse["neighbours"]
    assert fit_family(path, "phi").observations.count == len(data)


def test_stress_rises_even_where_the_data_fall_unless_told_otherwise():
    data = curves(lambda rate, c: c * (rate**-0.15 + 0.3 * rate**0.5), c=[1, 2, 3])
    rising, free = fit_family(data, "c"), fit_family(data, "c", rising=False)
    far = {"c": np.repeat([-5, 2, 9], 200), "shear_rate": np.tile(np.logspace(-8, 8, 200), 3)}
    assert np.all(np.diff(rising.model.trace(far)["stress"].reshape(3, -1)) > 0)
    assert "rising=False" in str(rising) and "rising=False" not in str(free)
    assert free.rmse < 0.012 < rising.rmse
    assert symphys.audit(free, "d(stress, shear_rate) > 0").verdict == "refuted"


def test_stray_readings_do_not_bend_the_curves():
    data = curves(emulsion, phi=[0.66, 0.7, 0.76, 0.82])
    data.loc[[0, 20, 37], "viscosity"] *= [0.02, 30, 0.05]
    truth = curves(emulsion, noise=0, phi=[0.66, 0.7, 0.76])
    assert error(fit_family(data, "phi").predict(truth), truth) < 0.03


def test_a_wandering_temperature_is_one_curve():
    data = curves(lambda rate, T: emulsion(rate, 0.7, T), temperature=[290.0, 300.0, 320.0])
    steady = fit_family(data, "temperature")
    data["temperature"] += np.random.default_rng(1).normal(0, 0.03, len(data))
    assert fit_family(data, "temperature").predict(data) == pytest.approx(
        steady.predict(data), 0.01
    )
    with pytest.raises(DataError, match="do not form curves"):
        fit_family(data.drop(columns="curve"), "temperature")


def test_yield_stress_is_found_only_where_there_is_one():
    found = emulsions()[1].yield_stress({"phi": [0.8, 0.73, 0.8]})
    assert found == pytest.approx(300 * np.array([0.18, 0.11, 0.18]) ** 2, rel=0.08)
    liquid = fit_family(curves(polymer, c=[1, 2, 3]), "c")
    assert not liquid.yield_stress({"c": np.linspace(1, 3, 9)}).any()
    table = emulsions()[1].law_parameters({"phi": 0.73}, "herschel_bulkley")
    assert table["n"][0] == pytest.approx(0.5, abs=0.03)


def test_predictions_beyond_the_data_are_flagged_and_less_sure():
    points = {"phi": [0.73, 0.95, 0.73], "shear_rate": [1, 1, 1e4]}
    table = emulsions()[1].flow_curve(points)
    assert table["outside"].tolist() == [False, True, True]
    widths = np.log(table["stress_high"] / table["stress_low"])
    assert widths[1:].min() > 1.5 * widths[0]
    with pytest.raises(RequirementError, match="shear_rate > 0"):
        emulsions()[1].predict({"phi": 0.7, "shear_rate": 0})


def test_an_unmeasured_corner_is_outside():
    data = curves(emulsion, phi=[0.66, 0.85, 0.66], temperature=[280, 280, 340])
    result = fit_family(data, ["phi", "temperature"])
    points = {"phi": [0.7, 0.84], "temperature": [300, 335], "shear_rate": 1}
    assert result.outside(points).tolist() == [False, True]
    assert not result.outside(data).any()


def test_it_saves_whole_and_repeats(tmp_path):
    data, result = emulsions()
    symphys.save(result, tmp_path / "family.json")
    loaded, points = symphys.load(tmp_path / "family.json"), {"phi": [0.68, 0.9]}
    assert isinstance(loaded, symphys.Fit) and str(loaded) == str(result)
    assert loaded.flow_curve(points).equals(result.flow_curve(points))
    assert fit_family(data, "phi").flow_curve(points).equals(result.flow_curve(points))


def test_it_exports():
    data, result = emulsions()
    namespace = {}
    exec(symphys.export(result.model, "python"), namespace)
    exported = namespace["predict"](data)
    assert exported == pytest.approx(result.predict(data), rel=1e-10)


def test_plots_show_each_curve_and_parameter():
    result = emulsions()[1]
    legend = [text.get_text() for text in result.plot({"phi": 0.9}).legends[0].texts]
    assert legend == ["phi=0.66", "phi=0.7", "phi=0.76", "phi=0.82", "new: phi=0.9 (outside)"]
    figure = result.plot_parameters("herschel_bulkley")
    assert [axis.get_ylabel() for axis in figure.axes] == ["yield stress (Pa)", "K (Pa sⁿ)", "n"]
    assert all(axis.containers[0].has_yerr for axis in figure.axes)


@pytest.fixture
def quick_network(monkeypatch):
    """The plain network, with too few steps to be slow."""
    monkeypatch.setattr(validation, "fit", lambda *a, **k: symphys.fit(*a, **k, steps=20))


@pytest.mark.usefixtures("quick_network")
def test_cross_validation_refits_the_family_beside_both_baselines():
    data, result = emulsions()
    spoiled = pd.concat([data.iloc[:1].assign(viscosity=-1.0), data], ignore_index=True)
    held_out = symphys.cross_validate(result, spoiled, by="curve")
    assert list(held_out.scores) == ["model", "neighbours", "plain network"]
    assert np.isfinite(list(held_out.scores.values())).all() and "Left out 1" in str(held_out)
    last, rest = data[data["curve"] == "s3"], data[data["curve"] != "s3"]
    assert held_out.errors["s3"] == pytest.approx(
        error(fit_family(rest, "phi").predict(last), last)
    )


@pytest.mark.usefixtures("quick_network")
def test_the_function_itself_is_cross_validated_in_any_target():
    data = emulsions()[0]
    held_out = symphys.cross_validate(fit_family, data, "phi", target="stress")
    low, _, high, _ = (data["viscosity"] * data["shear_rate"]).to_numpy().reshape(4, -1)
    between = held_out.methods["neighbours"][held_out.folds[0.7]]
    assert between == pytest.approx(low**0.6 * high**0.4)


def test_neighbours_are_exact_on_a_plane():
    def plane(rate, a, b):
        return np.exp(a - 2 * b) * rate**0.4

    data = curves(plane, noise=0, a=[0, 1, 0, 1, 3], b=[0, 0, 1, 1, 2])
    new = curves(plane, lambda *_: np.logspace(-4, 4, 5), 0, a=[0.3, -2], b=[0.6, 4])
    assert interpolate_neighbours(data, new, ["a", "b"]) == pytest.approx(new["viscosity"])


@pytest.mark.parametrize(
    ("change", "by", "problem", "message"),
    [
        ({}, "ph", DataError, "Did you mean 'phi'"),
        ({}, [], ModelError, "use fit_law"),
        ({}, ["phi", "stress"], ModelError, "formulation columns"),
        ({}, "curve", DataError, "not a number"),
        ({"T": 20.0}, ["phi", "T"], DataError, "Every curve has T = 20"),
        ({"phi": np.nan}, "phi", DataError, "empty or NaN"),
        ({"shear_rate": 1.0}, "phi", DataError, "several shear rates"),
        (dict.fromkeys("abcdefghi", 1.0), list("abcdefghi"), LimitError, "9 columns"),
    ],
)
def test_bad_input_is_named(change, by, problem, message):
    with pytest.raises(problem, match=message):
        fit_family(emulsions()[0].assign(**change), by)


def test_example_temperatures_are_in_kelvin():
    data = example_family("caggioni_carbopol_glycerin_temp")
    assert data["temperature"].unique() == pytest.approx([293.15, 303.15, 313.15])
