"""Models that come from other programs, or go to them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import symphys


@pytest.fixture
def network(run):
    """Write an ONNX file whose outputs are a + 2b and 3a - b."""
    onnx = pytest.importorskip("onnx")
    ends = [onnx.helper.make_tensor_value_info(k, onnx.TensorProto.DOUBLE, [None, 2]) for k in "xz"]
    weights = onnx.numpy_helper.from_array(np.array([[1.0, 3], [2, -1]]), "w")
    product = onnx.helper.make_node("MatMul", ["x", "w"], ["z"])
    graph = onnx.helper.make_graph([product], "net", ends[:1], ends[1:], [weights])
    opsets = [onnx.helper.make_opsetid("", 17)]
    onnx.save(onnx.helper.make_model(graph, opset_imports=opsets), "net.onnx")


@pytest.mark.usefixtures("network")
def test_every_output_of_a_network_is_kept_and_none_is_guessed(run):
    given, box = "net.onnx --inputs a b", "--domain a=0:1 b=0:1"
    rows = run(f"predict {given} --at a=1 b=1 --json")
    assert rows["predicted y0"] + rows["predicted y1"] == pytest.approx([3, 2])
    assert run(f"predict {given} --at a=1 b=1 --index 0 --json")["predicted y"] == pytest.approx(
        [3]
    )
    assert "'y'" in run(f"audit {given} {box} --rule d(y,a)>0", code=2)
    assert "--of: y0, y1" in run(f"explain {given} {box}", code=2)
    assert "takes 2" in run(f"convert {given} --outputs p q r", code=2)
    run(f"convert {given} {box} --outputs p q --out net.json")
    run("audit net.json --rule d(p,b)>0 --rule d(q,b)<0")
    effects = run("explain net.json --of p --at a=0.5 --json")["effects"]
    assert sorted(effect["coefficient"] for effect in effects[:2]) == pytest.approx([1, 2])
    assert run("predict net.json --at a=1 b=1 --of p --json")["predicted p"] == pytest.approx([3])


def test_a_family_is_predicted_in_a_tables_units_optimized_and_exported(run):
    def stress(gum, phi, rate):
        return {"guar": 1, "xanthan": 3}[gum] * np.exp(phi) * (4 + np.sqrt(rate))

    rate = np.logspace(-2, 2, 9)
    pd.concat(
        pd.DataFrame({"gum": gum, "phi": phi, "rate": rate, "stress": stress(gum, phi, rate)})
        for gum in ("guar", "xanthan")
        for phi in (0.1, 0.3, 0.5)
    ).to_csv("gums.csv", index=False)
    run("flow gums.csv --by gum phi --out family.json --report family.html")
    Path("new.csv").write_text("gum,phi,shear rate (1/min)\nxanthan,0.2,240\n")
    rows = run(
        "predict family.json new.csv --json --interval 0.9 --of y --of stress --of yield_stress"
    )
    expected = stress("xanthan", 0.2, 4)
    assert rows["predicted viscosity"] == pytest.approx([expected / 4], rel=0.03)
    assert rows["low stress"] < rows["predicted stress"] == pytest.approx([expected], rel=0.03)
    assert rows["predicted yield_stress"] == pytest.approx([stress("xanthan", 0.2, 0)], rel=0.05)
    assert (rows["extrapolated"], rows["proved"]) == ([False], [True])
    best = run(
        "optimize family.json --minimize phi --where viscosity>=7 --domain gum=guar shear_rate=1 "
        "--json --report best.html"
    )
    assert best["value"] == pytest.approx(np.log(7 / 5), rel=0.05)
    line = "export family.json --to openfoam --at gum=guar phi=0.2"
    settings = {"at": {"gum": "guar", "phi": 0.2}, "density": 960.0, "rest_rate": 0.001}
    written = symphys.export(symphys.load("family.json"), "openfoam", **settings)
    assert run(f"{line} --density 960 --rest-rate 0.001") == written
    for more, message in (("", "density"), ("--density -1", "density"), ("phi=0.3", "one value")):
        assert message in run(f"{line} {more}", code=2)


def test_any_quantity_of_a_fit_of_kinetics_is_predicted(run):
    saved = Path(__file__).parents[1] / "format_2" / "kinetics.json"
    Path("kinetics.json").write_bytes(saved.read_bytes())
    Path("steps.csv").write_text("time,shear_rate\n0,0.5\n90,0\n")
    rows = run("predict kinetics.json steps.csv --json --of S --interval 0.9 --no-noise")
    # With tau = 2, half of the structure is left at a rate of 0.5, and at rest all of it returns.
    assert rows["predicted S"] == pytest.approx([0.5, 1]) and rows["low S"][0] < rows["high S"][0]
