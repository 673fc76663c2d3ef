"""Derivatives in equations, quantities evaluated again, systems, and networks inside roots."""

import math
import pickle

import mpmath
import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from symphys import Model, Net, Param, Root, cover, region, taylor
from symphys.errors import ExpressionError, LimitError, ModelError, RequirementError
from symphys.expansion.series.arithmetic import expand
from symphys.expansion.series.monomials import monomials
from symphys.expansion.series.multiprecision import precise_series
from symphys.model.program.steps import dense_in

a, b, x, u, v = sympy.symbols("a b x u v", real=True)
QUICK = settings(max_examples=6, deadline=None, derandomize=True)
POINTS = st.floats(0.3, 2)
SEEDS = st.integers(0, 1000)


def network(inputs, seed=0, gain=1.0):
    """A small network, and the same function in SymPy."""
    rng = np.random.default_rng(seed)
    first, bias, last = rng.normal(size=(len(inputs), 2)), rng.normal(size=2), rng.normal(size=2)

    def formula(*values):
        sums = [
            sum(w * value for w, value in zip(first[:, k], values, strict=True)) for k in (0, 1)
        ]
        return sum(gain * last[k] * sympy.tanh(sums[k] + bias[k]) for k in (0, 1))

    return Net.from_weights(inputs, [first, gain * last[:, None]], [bias, [0.0]]), formula


def close(value, tolerance=1e-10):
    return pytest.approx(float(value), rel=tolerance, abs=tolerance)


def rubber(seed=0):
    net, energy = network(["I1", "I2"], seed, 0.5)
    return Model({"I1": "x**2 + 2/x", "I2": "2*x + x**-2", "W": net, "P": "d(W, x)"}), energy


@QUICK
@given(SEEDS, POINTS)
def test_derivatives_by_inputs_and_by_quantities(seed, point):
    model, energy = rubber(seed)
    loose, tied = energy(u, v), {u: x**2 + 2 / x, v: 2 * x + x**-2}
    whole = loose.subs(tied)
    for text, expected in {
        "P": whole.diff(x),
        "d(P, x)": whole.diff(x, 2),
        "d(W, I1)": loose.diff(u),
        "d(W, I1, I2)": loose.diff(u, v),
        "d(d(W, I1), x)": loose.diff(u).subs(tied).diff(x),
        "d(W*x, I2)": x * loose.diff(v),
        "W - W(x=1)": whole - whole.subs(x, 1),
        "P(x=2*x)": whole.diff(x).subs(x, 2 * x),
        "d(P(x=2*x), x)": whole.diff(x).subs(x, 2 * x).diff(x),
        "W(I1=I2, I2=I1)": energy(v, u),
        "d(W(I1=I2), I2)": energy(v, v).diff(v),
        "d(W, I1)(I1=x)": loose.diff(u).subs(u, x),
    }.items():
        value = expected.subs(tied).subs(x, point)
        assert model.evaluate(text, {"x": point})[0] == close(value), text


@QUICK
@given(SEEDS, POINTS, POINTS)
def test_a_shared_network_nested_and_differentiated(seed, left, right):
    net, g = network(["u"], seed)
    model = Model({"g": net, "h": "u*g", "y": "g(u=a) - h(u=g(u=a*b)) + d(h, u)(u=b)"})
    expected = g(a) - (u * g(u)).subs(u, g(a * b)) + (b * g(b)).diff(b)
    assert (model.inputs, model.quantities) == (("a", "b"), ("y",))
    for text, formula in {"y": expected, "d(y, a, b)": expected.diff(a, b)}.items():
        value = formula.subs({a: left, b: right})
        assert model.evaluate(text, {"a": left, "b": right})[0] == close(value)


def slopes_of_root(residuals, start, point, order):
    """The last unknown and its derivatives by x, from mpmath alone."""
    function = sympy.lambdify([x, u, v][: len(start) + 1], residuals, "mpmath")
    with mpmath.workdps(30):
        return list(
            mpmath.diffs(
                lambda at: mpmath.findroot(lambda *z: function(at, *z), start)[len(start) - 1],
                mpmath.mpf(point),
                order,
            )
        )


def system(seed=0):
    net, g = network(["s", "x"], seed, 0.1)
    root = Root(["3*u + v = x + g", "v**3 + 4*v = u + 1"], [(-5, 5), (-5, 5)])
    residuals = [3 * u + v - x - g(u * v, x), v**3 + 4 * v - u - 1]
    return Model({"s": "u*v", "g": net, "u, v": root}), residuals


def closure(seed=0):
    net, g = network(["s"], seed, 0.1)
    model = Model({"s": "u*x", "g": net, "u": Root("3*u + d(g, s) + g(s=u) = x", (-5, 5))})
    return model, [3 * u + g(a).diff(a).subs(a, u * x) + g(u) - x]


@pytest.mark.parametrize("build", [system, closure])
@QUICK
@given(SEEDS, POINTS)
def test_a_root_through_a_network_has_every_derivative(build, seed, point):
    model, residuals = build(seed)
    expected = slopes_of_root(residuals, [0.2] * len(residuals), point, 3)
    name = model.output
    for order, value in enumerate(expected):
        text = f"d({name}{', x' * order})" if order else name
        assert model.evaluate(text, {"x": point})[0] == close(value, 1e-9)
    assert model.evaluate(f"{name}(x=2*x)", {"x": point / 2})[0] == close(expected[0])


def test_roots_that_need_each_other_are_one_system():
    model = Model({"u": Root("u + v = x", (-9, 9)), "v": Root("u - v = 1", (-9, 9))})
    assert model.predict({"x": [3, 5]}) == pytest.approx([1, 2])


def test_a_root_is_not_varied_by_a_part_of_its_own_equation():
    model = Model({"B": "r**2", "r": Root("r + B = x", (0, 9)), "y": "B*r"})
    for text in ("r(B=0)", "y(B=0)", "d(r, B)"):
        with pytest.raises(ModelError, match="each is computed from the other"):
            model.evaluate(text, {"x": 6})
    assert model.evaluate("d(y, B)", {"x": 6}) == pytest.approx([2])
    assert model.evaluate("y(B=1, r=3)", {"x": 6}) == [3]
    assert model.replaced({"B": "0"}).part("r").predict({"x": 6}) == pytest.approx([6])


def test_a_root_evaluated_at_its_own_value():
    model = Model({"r": Root("r**2 = x", (0, 99)), "y": "r(x=r)"})
    assert model.predict({"x": 16}) == pytest.approx([2])


@pytest.mark.parametrize(
    ("residuals", "brackets", "solution"),
    [
        (["u*v = 1e-14", "u = v + x*1e-3"], [(1e-20, 1), (1e-20, 1)], lambda x: 1e-11 / x),
        (["tanh(50*(u - x))", "atan(v - u)*1e-20"], [(-90, 900), (-900, 90)], lambda x: x),
        (["exp(u) = 1 + v", "u + v + 0*x"], [(-9, 30), (-0.9, 7)], lambda x: 0 * x),
        (["v = x", "log(u) = -40*v"], [(0, 1e3), (0, 9)], lambda x: x),
        (["u = x", "v = u - x"], [(0, 9), (0, 9)], lambda x: 0 * x),
        (["10*(v - u**2)", "x - u"], [(-3, 3), (-9, 9)], lambda x: x**2),
        (["u**3 = v", "sqrt(v - 1) = x"], [(-99, 99), (-5, 9)], lambda x: 1 + x**2),
    ],
)
def test_hard_systems(residuals, brackets, solution):
    rows = np.linspace(0.5, 2, 40)
    found = Model({"u, v": Root(residuals, brackets)}).predict({"x": rows})
    assert found == pytest.approx(solution(rows), rel=1e-7, abs=1e-15)


@pytest.mark.parametrize(
    "second",
    ["1/(v - u)", "sqrt(abs(v)) + 1", "exp(-v**2*1e4)", "v - 3.000001", "v**2 + 1e-30", "v/abs(v)"],
)
def test_a_system_without_a_root_gives_no_number(second):
    model = Model({"u, v": Root(["u = x", second], [(-3, 3), (-2, 3)])})
    assert np.isnan(model.program().evaluate({"x": np.linspace(-1, 1, 9)})[0]).all()
    with pytest.raises(RequirementError, match="no root"):
        model.predict({"x": 0.5})


@pytest.mark.parametrize("build", [rubber, system, closure])
def test_every_way_to_copy_a_model(build):
    model, rows = build()[0], np.array([0.7, 1.3])
    expected, output = model.predict({"x": rows}), model.output
    names = {name: f"{name} 2" for name in model.quantities}
    for copy in (
        pickle.loads(pickle.dumps(model)),
        model.rename(names),
        model.part(output),
        Model({"inner": model, "y": "inner(x=x/2)(x=2*x)"}),
    ):
        assert copy.predict({"x": rows}) == pytest.approx(expected, rel=1e-12)
    for name, values in model.trace({"x": rows}).items():
        if name != "x":
            assert model.part(name).predict({"x": rows}) == pytest.approx(values)
    assert output in str(model)


@pytest.mark.parametrize("build", [rubber, system, closure])
def test_new_weights_reach_every_use_of_a_network(build):
    old, new = build(0)[0], build(1)[0]
    updated = old.updated(nets=new.nets)
    assert updated.predict({"x": 0.8}) == new.predict({"x": 0.8}) != old.predict({"x": 0.8})
    assert len({step.network for step in dense_in(updated.steps)}) == 1


def test_closed_forms():
    for model in (rubber()[0], closure()[0]):
        assert model.to_sympy().subs(x, 0.8).evalf() == close(model.predict({"x": 0.8})[0])
    with pytest.raises(ModelError, match="to_sympy cannot write the system for u, v"):
        system()[0].to_sympy()


def test_a_replaced_name_is_an_input_only_where_it_is_also_read():
    equations = {"g": "u**2", "y": "g(u=a)", "z": "y + g"}
    model = Model(equations, requires="u > 0", domain={"u": (1, 2), "a": (0, 1)})
    assert model.inputs == ("u", "a")
    part = model.part("y")
    assert (part.inputs, part.requires, part.domain) == (("a",), (), {"a": (0, 1)})
    assert part.part("g").inputs == ("u",)
    assert list(part.trace({"a": 3})) == ["a", "y"]
    with pytest.raises(ModelError, match="'u' is only ever replaced"):
        part.evaluate("g", {"a": 1})


def test_replacing_cancels_nothing():
    model = Model({"g": "u/v", "y": "g(u=a, v=a)"})
    with pytest.raises(RequirementError):
        model.predict({"a": 0})


def doubling(count):
    return {"g0": "sin(u)"} | {f"g{k + 1}": f"g{k}(u=u + 1)*g{k}(u=2*u)" for k in range(count)}


@pytest.mark.parametrize(
    ("equations", "error", "message"),
    [
        ({"g": "2*tau", "y": "g(Tau=1)"}, ModelError, "'Tau' is replaced.*Did you mean 'tau'"),
        ({"g": "u", "y": "g(u=1, u=2)"}, ExpressionError, "replaced twice"),
        ({"y": "d(y, x)"}, ModelError, "cycle"),
        ({"y": "convex(x, x)"}, ExpressionError, "comparison"),
        ({"u": Root(["u", "u - x"], [(0, 1), (0, 1)])}, ModelError, "one unknown for each"),
        ({"u, v": Root(["u + v", "x"], [(0, 1), (0, 1)])}, ModelError, "depends on none"),
        ({"u, v": Root(["u - x", "v"], [(0, "v"), (0, 1)])}, ModelError, "bracket"),
        ({"W": "u*x**2", "u": Root("d(W, x) = 1", (0, 1))}, ModelError, "differentiate by 'x'"),
        ({"r": Root("r = x", (0, 1)), "s": Root("r(x=s)", (0, 1))}, ModelError, "one system"),
        ({"p": "d(exp(x), x, x, x)", "q": "d(p, x, x)"}, LimitError, "order 4"),
        (doubling(60), LimitError, "past the limit"),
    ],
)
def test_what_cannot_be_built_says_why(equations, error, message):
    with pytest.raises(error, match=message):
        Model(equations)


def test_freeze_leaves_some_free():
    model = Model({"g": network(["x"])[0], "y": "a*g + b"}, {"a": 1, "b": Param(2, fixed=True)})
    freed = model.freeze().freeze(free=["b", "g"])
    assert [param.fixed for param in freed.params.values()] == [True, False]
    assert not freed.nets["g"].frozen
    assert model.freeze(free="a").nets["g"].frozen
    with pytest.raises(ModelError, match="'x' is not a parameter or a network"):
        model.freeze(free=["x"])


def test_replaced_definitions():
    model = Model(
        {"p, q": Net(["u"]), "y": "k*p(u=x) + d(q, u)(u=x)"}, {"k": 2}, domain={"x": (0, 1)}
    )
    half = model.replaced({"p": "c*u"}, {"c": 3})
    assert len(half.nets) == 1
    whole = model.replaced({"p": "c*u", "q": "u**2"}, {"c": 3})
    assert whole.predict({"x": 5}) == [40]
    assert (whole.nets, whole.domain) == ({}, model.domain)
    assert not whole.replaced({"y": "x", "p": "1"}).params


@pytest.mark.parametrize("build", [system, closure])
def test_taylor_series_of_roots_through_networks(build):
    model, residuals = build()
    slopes = slopes_of_root(residuals, [0.2] * len(residuals), 0.8, 4)
    expected = [float(slope) / math.factorial(k) for k, slope in enumerate(slopes)]
    program, point, table = model.program(), np.array([0.8]), monomials((True,), 4)
    assert expand(program, point[:, None], table)[0, :, 0] == pytest.approx(expected, rel=1e-9)
    assert precise_series(program, point, table) == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize("build", [rubber, system, closure])
def test_regions_and_covers(build):
    model, rows = build()[0], {"x": np.linspace(0.8, 1.6, 33)}
    near = {"x": [0.99, 1.01]}
    assert taylor(model, {"x": 1}, 6).predict(near) == pytest.approx(model.predict(near), abs=1e-10)
    assert region(model, {"x": 1}, 3, 1e-6, domain={"x": (0.5, 2)}).box["x"][1] > 1
    pieces = cover(model, 1e-6, {"x": (0.8, 1.6)})
    assert pieces.predict(rows) == pytest.approx(model.predict(rows), abs=1e-6)
