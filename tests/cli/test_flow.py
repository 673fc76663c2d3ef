"""``symphys flow`` on real formulations."""

import json

import numpy as np
import pandas as pd
import pytest

from symphys.cli import main


def stress(kind, celsius, rate):
    return {"guar": 1, "xanthan": 3}[kind] * (4 + np.sqrt(rate * np.exp(-0.05 * (celsius - 20))))


@pytest.fixture
def flow(tmp_path, capsys):
    rate = np.logspace(-2, 2, 9)
    pd.concat(
        pd.DataFrame({"gum": gum, "T_C": heat, "rate": rate, "stress": stress(gum, heat, rate)})
        for gum in ("guar", "xanthan")
        for heat in (10, 20, 40)
    ).to_csv(tmp_path / "gums.csv", index=False)

    def flow(line, code=0):
        words = ["flow", str(tmp_path / "gums.csv"), "--by", "gum", "T_C", *line.split()]
        assert main([*words, "--json"]) == code
        out, err = capsys.readouterr()
        return err if code else json.loads(out)

    return flow


def test_a_reading_on_a_new_batch_and_the_shift_factors(flow):
    reading = 1.4 * stress("xanthan", 30, 1)
    facts = flow(f"--at gum=xanthan T_C=30 --given 1={reading} --shifts")
    expected = 1.4 * stress("xanthan", 30, np.array(facts["curve"]["shear_rate"]))
    assert facts["curve"]["stress"] == pytest.approx(expected, rel=0.05)
    (found,) = facts["formulations"]
    assert found["yield stress low"] < 1.4 * 12 < found["yield stress high"]
    factors = [row["a_T"] for row in facts["shifts"]]
    assert factors == pytest.approx(np.exp([0.5, 0, -1] * 2), rel=0.08)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--given 1=2", "--at"),
        ("--at gum=guar T_C=10:20 --given 1=2", "one formulation"),
        ("--at gum=guar T_C=15 --given 1=thick", "10=4.2"),
    ],
)
def test_readings_need_one_formulation_and_numbers(flow, line, message):
    assert message in flow(line, code=2)
