"""Hypothesis strategies for numbers, points, boxes, networks and Quemada parameters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache, partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from symphys.errors import ModelError, optional
from symphys.interop.exports.lowering.models import shell
from symphys.model.model import as_model
from symphys.model.net import Net
from symphys.model.program.program import Program
from symphys.model.rules import Rules, as_rules
from symphys.model.values import Box, Domain, as_box, as_count, as_name, spans_decades
from symphys.symbolic.operators import ACTIVATIONS

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

_STEPS = 2**20
_QUEMADA = {"tau": (1e-6, 1e6), "C": (0.2, 4), "phi_m": (0.5, 0.9), "eta_f": (1e-5, 1e3)}
_QUEMADA_OPTIONS = {"stress_c": (1e-3, 1e4), "p": (0.1, 1.5), "S0": (0.5, 1), "S_inf": (0, 0.45)}


def _strategies() -> Any:
    return optional("hypothesis.strategies", "hypothesis")


def between(low: float, high: float, share: float) -> float:
    """Go a share of the way along a range, by decades if it spans several."""
    if spans_decades(low, high):
        value = low ** (1 - share) * high**share
    else:
        value = low * (1 - share) + high * share
    return min(max(value, low), high)


def box_of(domain: Any, narrowed: Domain | None = None) -> Box:
    """Return the ranges of a model, of a fit, or of a dict."""
    if not isinstance(domain, Mapping):
        return as_model(domain).rates().box(narrowed)
    names = list(map(as_name, domain))
    return as_box(domain, names) | as_box(narrowed, names)


def values(low: float, high: float) -> SearchStrategy[float]:
    """Draw numbers from a closed range: its ends, awkward floats, and an even spread.

    A positive range of two decades or more is spread by decades.
    """
    st, (low, high) = _strategies(), box_of({"the range": (low, high)})["the range"]
    # Hypothesis's own floats crowd round zero and the ends, and its wide integers round zero.
    shares = st.tuples(st.integers(0, 63), st.integers(0, _STEPS)).map(
        lambda steps: (steps[0] + steps[1] / _STEPS) / 64
    )
    spread = shares.map(partial(between, low, high))
    return st.one_of(st.floats(low + 0.0, high + 0.0, allow_subnormal=False), spread)


def points(
    model: Any, domain: Domain | None = None, where: Rules = ()
) -> SearchStrategy[dict[str, Any]]:
    """Draw dicts of inputs from a model's domain, at which its ``requires`` hold.

    Parameters
    ----------
    model
        A `Model`, a fit, or a dict of ranges. A column that parameters vary with gets a label.
    domain
        Ranges in place of the model's.
    where
        Further conditions, such as ``"a + b <= 1"``.

    Examples
    --------
    >>> from hypothesis import given
    >>> from symphys import Model
    >>> model = Model({"y": "sqrt(1 - x)"}, requires="x <= 1", domain={"x": (0, 2)})
    >>> @given(points(model))
    ... def test_bounded(point):
    ...     assert 0 <= model.predict(point) <= 1
    >>> test_bounded()
    """
    st, box = _strategies(), box_of(model, domain)
    model = (
        shell(list(box), " ".join(["sum of", *box]))
        if isinstance(model, Mapping)
        else as_model(model).rates()
    )
    parts = [part for rule in (*model.requires, *as_rules(where)) for part in rule.parts]
    margins = [model.expression(part.margin) for part in parts]

    @cache
    def program(*labels: Any) -> Program:
        return model.select(dict(zip(model.groups, labels, strict=True))).program(*margins)

    def is_valid(point: dict[str, Any]) -> bool:
        found = program(*(point[column] for column in model.groups)).evaluate(point)
        return all(m[0] > 0 if p.strict else m[0] >= 0 for m, p in zip(found, parts, strict=True))

    if not all(model.groups.values()):
        raise ModelError(
            "The model has no values for its groups yet. Use the one that fit returns."
        )
    labels = {column: st.sampled_from(known) for column, known in model.groups.items()}
    drawn = st.fixed_dictionaries({name: values(*ends) for name, ends in box.items()} | labels)
    return drawn.filter(is_valid) if parts else drawn


def boxes(model: Any, domain: Domain | None = None) -> SearchStrategy[Box]:
    """Draw domains that lie inside that of a model, a fit or a dict. Low may equal high."""
    st = _strategies()
    return st.fixed_dictionaries(
        {
            name: st.tuples(values(*ends), values(*ends)).map(lambda pair: tuple(sorted(pair)))
            for name, ends in box_of(model, domain).items()
        }
    )


def networks(
    inputs: Sequence[str],
    outputs: int = 1,
    activation: str | Sequence[str] = ACTIVATIONS,
    max_depth: int = 3,
    max_width: int = 8,
) -> SearchStrategy[Net]:
    """Draw networks with weights, from nearly linear to saturated for inputs of size one.

    They shrink towards one narrow hidden layer. ``activation`` is a name, or names to choose from.
    """
    st = _strategies()
    names = [activation] if isinstance(activation, str) else list(activation)
    first = len([Net(inputs, activation=name) for name in names][0].inputs)
    last = as_count(outputs, "outputs")

    def build(hidden: list[int], name: str, scale: float, seed: int) -> Net:
        random, shapes = np.random.default_rng(seed), list(pairwise((first, *hidden, last)))
        weights = [random.normal(0, scale / shape[0] ** 0.5, shape) for shape in shapes]
        biases = [random.normal(size=shape[1]) for shape in shapes]
        return Net.from_weights(inputs, weights, biases, name)

    widths = st.integers(1, as_count(max_width, "max_width"))
    hidden = st.lists(widths, min_size=1, max_size=as_count(max_depth, "max_depth"))
    scales = st.sampled_from([1.0, 0.2, 3.0])
    return st.builds(build, hidden, st.sampled_from(names), scales, st.integers(0, 2**32))


def quemada_parameters(**ranges: Any) -> SearchStrategy[dict[str, float]]:
    """Draw physical values of tau, C, phi_m and eta_f, in SI units, to pass to `quemada`.

    A keyword gives a parameter another range or a fixed value, or with None leaves it out. With
    True, stress_c, p, S0 or S_inf is also drawn from its physical range, with S_inf below S0.

    Examples
    --------
    >>> from hypothesis import find
    >>> sorted(find(quemada_parameters(p=True, C=2), lambda drawn: drawn["C"] == 2))
    ['C', 'eta_f', 'p', 'phi_m', 'tau']
    """
    physical = _QUEMADA | _QUEMADA_OPTIONS
    asked = {k: physical.get(k, 0) if v is True else v for k, v in (_QUEMADA | ranges).items()}
    if unknown := set(asked) - set(physical):
        raise ModelError(f"{min(unknown)!r} is not among the parameters {', '.join(physical)}.")
    return points({name: ends for name, ends in asked.items() if ends is not None})
