import math

import numpy as np
import pandas as pd
import pytest

from symphys.errors import DataError
from symphys.studies import taylor, taylor_functions, taylor_tables
from symphys.studies.taylor_networks import FUNCTIONS

TRUTHS = {name: function.truth for name, function in FUNCTIONS.items()}


def test_samples_are_the_papers_grids_and_latin_hypercubes():
    assert FUNCTIONS["sine"].sample()["x"] == pytest.approx(np.linspace(-4, 4, 100))
    assert len(set(FUNCTIONS["hill"].sample()["y"])) == 20
    assert sorted((FUNCTIONS["five"].sample()["x3"] * 1200).astype(int)) == list(range(1200))
    noise = FUNCTIONS["noisy hill"].sample()["t"] - FUNCTIONS["hill"].sample()["t"]
    assert noise.std() == pytest.approx(0.01, rel=0.1)


def test_test_rows_are_not_learned_from():
    training, test = taylor_tables.split({"row": np.arange(200)}, seed=3)
    assert len(test["row"]) == 30
    assert sorted([*training["row"], *test["row"]]) == list(range(200))


def test_derivative_errors_measure_a_known_flaw():
    flawed = FUNCTIONS["sine"]._replace(equation="sin(x) + x**3/600").truth
    rows = taylor_functions.higher_derivatives(TRUTHS | {"sine": flawed})["derivative_errors"].rows
    assert [row[2] for row in rows[3:8]] == pytest.approx([0.01, 0, 0, 0, 0], abs=1e-12)


def test_the_reach_on_the_peak_stops_short_of_its_complex_poles():
    far, near, on = (
        row[1] for row in taylor_functions.one_variable_peak(TRUTHS)["peak_reach"].rows
    )
    assert on < math.sqrt(0.05) < near < far


def test_wrong_tables_are_refused_before_any_work(tmp_path):
    with pytest.raises(DataError, match=r"(?s)concrete\.csv.*UCI"):
        taylor.run(tmp_path / "out", tmp_path)
    (tmp_path / "concrete.csv").write_text("a,b\n1,2\n")
    with pytest.raises(DataError, match=r"(?s)no column 'cement'.*UCI"):
        taylor.run(tmp_path / "out", tmp_path)
    assert not (tmp_path / "out").exists()


@pytest.mark.external
def test_the_quick_study_with_no_data_and_then_resumed_with_it(tmp_path, capsys, request):
    def table(stem):
        return pd.read_csv(tmp_path / f"{stem}.csv")

    files = taylor.run(tmp_path, quick=True)
    assert "UCI" in capsys.readouterr().out
    assert all(file.stat().st_size for file in files)
    assert (table("covers")["our fresh error / tol"] <= 1).all()
    assert table("singularity_zone").query("responsible")["input"].tolist() == ["x4", "x5"]
    lime = table("lime").set_index("method")
    assert lime["worst within 0.1"].idxmin() == "Taylor"
    assert (lime["terms whose sign varies"].drop("Taylor") > 0).all()

    data = request.getfixturevalue("reference") / "data/regression"
    done = {cell: cell.stat().st_mtime_ns for cell in (tmp_path / "cells").iterdir()}
    taylor.run(tmp_path, data, quick=True)
    assert done == {cell: cell.stat().st_mtime_ns for cell in done}
    assert table("yacht_sentences")["effect"][0] == "resistance rises with froude."
    concrete = table("concrete").set_index("network")
    assert set(concrete["audit"]["repair"]) == {"proved"}
    assert set(concrete["audit"].drop("repair")) == {"refuted"}
    assert concrete["test RMSE"]["repair"].max() < concrete["test RMSE"]["paper's loss"].min() / 2
