"""A whole measuring run: its sweeps, holds and rests, and the readings that cannot be trusted."""

import io

import numpy as np
import pandas as pd
import pytest

from symphys.rheology import fit_law, interpolate_neighbours, read

SWEEP = np.logspace(-1, 2, 13)
NOISE = np.random.default_rng(0).normal(size=400)


def saved(**columns):
    return io.StringIO(pd.DataFrame(columns).to_csv(index=False))


def gel(rate):
    return 8 + 3 * np.sqrt(rate)


@pytest.mark.parametrize(
    "parts",
    [
        [("hold", np.full(30, 50.0)), ("rest", np.zeros(9)), ("up", SWEEP), ("down", SWEEP[::-1])],
        [("hold", 100 + 0.2 * NOISE[:40]), ("up", SWEEP)],
        [("down", np.repeat(SWEEP[::-1], 8))],
        [("up", np.tile(SWEEP, 3))],
        [("up", np.linspace(0.1, 100, 900))],
        [("up", np.geomspace(0.01, 100, 60) * np.exp(0.2 * NOISE[:60]))],
        [("rest", 1e-5 * NOISE[:50])],
    ],
    ids=["loop", "pre-shear", "stairs", "repeats", "dense ramp", "noisy rates", "noise at rest"],
)
def test_steps_are_named(parts):
    rate = np.concatenate([rates for _, rates in parts])
    found = read(saved(rate=rate, stress=gel(np.abs(rate))))
    assert found["step"].tolist() == [name for name, rates in parts for _ in rates]


def test_a_files_own_step_column_stays():
    found = read(saved(step=np.repeat([1, 2], 13), rate=np.tile(SWEEP, 2), stress=5))
    assert found["step"].unique().tolist() == [1, 2]


@pytest.mark.parametrize("reader", [read, pd.read_csv])
def test_a_law_is_fitted_to_the_sweeps_alone(reader):
    rate = np.r_[np.full(60, 30.0), SWEEP]
    stress = gel(rate) * np.r_[np.linspace(3, 1.2, 60), np.ones(13)]
    result = fit_law(reader(saved(shear_rate=rate, stress=stress)), "herschel_bulkley")
    assert result.params["yield_stress"] == pytest.approx(8)
    assert "Left out 60 readings of holds" in str(result)


def test_holds_at_several_rates_make_a_curve_of_their_settled_readings():
    rate, age = np.repeat(SWEEP, 30), np.tile(np.arange(30), 13)
    data = {"curve": rate, "shear_rate": rate, "stress": gel(rate) * (1 + (age < 15))}
    data = pd.concat(pd.DataFrame(data).assign(c=c) for c in (1, 2))
    found = interpolate_neighbours(data, {"c": 1.5, "shear_rate": SWEEP}, "c")
    assert found * SWEEP == pytest.approx(gel(SWEEP))


@pytest.mark.parametrize(("up", "said"), [(1.3, "30% higher on the way up"), (1.01, "agree")])
def test_hysteresis_is_reported(up, said):
    data = {"shear_rate": np.r_[SWEEP, SWEEP[::-1]]}
    data["stress"] = gel(data["shear_rate"]) * np.repeat([up, 1], 13)
    assert said in str(fit_law(data, "herschel_bulkley"))


def test_logged_channels_cut_no_sweep_and_settings_do():
    rate = np.tile(np.repeat(SWEEP[::-1], 9), 2)
    row, clay = np.arange(len(rate)), np.repeat([2, 4], len(rate) // 2)
    channels = {"pressure": row // 11, "heater": 60 + (row // 5) % 3, "fan": NOISE[row] > 0}
    stress = clay * gel(rate) * (1 + 0.01 * NOISE[row + 100])
    found = read(saved(rate=rate, stress=stress, clay=clay, **channels))
    assert found["curve"].unique().tolist() == ["clay=2", "clay=4"]
    one = {name: values[clay == 2] for name, values in channels.items()}
    assert (
        read(saved(rate=rate[clay == 2], stress=stress[clay == 2], **one))["curve"].nunique() == 1
    )


@pytest.mark.parametrize("name", ["ɣ̇ in 1/s", "Afschuifsnelheid [1/s]"])
def test_a_measured_rate_is_not_replaced_by_a_derived_one(name):
    found = read(saved(**{name: [10, 20], "stress": [5.1, 8.1], "viscosity": [0.5, 0.4]}))
    assert found["shear_rate"].tolist() == [10, 20]
    assert "stress over viscosity" in read(saved(stress=[5], viscosity=[2])).attrs["notes"][0]


def test_readings_lost_in_the_offset_are_set_aside():
    found = read(saved(rate=SWEEP, stress=0.001 * SWEEP - 0.0005))
    assert found["usable"].tolist() == (found["stress"] > 0.0016).tolist()
    torque = {"Torque [µNm]": 0.2 * SWEEP}
    assert read(saved(rate=SWEEP, stress=SWEEP, **torque))["usable"].tolist() == list(SWEEP > 0.5)


def test_a_gels_residual_stress_is_no_floor():
    stress = np.r_[-4, gel(SWEEP[1:])]
    assert read(saved(rate=SWEEP, stress=stress))["usable"].sum() == 12


def test_rheoplus_text():
    def interval(number, readings):
        return (
            f"Interval:\t\t\t{number}\nNumber of Data Points:\t\t\t2\n\nMeasuring Profile:\n"
            "  Shear Rate\t\t\td(gamma)/dt = 0,5 ... 20 1/s log\n\n"
            "Meas. Pts.\tShear Rate\tShear Stress\tTorque\tStatus\n\t[1/s]\t[mPa]\t[µNm]\t[]\n"
            + "".join(f"{k}\t{reading}\t31,5\tDy_auto\n" for k, reading in enumerate(readings, 1))
        )

    head = "\nData Series Information\nName:\t\t\t{}\nNumber of Intervals:\t\t\t2\n\n"
    text = head.format("Sauce A") + interval(1, ["0,5\t1.200", "20\t4.400,5"])
    text += "\n" + interval(2, ["20\t4300", "0,5\t1100"])
    text += head.format("Sauce B") + interval(1, ["0,5\t90", "20\t700"])
    found = read(io.BytesIO(text.encode("cp1252")))
    assert found["curve"][::2].tolist() == ["Sauce A, interval 1", "Sauce A, interval 2", "Sauce B"]
    assert found["stress"].tolist() == pytest.approx([1.2, 4.4005, 4.3, 1.1, 0.09, 0.7])
    assert found["step"][::2].tolist() == ["up", "down", "up"]


def test_rheoplus_workbook(reference):
    found = read(reference / "data" / "instruments" / "rheoplus_flow.xlsx")
    assert found.groupby("curve").size().tolist() == [25] * 8
    assert found.loc[0, ["shear_rate", "stress", "viscosity"]].tolist() == [0.00986, 1.05, 106]


def test_replicates_are_interpolated_one_by_one():
    rates = [SWEEP, SWEEP[:-4] * 1.0001, SWEEP[3:] * 0.9999]
    data = pd.concat(
        pd.DataFrame({"c": c, "shear_rate": rate, "stress": c * scale * rate**0.4})
        for c in (1, 4)
        for scale, rate in zip((1, 2, 0.5), rates, strict=True)
    )
    at = np.array([0.001, 0.3, 1e4])
    found = interpolate_neighbours(data, {"c": 2.5, "shear_rate": at}, "c")
    assert found == pytest.approx(2 * at**-0.6)
