"""The models that can be made from another: with other values, names, parts or definitions."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

from symphys.data.columns import Label, as_label
from symphys.errors import ModelError
from symphys.model import graph
from symphys.model.assembly import lower_again
from symphys.model.dynamics import unfolding
from symphys.model.expressions import Expressive
from symphys.model.graph import Nodes
from symphys.model.net import Net
from symphys.model.param import Param
from symphys.model.rules import Rule, Rules
from symphys.model.state import State
from symphys.model.values import Box, as_name, held_at, one_of
from symphys.symbolic.parser import rename

_OF_THE_VALUES = frozenset({"_drafts", "_predictor", "_tracer"})
"""What a model keeps from earlier calls, and is wrong for a copy with other values."""


class Editable(Expressive):
    """A definition that makes changed copies of itself."""

    def updated(
        self,
        params: Mapping[str, Param] | None = None,
        nets: Mapping[str, Net] | None = None,
        seen: Box | None = None,
    ) -> Self:
        """Return a copy with some parameters or networks replaced, and the ranges of its data."""
        model = object.__new__(type(self))
        vars(model).update({k: v for k, v in vars(self).items() if k not in _OF_THE_VALUES})
        model._params = self._params | dict(params or {})
        model._seen = self._seen if seen is None else seen
        if nets:
            model._nodes = {names: nets.get(names[0], node) for names, node in self._nodes.items()}
            plain = unfolding.with_initial_values(model._nodes, self._flow)
            model._hold(lower_again(plain, self._params))
        return model

    def with_values(self, values: Mapping[str, float]) -> Self:
        """Return a copy in which some parameters have other values."""
        named = {one_of(k, list(self._params), "a parameter"): v for k, v in values.items()}
        return self.updated({k: self._params[k].at(v) for k, v in named.items()})

    def select(self, labels: Mapping[str, Label] | None = None, **named: Label) -> Self:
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

    def freeze(self, free: str | Iterable[str] = ()) -> Self:
        """Return a copy in which `fit` changes only the parameters and networks in ``free``.

        Examples
        --------
        >>> from symphys import Model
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

    def rates(self) -> Self:
        """Return the model of one instant, in which states are inputs. Any other is its own.

        There ``d(x, time)`` is the rate of a state, and follows by the chain rule for any quantity.

        Examples
        --------
        >>> from symphys import Model, State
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
        return self._assembled(nodes, params, requires, None, flow)._ranged(
            self._declared, self._seen
        )

    def part(self, name: str) -> Self:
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
    ) -> Self:
        """Return a copy in which some quantities have other definitions.

        ``params`` adds parameters, or takes the place of some. Those no longer used are dropped.
        One output of a network that has several can be replaced alone.

        Examples
        --------
        >>> from symphys import Model, Net
        >>> model = Model({"g": Net(["x"]), "y": "2*g"})
        >>> model.replaced({"g": "a*x"}, params={"a": 3.0}).predict({"x": 1})
        array([6.])
        """
        nodes = graph.with_definitions(
            self._nodes,
            {
                graph.node_names(key, node): node
                if isinstance(node, Editable)
                else graph.as_node(node)
                for key, node in equations.items()
            },
        )
        used = {name for rule in self._requires for name in rule.names}
        for node in nodes.values():
            used.update(node.inputs if isinstance(node, Editable) else graph.names_used(node))
        kept: dict[Any, Any] = {name: p for name, p in self._params.items() if name in used}
        added = {as_name(name): param for name, param in (params or {}).items()}
        model = self._like(nodes, kept | added, self._requires, {n: n for n in self._names})
        return model._ranged(self._declared, self._seen)

    def rename(self, names: Mapping[str, str]) -> Self:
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

    def _like(self, nodes: Nodes, params: Any, requires: Rules, names: Mapping[str, str]) -> Self:
        """Return another model in which time means the same, under these new names."""
        if self._timing and any(isinstance(node, State) for node in nodes.values()):
            timing = self._timing._replace(time=names.get(self._timing.time, self._timing.time))
            return self._assembled(nodes, params, requires, None, None, **timing._asdict())
        flow = self._flow.renamed(names) if self._flow and not self._states else None
        return self._assembled(nodes, params, requires, None, flow)

    def _rebuilt(self, nodes: Nodes, requires: Rules, names: Mapping[str, str]) -> Self:
        def kept(mapping: Mapping[str, Any]) -> dict[str, Any]:
            return {names[name]: value for name, value in mapping.items() if name in names}

        model = self._like(nodes, kept(self._params), requires, names)
        if self._timing:
            names = {self._timing.time: self._timing.time, **names}
        return model._ranged(kept(self._declared), kept(self._seen))

    def _ranged(self, declared: Box, seen: Box) -> Self:
        """Return a copy with those of some ranges that belong to its inputs."""
        model = self.updated(seen={k: ends for k, ends in seen.items() if k in self._sides})
        model._declared = {k: ends for k, ends in declared.items() if k in self._sides}
        return model

    def _embed(self, name: str, model: Editable) -> None:
        inner = {own: f"{name}.{own}" for own in model._names if own not in model.inputs}
        part = model.freeze().rename(inner | {model.output: name})
        for own, param in part._params.items():
            self._define(own, param)
        nodes, requires = graph.with_explicit_pi(part._nodes, part._requires)
        for names, node in nodes.items():
            self._add(names, node)
        self._requires += tuple(requires)
        self._seen |= part.domain
