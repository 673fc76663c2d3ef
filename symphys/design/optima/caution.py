"""Conditions that must hold wherever, within its interval, each uncertain quantity may lie.

The search for a point, and its check, use the fit's intervals as they are. The proof of the bound
uses `inner_ends`, which never reach beyond them, so it covers every point that could pass.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import sympy

from symphys.data.columns import Label
from symphys.design.optima.floors import inner_ends, interval_of
from symphys.design.optima.landscape import Landscape, smooth
from symphys.errors import LimitError, ModelError
from symphys.model.model import Model
from symphys.model.rule_parts import Either, Equality, Part
from symphys.model.rules import Rule
from symphys.proof.claims.scope import Scope
from symphys.proof.findings import Audit
from symphys.symbolic.atoms import Array, At, Slope, symbol
from symphys.symbolic.printing import quote, source_text

MAX_UNCERTAIN = 8
_CHECK_SECONDS = 5.0


def _terms(expression: sympy.Expr) -> list[sympy.Expr]:
    """Return the names, derivatives and re-evaluations that an expression is made of."""
    if expression.is_Symbol or isinstance(expression, At | Slope):
        return [expression]
    return list(dict.fromkeys(term for part in expression.args for term in _terms(part)))


def _is_fitted(model: Model, term: sympy.Expr) -> bool:
    program = model.draft(term)
    read = {*program.outputs, *(name for step in program.steps for name in step.inputs)}
    free = any(name in read and not param.fixed for name, param in model.params.items())
    return free or bool(program.dense_steps)


def _rule(margin: sympy.Expr, part: Part) -> Rule:
    return Rule(f"{source_text(margin)} {'>' if part.strict else '>='} 0")


class Caution:
    """A user's conditions, and the terms in them that a fit leaves ``uncertain``."""

    def __init__(self, fit: Any, scope: Scope, level: float) -> None:
        self.fit, self.scope, self.level = fit, scope, level
        parts = [part for rule in scope.where for part in rule.parts]
        self.margins = [(part, scope.model.expression(part.margin)) for part in parts]
        self.terms = _terms(sympy.Tuple(*(margin for _, margin in self.margins)))
        self.uncertain = [term for term in self.terms if _is_fitted(scope.model, term)]
        self.names = {term: symbol(f"term {k}") for k, term in enumerate(self.terms)}
        if not self.uncertain:
            raise ModelError(
                "level asks that the conditions in where hold across the fit's interval, and none "
                "speaks of anything fitted. Add such a condition, or leave out level."
            )
        if (count := len(self.uncertain)) > MAX_UNCERTAIN:
            raise LimitError(f"{count} uncertain terms are past the limit of {MAX_UNCERTAIN}.")
        singles = (p.alternatives if isinstance(p, Either) else (p,) for p in parts)
        self.singles = [own for alternatives in singles for own in alternatives]
        for own in self.singles:
            if isinstance(own, Equality) and scope.model.expression(own.margin).has(
                *self.uncertain
            ):
                raise ModelError(
                    f"{source_text(own.left)} cannot equal one value across an interval. "
                    "With level, give it a range, as in '4.5 <= y <= 5.5'."
                )
        self.model = Model({"all": " + ".join(quote(own.name) for own in self.names.values())})

    def tightened(self) -> Scope:
        """Return the scope with further conditions, which every point that passes meets."""
        model, ends = inner_ends(self.fit, self.uncertain, self.level)
        rules = []
        for part, margin in self.margins:
            known = [term for term in _terms(margin) if term in ends]
            for corner in product(*(ends[term] for term in known)) if known else ():
                rules.append(_rule(margin.xreplace(dict(zip(known, corner, strict=True))), part))
        return replace(self.scope, model=model, where=(*self.scope.where, *rules))


class Cautious(Landscape):
    """A landscape in one group, where each condition has its worst value over the intervals."""

    def __init__(
        self, caution: Caution, scope: Scope, objective: str, labels: Mapping[str, Label]
    ) -> None:
        super().__init__(scope, objective)
        self._caution, self._labels = caution, labels
        self._centres = scope.model.program(*caution.terms)
        written = (scope.model.expression(smooth(part)) for part in caution.singles)
        self._conditions = caution.model.program(*(own.xreplace(caution.names) for own in written))

    def _intervals(self, points: Array) -> dict[str, tuple[Array, ...]]:
        caution, count = self._caution, points.shape[1]
        columns = {k: np.resize(v, count) for k, v in self.scope.columns(points).items()}
        table = {k: np.full(count, label, object) for k, label in self._labels.items()} | columns
        centres = self._centres.evaluate(columns)
        return {
            caution.names[term].name: interval_of(caution.fit, term, table, caution.level)
            if term in caution.uncertain
            else (np.resize(centre, count),)
            for term, centre in zip(caution.terms, centres, strict=True)
        }

    def __call__(self, points: Array) -> Array:
        values, stated = super().__call__(points), 1 + len(self._caution.singles)
        # The conditions after the user's are the model's own, without which it has no interval.
        valid = self.meets(values, stated) & np.isfinite(values).all(axis=0)
        if valid.any():
            ends, worst = self._intervals(points[:, valid]), values[1:stated, valid]
            for corner in product(*ends.values()):
                found = self._conditions.evaluate(dict(zip(ends, corner, strict=True)))
                worst = np.minimum(worst, [np.resize(own, valid.sum()) for own in found])
            values[1:stated, valid] = worst
        return values

    def allows(self, point: Array) -> bool:
        """Show by enclosure that the conditions hold for all values within the intervals."""
        caution, ends = self._caution, self._intervals(point[:, None])
        box = {name: (float(own[0][0]), float(own[-1][0])) for name, own in ends.items()}
        rules = [
            _rule(margin.xreplace(caution.names), part)
            for part, margin in caution.margins
            if margin.has(*caution.uncertain)
        ]
        known = bool(np.isfinite(list(box.values())).all())
        return known and bool(Audit.of(Scope(caution.model, box), rules, _CHECK_SECONDS, 1))
