import itertools

import mpmath
import numpy as np
import pytest
import sympy
from hypothesis import given

from symphys import Param, fit
from symphys.rheology.suspensions.derivation import derive_quemada
from symphys.rheology.suspensions.models import paper_suspension, quemada, quemada_case2
from symphys.symbolic.atoms import symbol
from symphys.testing import points, quemada_parameters, values


def grid(truth, fractions, **formulation):
    axes = {"phi": fractions, "rate": np.logspace(-5, 3, 40), **formulation}
    data = dict(zip(axes, np.array(list(itertools.product(*axes.values()))).T, strict=True))
    return data | {"eta": truth.predict(data)}


def mean_square(result, data):
    return np.mean(np.log10(result.predict(data) / data["eta"]) ** 2)


def test_the_derivation_reaches_the_published_forms():
    derived = derive_quemada()
    S, theta, chi, p, x, w, b = map(symbol, ("S", "theta", "chi", "p", "x", "w", "b"))
    rates = {symbol("kappa_h"): theta * symbol("kappa_D"), S: derived["structure"]}
    assert sympy.simplify(derived["kinetics"].subs(rates)) == 0
    collapsed = derived["collapsed"].subs(
        {chi: derived["chi"], symbol("eta_inf"): derived["infinite_shear"]}
    )
    assert sympy.cancel(collapsed / derived["chain"]) == 1
    assert derived["yield_stress"] == symbol("stress_c") * (-chi) ** (1 / p)
    assert derived["structure_activation"] == 1 / (10**x * w + 1)
    last = b - 2 * sympy.log(1 - x * w, 10)
    assert sympy.simplify(derived["viscosity_activation"] - last) == 0
    assert r"\eta_\infty" in derived.to_latex() and "collapses" in str(derived)
    assert paper_suspension(radius=1e-6).params["tau"].value == pytest.approx(4.66, abs=0.005)


@given(
    constants=quemada_parameters(p=(0.1, 0.5)), share=values(0.01, 0.99), peclet=values(1e-4, 1e4)
)
def test_signs_over_physical_parameters(constants, share, peclet):
    model = quemada("exponent", **constants)
    phi = share * constants["phi_m"] / (1 + constants["C"])
    point = {"phi": phi, "rate": peclet / constants["tau"]}
    for positive in (
        "d(eta, phi)",
        "-d(eta, rate)",
        "-d(S, rate)",
        "eta - eta_f",
        "d(eta*rate, rate)",
    ):
        assert model.evaluate(positive, point) > 0


@given(points({"phi": (0.05, 0.63), "rate": (1e-6, 1e4), "p": (0.3, 1.5)}))
def test_the_stress_driven_root_satisfies_the_collapsed_law(point):
    phi, rate, p = point["phi"], point["rate"], point["p"]
    model = quemada("stress", stress_c=3, p=p, C=2, phi_m=0.64, eta_f=1e-3)
    chi, eta_inf = (0.64 - 3 * phi) / (0.64 - phi), 1e-3 / (1 - phi / 0.64) ** 2
    trace = model.trace({"phi": phi, "rate": rate})
    theta = (mpmath.mpf(trace["stress"][0]) / 3) ** p
    assert chi + theta > 0
    assert trace["eta"][0] == pytest.approx(
        float(eta_inf * ((1 + theta) / (chi + theta)) ** 2), 1e-7
    )
    assert model.evaluate("d(stress, rate)", {"phi": phi, "rate": rate}) > 0


@given(constants=quemada_parameters(), share=values(0.5, 0.98))
def test_case_1_from_neutral_starts(constants, share):
    truth, top = quemada(**constants), share * constants["phi_m"] / (1 + constants["C"])
    result = fit(quemada(), grid(truth, np.linspace(0.01, top, 5)), "log10(eta)")
    assert mean_square(result, grid(truth, [0.1 * top, 0.9 * top])) < 1e-20
    assert {name: result.params[name] for name in constants} == pytest.approx(constants, 1e-5)


def test_case_1_from_a_jammed_start():
    data = grid(paper_suspension(), [0.05, 0.1, 0.2])
    result = fit(quemada(C=20, phi_m=0.1), data, "log10(eta)", starts=1)
    assert result.params["phi_m"] == pytest.approx(0.64)


@pytest.mark.parametrize("seed", range(20))
def test_case_2(seed):
    truth, levels = paper_suspension(2), {"p1": (0, 1), "p2": (0, 1)}
    result = fit(quemada_case2(), grid(truth, [0.01, 0.1, 0.2], **levels), "log10(eta)", seed=seed)
    assert mean_square(result, grid(truth, [0.04, 0.17], **levels)) < 1e-12
    assert not result.undetermined


def test_freeing_the_structure_and_the_packing_together_is_undetermined():
    model = quemada(S0=Param(0.8, bounds=(0, 1)), S_inf=0.1)
    result = fit(model, grid(paper_suspension(), [0.05, 0.1, 0.2]), "log10(eta)")
    assert set(result.undetermined) == {"S0", "S_inf", "C", "phi_m"}
    assert "UNDETERMINED" in str(result)
