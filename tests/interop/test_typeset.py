"""What LaTeX and Markdown exports say. That they compile is tested with the other languages."""

import re

import numpy as np
import pytest

import symphys
from symphys import Model, Net, Param, Root, export
from symphys.rheology.suspensions.derivation import derive_quemada


@pytest.mark.parametrize(
    ("equation", "latex"),
    [
        (
            "eta_f/(1 - phi/phi_m)**2",
            r"\frac{\eta_{f}}{\left(1 - \frac{\phi}{\phi_{m}}\right)^{2}}",
        ),
        ("1.5e-7*x1**(1/3)", r"1.5 \times 10^{-7} \, {x_{1}}^{1/3}"),
        ("1e-7**x", r"\left(1 \times 10^{-7}\right)^{x}"),
        ("2*3**x", r"2 \cdot 3^{x}"),
        ("log(x)**2", r"\left(\ln\left(x\right)\right)^{2}"),
        ("(a + b)/(c + 1)", r"\frac{a + b}{1 + c}"),
        ("-sqrt(`Age (day)`)", r"-\sqrt{\mathrm{Age\ {(}day{)}}}"),
        ("abs(γ̇)", r"\left\lvert \dot{{\gamma}}\right\rvert"),
    ],
)
def test_formulas(equation, latex):
    assert f"y &= {latex}\n" in export(Model({"y": equation}), "latex")


def test_names_that_would_look_alike_are_told_apart():
    first = export(Model({"y": "gamma + γ + x1 + x_1"}), "latex").splitlines()[0]
    looks = [re.sub("[{}]", "", look) for look in re.findall(r"\$(.+?)\$", first)]
    assert len(set(looks)) == 5


def test_names_stay_text():
    name = "<b>x</b> [a](b) $ | % \\input{f}\n# *z*"
    model = Model({"y": f"k*`{name}`"}, {"k": Param(1, per="s", values={name: 2.0})})
    for language in ("markdown", "latex"):
        page = export(model, language)
        assert not re.search(r"<[a-z/]|\]\(|\\input|(?<!\\)[%#]|\*z", page)
    assert {line.count("|") for line in export(model, "markdown").splitlines()} == {0, 4}


def test_a_page_holds_everything_that_defines_the_model():
    net = Net.from_weights(["x"], [[[0.125, -1 / 3]], [[2.5], [3.5]]], [[4.5, 5.5], [6.5]], "silu")
    model = Model(
        {"u": net, "r": Root("r**3 = k*u", (0, 9))}, {"k": 0.1 + 0.2}, "0 < u <= 7", {"x": (-1, 2)}
    )
    page = export(model, "latex", gradient=True)
    for part in ("0.30000000000000004", "-0.3333333333333333", "6.5", "silu", r"0 < u \le 7"):
        assert part in page
    assert r"-1 \le x \le 2" in page and r"\left[0,\ 9\right]" in page
    assert r"\frac{\partial r}{\partial u} &= \frac{k}{3 \, {r}^{2}}" in page
    assert "$0.3$" in export(model, "markdown", digits=3)
    assert r"\documentclass" not in page and r"\documentclass" in export(model, "latex-document")


def test_a_huge_network_is_described_without_its_weights():
    net = Net.from_weights(["x"], [np.ones((1, 3000)), np.ones((3000, 1))], [np.ones(3000), [0]])
    assert "9,001 weights are too many" in export(Model({"y": net}), "latex")


def test_a_polynomial_and_its_slope():
    page = export(symphys.taylor(Model({"y": "1/x"}), {"x": 1}, 2), "latex", gradient=True)
    offset = r"{\left(x - 1\right)}"
    assert rf"y &\approx 1 - 1 \, {offset} + 1 \, {offset}^{{2}}" in page
    assert rf"\frac{{\partial y}}{{\partial x}} &\approx - 1 + 2 \, {offset}" in page


def test_an_energy_is_typeset_with_the_steps_of_its_tangent():
    page = export(Model({"W": "L**4", "P": "d(W, L) - W(L=2)"}), "latex", gradient=True)
    assert r"\frac{\partial W}{\partial L} - {\left. W \right\vert_{L = 2}}" in page
    assert r"12 \, {L}^{2}" in page and r"\frac{\partial P}{\partial L} &= z_" in page


def test_a_derivation():
    assert export(derive_quemada(), "markdown").count("$$") == 2 * len(derive_quemada().steps)
    assert export(derive_quemada(), "latex").count(r"\begin{equation}") == len(
        derive_quemada().steps
    )
