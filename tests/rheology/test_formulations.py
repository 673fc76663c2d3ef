"""Real formulations: categories, batches, rules, a reading on a new batch, and temperature."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import symphys
from symphys.errors import DataError, ModelError
from symphys.rheology import fit_family, interpolate_neighbours
from symphys.rheology.families.forecast import forecast
from symphys.rheology.instruments.sweeps import flow_curves

RATE = np.logspace(-2, 2, 13)


def table(stress, rates=lambda *_: RATE, **settings):
    """One curve for each set of values."""
    parts = []
    for number, values in enumerate(zip(*settings.values(), strict=True)):
        rate, named = rates(*values), dict(zip(settings, values, strict=True))
        parts.append(
            {"curve": number, **named, "shear_rate": rate, "stress": stress(rate, *values)}
        )
    return pd.concat(map(pd.DataFrame, parts), ignore_index=True)


def gel(rate, c):
    return c**2 * (10 + 2 * rate**0.5)


def gum(rate, kind, c):
    liquid = {"guar": 4 * c**3 * rate / (1 + (c * rate) ** 0.7), "tara": 9 * c * rate**0.8}
    return liquid.get(kind, gel(rate, c))


@cache
def gels():
    errors = dict(zip([1, 2, 3, 4, 5], [1.06, 0.93, 1.04, 1.05, 0.95], strict=True))
    return fit_family(table(lambda r, c: errors[c] * gel(r, c), c=list(errors)), "c")


@cache
def gums():
    data = table(gum, gum=np.repeat(["guar", "tara", "xanthan"], 4), c=[1, 1.5, 2.2, 3] * 3)
    return data, fit_family(data, ["gum", "c"])


def test_each_category_has_its_own_shape_and_trend(tmp_path):
    data, family = gums()
    truth = table(gum, gum=["guar", "tara", "xanthan"], c=[1.8, 2.6, 1.2])
    symphys.save(family, tmp_path / "gums.json")
    for result in (family, symphys.load(tmp_path / "gums.json")):
        assert result.flow_curve(truth)["stress"].to_numpy() == pytest.approx(truth["stress"], 0.1)
        assert result.yield_stress(truth[::13]) == pytest.approx([0, 0, 14.4], rel=0.1)
        assert result.audit.verdict == "proved" and not result.outside(truth).any()
    assert interpolate_neighbours(data, truth, ["gum", "c"]) * truth["shear_rate"].to_numpy() == (
        pytest.approx(truth["stress"], rel=0.1)
    )
    with pytest.raises(DataError, match="agar"):
        family.flow_curve({"gum": "agar", "c": 2})


def test_categories_alone_make_a_family():
    data = table(lambda rate, kind: gum(rate, kind, 2), gum=["guar", "xanthan"])
    predicted = fit_family(data, "gum").flow_curve(data)["stress"].to_numpy()
    assert predicted == pytest.approx(data["stress"], rel=0.1)


@pytest.mark.parametrize("c", [["1", "2", "n/a"], ["1%", "2%", "3%"]])
def test_numbers_with_text_are_no_category(c):
    with pytest.raises(DataError, match="not a number"):
        fit_family(table(lambda rate, _: gel(rate, 1), c=c), "c")


def test_named_batches_widen_the_band_to_their_scatter():
    errors = 10 ** (0.06 * np.array([1.3, -1.2, 0.2, -0.9, 1.1, -0.4]))
    data = table(
        lambda rate, lot, T: errors[lot] * gel(rate * np.exp(-0.03 * T), 1),
        lot=np.repeat(range(6), 4),
        T=[10, 25, 40, 55] * 6,
    )
    low, high = fit_family(data, "T", batch="lot").interval({"T": 30, "shear_rate": 1})
    assert 0.06 < np.log10(high / low) / 2 < 0.2
    assert low < gel(np.exp(-0.9), 1) < high


def test_one_reading_fixes_a_new_batchs_curve(tmp_path):
    family, new = gels(), table(lambda rate, c: 1.25 * gel(rate, c), c=[2.5])
    symphys.save(family.given(new[8:9]), tmp_path / "batch.json")
    batch = symphys.load(tmp_path / "batch.json")
    before, after = family.flow_curve(new), batch.flow_curve(new)
    assert after["stress"].to_numpy() == pytest.approx(new["stress"], rel=0.04)
    assert new["stress"].between(after["stress_low"], after["stress_high"]).all()
    widths = [np.log(t["stress_high"] / t["stress_low"])[8] for t in (before, after)]
    assert widths[1] < widths[0] / 2 and batch.audit.verdict == "proved"
    assert batch.yield_stress({"c": 2.5}) == pytest.approx(78, rel=0.05)
    far = {"c": [1, 5], "shear_rate": 1}
    assert batch.predict(far) == pytest.approx(family.predict(far), rel=1e-3)


def test_two_readings_tilt_the_curve_and_leave_other_categories_alone():
    family = gums()[1]
    new = table(lambda rate, *place: gum(rate, *place) * rate**0.04, gum=["tara"], c=[1.8])
    batch = family.given(new[2::8]).given(new[6:7])
    assert batch.flow_curve(new)["stress"].to_numpy() == pytest.approx(new["stress"], rel=0.06)
    assert batch.predict(new.assign(gum="guar")) == pytest.approx(
        family.predict(new.assign(gum="guar"))
    )


def test_a_family_of_the_first_format_takes_a_reading():
    family = symphys.load(Path(__file__).parents[1] / "format_1" / "family.json")
    point = {"phi": 0.75, "shear_rate": 10}
    assert family.given(point | {"viscosity": 17}).predict(point) == pytest.approx(17, rel=0.02)


def test_the_yield_stress_is_a_quantity_with_an_interval():
    c = np.array([1.5, 2.5, 4.5])
    low, high = gels().interval({"c": c}, of="yield_stress")
    assert np.all((low < 10 * c**2) & (10 * c**2 < high) & (high < 2 * low))
    assert symphys.audit(gels(), "yield_stress > 5").verdict == "proved"


def test_a_liquid_with_a_plateau_has_no_yield_stress():
    def micelles(rate, c):
        return rate * 30 * c**2 / (1 + (20 * c * rate) ** 0.97)

    family = fit_family(table(micelles, c=[1, 1.5, 2, 3]), "c")
    assert not family.yield_stress({"c": np.linspace(1, 3, 20)}).any()


def test_rules_are_built_in_and_proved():
    errors = {1: 1, 2: 1.6, 3: 2.1, 4: 2.3, 5: 2.3, 6: 2.2}
    data = table(lambda r, c: errors[c] * r / (1 + r**0.6), c=list(errors))
    rules = ["d(viscosity, c) > 0", "d(viscosity, shear_rate) < 0"]
    free, ruled = fit_family(data, "c"), fit_family(data, "c", rules=rules)
    assert symphys.audit(free, rules[0]).verdict == "refuted"
    assert [finding.verdict for finding in ruled.audit] == ["proved"] * 3
    assert ruled.rmse < free.rmse + 0.02


def test_a_rule_against_the_data_is_refuted_and_costs_no_fit():
    data = table(gel, c=[1, 4, 16])
    ruled = fit_family(data, "c", rules="stress < 1")
    assert ruled.audit.verdict == "refuted" and ruled.rmse < 0.03
    with pytest.raises(ModelError, match="stres"):
        fit_family(data, "c", rules="stres > 0")


def test_past_the_last_formulation_the_level_keeps_to_its_slope():
    def polymer(rate, c):
        return rate * 1e-3 * (1 + (4 * c) ** 3.8 / (1 + (0.1 * c**2 * rate) ** 0.7))

    family = fit_family(table(polymer, c=[0.5, 1, 1.5, 2, 3]), "c")
    at = family.predict({"c": [1, 0.5, 0], "shear_rate": 1})
    assert at[2] < at[1] and at[2] > at[1] * (at[1] / at[0]) ** 1.5


def test_below_its_own_rates_a_liquid_gets_no_thinner():
    def rates(c):
        return np.logspace(2.5 - 1.5 * c, 3, 15)

    family = fit_family(
        table(lambda r, c: r * 9**c / (1 + r * 30**c / 3e3) ** 0.7, rates, c=[1, 2, 3]), "c"
    )
    viscosity = family.predict({"c": 1, "shear_rate": [1e-4, 1e-2, 1, 10]})
    assert np.all(viscosity[:3] > 0.95 * viscosity[3])
    assert family.outside({"c": [1, 2, 3], "shear_rate": 0.5}).tolist() == [True, False, False]
    assert not family.outside(family.observations.table()).any()


def test_shift_factors_and_the_master_curve():
    def shift(T):
        return np.exp(6000 * (1 / T - 1 / 300))

    def melt(rate, T):
        return 50 * rate * shift(T) / (1 + (rate * shift(T)) ** 0.6)

    T = np.array([280.0, 300, 320, 350])
    found = fit_family(table(melt, temperature=T), "temperature").superpose(300)
    assert found.factors["a_T"].to_numpy() == pytest.approx(shift(T), rel=0.02)
    master = found.master
    assert master["stress"].to_numpy() == pytest.approx(melt(master["reduced_rate"], 300), rel=0.02)
    assert len(found.plot().axes) == 2 and "do not fall" not in str(found)
    with pytest.raises(ModelError, match="named as a temperature"):
        gels().superpose()


def test_doubt_is_greatest_far_from_the_data():
    factor, noise, _ = gels().uncertainty({"c": [3, 3.01, 7], "shear_rate": 1}, "log10(stress)")
    covariance = factor @ factor.T
    assert covariance[2, 2] > 4 * covariance[0, 0] and np.all(noise > 0)
    assert covariance[0, 1] == pytest.approx(covariance[0, 0], rel=0.1)


def test_the_joint_errors_are_those_of_the_interval():
    at = {"c": [1.5, 3, 7], "shear_rate": [0.1, 1, 1e3]}
    (factor, noise, _), multiplier = (
        gels().uncertainty(at, "log10(viscosity)"),
        stats.t.ppf(0.95, 4),
    )
    for with_noise in (False, True):
        low, high = np.log10(gels().interval(at, of="stress", noise=with_noise))
        size = np.sqrt((factor**2).sum(axis=1) + with_noise * noise**2)
        assert (high - low) / 2 == pytest.approx(multiplier * size)


@pytest.mark.parametrize(
    "of", ["d(stress, c)", "d(stress, shear_rate)", "stress(shear_rate=10)/stress"]
)
def test_any_formula_of_the_curves_has_an_interval(of):
    at, step = {"c": 3.0, "shear_rate": 1.0}, 1e-6
    truth = {
        "d(stress, c)": (gel(1, 3 + step) - gel(1, 3)) / step,
        "d(stress, shear_rate)": (gel(1 + step, 3) - gel(1, 3)) / step,
    }.get(of, gel(10, 3) / gel(1, 3))
    low, high = gels().interval(at, of=of, noise=False)
    assert 0 < low < truth < high < 2 * truth
    assert np.shape(gels().interval({"c": [], "shear_rate": []}, of=of)) == (2, 0)
    with pytest.raises(ModelError, match="index_3 is a step"):
        gels().interval(at, of="2*index_3")


def test_the_first_figure_is_the_error_on_a_new_formulation(tmp_path):
    batches = dict(enumerate(np.random.default_rng(0).lognormal(0, 0.15, 6), 2))
    data = pd.DataFrame(table(lambda r, c: batches[c] * gel(r, c), c=list(batches)))
    family, errors = fit_family(data, "c"), []
    for _, held in data.groupby("c"):
        model = forecast(flow_curves(data.drop(held.index), "c")).model
        errors += list(np.log10(model.evaluate("stress", held) / held["stress"]))
    assert family.held_out_rmse == pytest.approx(np.sqrt(np.mean(np.square(errors))), rel=0.3)
    assert f"error of {family.held_out_rmse:.4g} on new formulations" in str(family).split("\n")[0]
    batch = family.given({"c": 2.5, "shear_rate": 1, "stress": 70})
    symphys.save(batch, tmp_path / "batch.json")
    again, at = symphys.load(tmp_path / "batch.json"), {"c": 2.5, "shear_rate": [0.1, 10]}
    assert again.shape_rmse == family.shape_rmse < family.held_out_rmse / 3
    assert np.array_equal(again.interval(at, noise=False), batch.interval(at, noise=False))


def test_one_reading_does_not_vouch_for_a_shape_that_varies():
    tilts = dict(enumerate([0.1, -0.1, 0.05, -0.12, 0.08, -0.04], 2))
    data = table(lambda r, c: c**2 * r ** (0.5 + tilts[c]), c=list(tilts))
    batch = fit_family(data, "c").given({"c": 4.5, "shear_rate": 1, "stress": 4.5**2})
    low, high = batch.interval({"c": 4.5, "shear_rate": 30}, of="stress")
    assert low < 4.5**2 * 30**0.4 and high > 4.5**2 * 30**0.6


def test_the_stated_error_counts_the_ends_as_a_new_fit_would_predict_them():
    data = table(lambda r, phi: gel(r, 1) * (phi - 0.63) ** 2, phi=[0.65, 0.7, 0.8])
    family, errors = fit_family(data, "phi"), []
    for _, held in data.groupby("phi"):
        model = forecast(flow_curves(data.drop(held.index), "phi")).model
        errors += list(np.log10(model.evaluate("stress", held) / held["stress"]))
    assert family.held_out_rmse == pytest.approx(np.sqrt(np.mean(np.square(errors))), rel=0.15)


@pytest.mark.parametrize(
    ("size", "values", "law"),
    [
        (lambda c: c**2, [0.1, 0.3, 1, 3, 10], "a power law"),
        (np.exp, [-2, -1, 0, 1, 2], "an exponential"),
    ],
)
def test_the_dependence_is_named_for_stress_and_not_for_its_logarithm(size, values, law):
    family = fit_family(table(lambda r, c: gel(r, 1) * size(c), c=values), "c")
    assert f"Stress follows c as {law} " in str(family)
