import numpy as np
import pandas as pd
import problems
import pytest
from numpy.testing import assert_allclose
from problems import chi_squared, noisy_runs, positive, predator_and_prey

import symphys
from symphys import Model, Net, Param, State, fit
from symphys.errors import DataError, FitError

DECAY = Model({"x": State("-k*x", "x0")}, positive("k x0"))


@pytest.mark.parametrize(
    ("name", "least", "values"),
    [
        ("pinene", 19.8722, {"k1": 5.926e-5, "k3": 2.047e-5, "k4": 2.745e-4, "k5": 3.998e-5}),
        ("gas_oil", 5.2366e-3, {"a": 11.847, "b": 8.345, "c": 1.001}),
        ("theophylline", 150.541, {"ke": 0.08970, "V": 0.45430}),
        ("stat5", 47.98, {"decay": 0.02698, "eo": 0.00617, "kp": 15767}),
    ],
)
def test_published_optima_are_found_from_starts_of_one(reference, name, least, values):
    model, sigmas = getattr(problems, name)()
    table = pd.read_csv(reference / f"data/dynamics/{name}.csv")
    result = fit(model, table, list(sigmas), sigma=sigmas)
    assert chi_squared(result.model, table, sigmas) == pytest.approx(least, rel=1e-4)
    assert {k: result.params[k] for k in values} == pytest.approx(values, rel=2e-3)
    assert result.converged


def test_an_oscillation_is_found_from_a_frequency_far_off():
    equations, time = {"v": State("-k*x - c*v", 0), "x": State("v", "x0")}, np.linspace(0, 0.5, 200)
    exact = Model(equations, {"k": 9e4, "c": 0.05, "x0": 2}).predict({"time": time})
    table = {"time": time, "x": np.random.default_rng(0).normal(exact, 0.1)}
    assert fit(Model(equations, positive("k c x0")), table).params["k"] == pytest.approx(9e4, 1e-3)


def test_cycles_are_found_from_the_prey_alone():
    true = {"growth": 1.5, "attack": 1.0, "gain": 0.8, "death": 3.0}
    truth = predator_and_prey("attack*prey*predators", **true)
    table = noisy_runs(truth, [(1, 1)], np.linspace(0, 15, 60), 0.05)
    model = predator_and_prey("attack*prey*predators", **positive(" ".join(true)))
    assert fit(model, table, "prey").params == pytest.approx(true, rel=0.15)


def test_a_fit_equals_that_of_the_closed_form():
    time = np.linspace(0, 3, 30)
    table = {"time": time, "x": np.random.default_rng(0).normal(2 * np.exp(-0.7 * time), 0.02)}
    ours, closed = fit(DECAY, table), fit(Model({"x": "x0*exp(-k*time)"}, DECAY.params), table)
    assert ours.params == pytest.approx(closed.params, rel=1e-6)
    assert ours.stderr == pytest.approx(closed.stderr, rel=0.2)
    assert_allclose(ours.model.domain["x"], ours.predict({"time": [0, 3]})[::-1])


def test_a_row_with_no_measurement_still_drives_the_run(tmp_path):
    model = Model({"h": State("pump - k*h", 0)}, positive("k"), by="run")
    table = pd.DataFrame({"run": "A", "time": np.arange(1.0, 9), "pump": [0, 5, 0, 0, 2, 0, 0, 0]})
    table["h"] = model.with_values({"k": 0.3}).predict(table)
    table.loc[[1, 4], "h"] = np.nan
    result = fit(model, table)
    assert result.params["k"] == pytest.approx(0.3, rel=1e-6)
    symphys.save(result, tmp_path / "fit.json")
    assert str(symphys.load(tmp_path / "fit.json")) == str(result)


def test_a_start_that_blows_up_is_only_rejected():
    model, time = Model({"x": State("k*x**2", 1)}, {"k": 1.0}), np.linspace(0, 9, 20)
    assert fit(model, {"time": time, "x": 1 / (1 - time / 10)}).params["k"] == pytest.approx(0.1)
    doomed = Model({"x": State("k*x**2", 1)}, {"k": Param(1, bounds=(1, 2))})
    with pytest.raises(FitError, match="blows up at time = 1 in the run"):
        fit(doomed, {"time": time, "x": time})


def test_faults_of_a_file_name_its_row(tmp_path):
    (tmp_path / "run.csv").write_text("time,x\n0,1\n2,0.5\n1,0.7\n3,0.2\n")
    with pytest.raises(DataError, match=r"backwards at data row 3 of run\.csv, time = 1"):
        fit(DECAY, tmp_path / "run.csv")


def test_a_hidden_term_is_recovered_from_noisy_runs():
    truth = predator_and_prey("prey*predators", growth=1.0, gain=0.6, death=1.2)
    table = noisy_runs(truth, [(1, 1), (3, 0.5), (2, 2)], np.linspace(0, 12, 40), 0.05)
    eaten, known = Net(["prey", "predators"]), Param(1, fixed=True)
    model = predator_and_prey(eaten, growth=known, **positive("gain death"))
    result = fit(model, table, ["prey", "predators"])
    exact = truth.trace(table)
    assert (
        np.std(result.model.evaluate("eaten", table) - exact["eaten"]) < 0.04 * exact["eaten"].std()
    )
    assert result.params == pytest.approx({"growth": 1, "gain": 0.6, "death": 1.2}, rel=0.03)
    low, high = result.interval(table, of="eaten")
    assert np.mean((low < exact["eaten"]) & (exact["eaten"] < high)) > 0.8
    banded = {axis.get_ylabel() for axis in result.plot().axes if axis.collections}
    assert banded == {*result.errors, "eaten"}


def test_runs_are_drawn_when_a_network_is_only_evaluated_again():
    time = np.linspace(0.1, 3, 15)
    model = Model({"g": Net(["u"], (1,)), "x": State("-g(u=x)", 1)})
    result = fit(model, {"time": time, "x": np.exp(-time) + 0.01 * np.cos(40 * time)}, starts=1)
    assert result.plot().axes[0].get_ylabel() == "x"


def test_a_network_may_stand_in_the_output_alone():
    time = np.linspace(0, 3, 40)
    gain = np.random.default_rng(0).uniform(0, 2, 40)
    equations = {"x": State("-k*x", 1), "f": Net(["gain"], (2,)), "y": "f*x"}
    table = {"time": time, "gain": gain, "y": (1 + np.tanh(gain)) * np.exp(-0.7 * time)}
    assert fit(Model(equations, {"k": 1}), table).params["k"] == pytest.approx(0.7, rel=0.01)
