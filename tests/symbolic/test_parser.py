import math

import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

from symphys import Model, Rule, SymphysError
from symphys.errors import ExpressionError, LimitError
from symphys.model.rules import as_rules
from symphys.symbolic.grammar import MAX_DEPTH
from symphys.symbolic.parser import parse
from symphys.symbolic.printing import to_text


def value(text, **inputs):
    return Model({"out": text}).predict(inputs)[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-x^2", -9),
        ("2^x^2", 512),
        ("2**-x", 1 / 8),
        ("1 + 2*x^2/3 - 4", 3),
        ("x/2/3", 0.5),
        ("x − 2×x", -3),
        ("log(x, 3) + ln(1) + log10(100)", 3),
        ("max(1, x, 2) + min(x, 5)", 6),
        ("sqrt((-x)^2)", 3),
        (".5e1*x + 007", 22),
        ("cos(pi*x)", -1),
    ],
)
def test_arithmetic(text, expected):
    assert value(text, x=3) == pytest.approx(expected, abs=1e-14)


@pytest.mark.parametrize(
    "name", ["S", "E", "I", "N", "e", "gamma", "lambda", "exp", "d", "v0", "η"]
)
def test_ordinary_names(name):
    assert value(f"exp({name}) + pi", **{name: 2.0}) == pytest.approx(math.exp(2) + math.pi)


def test_back_quotes_name_any_column():
    assert value("2*`Age (day)` + `pi` + `a'; b`", **{"Age (day)": 1, "pi": 4, "a'; b": 1}) == 7


def test_the_two_greek_mus_are_one_name():
    model = Model({"y": "\u00b5 * \u03bc * \u00b5_x"}, params={"\u03bc": 3})
    assert model.predict({"\u03bc_x": 2})[0] == 18


@given(st.floats(allow_nan=False, allow_infinity=False, min_value=-1e300, max_value=1e300))
def test_numbers_keep_every_digit(number):
    assert value(f"{number!r} * x", x=1.0) == number
    x = sympy.Symbol("x")
    assert value(sympy.Float(number) * x, x=1.0) == number


def test_constants_are_never_combined_with_rounding():
    assert to_text(parse("0.1*(0.7*x)")) in ("0.1*0.7*x", "0.7*0.1*x")


def test_text_is_never_executed(tmp_path):
    marker = tmp_path / "ran"
    code = f"__import__('pathlib').Path({str(marker)!r}).touch()"
    for attempt in (lambda: Model({"y": code}), lambda: Rule(f"{code} > 0")):
        with pytest.raises(ExpressionError):
            attempt()
    assert value(f"2*`{code}`", **{code: 1}) == value(2 * sympy.Symbol(code), **{code: 1}) == 2
    assert not marker.exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2x", r"Write \* to multiply"),
        ("Sin(x)", "unknown function. Did you mean 'sin'"),
        ("erfi(x)", "unknown function. The functions are"),
        ("atan2(x, y, z)", "takes two, not 3"),
        ("(x + 1", "closing bracket"),
        ("y = x", "right-hand side"),
        ("x.real", "found '.'"),
        ("x²", r"power with \*\*"),
        ("x/(1 - 1)", "divides by zero"),
        ("sqrt(-1)*x", "not a real number"),
        ("(-8)^(1/3)", "no real power"),
        ("1e999*x", "finite"),
        ("exp(x, 2)", "one argument"),
        ("x > 1", "comparison"),
        ("", "it ends"),
    ],
)
def test_errors_name_the_cause(text, message):
    with pytest.raises(ExpressionError, match=message):
        parse(text)


@pytest.mark.parametrize(
    "text",
    [
        "9**9**9",
        "((2*x)^999)^999",
        "(" * 500 + "x" + ")" * 500,
        "-" * 999 + "x",
        "x+" * 30000 + "x",
    ],
    ids=range(5),
)
def test_limits(text):
    with pytest.raises(LimitError):
        parse(text)


def test_expressions_at_the_limits_work():
    deep = "tanh(1 + 2*" * (MAX_DEPTH - 1) + "x" + ")^2" * (MAX_DEPTH - 1)
    assert math.isfinite(Model({"y": deep}).evaluate("d(y, x)", {"x": 0.1})[0])
    assert value("+".join(f"abs(x - {k})" for k in range(1500)), x=0) == sum(range(1500))


@given(st.lists(st.sampled_from([*"xy012.+-*/^(),e` ", "**", "log(", "max(", "sqrt(", "pi"])))
def test_any_text_parses_or_raises_our_error(pieces):
    try:
        expression = parse("".join(pieces))
    except SymphysError:
        return
    assert parse(to_text(expression)).free_symbols == expression.free_symbols


def test_sympy_expressions_lose_their_assumptions():
    x = sympy.Symbol("x", positive=True)
    model = Model({sympy.Symbol("y"): sympy.Max(x, 2, x**2) + sympy.E ** (-x) + abs(x - 5)})
    assert model.evaluate("d(y, x)", {"x": 3})[0] == pytest.approx(6 - math.exp(-3) - 1)
    with pytest.raises(ExpressionError, match="Piecewise is not supported"):
        Model({"y": sympy.Piecewise((x, x > 1), (1, True))})


def test_rules():
    x, y = sympy.symbols("x y")
    assert [str(rule) for rule in as_rules([sympy.Derivative(y, x) <= 0])] == ["d(y, x) <= 0"]
    with pytest.raises(ExpressionError, match="decided before"):
        as_rules(y.diff(x) <= 0)
    with pytest.raises(ExpressionError, match="compares nothing"):
        Rule("d(y, x)")
