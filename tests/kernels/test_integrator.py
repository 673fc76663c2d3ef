"""The integrator against closed forms, mpmath and published solutions."""

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm, expm_frechet

from symphys import Model, Net, Root
from symphys.model.program.integration import Integrator, Runs
from symphys.model.program.steps import Layer


def solve(rates, constants, initial, times, pump=None, between="hold", wrt=None, **options):
    steps = Model({f"rate_{name}": rate for name, rate in rates.items()}).steps
    inputs = [] if pump is None else ["pump"]
    names = {name: f"rate_{name}" for name in rates}
    system = Integrator(steps, names, "t", inputs, [*constants], wrt or [*constants])
    runs = Runs(times, [0, len(times)], [0], None if pump is None else np.c_[pump], between)
    return system(runs, initial, [*constants.values()], **options)


@given(
    decades=st.lists(st.integers(-2, 7), min_size=3, max_size=3),
    unit=st.sampled_from([1e-12, 1.0, 1e12]),
    times=st.lists(st.floats(0, 3), min_size=1, max_size=4).map(sorted),
)
def test_linear_kinetics_of_any_stiffness_and_units(decades, unit, times):
    a, b, c = 1.3 * 10.0 ** np.array(decades)
    rates = {"x": "b*y - a*x", "y": "a*x - (b + c)*y", "z": "c*y"}
    found = solve(rates, {"a": a, "b": b, "c": c}, [unit, 0, 0], times, wrt=["a", "x"])
    matrix = np.array([[-a, b, 0], [a, -b - c, 0], [0, c, 0]])
    by_a = np.array([[-a, 0, 0], [a, 0, 0], [0, 0, 0]])
    states = [expm(matrix * t)[:, 0] for t in times]
    slopes = [expm_frechet(matrix * t, by_a * t)[1][:, 0] for t in times]
    assert found.failure is None and found.steps < 2000
    np.testing.assert_allclose(found.states / unit, states, atol=1e-7)
    np.testing.assert_allclose(found.sensitivities[..., 0] * a / unit, slopes, atol=1e-6)
    np.testing.assert_allclose(found.sensitivities[..., 1], states, atol=1e-7)


def test_a_driven_pendulum_follows_mpmath():
    def exact(a):
        return mpmath.odefun(lambda t, y: [y[1], mpmath.cos(t) - a * mpmath.sin(y[0])], 0, [2, 0])(
            3
        )

    found = solve({"x": "v", "v": "cos(t) - a*sin(x)"}, {"a": 2}, [2, 0], [3], tolerance=1e-11)
    above, below = (np.array(exact(2 + change), float) for change in (1e-5, -1e-5))
    np.testing.assert_allclose(found.states[0], (above + below) / 2, rtol=1e-8)
    np.testing.assert_allclose(found.sensitivities[0, :, 0], (above - below) / 2e-5, rtol=1e-7)


def test_the_stiff_problems_of_robertson_and_van_der_pol():
    # The reference values are from the Bari test set for initial value problem solvers.
    rates = {"x": "1e4*y*z - a*x", "y": "a*x - 1e4*y*z - 3e7*y**2", "z": "3e7*y**2"}
    found = solve(rates, {"a": 0.04}, [1, 0, 0], [1e11])
    np.testing.assert_allclose(found.states[0], [2.0833401e-8, 8.3333608e-14, 1], rtol=1e-6)
    assert found.steps < 1000
    found = solve({"x": "y", "y": "((1 - x**2)*y - x)/e"}, {"e": 1e-6}, [2, 0], [2])
    np.testing.assert_allclose(found.states[0], [1.70616773, -0.89280970], rtol=1e-7)
    assert found.steps < 2000


@pytest.mark.parametrize("between", ["hold", "ramp"])
@pytest.mark.parametrize("k", [0.7, 1e6])
def test_inputs_jump_or_turn_exactly_at_rows(between, k):
    times, pump = [0.5, 1.0, 1.0, 2.5, 2.6], [1.0, 4.0, -2.0, 3.0, 0.0]
    x, before, last, expected = 0.0, 0.0, pump[0], []
    for time, value in zip(times, pump, strict=True):
        if time > before:
            start = last if between == "ramp" else value
            lag = (value - start) / (time - before) / k
            x = value - lag + (x - start + lag) * np.exp(-k * (time - before))
        before, last = time, value
        expected.append(x)
    found = solve({"x": "k*(pump - x)"}, {"k": k}, [0], times, pump, between)
    np.testing.assert_allclose(found.states[:, 0], expected, rtol=1e-7, atol=1e-9)


@given(brim=st.floats(0.1, 2), k=st.floats(0.2, 5))
def test_a_kink_costs_neither_states_nor_sensitivities_their_accuracy(brim, k):
    found = solve({"x": "1 - k*max(x - brim, 0)"}, {"brim": brim, "k": k}, [0], [2.5])
    late, tail = 2.5 - brim, np.exp(-k * (2.5 - brim))
    np.testing.assert_allclose(found.states[0], brim + (1 - tail) / k, rtol=3e-8)
    slopes = [1 - tail, late * tail / k - (1 - tail) / k**2]
    np.testing.assert_allclose(found.sensitivities[0, 0], slopes, rtol=5e-7)


def test_a_steep_overflow_is_found_in_few_steps():
    found = solve({"x": "0.1 - k*relu(x - 10)"}, {"k": 50}, [5], np.arange(4, 400, 4))
    np.testing.assert_allclose(found.states[-1], 10.002, rtol=1e-9)
    assert found.steps < 300


def test_a_tank_runs_dry_and_another_fills_from_empty():
    found = solve({"h": "-a*sqrt(max(h, 0))"}, {"a": 1}, [1], [1, 1.9, 3])
    np.testing.assert_allclose(found.states[:, 0], [0.25, 0.0025, 0], atol=1e-9)
    np.testing.assert_allclose(found.sensitivities[:, 0, 0], [-0.5, -0.095, 0], atol=1e-7)
    found = solve({"h": "1 - a*sqrt(h)"}, {"a": 1}, [0], [2 * np.log(2) - 1])
    np.testing.assert_allclose(found.states[0], 0.25, rtol=1e-7)
    assert np.isfinite(found.sensitivities).all()


@pytest.mark.parametrize("k", [1.0, 1e5])
def test_sensitivities_move_while_the_state_rests(k):
    times = np.array([0.5 / k, 100])
    found = solve({"x": "a*(1 - x) - b*x"}, {"a": k, "b": k}, [0.5], times)
    expected = (1 - np.exp(-2 * k * times)) / (4 * k)
    np.testing.assert_allclose(found.sensitivities[:, 0, 0], expected, rtol=1e-6)


def test_states_that_start_flat_decay_far_or_are_only_rounding():
    assert solve({"x": "7*t**6"}, {}, [0], [2]).states[0] == pytest.approx(128, rel=1e-8)
    assert solve({"x": "max(t - 5, 0)"}, {}, [0], [7]).states[0] == pytest.approx(2, rel=1e-8)
    found = solve({"x": "-x", "y": "x", "z": "x + y - 1"}, {}, [1, 0, 0], [20])
    assert found.states[0, 0] == pytest.approx(np.exp(-20), rel=1e-6, abs=0)
    assert abs(found.states[0, 2]) < 1e-12 and found.steps < 2000


@pytest.mark.parametrize("stiffness", [1, 1e5])
def test_sensitivities_to_weights_through_a_root_in_several_runs(stiffness):
    random = np.random.default_rng(0)
    flat, direction = random.normal(size=(2, 13))

    def layers(w):
        return Layer(w[:6].reshape(2, 3), w[6:9], "tanh"), Layer(w[9:12, None], w[12:], "identity")

    equations = {"n": Net(["x", "y"], hidden=(3,)), "r": Root("r + r**3 = n - x", (-50, 50))}
    steps = Model(equations | {"s": "k*(x - y)"}).steps
    system = Integrator(steps, {"x": "r", "y": "s"}, "t", (), ["k"], ["y"], [("n", 0)])
    runs = Runs([1, 2, 0.5, 4], [0, 2, 2, 4], [0, 0, -1])
    initial, k = np.array([[1, 0], [0, 0], [-1, 2]]), stiffness * np.c_[[1, 2, 3]]

    def at(change):
        stacks = {("n", 0): layers(flat + change * direction)}
        return system(runs, initial + [0, change], k, stacks, change == 0, 1e-11)

    expected = (at(1e-5).states - at(-1e-5).states) / 2e-5
    np.testing.assert_allclose(at(0).sensitivities @ [1, *direction], expected, atol=1e-5)
    alone = system(Runs([0.5, 4], [0, 2], [-1]), initial[2], k[2], {("n", 0): layers(flat)})
    np.testing.assert_allclose(alone.states, at(0).states[2:], rtol=1e-6)


@pytest.mark.parametrize(
    ("rate", "reason", "time"),
    [
        ("x**2", "blow-up", 1),
        ("exp(x)", "blow-up", np.exp(-1)),
        ("-sqrt(x)", "undefined", 2),
        ("log(-x)", "undefined", 0),
        ("-1/x", "collapse", 0.5),
        ("cos(1e7*t)", "limit", 0),
    ],
)
def test_a_failure_says_where_and_why(rate, reason, time):
    system = Integrator(Model({"r": rate}).steps, {"x": "r"}, "t")
    found = system(Runs([0, 3], [0, 1, 2], [0, 0]), [1], max_steps=5000)
    assert (found.failure.run, found.failure.reason) == (1, reason)
    assert found.failure.time == pytest.approx(time, abs=1e-2)
    np.testing.assert_array_equal(found.states[:, 0], [1, np.nan])


def test_times_out_of_order_are_refused():
    with pytest.raises(ValueError, match="in order"):
        Runs([1, 3, 2], [0, 1, 3], [0, 0])
