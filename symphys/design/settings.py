"""The settings among which a decision is made, and how they lie to the data."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from symphys.data.columns import Label, as_label
from symphys.data.names import known_label
from symphys.errors import LimitError, ModelError
from symphys.model.model import Model
from symphys.model.values import Domain
from symphys.proof.claims.scope import Scope
from symphys.symbolic.atoms import Array

MAX_GROUPS = 1000
_RIM = 0.01
"""A point within this share of the ranges from a mixture of measured rows counts as inside."""

Labels = dict[str, list[Label]]


def split_domain(model: Model, domain: Domain | None) -> tuple[Domain | None, Labels]:
    """Return the ranges in a domain, and the labels that it allows in each column of groups."""
    if not isinstance(domain, Mapping):
        return domain, {}
    ranges, allowed = dict(domain), {}
    for column, known in model.groups.items():
        if column not in ranges or column in model.inputs:
            continue
        given = ranges.pop(column)
        listed = given if isinstance(given, list | tuple | set | np.ndarray) else [given]
        allowed[column] = [known_label(as_label(label), dict.fromkeys(known)) for label in listed]
        if not allowed[column] or not set(allowed[column]) <= set(known):
            raise ModelError(
                f"The domain of {column!r} is one or more of its labels, so not {given!r}. "
                f"They are: {', '.join(map(repr, known[:20]))}."
            )
    return ranges, allowed


def groups_of(scope: Scope, allowed: Labels) -> Iterator[tuple[dict[str, Label], Scope]]:
    """Yield the labels and the scope of each allowed group, within the model's requirements."""
    count = np.prod([len(allowed.get(k, known)) or 1 for k, known in scope.model.groups.items()])
    if count > MAX_GROUPS:
        raise LimitError(
            f"{count:,} groups are past the limit of {MAX_GROUPS:,}. List some in the domain."
        )
    for labels, own in scope.groups():
        if all(labels[column] in chosen for column, chosen in allowed.items()):
            yield labels, replace(own, where=(*own.where, *own.model.requires))


def beyond(rows: Mapping[str, Array], point: Mapping[str, Any], names: Sequence[str]) -> str:
    """Say how a point lies outside some rows in these inputs, or nothing if it is among them."""
    from scipy.optimize import nnls

    if not names:
        return ""
    known, place = np.array([rows[name] for name in names]), np.array([point[k] for k in names])
    low, high = known.min(axis=1), known.max(axis=1)
    if off := [k for k in range(len(names)) if not low[k] <= place[k] <= high[k]]:
        return ", and ".join(
            f"{names[k]} = {place[k]:.6g} was measured only from {low[k]:.6g} to {high[k]:.6g}"
            for k in off
        )
    offsets = (known - place[:, None]) / np.where(high > low, high - low, 1)[:, None]
    corners = np.vstack([offsets, np.full(known.shape[1], 100.0)])
    if nnls(corners, np.r_[np.zeros(len(names)), 100.0])[1] <= _RIM:
        return ""
    return "each input is within its measured range, but no mixture of measured rows gives them all"
