"""The public `optimize`."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from symphys.design.optima.bounding import Contender, allowed_gap, close_in
from symphys.design.optima.caution import Caution, Cautious
from symphys.design.optima.landscape import EQUAL_WITHIN, Landscape
from symphys.design.optima.result import Optimum, question_of
from symphys.design.settings import Labels, beyond, groups_of, split_domain
from symphys.errors import ModelError
from symphys.model.model import Model, as_model
from symphys.model.rules import Rules
from symphys.model.values import Domain, as_jobs, as_number
from symphys.proof.claims.scope import Scope
from symphys.proof.clocks import LEAST_SECONDS, as_timeout
from symphys.symbolic.printing import quote, source_text


def optimize(
    model: Any,
    minimize: Any = None,
    maximize: Any = None,
    where: Rules = (),
    domain: Domain | None = None,
    level: float | None = None,
    timeout: float | None = 60,
    *,
    near: float | None = None,
    tol: float = 1e-4,
    n_jobs: int = -1,
) -> Optimum:
    """Find the best inputs under some conditions, and prove how much better any others could be.

    Parameters
    ----------
    model
        A model or a fit. Its ``requires`` are conditions too.
    minimize, maximize
        One of them is the objective: a name, or any expression that a rule could hold.
    where
        The conditions, written as rules.
    domain
        ``{input: (low, high)}``, or one number to fix an input; by default the model's own. For a
        column of groups, the label or labels to choose among; by default all.
    level
        The conditions must hold across the fit's interval at this level, not only at its centre.
    timeout
        Seconds. If they run out the gap is wider, and the bound is still a proof.
    near
        Stay within this share of each input's range from some row of the fit's data.
    tol
        The gap at which to stop, as a share of the best value. Where that value is tiny or vast
        beside how much the objective varies, the variation sets the scale.

    Examples
    --------
    >>> from symphys import Model
    >>> can = Model({"volume": "pi*r**2*h", "area": "2*pi*r*(r + h)"})
    >>> best = optimize(can, "area", where="volume >= 330", domain={"r": (1, 10), "h": (1, 20)})
    >>> best.verdict, round(best.at["h"] / best.at["r"], 3), round(best.value, 2)
    ('optimal', 2.0, 264.36)
    >>> 264.3 < best.bound <= best.value
    True
    """
    start, seconds, jobs = time.monotonic(), as_timeout(timeout), as_jobs(n_jobs)
    if (minimize is None) == (maximize is None):
        raise ModelError("Give one of minimize and maximize, as in minimize='cost'.")
    if not 0 < (tol := as_number(tol, "tol")) < 1:
        raise ModelError(f"tol is a share of the best value, between 0 and 1, so not {tol:g}.")
    scope, allowed = _scope(model, domain, where, level, near)
    text = _objective(scope.model, maximize if minimize is None else minimize)
    question, sign = question_of(scope, allowed, level), 1 if maximize is None else -1
    signed, limit = text if sign > 0 else f"-({text})", start + max(seconds, LEAST_SECONDS)
    with scope.working():
        caution = None if level is None else Caution(model, scope, level)
        proved = caution.tightened() if caution else scope
        contenders = [
            Contender(Landscape(own, signed), labels, limit)
            for labels, own in groups_of(proved, allowed)
        ]
        # With a level, some time is kept for the point that suits it.
        end = max(start + seconds * (0.7 if caution else 1), time.monotonic() + LEAST_SECONDS)
        best = close_in(contenders, end, tol, jobs)
        gap = allowed_gap(best, tol)
        is_closed = all(own.bound >= best.value - gap for own in contenders)
        bound = min(best.value, *(own.bound for own in contenders))
        if caution and bound < math.inf:
            best = _cautious(caution, contenders, allowed, max(limit, time.monotonic() + 1))
    verdict = "infeasible" if bound == math.inf else "undecided"
    at, outside = None, ""
    if best.point is not None:
        verdict = "optimal" if best.value - bound <= gap else "feasible"
        at = _setting(best, text, scope)
        outside = _outside(model, at)
    notes = [*_remarks(model, best, outside)]
    if verdict in ("feasible", "undecided"):
        notes.append("NOT PROVED BEST: " * (at is not None) + _hindrance(contenders, is_closed))
    value = math.nan if at is None else sign * best.value + 0.0
    found = verdict, at, value, sign * min(bound, best.value) + 0.0, bool(outside), tuple(notes)
    return Optimum(text, sign < 0, *found, proved, question)


def _scope(
    model: Any, domain: Domain | None, where: Rules, level: float | None, near: float | None
) -> tuple[Scope, Labels]:
    subject, rows = as_model(model), getattr(model, "observations", None)
    if level is not None and not 0 < as_number(level, "level") < 1:
        raise ModelError(f"level is a probability between 0 and 1, not {level}.")
    for option, given in (("level", level), ("near", near)):
        if given is not None and rows is None:
            raise ModelError(f"{option} needs the result of fit, which has the data, not a model.")
        if given is not None and subject.states:
            raise ModelError(f"{option} speaks of rows, so not of a model's states. Leave it out.")
    ranges, allowed = split_domain(subject, domain)
    data = rows.table() if rows is not None and near is not None else None
    return Scope.of(subject.rates(), ranges, where, data, near), allowed


def _cautious(
    caution: Caution, relaxed: Sequence[Contender], allowed: Labels, deadline: float
) -> Contender:
    """Return the best point that suits the level, from those that are best with less caution."""
    found: list[Contender] = []
    pairs = zip(relaxed, groups_of(caution.scope, allowed), strict=True)
    for hint, (labels, own) in sorted(pairs, key=lambda pair: pair[0].bound):
        if hint.bound < min((rival.value for rival in found), default=math.inf):
            landscape = Cautious(caution, own, hint.landscape.objective, labels)
            found.append(Contender(landscape, labels, deadline, hint.point))
    return min(found, key=lambda own: own.value)


def _objective(model: Model, given: Any) -> str:
    is_name = isinstance(given, str) and given in (*model.inputs, *model.quantities)
    text = quote(given) if is_name else source_text(given)
    model.draft(text)
    return text


def _setting(best: Contender, objective: str, scope: Scope) -> dict[str, Any]:
    """Return the labels, and the inputs that the objective or the user's conditions depend on."""
    assert best.point is not None
    own = best.landscape.scope
    program = Landscape(replace(own, where=scope.where), objective).program
    used = {*program.outputs, *(name for step in program.steps for name in step.inputs)}
    point = own.named(best.point)
    return {k: v for k, v in point.items() if k in used or k in own.fixed} | best.labels


def _outside(fit: Any, at: dict[str, Any]) -> str:
    """Say how a setting lies outside the data of a fit, in its own group."""
    if (rows := getattr(fit, "observations", None)) is None:
        return ""
    for column in rows.groups.keys() & at.keys():
        labels, codes = rows.groups[column]
        if at[column] in labels and (own := codes == labels.index(at[column])).any():
            rows = rows.take(own)
    names = [name for name in fit.model.inputs if name in at and name not in rows.groups]
    return beyond(rows.columns, at, names)


def _remarks(model: Any, best: Contender, outside: str) -> Iterator[str]:
    if outside:
        yield f"OUTSIDE THE DATA: {outside}. Measure this setting before you rely on it."
    if states := as_model(model).states:
        yield (
            f"This is the model at one instant: {', '.join(states)} may be anywhere in the domain, "
            "whether or not a run gets there."
        )
    if best.point is not None and best.landscape.is_equality.any():
        yield f"An equality is met to within {EQUAL_WITHIN:g} of how much its sides vary."


def _hindrance(contenders: Sequence[Contender], is_closed: bool) -> str:
    """Say why a gap is wide."""
    weakest = min(contenders, key=lambda own: own.bound).least
    if is_closed:
        return "The proof can use only a part of the interval, so it covers more points than suit."
    if weakest and (cause := weakest.search.obstacle):
        return f"The proof stopped, as {cause}. Leave that part out of the domain."
    return "The time ran out. Allow more, narrow the domain, or fix some inputs."
