"""Draws parameter values at which each part of a law matters somewhere in the data.

A wish is handed down the tree: the output should be as large as the data, the argument of a
function should change by about one across the rows, and two terms should cancel or balance at
some row. The parameter at which a wish arrives grants it. So a centre falls among the inputs, and a
width, a rate or a frequency takes its scale from them, however the law is spelled.

Arrays have a row for each draw and a column for each row of data, or broadcast to that.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import sympy

from symphys.model.param import Param
from symphys.symbolic.atoms import Array, Literal
from symphys.training.recipes.laws.anatomy import WAVES, Anatomy, function_of
from symphys.training.recipes.laws.frequencies import Signals, cycles

_ARGUMENTS = {
    **dict.fromkeys(("log", "log10", "gamma", "lgamma"), (0.1, 10.0)),
    **dict.fromkeys(("log1p", "lambertw", "acosh"), (0.1, 1e3)),
    **dict.fromkeys(("asin", "acos", "atanh"), (0.1, 1.0)),
}
"""Usual arguments of the functions that have no value on part of the line."""


class Wish(NamedTuple):
    """A value that an expression should take at some row.

    Attributes
    ----------
    exact
        Whether the sign and the digits matter, or only the size.
    kind
        "value"; or "change" or "wave" for an argument, whose change across the rows is meant.
    level
        The value about which an argument should change.
    """

    size: Any
    exact: Any = False
    kind: str = "value"
    level: Any = 0.0


class Draws:
    """``kept`` has each parameter's value in each draw, or NaN where it is to be drawn.

    ``signals`` are the data and what is unexplained of them so far. Where they are large, rows are
    picked more often, and their periodograms suggest frequencies.
    """

    def __init__(
        self,
        law: Anatomy,
        params: Mapping[str, Param],
        columns: Mapping[str, Any],
        signals: Signals,
        kept: Array,
        random: np.random.Generator,
    ) -> None:
        self.law, self.params, self.columns, self.random = law, params, columns, random
        self.signals, self.shape = signals, (len(kept), signals.values.shape[1])
        self.kept = dict(zip(params, kept.T[:, :, None], strict=True))
        self.drawn = {name: v for name, v in self.kept.items() if not np.isnan(v).any()}
        self._values: dict[sympy.Expr, Any] = {}
        squares = (signals.values - np.median(signals.values, axis=1, keepdims=True)) ** 2
        odds = np.nan_to_num(squares / squares.mean(axis=1, keepdims=True)).mean(axis=0) + 1
        self._odds = np.cumsum(odds / odds.sum())[:-1]

    def granting(self, outputs: Mapping[str, Array]) -> Array:
        """Return the draws, for outputs that should be near these values."""
        for inner in dict.fromkeys(e for own in self.law.hidden.values() for e in own):
            self.fill(inner, None, pole=True)
        for name, values in outputs.items():
            self.fill(self.law.definitions.get(name, sympy.S.One), Wish(values))
        for name in self.params:
            if name not in self.drawn:
                self._grant(name, None)
        return np.hstack([self.drawn[name] for name in self.params])

    def fill(self, node: sympy.Expr, wish: Wish | None, pole: bool = False) -> None:
        """Draw the parameters in an expression. With ``pole`` it had better not cross zero."""
        if not self._is_open(node := self.law.resolved(node)):
            return
        if node.is_Symbol:
            self._grant(node.name, wish)
        elif node.is_Add:
            self._sum(node.args, wish, pole)
        elif node.is_Mul:
            self._product(node.args, wish, pole)
        elif node.is_Pow:
            self._power(node.base, node.exp, wish)
        elif (name := function_of(node)) == "exp":
            self._exponent(node.args[0], wish, 1.0)
        elif name in _ARGUMENTS:
            self.fill(node.args[0], Wish(self._between(*_ARGUMENTS[name])), pole=True)
        elif node.operator.kink or len(node.args) > 1:
            first, *others = sorted(node.args, key=self._is_open)
            self.fill(first, wish)
            for other in others:
                self.fill(other, Wish(self.value(first), True))
        else:
            self.fill(node.args[0], self._argument("wave" if name in WAVES else "change"))

    def value(self, node: sympy.Expr) -> Any:
        """Evaluate an expression whose parameters have been drawn."""
        if node not in self._values:
            self._values[node] = self._evaluate(self.law.resolved(node))
        return self._values[node]

    def _evaluate(self, node: sympy.Expr) -> Any:
        if node.is_Symbol:
            if (found := self.drawn.get(node.name, self.columns.get(node.name))) is not None:
                return found
            ends = [e for e in self.law.brackets.get(node.name, ()) if not self._is_open(e)]
            return sum(map(self.value, ends), 0.0) * self._between(1e-3, 1) + (len(ends) < 2)
        if not node.args:
            return np.float64(node.value if isinstance(node, Literal) else node)
        parts = list(map(self.value, node.args))
        if node.is_Add or node.is_Mul:
            return reduce(np.add if node.is_Add else np.multiply, parts)
        return np.power(*parts) if node.is_Pow else node.operator.evaluate(*parts)

    def _is_open(self, node: sympy.Expr) -> bool:
        return not self.law.params(node) <= self.drawn.keys()

    def _scales(self, node: sympy.Expr) -> bool:
        """Whether a parameter that is still to be drawn can give an expression any size."""
        if not self._is_open(node := self.law.resolved(node)):
            return False
        if node.is_Add or node.is_Mul:
            return (all if node.is_Add else any)(map(self._scales, node.args))
        if node.is_Pow and self._scales(node.base):
            return True
        if node.is_Pow or function_of(node) == "exp":
            terms = sympy.Add.make_args(self.law.resolved(node.args[-1]))
            free = any(self._is_open(term) and not self.law.varies(term) for term in terms)
            return free and not (node.is_Pow and self.law.varies(node.base))
        return node.is_Symbol

    def _sum(self, terms: tuple[sympy.Expr, ...], wish: Wish | None, pole: bool) -> None:
        total: Any = None
        for term in sorted(
            (terms[place] for place in self.random.permutation(len(terms))),
            key=lambda t: (self._is_open(t), self._scales(t), not self.law.varies(t)),
        ):
            if self._is_open(term):
                self.fill(term, self._share(term, total, wish, pole))
            total = self.value(term) if total is None else total + self.value(term)

    def _share(self, term: sympy.Expr, total: Any, wish: Wish | None, pole: bool) -> Wish | None:
        """Return the wish for one more term of a sum."""
        varies = self.law.varies(term)
        if total is None or (wish and wish.kind == "wave" and varies):
            return wish
        if wish and wish.kind == "wave":
            return Wish(self.random.uniform(-math.pi, math.pi, (self.shape[0], 1)), True)
        if wish and wish.kind == "change":
            if not varies:
                return Wish(wish.level - total, True)
            if self.random.random() < 0.6:
                return wish
        total = np.broadcast_to(total, self.shape)
        low, high = total.min(axis=1, keepdims=True), total.max(axis=1, keepdims=True)
        gap = (high - low) * self._between(0.01, 10)
        outside = np.where(self._chance(0.5), gap - low, -gap - high)
        cancels = self._chance(0.1 if pole or varies else 0.8)
        edges = self._chance(0.4) & (high > low) & (not varies)
        size = np.where(cancels, -total, np.where(edges, outside, total * self._between(0.03, 30)))
        if wish and wish.kind == "value":
            rest = self._chance(0.5)
            return Wish(np.where(rest, wish.size - total, size), rest | cancels | edges)
        return Wish(size, cancels | edges)

    def _product(self, factors: tuple[sympy.Expr, ...], wish: Wish | None, pole: bool) -> None:
        *others, last = sorted(
            (factors[place] for place in self.random.permutation(len(factors))),
            key=lambda f: (self._is_open(f), self._scales(f), not self.law.varies(f)),
        )
        shared = any(self.law.params(last) & self.law.params(other) for other in others)
        if wish and shared and self.random.random() < 0.5:
            # As R in R/(1 + w*R*C), which the data size better than the denominator does.
            known = [self.value(other) for other in others if not self._is_open(other)]
            self.fill(last, Wish(wish.size / reduce(np.multiply, known, 1.0)))
        for other in others:
            self.fill(other, None, pole)
        rest = reduce(np.multiply, map(self.value, others))
        if wish is None or wish.kind == "value" or self.law.varies(last):
            wish = wish and wish._replace(size=wish.size / rest, level=wish.level / rest)
        elif wish.kind == "wave":
            rest = np.broadcast_to(rest, self.shape)
            turns = cycles(rest[0], self.signals, self.shape[0], self.random)[:, None]
            wish = Wish(math.tau * turns * self._signs() / np.ptp(rest, axis=1, keepdims=True))
        else:
            # Far from zero, as a calendar is, only differences give the scale.
            wish = Wish(wish.size / (rest - self._chance(0.6) * self._at_a_row(rest)))
        self.fill(last, wish, pole)

    def _power(self, base: sympy.Expr, exponent: sympy.Expr, wish: Wish | None) -> None:
        if not self.law.varies(base) and not self._is_open(base):
            return self._exponent(exponent, wish, np.log(np.abs(self.value(base))))
        self.fill(exponent, Wish(self._between(0.2, 6) * self._signs()))
        power = self.value(exponent)
        if self.law.varies(exponent) and not self.law.varies(base):
            change = self._argument("change").size / (power - self._at_a_row(power))
            wish = Wish(np.exp(change), True)
        elif wish:
            size = np.copysign(np.abs(wish.size) ** (1 / power), wish.size)
            wish = Wish(size, wish.exact & (exponent == -1))
        return self.fill(base, wish, pole=not (exponent.is_Integer and exponent > 0))

    def _exponent(self, exponent: sympy.Expr, wish: Wish | None, rate: Any) -> None:
        level = np.log(np.abs(wish.size)) / rate if wish else 0.0
        if self.law.varies(exponent):
            self.fill(exponent, self._argument("change")._replace(level=level))
        else:
            self.fill(exponent, wish and Wish(level, True))

    def _argument(self, kind: str) -> Wish:
        return Wish(self._between(0.2, 30) * self._signs(), kind=kind)

    def _grant(self, name: str, wish: Wish | None) -> None:
        param, count = self.params[name], (self.shape[0], 1)
        low, high = param.bounds or (-math.inf, math.inf)
        low = max(low, 0.0) if param.log else low
        decades = self.random.choice([0.3, 1.0, 3.0], count) * self.random.standard_normal(count)
        value = (param.start or self._signs()) * 10**decades
        if math.isfinite(high - low):
            inside = (value > low) & (value < high) & self._chance(0.5)
            value = np.where(inside, value, self.random.uniform(low, high, count))
        value = np.where((value > low) & (value < high), value, param.start)
        if wish:
            sizes = np.broadcast_to(wish.size, self.shape)
            # The least size keeps a term from swamping the others at any row.
            least = np.abs(np.where(np.isfinite(sizes) & (sizes != 0), sizes, np.inf)).argmin(1)
            smallest = np.take_along_axis(sizes, least[:, None], 1)
            wished = np.where(self._chance(0.2), smallest, self._at_a_row(sizes))
            usual = self._chance(0.6) & ~np.asarray(wish.exact) & (param.start != 0)
            wished = np.where(usual, np.copysign(wished, param.start), wished)
            wished = np.where((wished < low) | (wished > high), -wished, wished)
            value = np.where((wished > low) & (wished < high) & self._chance(0.95), wished, value)
        if param.prior:
            believed = np.clip(self.random.normal(*param.prior, count), low, high)
            value = np.where(self._chance(0.4) & (believed > low), believed, value)
        self.drawn[name] = np.where(np.isnan(self.kept[name]), value, self.kept[name])

    def _at_a_row(self, values: Any) -> Array:
        values, draws = np.broadcast_to(values, self.shape), np.arange(self.shape[0])
        rows = np.searchsorted(self._odds, self.random.random((3, len(draws))))
        picked = values[draws, rows]
        return picked[(np.isfinite(picked) & (picked != 0)).argmax(axis=0), draws][:, None]

    def _chance(self, share: float) -> np.ndarray:
        return self.random.random((self.shape[0], 1)) < share

    def _signs(self) -> Array:
        return np.where(self._chance(0.5), 1.0, -1.0)

    def _between(self, low: float, high: float) -> Array:
        return low * (high / low) ** self.random.random((self.shape[0], 1))
