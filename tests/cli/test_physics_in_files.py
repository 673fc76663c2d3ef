from pathlib import Path

import numpy as np
import pandas as pd
import pytest

DOSING = """
time = "hours"
by = "subject"
rules = ["d(gut + blood, hours) <= 0"]

[equations]
gut = { rate = "-ka*gut", initial = "dose" }
blood = { rate = "ka*gut - ke*blood", initial = 0 }

[params]
ka = { start = 1, log = true }
ke = { start = 0.5, log = true }

[domain]
gut = [0, 5]
blood = [0, 5]
"""

SPRING = """
[equations]
W = "k*u^2/2 + u^4"
well = "W(u=x) - W(u=0)"
force = "d(well, x)"

[params]
k = 3
"""


def bateman(dose, hours):
    return dose * 1.5 / (1.5 - 0.2) * (np.exp(-0.2 * hours) - np.exp(-1.5 * hours))


def test_a_model_with_states_through_every_verb(run):
    Path("dosing.toml").write_text(DOSING)
    hours, dose = np.repeat([0.5, 1, 2, 4, 8], 2), np.tile([2.0, 4], 5)
    table = {"subject": ["A", "B"] * 5, "hours": hours, "dose": dose, "blood": bateman(dose, hours)}
    pd.DataFrame(table).to_csv("runs.csv", index=False)
    facts = run("fit runs.csv dosing.toml --json --out fit.json --report fit.html")
    assert facts["params"] == pytest.approx({"ka": 1.5, "ke": 0.2}, rel=1e-4)
    assert facts["audit"]["verdict"] == "proved"
    assert "Each subject is a run" in Path("fit.html").read_text("utf-8")
    rows = run("predict fit.json runs.csv --json --of gut --of blood --interval 0.9")
    assert rows["predicted gut"] == pytest.approx(dose * np.exp(-1.5 * hours), abs=1e-3)
    rows = run("predict fit.json --json --at hours=3 hours=1 dose=1 dose=30")
    expected = bateman(np.array(rows["dose"]), np.array(rows["hours"]))
    assert rows["predicted blood"] == pytest.approx(expected, rel=1e-3)
    assert rows["proved"] == [True, True, False, False]
    run("audit fit.json --rule d(blood,hours)>0 --out audit.json", code=1)
    run("audit audit.json --rule d(gut,hours)<=0")
    effects = run("explain fit.json --json --of gut --at gut=1")["effects"]
    assert effects[0]["coefficient"] == pytest.approx(-1.5, rel=1e-3)
    assert run("fit runs.csv fit.json --json")["audit"]["verdict"] == "proved"


def test_derivatives_shared_quantities_and_every_form_of_rule(run):
    Path("spring.toml").write_text(SPRING)
    assert run("predict spring.toml --at x=2 --json")["predicted force"] == pytest.approx([38])
    assert run("predict spring.toml --at x=0 --of W(u=1) --json")["predicted W(u=1)"] == [2.5]
    for rule in ("convex(well, x)", "force(x=-x) == -force", "x < 0 or force >= 0 and well >= 0"):
        run("audit spring.toml --domain x=-2:2 --rule", rule)
    run("audit spring.toml --domain x=-inf:inf --rule d(force,x)>0 --report open.html")
    run("audit spring.toml --domain x=0:inf --rule force<1e6", code=1)
    for line in (
        "audit spring.toml --rule x>0 --domain x=inf",
        "explain spring.toml --domain x=0:inf",
    ):
        assert "inf" in run(line, code=2)
    assert "--interval" in run("predict spring.toml --at x=1 --no-noise", code=2)
    assert "'energy'" in run("predict spring.toml --at x=1 --of energy", code=2)
