"""Brings what was saved in format 1 to the form of format 2, which is all that the loaders read.

Format 2 lets equations and rules say more, so a model's own entries mean what they did.
"""

from collections.abc import Callable
from typing import Any

Saved = dict[str, Any]


def _with_known_errors(saved: Saved) -> Saved:
    """A fit knew no sigmas or batches, and a law's noise had one size whatever the weights."""
    saved, spread = dict(saved), saved["spread"]
    if spread and "slots" in spread:
        noise = {"size": spread["sigma"], "freedom": spread["freedom"], "weighted": False}
        saved["spread"] = {
            "noises": [noise | {"growth": None, "errors": None}],
            "loss": "squared",
            "covariance": {"slots": spread["slots"], "factor": spread["factor"]},
            "freedom": spread["freedom"],
            "learned": [],
            "held": None,
        }
    error = saved.pop("held_out_rmse", None)
    return saved | {
        "sigma": {},
        "batches": None,
        "option_columns": {},
        "held_out": {} if error is None else {saved["target"]: error},
        "loss": "squared",
        "chi_squared": None,
        "freedom": None,
        "patterned": False,
    }


_UPGRADES: list[tuple[tuple[str, ...], Callable[[Saved], Saved]]] = [
    (("fit", "family", "kinetics"), _with_known_errors),
]
"""Each change to what is saved, in order, with the kinds of file that it applies to."""


def from_format_1(kind: str, saved: Saved) -> Saved:
    """Return the entries of a file of format 1 as format 2 has them."""
    for kinds, upgrade in _UPGRADES:
        if kind in kinds:
            saved = upgrade(saved)
    return saved
