"""Fits on the compiled evaluator see the costs and derivatives that autograd defines."""

import pickle
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from symphys import Model, Net, Param, Root
from symphys.symbolic.operators import ACTIVATIONS
from symphys.training.networks.network import Network, Scale
from symphys.training.optimisers.interface import Prior
from symphys.training.optimisers.marquardt import marquardt
from symphys.training.problem.coordinates import Coordinates
from symphys.training.problem.posing import pose
from symphys.training.problem.taped import Taped
from symphys.training.rows.observations import observe

TERMS = {
    "law": lambda _: {"u": "(k*x)**1.3 / (1 + z**k)"},
    "root": lambda _: {"u": Root("u + k*u**3 = x", (0, 9))},
    "network": lambda f: {"v": "k*x", "u": Net(["v", "z"], (3, 2), f)},
    "frozen": lambda f: {
        "n": Net.from_weights(["x"], [[[2.0]], [[3.0]]], [[1], [0]], f),
        "u": "k*n",
    },
    "slope": lambda f: {"v": "k*x**2", "n": Net(["v", "z"], (3,), f), "u": "d(n, x) + d(n, x, z)"},
    "shared": lambda f: {"n": Net(["s"], (3,), f), "u": "n(s=k*x) - n(s=z)"},
    "inside": lambda f: {"n": Net(["u"], (2,), f), "u": Root("u + tanh(n)/50 = k*x", (-9, 99))},
    "system": lambda f: {
        "n": Net(["v"], (2,), f),
        "u, v": Root(["u + v**3 = k*x", "v + tanh(n)/50 = u/2"], [(-9, 99), (-9, 9)]),
    },
}


def problem_of(model, rows, target, loss):
    random = np.random.default_rng(0)
    data = {name: random.uniform(0.2, 2, rows) for name in "xzuw"}
    data |= {"y": random.integers(1, 9, rows), "run": np.arange(rows) % 3}
    observed = observe(model, data, target, "w")

    def scale(count):
        return Scale(random.normal(size=count), random.uniform(0.5, 2, count))

    nets = {name: net for name, net in model.nets.items() if not net.frozen}
    networks = {
        (k, 0): Network.of(net, scale(len(net.inputs)), scale(1)) for k, net in nets.items()
    }
    return pose(Coordinates(model, observed.points, networks), observed, loss)


def everything(problem, vector):
    point = problem.at(vector)
    root = point.root()
    found = point.cost, problem.cost(vector), point.residuals, point.jacobian(), root.T @ root
    seen = problem.data.response.features(vector).values()
    return *found, *seen, *point.gram(), *problem.gradient(vector)


def assert_paths_agree(model, rows=13, target="y", loss="squared"):
    fast = problem_of(model, rows, target, loss)
    vector = fast.coordinates.start + np.random.default_rng(1).uniform(
        0, 0.3, fast.coordinates.size
    )
    with patch.object(Taped, "of", return_value=None):
        expected = everything(problem_of(model, rows, target, loss), vector)
    assert fast.data.response.taped and np.isfinite(expected[0])
    for ours, theirs in zip(everything(fast, vector), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-10 * np.abs(theirs).max())
    assert pickle.loads(pickle.dumps(fast)).cost(vector) == fast.cost(vector)


@pytest.mark.parametrize("term", TERMS)
@settings(max_examples=8)
@given(
    activation=st.sampled_from(ACTIVATIONS),
    options=st.sampled_from(
        [{}, {"log": True}, {"per": "run"}, {"prior": (1, 2)}, {"fixed": True}]
    ),
    compared=st.sampled_from([("y", "squared"), (["log(y)", "u"], "squared"), ("y", "poisson")]),
    rows=st.integers(5, 70),
)
def test_every_kind_of_step_and_residual(term, activation, options, compared, rows):
    equations = TERMS[term](activation) | {"y": "a + softplus(u)*z"}
    assert_paths_agree(Model(equations, {"a": 2, "k": Param(0.7, **options)}), rows, *compared)


def test_many_blocks_of_rows():
    assert_paths_agree(Model({"y": "a*exp(-k*x)"}, {"a": 2, "k": Param(1, log=True)}), 20_001)


def test_a_broken_requirement_costs_infinity():
    model = Model({"y": "k*x"}, {"k": 1}, requires="k*x < 3")
    problem = problem_of(model, 20, "y", "squared")
    assert problem.at(np.array([1.0])).cost < np.inf == problem.at(np.array([9.0])).cost


def test_an_infinite_slope_is_differenced():
    problem = problem_of(Model({"y": "sqrt(k)*x + a"}, {"k": 0, "a": 1}), 20, "y", "squared")
    with np.errstate(all="ignore"):
        matrix, _ = problem.at(problem.coordinates.start).gram()
    assert np.isfinite(matrix).all() and matrix[0, 0] > 1e5 * matrix[1, 1]


@pytest.mark.parametrize("term", ["law", "root", "network", "slope", "inside"])
@settings(max_examples=10)
@given(
    options=st.sampled_from([{}, {"log": True}, {"bounds": (0.6, 0.75)}, {"per": "run"}]),
    target=st.sampled_from(["y", ["log(y)", "u"]]),
    redundant=st.booleans(),
    decay=st.sampled_from([0, 1e-2]),
    steps=st.integers(1, 6),
)
def test_the_compiled_optimiser_takes_the_same_steps(
    term, options, target, redundant, decay, steps
):
    equations = TERMS[term]("tanh") | {"y": "a*b + softplus(u)*z"}
    params = {"a": 2, "b": Param(1, fixed=not redundant), "k": Param(0.7, **options)}
    problem = problem_of(Model(equations, params), 30, target, "squared")
    size = problem.coordinates.size
    problem = problem.under(Prior(np.full(size, decay), 0.1))
    start = problem.coordinates.start + problem.space.is_weight * np.sin(np.arange(size))
    in_python = SimpleNamespace(
        **{k: getattr(problem, k) for k in ("space", "prior", "floor", "at")}
    )
    with np.errstate(all="ignore"):
        found, expected = (marquardt(own, start, steps, 1e-6) for own in (problem, in_python))
    assert problem.tapes() and found.cost < problem.cost(start) + problem.prior.cost(start)
    assert found[2:] == expected[2:] and found.cost == pytest.approx(expected.cost, rel=1e-6)
    np.testing.assert_allclose(found.vector, expected.vector, rtol=1e-4, atol=1e-5)
