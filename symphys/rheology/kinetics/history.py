"""A history of shear rates, as a chain of steps at a constant rate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symphys.data.columns import columns, find_column, labels, row_name
from symphys.errors import DataError, LimitError
from symphys.model.values import as_name, as_number, one_of
from symphys.symbolic.atoms import Array

STEP_INPUTS = ("S_before", "shear_rate", "duration")
FOREVER = 1e30
MOST_STEPS = 4_000_000
_RAMP_STEPS = 32

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Protocol:
    """How to read a table as histories. See `simulate`."""

    by: str | None = None
    preshear: float | str | None = None
    between: str = "hold"

    def __post_init__(self) -> None:
        if self.by is not None:
            as_name(self.by)
        if not isinstance(self.preshear, str | None):
            object.__setattr__(self, "preshear", as_number(self.preshear, "preshear"))


@dataclass(frozen=True, eq=False)
class Steps:
    """Steps in order, each with a ``shear_rate``, a ``duration`` and the model's other inputs.

    Each history opens with a step that lasts for ever, which forgets the one before. ``ends``
    holds the step at whose end each row of the table is read. ``clock`` and ``history`` give each
    row's time within its history, and that history's place in ``names``.
    """

    columns: dict[str, Array]
    ends: Indices
    clock: Array
    history: Indices
    names: list[Any]


def steps_of(table: Any, protocol: Protocol, inputs: Sequence[str]) -> Steps:
    """Return the steps that lead to each row of a table."""
    others = [name for name in inputs if name not in STEP_INPUTS]
    preshear = protocol.preshear
    wanted = ["time", "shear_rate", *others, *([as_name(preshear)] if _is_name(preshear) else [])]
    found = columns(table, wanted)
    count = len(found["time"])
    if not count:
        raise DataError("The history has no rows.")
    names, history = _labels(table, protocol.by or "curve", count, protocol.by is not None)
    order = np.argsort(history, kind="stable")
    opens = np.diff(history[order], prepend=-1) > 0
    duration = _durations(table, found["time"], order, opens, preshear is not None)

    rate = found["shear_rate"][order]
    before = rate
    if preshear is not None:
        given = found[wanted[-1]][order] if _is_name(preshear) else preshear
        before = np.full(count, given)
    ramp = one_of(protocol.between, ("hold", "ramp"), "a way to pass between rows") == "ramp"
    sizes = 1 + np.where(opens, 1, _RAMP_STEPS * ramp)
    if sizes.sum() > MOST_STEPS:
        raise LimitError(
            f"The history takes {sizes.sum():,} steps, and the limit is {MOST_STEPS:,}. Thin it"
            + (", or use between='hold', which suits dense readings." if ramp else ".")
        )
    ends = np.cumsum(sizes) - 1
    chain = {name: np.repeat(found[name][order], sizes) for name in ("shear_rate", *others)}
    chain["duration"] = np.repeat(duration, sizes)
    chain["shear_rate"][ends[opens] - 1], chain["duration"][ends[opens] - 1] = (
        before[opens],
        FOREVER,
    )
    if ramp:
        # Short steps at both ends serve a start from rest, and a structure that keeps up.
        edges = (1 - np.cos(np.linspace(0, np.pi, _RAMP_STEPS + 1))) / 2
        inner = np.flatnonzero(~opens)[:, None]
        places = ends[inner] + np.arange(-_RAMP_STEPS, 0)
        middles = (edges[1:] + edges[:-1]) / 2
        chain["shear_rate"][places] = rate[inner - 1] + middles * (rate[inner] - rate[inner - 1])
        chain["duration"][places] = duration[inner] * np.diff(edges)
        chain["duration"][ends[inner]] = 0

    elapsed = np.cumsum(duration)
    clock = elapsed + (found["time"][order] - elapsed)[opens][history[order]]
    back = np.argsort(order)
    return Steps(chain, ends[back], clock[back], history, names)


def _is_name(preshear: Any) -> bool:
    return isinstance(preshear, str)


def _labels(table: Any, name: str, count: int, needed: bool = False) -> tuple[list[Any], Indices]:
    if not needed and find_column(table, name) is None:
        return [""], np.zeros(count, np.intp)
    names, codes = labels(table, as_name(name))
    if codes.shape not in ((), (count,)):
        raise DataError(f"Column {name!r} has {len(codes)} rows, and the history has {count}.")
    return names, np.full(count, codes)


def _durations(table: Any, time: Array, order: Indices, opens: Any, from_zero: bool) -> Array:
    """Return the time since the row before. An instrument may restart its clock at each curve."""
    duration = np.diff(time[order], prepend=0.0)
    restarts = (np.diff(_labels(table, "curve", len(time))[1][order], prepend=-1) != 0) & ~opens
    fresh = np.where(opens, from_zero, restarts & (duration <= 0))
    duration = np.where(fresh, time[order], np.where(opens, 0.0, duration))
    if (duration < 0).any():
        where = row_name(table, int(order[duration.argmin()]))
        raise DataError(
            f"Time runs backwards at {where}. Sort the rows, name the column that tells the "
            "histories apart with by=, and count time from the end of any preshear."
        )
    return duration
