"""Files of format version 1 must open, whole, for ever. Never write them again."""

import json
import pickle
from collections import Counter
from pathlib import Path

import mpmath
import numpy as np
import pytest

from symphys import load
from symphys.migration import from_format_1
from symphys.storage import to_json

FOLDER = Path(__file__).with_name("format_1")


def truth(x, z):
    """The function in model.json."""
    u = 1.5 * mpmath.tanh(x + 0.25 * z + 0.1) - 0.75 * mpmath.tanh(2 * z - 0.5 * x - 0.2) + 0.3
    return float(2 * mpmath.findroot(lambda r: r**3 + r - u, 0.5) + 0.5 * mpmath.exp(-x))


def leaves(saved):
    if not isinstance(saved, dict | list):
        return [] if saved is None else [saved]
    items = saved.values() if isinstance(saved, dict) else saved
    return [leaf for item in items for leaf in leaves(item)]


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.json")), ids=lambda path: path.stem)
def test_nothing_is_lost(path, tmp_path):
    old, new = json.loads(path.read_text()), to_json(load(path))
    kind = old["kind"]
    assert not Counter(leaves(old[kind])) - Counter(leaves(json.loads(new)[kind]))
    assert json.loads(new) == old | {"version": 2, kind: from_format_1(kind, old[kind])}
    (tmp_path / "again.json").write_text(new)
    assert to_json(load(tmp_path / "again.json")) == new


@pytest.mark.parametrize(
    ("name", "within"), [("model", 1e-14), ("cover", 0.01), ("polynomial", 1e-4)]
)
def test_functions_keep_their_values(name, within):
    value = load(FOLDER / f"{name}.json").predict({"x": 0.53, "z": 0.48})[0]
    assert value == pytest.approx(truth(0.53, 0.48), abs=within)


def test_fits_keep_their_meaning():
    law, network, family, kinetics = (
        load(FOLDER / f"{name}.json") for name in ("law_fit", "network_fit", "family", "kinetics")
    )
    low, high = law.interval({"x": 0.5, "run": "B"})
    assert low < 3 * np.exp(-1.3 * 0.5) < high < 1.1 * low
    assert network.predict({"x": 0.5, "z": 0.5}) == pytest.approx(np.tanh(1) + 0.25, abs=0.05)
    assert family.yield_stress({"phi": 0.75}) == pytest.approx(3000 * 0.15**2, rel=0.1)
    assert kinetics.params["kappa_D"] == pytest.approx(0.7, rel=0.01)
    assert [fit.audit.rerun().verdict for fit in (law, network, family)] == ["proved"] * 3


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.json")), ids=lambda path: path.stem)
def test_every_result_can_be_sent_to_a_worker(path):
    original = load(path)
    shown = str(original)
    assert str(pickle.loads(pickle.dumps(original))) == shown


def test_an_audit_runs_again():
    saved = load(FOLDER / "audit.json")
    assert [finding.verdict for finding in (*saved, *saved.rerun())] == ["proved", "refuted"] * 2
