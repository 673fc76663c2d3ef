"""The mini-batch optimisers and L-BFGS, against their published formulas and other libraries."""

from types import SimpleNamespace

import numpy as np
import pytest
import sympy
from posed import posed
from scipy.optimize import approx_fprime, minimize, rosen, rosen_der
from threadpoolctl import threadpool_info, threadpool_limits

import symphys
from symphys import Adam, AdamW, Lion, Model, Nadam, Net
from symphys.errors import DataError, ModelError
from symphys.kernels.threads import one_blas_thread
from symphys.symbolic.operators import ACTIVATIONS, OPERATORS
from symphys.training.optimisers.descent import descend
from symphys.training.optimisers.interface import Prior, Space
from symphys.training.optimisers.lbfgs import lbfgs


def table(rows=110, noise=0.0):
    random = np.random.default_rng(0)
    a, b = random.uniform(1, 3, (2, rows))
    return {"a": a, "b": b, "y": 5 + np.sin(2 * a) * b + random.normal(0, noise, rows)}


def network(activation="tanh", hidden=(7, 5), **options):
    return Model({"y": Net(["a", "b"], hidden, activation, members=1, **options)})


def assert_kernel_agrees(problem, vector):
    assert problem.kernel
    cost, gradient = problem.gradient(vector)
    point = problem.at(vector)
    assert cost == pytest.approx(point.cost, rel=1e-12)
    np.testing.assert_allclose(gradient, 2 * point.pull(point.residuals), 1e-9, 1e-12 * cost)


@pytest.mark.parametrize("size", [1, 30])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_the_kernel_agrees_with_autograd(activation, size):
    problem, vector = posed(network(activation), table())
    assert_kernel_agrees(problem, size * vector)


@pytest.mark.parametrize("activation", [name for name in ACTIVATIONS if name != "relu"])
def test_the_kernel_agrees_with_sympys_derivatives(activation):
    problem, vector = posed(network(activation, (2,)), data := table(4))
    ((inputs, outputs),) = (
        (own.inputs, own.outputs) for own in problem.coordinates.networks.values()
    )
    w, cost = sympy.symbols("w:9", real=True), 0
    for row, factor in enumerate(problem.data.losses[0].factors):
        a, b = (np.array([data["a"][row], data["b"][row]]) - inputs.centre) / inputs.size
        units = [OPERATORS[activation].standard(w[k] * a + w[2 + k] * b + w[4 + k]) for k in (0, 1)]
        y = outputs.centre[0] + outputs.size[0] * (w[6] * units[0] + w[7] * units[1] + w[8])
        cost += (factor * (y - data["y"][row])) ** 2
    expected = [
        float(cost.diff(weight).xreplace(dict(zip(w, map(sympy.Float, vector), strict=True))))
        for weight in w
    ]
    assert problem.kernel and problem.gradient(vector)[1] == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("hidden", [(), (1,), (70, 3, 65)])
@pytest.mark.parametrize("rows", [3, 48, 49])
def test_the_kernel_takes_any_shape(hidden, rows):
    assert_kernel_agrees(*posed(network(hidden=hidden), table(rows)))


def test_the_kernel_follows_weights_logarithms_and_targets():
    model, weights = network(bounds=(0, None), log=["b"]), np.arange(110.0)
    assert_kernel_agrees(*posed(model, table(), "log10(y)", weights))
    assert_kernel_agrees(*posed(network(), table(), "3*y - 2"))
    assert_kernel_agrees(*posed(network(bounds=(1, None)), table(), "3*y - 2"))
    assert_kernel_agrees(*posed(Model({"f": Net(["a"], (3,)), "y": "b*exp(-2*f) + a"}), table()))
    assert_kernel_agrees(*posed(Model({"f": Net(["a"], (3,)), "y": "f*b + a"}), table()))


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (network(bounds=(0, 10)), None),
        (network(), "y**2"),
        (Model({"f": Net(["a"], (3,)), "y": "f*k"}, {"k": 1}), None),
    ],
)
def test_the_kernel_leaves_other_problems_alone(model, target):
    assert posed(model, table(), target)[0].kernel is None


def test_gradients_agree_with_differences_through_networks_roots_and_groups():
    equations = {
        "f": Net(["x"], hidden=(3,), bounds=(0, None)),
        "r": symphys.Root("r^3 + k*r = f", (0, 50)),
        "y": "a * erf(r) * x",
    }
    model = Model(equations, {"k": symphys.Param(1, log=True), "a": symphys.Param(1, per="run")})
    data = {"x": np.linspace(0.2, 2, 12), "run": np.arange(12) % 2, "y": np.linspace(0, 1, 12)}
    problem, vector = posed(model, data)
    vector = vector + 0.1
    vector[:3] = 0.3, 0.8, 1.4
    gradient = approx_fprime(vector, problem.cost)
    np.testing.assert_allclose(problem.gradient(vector)[1], gradient, rtol=1e-4, atol=1e-5)
    response = problem.data.response.of([model.expression("d(y, x, x)")])

    def bends(v):
        return problem.coordinates.model_at(v).evaluate("d(y, x, x)", data).sum()

    gradient = response.gradient(response.at(vector, summed=True), vector, np.ones((1, 12)))
    np.testing.assert_allclose(gradient, approx_fprime(vector, bends), rtol=1e-4, atol=1e-5)


def by_the_book(settings, gradient_at, vector, steps):
    """Kingma and Ba's Adam, Dozat's Nadam, decoupled weight decay, and Chen's Lion."""
    m = v = 0
    for t in range(1, steps + 1):
        g = gradient_at(vector)
        if isinstance(settings, Lion):
            direction, m = np.sign(0.9 * m + 0.1 * g), 0.99 * m + 0.01 * g
        else:
            m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
            top = m / (1 - 0.9**t)
            if isinstance(settings, Nadam):
                top = 0.9 * m / (1 - 0.9 ** (t + 1)) + 0.1 * g / (1 - 0.9**t)
            direction = top / (np.sqrt(v / (1 - 0.999**t)) + 1e-7)
        rate = settings.rate / (1 + settings.decay * (t - 1))
        vector = vector - rate * (direction + settings.weight_decay * vector)
    return vector


@pytest.mark.parametrize("bounds", [None, (0, 10)], ids=["kernel", "equations"])
@pytest.mark.parametrize("optimiser", [Adam, AdamW, Nadam, Lion])
def test_steps_follow_the_published_formulas(optimiser, bounds):
    problem, start = posed(network(bounds=bounds), table())
    settings = optimiser(rate=1e-3, decay=0.1, batch=1000, epochs=12, validation=0)

    def gradient_at(vector):
        point = problem.at(vector)
        return 2 * point.pull(point.residuals) / 110

    found = descend(problem, None, settings, start, np.random.default_rng(0))
    np.testing.assert_allclose(found.vector, by_the_book(settings, gradient_at, start, 12), 1e-8)
    assert not found.converged


def test_both_routes_take_the_same_mini_batches():
    settings = Adam(epochs=5, batch=13)
    disguised = Model({"f": Net(["a", "b"], (7, 5), members=1), "y": "f"})
    first, second = (symphys.fit(m, table(), solver=settings) for m in (network(), disguised))
    np.testing.assert_allclose(first.history, second.history, 1e-9)


@pytest.mark.external
def test_adamw_agrees_with_pytorch():
    import torch

    problem, start = posed(network(), table())
    weights = torch.tensor(start, requires_grad=True)
    peer = torch.optim.AdamW([weights], lr=1e-3, eps=1e-7, weight_decay=0.5)
    for _ in range(20):
        weights.grad = torch.tensor(problem.gradient(weights.detach().numpy())[1] / 110)
        peer.step()
    settings = AdamW(decay=0, batch=110, epochs=20, validation=0, weight_decay=0.5)
    found = descend(problem, None, settings, start, np.random.default_rng(0))
    np.testing.assert_allclose(found.vector, weights.detach().numpy(), 1e-8)


def test_early_stopping_keeps_the_best_epoch():
    data, settings = table(40, noise=0.5), Adam(rate=0.01, patience=30)
    result = symphys.fit(network(hidden=(40,)), data, solver=settings)
    training, validation = result.history
    best = validation.argmin()
    assert result.converged
    assert len(validation) == best + 31
    error = np.mean((result.predict(data) - data["y"]) ** 2)
    assert error == pytest.approx(0.8 * training[best] + 0.2 * validation[best])


@pytest.mark.parametrize("solver", [Adam(rate=0.01, epochs=100), "lbfgs"])
def test_a_monotone_network_stays_monotone(solver):
    result = symphys.fit(network(monotone={"a": 1}), table(), solver=solver, starts=1)
    assert (result.model.evaluate("d(y, a)", table()) >= 0).all()


def test_descent_stays_within_requires_and_says_that_it_was_stopped_there():
    model = Model({"y": "k*a"}, params={"k": 1.0}, requires=["k < 2"])
    data = {"a": [1.0, 2, 3], "y": [3.0, 6, 9]}
    result = symphys.fit(model, data, solver=Adam(rate=0.1, epochs=300, validation=0))
    assert 1.999 < result.params["k"] < 2
    assert not result.converged
    assert "edge" in " ".join(result.notes)


@pytest.mark.parametrize(
    "settings",
    [
        {"rate": 0},
        {"rate": "fast"},
        {"decay": -1},
        {"batch": 0},
        {"epochs": 1.5},
        {"validation": 1},
    ],
)
def test_senseless_settings_are_refused(settings):
    with pytest.raises(ModelError, match=next(iter(settings))):
        Adam(**settings)


def test_holding_out_every_row_is_refused():
    with pytest.raises(DataError, match="too few to hold out"):
        symphys.fit(network(), table(3), solver=Adam(validation=0.9))


@pytest.mark.parametrize("high", [10, 0.7])
def test_lbfgs_finds_scipys_minimum_of_rosenbrocks_valley(high):
    start, no = np.full(8, 0.1), np.zeros(8, bool)
    valley = SimpleNamespace(
        space=Space(np.full(8, -2), np.full(8, high), start, no, no),
        prior=Prior(np.zeros(8)),
        gradient=lambda x: (rosen(x), rosen_der(x)),
    )
    found = lbfgs(valley, start, 2000)
    bounds = [(-2, high)] * 8
    peer = minimize(rosen, start, jac=rosen_der, bounds=bounds, tol=1e-15)
    assert found.converged
    np.testing.assert_allclose(found.vector, peer.x, atol=1e-4)


def test_overlapping_fits_put_the_number_of_threads_back():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2):
        before, first, second = threads(), one_blas_thread(), one_blas_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert threads() <= {1}
        second.__exit__(None, None, None)
        assert threads() == before
