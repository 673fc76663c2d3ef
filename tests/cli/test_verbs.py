import csv
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import symphys
from symphys import Model
from symphys.cli.names import Names

LAW = """
target = "log(c)"
rules = ["d(c, t) < 0"]

[equations]
c = "c0 * exp(-k*t)"

[params]
c0 = 1
k = { start = 1, log = true }
"""


@pytest.fixture(autouse=True)
def files(run):
    t = np.arange(6.0)
    pd.DataFrame({"t": t, "c": 8 * np.exp(-0.7 * t)}).to_csv("decay.csv", index=False)
    Path("law.toml").write_text(LAW)
    symphys.save(Model({"y": "x * exp(-x)"}, domain={"x": (0, 3)}), "hump.json")


def test_a_typed_law_is_fitted_saved_and_used(run):
    facts = run("fit decay.csv law.toml --json --out fit.json --plot fit.png")
    assert facts["params"] == pytest.approx({"c0": 8, "k": 0.7})
    assert run("audit fit.json --json")["findings"][0]["verdict"] == "proved"
    rows = pd.read_csv(io.StringIO(run("predict fit.json --at t=0:10:3 --interval 0.9")))
    assert rows["predicted c"].tolist() == pytest.approx(8 * np.exp([0, -3.5, -7]))
    assert rows["extrapolated"].tolist() == [False, False, True]
    assert "double predict(const double *x)" in run("export fit.json --to c")
    run("export fit.json --out law.f90")
    assert Path("law.f90").read_text() == symphys.export(symphys.load("fit.json"), "fortran")


def test_a_label_that_looks_like_a_number_is_typed_as_written(run):
    model = Model({"y": "a*x"}, params={"a": symphys.Param(1, per="lot")})
    data = {"x": [1, 2, 1, 2], "lot": ["1.1", "1.1", "1.10", "1.10"], "y": [1, 2, 3, 6]}
    symphys.save(symphys.fit(model, data, rules="y > 0"), "lots.json")
    facts = run("predict lots.json --json --at x=2 lot=1.10 lot=1.1")
    assert facts["predicted y"] == pytest.approx([6, 2]) and facts["proved"] == [True, True]


def test_a_network_needs_only_a_target_and_short_names(run):
    random = np.random.default_rng(0)
    age, water = random.uniform(1, 9, (2, 40))
    table = {"Mix": "A", "Age (day)": age, "Water content [kg]": water}
    pd.DataFrame(table | {"Cube strength (MPa)": age**0.5 / water}).to_excel("m.xlsx", index=False)
    facts = run("fit m.xlsx --target strength --json --rule d(y,age)>=0 --rule d(y,water)<=0")
    assert facts["inputs"] == ["Age (day)", "Water content [kg]"] and "Mix" in facts["notes"][0]
    assert facts["audit"]["verdict"] == "proved" and facts["r2"] > 0.95


def test_a_short_name_is_never_a_guess():
    names = Names(["phi_m", "Fine Aggregate (kg)", "Coarse Aggregate (kg)", "T", "t"])
    assert [names(name) for name in ("fine", "coarse_aggregate", "t")] == [
        "Fine Aggregate (kg)",
        "Coarse Aggregate (kg)",
        "t",
    ]
    for unclear in ("aggregate", "phi", "kg"):
        with pytest.raises(symphys.SymphysError, match=unclear):
            names(unclear)


def test_exit_codes_tell_the_verdicts_apart(run):
    run("audit hump.json --rule y<0.37")
    finding = run("audit hump.json --json --rule d(y,x)>0", code=1)["findings"][0]
    assert finding["witness"]["x"] >= 1
    run("audit hump.json --rule d(y,x)>0 --domain x=0:0.9 --out narrow.json")
    assert run("audit narrow.json --json")["domain"] == {"x": [0, 0.9]}
    run("audit hump.json --rule d(abs(x-1),x,x)<=0 --timeout 0.1", code=3)


def test_a_fault_of_ours_does_not_look_like_a_verdict(run, monkeypatch):
    monkeypatch.setattr("symphys.cli.verbs.audit_or_abort", None)
    run("audit hump.json --rule y>0", code=70)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit decay.csv law.toml --out ./decay.csv", "also an input"),
        ("fit decay.csv law.toml --out a --report a", "also --out"),
        ("fit decay.csv law.toml --out nowhere/fit.json", "does not exist"),
        ("flow . --curve new.csv", "inside the input folder"),
        ("fit decay.csv", "--target: t, c"),
        ("fit missing.csv law.toml", "missing.csv"),
        ("fit decay.csv decay.csv", "not a model in TOML"),
        ("predict hump.json --at x=0,5", "decimal point"),
        ("predict hump.json --at x=0:1:1e9", "limit"),
        ("predict hump.json decay.csv", "no column 'x'"),
        ("audit hump.json", "holds no rules"),
        ("audit law.toml", "--domain"),
        ("export hump.json --to onnx", "--out"),
        ("polish", "invalid choice"),
    ],
)
def test_bad_input_gets_one_line(run, line, message):
    before = Path("decay.csv").read_text()
    assert message in run(line, code=2)
    assert Path("decay.csv").read_text() == before


def test_a_link_to_an_input_is_not_written_over(run, tmp_path):
    (tmp_path / "link.json").hardlink_to("hump.json")
    assert "also an input" in run("audit hump.json --rule y<1 --out link.json", code=2)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("log = true", "logg = true", "Did you mean 'log'"),
        ("log = true", 'log = "false"', "true or false"),
        ("start = 1, ", "", "start"),
        ("[params]", "[param]", "Did you mean 'params'"),
        ("c0 = 1", 'c0 = 1\nrequires = ["t > 0"]', "before the first"),
    ],
)
def test_slips_in_a_model_file(run, tmp_path, old, new, message):
    (tmp_path / "law.toml").write_text(LAW.replace(old, new))
    assert message in run("fit decay.csv law.toml", code=2)


def test_networks_and_roots_can_be_typed(run, tmp_path):
    (tmp_path / "law.toml").write_text(
        '[equations]\nf = { net = ["t"], hidden = [3] }\n'
        'c = { root = "log(c) = f", bracket = [1e-9, 1e9] }\n',
        encoding="utf-16",
    )
    assert run("fit decay.csv law.toml --target log(c) --json")["rmse"] < 0.05


def test_text_stays_text_in_csv(run, tmp_path):
    (tmp_path / "rows.csv").write_text("x,=note\n1,@SUM(A1)\n")
    header, row = csv.reader(io.StringIO(run("predict hump.json rows.csv")))
    assert (header[1], row[1], float(row[2])) == ("'=note", "'@SUM(A1)", pytest.approx(1 / np.e))


def test_from_instrument_files_to_a_new_formulation(run, tmp_path):
    def stress(phi, rate):
        return 3000 * (phi - 0.6) ** 2 * (1 + (rate / 10) ** 0.5)

    (tmp_path / "runs").mkdir()
    rates, fractions = np.logspace(-2, 2, 13), [0.66, 0.69, 0.74, 0.78]
    for phi in fractions:
        lines = "".join(f"{rate};{1e3 * stress(phi, rate) / rate}\n" for rate in rates)
        text = "Shear Rate;Viscosity\n[1/s];[mPa·s]\n" + lines.replace(".", ",")
        (tmp_path / "runs" / f"mix{100 * phi:.0f}.csv").write_text(text, encoding="utf-16")
    listed = [row["curve"] for row in run("flow runs --list --json")["curves"]]
    pd.DataFrame({"curve": listed, "phi": fractions}).to_csv("samples.csv", index=False)
    facts = run("flow runs --formulations samples.csv --at phi=0.72 --curve new.csv --json")
    curve = pd.read_csv("new.csv")
    assert np.allclose(curve["stress"], stress(0.72, curve["shear_rate"]), rtol=0.03)
    assert facts["formulations"][0]["yield stress"] == pytest.approx(stress(0.72, 0), rel=0.05)
    assert "--formulations" in run("flow runs", code=2)


def test_explain_and_derive(run):
    effects = run("explain hump.json --at x=2 --tol 0.001 --json")["effects"]
    assert effects[0]["coefficient"] == pytest.approx(-np.exp(-2))
    run("explain hump.json --at x=2 --out near.json")
    assert run("predict near.json --at x=2 --json")["predicted y"] == pytest.approx([2 / np.e**2])
    assert run("explain hump.json --rule d(y,x)>0 --json")["checks"][0]["witness"]["x"] > 1
    assert "\\begin{equation}" in run("derive --to latex")


def test_the_module_runs_as_a_program(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "symphys", "audit", "none.json"], capture_output=True, cwd=tmp_path
    )
    assert done.returncode == 2 and b"none.json" in done.stderr and b"Traceback" not in done.stderr


def test_the_demo_predicts_unseen_curves_and_ends_proved(run):
    facts = run("demo --json --out demo")
    assert np.mean(list(facts["held_out"]["errors"].values())) <= 0.12
    assert set(facts["held_out"]["scores"]) == {"physics-encoded", "neighbours"}
    assert facts["rmse"] < 0.03
    assert symphys.load("demo/emulsion.json").audit.verdict == "proved"
