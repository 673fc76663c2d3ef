import numpy as np
import pandas as pd
import pytest
import sympy
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

import symphys
from symphys import Net, Param
from symphys.errors import DataError, ModelError
from symphys.rheology import (
    derive_kinetics,
    fit_kinetics,
    kinetic_model,
    paper_suspension,
    simulate,
)
from symphys.symbolic.atoms import symbol

TRUTH = {"eta_0": 8.0, "eta_inf": 0.05, "tau": 2.0, "p": 0.8, "kappa_D": 0.04}
STEPS = {"time": np.arange(1, 161) / 2, "shear_rate": np.repeat([0.1, 10, 1, 0.02], 40)}


def integrated(time, rate, ramp=False, start=None, constants=TRUTH):
    """Viscosity by numerical integration of the kinetic equation, from row to row."""
    eta_0, eta_inf, tau, p, kappa = constants.values()
    structure = [1 / (1 + (tau * abs(rate[0])) ** p) if start is None else start]
    for row in range(1, len(time)):

        def change(t, S, row=row):
            now = np.interp(t, time, rate) if ramp else rate[row]
            return kappa * (1 - S) - kappa * (tau * abs(now)) ** p * S

        span = time[row - 1 : row + 1]
        structure.append(solve_ivp(change, span, structure[-1:], rtol=1e-11, atol=1e-13).y[0, -1])
    S = np.array(structure)
    return (S / eta_0**0.5 + (1 - S) / eta_inf**0.5) ** -2


def measured(history, noise=0.0, seed=0, **protocol):
    exact = simulate(kinetic_model(**TRUTH), history, **protocol)["stress"].to_numpy()
    return history | {
        "stress": exact * 10 ** np.random.default_rng(seed).normal(0, noise, len(exact))
    }


def test_the_closed_form_solves_the_kinetic_equation():
    derived = derive_kinetics()
    S, t = symbol("S"), symbol("t")
    known = {symbol("k"): derived["relaxation"], symbol("S_eq"): derived["equilibrium"]}
    path = derived["step"].subs(known)
    assert sympy.simplify(path.diff(t) - derived["kinetics"].subs(S, path)) == 0
    assert sympy.simplify(path.subs(t, 0)) == symbol("S_before")


def test_a_long_step_ends_on_the_papers_flow_curve():
    steady, rates = paper_suspension(), np.logspace(-5, 1, 7)
    model = kinetic_model(
        eta_0="1e-3 / (1 - 3*phi/0.64)**2",
        eta_inf="1e-3 / (1 - phi/0.64)**2",
        tau=steady.params["tau"].value,
        p=1,
        kappa_D="1/tau",
    )
    result = simulate(model, {"time": np.arange(7) * 1e5, "shear_rate": rates, "phi": 0.15})
    assert_allclose(result["viscosity"], steady.predict({"phi": 0.15, "rate": rates}), rtol=1e-12)


def test_steps_match_numerical_integration():
    time, rate = np.array([0, 1, 1.5, 9, 10, 30.0]), np.array([1, 20, -5, 0, 0, 0.3])
    result = simulate(kinetic_model(**TRUTH), {"time": time, "shear_rate": rate})
    assert_allclose(result["viscosity"], integrated(time, rate), rtol=1e-8)
    assert_allclose(result["stress"], result["viscosity"] * rate)


def test_ramps_match_numerical_integration():
    time, rate = np.linspace(0, 60, 21), np.interp(np.arange(21), [0, 10, 20], [0, 30, 0])
    result = simulate(kinetic_model(**TRUTH), {"time": time, "shear_rate": rate}, between="ramp")
    assert_allclose(result["viscosity"], integrated(time, rate, ramp=True), rtol=1e-7)


def test_histories_are_independent_and_may_be_interleaved():
    table = pd.DataFrame(
        {
            "time": [1, 2, 3, 4.0],
            "shear_rate": [5, 1, 5, 1],
            "run": list("abab"),
            "was": [0, 9] * 2,
        },
        index=[10, 11, 12, 13],
    )
    result = simulate(kinetic_model(**TRUTH), table, by="run", preshear="was")
    assert_allclose(result["viscosity"][[10, 12]], integrated([0, 1, 3], [0, 5, 5])[1:], rtol=1e-8)
    assert_allclose(result["viscosity"][[11, 13]], integrated([0, 2, 4], [9, 1, 1])[1:], rtol=1e-8)
    assert result["time"].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("between", ["hold", "ramp"])
def test_known_constants_are_recovered(between):
    rate = (
        STEPS["shear_rate"] if between == "hold" else np.interp(range(160), [0, 80, 159], [0, 9, 0])
    )
    stress = rate * integrated(STEPS["time"], rate, between == "ramp")
    result = fit_kinetics(
        {"time": STEPS["time"], "shear_rate": rate, "stress": stress}, between=between
    )
    assert result.params == pytest.approx(TRUTH, rel=1e-6 if between == "hold" else 1e-4)
    assert result.converged and not result.undetermined
    assert result.equilibrium_rmse > 100 * result.rmse


def test_standard_errors_match_scipys():
    data = measured(STEPS, 0.01)
    result = fit_kinetics(data)

    def residuals(values):
        model = result.model.with_values(dict(zip(TRUTH, values, strict=True)))
        return np.log10(simulate(model, STEPS)["stress"] / data["stress"])

    peer = least_squares(residuals, list(TRUTH.values()), x_scale="jac", xtol=1e-14, ftol=1e-14)
    errors = np.sqrt(np.diag(np.linalg.inv(peer.jac.T @ peer.jac)) * 2 * peer.cost / (160 - 5))
    assert_allclose(list(result.params.values()), peer.x, rtol=1e-5)
    assert_allclose(list(result.stderr.values()), errors, rtol=1e-3)


def test_the_result_predicts_plots_and_saves(tmp_path):
    result = fit_kinetics(measured(STEPS, 0.01), p=Param(0.8, fixed=True))
    new = measured({"time": STEPS["time"], "shear_rate": np.repeat([3, 0.05, 30, 1], 40)}, 0.01, 1)
    viscosity = new["stress"] / new["shear_rate"]
    assert_allclose(result.predict(new), viscosity, rtol=0.1)
    low, high = result.interval(new)
    assert 0.8 < np.mean((low < viscosity) & (viscosity < high)) < 0.97
    assert (result.outside(new) == (new["shear_rate"] > 10)).all()
    assert len(result.plot().axes) == 2
    symphys.save(result, tmp_path / "fit.json")
    loaded = symphys.load(tmp_path / "fit.json")
    assert (loaded.predict(new) == result.predict(new)).all() and len(loaded.plot().axes) == 2
    again = simulate(loaded.model, new)
    assert_allclose(again["viscosity"], result.predict(new), rtol=1e-14)


def test_a_constant_may_depend_on_the_sample():
    history = {k: np.tile(v, 2) for k, v in STEPS.items()} | {"c": np.repeat([1.0, 3], 160)}
    truth = kinetic_model({"a": 8, "b": 1.5}, **TRUTH | {"eta_0": "a * c**b"})
    data = simulate(truth, history, by="c")
    result = fit_kinetics(data, by="c", eta_0="a * c**b", params={"a": Param(1, log=True), "b": 1})
    assert [result.params[name] for name in ("a", "b", "kappa_D")] == pytest.approx([8, 1.5, 0.04])


def test_intervals_of_a_file_join_into_one_history(tmp_path):
    table = pd.DataFrame(measured(STEPS)).assign(curve=np.repeat(list("abcd"), 40))
    table["time"] -= np.repeat([0, 20, 40, 60], 40)
    table.to_csv(tmp_path / "test.csv", index=False)
    with pytest.raises(DataError, match="does not change within any history.*by='file'"):
        fit_kinetics(tmp_path / "test.csv")
    assert fit_kinetics(tmp_path / "test.csv", by="file").params == pytest.approx(TRUTH)


def test_a_structure_that_keeps_up_leaves_its_speed_undetermined():
    stress = simulate(kinetic_model(**TRUTH | {"kappa_D": 1e6}), STEPS)["stress"]
    assert "kappa_D" in fit_kinetics(STEPS | {"stress": stress}).undetermined


def test_rows_that_are_left_out_still_shear_the_sample():
    data = measured(STEPS)
    data["stress"][40:60] = -1
    result = fit_kinetics(data, settle=2)
    assert result.params == pytest.approx(TRUTH)
    assert "Left out 20 of 160 rows" in str(result) and "3 more rows, before 2 s" in str(result)


def test_refusals():
    model = kinetic_model()
    with pytest.raises(DataError, match="Time runs backwards at row 2"):
        simulate(model, {"time": [0, 2, 1], "shear_rate": 1})
    with pytest.raises(ModelError, match="from kinetic_model"):
        simulate(paper_suspension(), STEPS)
    with pytest.raises(ModelError, match="linear in S_before"):
        simulate(kinetic_model(tau="1 + S_before"), STEPS)
    with pytest.raises(DataError, match="too few"):
        fit_kinetics(measured(STEPS), settle=79)


def test_a_jump_may_be_written_as_two_rates_at_one_time():
    model, jump = kinetic_model(**TRUTH), {"time": [0, 5, 5, 9], "shear_rate": [1, 1, 20, 20]}
    exact = integrated([0, 5, 9], [1, 1, 20])[[0, 1, 1, 2]]
    for between in ("hold", "ramp"):
        assert_allclose(simulate(model, jump, between=between)["viscosity"], exact, rtol=1e-8)


def test_houskas_law_follows_its_closed_form_and_is_recovered(tmp_path):
    true = {"yield_0": 2, "yield_1": 9, "K_0": 0.5, "K_1": 1.5, "n": 0.8}
    true |= {"building": 0.05, "breaking": 0.02, "m": 0.9}
    model, time = kinetic_model(law="houska", **true), np.linspace(0, 9, 10)
    speed = 0.05 + 0.02 * 10**0.9
    S = 0.05 / speed + (1 - 0.05 / speed) * np.exp(-speed * time)
    found = simulate(model, {"time": time, "shear_rate": 10}, preshear=0)
    assert_allclose(found["stress"], 2 + 9 * S + (0.5 + 1.5 * S) * 10**0.8, rtol=1e-8)
    steps = {"time": np.arange(120.0), "shear_rate": np.repeat([1, 30, 0, 0.1, 100, 4], 20)}
    result = fit_kinetics(simulate(model, steps), law="houska")
    assert result.params == pytest.approx(true, rel=1e-4)
    symphys.save(result, tmp_path / "fit.json")
    loaded = symphys.load(tmp_path / "fit.json")
    assert (loaded.predict(steps) == result.predict(steps)).all() and len(loaded.plot().axes) == 2


def test_a_constant_may_depend_on_the_structure():
    model = kinetic_model(**TRUTH | {"tau": "2*S", "p": 1})
    found = simulate(model, {"time": [0, 1e4], "shear_rate": [1, 3]})
    assert_allclose(found["S"], [1 / 2, 1 / 3], rtol=1e-8)


def test_cement_needs_a_yield_stress_and_gains_by_a_network(reference):
    steps = pd.read_csv(reference / "data/thixotropy/cement_steps.csv")
    law = fit_kinetics(steps, law="houska", preshear=0)
    assert law.rmse < 0.036 < law.equilibrium_rmse
    breaking = Net(["S", "shear_rate"], hidden=(3,))
    assert fit_kinetics(steps, law="houska", preshear=0, breaking=breaking).rmse < 0.9 * law.rmse


def test_blood_lags_as_the_kinetics_say_after_the_first_second(reference):
    result = fit_kinetics(reference / "data/thixotropy/blood_steps.csv", settle=1)
    assert result.rmse < 0.7 * result.equilibrium_rmse
    assert "kappa_D" not in result.undetermined


def test_a_closed_form_has_the_errors_of_its_parameters_along_a_history(tmp_path):
    constants = {"eta_0": 8, "eta_inf": 0.05, "tau": 2, "p": 0.8, "kappa_D": 0.04}
    steps = {"time": np.arange(60.0), "shear_rate": np.repeat([0.1, 10, 1, 0.02], 15)}
    data = simulate(kinetic_model(**constants), steps)[["time", "shear_rate", "viscosity"]]
    data["viscosity"] *= np.random.default_rng(0).lognormal(0, 0.02, 60)
    symphys.save(fit_kinetics(data), tmp_path / "fit.json")
    result = symphys.load(tmp_path / "fit.json")
    new = {"time": [0, 4, 9], "shear_rate": [1, 3, 0.5]}
    step = {"S_before": 0.5, "shear_rate": 1, "duration": 3}
    roots = result.uncertainty(new).parameters

    def structure(name, factor):
        model = kinetic_model(**result.params | {name: factor * result.params[name]})
        return np.r_[simulate(model, new)["S"], model.evaluate("S", step)]

    slopes = np.array([structure(k, 1 + 1e-4) - structure(k, 1 - 1e-4) for k in result.params])
    slopes[list(result.params).index("p")] /= result.params["p"]
    factors = np.vstack([result.uncertainty(rows, "S").factor for rows in (new, step)])
    assert factors == pytest.approx(slopes.T @ roots / 2e-4, rel=1e-3, abs=1e-7)
    low, high = result.interval(new, of="S", noise=False)
    assert np.all((low < result.predict(new, "S")) & (result.predict(new, "S") < high))
    assert {"time", "shear_rate"} <= {*symphys.suggest(result)}
