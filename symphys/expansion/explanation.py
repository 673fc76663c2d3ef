"""Reads polynomials as effects, says them in sentences, and checks rules region by region."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from symphys.display import Displayed, Table, describe_point
from symphys.errors import ModelError
from symphys.expansion.bisection import reach
from symphys.expansion.gauge import Patches, Sampler, batches, embedded, pattern, place, scattered
from symphys.expansion.monomials import Monomials
from symphys.expansion.polynomial import Polynomial, term_name
from symphys.expansion.region import as_patch
from symphys.model.model import Model
from symphys.model.rules import Rule, Rules, as_rules
from symphys.model.values import Domain, as_box
from symphys.symbolic.atoms import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from symphys.expansion.piecewise import Cover

_SHOWN = 8
_SIGN_SAMPLES = 256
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

    ``size`` is the most that it moves the output from a region's centre to its edge, averaged
    over the regions by volume. ``positive`` and ``negative`` are the shares of the volume in which
    it has that sign, and ``coefficient`` is its mean.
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
class SignCheck(Displayed):
    """A rule tried at sample points of each region. Use `audit` for a proof.

    Attributes
    ----------
    shares
        For each region, the share of its samples that break the rule.
    at_centre
        For each region, whether its centre does. That is the sign of a Taylor coefficient.
    witness
        The point that breaks the rule most, if any does.
    """

    rule: Rule
    shares: Array
    at_centre: np.ndarray
    witness: dict[str, float] | None

    @property
    def violated(self) -> list[int]:
        """The positions of the regions in which the rule was seen to fail."""
        return np.flatnonzero(self.shares).tolist()

    def blocks(self) -> list[str | Table]:
        count = len(self.shares)
        if self.witness is None:
            where = "the region" if count == 1 else f"all {count} regions"
            return [f"{self.rule} held at every sample of {where} (not a proof)."]
        if count == 1:
            centre = "the centre too" if self.at_centre[0] else "but not at the centre"
            where = f"at {self.shares[0]:.0%} of the samples, {centre}"
        else:
            centres = self.at_centre.sum()
            where = f"in {len(self.violated)} of {count} regions, at the centre of {centres}"
        return [f"{self.rule} fails {where}; worst at {describe_point(self.witness)}."]


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Displayed):
    """``effects``, the largest first, and ``checks``, one a rule."""

    output: str
    effects: tuple[Effect, ...]
    checks: tuple[SignCheck, ...]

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
            Table(("effect", f"size in {self.output}", "in words"), rows)
            if rows
            else f"The polynomials show no effect on {self.output}.",
            *([f"and {left:,} smaller"] if left else []),
            *(block for check in self.checks for block in check.blocks()),
        ]


def explain_polynomial(polynomial: Polynomial, domain: Domain | None, rules: Rules) -> Explanation:
    """Explain one polynomial. Rules are tried on its model, or on itself if it has none."""
    patch = patch_over(polynomial, domain)
    effects = _effects(polynomial.inputs, polynomial.output, patch, np.ones(1), throughout=False)
    checks = [
        _check(polynomial.model or polynomial.to_model(), polynomial.inputs, patch, rule)
        for rule in as_rules(rules)
    ]
    return Explanation(polynomial.output, effects, tuple(checks))


def explain_cover(cover: Cover, rules: Rules) -> Explanation:
    """Explain a cover's regions together. Rules are tried on its model."""
    if not cover.covered.any():
        raise ModelError("The cover has no region to explain. Raise its tolerance or its budget.")
    cells = Patches(cover.low, cover.high, cover.centres, cover.coefficients, cover.table)
    patches, volumes = cells[cover.covered], cover.volumes[cover.covered]
    effects = _effects(
        cover.inputs, cover.output, patches, volumes / volumes.sum(), throughout=True
    )
    if not cover.relative:
        effects = tuple(effect for effect in effects if effect.size >= _UNRESOLVED * cover.tol)
    checks = [_check(cover.model, cover.inputs, patches, rule) for rule in as_rules(rules)]
    return Explanation(cover.output, effects, tuple(checks))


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


def _effects(
    inputs: Sequence[str], output: str, patches: Patches, weights: Array, throughout: bool
) -> tuple[Effect, ...]:
    """Signs are those at the centres, or up to the second order those ``throughout`` each box."""
    terms = patches.coefficients * patches.table.powers(reach(patches).T).T
    terms[np.abs(terms) <= _NEGLIGIBLE * np.abs(terms).max(axis=1, keepdims=True)] = 0
    sizes, means = weights @ np.abs(terms), weights @ patches.coefficients
    positive, negative = weights @ (terms > 0), weights @ (terms < 0)
    for k in range(1, patches.table.sizes[:3][-1] if throughout else 0):
        positive[k], negative[k] = _sign_shares(terms, patches.table, k) @ weights
    effects = []
    for k in 1 + np.argsort(-sizes[1:], kind="stable")[: np.count_nonzero(sizes[1:])]:
        exponents = patches.table.exponents[k].tolist()
        powers = {name: power for name, power in zip(inputs, exponents, strict=True) if power}
        kinds = {(1,): "slope", (2,): "curvature", (1, 1): "interaction"}
        kind, term = kinds.get(tuple(powers.values()), "higher order"), term_name(inputs, exponents)
        names = list(powers)
        phrases = [phrase.format(names[0], names[-1], term) for phrase in _PHRASES[kind]]
        numbers = map(float, (sizes[k], means[k], positive[k], negative[k]))
        sentence = f"{output} {_sentence(phrases, positive[k], negative[k])}."
        effects.append(Effect(term, powers, kind, *numbers, sentence))  # type: ignore[call-arg, arg-type]
    return tuple(effects)


def _sign_shares(terms: Array, table: Monomials, k: int) -> Array:
    """Return the shares of each box where its polynomial's derivative k is above and below 0."""
    count = table.sizes[table.degree - table.orders[k]]
    rows = table.index(table.exponents[:count] + table.exponents[k])
    places = 2 * embedded(table.moving, scattered(len(table.axes), _SIGN_SAMPLES))[:, 0] - 1
    basis = (
        table.powers(places)[:count] * (table.factorials[rows] / table.factorials[:count])[:, None]
    )
    slopes = (terms[part][:, rows] @ basis for part in batches(len(terms), _SIGN_SAMPLES))
    return np.hstack([[(slope > 0).mean(axis=1), (slope < 0).mean(axis=1)] for slope in slopes])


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


def violations(model: Model, rule: Rule, points: Array) -> tuple[np.ndarray, Array]:
    """Return whether a rule fails at each point, and its least margin there."""
    margins = Sampler(model, *(part.margin for part in rule.parts))(points)
    broken = [
        margin <= 0 if part.strict else margin < 0
        for part, margin in zip(rule.parts, margins, strict=True)
    ]
    return np.any(broken, axis=0), np.fmin.reduce(margins, axis=0)


def _check(model: Model, inputs: Sequence[str], patches: Patches, rule: Rule) -> SignCheck:
    shares, axes = pattern(patches.table.moving), [inputs.index(name) for name in model.inputs]
    failing, at_centre = np.zeros(len(patches)), np.zeros(len(patches), bool)
    least, witness = np.inf, None
    for rows in batches(len(patches), shares.shape[2]):
        part = patches[rows]
        centres = part.centres.clip(part.low, part.high).T[:, :, None]
        points = np.dstack([centres, place(part.low, part.high, shares)])
        broken, margins = violations(model, rule, points[axes])
        failing[rows], at_centre[rows] = broken.mean(axis=1), broken[:, 0]
        if broken.any() and margins[broken].min() < least:
            least, point = margins[broken].min(), points[:, broken][:, margins[broken].argmin()]
            witness = dict(zip(inputs, point.tolist(), strict=True))
    return SignCheck(rule, failing, at_centre, witness)
