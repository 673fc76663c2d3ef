"""Rewrites formulas without changing their values."""

from __future__ import annotations

import math
from collections.abc import Sequence

from symphys.design.formulas.trees import ONE, Factor, Sum, exponent, is_free


def times(factors: tuple[Factor, ...], others: tuple[Factor, ...]) -> tuple[Factor, ...]:
    """Multiply, and gather the powers of one input and the arguments of exponentials."""
    result = list(factors)
    for kind, argument, power in others:
        for place, (known, same, before) in enumerate(result):
            if kind == known == "x" and same == argument:
                free = is_free(before) or is_free(power)
                total = exponent(before) + exponent(power) if free else before + power
                result[place : place + 1] = [(kind, argument, total)] if total else []
                break
            if kind == known == "exp" and power == before == ONE:
                result[place] = (kind, same + argument, power)
                break
        else:
            result.append((kind, argument, power))
    return tuple(result)


def inverse(factors: tuple[Factor, ...]) -> tuple[Factor, ...]:
    return tuple((kind, argument, -power) for kind, argument, power in factors)


def rescaled(terms: Sum, units: Sequence[float]) -> Sum:
    """Return a formula of ``x / units`` as one of ``x``."""
    result = []
    for coefficient, factors in terms:
        gain, changed = 1.0, []
        for kind, argument, power in factors:
            if kind == "x":
                gain *= math.pow(units[argument], -exponent(power))
            else:
                before, argument = argument, rescaled(argument, units)
                pivot = next((k for k, term in enumerate(before) if not is_free(term[0])), None)
                if kind == "sum" and pivot is not None and is_free(argument[pivot][0]):
                    size = abs(argument[pivot][0])
                    argument = tuple(
                        (before[k][0] if k == pivot else value / size, rest)
                        for k, (value, rest) in enumerate(argument)
                    )
                    gain *= math.pow(size, exponent(power))
                if kind == "sum" and not is_free(power) and max(c for c, _ in argument) < 0:
                    argument = tuple((-value, rest) for value, rest in argument)
                    coefficient *= -1 if power // ONE % 2 else 1
            changed.append((kind, argument, power))
        result.append((coefficient if gain == 1 else coefficient * gain, tuple(changed)))
    return tuple(result)


def cleared(formula: Sum) -> Sum:
    """Return a formula with no fraction in a denominator, so that it has a value at zero."""
    result = []
    for coefficient, factors in formula:
        changed: tuple[Factor, ...] = ()
        for kind, inner, power in factors:
            if kind == "sum" and not is_free(power) and power < 0 and not power % ONE:
                for factor in sorted(
                    (own for _, rest in inner for own in rest), key=lambda f: f[2]
                ):
                    left = any(factor in rest for _, rest in inner)
                    if left and factor[0] == "x" and not is_free(factor[2]) and factor[2] < 0:
                        inner = tuple((c, times(rest, inverse((factor,)))) for c, rest in inner)
                        changed = times(changed, (("x", factor[1], factor[2] * power // ONE),))
            changed = times(changed, ((kind, inner, power),))
        result.append((coefficient, changed))
    return tuple(result)
