"""Explains the regions of a cover together."""

from __future__ import annotations

import numpy as np

from symphys.errors import ModelError
from symphys.expansion.covers.layout import CoverLayout
from symphys.expansion.series.arithmetic import network_products, output_program
from symphys.expansion.series.error_search import embedded, place, reach, scattered
from symphys.expansion.series.explanation import (
    Explanation,
    edge_terms,
    model_terms,
    percent,
    ranked_effects,
)
from symphys.expansion.series.rule_checks import check
from symphys.model.rules import Rules, as_rules
from symphys.symbolic.atoms import Array

_SIGN_SAMPLES = 4096
_LEAST_SIGN_SAMPLES = 128
_SIGN_PRODUCTS = 2**34
_UNRESOLVED = 0.25
"""A cover cannot tell an effect under this share of its tolerance from its own error."""


def explain_cover(cover: CoverLayout, rules: Rules) -> Explanation:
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
    sizes, means = weights @ (np.abs(edge_terms(patches)) * repeats), weights @ patches.coefficients
    effects = ranked_effects(
        cover.inputs, cover.output, cover.table, sizes, means, _sign_shares(cover)
    )
    if not cover.relative:
        effects = tuple(effect for effect in effects if effect.size >= _UNRESOLVED * cover.tol)
    checks = [check(cover.model, cover.inputs, patches, rule) for rule in as_rules(rules)]
    scope = "Signs at sample points of the whole domain (not a proof)."
    if not cover.covered.all():
        scope += f" Sizes and rules in the {percent(volumes.sum())} of it that is covered."
    return Explanation(cover.output, effects, tuple(checks), scope)


def _sign_shares(cover: CoverLayout) -> Array:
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
        terms = model_terms(cover.model, points, half_widths, table)
        found += weight * np.array([terms > 0, terms < 0]).sum(axis=1)
        total += weight * len(terms)
    return found / (total or 1)
