"""Exported rates, Jacobians and steppers, against closed forms, SciPy and `predict`."""

import ctypes

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from test_exported_code import C_FLAGS, FORTRAN_FLAGS, module_of, network, run

from symphys import Model, Param, Root, State, convert, export
from symphys.interop.exports.languages.stepping import TABLEAU

C_CALLER = """
void follow(double *x, double *rates, double *jacobian) {{
    predict_initial(x);
    for (int i = 1; i < {rows}; i++) predict_step(x + {width}*(i - 1), x + {width}*i, 1e-8, 1e-14);
    predict_rates(x + {width}, rates), predict_jacobian(x + {width}, jacobian);
}}
"""
FORTRAN_CALLER = """
subroutine follow(x, rates, jacobian) bind(c)
  use predict_module
  use iso_c_binding
  real(c_double) :: x({width}, {rows}), rates({n}), jacobian({n}, {n})
  integer :: i, status
  call predict_initial(x(:, 1), status)
  do i = 2, {rows}
    call predict_step(x(:, i - 1), x(:, i), 1d-8, 1d-14, status)
  end do
  call predict_rates(x(:, 2), rates, status)
  call predict_jacobian(x(:, 2), jacobian, status)
  jacobian = transpose(jacobian)
end subroutine
"""
OCTAVE_CALLER = """
x = reshape(fread(fopen('x.bin'), Inf, 'double'), {width}, [])'; m = predict();
x(1, :) = m.initial(x(1, :));
for i = 2:{rows}
  try, x(i, :) = m.step(x(i - 1, :), x(i, :));
  catch problem, assert(problem.identifier, 'symphys:invalid'); end
end
file = fopen('y.bin', 'w'); fwrite(file, x', 'double');
fwrite(file, [m.rates(x(2, :))', m.jacobian(x(2, :))'], 'double'); fclose(file);
"""
each_language = pytest.mark.parametrize(
    "language",
    ["python", *(pytest.param(k, marks=pytest.mark.external) for k in ("c", "fortran", "matlab"))],
)


def follow(model, columns, language, folder):
    """Return the states at each row, NaN after a failure, and the rates and Jacobian at row 1."""
    n, first = len(model.states), len(model.inputs)
    every = [columns.get(k, np.nan) for k in (*model.inputs, *model.states, *model.groups)]
    x = np.column_stack(np.broadcast_arrays(*every)).astype(float)
    sizes, slopes = {"n": n, "rows": len(x), "width": x.shape[1]}, np.empty((n + 1, n))
    if language == "python":
        module = module_of(model)
        x[0] = module["predict_initial"](x[0])
        for row in range(1, len(x)):
            try:
                x[row] = module["predict_step"](x[row - 1], x[row])
            except ValueError:
                break
        slopes[0], slopes[1:] = module["predict_rates"](x[1]), module["predict_jacobian"](x[1])
    elif language == "matlab":
        (folder / "predict.m").write_text(export(model, language))
        x.tofile(folder / "x.bin")
        run(folder, "octave-cli", "--norc", "--eval", OCTAVE_CALLER.format(**sizes))
        x.flat, slopes.flat = np.split(np.fromfile(folder / "y.bin"), [x.size])
    else:
        file, caller, *command = {
            "c": ("m.c", C_CALLER, "gcc", *C_FLAGS),
            "fortran": ("m.f90", FORTRAN_CALLER, "gfortran", *FORTRAN_FLAGS),
        }[language]
        (folder / file).write_text(export(model, language) + caller.format(**sizes))
        run(folder, *command, "-shared", "-fPIC", file, "-o", "m.so", "-lm")
        ctypes.CDLL(folder / "m.so").follow(x.ctypes, slopes.ctypes, slopes[1:].ctypes)
    return x[:, first : first + n], slopes[0], slopes[1:]


def hybrid(between="hold"):
    equations = {
        "g": network(["c", "feed"], (3, 1)),
        "r": Root("r**3 + r = c", (-9, 9)),
        "c": State("feed - k*r + g*sin(time)", "feed/2"),
        "d1": State("c - 3*d1", 0),
    }
    return Model(equations, {"k": Param(1, per="T", values={20: 0.5, 30: 2})}, between=between)


def test_the_tableau_has_its_order():
    a, c = TABLEAU["weights"], TABLEAU["nodes"]
    trees = np.array([c**0, c, c**2, a @ c, c**3, c * (a @ c), a @ c**2, a @ a @ c])
    assert a.sum(axis=1) == pytest.approx(c, 1e-14)
    assert trees @ a[-1] == pytest.approx(1 / np.array([1, 2, 3, 6, 4, 8, 12, 24]), 1e-14)
    assert trees[:4] @ TABLEAU["errors"] == pytest.approx(0, abs=1e-15)


@each_language
def test_a_stiff_system(language, tmp_path):
    def rates(_, y):
        slow, fast = 0.04 * y[0] - 1e4 * y[1] * y[2], 3e7 * y[1] ** 2
        return [-slow, slow - fast, fast]

    texts = {"a": "1e4*b*c - 0.04*a", "b": "0.04*a - 1e4*b*c - 3e7*b**2", "c": "3e7*b**2"}
    model = Model({name: State(rate, int(name == "a")) for name, rate in texts.items()})
    times = [0, 0.4, 1e5]
    states, found, jacobian = follow(model, {"time": times}, language, tmp_path)
    exact = solve_ivp(rates, (0, 1e5), [1, 0, 0], "LSODA", times, rtol=1e-11, atol=1e-18).y.T
    assert states == pytest.approx(exact, rel=1e-6, abs=1e-15)
    assert found == pytest.approx(rates(0, states[1]), abs=1e-15)
    assert jacobian[0] == pytest.approx([-0.04, 1e4 * states[1, 2], 1e4 * states[1, 1]], 1e-14)


@each_language
@pytest.mark.parametrize("between", ["hold", "ramp"])
def test_inputs_change_as_they_do_in_predict(between, language, tmp_path):
    model, rows = hybrid(between), {"time": [0, 0.02, 0.05], "feed": [1, 3, -1], "T": 30}
    trace = model.trace(rows)
    states, *_ = follow(model, rows, language, tmp_path)
    assert states == pytest.approx(np.c_[trace["c"], trace["d1"]], 1e-6)


@each_language
def test_kinks_and_infinite_slopes(language, tmp_path):
    model = Model({"late": State("relu(time - 0.99)", 1), "h": State("1 - sqrt(h)", 0)})
    (*_, (late, h)), *_ = follow(model, {"time": [0, 0.5, 1]}, language, tmp_path)
    assert late == pytest.approx(1 + 0.01**2 / 2, abs=3e-7)
    assert -2 * (h**0.5 + np.log(1 - h**0.5)) == pytest.approx(1, 1e-6)


@each_language
@pytest.mark.parametrize(("rate", "end"), [("1", 0.05), ("-1", 2), ("sqrt(1 - time)", 2)])
def test_a_step_that_cannot_be_taken_has_no_value(rate, end, language, tmp_path):
    model = Model({"u": State(rate, 1)}, requires="u > 0")
    states, *_ = follow(model, {"time": [0, 0.1, end]}, language, tmp_path)
    assert np.isnan(states[:, 0]).tolist() == [False, False, True]


def test_python_steps_by_name_and_names_a_blow_up():
    module = module_of(Model({"u": State("u**2", "u0")}))
    start = module["predict_initial"]({"time": 0, "u0": 1})
    assert module["predict"](module["predict_step"](start, start | {"time": 0.5})) == pytest.approx(
        2
    )
    with pytest.raises(ValueError, match="blows up.* at time (1|0.99)"):
        module["predict_step"](start, {"time": 2, "u0": 1}, rtol=1e-4)


def test_the_jacobian_of_many_states():
    model = Model({f"s{k}": State(f"{k + 1}*s{(k + 1) % 5}**2", 1) for k in range(5)})
    found = module_of(model)["predict_jacobian"]([0, 1, 1, 1, 1, 1])
    assert (found == np.roll(np.diag([2, 4, 6, 8, 10]), 1, axis=1)).all()


@pytest.mark.external
def test_onnx_holds_the_rates_and_reads_back():
    import onnxruntime

    model = Model({"p": State("-p*q", "dose"), "q": State("p - t", 2)}, time="t", between="ramp")
    point, source = {"dose": 7.0, "t": 1.0, "p": 3.0, "q": 5.0}, export(model, "onnx")
    x = np.array([[point[name] for name in (*model.inputs, "p", "q")]])
    found = onnxruntime.InferenceSession(source).run(["initial", "rates", "jacobian"], {"x": x})
    assert np.hstack(found).tolist() == [[7, 2, -15, 2, -5, -3, 1, 0]]
    assert convert(source).timing == model.timing


@pytest.mark.external
def test_differential_equations_are_typeset(tmp_path):
    page = export(hybrid(), "latex-document", gradient=True)
    assert r"\frac{\mathrm{d} d_{1}}{\mathrm{d} \mathrm{time}} &= c - 3 \, d_{1}" in page
    assert "Jacobian of the rates" in page and r"d_{1} &= 0" in page
    (tmp_path / "model.tex").write_text(page)
    run(tmp_path, "pdflatex", "-interaction=nonstopmode", "-halt-on-error", "model.tex")
