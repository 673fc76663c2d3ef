"""Equalities, alternatives and convexity mean what they say, as parts with a margin."""

import itertools
import math

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from symphys import Model
from symphys.errors import ExpressionError, LimitError, ModelError
from symphys.model.rule_parts import Convexity, Either, Equality
from symphys.model.rules import Rule, as_rules
from symphys.symbolic.printing import Printer

PLAIN = Model({"y": "a + b"})
GRID = np.array(list(itertools.product([-1.0, 0.0, 1.0], repeat=2)))
SIDES = st.sampled_from(["a", "b", "0", "(a + b)", "(a)*b", "1"])
MARKS = st.sampled_from([" < ", " <= ", " > ", " >= ", " == "])
STATEMENTS = st.recursive(
    st.tuples(SIDES, MARKS, SIDES).map("".join),
    lambda inner: (
        st.tuples(inner, st.sampled_from([" and ", " or "]), inner).map("".join)
        | inner.map("({})".format)
    ),
    max_leaves=5,
)


def holds(model, rule, columns):
    margins = model.program(*(part.margin for part in rule.parts)).evaluate(columns)
    met = [m > 0 if part.strict else m >= 0 for part, m in zip(rule.parts, margins, strict=True)]
    return np.all(met, axis=0)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(STATEMENTS)
def test_margins_agree_with_python_even_on_the_boundary(text):
    expected = [eval(text, {"a": a, "b": b}) for a, b in GRID]
    rule = Rule(text)
    assert list(holds(PLAIN, rule, {"a": GRID[:, 0], "b": GRID[:, 1]})) == expected
    assert Rule(Printer().rule(rule.statement)).parts == rule.parts


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.integers(-1, 2), min_size=6, max_size=6))
def test_convexity_agrees_with_the_eigenvalues(entries):
    p, q, r, s, t, w = entries
    hessian = np.array([[p, s, t], [s, q, w], [t, w, r]])
    model = Model({"y": f"({p}*a**2 + {q}*b**2 + {r}*c**2)/2 + {s}*a*b + {t}*a*c + {w}*b*c"})
    for word, sign in (("convex", 1), ("concave", -1)):
        found = holds(model, Rule(f"{word}(y, a, b, c)"), dict.fromkeys("abc", 1.0))
        assert found == (np.linalg.eigvalsh(sign * hessian)[0] > -1e-9)


def test_the_structure_of_parts():
    equal, either, convex = Rule("a == b and (a > 0 or b <= 1) and concave(y, a, b)").parts
    assert isinstance(equal, Equality)
    assert isinstance(either, Either)
    assert [part.strict for part in either.alternatives] == [True, False]
    assert convex == Convexity(sympy.Symbol("y", real=True), ("a", "b"), -1)
    assert Rule("convex(y, a)").parts == Rule("d(y, a, a) >= 0").parts


def test_sympy_statements():
    a, b = sympy.symbols("a b")
    (rule,) = as_rules(sympy.Or(a > 0, sympy.And(sympy.Eq(a, b), b < 0)))
    found = holds(PLAIN, rule, {"a": [1, -1, -1], "b": [0, -1, 0]})
    assert list(found) == [True, True, False]


def test_the_joining_words_are_still_names():
    model = Model({"or": "and + convex"}, requires="or > 0 or and > 0").rename({"or": "z"})
    assert str(model.requires[0]) == "z > 0 or and > 0"


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("a > 0 or b", ExpressionError, "a comparison was expected"),
        ("a > 0 & b > 0", ExpressionError, "'and' or 'or'"),
        ("a = b", ExpressionError, "=="),
        ("(a > 0) + 1 > 0", ExpressionError, "an operator"),
        ("convex(y)", ExpressionError, "and then names"),
        ("convex(y, a, a)", ExpressionError, "and then names"),
        ("1 + convex(y, a) > 0", ExpressionError, "a rule by itself"),
        ("convex(y, a, b, c, e, f, g, h)", LimitError, "limit of 6"),
        (" or ".join(["0 < a < 1"] * 40), LimitError, "multiplied out"),
        ("(" * 99 + "a > 0" + ")" * 99, LimitError, "nests deeper"),
    ],
)
def test_rules_that_cannot_be_read(text, error, message):
    with pytest.raises(error, match=message):
        Rule(text)


def test_convexity_needs_names_that_move_apart():
    model = Model({"p": "x**2", "q": "p + x", "y": "p*q"})
    with pytest.raises(ModelError, match="computed from 'p'"):
        model.check_rules([Rule("x > 0 or convex(y, p, q)")])


def test_only_an_audit_takes_an_unbounded_range():
    domain = {"a": (0, math.inf), "b": (-math.inf, math.inf)}
    assert PLAIN.box(domain, unbounded=True) == domain
    with pytest.raises(ModelError, match="must be finite here"):
        Model({"y": "a + b"}, domain=domain)
    with pytest.raises(ModelError, match="finite number"):
        PLAIN.box({"a": math.inf, "b": 1}, unbounded=True)
