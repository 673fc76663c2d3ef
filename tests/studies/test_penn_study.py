"""The first study's data, trials and statistics."""

import math
from itertools import product

import numpy as np
import pandas as pd
import pytest

from symphys import Adam
from symphys.errors import ModelError
from symphys.studies import penn, penn_tables
from symphys.studies.penn_data import Sample
from symphys.studies.penn_methods import CORRECTED, PAPERS_NETWORKS, PENN, Method, trial


@pytest.mark.parametrize(("case", "sizes"), [(1, [675, 225, 10_000]), (2, [2700, 900, 10_000])])
def test_the_sets_have_the_papers_sizes_and_share_no_row(case, sizes):
    training, held, test, *_ = map(pd.DataFrame, Sample(case, 3, 300).sets().values())
    assert [len(training), len(held), len(test)] == sizes
    assert training.merge(held).empty
    assert (training["phi"].nunique(), test["phi"].nunique()) == (3, 10_000)


@pytest.mark.parametrize("sample", [Sample(1, 3, 20, exponent=0.8), Sample(2, 3, 20, radius=5e-9)])
def test_the_data_follow_the_papers_equations(sample):
    data = sample.sets()["test"]
    tau = 6 * math.pi * 1e-3 * sample.radius**3 / (1.380649e-23 * 293)
    theta = (tau * data["rate"]) ** sample.exponent
    rest, fast = (0.6 + 0.3 * data["p1"], 0.1 + 0.3 * data["p2"]) if sample.case == 2 else (1, 0)
    effective = data["phi"] * (1 + 2 * (rest + theta * fast) / (1 + theta))
    np.testing.assert_allclose(data["eta"], 1e-3 / (1 - effective / 0.64) ** 2, 1e-12)


def test_noise_spoils_only_the_measurements_and_the_extra_sets_are_unseen():
    sample = Sample(2, 5, 100, noise=0.05, most_phi=0.15)
    sets = sample.sets()
    spread = {k: np.log(v["eta"] / sample.truth.predict(v)).std() for k, v in sets.items()}
    assert list(spread.values()) == pytest.approx([0.05, 0.05, 0, 0, 0], rel=0.1)
    assert sets["beyond"]["phi"].min() > sets["training"]["phi"].max()
    assert set(sets["test"]["p1"]) == set(sets["training"]["p1"])
    assert not set(sets["unseen p"]["p1"]) & set(sets["training"]["p1"])


@pytest.mark.parametrize("case", [1, 2])
def test_the_penn_beats_a_network_that_has_learned_its_rows(case):
    network, physics = (trial(Sample(case, 3, 20), Method(name)) for name in ("NN 32-8", PENN))
    assert network["r2"]["training"] > 0.95
    assert physics["mse"]["test"] < network["mse"]["test"] / 1000


def test_a_network_mends_a_wrong_law():
    sample = Sample(1, 5, 20, exponent=0.7)
    wrong, mended = (trial(sample, Method(name))["mse"]["test"] for name in (PENN, CORRECTED))
    assert mended < 1e-7 < 1e-4 < wrong


def test_the_full_plan_holds_the_papers_protocol():
    plan = penn.plan(False, 5e-6)
    for *size, name in product((1, 2), (3, 5, 7), (20, 50, 100, 300, 500), PAPERS_NETWORKS):
        assert (Sample(*size), Method(name)) in plan["grid"]
    assert Method(PENN).solver == Adam(1e-3, 5e-6, 32, 20_000, patience=500, validation=0.2)
    assert len({(type(m.solver), m.solver.rate, m.activation) for _, m in plan["sweep"]}) == 36


def test_the_rank_tests_have_their_textbook_values():
    """With one order in all 15 blocks, Friedman's statistic is 30, on two degrees of freedom."""
    plan, sizes = penn.plan(False, 5e-6), {"NN 32-8": 3e3, "NN 128-32-8": 2e3, PENN: 1.0}
    results = {
        (sample, method): {"epochs": 1, "mse": scores, "r2": scores}
        for trials in plan.values()
        for sample, method in trials
        for error in [sizes.get(method.name, 500.0) * sample.n * (sample.N + 1)]
        for scores in [dict.fromkeys(["test", "beyond", "unseen p"], error)]
    }
    tables = penn_tables.tables(penn_tables.scores(plan, results))
    p = {tuple(row[:3]): row[3] for row in tables["rank_tests"].rows}
    assert p[1, "Friedman", "NN 32-8 / NN 128-32-8 / PeNN"] == pytest.approx(math.exp(-15))
    assert p[2, "Wilcoxon", "NN 32-8 / PeNN"] == pytest.approx(2 / 2**15)
    assert [row[3:] for row in tables["ratios"].rows[:2]] == [
        (2000, 2000, 15, 15, 15),
        (500, 500, 15, 15, 0),
    ]


def test_a_senseless_radius_is_refused(tmp_path):
    with pytest.raises(ModelError, match="radius"):
        penn.run(tmp_path, radius=0)


@pytest.mark.external
def test_the_quick_study_writes_everything_and_resumes(tmp_path):
    files = {path.name: path.read_bytes() for path in penn.run(tmp_path, quick=True)}
    assert {*(f"figure_{number}.png" for number in range(4, 9)), "sweep.csv"} <= set(files)
    ratios = pd.read_csv(tmp_path / "ratios.csv")
    assert (ratios["least"][ratios["PeNN"] == PENN] > 1000).sum() == 4
    saved = {path: path.stat().st_mtime_ns for path in (tmp_path / "cells").iterdir()}
    assert {path.name: path.read_bytes() for path in penn.run(tmp_path, quick=True)} == files
    assert {path: path.stat().st_mtime_ns for path in (tmp_path / "cells").iterdir()} == saved
