"""Cells are saved as they finish, reused only when nothing changed, and written out."""

import csv
import importlib.util
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from symphys.display import Table, new_figure
from symphys.errors import ModelError, StorageError
from symphys.studies import cells
from symphys.studies.cells import run_cells, write_outputs


def square(value, log):
    with open(log, "a") as stream:
        print(value, file=stream)
    if value == 3 and Path(f"{log}.interrupt").exists():
        raise KeyboardInterrupt
    return np.array([value**2, np.inf])


@pytest.fixture
def study(tmp_path):
    """Runs some cells, and returns their results and which of them did any work."""
    log = tmp_path / "log"

    def run(*values):
        log.write_text("")
        found = run_cells({k: partial(square, v, str(log)) for k, v in enumerate(values)}, tmp_path)
        return [first for first, _ in found.values()], log.read_text().split()

    return run


def test_an_interrupted_study_resumes(study, tmp_path):
    (tmp_path / "log.interrupt").touch()
    with pytest.raises(KeyboardInterrupt):
        study(1, 2, 3, 4)
    (tmp_path / "log.interrupt").unlink()
    assert study(1, 2, 3, 4) == ([1, 4, 9, 16], ["3", "4"])
    assert study(1, 2, 3, 4) == ([1, 4, 9, 16], [])


def test_a_changed_setting_is_run_and_a_repeated_one_is_not(study):
    study(1, 2)
    assert study(1, 5, 5) == ([1, 25, 25], ["5"])


@pytest.mark.parametrize("damage", [b"", b"[4, Inf", b"\xff\x00\xfe"])
def test_a_damaged_cell_is_run_again(study, tmp_path, damage):
    study(2)
    next((tmp_path / "cells").iterdir()).write_bytes(damage)
    assert study(2) == ([4], ["2"])


def test_another_release_reuses_nothing(study, monkeypatch):
    study(2)
    monkeypatch.setattr(cells, "_package_digest", lambda: "another")
    assert study(2) == ([4], ["2"])


def test_a_changed_constant_in_the_functions_file_is_noticed(tmp_path):
    for factor in (2, 30):
        (file := tmp_path / "mine.py").write_text(f"K = {factor}\ndef cell(x): return K * x\n")
        spec = importlib.util.spec_from_file_location("mine", file)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        assert run_cells({0: partial(module.cell, 5)}, tmp_path) == {0: 5 * factor}


def test_a_changed_value_in_a_closure_is_noticed(tmp_path):
    def times(factor):
        return partial(lambda x: factor * x, 5)

    assert run_cells({2: times(2), 3: times(3)}, tmp_path) == {2: 10, 3: 15}


def test_mistakes_are_refused_before_any_work(tmp_path):
    with pytest.raises(ModelError, match="n_jobs"):
        run_cells({}, tmp_path, n_jobs=0)
    (tmp_path / "file").touch()
    with pytest.raises(StorageError, match="Cannot make the folder"):
        run_cells({}, tmp_path / "file")


def test_outputs_keep_every_digit_and_text_stays_text(tmp_path):
    rows = [("=1+1", 3, np.float64(1) / 3), ("a,b", 5, -1e-31)]
    outputs = {"table": Table(("name", "n", "x"), rows), "figure": new_figure()[0]}
    table, figure = write_outputs(outputs, tmp_path / "new" / "folder")
    assert list(csv.reader(table.read_text().splitlines())) == [
        ["name", "n", "x"],
        ["'=1+1", "3", repr(1 / 3)],
        ["a,b", "5", "-1e-31"],
    ]
    assert figure.read_bytes().startswith(b"\x89PNG")
