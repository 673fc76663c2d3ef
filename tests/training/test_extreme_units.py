"""A fit says the same in any units, even those whose squares leave the floats."""

import numpy as np
import pytest

from symphys import Model, Net, fit
from symphys.errors import LimitError


def fitted(unit):
    x = np.tile(np.linspace(0, 4, 6), 70)
    y = 3 * np.exp(-0.8 * x) * np.random.default_rng(0).normal(1, 0.02, len(x))
    model = Model({"y": "a*exp(-k*x)"}, {"a": unit, "k": 1})
    return fit(model, {"x": x, "y": y * unit}, starts=1)


@pytest.mark.parametrize("unit", [1e-170, 1e170])
def test_errors_follow_the_units(unit):
    plain, scaled = fitted(1.0), fitted(unit)
    assert scaled.held_out_rmse / unit == pytest.approx(plain.held_out_rmse)
    assert (scaled.rmse / unit, scaled.r2) == pytest.approx((plain.rmse, plain.r2))
    assert scaled.stderr["a"] / unit == pytest.approx(plain.stderr["a"])
    assert scaled.spread.noises[0].size / unit == pytest.approx(plain.spread.noises[0].size)
    bounds = np.array(plain.interval({"x": 1}))
    assert np.divide(scaled.interval({"x": 1}), unit) == pytest.approx(bounds)


@pytest.mark.parametrize("unit", [1e-55, 1e55])
@pytest.mark.parametrize("hybrid", [False, True])
def test_networks_follow_the_units(unit, hybrid):
    random = np.random.default_rng(0)
    x, t = random.uniform(0, 2, (2, 120))
    y = random.normal(np.sin(x) * np.exp(-0.5 * t), 0.02)
    physics = Model({"f": Net(["x"]), "y": "f*exp(-k*t)"}, {"k": 1})
    model = physics if hybrid else Model({"y": Net(["x", "t"])})
    plain, scaled = (fit(model, {"x": x, "t": t, "y": y * own}) for own in (1, unit))
    assert scaled.held_out_rmse / unit == pytest.approx(plain.held_out_rmse, rel=0.1)
    widths = [np.ptp(own.interval({"x": 1, "t": 1})) for own in (plain, scaled)]
    assert widths[1] / unit == pytest.approx(widths[0], rel=0.2)
    with pytest.raises(LimitError, match="Change its unit"):
        fit(model, {"x": x, "t": t, "y": y * unit**3})
