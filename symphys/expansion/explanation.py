"""Reads polynomials as effects, and says them in sentences."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from symphys.display import Displayed, Table, describe_point
from symphys.errors import ModelError
from symphys.expansion.bisection import reach
from symphys.expansion.checks import SignCheck, check
from symphys.expansion.gauge import Patches, Sampler, embedded, place, scattered
from symphys.expansion.monomials import Monomials
from symphys.expansion.polynomial import Polynomial, term_name
from symphys.expansion.region import as_patch
from symphys.expansion.series import expand, network_products
from symphys.expansion.taylor import output_program
from symphys.model.model import Model
from symphys.model.rules import Rules, as_rules
from symphys.model.values import Domain, as_box
from symphys.symbolic.atoms import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from symphys.expansion.piecewise import Cover

_SHOWN = 8
_SIGN_SAMPLES = 4096
_LEAST_SIGN_SAMPLES = 128
_SIGN_PRODUCTS = 2**34
_NEGLIGIBLE = 1e-10
"""An effect this small beside the largest, or beside the output, is rounding."""
_UNRESOLVED = 0.25
"""A cover cannot tell an effect under this share of its tolerance from its own error."""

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
        from symphys.expansion.figures import effect_bars

        return effect_bars(self)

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


def explain_polynomial(polynomial: Polynomial, domain: Domain | None, rules: Rules) -> Explanation:
    """Explain one polynomial. Rules are tried on its model, or on itself if it has none."""
    patch = patch_over(polynomial, domain)
    terms = signs = _terms(patch)
    if polynomial.model:
        # An economised polynomial's signs need not be the model's.
        exact = _models_terms(polynomial.model, patch.centres.T, reach(patch), patch.table)
        signs = exact if len(exact) else terms
    shares = np.vstack([signs > 0, signs < 0]).astype(float)
    sizes, means = np.abs(terms[0]), patch.coefficients[0]
    effects = _effects(polynomial.inputs, polynomial.output, patch.table, sizes, means, shares)
    checks = [
        check(polynomial.model or polynomial.to_model(), polynomial.inputs, patch, rule)
        for rule in as_rules(rules)
    ]
    scope = f"Signs at {describe_point(polynomial.at)}, and sizes over the box round it."
    return Explanation(polynomial.output, effects, tuple(checks), scope)


def explain_cover(cover: Cover, rules: Rules) -> Explanation:
    """Explain a cover's regions together. Rules are tried on its model."""
    if not cover.covered.any():
        raise ModelError("The cover has no region to explain. Raise its tolerance or its budget.")
    patches, volumes = cover.patches, cover.volumes[cover.covered]
    weights, half_widths = volumes / volumes.sum(), reach(patches)
    # Otherwise an input would seem to matter less for having been cut more finely.
    sides = cover.partition.high[0] - cover.partition.low[0]
    in_line = np.divide(sides / 2, half_widths, out=np.ones(half_widths.shape), where=sides > 0)
    kinds, kind = np.unique(cover.exponents > 0, axis=0, return_inverse=True)
    repeats = np.array([in_line[:, used].max(axis=1, initial=1) for used in kinds])[kind].T
    sizes, means = weights @ (np.abs(_terms(patches)) * repeats), weights @ patches.coefficients
    effects = _effects(cover.inputs, cover.output, cover.table, sizes, means, _sign_shares(cover))
    if not cover.relative:
        effects = tuple(effect for effect in effects if effect.size >= _UNRESOLVED * cover.tol)
    checks = [check(cover.model, cover.inputs, patches, rule) for rule in as_rules(rules)]
    scope = "Signs at sample points of the whole domain (not a proof)."
    if not cover.covered.all():
        scope += f" Sizes and rules in the {_percent(volumes.sum())} of it that is covered."
    return Explanation(cover.output, effects, tuple(checks), scope)


def patch_over(polynomial: Polynomial, domain: Domain | None) -> Patches:
    """Return a polynomial over a box: ``domain``, or else its model's."""
    known = (polynomial.model.domain if polynomial.model else {}) | as_box(
        domain, polynomial.inputs
    )
    if missing := [name for name in polynomial.variables if name not in known]:
        raise ModelError(
            f"No range is known for {', '.join(missing)}, and a term's size depends on it. "
            f"Pass one, as in domain={{{missing[0]!r}: (0, 1)}}, or start from region()."
        )
    held = {name: (value, value) for name, value in polynomial.at.items()}
    return as_patch(polynomial, held | {name: known[name] for name in polynomial.variables})


def _terms(patches: Patches) -> Array:
    """Return each term of each polynomial at the edge of its box."""
    return _without_rounding(patches.coefficients * patches.table.powers(reach(patches).T).T)


def _without_rounding(terms: Array) -> Array:
    sizes = np.abs(terms)
    return np.where(sizes <= _NEGLIGIBLE * sizes.max(axis=1, keepdims=True), 0, terms)


def _models_terms(model: Model, points: Array, half_widths: Array, table: Monomials) -> Array:
    """Return the model's Taylor terms, with a row for each of the points at which it has them."""
    with np.errstate(all="ignore"):
        terms = (expand(output_program(model), points, table)[0] * table.powers(half_widths.T)).T
    valid = np.isfinite(terms).all(axis=1) & np.isfinite(Sampler(model)(points)[0])
    return _without_rounding(terms[valid])


def _sign_shares(cover: Cover) -> Array:
    """Return the shares of the domain in which each derivative is above and below zero."""
    table, partition = cover.table, cover.partition
    work = len(table) * (network_products(output_program(cover.model)) + _SIGN_SAMPLES)
    count = min(_SIGN_SAMPLES, max(_LEAST_SIGN_SAMPLES, _SIGN_PRODUCTS // work))
    shares = embedded(table.moving, scattered(len(table.axes), count))
    spread = place(partition.low[:1], partition.high[:1], shares)[:, 0]
    # The smallest cells hold what even samples miss. They count just enough to be mentioned.
    smallest = cover.centres[np.argsort(cover.volumes, kind="stable")[: count // 4]].T
    found = np.zeros((2, len(table)))
    total = 0.0
    for points, weight in ((spread, 1.0), (smallest, 1e-4)):
        half_widths = (cover.high - cover.low)[cover.locate(points)] / 2
        terms = _models_terms(cover.model, points, half_widths, table)
        found += weight * np.array([terms > 0, terms < 0]).sum(axis=1)
        total += weight * len(terms)
    return found / (total or 1)


def _effects(
    inputs: Sequence[str], output: str, table: Monomials, sizes: Array, means: Array, shares: Array
) -> tuple[Effect, ...]:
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
    rest = f", and the reverse in {_percent(least)}" if least else ""
    return f"{usual} in {_percent(most)} of the domain{rest}"


def _percent(share: float) -> str:
    return "under 1%" if share < 0.01 else "over 99%" if share > 0.99 else f"{share:.0%}"
