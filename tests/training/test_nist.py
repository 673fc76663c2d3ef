"""NIST's certified nonlinear regressions, from both of their starts."""

import re

import numpy as np
import pytest

from symphys import Model, fit

PEAKS = "b1*exp(-b2*x) + b3*exp(-(x-b4)**2/b5**2) + b6*exp(-(x-b7)**2/b8**2)"
EQUATIONS = {
    "BoxBOD": "b1*(1 - exp(-b2*x))",
    "Chwirut2": "exp(-b1*x)/(b2 + b3*x)",
    "DanWood": "b1*x**b2",
    "ENSO": "b1 + b2*cos(2*pi*x/12) + b3*sin(2*pi*x/12) + b5*cos(2*pi*x/b4) + b6*sin(2*pi*x/b4)"
    " + b8*cos(2*pi*x/b7) + b9*sin(2*pi*x/b7)",
    "Gauss1": PEAKS,
    "Kirby2": "(b1 + b2*x + b3*x**2)/(1 + b4*x + b5*x**2)",
    "Lanczos3": "b1*exp(-b2*x) + b3*exp(-b4*x) + b5*exp(-b6*x)",
    "MGH09": "b1*(x**2 + x*b2)/(x**2 + x*b3 + b4)",
    "MGH17": "b1 + b2*exp(-x*b4) + b3*exp(-x*b5)",
    "Misra1a": "b1*(1 - exp(-b2*x))",
    "Nelson": "exp(b1 - b2*x*exp(-b3*x2))",
    "Rat42": "b1/(1 + exp(b2 - b3*x))",
    "Roszman1": "b1 - b2*x - atan(b3/(x - b4))/pi",
    "Thurber": "(b1 + b2*x + b3*x**2 + b4*x**3)/(1 + b5*x + b6*x**2 + b7*x**3)",
}


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("name", EQUATIONS)
def test_certified_values(reference, name, start):
    (path,) = (reference / "data" / "nist").glob(f"{name}.*")
    lines = path.read_text().splitlines()
    found = [re.match(r"\s*(b\d+)\s*=(.*)", line) for line in lines[40:60]]
    certified = {match[1]: list(map(float, match[2].split())) for match in found if match}
    data = dict(zip(("y", "x", "x2"), np.loadtxt(lines[60:]).T, strict=False))
    model = Model({"y": EQUATIONS[name]}, {key: row[start] for key, row in certified.items()})

    result = fit(model, data, target="log(y)" if name == "Nelson" else None)

    assert result.converged and not result.undetermined
    assert result.params == pytest.approx({k: row[2] for k, row in certified.items()}, 1e-4, 0)
    assert result.stderr == pytest.approx({k: row[3] for k, row in certified.items()}, 1e-3, 0)
