"""Random equations, rules and damaged files give a result or one of our own errors.

SYMPHYS_FUZZ=50 runs fifty times as many cases.
"""

import copy
import json
import os
import random
from contextlib import contextmanager
from pathlib import Path

import pytest

import symphys
from symphys import Model, Net, Root, State, SymphysError
from symphys.symbolic.trees import function_names

EFFORT = int(os.environ.get("SYMPHYS_FUZZ", 1))
POINT = {"x": 0.5, "z": 0.5, "run": "A", "phi": 0.7, "shear_rate": 1, "time": [1, 2]}
SAVED = sorted(Path(__file__).parent.glob("format_*/*.json"))
LEAVES = [*"xxxzza", "0", "1", "2", "0.5", "1e308", "1e-320", "999", "pi", "`a b`", "µ", "1e999"]
IN_TIME = ["x", "d(x, time)", "d(y, time)", "y(time=1)"]
LITTER = [*"()`,.=<>!^*/-+ \n\t\0#'\"[]{}\\:;²−≤é", "\ud800", "d(", "lambda", "9" * 400, "1e"]
JUNK = [None, True, -1, 0, 0.5, 10**30, 10**400, 1e308, "", "x", "1/0", [], [[]], [0], [1, "a"], {}]
JUNK += [{"non-finite": "nan"}, {"non-finite": "inf"}, {"a": None}, [[0.0]], [2, 1]]


def formula(draw, depth, slopes=False):
    def part():
        return formula(draw, depth - 1, slopes)

    kind = draw.random()
    if not depth or kind < 0.2:
        return draw.choice(LEAVES + ["y"] * 4 * slopes)
    if kind < 0.6:
        return f"({part()} {draw.choice(['+', '-', '*', '/', '^', '^-'])} {part()})"
    if slopes and kind < 0.7:
        return f"d({part()}, {', '.join(draw.choices('xzxzy', k=draw.randint(1, 2)))})"
    if slopes and kind < 0.8:
        values = (f"{name}={part()}" for name in draw.sample("xzay", draw.randint(1, 2)))
        return f"{draw.choice(['y', f'({part()})'])}({', '.join(values)})"
    name = draw.choice(function_names())
    return f"{name}({part()}, {part()})" if name in ("min", "max", "atan2") else f"{name}({part()})"


def statement(draw, depth):
    kind = draw.random()
    if depth and kind < 0.3:
        members = (f"({statement(draw, depth - 1)})" for _ in range(2))
        return draw.choice([" and ", " or "]).join(members)
    if kind < 0.4:
        return f"{draw.choice(['convex', 'concave'])}({formula(draw, 2, True)}, x, z)"
    sides = [formula(draw, 3, slopes=True), formula(draw, 1, slopes=True)]
    return draw.choice(["<", "<=", ">", ">=", "=="]).join(sides)


def mistyped(draw, text):
    while draw.random() < 0.25:
        at = draw.randrange(len(text) + 1)
        text = text[:at] + draw.choice(LITTER) + text[at + draw.randint(0, 2) :]
    return text


@contextmanager
def only_our_errors(faults, case):
    try:
        yield
    except SymphysError:
        pass
    except Exception as error:
        faults.setdefault(f"{type(error).__name__}: {error!s:.90}", case)


def test_equations(tmp_path):
    faults, built = {}, 0
    for seed in range(150 * EFFORT):
        draw = random.Random(seed)
        text = mistyped(draw, formula(draw, 4))
        model = None
        with only_our_errors(faults, text):
            model = Model({"y": text} if seed % 5 else {"x": Root(text, (-1, "z"))})
        if model is None:
            continue
        built += 1
        point = {name: draw.choice([0, 1, -2, 0.3, 1e300]) for name in model.inputs}
        for call, *arguments in (
            (model.predict, point),
            (model.evaluate, f"d({model.output}, z)", point),
            (model.to_sympy,),
            (symphys.save, model, tmp_path / "model.json"),
            (symphys.load, tmp_path / "model.json"),
        ):
            with only_our_errors(faults, (text, call.__name__, point)):
                call(*arguments)
    assert not faults and built > 50


def test_graphs():
    faults, built = {}, 0
    net = Net.from_weights(["x", "z"], [[[1.0], [0.5]], [[2.0]]], [[0.1], [0.0]])
    for seed in range(30 * EFFORT):
        draw = random.Random(seed)
        first, second = (mistyped(draw, formula(draw, 3, slopes=True)) for _ in range(2))
        nodes = {"y": draw.choice([net, formula(draw, 2)])} | draw.choice(
            [
                {"w": first},
                {"w": first, "v": f"w(x=z) + {second}"},
                {"x": Root(f"x + {first}", (-2, 3))},
                {"x, z": Root([f"x + {first}", f"z = {second}"], [(-2, 3), (0, "a")])},
            ]
        )
        model = None
        with only_our_errors(faults, nodes):
            model = Model(nodes)
        if model is None:
            continue
        built += 1
        point = {name: draw.choice([0, 1, -2, 0.3, 1e300]) for name in model.inputs}
        for call, *arguments in (
            (model.trace, point),
            (model.evaluate, f"d({model.output}, a)", point),
            (model.to_sympy,),
            (model.part, "y"),
            (copy.copy, model),
            (symphys.taylor, model, point, 2),
        ):
            with only_our_errors(faults, (nodes, call.__name__, point)):
                call(*arguments)
    assert not faults and built > 5


@pytest.mark.parametrize(
    ("node", "use"),
    [
        ("erfc(sigmoid(1) - 1e308)^z", Model.to_sympy),
        ("erfc(1e308 + 0.5)^z", Model.to_sympy),
        ("sin(z/(log10(gamma(1))/lgamma(sinh(1e-320))))", Model.to_sympy),
        (Root("atan2(x, x) - z", (1, 2)), lambda model: model.evaluate("d(x, z)", {"z": 1})),
        (Root("0^x - z", (1, 2)), lambda model: model.evaluate("d(x, z)", {"z": 1})),
        ("log(0^z)", lambda model: model.evaluate("d(x, z)", {"z": 1})),
    ],
)
def test_constants_and_slopes_with_no_value_are_refused(node, use):
    with pytest.raises(SymphysError, match="too large|no slope|not a real number"):
        use(Model({"x": node}))


def test_states(tmp_path):
    faults, built = {}, 0
    for seed in range(25 * EFFORT):
        draw = random.Random(seed)
        rate, other = (mistyped(draw, formula(draw, 2, slopes=True)) for _ in range(2))
        start = draw.choice([*[1, "a"] * 3, formula(draw, 1, slopes=True), draw.choice(JUNK)])
        model, case = None, (seed, rate, start, other)
        with only_our_errors(faults, case):
            nodes = {"y": formula(draw, 2), "x": State(rate, start)} | draw.choice(
                [
                    {"w": f"{other} + {draw.choice(IN_TIME)}"},
                    {"z": State(other, 0)},
                    {"z": Root(f"z + {other}", (-2, 3))},
                ]
            )
            model = Model(nodes, between=draw.choice(["hold", "ramp"]))
        if model is None:
            continue
        built += 1
        run = {name: draw.choice([0, 1, -2, 0.3, 1e300]) for name in model.inputs}
        run["time"] = [0.5, 1]
        for call, *arguments in (
            (model.trace, run),
            (model.rates,),
            (model.part, "x"),
            (symphys.export, model, "c"),
            (symphys.save, model, tmp_path / "model.json"),
            (symphys.load, tmp_path / "model.json"),
        ):
            with only_our_errors(faults, (case, call.__name__, run)):
                call(*arguments)
    assert not faults and built > 3


def test_requirements():
    faults, built = {}, 0
    for seed in range(30 * EFFORT):
        draw = random.Random(seed)
        text, model = mistyped(draw, statement(draw, 1)), None
        with only_our_errors(faults, text):
            model = Model({"y": "a*tanh(x)*z + `a b`/µ"}, {"a": 2, "a b": 1, "µ": 3}, text)
        if model is None:
            continue
        built += 1
        for call, *arguments in (
            (model.predict, {"x": [0.3, draw.choice([0, -2, 1e300])], "z": 1}),
            (model.rename, {"x": "or", "z": "convex", "a": "pi"}),
            (copy.copy, model),
            (symphys.export, model, draw.choice(["c", "latex", "python"])),
        ):
            with only_our_errors(faults, (text, call.__name__)):
                call(*arguments)
    assert not faults and built > 3


def test_rules():
    model = Model({"y": "a*tanh(x)*z + `a b`/µ"}, {"a": 2, "a b": 1, "µ": 3})
    faults, decided = {}, 0
    for seed in range(40 * EFFORT):
        draw = random.Random(seed)
        text = mistyped(draw, statement(draw, 2))
        with only_our_errors(faults, text):
            str(symphys.audit(model, text, {"x": (-1, 2), "z": (0.5, 1)}, timeout=0.02))
            decided += 1
    assert not faults and decided > 10


def damage(draw, saved):
    parent, key = saved, saved["kind"]
    while isinstance(parent[key], dict | list) and parent[key] and draw.random() < 0.85:
        parent = parent[key]
        key = draw.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
    if draw.random() < 0.2:
        del parent[key]
        return key, "deleted"
    parent[key] = draw.choice(JUNK)
    return key, parent[key]


@pytest.mark.parametrize("original", SAVED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_saved_files(original, tmp_path):
    faults, refused, path = {}, 0, tmp_path / "damaged.json"
    for seed in range(20 * EFFORT):
        saved = json.loads(original.read_text())
        change = (seed, *damage(random.Random(f"{original.name} {seed}"), saved))
        path.write_text(json.dumps(saved))
        refused += 1
        with only_our_errors(faults, change):
            loaded = symphys.load(path)
            refused -= 1
            str(loaded)
            for use in ("predict", "interval", "outside"):
                if callable(method := getattr(loaded, use, None)):
                    method(POINT)
    assert not faults and refused > 3
