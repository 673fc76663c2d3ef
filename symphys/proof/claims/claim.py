"""A statement about a model, broken into goals that enclosures can settle box by box."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, reduce

import numpy as np
import sympy

from symphys.model.program.program import Program
from symphys.model.program.steps import Assign, Dense, Solve, Step, dense_in, needed, readable
from symphys.model.rules import Rule
from symphys.proof.algebra.curvature import is_convex
from symphys.proof.algebra.restating import restated
from symphys.proof.algebra.signs import Reasoner, signed
from symphys.proof.claims.goals import Goal, every, within
from symphys.proof.claims.scope import Scope
from symphys.proof.claims.statement import Bowl, Statement, formulas_in
from symphys.proof.clocks import REAL_TIME, Clock
from symphys.proof.enclosures import affine
from symphys.proof.enclosures.affine import Enclosure
from symphys.proof.enclosures.expressions import Evaluator, Knowledge, call, constant
from symphys.proof.enclosures.intervals import Interval, applied
from symphys.proof.enclosures.mixing import mixed
from symphys.proof.enclosures.network_sizes import cost
from symphys.proof.enclosures.programs import run
from symphys.symbolic.atoms import Array, symbol
from symphys.symbolic.operators import OPERATORS, apply
from symphys.symbolic.pacing import check_time, excuse
from symphys.symbolic.trees import differentiate, size

_BATCH_VALUES = 2**23
"""A batch of boxes keeps about this many doubles alive: 64 MB."""
_BATCH_WORK = 2**28
_MAX_BATCH = 4096
_COMPILING_SECONDS = 2e-5
"""For each operation of a program, which cannot be stopped while it is compiled."""


class Claim:
    """That some inequalities hold, and the model is valid, throughout a scope.

    Attributes
    ----------
    margins
        The goals that the rules come to.
    conditions
        The ``where`` conditions, outside which nothing is claimed.
    doubts
        The model's requirements and quantities that sign reasoning could not show to be valid.
    """

    def __init__(
        self,
        scope: Scope,
        rules: Sequence[Rule],
        deadline: float,
        clock: Clock = REAL_TIME,
        statement: Statement | None = None,
    ) -> None:
        self.scope, self.rules, self.clock = scope, rules, clock
        self.statement = statement = statement or Statement.of(scope.model, rules, scope.where)
        self.conditions, self.margins = statement.conditions, statement.margins
        self._program = program = statement.program
        self._constants = {**program.constants, **scope.fixed}
        deadline = -math.inf if statement.has_doublets else deadline
        ranges = {name: Interval(*map(np.float64, scope.box[name])) for name in scope.free}
        self.reasoner = Reasoner(ranges, self._constants, statement.facts, deadline, clock)
        self.reasoner.follow(program.steps)
        self.by_composition = [bowl for bowl in statement.bowls if self._is_convex(bowl)]
        for goal in (goal for bowl in self.by_composition for goal in bowl.goals):
            self.reasoner.learn(symbol(goal.name), signed(1, False))
        for goal in within([*self.margins, *statement.validity]):
            if goal.name in statement.identities:
                self.restate(goal)
        self.is_reasoned = clock.now() < deadline
        self.doubts = [g for g in statement.validity if not np.all(g.holds(self.reasoner))]
        self.steps = self._steps_of([*self.margins, *self.doubts])
        self._condition_steps = self._steps_of(self.conditions)

    def _is_convex(self, bowl: Bowl) -> bool:
        steps = needed(self._program.steps, [bowl.subject])
        return is_convex(self.reasoner, steps, bowl.subject, bowl.variables)

    def restate(self, goal: Goal) -> sympy.Expr | None:
        """Reason on a goal's normal form. Return an expression that implies it, if it is open."""
        if goal.members or np.all(goal.holds(self.reasoner)):
            return None
        return restated(self.reasoner, self._program.steps, goal.name, bool(goal.strict))

    def _steps_of(self, goals: Sequence[Goal]) -> tuple[Step, ...]:
        return needed(self._program.steps, [goal.name for goal in within(goals)])

    @property
    def is_evident(self) -> bool:
        """Whether reasoning alone has proved the claim."""
        return not self.doubts and all(np.all(goal.holds(self.reasoner)) for goal in self.margins)

    @cached_property
    def networks(self) -> list[Dense]:
        return dense_in((*self.steps, *self._condition_steps))

    @cached_property
    def _mixed(self) -> tuple[Step, ...]:
        return mixed(self.steps)

    @cached_property
    def _leaning(self) -> Knowledge:
        """What is known, and for each name whether the margins rise or fall with it throughout."""
        signs = {goal.name: {1.0} for goal in within(self.margins)}
        anything = Enclosure(Interval(np.float64(-np.inf), np.float64(np.inf)))
        mixtures = {symbol(name): anything for step in self._mixed for name in step.outputs}
        values = Evaluator(mixtures | self.reasoner.values)
        for step in reversed(self._mixed if self.networks else ()):
            passed = set().union(*(signs.get(name, ()) for name in step.outputs))
            for name in step.inputs if passed else ():
                sign = 0.0
                if isinstance(step, Assign):
                    slope = values(differentiate(step.expression, symbol(name))).range
                    sign = float(np.all(slope.low >= 0)) - float(np.all(slope.high <= 0))
                signs.setdefault(name, set()).update(sign * each for each in passed)
        leans = {name: max(found) for name, found in signs.items() if len(found) == 1}
        return replace(self.reasoner.knowledge, leans=leans)

    @cached_property
    def batch(self) -> int:
        """How many boxes to enclose at once, so that memory and any delay stay small."""
        sides = len(self.scope.free)
        solved = [step for step in self.steps if isinstance(step, Solve)]
        nodes = len(self.reasoner.values) + 20 * sum(len(s.unknowns) ** 6 for s in solved)
        nodes += sum(2 * len(step.inputs) for step in self.networks)
        widest = max((layer.bias.size for s in self.networks for layer in s.layers), default=1)
        work = 1 + self._network_cost
        most = _BATCH_VALUES // ((2 * sides + 8) * nodes + 64 * widest)
        return max(16, min(most, _BATCH_WORK // work, _MAX_BATCH) // 16 * 16)

    @cached_property
    def small_batch(self) -> int:
        """About how many boxes cost no more than the calls into NumPy that any batch needs."""
        calls = 2**19 * (len(self.reasoner.values) + 4)
        return int(np.clip(calls // (self._network_cost + calls // 512), 16, self.batch))

    @cached_property
    def _network_cost(self) -> int:
        return sum(cost(step, len(self.scope.free)) for step in self.networks)

    def cost(self, count: int) -> float:
        """Return about how many seconds an idle core needs to judge a batch of boxes."""
        box = 3e-8 * (len(self.scope.free) + 2) * self._nodes + 9e-11 * self._network_cost
        return 5e-4 + 1e-4 * self._nodes + count * box

    def sample_cost(self, count: int) -> float:
        """Return about how many seconds an idle core needs to evaluate some points."""
        layers = [(layer, 2 ** len(s.wrt)) for s in self.networks for layer in s.layers]
        work = sum(k * (layer.weights.size + 60 * layer.bias.size) for layer, k in layers)
        return 2e-4 + 1e-5 * self._nodes + count * (5e-9 * self._nodes + 1e-10 * work)

    @cached_property
    def _nodes(self) -> int:
        layers = sum(len(step.layers) for step in self.networks)
        solved = [step for step in self.steps if isinstance(step, Solve)]
        roots = sum(len(step.unknowns) ** 4 + len(step.body) for step in solved)
        return len(self.reasoner.values) + 40 * roots + layers

    def load_kernel(self, singles: bool = False) -> float:
        """Compile the kernel, or read it from disk, if there are networks. Return the delay."""
        start = self.clock.now()
        if self.networks:
            from symphys.proof.enclosures.zonotopes import load_kernel

            for step in self.networks:
                load_kernel(step, singles)
        excuse(delay := self.clock.now() - start)
        return delay

    def enclose(
        self, boxes: Array, forms: bool = True, leaning: bool = False, singles: bool = False
    ) -> Evaluator:
        """Enclose the margins and doubts at the points of each box that meet the conditions.

        With ``leaning``, the margins' lower bounds are improved at the cost of the upper ones.
        With ``singles``, networks are enclosed faster and a little more widely.
        """
        knowledge = self._leaning if leaning else self.reasoner.knowledge
        knowledge = replace(knowledge, singles=singles)
        return self._run(self._mixed if forms else self.steps, boxes, forms, knowledge)

    def enclose_conditions(
        self, boxes: Array, forms: bool = True, knowledge: Knowledge | None = None
    ) -> Evaluator:
        if not self.conditions:
            return Evaluator({})
        return self._run(self._condition_steps, boxes, forms, knowledge or Knowledge())

    def _run(
        self, steps: Sequence[Step], boxes: Array, forms: bool, knowledge: Knowledge
    ) -> Evaluator:
        scope = self.scope
        values = Evaluator({symbol(k): constant(v) for k, v in self._constants.items()}, knowledge)
        for position, name in enumerate(scope.free):
            ends = Interval(boxes[0, position], boxes[1, position])
            value = affine.side(ends, position, len(scope.free)) if forms else Enclosure(ends)
            if forms and position in scope.offsets:
                offset = scope.offsets[position]
                span = applied(OPERATORS["log"], ends + Interval.point(offset))
                logarithm = affine.side(span, position, len(scope.free))
                values.values[apply("log", scope.shifted(position))] = logarithm
                moving = affine.total([call(OPERATORS["exp"], logarithm), constant(-offset)])
                value = Enclosure(ends, moving.form)
            values.bind(symbol(name), value)
        return run(steps, values, boxes.shape[2])

    @cached_property
    def _floats(self) -> tuple[list[Goal], Program]:
        goals = [*self.conditions, *self.doubts, *self.margins]
        outputs = tuple(goal.name for goal in goals)
        check_time(_COMPILING_SECONDS * sum(map(size, formulas_in(self._steps_of(goals)))))
        return goals, replace(self._program, steps=self._steps_of(goals), outputs=outputs)

    def sample(self, points: Array) -> tuple[Array, np.ndarray, np.ndarray]:
        """Return the least margin at points, in floats, and which are in the domain and valid."""
        goals, program = self._floats
        count = points.shape[1]
        values = [np.resize(v, count) for v in program.evaluate(self.scope.columns(points))]
        met = [
            np.isfinite(value) if goal.strict is None else value > 0 if goal.strict else value >= 0
            for goal, value in zip(goals, values, strict=True)
        ]
        first, last = len(self.conditions), -len(self.margins)
        margin = reduce(np.minimum, values[last:])
        return (
            margin,
            every(met[:first], count),
            every([*met[first:last], ~np.isnan(margin)], count),
        )

    def holds(self, boxes: Array) -> np.ndarray:
        """Return the boxes in which the margins are met wherever the conditions are."""
        values = self.enclose(boxes, leaning=True)
        return every([goal.holds(values) for goal in self.margins], boxes.shape[2])

    def is_inside(self, boxes: Array) -> np.ndarray:
        """Return which boxes certainly meet the conditions throughout."""
        values = self.enclose_conditions(boxes, forms=False)
        return every([goal.holds(values) for goal in self.conditions], boxes.shape[2])

    def is_valid(self, values: Evaluator, count: int) -> np.ndarray:
        """Return on which boxes the model and the margins are certainly defined and valid."""
        defined = [values.named(goal.name).range.defined for goal in within(self.margins)]
        return every([*defined, *(goal.holds(values) for goal in self.doubts)], count)

    def obstacle(self, box: Array) -> str | None:
        """Say what keeps the model from being shown valid on one very small box, if anything."""
        values = self.enclose(box, forms=False)
        for goal in self.doubts:
            if goal.rule and np.all(values.named(goal.name).range.defined & ~goal.holds(values)):
                state = "does not hold" if np.all(goal.fails(values)) else "reaches its limit"
                return f"the requirement {goal.rule} {state}"
        for step in self.steps:
            if not all(np.all(values.named(name).range.defined) for name in step.outputs):
                name = "the rule" if step.outputs[0][0] == "`" else readable(step.outputs[0])
                if isinstance(step, Solve):
                    name = readable(", ".join(step.unknowns))
                    return f"the bracket of {name} is not shown to hold exactly one root"
                return f"{name} has a pole or is undefined"
        return None
