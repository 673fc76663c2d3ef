import pickle
import signal

import mpmath
import numpy as np
import pandas as pd
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import symphys
from symphys import Model, Net, Param, Root, State
from symphys.errors import DataError, LimitError, ModelError, RequirementError

DOSING = Model(
    {"gut": State("-ka*gut", initial="dose"), "conc": State("ka*gut/V - ke*conc", initial=0)},
    params={"ka": 2.0, "ke": 0.1, "V": 0.5},
    by="subject",
)
TANK = Model({"h": State("pump - h", 0)}, by="run")
SIZES = st.floats(-4, 4).map(lambda power: 10.0**power)
TIMES = st.lists(st.floats(0, 5), min_size=1, max_size=8).map(sorted).map(np.array)


def bateman(time, dose, ka=2.0, ke=0.1, V=0.5):
    return dose * ka / V / (ka - ke) * (np.exp(-ke * time) - np.exp(-ka * time))


@settings(max_examples=25)
@given(TIMES, SIZES, st.floats(0.2, 7).map(lambda power: 10.0**power))
def test_a_chain_follows_its_closed_form_however_stiff(time, dose, ka):
    found = DOSING.with_values({"ka": ka}).predict({"time": time, "dose": dose})
    assert_allclose(found, bateman(time, dose, ka), rtol=1e-7, atol=1e-12 * dose)


@settings(max_examples=4)
@given(st.floats(0.1, 3), st.floats(0.1, 2))
def test_a_driven_pendulum_follows_mpmath(angle, push):
    equations = {"v": State("F*cos(t) - sin(x)", 0), "x": State("v", "x0")}
    found = Model(equations, time="t").predict({"t": [1, 2], "x0": angle, "F": push})
    exact = mpmath.odefun(
        lambda t, y: [y[1], push * mpmath.cos(t) - mpmath.sin(y[0])], 0, [angle, 0]
    )
    assert_allclose(found, [float(exact(t)[0]) for t in (1, 2)], atol=1e-8)


def test_runs_may_be_interleaved_and_have_their_own_values():
    ka = Param(1, per="subject", values={"A": 2.0, "B": 5.0})
    model = DOSING.updated({"ka": ka})
    table = {"subject": list("ABBA"), "time": np.array([1, 0.5, 2, 3]), "dose": [4, 1, 1, 4]}
    exact = bateman(table["time"], np.array(table["dose"]), np.array([2, 5, 5, 2]))
    assert_allclose(model.predict(table), exact, rtol=1e-8)
    assert_allclose(model.select(subject="B").predict({"time": 2, "dose": 1}), exact[2], rtol=1e-8)
    assert model.predict({"subject": [], "time": [], "dose": []}).shape == (0,)


def test_inputs_hold_or_ramp_and_runs_start_where_asked():
    table, nodes = {"time": [1, 2, 4], "pump": [1, 3, -1]}, {"V": State("pump", 10)}
    assert_allclose(Model(nodes).predict(table), [11, 14, 12])
    assert_allclose(Model(nodes, between="ramp").predict(table), [11, 13, 15])
    assert_allclose(Model(nodes, start="first").predict(table), [10, 13, 11])
    assert_allclose(Model(nodes, start=-1).predict(table), [12, 15, 13])


def test_a_rate_may_use_a_root_a_network_a_derivative_and_another_rate():
    time, line = np.array([0.5, 2]), Net.from_weights(["x"], [[[-2.0]]], [[0.0]])
    root = Model({"r": Root("r**3 = x**3", (0, 2)), "x": State("-2*r", 1)})
    slope = Model({"U": "x**2", "x": State("-d(U, x)", 1)})
    other = Model({"y": State("2*(1 - y)", 0), "z": "3*y", "x": State("-d(z, time)/3", 1)})
    for model in (root, slope, other, Model({"g": line, "x": State("g", 1)})):
        assert_allclose(model.predict({"time": time}), np.exp(-2 * time), rtol=1e-7)


def test_derivatives_in_time_follow_the_states():
    model, time = Model({"v": State("-x", 0), "x": State("v", 1), "y": "time * x**2"}), np.r_[1, 2]
    t = sympy.Symbol("t")
    for order in (1, 2):
        exact = sympy.lambdify(t, (t * sympy.cos(t) ** 2).diff(t, order))(time)
        found = model.evaluate(f"d(y{', time' * order})", {"time": time})
        assert_allclose(found, exact, rtol=1e-7)
    for text in ("d(conc, dose)", "conc - conc(time=0)"):
        with pytest.raises(ModelError, match="with the state conc held"):
            DOSING.evaluate(text, {"time": 1, "dose": 1})


def test_the_rates_are_an_ordinary_model():
    rates = DOSING.rates()
    assert rates.inputs == ("gut", "conc") and not rates.states and rates.rates() is rates
    point = {"gut": 3.0, "conc": 2.0}
    for own in (rates, pickle.loads(pickle.dumps(rates))):
        assert own.evaluate("d(gut + V*conc, time)", point) == pytest.approx(-0.1)
    assert rates.rename({"gut": "g"}).evaluate("d(g, time)", {"g": 3, "conc": 0}) == -6
    assert list(rates.box({"gut": (0, 1), "conc": (0, 1), "dose": 1, "time": 1})) == list(point)
    with pytest.raises(ModelError, match="No rate depends on 'time'"):
        rates.evaluate("time * gut", point)
    with pytest.raises(ModelError, match=r"model\.rates\(\)"):
        DOSING.to_sympy()


def test_a_term_can_be_read_at_given_states():
    model = Model({"g": "x**2", "x": State("-g", 1)})
    assert model.evaluate("g", {"x": 3}) == 9
    for expression, table in (("x", {"x": 3}), ("g", {"x": 3, "t": 1})):
        with pytest.raises(DataError, match="no column 'time'"):
            model.evaluate(expression, table)


def test_models_with_states_are_saved_renamed_cut_and_reused(tmp_path):
    table = {"time": np.array([1.0, 3]), "dose": 2}
    exact = bateman(table["time"], 2)
    symphys.save(DOSING, tmp_path / "model.json")
    loaded = symphys.load(tmp_path / "model.json")
    assert str(loaded) == str(DOSING) and "State(-ka*gut, initial=dose)" in str(loaded)
    assert loaded.timing.by == "subject"
    renamed = DOSING.rename({"time": "t", "gut": "G", "dose": "D"})
    assert_allclose(renamed.predict({"t": table["time"], "D": 2}), exact, rtol=1e-8)
    gut = renamed.part("G")
    assert list(gut.params) == ["ka"] and gut.predict({"t": 1, "D": 1}) == pytest.approx(np.exp(-2))
    effect = Model({"c": DOSING, "effect": "c/(1 + c)"})
    assert_allclose(effect.predict(table), exact / (1 + exact), rtol=1e-8)
    faster = renamed.replaced({"G": State("-ka*G", "2*D")})
    assert_allclose(faster.predict({"t": table["time"], "D": 1}), exact, rtol=1e-8)
    assert not Model({"k": "2*a", "x": State("-k*x", 1)}).part("k").timing


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"time": [0, 2, 1], "pump": 1}, "backwards at row 2, time = 1 in the run with run = 'B'"),
        ({"time": [0, 1, 1], "pump": [1, 1, 2]}, "another pump at row 2, time = 1 in the run with"),
        ({"time": [0, -1, 1], "pump": 1}, "after row 1, time = -1 in the run with run = 'B'"),
    ],
)
def test_times_that_make_no_run_are_refused(table, message):
    with pytest.raises(DataError, match=message):
        TANK.predict(pd.DataFrame(table | {"run": list("ABB")}))


def test_replicates_at_one_time_are_welcome():
    assert_allclose(TANK.predict({"time": [1, 1], "pump": 1}), 1 - np.exp([-1, -1]), rtol=1e-8)


@pytest.mark.parametrize(
    ("state", "error", "message"),
    [
        (State("a*x**2", 1), RequirementError, "blows up at time = 0.5 in the run with run = 2"),
        (State("-a + 0*x + 1e-9*log(x)", 1), RequirementError, "at time = 0.5 in the run with"),
        (State("-a/x/2", 1), RequirementError, "collapses at time = 0.5 in the run with run = 2"),
        (State("-x", "log(1 - a)"), RequirementError, "initial value is not finite at time = 0"),
        (State("cos(a*1e9*time)", 0), LimitError, "500,000 steps.* in the run with run = 2"),
    ],
)
def test_a_run_that_cannot_be_followed_is_named(state, error, message):
    with pytest.raises(error, match=message):
        Model({"x": state}, by="run").predict({"run": [1, 2], "time": 1, "a": [0, 2]})


def test_models_that_make_no_sense_are_refused():
    with pytest.raises(ModelError, match=r"\{'C': State\('-k\*C', initial=...\)\}, time='t'"):
        Model({"d(C, t)": "-k*C"})
    with pytest.raises(ModelError, match="key 'dC/dt' is a derivative"):
        Model({"dC/dt": State("-C", 1)})
    with pytest.raises(ModelError, match="depends on the state 'x'"):
        Model({"x": State("-x", 1), "z": "2*x", "y": State("x", "z")})
    with pytest.raises(ModelError, match="by applies to a model with a State"):
        Model({"y": "x"}, by="run")
    with pytest.raises(ModelError, match="cannot be defined as well"):
        Model({"time": "2*t", "x": State("-x", 1)})
    with pytest.raises(ModelError, match="unless it is 'first'"):
        Model({"x": State("-x", 1)}, start="last")
    with pytest.raises(ModelError, match="states in 'time', and the model in 't'"):
        Model({"c": DOSING, "x": State("c", 0)}, time="t")
    with pytest.raises(DataError, match="differ by 'phase', which changes within a run at row 1"):
        model = Model({"x": State("-k*x", 1)}, {"k": Param(1, per="phase")})
        model.predict({"time": [1, 2], "phase": ["a", "b"]})


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
def test_ctrl_c_during_an_integration_arrives_as_itself():
    spring = Model({"x": State("v", 1), "v": State("-x", 0)}, time="t")
    rows = {"t": np.linspace(0, 2e4, 100_000)}
    spring.predict({"t": [1.0]})
    earlier = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            for _ in range(100):
                spring.predict(rows)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)
