"""Files of format version 2 must open, whole, for ever. Never write them again."""

import json
from pathlib import Path

import mpmath
import numpy as np
import pytest

from symphys import load, storage

FOLDER = Path(__file__).with_name("format_2")
PATHS = sorted(FOLDER.glob("*.json"))


def saved(name):
    return load(FOLDER / f"{name}.json")


def truth(x):
    """The function in model.json."""

    def u(x):
        return (x + 1.5 * mpmath.tanh(x + 0.1) + 0.75 * mpmath.tanh(0.5 * x + 0.2) + 0.3) / 2

    return float(mpmath.diff(u, x) + 2 * mpmath.erfc(x - u(x)))


def test_there_is_a_file_of_each_kind():
    assert {json.loads(path.read_text())["kind"] for path in PATHS} == set(storage._KINDS)


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_nothing_is_lost(path):
    assert json.loads(storage.to_json(load(path))) == json.loads(path.read_text())


@pytest.mark.parametrize(
    ("name", "within"), [("model", 1e-12), ("cover", 1e-3), ("polynomial", 1e-6)]
)
def test_functions_keep_their_values(name, within):
    assert saved(name).predict({"x": 0.53})[0] == pytest.approx(truth(0.53), abs=within)


def test_results_keep_their_meaning():
    low, high = saved("law_fit").interval({"x": 0.5}, of="y")
    assert low < 3 * np.exp(-1.3 * 0.5) < high < 1.1 * low
    for name in ("network_fit", "formula"):
        assert saved(name).predict({"c": 1}) == pytest.approx(4 / 3, abs=0.02)
        assert saved(name).audit.rerun().verdict == "proved"
    assert saved("dynamic_fit").predict({"t": 2}) == pytest.approx(2 * np.exp(-1.4), abs=0.01)
    assert saved("flow").predict({"shear_rate": 4}) == pytest.approx(9 / 4, rel=0.02)
    assert saved("family").yield_stress({"phi": 0.75}) == pytest.approx(3000 * 0.15**2, rel=0.1)
    assert saved("kinetics").params["kappa_D"] == pytest.approx(0.7, rel=0.01)
    assert saved("optimum").bound <= 1 <= saved("optimum").value < 1.001
    assert sorted(saved("suggestion")["x"])[0] == pytest.approx(0.1, abs=0.01)
    assert [finding.verdict for finding in saved("audit").rerun()] == [
        "proved",
        "proved",
        "refuted",
    ]
