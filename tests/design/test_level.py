from functools import cache

import numpy as np
import pytest
from scipy.optimize import brentq

import symphys
from symphys import Model, Net, Param, fit, optimize
from symphys.design.optima.floors import inner_ends, interval_of
from symphys.errors import ModelError
from symphys.rheology import fit_family

X = np.tile(np.linspace(1, 9, 30), 2)
NOISE = np.random.default_rng(0).standard_normal(60)
DATA = {"x": X, "y": 3 * np.sqrt(X) + 0.2 * NOISE, "lot": np.repeat(["a", "b"], 30)}
LAW = Model({"g": "x**n", "y": "k*g"}, {"k": Param(1, log=True), "n": 1})
FITS = {
    "law": lambda: fit(LAW, DATA),
    "logarithm": lambda: fit(LAW, DATA, "log(y)"),
    "sigmas": lambda: fit(LAW, DATA, sigma=0.05 * X),
    "growing noise": lambda: fit(LAW, DATA | {"y": 3 * np.sqrt(X) + 0.01 * X**2 * NOISE}),
    "groups": lambda: fit(LAW.updated({"k": Param(1, per="lot")}), DATA),
    "wrong law": lambda: fit(Model({"g": "x", "y": "k*g"}, {"k": 1}), DATA),
    "network": lambda: fit(Model({"g": Net(["x"], hidden=3), "y": "2*g"}), DATA),
}
fitted = cache(lambda kind: FITS[kind]())


@pytest.mark.parametrize("kind", FITS)
def test_the_ends_that_a_proof_uses_never_leave_the_interval(kind):
    result, table = fitted(kind), {"x": np.linspace(0.5, 12, 20), "lot": ["a", "b"] * 10}
    terms = list(map(result.model.expression, ["y", "y(x=2*x)", "g", "d(y, x)"]))
    model, ends = inner_ends(result, terms, 0.8)
    assert terms[0] in ends
    for term, pair in ends.items():
        low, high = interval_of(result, term, table, 0.8)
        inner = np.array([model.evaluate(end, table) for end in pair])
        assert (low <= inner).all() and (inner <= high).all()
        if kind in ("law", "logarithm", "growing noise", "groups"):
            assert inner == pytest.approx(np.array([low, high]))


@pytest.mark.parametrize("kind", ["law", "network"])
def test_the_condition_holds_across_the_interval(kind, tmp_path):
    result = fitted(kind)
    best = optimize(result, "x", where="y >= 6", level=0.9)
    least = brentq(lambda x: result.interval({"x": x}, 0.9)[0][0] - 6, 1, 9)
    assert result.interval(best.at, 0.9)[0] >= 6
    assert optimize(result, "x", where="y >= 6").value + 0.3 < best.bound <= least
    assert best.value == pytest.approx(least) and (best.verdict == "optimal") == (kind == "law")
    symphys.save(best, tmp_path / "best.json")
    assert "90% interval" in str(symphys.load(tmp_path / "best.json"))


def test_a_band_narrower_than_the_interval_is_proved_infeasible():
    assert optimize(fitted("law"), "x", where="5.9 <= y <= 6.1", level=0.9).verdict == "infeasible"
    with pytest.raises(ModelError, match="give it a range"):
        optimize(fitted("law"), "x", where="y == 6", level=0.9)


def test_a_family_meets_a_specification_at_two_rates():
    c, rate = (grid.ravel() for grid in np.meshgrid([1, 1.5, 2, 3, 4, 5], np.logspace(-2, 2, 10)))
    stress = c**2 * (10 + rate**0.5) * (1 + 0.01 * NOISE)
    family = fit_family({"c": c, "shear_rate": rate, "stress": stress}, by="c")
    wanted = [
        "viscosity(shear_rate=1) >= 60",
        "viscosity(shear_rate=100) <= 3",
        "yield_stress >= 30",
    ]
    plain, careful = (optimize(family, "c", where=wanted, level=level) for level in (None, 0.9))
    assert plain.at == {"c": pytest.approx((60 / 11) ** 0.5, rel=0.03)}
    assert (plain.verdict, careful.verdict) == ("optimal", "optimal")
    assert family.interval(careful.at | {"shear_rate": 1}, 0.9)[0] == pytest.approx(60)
    plan = symphys.suggest(family, 2, {"c": (1, 10)})
    assert list(plan) == ["c"] and plan["c"].max() > 7 and 0 < plan.gain < 1
