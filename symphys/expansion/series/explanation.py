"""Reads polynomials as effects, and says them in sentences."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from symphys.display import Displayed, Table, describe_point, label, new_figure
from symphys.expansion.series.arithmetic import expand, output_program
from symphys.expansion.series.error_search import Patches, Sampler, reach
from symphys.expansion.series.monomials import Monomials, term_name
from symphys.expansion.series.rule_checks import SignCheck
from symphys.model.model import Model
from symphys.symbolic.atoms import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHOWN = 8
_NEGLIGIBLE = 1e-10
"""An effect this small beside the largest, or beside the output, is rounding."""

_PHRASES = {
    "slope": ("rises with {0}", "falls with {0}"),
    "curvature": ("curves upward in {0}", "curves downward in {0}"),
    "interaction": (
        "gains slope in {0} as {1} rises",
        "loses slope in {0} as {1} rises",
    ),
    "higher order": ("has a positive term in {2}", "has a negative term in {2}"),
}


class Effect(NamedTuple):
    """One term of the polynomials.

    ``size`` is the most that it moves the output from a region's centre to its edge. In a cover
    that is added up along a line of cells across the domain, and averaged over such lines.
    ``positive`` and ``negative`` are the shares of the domain in which the model's own derivative
    has that sign, and ``coefficient`` is the polynomials' mean.
    """

    term: str
    powers: dict[str, int]
    kind: str
    size: float
    coefficient: float
    positive: float
    negative: float
    sentence: str


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Displayed):
    """``effects``, the largest first, ``checks``, one a rule, and the ``scope`` of both."""

    output: str
    effects: tuple[Effect, ...]
    checks: tuple[SignCheck, ...]
    scope: str

    @property
    def sentences(self) -> list[str]:
        return [effect.sentence for effect in self.effects]

    def plot(self) -> Figure:
        """Draw the largest effects as bars, coloured by sign."""
        figure, (axes,) = new_figure()
        effects = self.effects[:12]
        sizes, positive = (
            np.array([[e.size, e.positive / (e.positive + e.negative)] for e in effects])
            .reshape(-1, 2)
            .T
        )
        rows = np.arange(len(effects))
        axes.barh(rows, sizes * positive, color="#e76f51", label="positive")
        axes.barh(
            rows, sizes * (1 - positive), left=sizes * positive, color="#457b9d", label="negative"
        )
        axes.set_yticks(rows, [label(effect.term) for effect in effects])
        axes.invert_yaxis()
        axes.set_xlim(0, 1.05 * max(sizes, default=1))
        axes.set_xlabel(label(f"size of the effect on {self.output}"))
        axes.legend(fontsize="small")
        return figure

    def blocks(self) -> list[str | Table]:
        rows = [(e.kind, float(f"{e.size:.3g}"), e.sentence) for e in self.effects[:_SHOWN]]
        left = len(self.effects) - len(rows)
        return [
            self.scope,
            Table(("effect", f"size in {self.output}", "in words"), rows)
            if rows
            else f"The polynomials show no effect on {self.output}.",
            *([f"and {left:,} smaller"] if left else []),
            *(block for tried in self.checks for block in tried.blocks()),
        ]


def explain_patch(
    patch: Patches,
    inputs: Sequence[str],
    output: str,
    model: Model | None,
    checks: Sequence[SignCheck],
) -> Explanation:
    """Explain one polynomial over its box."""
    terms = signs = edge_terms(patch)
    if model:
        # An economised polynomial's signs need not be the model's.
        exact = model_terms(model, patch.centres.T, reach(patch), patch.table)
        signs = exact if len(exact) else terms
    shares = np.vstack([signs > 0, signs < 0]).astype(float)
    effects = ranked_effects(
        inputs, output, patch.table, np.abs(terms[0]), patch.coefficients[0], shares
    )
    centre = describe_point(dict(zip(inputs, patch.centres[0].tolist(), strict=True)))
    scope = f"Signs at {centre}, and sizes over the box round it."
    return Explanation(output, effects, tuple(checks), scope)


def edge_terms(patches: Patches) -> Array:
    """Return each term of each polynomial at the edge of its box."""
    return _without_rounding(patches.coefficients * patches.table.powers(reach(patches).T).T)


def _without_rounding(terms: Array) -> Array:
    sizes = np.abs(terms)
    return np.where(sizes <= _NEGLIGIBLE * sizes.max(axis=1, keepdims=True), 0, terms)


def model_terms(model: Model, points: Array, half_widths: Array, table: Monomials) -> Array:
    """Return the model's Taylor terms, with a row for each of the points at which it has them."""
    with np.errstate(all="ignore"):
        terms = (expand(output_program(model), points, table)[0] * table.powers(half_widths.T)).T
    valid = np.isfinite(terms).all(axis=1) & np.isfinite(Sampler(model)(points)[0])
    return _without_rounding(terms[valid])


def ranked_effects(
    inputs: Sequence[str], output: str, table: Monomials, sizes: Array, means: Array, shares: Array
) -> tuple[Effect, ...]:
    """Return an effect for each term that has a size and a sign, the largest first."""
    (positive, negative), effects = shares, []
    sizes = sizes * shares.any(axis=0)
    for k in 1 + np.argsort(-sizes[1:], kind="stable")[: np.count_nonzero(sizes[1:])]:
        exponents = table.exponents[k].tolist()
        powers = {name: power for name, power in zip(inputs, exponents, strict=True) if power}
        kinds = {(1,): "slope", (2,): "curvature", (1, 1): "interaction"}
        kind, term = kinds.get(tuple(powers.values()), "higher order"), term_name(inputs, exponents)
        names = list(powers)
        phrases = [phrase.format(names[0], names[-1], term) for phrase in _PHRASES[kind]]
        numbers = map(float, (sizes[k], means[k], positive[k], negative[k]))
        sentence = f"{output} {_sentence(phrases, positive[k], negative[k])}."
        effects.append(Effect(term, powers, kind, *numbers, sentence))  # type: ignore[call-arg, arg-type]
    return tuple(effects)


def _sentence(phrases: Sequence[str], positive: float, negative: float) -> str:
    usual, most, least = (
        phrases[int(negative > positive)],
        max(positive, negative),
        min(positive, negative),
    )
    if most > 1 - 1e-9:
        return usual
    rest = f", and the reverse in {percent(least)}" if least else ""
    return f"{usual} in {percent(most)} of the domain{rest}"


def percent(share: float) -> str:
    return "under 1%" if share < 0.01 else "over 99%" if share > 0.99 else f"{share:.0%}"
