import autograd
import autograd.numpy as anp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from symphys import Model, Net
from symphys.errors import ModelError
from symphys.model.rules import as_rules
from symphys.training.networks.network import Network, Scale
from symphys.training.networks.stack import Stack
from symphys.training.networks.weight_bounds import draw, stack_of, weight_bounds
from symphys.training.recipes.ensembles.priors import Shape
from symphys.training.rules.construction import construct

ACTIVATIONS = {
    "tanh": anp.tanh,
    "sigmoid": lambda z: 1 / (1 + anp.exp(-z)),
    "softplus": lambda z: anp.log(1 + anp.exp(z)),
    "silu": lambda z: z / (1 + anp.exp(-z)),
    "relu": lambda z: anp.maximum(z, 0),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_gradient_and_jacobian_match_autograd(name):
    random = np.random.default_rng(0)
    stack, x, seeds = (
        Stack(2, (3,), name, 2),
        random.normal(size=(4, 2)),
        random.normal(size=(4, 2)),
    )
    weights = random.normal(size=stack.size)

    def rows(w):
        first, last = w[:9].reshape(3, 3), w[9:].reshape(4, 2)
        hidden = ACTIVATIONS[name](x @ first[:-1] + first[-1])
        return anp.sum((hidden @ last[:-1] + last[-1]) * seeds, axis=1)

    expected, trace = autograd.jacobian(rows)(weights), stack.forward(weights, x.T)
    assert stack.jacobian(trace, seeds.T)[0] == pytest.approx(expected.T)
    assert stack.gradient(trace, seeds.T)[0] == pytest.approx(expected.sum(axis=0))
    single = stack.forward(weights.astype(np.float32), x.T.astype(np.float32))
    assert single.slopes[0][()].dtype == np.float32


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_a_prior_keeps_signs_and_pulls_derivatives_back(name):
    stack, random = Stack(2, (3, 2), name), np.random.default_rng(0)
    prior, (at, move, slopes) = Shape(stack, [False, True]), random.normal(size=(3, 2, stack.size))
    weights = prior.weights(at)
    assert np.array_equal(weights[0], at[0])
    for before, after in zip(stack.matrices(at), stack.matrices(weights), strict=True):
        assert np.array_equal(np.sign(before[:, :-1]), np.sign(after[:, :-1]))
    change = np.sum(slopes * (prior.weights(at + move) - weights), axis=1)
    assert np.sum(prior.pull(slopes) * move, axis=1) == pytest.approx(change)


signs = st.dictionaries(st.sampled_from("abcd"), st.sampled_from([1, -1]))


@given(signs, signs, st.lists(st.integers(3, 7), max_size=3), st.integers(0, 99))
def test_any_weights_within_the_bounds_have_the_shape(monotone, curvature, hidden, seed):
    activation = "softplus" if curvature or seed % 2 else "tanh"
    net = Net(list("abcd"), hidden, activation, monotone=monotone, curvature=curvature)
    random, stack, bounds = np.random.default_rng(seed), stack_of(net), weight_bounds(net)
    weights = np.clip(random.normal(size=stack.size), *bounds)
    layers = Network(
        stack, bounds, Scale(random.normal(size=4), random.uniform(0.5, 2, 4)), Scale(3.0, 2.0)
    ).layers(weights)
    model = Model({"y": Net(list("abcd"), stacks=(layers,))})
    points = dict(zip("abcd", random.normal(size=(4, 200)), strict=True))
    for name, sign in monotone.items():
        assert (sign * model.evaluate(f"d(y, {name})", points) > 0).all()
    for name, sign in curvature.items():
        assert (sign * model.evaluate(f"d(y, {name}, {name})", points) >= 0).all()
    start = draw(stack, bounds, 2, random)
    assert ((bounds[0] <= start) & (start <= bounds[1])).all()


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"monotone": {"a": 1}, "activation": "silu"}, "not monotone"),
        ({"curvature": {"a": 1}, "activation": "sigmoid"}, "not convex"),
        ({"curvature": {"a": 1}, "activation": "relu", "bounds": (0, 1)}, "upper bound"),
        ({"curvature": {"a": 1}, "activation": "relu", "log": ["a"]}, "logarithm"),
        ({"curvature": {"a": 1, "b": -1}, "activation": "relu", "hidden": (1,)}, "narrow"),
    ],
)
def test_impossible_shapes_are_refused(options, reason):
    with pytest.raises(ModelError, match=reason):
        weight_bounds(Net(["a", "b"], **options))


def test_rules_become_the_shape_of_the_network():
    rules = as_rules(["0 > d(y, a)", "0.1 <= y", "d(d(y, b), b) >= 0", "y < 7", "d(y, a, b) > 0"])
    built = construct(Model({"y": Net(["a", "b"])}), rules)
    net = built.model.nets["y"]
    assert (net.monotone, net.curvature, net.bounds) == ({"a": -1}, {"b": 1}, (0.1, np.inf))
    assert built.remaining == rules[3:]
    assert net.activation == "softplus"


def test_an_input_that_also_enters_by_another_path_is_not_constructed():
    model = Model({"u": "-3*a", "y": Net(["a", "b", "u"])})
    built = construct(model, as_rules(["d(y, a) > 0", "d(y, b) > 0"]))
    assert built.model.nets["y"].monotone == {"b": 1}
    assert [rule.text for rule in built.remaining] == ["d(y, a) > 0"]
