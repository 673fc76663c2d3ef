"""A growing list of steps, in which equal work is done once."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import sympy

from symphys.errors import LimitError
from symphys.model.program.steps import Assign, Dense, Solve, Step, readable
from symphys.symbolic.atoms import symbol
from symphys.symbolic.trees import size

MAX_ADDED_STEPS = 20_000
MAX_ADDED_SIZE = 500_000
_LONGEST_NAME = 80


def renamed(expression: sympy.Expr, names: Mapping[str, str]) -> sympy.Expr:
    used = (leaf for leaf in expression.free_symbols if leaf.name in names)
    return expression.xreplace({leaf: symbol(names[leaf.name]) for leaf in used})


def renamed_step(step: Step, names: Mapping[str, str]) -> Any:
    """Return a step of the same kind that reads and defines other names."""
    outputs = tuple(names.get(name, name) for name in step.outputs)
    if isinstance(step, Assign):
        return Assign(outputs[0], renamed(step.expression, names))
    if isinstance(step, Dense):
        return replace(step, outputs=outputs, inputs=tuple(names.get(n, n) for n in step.inputs))
    return Solve(
        outputs,
        tuple(renamed(residual, names) for residual in step.residuals),
        tuple((renamed(low, names), renamed(high, names)) for low, high in step.brackets),
        tuple(renamed_step(inner, names) for inner in step.body),
        step.through,
    )


def _defined(step: Step) -> list[str]:
    body = step.body if isinstance(step, Solve) else ()
    return [name for each in (step, *body) for name in each.outputs]


def _work(step: Assign | Dense) -> Hashable:
    return step.expression if isinstance(step, Assign) else (step.network, step.inputs, step.wrt)


class StepList:
    """Steps in an order in which they can be run."""

    def __init__(self, steps: Iterable[Step] = ()) -> None:
        self.steps: list[Step] = []
        self._taken: dict[str, int] = {}
        self._done: dict[Hashable, Step] = {}
        self._added = self._size = 0
        for step in steps:
            self.add(step)

    def add(self, step: Step) -> None:
        self.steps.append(step)
        self.reserve(_defined(step))
        # A user's equation can be cut loose or replaced, so it stands for no other.
        if isinstance(step, Dense) or (isinstance(step, Assign) and "`" in step.name):
            self._done.setdefault(_work(step), step)

    def reserve(self, names: Iterable[str]) -> None:
        """Keep `fresh` from giving out some names."""
        self._taken.update(dict.fromkeys(names, 1))

    def fresh(self, label: str) -> str:
        """Return a name that nothing else has, and that reads like the label."""
        label = readable(label)
        stem = name = f"{label[:_LONGEST_NAME]}{'...' * (len(label) > _LONGEST_NAME)}`"
        while name in self._taken:
            self._taken[stem] += 1
            name = f"{stem} {self._taken[stem]}"
        self._taken[name] = 1
        return name

    def include(self, step: Step, labels: Sequence[str], work: Hashable = None) -> Step:
        """Add a step under fresh names, or find the one that does the same work, and return it."""
        if work is None:
            assert not isinstance(step, Solve)
            work = _work(step)
        if work not in self._done:
            self._count(step)
            names = tuple(map(self.fresh, labels))
            if isinstance(step, Assign):
                step = Assign(names[0], step.expression)
            elif isinstance(step, Dense):
                step = replace(step, outputs=names)
            else:
                step = renamed_step(step, dict(zip(_defined(step), names, strict=True)))
            self.steps.append(step)
            self._done[work] = step
        return self._done[work]

    def name_of(self, expression: sympy.Expr, label: str) -> str:
        """Return a name for an expression, adding a step if it has none."""
        if expression.is_Symbol:
            return str(expression.name)
        return self.include(Assign("", expression), [label]).outputs[0]

    def named(self, expression: sympy.Expr, label: str) -> sympy.Expr:
        """Return an atom as it is, and any other expression as the name of a step."""
        return expression if expression.is_Atom else symbol(self.name_of(expression, label))

    def copy(self, steps: Sequence[Step], names: dict[str, str], label: str) -> list[Step]:
        """Include some steps again, reading ``names`` in place of their own, and return them.

        The names of the copies are added to ``names``.
        """
        copies: list[Step] = []
        for step in steps:
            read = self.apart(step.inputs, names, copies)
            work = (step.unknowns, tuple(read.values())) if isinstance(step, Solve) else None
            labels = [f"{name}{label}" for name in _defined(step)]
            if isinstance(step, Solve):
                # A root may be evaluated at its own value, so its names are put aside first.
                read |= {name: f"`own {k}" for k, name in enumerate(_defined(step))}
            copies.append(self.include(renamed_step(step, read), labels, work))
            for name, copied in zip(step.outputs, copies[-1].outputs, strict=True):
                names.setdefault(name, copied)
        return list(dict.fromkeys(copies))

    def apart(
        self, read: Iterable[str], names: Mapping[str, str], aliases: list[Step]
    ) -> dict[str, str]:
        """Map names to distinct ones, so that SymPy cancels nothing. New steps join ``aliases``."""
        mapped: dict[str, str] = {}
        for name in read:
            target = names.get(name, name)
            while target in mapped.values():
                aliases.append(self.include(Assign("", symbol(target)), [target]))
                target = aliases[-1].outputs[0]
            mapped[name] = target
        return mapped

    def _count(self, step: Step) -> None:
        self._added += len(_defined(step))
        if isinstance(step, Assign):
            self._size += size(step.expression)
        if self._added > MAX_ADDED_STEPS or self._size > MAX_ADDED_SIZE:
            raise LimitError(
                "Written out, the derivatives and the quantities that are evaluated again are past "
                f"the limit of {MAX_ADDED_STEPS:,} steps or {MAX_ADDED_SIZE:,} operations. "
                "Nest fewer of them, or split long equations into several."
            )
