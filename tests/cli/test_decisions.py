from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import symphys
from symphys import Model, Net, Param


@pytest.fixture(autouse=True)
def files(run):
    Path("can.toml").write_text(
        '[equations]\nvolume = "pi*r^2*h"\narea = "2*pi*r*(r + h)"\n'
        "[domain]\nr = [1, 10]\nh = [1, 20]\n"
    )
    decay = Model({"c": "c0*exp(-k*t)"}, params={"c0": 1, "k": 1})
    symphys.save(symphys.fit(decay, {"t": [4, 5, 6], "c": [1.36, 0.81, 0.50]}), "decay.json")


def test_the_best_can_is_as_tall_as_it_is_wide(run):
    outputs = "--out best.json --plot best.png --report best.html"
    facts = run(f"optimize can.toml --minimize area --where volume>=330 --json {outputs}")
    least = 6 * np.pi * (330 / 2 / np.pi) ** (2 / 3)
    assert facts["bound"] <= least == pytest.approx(facts["value"], rel=1e-4)
    assert symphys.load("best.json").at == facts["at"]
    assert "no allowed point is below" in Path("best.html").read_text("utf-8")


def test_an_impossible_target_exits_as_refuted_even_with_a_plot(run):
    line = "optimize can.toml --maximize h --where volume>=1e5 --plot no.png --report no.html"
    assert "INFEASIBLE" in run(line, code=1)
    assert Path("no.html").exists() and not Path("no.png").exists()


def test_labels_in_a_domain_and_a_report_beside_the_fit(run):
    model = Model({"y": "a*x"}, params={"a": Param(1, per="gum")})
    data = {"x": [1, 2] * 3, "gum": list("aabbcc"), "y": [1, 2.1, 2, 3.9, 3, 6.1]}
    symphys.save(symphys.fit(model, data), "gums.json")
    facts = run(
        "optimize gums.json --minimize x --where y>=3 --domain gum=a gum=b --level 0.9 --json "
        "--report best.html"
    )
    assert facts["at"]["gum"] == "b" and 3 / 1.96 < facts["at"]["x"] < 2
    page = Path("best.html").read_text("utf-8")
    assert page.index("Expect an error") < page.index("<h2>Least x")


def test_a_decay_is_best_measured_at_the_start_and_after_one_lifetime(run):
    run("suggest decay.json -n 2 --domain t=0:10 --out plan.csv --report plan.html --plot plan.png")
    assert sorted(pd.read_csv("plan.csv")["t"].round()) == [0, 2]
    Path("free.csv").write_text("t,note\n9,late\n0.5,=early\n")
    facts = run("suggest decay.json --candidates free.csv --json --out next.csv")
    assert facts["experiments"] == [{"t": 0.5, "note": "=early"}]
    assert "'=early" in Path("next.csv").read_text("utf-8")
    run("suggest decay.json --out plan.json")
    assert len(symphys.load("plan.json")) == 1
    assert "holds a saved suggestion" in run("predict plan.json --at t=1", code=2)


def test_a_formula_takes_the_place_of_a_network(run):
    s = np.linspace(0, 5, 40)
    rate = 2 * s / (1 + 3 * s) + 0.002 * np.random.default_rng(0).normal(size=40)
    learned = symphys.fit(Model({"rate": Net(["s"], hidden=4)}), {"s": s, "rate": rate})
    symphys.save(learned, "net.json")
    facts = run("to-formula net.json --constants 3 --json --out law.json --report law.html")
    assert facts["as_good"] and facts["gap"] < 0.05
    rows = run("predict law.json --at s=20 --json")
    assert rows["predicted rate"] == pytest.approx([40 / 61], rel=0.01)
    assert "<h2>A formula for rate" in Path("law.html").read_text("utf-8")
    assert "NO SHORT FORMULA" in run("to_formula net.json rate --constants 1", code=3)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("optimize can.toml", "--minimize --maximize"),
        ("optimize can.toml --minimize aera", "Did you mean 'area'"),
        ("optimize can.toml --minimize area --level 0.9", "result of fit"),
        ("optimize decay.json --minimize c --level 90", "between 0 and 1"),
        ("suggest can.toml", "holds no fit"),
        ("suggest decay.json -n 0", "not 0"),
        ("suggest decay.json --aim speed", "'speed'"),
        ("suggest decay.json --candidates a.csv --out a.csv", "also an input"),
        ("to-formula decay.json", "no network"),
    ],
)
def test_bad_input(run, line, message):
    assert message in run(line, code=2)
