"""The parts with which a formula can grow."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations, product

import numpy as np

from symphys.design.formulas.algebra import inverse, times
from symphys.design.formulas.trees import ONE, Factor, Term
from symphys.symbolic.atoms import Array


class Monomials:
    """The products of inputs from which new parts are made, and their sizes at the points."""

    def __init__(self, points: Array) -> None:
        inputs = range(len(points))
        found: list[tuple[Factor, ...]] = [
            (("x", j, power),) for j in inputs for power in (12, -12, 24, 6)
        ]
        for size in (2, 3) if len(points) <= 4 else (2,):
            for chosen in combinations(inputs, size):
                found += [
                    tuple(("x", j, power) for j, power in zip(chosen, powers, strict=True))
                    for powers in product((12, -12), repeat=size)
                ]
        values = np.array([np.prod([points[j] ** (p / ONE) for _, j, p in m], 0) for m in found])
        signed = (points.min(axis=1) <= 0) & (points.max(axis=1) >= 0)
        usable = np.isfinite(values).all(axis=1) & (np.ptp(values, axis=1) > 0)
        usable &= [not any(p < 0 and signed[j] for _, j, p in m) for m in found]
        self.factors = [factors for factors, kept in zip(found, usable, strict=True) if kept]
        self.values = values[usable]
        sizes = np.abs(self.values)
        self.least, self.most = self.values.min(axis=1).tolist(), sizes.max(axis=1).tolist()
        middle = np.median(sizes, axis=1)
        self.middle = np.where(middle > 0, middle, self.most).tolist()
        self.unsigned = (points.min(axis=1) >= 0).tolist()
        # A new part may act in proportion to its monomial, or level off.
        self.shapes = np.stack([self.values, self.values / (sizes + np.c_[self.middle])])

    def freed(self, number: int) -> tuple[Factor, ...]:
        """Return a monomial whose powers are to be fitted."""
        return tuple((k, j, p / ONE if self.unsigned[j] else p) for k, j, p in self.factors[number])

    def multipliers(self, number: int, rich: bool) -> Iterator[tuple[Factor, ...]]:
        """Yield factors made of one monomial. Those that are not ``rich`` do not nest deeply."""
        own, freed = self.factors[number], self.freed(number)
        least, middle, most = self.least[number], self.middle[number], self.most[number]

        def bracket(coefficient: float, factors: tuple[Factor, ...], power: float) -> Factor:
            return "sum", ((1, ()), (coefficient, factors)), power

        def function(kind: str, coefficient: float, *more: Term) -> Factor:
            return kind, ((coefficient, own), *more), ONE

        yield from (own, inverse(own), (function("exp", -0.3 / most),))
        gentle = 1 / middle if least >= 0 else 0.5 / most
        yield from ((bracket(gentle, own, power),) for power in (-ONE, ONE))
        if not rich:
            return
        yield from ((bracket(gentle, own, power),) for power in (-2 * ONE, -0.5))
        yield from ((bracket(-0.7 / most, own, power),) for power in (-ONE, 1.0))
        yield (*own, bracket(gentle, own, -ONE))
        yield (function("tanh", 1 / middle),)
        yield (("sum", ((1, ()), (-1, (function("exp", -1 / middle),))), ONE),)
        yield (bracket(1.0, (function("exp", -1 / middle),), -ONE),)
        if least >= 0:
            yield (bracket(gentle, freed, -ONE),)
            yield (bracket(gentle, freed, ONE),)
            yield (function("log", gentle, (1, ())),)
        if least == 0:
            yield (("sum", ((1, ()), (-1, (bracket(gentle, freed, -ONE),))), ONE),)
        if least > 0:
            yield (function("log", 3 / least),)
            yield (("sum", ((-1, ()), (2 / least, own)), -ONE),)
            yield (
                (
                    "sum",
                    (
                        (
                            -1,
                            (),
                        ),
                        (1, (function("exp", 1 / middle),)),
                    ),
                    -ONE,
                ),
            )
        if len(own) == 1 and own[0][2] == ONE:
            yield (("exp", ((-1 / most**2, times(own, own)), (0.1 / most, own)), ONE),)
            yield (("exp", ((-1.0, (function("exp", -1 / middle),)),), ONE),)
            yield (("exp", ((-1.0, (bracket(0.5 * gentle, own, -ONE),)),), ONE),)
            yield from ((function(kind, 2 / most),) for kind in ("sinh", "cosh"))
            yield from (
                (function(kind, turn / most),) for kind in ("sin", "cos") for turn in (2, 6)
            )
