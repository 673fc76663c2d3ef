"""What a model is made of: its nodes, parameters and names, checked and lowered to steps."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Container, Mapping
from functools import cached_property
from typing import Any, Self

from symphys.data.columns import Label
from symphys.errors import LimitError, ModelError, suggestion
from symphys.model import graph
from symphys.model.assembly import lower
from symphys.model.dynamics import unfolding
from symphys.model.dynamics.system import System
from symphys.model.graph import Node
from symphys.model.net import Net
from symphys.model.param import Param
from symphys.model.program.steps import Step, dependents, needed
from symphys.model.rules import Rule, Rules, as_rules
from symphys.model.state import Flow, State, Timing
from symphys.model.values import Box, Domain, as_box, as_name
from symphys.symbolic.names import lookalike, two_encodings, two_pis
from symphys.symbolic.parser import has_doubtful_pi

MAX_NODES = 2_000


class Definition(ABC):
    """The parts of a `Model`, and how they are put together."""

    _inputs: tuple[str, ...]

    @classmethod
    def _assembled(cls, *parts: Any, **timing: Any) -> Self:
        model = object.__new__(cls)
        model._assemble(*parts, **timing)
        return model

    def _assemble(
        self,
        equations: Mapping[Any, Any],
        params: Mapping[Any, Param | float] | None,
        requires: Rules,
        domain: Domain | None,
        flow: Flow | None,
        **timing: Any,
    ) -> None:
        if not isinstance(equations, Mapping) or not equations:
            raise ModelError("equations is a dict such as {'y': 'a*x + b'}, with the output last.")
        if not isinstance(params, Mapping | None):
            raise ModelError("params is a dict such as {'a': 1.0, 'b': Param(2, log=True)}.")
        if len(equations) > MAX_NODES:
            raise LimitError(f"{len(equations):,} equations are past the limit of {MAX_NODES:,}.")
        self._nodes: dict[tuple[str, ...], Node] = {}
        self._params: dict[str, Param] = {}
        self._requires = as_rules(requires)
        self._names: dict[str, None] = {}
        self._seen: Box = {}
        for name, param in (params or {}).items():
            self._define(as_name(name), param if isinstance(param, Param) else Param(param))
        for key, node in equations.items():
            self._add(key, node)
        self._states = {k[0]: node for k, node in self._nodes.items() if isinstance(node, State)}
        parts = [node.timing for node in equations.values() if isinstance(node, Definition)]
        self._timing = unfolding.timing_for(self._states, filter(None, parts), **timing)
        self._flow = Flow.of(self._timing.time, self._states) if self._timing else flow
        self._find_inputs()
        steps = lower(plain := unfolding.with_initial_values(self._nodes, self._flow), self._params)
        kept = (self._flow.time, *self._flow.rates) if self._flow else ()
        self._placeholders = graph.placeholders(
            plain, steps, [k for k in self._inputs if k not in kept]
        )
        self._inputs = tuple(name for name in self._inputs if name not in self._placeholders)
        self._hold(steps)
        self._seen = {name: ends for name, ends in self._seen.items() if name in self._sides}
        self._declared = as_box(domain, self._sides)
        unfolding.check_initial_values(steps, self._states)
        self._check_requires()

    def _hold(self, steps: tuple[Step, ...]) -> None:
        """Keep the steps, and note those that have a value only once a name is replaced."""
        unbound = dependents(steps, self._placeholders) if self._placeholders else ()
        self._unbound = {*self._placeholders, *(name for step in unbound for name in step.outputs)}
        self._steps, self._systems = steps, dict[Any, System]()

    def _define(self, name: str, param: Param | None = None) -> None:
        if name in self._names:
            raise ModelError(f"{name!r} is defined twice, as an equation or a parameter.")
        self._names[name] = None
        if param:
            self._params[name] = param

    def _add(self, key: Any, node: Any) -> None:
        unfolding.check_key(key, node)
        names = graph.node_names(key, node)
        if isinstance(node, Definition):
            self._embed(names[0], node)
            return
        for name in names:
            self._define(name)
        self._nodes[names] = graph.as_node(node)

    @abstractmethod
    def _embed(self, name: str, model: Any) -> None:
        """Add another model's nodes, with its output under this name."""

    @abstractmethod
    def _check_requires(self) -> None:
        """Refuse requirements that have no value."""

    def _find_inputs(self) -> None:
        defined = set(self._names)
        used: set[str] = set()
        if self._flow:
            self._names |= self._flow.names(defined, integrated=bool(self._states))
        for names, node in self._nodes.items():
            written = graph.names_used(node)
            meant = {name: lookalike(name, defined) for name in written if name not in self._names}
            for name, other in meant.items():
                # Only a definition can settle that two encodings are one name.
                twin = lookalike(name, self._names)
                if twin != name and twin not in defined:
                    raise two_encodings(twin, name)
                self._names.setdefault(other)
            if any(name != other for name, other in meant.items()):
                node = self._nodes[names] = graph.renamed(node, meant)
            used.update(graph.names_used(node))
        self._inputs = tuple(name for name in self._names if name not in defined)
        if self._flow:
            self._names.setdefault(self._flow.time)
        for text in self._doubtful_pis:
            self.check_text(text)
        used.update(lookalike(name, self._names) for rule in self._requires for name in rule.names)
        for name in self._params:
            if name not in used:
                raise ModelError(
                    f"The parameter {name!r} is not used by any equation."
                    f"{suggestion(name, self._inputs)}"
                )

    @property
    def _sides(self) -> tuple[str, ...]:
        """The names that no step computes, and that can have a range."""
        return (*self._inputs, *self._states)

    @cached_property
    def _doubtful_pis(self) -> list[str]:
        texts = [text for node in self._nodes.values() for text in graph.texts_of(node)]
        return list(filter(has_doubtful_pi, [*texts, *map(str, self._requires)]))

    def check_text(self, text: str) -> None:
        """Refuse text in which one of this model's names would be read as a constant."""
        if "pi" in self._names and has_doubtful_pi(text):
            raise two_pis(text, "parameter" if "pi" in self._params else "quantity")

    def check_columns(self, table: Container[str]) -> None:
        """Refuse a table with a column that the equations would read as a constant."""
        if self._doubtful_pis and "pi" in table:
            raise two_pis(self._doubtful_pis[0], "column")

    @property
    def inputs(self) -> tuple[str, ...]:
        """The input names, in order of first use."""
        return self._inputs

    @property
    def output(self) -> str:
        return next(reversed(self._nodes))[-1]

    @property
    def quantities(self) -> tuple[str, ...]:
        """The names that the equations define, but for those that need a name replaced first."""
        return tuple(n for names in self._nodes for n in names if n not in self._unbound)

    @property
    def nodes(self) -> dict[tuple[str, ...], Node]:
        """Each definition (text, `Net` or `Root`), keyed by the names that it defines."""
        return dict(self._nodes)

    @property
    def nets(self) -> dict[str, Net]:
        """Each network, keyed by the first name that it defines."""
        return {names[0]: node for names, node in self._nodes.items() if isinstance(node, Net)}

    @property
    def states(self) -> dict[str, State]:
        return dict(self._states)

    @property
    def timing(self) -> Timing | None:
        """For a model with states, its ``time``, ``by``, ``start`` and ``between``."""
        return self._timing

    @property
    def flow(self) -> Flow | None:
        """For a model with states and for its `rates`, the name of each state's rate."""
        return self._flow

    @property
    def params(self) -> dict[str, Param]:
        return dict(self._params)

    @property
    def requires(self) -> tuple[Rule, ...]:
        return self._requires

    @property
    def domain(self) -> Box:
        """The range of each input that has one."""
        known = self._seen | self._declared
        return {name: known[name] for name in self._sides if name in known}

    @property
    def steps(self) -> tuple[Step, ...]:
        """The steps that compute all of `quantities`."""
        return needed(self._steps, self.quantities) if self._unbound else self._steps

    @property
    def groups(self) -> dict[str, list[Label]]:
        """For each column that parameters vary with, the labels that have values."""
        return {param.per: list(param.values) for param in self._params.values() if param.per}

    def box(self, domain: Domain | None = None, unbounded: bool = False) -> Box:
        """Return a range for every input: the model's own, except where ``domain`` gives one."""
        sides = (*self._sides, *(self._flow.idle if self._flow else ()))
        box = self.domain | as_box(domain, sides, unbounded)
        if missing := [name for name in self._inputs if name not in box]:
            raise ModelError(
                f"No range is known for {', '.join(missing)}. "
                f"Pass one, as in domain={{{missing[0]!r}: (0, 1)}}."
            )
        return {name: box[name] for name in self._sides if name in box}
