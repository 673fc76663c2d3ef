"""Each law against its textbook formula, from its own starting values."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq

import symphys
from symphys import Model, Net, Param
from symphys.errors import DataError, ModelError, RequirementError
from symphys.rheology import LAWS, fit_law, flow_law, rank_laws

RATE = np.logspace(-3, 3, 25)


def by_stress(viscosity, least):
    def one(rate, *others):
        def balance(log_stress):
            return np.log(rate * viscosity(np.exp(log_stress), *others)) - log_stress

        return np.exp(brentq(balance, np.log(least(*others) * (1 + 1e-12)), 50, xtol=1e-14)) / rate

    return np.vectorize(one)


def quemada_yield(r, _, yield_stress, stress_c, p, eta_inf):
    def viscosity(stress):
        return eta_inf * ((stress_c**p + stress**p) / (stress**p - yield_stress**p)) ** 2

    return by_stress(viscosity, lambda: yield_stress)(r)


def chain(theta, phi, C, phi_m, eta_f):
    return eta_f / (1 - phi * (1 + C / (1 + theta)) / phi_m) ** 2


def quemada_stress(r, phi, stress_c, p, **others):
    return by_stress(lambda s, phi: chain((s / stress_c) ** p, phi, **others), lambda _: 1e-12)(
        r, phi
    )


def blood(r, phi, eta_f, k_0, k_inf, rate_c):
    root = np.sqrt(r / rate_c)
    return eta_f / (1 - phi / 2 * (k_0 + k_inf * root) / (1 + root)) ** 2


CHAIN = {"p": 0.45, "C": 0.6, "phi_m": 0.7, "eta_f": 2e-3}
TEXTBOOK = {
    "newtonian": (lambda r, _, eta: eta + 0 * r, {"eta": 0.03}),
    "power_law": (lambda r, _, K, n: K * r ** (n - 1), {"K": 7, "n": 1.4}),
    "bingham": (
        lambda r, _, yield_stress, eta_inf: yield_stress / r + eta_inf,
        {"yield_stress": 40, "eta_inf": 0.3},
    ),
    "casson": (
        lambda r, _, yield_stress, eta_inf: (np.sqrt(yield_stress / r) + np.sqrt(eta_inf)) ** 2,
        {"yield_stress": 0.004, "eta_inf": 0.003},
    ),
    "herschel_bulkley": (
        lambda r, _, yield_stress, K, n: yield_stress / r + K * r ** (n - 1),
        {"yield_stress": 25, "K": 6, "n": 0.42},
    ),
    "three_component": (
        lambda r, _, yield_stress, rate_c, eta_inf: (
            yield_stress / r + yield_stress / np.sqrt(r * rate_c) + eta_inf
        ),
        {"yield_stress": 9, "rate_c": 0.4, "eta_inf": 1.2},
    ),
    "sisko": (
        lambda r, _, K, n, eta_inf: K * r ** (n - 1) + eta_inf,
        {"K": 3, "n": 0.25, "eta_inf": 0.08},
    ),
    "cross": (
        lambda r, _, eta_0, eta_inf, tau, m: eta_inf + (eta_0 - eta_inf) / (1 + (tau * r) ** m),
        {"eta_0": 4e4, "eta_inf": 60, "tau": 3, "m": 0.8},
    ),
    "carreau_yasuda": (
        lambda r, _, eta_0, eta_inf, tau, a, n: (
            eta_inf + (eta_0 - eta_inf) / (1 + (tau * r) ** a) ** ((1 - n) / a)
        ),
        {"eta_0": 0.16, "eta_inf": 0.0035, "tau": 8.2, "a": 0.64, "n": 0.21},
    ),
    "quemada": (
        lambda r, _, eta_inf, chi, tau, p: eta_inf * (1 + (1 - chi) / (chi + (tau * r) ** p)) ** 2,
        {"eta_inf": 0.02, "chi": 0.1, "tau": 0.5, "p": 0.6},
    ),
    "quemada_yield": (quemada_yield, {"yield_stress": 3, "stress_c": 20, "p": 0.7, "eta_inf": 0.1}),
    "quemada_rate": (
        lambda r, phi, tau, p, **others: chain((tau * r) ** p, phi, **others),
        {"tau": 2, **CHAIN},
    ),
    "quemada_stress": (quemada_stress, {"stress_c": 0.05, **CHAIN}),
    "quemada_blood": (blood, {"eta_f": 1.2e-3, "k_0": 4.33, "k_inf": 2.07, "rate_c": 1.88}),
    "krieger_dougherty": (
        lambda r, phi, eta_f, phi_m: eta_f / (1 - phi / phi_m) ** (2.5 * phi_m),
        {"eta_f": 0.05, "phi_m": 0.61},
    ),
}


def grid(name, values):
    settings, rate = np.meshgrid(values, RATE)
    return {name: settings.ravel(), "shear_rate": rate.ravel()}


def noisy_curve():
    stress = (25 + 6 * RATE**0.42) * np.random.default_rng(0).lognormal(0, 0.01, len(RATE))
    return pd.DataFrame({"shear_rate": RATE, "stress": stress})


@pytest.mark.parametrize("law", LAWS)
def test_a_law_recovers_its_constants(law):
    formula, truth = TEXTBOOK[law]
    data = grid("phi", [0.1, 0.25, 0.4])
    data["viscosity"] = formula(data["shear_rate"], data["phi"], **truth)
    result = fit_law(data, law)
    assert {name: result.params[name] for name in truth} == pytest.approx(truth, rel=1e-5)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_start_follows_the_scale_of_the_data(unit):
    result = fit_law(
        {"shear_rate": RATE, "stress": unit * (25 + 6 * RATE**0.42)}, "Herschel-Bulkley"
    )
    assert result.params["yield_stress"] / unit == pytest.approx(25)


def test_a_term_that_is_not_needed_ends_on_zero():
    result = fit_law({"shear_rate": RATE, "stress": RATE / (1 + RATE**0.5)}, "herschel_bulkley")
    assert result.converged and result.on_bound == ("yield_stress",)


@pytest.mark.parametrize(
    ("shift", "factor", "truth"),
    [
        (
            "arrhenius",
            lambda T: np.exp(5e4 / 8.314462618 * (1 / T - 1 / 320)),
            {"activation_energy": 5e4},
        ),
        ("wlf", lambda T: 10 ** (-7 * (T - 320) / (T - 220)), {"C1": 7, "C2": 100}),
    ],
)
def test_a_shift_recovers_its_constants(shift, factor, truth):
    data = grid("temperature", [290, 305, 330, 350])
    a = factor(data["temperature"])
    data["viscosity"] = 50 * a / (1 + (0.3 * a * data["shear_rate"]) ** 0.7) + 0.1 * a
    result = fit_law(data, "cross", shift)
    expected = truth | {"tau": 0.3, "T_ref": 320}
    assert {name: result.params[name] for name in expected} == pytest.approx(expected, rel=1e-5)
    with pytest.raises(RequirementError, match="temperature > 100"):
        fit_law(data | {"temperature": data["temperature"] - 273.15}, "cross", shift)


def test_parameters_may_be_equations_networks_or_one_a_group():
    data = grid("c", [1, 1.5, 2, 2.5, 3])
    data["stress"] = 4 * data["c"] ** 2 + data["c"] * data["shear_rate"] ** 0.4
    data["sample"] = [f"{c:g}%" for c in data["c"]]
    settings = {"K": "K0*c", "params": {"K0": 3}}
    hybrid = fit_law(data, "herschel_bulkley", yield_stress=Net(["c"], hidden=(3,)), **settings)
    assert hybrid.model.part("yield_stress").predict({"c": 1.75}) == pytest.approx(12.25, rel=0.02)
    each = Param(1, log=True, per="sample")
    grouped = fit_law(data, "herschel_bulkley", yield_stress=each, **settings)
    assert grouped.params["yield_stress"]["2%"] == pytest.approx(16)


def test_rows_that_are_not_usable_are_left_out_and_counted():
    data = noisy_curve().assign(usable=True)
    clean = fit_law(data.iloc[3:], "herschel_bulkley")
    data.loc[[0, 1], "stress"] = -0.2, np.nan
    data.loc[2, "usable"] = False
    result = fit_law(data, "herschel_bulkley")
    assert result.params == clean.params
    assert "Left out 3 of 25 rows" in str(result)


def test_one_curve_is_ranked_by_aicc():
    ranking = rank_laws(noisy_curve(), laws=["bingham", "herschel_bulkley", "casson", "cross"])
    assert ranking.law == "herschel_bulkley"
    squares = (ranking.best.residuals**2).sum()
    expected = 25 * np.log(squares / 25) + 2 * 4 + 2 * 4 * 5 / (25 - 4 - 1)
    assert ranking.scores[ranking.law] == pytest.approx(expected)
    assert list(ranking.scores.values()) == sorted(ranking.scores.values())
    assert len(ranking.plot().axes[0].lines) == 4


def test_four_points_do_not_choose_a_law_that_has_no_rows_to_spare():
    ranking = rank_laws(noisy_curve().iloc[::8])
    assert ranking.law == "newtonian" and ranking.scores["cross"] == np.inf
    assert "carreau_yasuda could not be fitted" in str(ranking)


def test_a_family_is_ranked_by_held_out_curves():
    data = grid("c (g/L)", [1, 2, 3, 4])
    c = data["c (g/L)"]
    data["stress"] = np.exp(c) + np.exp(0.3 * c) * data["shear_rate"] ** 0.6
    ranking = rank_laws(data, "c (g/L)", ["power_law", "herschel_bulkley", "bingham"])
    assert ranking.law == "herschel_bulkley"
    assert ranking.scores["herschel_bulkley"] < 1e-6 < 0.05 < ranking.scores["bingham"]
    own = {"flat": Model({"viscosity": "a*`c (g/L)`/shear_rate"}, {"a": Param(1, log=True)})}
    assert rank_laws(data, "c (g/L)", own).scores["flat"] > 0.1


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda d: fit_law(d, "hershel_bulkley"), ModelError, "Did you mean 'herschel_bulkley'"),
        (lambda d: fit_law(d, "bingham", K=1), ModelError, "not a parameter of this law"),
        (lambda d: fit_law(d, "bingham", "vft"), ModelError, "not a temperature shift"),
        (lambda d: fit_law(d, "quemada_blood"), DataError, "no column 'phi'"),
        (lambda d: fit_law(d[["stress"]], "bingham"), DataError, "two of the columns"),
        (lambda d: fit_law(d.assign(stress=-1.0), "bingham"), DataError, "No row has a positive"),
        (lambda d: fit_law(d.assign(stress="high"), "bingham"), DataError, "not a number"),
        (lambda d: rank_laws(d.assign(curve=d.index % 2)), DataError, "2 curves"),
        (lambda d: rank_laws(d, laws=["krieger_dougherty"]), ModelError, "by='phi'"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call(noisy_curve())


def test_a_law_is_an_ordinary_model():
    model = flow_law("cross", noisy_curve(), m=Param(0.9, fixed=True))
    rule = "d(stress, shear_rate) > 0"
    assert symphys.audit(model, rule, {"shear_rate": (1e-3, 1e3)}).verdict == "proved"


def test_a_fit_is_cross_validated_on_the_file_that_it_came_from(tmp_path):
    rate = np.logspace(-1, 2, 10)
    stress = (5 + rate**0.6) * np.random.default_rng(0).lognormal(0, 0.02, 10)
    lines = [f"{a},{1000 * b}" for a, b in zip(rate, stress, strict=True)]
    (path := tmp_path / "gel.csv").write_text("\n".join(["rate,stress (mPa)", "0.01,-3", *lines]))
    result = fit_law(path, "herschel_bulkley")
    clean = {"shear_rate": rate, "viscosity": stress / rate}
    expected = symphys.cross_validate(result.model, clean, target="log10(viscosity)")
    assert symphys.cross_validate(result, path).predictions == pytest.approx(expected.predictions)
