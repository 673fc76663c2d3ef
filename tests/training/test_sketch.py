"""Peaks and waves beside a network are found from starts of 1."""

import numpy as np
import pytest

from symphys import Model, Net, Param, fit

X, Z = np.random.default_rng(0).uniform(0, 10, (2, 90))


def noisy(values):
    return np.random.default_rng(1).normal(values, 0.02)


def test_a_peak_on_a_baseline_with_a_height_for_each_group():
    lot = np.arange(90) % 2
    y = noisy((2 + lot) * np.exp(-(((X - 6.5) / 0.4) ** 2)) + 3 * np.exp(-X / 4))
    equations = {"base line": Net(["x"], (3,), bounds=(0, None))}
    equations["y"] = "a*exp(-(x - m)**2/w**2) + `base line`"
    params = {"a": Param(1, per="lot"), "m": 1, "w": Param(1, log=True)}
    found = fit(Model(equations, params), {"x": X, "lot": lot, "y": y}, starts=1).params
    assert [*found["a"].values(), found["m"], found["w"]] == pytest.approx([2, 3, 6.5, 0.4], 0.03)


def test_a_sine_whose_height_and_level_are_learned():
    y = noisy((1 + Z / 10) * np.sin(7.3 * X) + np.sqrt(Z))
    model = Model({"f, g": Net(["z"], (3,)), "y": "f*sin(w*x) + g"}, {"w": 1})
    found = fit(model, {"x": X, "z": Z, "y": y}, starts=1)
    assert found.params["w"] == pytest.approx(7.3, 1e-3)
