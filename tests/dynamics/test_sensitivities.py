import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from symphys import Model, Net, Param, Root, State
from symphys.symbolic.atoms import symbol
from symphys.training.networks.network import Network, Scale
from symphys.training.problem.coordinates import Coordinates
from symphys.training.problem.posing import respond
from symphys.training.problem.sensitivities import TracedRuns
from symphys.training.rows.points import Points

VALUES = st.floats(0.2, 3)
LOGISTIC = Model({"x": State("r*x*(1 - x/K)", "x0")}, {"r": 1, "K": 1, "x0": 1})


def jacobian(response, vector, expression=0):
    seeds = np.zeros((len(response.expressions), response.rows))
    seeds[expression] = 1
    return response.jacobian(response.at(vector), vector, seeds)


@settings(max_examples=15)
@given(
    VALUES, VALUES, VALUES, st.lists(st.floats(0, 4, allow_subnormal=False), min_size=1, max_size=5)
)
def test_sensitivities_match_the_closed_form(rate, capacity, first, times):
    names, times = sympy.symbols("r K x0 t"), np.sort(times)
    r, K, x0, t = names
    exact = K / (1 + (K / x0 - 1) * sympy.exp(-r * t))
    slopes = sympy.lambdify(names, [exact.diff(name) for name in names[:3]])
    points = Points(len(times), {"time": times}, {})
    response = respond(Coordinates(LOGISTIC, points), [symbol("x")], points)
    found = jacobian(response, np.array([rate, capacity, first]))
    assert_allclose(found, slopes(rate, capacity, first, times), rtol=1e-5, atol=1e-6)


@pytest.fixture(scope="module")
def everything():
    """Networks and parameters in the rates, the initial values and the outputs; three runs."""
    equations = {
        "seed": Net(["u"], hidden=(2,)),
        "g": Net(["x", "u"], hidden=(3,)),
        "q": Root("q**3 + a*q = y", (-9, 9)),
        "x": State("g - k*x*abs(x)", "b*u + seed"),
        "y": State("x - q + sin(time)", 1),
        "sensor": Net(["y"], hidden=(2,)),
        "z": "c*x + sensor",
    }
    params = {"k": Param(1, log=True, per="run"), "a": Param(2, log=True), "b": 0.5, "c": 2.0}
    model, random = Model(equations, params, by="run", between="ramp"), np.random.default_rng(0)
    columns = {"time": np.arange(1, 13) / 4, "u": random.normal(size=12)}
    points = Points(12, columns, {"run": (list("ABC"), np.arange(12) % 3)})

    def scale(count):
        return Scale(random.normal(size=count), random.uniform(0.5, 2, count))

    networks = {
        (k, 0): Network.of(n, scale(len(n.inputs)), scale(1)) for k, n in model.nets.items()
    }
    coordinates = Coordinates(model, points, networks)
    response = respond(coordinates, [symbol("z"), model.expression("d(y, time)")], points)
    return response.within(tolerance=1e-11), coordinates.start + random.normal(
        0, 0.3, coordinates.size
    )


def test_the_compiled_path_equals_autograd(everything):
    response, vector = everything
    compiled, traced = response.at(vector), TracedRuns(response, vector)
    seeds = np.random.default_rng(1).normal(size=compiled.values.shape)
    assert_allclose(compiled.values, traced.values, rtol=1e-11)
    for ours, autograds in zip(compiled.slopes(seeds), traced.slopes(seeds), strict=True):
        assert_allclose(ours, autograds, rtol=1e-9, atol=1e-12)


def test_the_jacobian_is_that_of_predict(everything):
    response, vector = everything
    table, model_at = response.points.table(), response.coordinates.model_at
    direction = np.random.default_rng(2).normal(size=len(vector))
    ahead, behind = (model_at(vector + side * direction).predict(table) for side in (1e-5, -1e-5))
    assert_allclose(direction @ jacobian(response, vector), (ahead - behind) / 2e-5, rtol=1e-4)


def test_some_rows_remember_the_others(everything):
    response, vector = everything
    rows = np.array([9, 4, 6])
    part = response.take(rows)
    assert part.history.rows == 6
    assert_allclose(part.at(vector).values, response.at(vector).values[:, rows], rtol=1e-8)
    assert_allclose(jacobian(part, vector), jacobian(response, vector)[:, rows], atol=1e-7)


def test_workers_share_the_runs_and_change_nothing(everything):
    response, vector = everything
    assert (jacobian(response.within(n_jobs=2), vector) == jacobian(response, vector)).all()


def test_ten_times_the_runs_or_the_rows_take_at_most_ten_times_the_steps():
    def steps(runs, rows):
        times, codes = np.tile(np.linspace(0, 5, rows), runs), np.repeat(np.arange(runs), rows)
        points = Points(runs * rows, {"time": times}, {"run": (list(range(runs)), codes)})
        model = Model(LOGISTIC.nodes, LOGISTIC.params, by="run")
        response = respond(Coordinates(model, points), [symbol("x")], points)
        parts = map(response.take, response.blocks())
        return sum(part.at(np.array([1, 2, 0.1])).found.steps for part in parts)

    assert steps(1000, 30) == 10 * steps(100, 30)
    assert steps(1, 30_001) <= 10 * steps(1, 3001)
