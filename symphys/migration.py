"""Brings what was saved in format 1 to the form of format 2, which is all that the loaders read.

Format 2 lets equations and rules say more, so a model's own entries mean what they did.
"""

from collections.abc import Callable
from typing import Any

Saved = dict[str, Any]

_UPGRADES: list[tuple[tuple[str, ...], Callable[[Saved], Saved]]] = []
"""Each change to what is saved, in order, with the kinds of file that it applies to."""


def from_format_1(kind: str, saved: Saved) -> Saved:
    """Return the entries of a file of format 1 as format 2 has them."""
    for kinds, upgrade in _UPGRADES:
        if kind in kinds:
            saved = upgrade(saved)
    return saved
