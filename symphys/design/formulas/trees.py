"""Formulas as nested tuples: sums of terms, each a coefficient times factors.

A float is a constant to be fitted, and an int is fixed. A fixed power counts in twelfths.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from symphys.design.formulas import kernel

Factor: TypeAlias = tuple[str, Any, float]
"""A kind, an argument and a power. The argument of the kind "x" is the number of an input; that
of "sum" and of each function is a `Sum`."""
Term: TypeAlias = tuple[float, tuple[Factor, ...]]
Sum: TypeAlias = tuple[Term, ...]

ONE = 12
FUNCTIONS = {
    "exp": kernel.EXP,
    "log": kernel.LOG,
    "tanh": kernel.TANH,
    "sin": kernel.SIN,
    "cos": kernel.COS,
    "sinh": kernel.SINH,
    "cosh": kernel.COSH,
}

# What each part must gain in twice the log-likelihood. Parts that laws often have are cheap.
CONSTANT_PRICE, _FREE_POWER_PRICE = 8.5, 7.0
_KIND_PRICES = {"x": 2.5, "sum": 0.5, "exp": 2.0, "log": 3.0}
_KIND_PRICES |= dict.fromkeys(("tanh", "sin", "cos", "sinh", "cosh"), 4.0)
POWER_PRICES = {12: 0.0, -12: 0.5, 24: 1.5, 6: 2.0, -24: 2.0, -6: 3.0, 36: 3.0, -36: 4.0, 48: 4.0}
POWER_PRICES |= dict.fromkeys((18, 4, 3, 8, -18, -4, -3, -48), 5.0)
_NESTING_PRICE = 1.0
_ODDITY_PRICE = 3.0
"""An uncommon power inside a function, or of anything but an input."""
_POLE_PRICE = 2.5
"""An inner 1/x has no value at zero, where the same law written otherwise often has one."""
_COINCIDENCE_PRICE = 4.5
"""A coefficient that is exactly one in the user's units, but for the common 1 - x and log(x)."""


def is_free(number: float) -> bool:
    return type(number) is float


def exponent(power: float) -> float:
    return power if type(power) is float else power / ONE


def describe(terms: Sum, depth: int = 0, inside: str = "") -> tuple[str, int, float]:
    """Return a key that ignores order and constants' values, the constants' count, the price."""
    keys, count, price, bracket = [], 0, 0.0, inside == "sum"
    for coefficient, factors in terms:
        parts = []
        for kind, argument, power in factors:
            price += _KIND_PRICES[kind]
            if kind == "x":
                price += _POLE_PRICE * (bracket and power < 0)
                if inside in FUNCTIONS and (is_free(power) or abs(power) not in (6, 12, 24)):
                    price += _ODDITY_PRICE
            else:
                argument, inner_count, inner_price = describe(argument, depth + 1, kind)
                count, price = count + inner_count, price + inner_price + depth * _NESTING_PRICE
                if is_free(power) or abs(power) not in (6, 12, 24):
                    price += _ODDITY_PRICE * (0.5 if is_free(power) else 1.5)
            if type(power) is float:
                count, price = count + 1, price + _FREE_POWER_PRICE
                parts.append(f"{kind}({argument})")
            else:
                price += POWER_PRICES.get(int(power), _FREE_POWER_PRICE)
                parts.append(f"{kind}({argument}){power}")
        if type(coefficient) is float:
            count, price = count + 1, price + CONSTANT_PRICE
        else:
            parts.append(str(coefficient))
            if coefficient < 0 and (not factors or factors[0][0] == "sum"):
                price += _POLE_PRICE
            price += _COINCIDENCE_PRICE * (not factors and inside not in ("sum", "log"))
            if factors and factors[0][0] == "x":
                plain = len(factors) == 1 and factors[0][2] == ONE
                common = plain and (coefficient < 0 if bracket else len(terms) == 1)
                price += _COINCIDENCE_PRICE * (0.3 if common else 1)
        keys.append("*".join(sorted(parts)))
    return "+".join(sorted(keys)), count, price


def to_tape(formula: Sum) -> list[float]:
    """Return the instructions of `kernel`, one after the other. A term's coefficient comes last."""
    tape: list[float] = []
    for coefficient, factors in formula:
        _write_product(tape, factors, None if factors else 1)
        tape += (kernel.TERM, 0, coefficient, 0)
    return tape


def _write_product(tape: list[float], factors: Sequence[Factor], coefficient: float | None) -> None:
    last = -1
    for kind, argument, power in factors:
        free = type(power) is float
        number = power if free else power / ONE
        if kind == "x":
            tape += (kernel.INPUT, argument, number, free)
        else:
            total = -1
            for inner, others in argument:
                _write_product(tape, others, inner)
                if total >= 0:
                    tape += (kernel.ADD, total, 0, 0)
                total = len(tape) // 4 - 1
            if kind != "sum":
                tape += (FUNCTIONS[kind], 0, 0, 0)
            if free or power != ONE:
                tape += (kernel.POWER, 0, number, free)
        if last >= 0:
            tape += (kernel.MULTIPLY, last, 0, 0)
        last = len(tape) // 4 - 1
    if coefficient is not None:
        tape += (kernel.NUMBER, 0, coefficient, type(coefficient) is float)
        if last >= 0:
            tape += (kernel.MULTIPLY, last, 0, 0)


def with_constants(terms: Sum, values: Iterator[float]) -> Sum:
    """Return a formula with new values for its constants, given in the order of its tape."""

    def factor(kind: str, argument: Any, power: float) -> Factor:
        argument = argument if kind == "x" else with_constants(argument, values)
        return kind, argument, next(values) if is_free(power) else power

    filled = []
    for coefficient, factors in terms:
        factors = tuple(factor(*each) for each in factors)
        filled.append((next(values) if is_free(coefficient) else coefficient, factors))
    return tuple(filled)


def to_text(terms: Sum, inputs: Sequence[str], name: Callable[[float], str]) -> str:
    """Write a formula as an equation. ``name`` is called for each constant, from left to right."""
    text = ""
    for coefficient, factors in sorted(terms, key=lambda term: (term[0] < 0, bool(term[1]))):
        above = [name(abs(coefficient))] if is_free(coefficient) else []
        ordered = sorted(factors, key=lambda factor: (factor[2] < 0, factor[0] != "x"))
        parts = [(factor[2] < 0, _factor_text(factor, inputs, name)) for factor in ordered]
        above += [part for divides, part in parts if not divides]
        below = [part for divides, part in parts if divides]
        product = "*".join(above) or "1"
        if below:
            product += f"/({'*'.join(below)})" if len(below) > 1 else f"/{below[0]}"
        sign = "-" if coefficient < 0 else "+"
        text += f" {sign} {product}" if text else sign.strip("+") + product
    return text


def _factor_text(factor: Factor, inputs: Sequence[str], name: Callable[[float], str]) -> str:
    kind, argument, power = factor
    if kind == "x":
        base = inputs[argument]
    else:
        base = f"{kind.removeprefix('sum')}({to_text(argument, inputs, name)})"
    if is_free(power):
        return f"{base}**{name(abs(power))}"
    whole = math.gcd(int(power), ONE)
    above, below = abs(int(power)) // whole, ONE // whole
    if (above, below) == (1, 2):
        return f"sqrt{base}" if kind == "sum" else f"sqrt({base})"
    return f"{base}**({above}/{below})" if below > 1 else f"{base}**{above}" if above > 1 else base
