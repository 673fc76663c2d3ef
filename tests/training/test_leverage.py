"""Errors on held-out rows, against fits that really lack those rows."""

import numpy as np
import pytest

from symphys import Model, fit


@pytest.mark.parametrize("origin", [0, 300], ids=["well posed", "nearly singular"])
@pytest.mark.parametrize("repeats", [1, 3])
def test_the_held_out_error_of_a_linear_law_is_exact(origin, repeats):
    random = np.random.default_rng(0)
    x = origin + random.permutation(np.repeat(np.linspace(0, 2, 9), repeats))
    y, weights = (x - origin) ** 2 + random.normal(0, 0.1, len(x)), random.uniform(1, 4, len(x))
    errors = [
        np.polynomial.Polynomial.fit(x[x != at], y[x != at], 2, w=weights[x != at] ** 0.5)(at) - own
        for at, own in zip(x, y, strict=True)
    ]
    model = Model({"y": "a + b*x + c*x**2"}, dict.fromkeys("abc", 1))
    found = fit(model, {"x": x, "y": y}, weights=weights).held_out_rmse
    assert found == pytest.approx(np.average(np.square(errors), weights=weights) ** 0.5, rel=1e-6)
