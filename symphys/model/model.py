"""The one model type: an immutable graph of named quantities."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any

import sympy

from symphys.data.columns import Data, Label, as_label
from symphys.display import Displayed, Table, cell
from symphys.errors import LimitError, ModelError, suggestion
from symphys.model import graph
from symphys.model.assembly import lower, lower_again
from symphys.model.closed_form import closed_form
from symphys.model.dynamics import unfolding
from symphys.model.dynamics.simulation import RunPredictor
from symphys.model.dynamics.system import System
from symphys.model.graph import Node, Nodes
from symphys.model.net import Net
from symphys.model.param import Param
from symphys.model.prediction import Predictor
from symphys.model.program.calculus import Differentiator
from symphys.model.program.program import Program
from symphys.model.program.steps import Assign, Step, dependents, fitted_layers, needed
from symphys.model.rule_parts import Convexity
from symphys.model.rules import Rule, Rules, as_rules
from symphys.model.state import Flow, State, Timing
from symphys.model.values import Box, Domain, as_box, as_name, held_at, one_of
from symphys.symbolic.atoms import Array, names_in, symbol
from symphys.symbolic.names import lookalike, two_encodings, two_pis
from symphys.symbolic.parser import has_doubtful_pi, parse, rename
from symphys.symbolic.printing import quote
from symphys.symbolic.trees import adopt

MAX_NODES = 2_000


class Model(Displayed):
    """Equations and networks that together give one output from some inputs.

    Parameters
    ----------
    equations
        Each quantity's definition: text, a SymPy expression, a `Net`, a `Root`, a `State`, or a
        fitted `Model`, which is reused frozen. The last name is the output. A name that is neither
        defined nor a parameter is an input, unless it is only ever replaced, as in ``g(u=a)``.
    params
        A `Param` or a starting value for each parameter.
    requires
        Inequalities outside which the equations do not apply.
    domain
        ``{input: (low, high)}``, where rules are to hold. `fit` adds the data's range for the
        inputs and states that are not named here.
    time, by
        For a model with a `State`: the input in which states change, "time" by default, and the
        column of labels that tells runs apart.
    start
        When the states have their initial values: 0 by default, or "first" for a run's first row.
    between
        "hold", the default, if a row's inputs have acted since the row before; "ramp" if they
        change linearly from row to row.

    Examples
    --------
    >>> model = Model({"k": "A * exp(-E/T)", "rate": "k * c**2"}, params={"A": 2.0, "E": 300.0})
    >>> model.inputs
    ('T', 'c')
    >>> model.predict({"T": 300, "c": [1, 2]}).round(4)
    array([0.7358, 2.943 ])
    """

    _inputs: tuple[str, ...]

    def __init__(
        self,
        equations: Mapping[Any, Any],
        params: Mapping[Any, Param | float] | None = None,
        requires: Rules = (),
        domain: Domain | None = None,
        *,
        time: str | None = None,
        by: str | None = None,
        start: float | str | None = None,
        between: str | None = None,
    ) -> None:
        timing = {"time": time, "by": by, "start": start, "between": between}
        self._assemble(equations, params, requires, domain, None, **timing)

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
        parts = [node.timing for node in equations.values() if isinstance(node, Model)]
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
        self.draft(*(part.margin for rule in self._requires for part in rule.parts))
        self._check_convexity(self._requires)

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
        if isinstance(node, Model):
            inner = {name: f"{names[0]}.{name}" for name in node._names if name not in node.inputs}
            part = node.freeze().rename(inner | {node.output: names[0]})
            for name, param in part._params.items():
                self._define(name, param)
            nodes, requires = graph.with_explicit_pi(part._nodes, part._requires)
            for part_names, part_node in nodes.items():
                self._add(part_names, part_node)
            self._requires += tuple(requires)
            self._seen |= part.domain
            return
        for name in names:
            self._define(name)
        self._nodes[names] = graph.as_node(node)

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

    def check_rules(self, rules: Iterable[Rule]) -> None:
        """Refuse rules that do not plainly speak of this model, even in a part that cancels."""
        for rule in rules:
            self.check_text(rule.text)
            for name in rule.names:
                self.expression(symbol(name))
            self._check_convexity([rule])

    def _check_convexity(self, rules: Iterable[Rule]) -> None:
        """Second derivatives make a Hessian only if each name can move with the others held."""
        cases = (getattr(each, "alternatives", [each]) for rule in rules for each in rule.parts)
        for part in chain.from_iterable(cases):
            if isinstance(part, Convexity):
                names = [self.expression(symbol(name)).name for name in part.variables]
                read = {name for step in needed(self._steps, names) for name in step.inputs}
                if shared := [n for k, n in enumerate(names) if n in read or n in names[:k]]:
                    raise ModelError(
                        f"Joint convexity in {', '.join(names)} has no meaning: one of them is "
                        f"computed from {shared[0]!r}. Name only inputs, or only what they lead to."
                    )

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

    def predict(self, data: Data) -> Array:
        """Return the output at each row. Raises `RequirementError` where it is not valid."""
        return self._predictor(data)[0]

    def trace(self, data: Data) -> dict[str, Array]:
        """Return every named quantity at each row, the inputs included."""
        return dict(zip((*self._inputs, *self.quantities), self._tracer(data), strict=True))

    def evaluate(self, expression: str | sympy.Expr, data: Data) -> Array:
        """Return any expression that a rule could hold, such as ``"d(y, x)"``, at each row."""
        return self._predictor_of([expression])(data)[0]

    def _predictor_of(self, expressions: Sequence[str | sympy.Expr]) -> Predictor:
        return RunPredictor(self, expressions) if self._states else Predictor(self, expressions)

    @cached_property
    def _predictor(self) -> Predictor:
        return self._predictor_of([symbol(self.output)])

    @cached_property
    def _tracer(self) -> Predictor:
        return self._predictor_of(list(map(symbol, (*self._inputs, *self.quantities))))

    def program(self, *expressions: str | sympy.Expr) -> Program:
        """Return the steps that compute some expressions; by default, the output."""
        if self._states:
            raise ModelError(
                f"{next(iter(self._states))!r} is a State, which has no formula but only a rate. "
                "Use model.rates(), the model of one instant, in which the states are inputs."
            )
        if self.groups:
            column = next(iter(self.groups))
            raise ModelError(
                f"The model's parameters differ by {column!r}. "
                f"Choose one group with model.select({{{column!r}: label}})."
            )
        program = self.draft(*expressions or [symbol(self.output)])
        for step in program.dense_steps:
            fitted_layers(step)
        return program

    def draft(self, *expressions: str | sympy.Expr) -> Program:
        """Return a `program` that may still lack weights, or values for each group."""
        builder = Differentiator(self._steps, self._params)
        outputs: list[str] = []
        for expression in expressions:
            own = self.expression(expression)
            expanded = builder.expand(self._flow.within(own, self._sides) if self._flow else own)
            outputs.append(expanded.name if expanded.is_Symbol else f"`result {len(outputs) + 1}")
            if not expanded.is_Symbol:
                builder.add(Assign(outputs[-1], expanded))
        steps = needed(builder.steps, outputs)
        for name in self._placeholders:
            if name in outputs or any(name in step.inputs for step in steps):
                raise ModelError(
                    f"{name!r} is only ever replaced, so what depends on it has no value of its "
                    f"own. In a rule or a requirement, replace it too, as in g({quote(name)}=a) or "
                    f"d(g, {quote(name)})({quote(name)}=a)."
                )
        constants = {name: param.start for name, param in self._params.items()}
        return Program(self._sides, constants, steps, tuple(outputs))

    def expression(self, formula: str | sympy.Expr) -> sympy.Expr:
        """Read an expression, and check that it uses only this model's names."""
        if isinstance(formula, str):
            self.check_text(formula)
        expression = parse(formula) if isinstance(formula, str) else adopt(formula)
        unknown = [name for name in names_in(expression) if name not in self._names]
        role = "an input, a parameter or a quantity of the model"
        return expression.xreplace(
            {symbol(name): symbol(one_of(name, list(self._names), role)) for name in unknown}
        )

    def to_sympy(self, name: str | None = None, values: bool = True) -> sympy.Expr:
        """Return the output, or another quantity, as one SymPy expression of the inputs.

        With ``values=False`` the parameters stay symbols. All symbols are plain and real.
        """
        return closed_form(self.program(quote(as_name(name or self.output))), values)

    def updated(
        self,
        params: Mapping[str, Param] | None = None,
        nets: Mapping[str, Net] | None = None,
        seen: Box | None = None,
    ) -> Model:
        """Return a copy with some parameters or networks replaced, and the ranges of its data."""
        model = object.__new__(Model)
        vars(model).update({k: v for k, v in vars(self).items() if not isinstance(v, Predictor)})
        model._params = self._params | dict(params or {})
        model._seen = self._seen if seen is None else seen
        if nets:
            model._nodes = {names: nets.get(names[0], node) for names, node in self._nodes.items()}
            plain = unfolding.with_initial_values(model._nodes, self._flow)
            model._hold(lower_again(plain, self._params))
        return model

    def with_values(self, values: Mapping[str, float]) -> Model:
        """Return a copy in which some parameters have other values."""
        named = {one_of(k, list(self._params), "a parameter"): v for k, v in values.items()}
        return self.updated({k: replace(self._params[k], start=v) for k, v in named.items()})

    def select(self, labels: Mapping[str, Label] | None = None, **named: Label) -> Model:
        """Return the ordinary model of one group, as in ``model.select(sample="A")``.

        If the column is also an input, its domain becomes the label.
        """
        chosen = {
            one_of(column, list(self.groups), "a column that parameters vary with"): as_label(label)
            for column, label in {**(labels or {}), **named}.items()
        }
        model = self.updated(
            {
                name: replace(param, start=param.value_for(chosen[param.per]), per=None, values={})
                for name, param in self._params.items()
                if param.per in chosen
            }
        )
        model._declared = self._declared | held_at(chosen, self._inputs)
        return model

    def freeze(self, free: str | Iterable[str] = ()) -> Model:
        """Return a copy in which `fit` changes only the parameters and networks in ``free``.

        Examples
        --------
        >>> line = Model({"y": "a*x + b"}, params={"a": 2.0, "b": 1.0}).freeze(free=["b"])
        >>> {name: param.fixed for name, param in line.params.items()}
        {'a': True, 'b': False}
        """
        owners = {n: key[0] for key in self._nodes if key[0] in self.nets for n in key}
        known = [*self._params, *owners]
        listed = free if isinstance(free, Iterable) and not isinstance(free, str) else [free]
        chosen = [one_of(name, known, "a parameter or a network") for name in listed]
        loose = {owners.get(name, name) for name in chosen}
        return self.updated(
            {name: replace(p, fixed=name not in loose) for name, p in self._params.items()},
            {name: replace(net, frozen=name not in loose) for name, net in self.nets.items()},
        )

    def system(self, free: Sequence[str] = (), networks: Sequence[tuple[str, int]] = ()) -> System:
        """Return what integrates the states, with sensitivities to some parameters and networks."""
        key = (*free,), (*networks,), (*(param.per for param in self._params.values()),)
        if key not in self._systems:
            self._systems[key] = System(self, free, networks)
        return self._systems[key]

    def rates(self) -> Model:
        """Return the model of one instant, in which states are inputs. Any other is its own.

        There ``d(x, time)`` is the rate of a state, and follows by the chain rule for any quantity.

        Examples
        --------
        >>> spring = Model({"x": State("v", 1), "v": State("-x - v/2", 0), "E": "(x**2 + v**2)/2"})
        >>> spring.rates().evaluate("d(E, time)", {"x": 3, "v": 2})
        array([-2.])
        """
        if not (self._states and self._flow):
            return self
        nodes = unfolding.unfolded(self._nodes, self._flow)
        used = {*self._states, *(n for node in nodes.values() for n in graph.names_used(node))}
        flow = self._flow._replace(idle=[name for name in self._inputs if name not in used])
        known = {*used, *self._params, *self.quantities}
        requires = [rule for rule in self._requires if known.issuperset(rule.names)]
        used.update(name for rule in requires for name in rule.names)
        params = {name: param for name, param in self._params.items() if name in used}
        return _assembled(nodes, params, requires, None, flow)._ranged(self._declared, self._seen)

    def part(self, name: str) -> Model:
        """Return the sub-chain that ends in one quantity, as a model of its own."""
        defined = [each for names in self._nodes for each in names]
        nodes, wanted = graph.sub_chain(
            self._nodes, one_of(name, defined, "a quantity of the model")
        )
        bare = self._rebuilt(nodes, (), {n: n for n in self._names if n in wanted})
        known = wanted - bare._unbound | set(self._params)
        requires = [rule for rule in self._requires if known.issuperset(rule.names)]
        wanted.update(used for rule in requires for used in rule.names)
        return self._rebuilt(nodes, requires, {n: n for n in self._names if n in wanted})

    def replaced(
        self, equations: Mapping[Any, Any], params: Mapping[Any, Param | float] | None = None
    ) -> Model:
        """Return a copy in which some quantities have other definitions.

        ``params`` adds parameters, or takes the place of some. Those no longer used are dropped.
        One output of a network that has several can be replaced alone.

        Examples
        --------
        >>> model = Model({"g": Net(["x"]), "y": "2*g"})
        >>> model.replaced({"g": "a*x"}, params={"a": 3.0}).predict({"x": 1})
        array([6.])
        """
        nodes = graph.with_definitions(
            self._nodes,
            {
                graph.node_names(key, node): node
                if isinstance(node, Model)
                else graph.as_node(node)
                for key, node in equations.items()
            },
        )
        used = {name for rule in self._requires for name in rule.names}
        for node in nodes.values():
            used.update(node.inputs if isinstance(node, Model) else graph.names_used(node))
        kept: dict[Any, Any] = {name: p for name, p in self._params.items() if name in used}
        added = {as_name(name): param for name, param in (params or {}).items()}
        model = self._like(nodes, kept | added, self._requires, {n: n for n in self._names})
        return model._ranged(self._declared, self._seen)

    def rename(self, names: Mapping[str, str]) -> Model:
        """Return the same model with other names for some inputs, parameters or quantities."""
        new = {one_of(k, list(self._names), "in the model"): as_name(v) for k, v in names.items()}
        every = {name: new.get(name, name) for name in self._names}
        if len(set(every.values())) < len(every):
            raise ModelError(f"Renaming {new} would give two things one name.")
        old = self._nodes, self._requires
        nodes, requires = graph.with_explicit_pi(*old) if "pi" in new.values() else old
        nodes = {
            tuple(every[name] for name in key): graph.renamed(node, new)
            for key, node in nodes.items()
        }
        return self._rebuilt(nodes, [Rule(rename(rule.text, new)) for rule in requires], every)

    def _like(self, nodes: Nodes, params: Any, requires: Rules, names: Mapping[str, str]) -> Model:
        """Return another model in which time means the same, under these new names."""
        if self._timing and any(isinstance(node, State) for node in nodes.values()):
            timing = self._timing._replace(time=names.get(self._timing.time, self._timing.time))
            return _assembled(nodes, params, requires, None, None, **timing._asdict())
        flow = self._flow.renamed(names) if self._flow and not self._states else None
        return _assembled(nodes, params, requires, None, flow)

    def _rebuilt(self, nodes: Nodes, requires: Rules, names: Mapping[str, str]) -> Model:
        def kept(mapping: Mapping[str, Any]) -> dict[str, Any]:
            return {names[name]: value for name, value in mapping.items() if name in names}

        model = self._like(nodes, kept(self._params), requires, names)
        if self._timing:
            names = {self._timing.time: self._timing.time, **names}
        return model._ranged(kept(self._declared), kept(self._seen))

    def _ranged(self, declared: Box, seen: Box) -> Model:
        """Return a copy with those of some ranges that belong to its inputs."""
        model = self.updated(seen={k: ends for k, ends in seen.items() if k in self._sides})
        model._declared = {k: ends for k, ends in declared.items() if k in self._sides}
        return model

    def to_dict(self) -> dict[str, Any]:
        in_time = {"timing": self._timing._asdict()} if self._timing else {}
        if self._flow and not self._timing:
            in_time = {"flow": self._flow._asdict()}
        return in_time | {
            "nodes": graph.saved_nodes(self._nodes),
            "params": {name: param.to_dict() for name, param in self._params.items()},
            "requires": [rule.text for rule in self._requires],
            "domain": {name: list(ends) for name, ends in self._declared.items()},
            "data_ranges": {name: list(ends) for name, ends in self._seen.items()},
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Model:
        nodes, requires = graph.loaded_nodes(saved["nodes"]), list(as_rules(saved["requires"]))
        params = {name: Param.from_dict(param) for name, param in saved["params"].items()}
        # In a saved model a bare pi is the constant, whatever else has that name.
        named = (name for key, node in nodes.items() for name in (*key, *graph.names_used(node)))
        if "pi" in params or "pi" in named:
            nodes, requires = graph.with_explicit_pi(nodes, requires)
        flow = Flow(**saved["flow"]) if "flow" in saved else None
        model = _assembled(
            nodes, params, requires, saved["domain"], flow, **saved.get("timing", {})
        )
        return model.updated(seen=as_box(saved["data_ranges"], model._sides))

    def __reduce__(self) -> tuple[Any, ...]:
        return Model.from_dict, (self.to_dict(),)

    def blocks(self) -> list[str | Table]:
        rows = [(", ".join(names), "=", node) for names, node in self._nodes.items()]
        for name, param in self._params.items():
            value = f"one for each {param.per}" if param.per else cell(param.start)
            rows.append((name, "=", value + (" (fixed)" if param.fixed else "")))
        rows += [(name, "in", f"[{low:g}, {high:g}]") for name, (low, high) in self.domain.items()]
        return [
            f"Model of {self.output} from {', '.join(self._inputs) or 'no inputs'}",
            Table(("name", "", "definition"), rows),
            *([str(self._timing)] if self._timing else []),
            *(f"Requires {rule}" for rule in self._requires),
        ]


def _assembled(*parts: Any, **timing: Any) -> Model:
    model = object.__new__(Model)
    model._assemble(*parts, **timing)
    return model


def as_model(thing: Any) -> Model:
    """Return a model, or the model that a fit holds."""
    model = getattr(thing, "model", thing)
    if not isinstance(model, Model):
        hint = " Wrap it, as in Model({'y': net})." if isinstance(thing, Net) else ""
        raise ModelError(f"Expected a Model or a fit, not {type(thing).__name__}.{hint}")
    return model
