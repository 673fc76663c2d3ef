import pickle

import mpmath
import numpy as np
import pandas as pd
import pytest
import sympy
from hypothesis import given

from symphys import Model, Net, Param, Root
from symphys.errors import DataError, LimitError, ModelError, RequirementError
from symphys.symbolic.operators import ACTIVATIONS
from symphys.testing import points

a, b = sympy.symbols("a b", real=True)


def network(activation="tanh", outputs=1):
    random, widths = np.random.default_rng(0), (2, 3, 3, outputs)
    weights = [random.normal(size=shape) for shape in zip(widths, widths[1:], strict=False)]
    return Net.from_weights(
        ["a", "b"], weights, [random.normal(size=w) for w in widths[1:]], activation
    )


def test_names_order_and_trace():
    model = Model({"u": "2*v + q", "v": "p + k", "w": "u*v"}, {"k": 1})
    assert (model.inputs, model.output) == (("q", "p"), "w")
    trace = model.trace(pd.DataFrame({"p": [1, 2], "q": [0, 1], "unused": ["x", None]}))
    assert {k: v.tolist() for k, v in trace.items()} == {
        "q": [0, 1], "p": [1, 2], "u": [4, 7], "v": [2, 3], "w": [8, 21],
    }  # fmt: skip


def test_constants_and_scalars_broadcast():
    assert Model({"u": "x", "y": 3}).predict({"x": [1, 2]}).tolist() == [3, 3]
    assert Model({"y": "a + b"}).predict({"a": [1, 2], "b": 1}).tolist() == [2, 3]
    assert Model({"y": "a"}).predict({"a": []}).shape == (0,)


def test_many_rows_match_numpy_and_errors_name_the_right_row():
    x = np.linspace(1, 2, 50_000)
    model = Model({"y": "log(x)*x^3"})
    assert model.predict({"x": x}) == pytest.approx(np.log(x) * x**3, 1e-15)
    x[41_234] = -1
    with pytest.raises(RequirementError, match=r"y is nan at row 41234 \(x=-1\)"):
        model.predict({"x": x})


@pytest.mark.parametrize("rows", [[0.31], [0.1, 0.31]])
def test_requires_names_the_condition_the_row_and_the_values(rows):
    model = Model(
        {"phi_e": "3*phi", "eta": "(1 - phi_e/phi_m)^-2"}, {"phi_m": 0.64}, "phi_e < phi_m"
    )
    expected = (
        rf"phi_e < phi_m does not hold at row {len(rows) - 1} \(phi=0.31\): phi_e = 0.93, phi_m"
    )
    with pytest.raises(RequirementError, match=expected):
        model.predict({"phi": rows})


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Model({"a": "b", "b": "a + x"}), "cycle: . -> . -> ."),
        (lambda: Model({"y": "tau*x"}, {"Tau": 1}), "'Tau' is not used.*Did you mean 'tau'"),
        (lambda: Model({"y": "x"}, {"y": 1}), "defined twice"),
        (lambda: Model({"y": "x"}, domain={"z": (0, 1)}), "'z' is not an input"),
        (lambda: Model({"y": "x"}, domain={"x": (1, 0)}), "low above high"),
        (lambda: Model({"y": "x"}, requires="yy > 0"), "'yy' is not an input"),
        (lambda: Model({"y": "x"}).box(), "No range is known for x"),
        (lambda: Model({"y": "a*x"}, {"a": 1}).evaluate("d(y, a)", {"x": 1}), "not an input"),
        (lambda: Model({"y": Net(["x"])}).predict({"x": 1}), "no weights yet"),
        (lambda: Model({"y": network(outputs=2)}), "has 2 outputs"),
        (lambda: Model({"y": Root("x - 1", (0, 1))}), "does not depend on it"),
        (lambda: Net(["x"], activation="gelu"), "not an activation"),
        (lambda: Net(["x"], monotone={"z": 1}), "not an input of the network"),
        (lambda: Net.from_weights(["x"], [np.ones((2, 1))], [[0]]), r"shape \(in, out\)"),
        (lambda: Param(-1, log=True), "must be positive"),
        (lambda: Param(2, bounds=(0, 1)), "outside its bounds"),
        (lambda: Param(float("nan")), "finite number"),
    ],
)
def test_bad_models(build, message):
    with pytest.raises(ModelError, match=message):
        build()


def test_a_huge_network_is_refused_before_it_is_built():
    with pytest.raises(LimitError):
        Net(["x"], hidden=(10**6, 10**6))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"Rate": [1], "c": [1]}, "no column 'rate'. Did you mean 'Rate'"),
        ({"rate": [1, np.nan], "c": 1}, "'rate' is empty or NaN at row 1"),
        ({"rate": np.ma.array([1, 2], mask=[0, 1]), "c": 1}, "NaN at row 1"),
        (pd.DataFrame({"rate": [1, "n/a"], "c": 1}, index=[7, 9]), "'n/a', not a number, at row 9"),
        ({"rate": [1, 2, 3], "c": [1, 2]}, "rate has 3, c has 2"),
        ({"rate": [1j], "c": 1}, "not real numbers"),
        (pd.DataFrame([[1, 2, 3]], columns=["rate", "rate", "c"]), "named once"),
        (np.ones((2, 2)), "matched by name"),
    ],
)
def test_bad_data(data, message):
    with pytest.raises(DataError, match=message):
        Model({"y": "rate*c"}).predict(data)


def test_a_file_may_use_other_letter_case_but_exact_names_come_first(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("T,t,RATE\n5,2,10\n")
    assert Model({"y": "rate*(T - t)"}).predict(path)[0] == 30


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_network_derivatives_match_sympy(activation):
    model = Model({"n": network(activation), "y": "n^2*a"})
    expected = model.to_sympy().diff(a, b).xreplace({a: sympy.Float(0.3), b: sympy.Float(0.2)})
    assert model.evaluate("d(y, a, b)", {"a": 0.3, "b": 0.2})[0] == pytest.approx(float(expected))


@given(points({"e": (0, 0.99), "M": (1e-12, 3.14)}))
def test_roots_match_mpmath(point):
    e, mean = point["e"], point["M"]
    model = Model({"E": Root("E - e*sin(E) = M", (0, "pi"))})
    root = model.predict({"e": e, "M": mean})[0]
    with mpmath.workdps(40):
        expected = mpmath.findroot(lambda x: x - e * mpmath.sin(x) - mean, root)
    assert root == pytest.approx(float(expected), 1e-13, 0)
    slope = model.evaluate("d(E, M)", {"e": e, "M": mean})[0]
    assert slope == pytest.approx(float(1 / (1 - e * mpmath.cos(expected))), 1e-11)


def test_a_root_may_depend_on_itself_through_other_equations():
    model = Model({"x": Root("cube - v", (0, 1e30)), "cube": "x^3", "y": "x"})
    assert model.predict({"v": [1e-30, 8, 1e60]}) == pytest.approx([1e-10, 2, 1e20], 1e-14, 0)
    v = sympy.Symbol("v", real=True)
    assert float(model.to_sympy().diff(v).subs(v, 8).evalf()) == pytest.approx(1 / 12)


@pytest.mark.parametrize("residual", ["x^2 + c", "1/(x - c/3)", "(x - c)/abs(x - c)^0.3/(x - c)^2"])
def test_no_root_is_an_error_even_where_the_sign_changes(residual):
    with pytest.raises(RequirementError, match="no root in its bracket"):
        Model({"x": Root(residual, (-1, 2))}).predict({"c": 1})


def test_a_sub_chain_is_reused_frozen():
    inner = Model({"u, v": network(outputs=2), "w": "k*u", "z": "w + v*c"}, {"k": 2}, "k > 0")
    outer = Model({"a": "2*t", "factor": inner.part("w"), "y": "k*factor"}, {"k": 5})
    assert outer.inputs == ("t", "b")
    assert [name for name, param in outer.params.items() if not param.fixed] == ["k"]
    assert all(net.frozen for net in outer.nets.values())
    trace = inner.trace({"a": 1, "b": 2, "c": 0})
    assert outer.predict({"t": 0.5, "b": 2}) == pytest.approx(5 * trace["w"])
    assert inner.part("u").predict({"a": 1, "b": 2}) == trace["u"]


def test_models_are_immutable_and_pickle():
    weights = [np.ones((1, 1))]
    model = Model({"y": Net.from_weights(["x"], weights, [[0.0]])}, domain={"x": (0, 1)})
    weights[0][:] = 9
    model.domain["x"] = (5, 6)
    copy = pickle.loads(pickle.dumps(model))
    assert copy.predict({"x": 2})[0] == 2 and copy.domain == {"x": (0, 1)}


def test_to_sympy_keeps_every_digit():
    expression = Model({"y": "k*a + 0.30000000000000004*b"}, {"k": 1 / 3}).to_sympy()
    assert sympy.lambdify((a, b), expression)(1, 0) == 1 / 3
    assert sympy.lambdify((a, b), expression)(0, 1) == 0.1 + 0.2


def test_a_long_table_names_its_first_bad_row():
    x = np.linspace(1, 2, 600_000)
    model = Model({"y": "sqrt(x)"})
    assert (model.predict({"x": x}) == np.sqrt(x)).all()
    x[[350_000, 590_000]] = -1
    with pytest.raises(RequirementError, match="row 350000"):
        model.predict({"x": x})


def test_a_copy_with_other_values_keeps_no_earlier_program():
    model = Model({"y": "a*x"}, {"a": Param(2, bounds=(0, 5), log=True)})
    assert model.predict({"x": 1}) == model.evaluate("y + 0", {"x": 1}) == 2
    other = model.with_values({"a": 3.0})
    assert other.predict({"x": 1}) == other.evaluate("y + 0", {"x": 1}) == 3
    assert other.params["a"] == Param(3, bounds=(0, 5), log=True)
    for value in (0.0, 6.0, np.nan):
        with pytest.raises(ModelError):
            model.with_values({"a": value})
