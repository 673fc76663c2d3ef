"""Random models and rules: their verdicts against respellings, and against evaluation."""

import math

import numpy as np
from hypothesis import event, given
from hypothesis import strategies as st

from symphys import Model, audit, export
from symphys.symbolic.printing import quote

BOX = {"a": (0.25, 3.0), "b": (-1.0, 1.5)}
NAMES = ["pi", "E", "I", "l", "ℓ", "φ", "ϕ", "exp", "d", "x2", "x²", "1e3", "a b", "T", "t", "inf"]
UNARY = ["tanh({})", "sin({})", "abs({})", "({})**2", "log(1 + ({})**2)", "({})*log({{a}})"]
BINARY = ["({}) + ({})", "({}) - ({})", "({})*({})", "({})/(2 + cos({}))", "max({}, {})"]
# Each rule is about {y}, and holds where it is less than {limit}. The last two cancel a term.
RULES = [
    "{y} < {limit}",
    "{y}*{a} < {limit}*{a}",
    "{y} + log({a}) < {limit} + log({a})",
    "{y} + sqrt({b}) < {limit} + sqrt({b})",
]
FUNCTIONS = {**vars(math), "abs": abs, "max": max}
GRID = {
    name: values.ravel()
    for name, values in zip(
        BOX, np.meshgrid(*(np.linspace(*e, 9) for e in BOX.values())), strict=True
    )
}

trees = st.recursive(
    st.sampled_from(["{a}", "{b}", "{a}*{b}", "0.7", "{a}/3"]),
    lambda inner: (
        st.tuples(st.sampled_from(UNARY), inner) | st.tuples(st.sampled_from(BINARY), inner, inner)
    ),
    max_leaves=5,
).map(lambda tree: ("({}) + sin({{a}} - {{b}})", tree))
shares = st.sampled_from([-0.3, 0.4, 0.8, 1.2, 2])
nears = st.sampled_from([None, 0.25])
ROWS = {"a": [0.25, 3.0], "b": [0.25, 1.0]}


def written(tree, cut=lambda text: text):
    if isinstance(tree, str):
        return tree
    return cut(tree[0].format(*(written(branch, cut) for branch in tree[1:])))


def in_python(text, point):
    """Python's own reading of a test's text, in which nothing cancels."""
    return eval(text, FUNCTIONS | point)


def plain(tree, rule, share):
    """Return the model as one equation, and its rule with a limit at some share of its range."""
    text = written(tree).format(a="a", b="b")
    values = [in_python(text, {"a": a, "b": b}) for a, b in zip(*GRID.values(), strict=True)]
    limit = round(float(min(values) + share * np.ptp(values)), 3) + 0.00037
    return text, rule.format(y="y", a="a", b="b", limit=limit), limit


@given(trees, st.sampled_from(RULES), shares, nears, st.permutations(NAMES), st.randoms())
def test_a_respelled_model_gets_the_same_verdict(tree, rule, share, near, names, random):
    text, first_rule, limit = plain(tree, rule, share)
    first = audit(Model({"y": text}), first_rule, BOX, data=ROWS, near=near)
    new = dict(zip("aby", names, strict=False))
    spelled, spare, equations = {k: quote(v) for k, v in new.items()}, names[3:], []

    def cut(part):
        if not spare or random.random() < 0.4:
            return part
        equations.append((spare.pop(), part.format(**spelled)))
        return quote(equations[-1][0])

    last = written(tree, cut).format(**spelled)
    random.shuffle(equations)
    lesser, greater = rule.format(**spelled, limit=limit).split(" < ")
    second = audit(
        Model({**dict(equations), new["y"]: last}),
        f"{greater} > {lesser}",
        {new[name]: BOX[name] for name in "ba"},
        data={new[name]: ROWS[name] for name in "ba"},
        near=near,
    )
    event(first.verdict)
    assert second.verdict == first.verdict


@given(trees, st.sampled_from(RULES), shares)
def test_a_verdict_holds_for_predict_and_for_exported_code(tree, rule, share):
    text, rule, _ = plain(tree, rule, share)
    model, code = Model({"y": text}), {}
    exec(export(model, "python"), code)
    finding, points = audit(model, rule, BOX)[0], GRID
    event(finding.verdict)
    if finding.verdict == "undecided":
        assert "sqrt" in rule
        return
    if finding.verdict == "refuted":
        printed = finding.argument.removeprefix("fails at ").split(", ")
        points = {pair[0]: np.array([float(pair[2:])]) for pair in printed}
    rows = [{"a": a, "b": b} for a, b in zip(points["a"], points["b"], strict=True)]
    for values in (
        model.predict(points),
        code["predict"](points),
        [in_python(text, row) for row in rows],
    ):
        met = {in_python(rule, row | {"y": y}) for row, y in zip(rows, values, strict=True)}
        assert met == {bool(finding)}
