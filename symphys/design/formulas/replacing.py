"""The public `to_formula`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from itertools import compress
from typing import Any, cast

import numpy as np

from symphys.design.formulas.choosing import Chooser, Refit, with_formula
from symphys.design.formulas.linearising import Learned
from symphys.design.formulas.result import Alternative, FormulaFit
from symphys.design.formulas.search import MOST_CONSTANTS
from symphys.design.formulas.selection import allowing_for_search
from symphys.errors import DataError, LimitError, ModelError, RequirementError
from symphys.kernels.threads import one_blas_thread
from symphys.model.dynamics.simulation import Simulator
from symphys.model.model import Model
from symphys.model.net import Net
from symphys.model.rules import Rule
from symphys.model.values import Box, as_count, one_of
from symphys.proof.clocks import as_timeout
from symphys.proof.ranges import guaranteed_range
from symphys.symbolic.atoms import Array
from symphys.symbolic.parser import rename
from symphys.symbolic.printing import quote
from symphys.training.recipes.choice import solve
from symphys.training.recipes.solved import Options
from symphys.training.result import Fit
from symphys.training.rows.observations import Observations
from symphys.training.rules.constrained import fit_under_rules, probes_for, with_alarms
from symphys.training.rules.probes import Probes
from symphys.training.summary import summarise

MAX_INPUTS, MAX_CONSTANTS = 8, 12
_WORTH_A_PROOF = 10.0
"""A formula that obeys the rules as it is goes before one whose score is better by this much."""
_AS_GOOD = 1.2
_GAP_TOLERANCE = 0.1


def to_formula(
    fit: Fit, name: str | None = None, *, constants: int = MOST_CONSTANTS, timeout: float = 60
) -> FormulaFit:
    """Replace a network by a short equation, refit the model, and prove its rules again.

    Formulas are judged by how well the whole model then fits the data, and by their length.

    Parameters
    ----------
    fit
        The result of `fit`, for a model with a network.
    name
        The quantity that the network gives. It may be left out if there is only one.
    constants
        The most fitted constants that the formula may have.
    timeout
        Roughly the seconds to spend on proofs, after the search.

    Examples
    --------
    >>> import symphys
    >>> s = np.linspace(0, 5, 40)
    >>> rate = 2*s/(1 + 3*s) + 0.002*np.random.default_rng(0).normal(size=40)
    >>> learned = symphys.fit(Model({"rate": Net(["s"], hidden=4)}), {"s": s, "rate": rate})
    >>> to_formula(learned, "rate").equation
    'c1*s/(1 + c2*s)'
    """
    learned, net = _learned(fit, name)
    rows, seconds = fit.observations, as_timeout(timeout)
    if as_count(constants, "constants") > MAX_CONSTANTS:
        raise LimitError(f"{constants} constants are past the limit of {MAX_CONSTANTS}.")
    physical = sum(len(p.values) or 1 for p in fit.model.params.values() if not p.fixed)
    if (most := min(constants, (rows.count - physical) // 2)) < 1:
        raise DataError(f"{rows.count} rows are too few to choose a formula. Add data.")
    options = Options(starts=1, loss=fit.loss)
    with one_blas_thread(), np.errstate(all="ignore"):
        chooser = Chooser(learned, rows, options, most)
        refits, rows = chooser.choose(), chooser.weighted_rows
        probes = _probes(fit, learned, net, refits[0].solved.model, seconds)
        chosen, result = _settled(refits, learned, rows, options, probes, seconds / 2)
    result = allowing_for_search(result, chosen.candidate.price)
    network, box, count = learned.alone(), chooser.map.box, chosen.candidate.constants
    fitted = learned._replace(model=result.model)
    own = Alternative(count, _written(fitted), result.rmse, result.model)
    common = {field.name: getattr(result, field.name) for field in fields(Fit)}
    common["notes"] += tuple(_notes(chooser, chosen))
    whole = FormulaFit(
        **common,
        name=learned.name,
        formula=own.formula,
        network=network,
        gap=_gap(fitted.alone(), network, box, seconds / 6),
        gap_domain=box,
        network_rmse=Fit(fit.model, rows).rmse,
        as_good=_is_as_good(fit, result, count, chooser.weights(chooser.growth)),
        alternatives=_front(own, refits, learned),
    )
    return cast(FormulaFit, with_alarms(whole))


def _learned(fit: Any, name: Any) -> tuple[Learned, Net]:
    if not isinstance(fit, Fit):
        raise ModelError(
            f"to_formula needs the data, so takes the result of fit, not {type(fit).__name__}."
        )
    nets = {k: n for key, n in fit.model.nodes.items() if isinstance(n, Net) for k in key}
    if not nets:
        raise ModelError("The model has no network to replace: it is a formula already.")
    if name is None and len(nets) > 1:
        raise ModelError(f"Name the quantity to replace: one of {', '.join(nets)}.")
    name = one_of(next(iter(nets)) if name is None else name, list(nets), "given by a network")
    if len(inputs := tuple(nets[name].inputs)) > MAX_INPUTS:
        raise LimitError(
            f"The {len(inputs)} inputs of {name} are past the limit of {MAX_INPUTS} for a formula. "
            "Combine some of them, as in a ratio."
        )
    return Learned(fit.model, name, inputs), nets[name]


def _probes(fit: Fit, learned: Learned, net: Net, best: Model, seconds: float) -> Probes | None:
    """Return the fit's rules. If it has none, what the network kept by construction is proved."""
    if len(fit.audit):
        return Probes.of(fit.audit)
    name, (low, high) = quote(learned.name), net.bounds or (-math.inf, math.inf)
    marks = {1: ">=", -1: "<="}
    texts = [f"d({name}, {quote(k)}) {marks[sign]} 0" for k, sign in net.monotone.items()]
    texts += [f"d({name}, {quote(k)}, {quote(k)}) {marks[s]} 0" for k, s in net.curvature.items()]
    texts += [
        f"{name} {marks[s]} {end!r}" for s, end in ((1, low), (-1, high)) if math.isfinite(end)
    ]
    if not texts:
        return None
    # A network may take a state where no law would, as an amount a little below zero.
    reached = Simulator(best).ranges(fit.observations.table()) if best.states else {}
    states = {state: reached[state] for state in best.states if state in fit.model.rates().inputs}
    return probes_for(fit.model, fit.observations, tuple(map(Rule, texts)), states, (), seconds)


def _settled(
    refits: Sequence[Refit],
    learned: Learned,
    rows: Observations,
    options: Options,
    probes: Probes | None,
    seconds: float,
) -> tuple[Refit, Fit]:
    """Return the best formula that obeys the rules, or else the best one fitted under them."""
    original, name = learned.model, learned.name
    near = [own for own in refits if own.score < refits[0].score + _WORTH_A_PROOF]
    trials = (_posed(own.solved.model, name, original, probes) for own in near)
    obeys = (not own or bool(own.audit(model, effort=seconds / 20)) for model, own in trials)
    chosen = next(compress(near, obeys), refits[0])
    model, probes = _posed(chosen.solved.model, name, original, probes)
    rows = replace(rows, inputs=model.inputs)
    thawed = {k: replace(n, frozen=original.nets.get(k, n).frozen) for k, n in model.nets.items()}
    model = model.updated(nets=thawed, seen=original.domain)

    def fitted(model: Model) -> Fit:
        if probes:
            return fit_under_rules(model, rows, options, probes, "auto", seconds)
        return summarise(solve(model, rows, options))

    result = fitted(model)
    # A constant that only repeats a parameter of the physics, as a second scale does, is held.
    new = [
        [name for name in tangle if name not in original.params and name in model.params]
        for tangle in result.tangles
    ]
    if spare := {names[0]: replace(model.params[names[0]], fixed=True) for names in new if names}:
        result = fitted(model.updated(spare))
    return chosen, result if probes else replace(
        result, model=result.model.updated(seen=original.domain)
    )


def _posed(
    model: Model, name: str, original: Model, probes: Probes | None
) -> tuple[Model, Probes | None]:
    """Let go of the inputs that a formula does without, but for those that the rules name."""
    if not probes:
        return model, None
    scope, dropped = probes.scope, set(original.inputs) - set(model.inputs)
    if named := dropped & {own for rule in (*probes.rules, *scope.where) for own in rule.names}:
        idle = "".join(f" + 0*{quote(own)}" for own in sorted(named))
        model = model.replaced({name: f"{model.nodes[name,]}{idle}"})
    box = {own: ends for own, ends in scope.box.items() if own not in dropped - named}
    return model, replace(probes, scope=replace(scope, box=box))


def _written(learned: Learned) -> str:
    """Return a formula with its numbers in place."""
    alone = learned.alone()
    text = rename(str(alone.nodes[learned.name,]), {name: f"{{{name}}}" for name in alone.params})
    for name, param in alone.params.items():
        text = text.replace(f"`{{{name}}}`", f"{param.value:.5g}")
    return text


def _gap(formula: Model, network: Model, box: Box, seconds: float) -> float:
    """Return a proved bound on the distance between two models, rounded up to three digits."""
    first, second = f"{formula.output} formula", f"{formula.output} network"
    both = Model({first: formula, second: network})
    difference = f"{quote(first)} - {quote(second)}"
    try:
        low, high = guaranteed_range(both, difference, box, timeout=seconds, tol=_GAP_TOLERANCE)
    except RequirementError:
        return math.inf
    return float(f"{1.01 * max(-low, high):.3g}")


def _is_as_good(before: Fit, after: Fit, constants: int, weights: Array) -> bool:
    """Compare the errors to be expected on new rows, as each has gained by fitting the noise."""
    rows, count = before.observations, before.observations.count

    def error(model: Model) -> float:
        predicted = [model.evaluate(own.expression, rows.table()) for own in rows.targets]
        return float(np.linalg.norm(weights * np.nan_to_num(rows.measured - predicted).ravel()))

    stacks = [net.stacks[0] for net in before.model.nets.values() if not net.frozen]
    spent = min(sum(layer.weights.size for stack in stacks for layer in stack), count / 2)
    optimism = max((before.held_out_rmse or 0) / (before.rmse or 1), (1 - spent / count) ** -0.5)
    rounding = 1e-9 * float(np.linalg.norm(weights * np.nan_to_num(rows.measured).ravel()))
    expected = error(after.model) / math.sqrt(1 - constants / count)
    return expected <= _AS_GOOD * optimism * error(before.model) + rounding


def _front(
    chosen: Alternative, refits: Sequence[Refit], learned: Learned
) -> tuple[Alternative, ...]:
    """Return the best formula of each length, if it fits better than every shorter one."""
    best = {own.candidate.constants: own.solved for own in reversed(refits)}
    front: list[Alternative] = []
    for count, solved in sorted(best.items()):
        if count == chosen.constants:
            front.append(chosen)
        elif not front or solved.rmse() < front[-1].rmse:
            text = _written(learned._replace(model=solved.model))
            front.append(Alternative(count, text, solved.rmse(), solved.model))
    return tuple(front)


def _notes(chooser: Chooser, chosen: Refit) -> Iterator[str]:
    if (lost := chooser.lost) and lost.key != chosen.candidate.key:
        text = _written(chooser.learned._replace(model=with_formula(chooser.learned, lost)))
        yield (
            f"{text} promised more, but left the model with no value at some row. If it is inside "
            "a Root, narrow the bracket to where that formula has a value."
        )
    if chooser.growth:
        size = "the size" if chooser.growth == 1 else "the square root of the size"
        yield (
            f"The errors grow with {size} of {chooser.rows.target.text}, so the rows are weighted "
            "to match, in the fit and in each RMSE."
        )
    if not chooser.map.sees_level:
        yield (
            f"The data see only how {chooser.learned.name} changes, so its level is arbitrary. "
            "The gap includes the difference in level."
        )
