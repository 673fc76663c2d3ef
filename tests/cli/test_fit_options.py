import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import symphys

LINE = '[equations]\ny = "a*x + b"\n\n[params]\na = 1\nb = 1\n'
X = np.arange(1.0, 13)
SD = 0.1 + 0.02 * X
Y = 2 * X + 1 + SD * np.random.default_rng(0).normal(size=12)


@pytest.fixture(autouse=True)
def files(run):
    table = {"x": X, "y": Y, "Error of y (mm)": SD, "day": np.repeat(list("abcd"), 3)}
    pd.DataFrame(table).to_csv("line.csv", index=False)
    Path("line.toml").write_text(LINE)


def absolute_errors(sd):
    values, covariance = np.polyfit(X, Y, 1, w=np.ones(12) / sd, cov="unscaled")
    return values, np.sqrt(np.diag(covariance))


@pytest.mark.parametrize(
    ("head", "options", "sd"),
    [
        ("", "--sigma 0.2", 0.2),
        ("", "--sigma error", SD),
        ("", "--sigma y=error", SD),
        ("sigma = 0.2\n", "", 0.2),
        ("sigma = 9\n", "--sigma y=0.2", 0.2),
        ('sigma = { y = "Error of y (mm)" }\n', "", SD),
    ],
)
def test_known_errors_are_absolute_and_survive_a_refit(run, head, options, sd):
    Path("line.toml").write_text(head + LINE)
    values, errors = absolute_errors(sd)
    for line in (f"line.toml {options} --out fit.json", "fit.json"):
        facts = run(f"fit line.csv {line} --json")
        assert list(facts["params"].values()) == pytest.approx(values)
        assert list(facts["stderr"].values()) == pytest.approx(errors, rel=1e-4)


@pytest.mark.parametrize("sigma", ["0.2", '{ y = 0.2, "log(y)" = 0.01 }'])
def test_a_sigma_stays_with_its_own_target(run, sigma):
    Path("line.toml").write_text(f'target = ["y", "log(y)"]\nsigma = {sigma}\n{LINE}')
    run("fit line.csv line.toml --out fit.json")
    for model in ("line.toml", "fit.json"):
        facts = run(f"fit line.csv {model} --target y --json")
        assert list(facts["stderr"].values()) == pytest.approx(absolute_errors(0.2)[1], rel=1e-4)
        assert "Give --sigma for sqrt(y)" in run(f"fit line.csv {model} --target sqrt(y)")


def test_an_error_in_an_input_adds_through_the_slope(run):
    facts = run("fit line.csv line.toml --json --sigma 0.2 x=0.1")
    _, errors = absolute_errors(np.hypot(0.2, 0.1 * facts["params"]["a"]))
    assert list(facts["stderr"].values()) == pytest.approx(errors, rel=0.01)


def test_batches_are_named_by_an_option_or_by_the_file(run):
    assert "on new batches" in run("fit line.csv line.toml --by day --out fit.json")
    assert "had --by" in run("fit line.csv fit.json")
    Path("line.toml").write_text('by = "day"\n' + LINE)
    assert "on new batches" in run("fit line.csv line.toml")


def test_counts_and_priors(run):
    Path("counts.csv").write_text("t,n\n1,3\n2,3\n4,15\n")
    Path("rate.toml").write_text('[equations]\nn = "k*t"\n[params]\nk = 1\n')
    for model in ("rate.toml --loss poisson --out fit.json", "fit.json"):
        assert run(f"fit counts.csv {model} --json")["params"]["k"] == pytest.approx(21 / 7)
    Path("rate.toml").write_text('[equations]\nn = "k*t"\n[params.k]\nstart = 1\nprior = [2, 0.5]')
    facts = run("fit counts.csv rate.toml --sigma 1 --json")
    assert facts["params"]["k"] == pytest.approx((69 + 2 * 4) / (21 + 4))


def test_several_targets_with_gaps_through_a_system(run):
    Path("sides.toml").write_text(
        '[equations]\n"u, v" = { root = ["u*v = k*area", "v = u + gap"], '
        "bracket = [[0, 20], [0, 20]] }\n[params]\nk = 1\ngap = 0.5\n"
    )
    Path("sides.csv").write_text("area,u,v\n1,1,\n3,,3\n6,3,4\n10,4,\n15,,6\n")
    facts = run(
        "fit sides.csv sides.toml --target u --target v --json --out f.json --report f.html"
    )
    assert facts["params"] == pytest.approx({"k": 2, "gap": 1})
    assert [own["rows"] for own in facts["errors"].values()] == [3, 3]
    assert 'class="system"' in Path("f.html").read_text("utf-8")
    rows = run("predict f.json --at area=21 --json")
    assert rows["predicted u"] + rows["predicted v"] == pytest.approx([6, 7])
    assert list(run("fit sides.csv f.json --json")["errors"]) == ["u", "v"]


def test_a_refit_keeps_rules_and_chosen_ranges_and_follows_the_data(run):
    pd.DataFrame({"x": 2 * X, "y": 2 * Y}).to_csv("wider.csv", index=False)
    run("fit line.csv line.toml --rule y>6 --where x>3 --out fit.json")
    audit = run("fit wider.csv fit.json --json")["audit"]
    assert (audit["verdict"], audit["where"], audit["domain"]) == (
        "proved",
        ["x>3"],
        {"x": [2, 24]},
    )
    run("audit fit.json --rule y>5")
    run("audit fit.json --rule y>5 --afresh", code=1)
    run("fit line.csv line.toml --rule y<14 --domain x=0:5 --out fit.json")
    assert run("fit wider.csv fit.json --json")["audit"]["domain"] == {"x": [0, 5]}


def test_bounds_of_any_quantity_with_and_without_noise(run):
    run("fit line.csv line.toml --out fit.json")
    line, t = stats.linregress(X, Y), stats.t.ppf(0.95, 10)
    rows = run("predict fit.json --at x=0 --interval 0.9 --no-noise --of y --of d(y,x) --json")
    assert rows["predicted d(y,x)"] == pytest.approx([line.slope])
    expected = symphys.load("fit.json").interval({"x": 0}, noise=False)
    assert rows["high y"] == pytest.approx(expected[1])
    assert rows["high d(y,x)"][0] - line.slope == pytest.approx(t * line.stderr, rel=0.3)
    assert run("predict fit.json --at x=0 --interval 0.9 --json")["high y"] > rows["high y"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--sigma 0", "above zero"),
        ("--sigma y=-1", "above zero"),
        ("--sigma nan", "sigma"),
        ("--sigma inf", "sigma"),
        ("--sigma 0,2", "number such as 0.5"),
        ("--sigma 1 2", "two values"),
        ("--sigma z=1", "'z'"),
        ("--sigma day", "day"),
        ("--sigma 1 --weights x", "either weights or sigma"),
        ("--by week", "'week'"),
        ("--loss gauss", "poisson"),
        ("--target y --target y", "once"),
        ("--rule y>0 --domain x=1:2 x=3", "twice"),
    ],
)
def test_bad_options(run, options, message):
    assert message in run(f"fit line.csv line.toml {options}", code=2)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("a = 1", "a = { start = 1, prior = [1, 0] }", "prior"),
        ("a = 1", "a = { start = 1, prior = 3 }", "prior"),
        ("b = 1", 'b = 1\nloss = "poisson"', "before the first"),
        ("[eq", "sigma = true\n[eq", "sigma"),
        ("[eq", "sigma = [1, 2]\n[eq", "sigma"),
        ("[eq", "loss = 3\n[eq", "loss"),
        ("[eq", "by = 3\n[eq", "by"),
        ("[eq", "target = [1]\n[eq", "target is text"),
        ("[eq", 'time = "x"\n[eq', "State"),
        ('"a*x + b"', '{ rate = "a*x + b" }', "initial"),
        ('"a*x + b"', '{ root = ["y = a*x", "b"], bracket = [0, 1] }', "bracket"),
    ],
)
def test_bad_model_files(run, old, new, message):
    Path("line.toml").write_text(LINE.replace(old, new))
    assert message in run("fit line.csv line.toml", code=2)


def test_a_law_is_fitted_without_numba(run):
    Path("line.csv").write_text("x,y\n1,2.1\n2,3.9\n3,6.2\n4,7.8\n")
    Path("line.toml").write_text('[equations]\ny = "a*x**n"\n[params]\na = 1\nn = 1\n')
    script = (
        "import sys; from symphys.cli import main;"
        "sys.exit(main(['fit', 'line.csv', 'line.toml']) or 'numba' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
