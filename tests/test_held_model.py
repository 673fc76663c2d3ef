"""A verdict stays with the model and the domain that it was reached for."""

import json
from dataclasses import replace

import numpy as np
import pytest

from symphys import Model, Param, audit, fit, load, repair, report, save
from symphys.errors import ModelError, RuleWarning, StorageError
from symphys.proof.membership import proved_rows
from symphys.testing import RuleViolation, assert_obeys

X = np.linspace(0, 2, 12)
ARCH = Model({"y": "a*x + b*x**2"}, params={"a": 1, "b": 0})


def arch(top, **options):
    """A fit that rises up to ``x = top``."""
    return fit(ARCH, {"x": X, "y": 2 * top * X - X**2}, rules="d(y, x) > 0", **options)


def test_a_fit_and_its_audit_hold_one_model(tmp_path):
    result = arch(3)
    save(result, tmp_path / "fit.json")
    repaired = repair(result, {"x": X, "y": 6 * X - X**2}, "y < 7")
    for held in (result, load(tmp_path / "fit.json"), repaired):
        assert held.audit.model is held.model is held.audit[0].scope.model
    with pytest.raises(ModelError, match="not those that were audited"):
        replace(result, model=result.model.with_values({"a": -1}))


@pytest.mark.parametrize("copies", [1, 2])
def test_an_edited_file_is_not_reported_as_proved(tmp_path, copies):
    save(arch(3), path := tmp_path / "fit.json")
    saved = json.loads(path.read_text())
    for holder in (saved["fit"], saved["fit"]["audit"])[:copies]:
        holder["model"]["params"]["a"]["start"] = 1.0
    path.write_text(json.dumps(saved))
    with pytest.raises((StorageError, ModelError)[copies - 1], match=r"(?i)audit"):
        report(load(path))


def test_a_refuted_audit_is_saved_and_reported(tmp_path):
    with pytest.warns(RuleWarning):
        save(arch(1, enforce="none"), tmp_path / "fit.json")
    result = load(tmp_path / "fit.json")
    assert "1 refuted" in report(result) and "audit.json" in report(result)
    assert not result.proved({"x": X}).any()


def test_assert_obeys_keeps_the_domain_and_the_conditions():
    with pytest.warns(RuleWarning):
        wide = arch(3, domain={"x": (0, 5)}, enforce="none")
    with pytest.raises(RuleViolation) as failure:
        assert_obeys(wide)
    assert failure.value.witness["x"] > 2.99
    assert assert_obeys(wide, domain={"x": (0, 2.5)}).domain == {"x": (0, 2.5)}
    narrow = arch(1, where="x < 0.9", enforce="none")
    assert [rule.text for rule in assert_obeys(narrow).where] == ["x < 0.9"]
    with pytest.raises(RuleViolation):
        assert_obeys(narrow.model, narrow.audit.rules)


def test_rows_are_proved_only_inside_ranges_conditions_and_reach():
    model = Model({"y": "x + z"}, domain={"x": (0, 10), "z": (0, 10)})
    found = audit(model, "y >= 0", where="log(x) < 2", data={"x": [1, 7], "z": [1, 7]}, near=0.1)
    rows = {"x": [1.5, 7.2, 7.6, 4, -0.5, 1], "z": [0.5, 6.5, 7, 4, 1, 7]}
    assert proved_rows(found, rows).tolist() == [True, True, False, False, False, False]


def test_each_group_has_its_own_conditions():
    model = Model({"y": "a*x"}, params={"a": Param(1, per="run")})
    data = {"x": [1, 2, 1, 2], "run": list("AABB"), "y": [1, 2, 3, 6]}
    result = fit(model, data, rules="y > 0", where="y < 4")
    assert result.proved(data).tolist() == [True, True, True, False]


@pytest.mark.parametrize("call", [lambda: arch(3), lambda: assert_obeys(ARCH, "y > -1", {"x": 1})])
def test_only_audit_itself_outlives_ctrl_c(monkeypatch, call):
    def pressed(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("symphys.proof.search.counterexamples.Search.explore", pressed)
    with pytest.raises(KeyboardInterrupt):
        call()
