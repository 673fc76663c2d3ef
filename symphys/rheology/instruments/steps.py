"""Tells sweeps from holds and rests, by how the shear rate moves from one reading to the next."""

import numpy as np
from numpy.typing import NDArray

from symphys.symbolic.atoms import Array

STEPS = ("up", "down", "hold", "rest")
UP, DOWN, HOLD, REST = range(4)
SAME_RATE = 0.02
"""Rates whose logarithms differ by less are one set point."""

_STILL = 1e-9
_FEWEST_HELD = 5
_LONGER = 4
"""A hold has this many times the readings of the stairs round it."""
_CREEP = 0.002
_TURN = 0.4
"""A sweep has ended once the rate has gone back by this share of its range."""


def classify(rate: Array, stress: Array) -> tuple[np.ndarray, np.ndarray]:
    """Return each reading's place in `STEPS`, and the number of its step, along one curve.

    Examples
    --------
    >>> rate = np.array([0, 9, 9, 9, 9, 9, 1, 2, 4, 8, 3, 1.0])
    >>> " ".join(STEPS[kind] for kind in classify(rate, rate)[0])
    'rest hold hold hold hold hold up up up up down down'
    """
    kinds, legs = np.full(len(rate), REST), np.zeros(len(rate), int)
    if _is_plain_sweep(rate, stress):
        return np.full(len(rate), UP if rate[-1] > rate[0] else DOWN), legs
    if len(rate) >= _FEWEST_HELD and np.mean(rate[1:] * rate[:-1] < 0) > 0.3:
        return kinds, legs
    moving = np.flatnonzero(np.abs(rate) > _STILL)
    x = np.log(np.abs(rate[moving]))
    held = _held(x, stress[moving])
    kinds[moving[held]] = HOLD
    if not held.all():
        kinds[moving[~held]], legs[moving[~held]] = _sweeps(x[~held])
    known = np.isfinite(rate)
    if known.any():
        above = np.maximum.accumulate(np.where(known, np.arange(len(rate)), known.argmax()))
        kinds, legs = kinds[above], legs[above]
    changed = (np.diff(kinds) != 0) | (np.diff(legs) != 0)
    return kinds, np.r_[0, np.cumsum(changed)]


def _is_plain_sweep(rate: Array, stress: Array) -> bool:
    """Most curves are one, and this is the quick way to tell."""
    rising = rate if rate[-1] > rate[0] else rate[::-1]
    moves = len(rate) > 1 and rising[0] > _STILL and (rising[1:] > 1.05 * rising[:-1]).all()
    return bool(moves and abs(stress[-1] - stress[0]) > _CREEP * abs(stress[0]))


def _runs(flags: np.ndarray) -> np.ndarray:
    return np.r_[0, np.cumsum(flags)]


def _held(x: Array, stress: Array) -> NDArray[np.bool_]:
    if len(x) < 2 or (len(x) >= _FEWEST_HELD and np.ptp(stress) < _CREEP * abs(stress[0])):
        return np.ones(len(x), bool)
    change = np.diff(x)
    moves = np.abs(change) > SAME_RATE
    if moves.all():
        return np.zeros(len(x), bool)
    # A dense ramp moves little at each reading, but always one way.
    way = np.where(moves, 0, np.sign(change))
    run = _runs(np.diff(way) != 0)
    ramps = (np.bincount(run) > _FEWEST_HELD) & (np.abs(np.bincount(run, change)) > SAME_RATE)
    moves |= ramps[run] & (way != 0)
    stair = _runs(moves)
    counts = np.bincount(stair)
    if len(counts) == 1:
        return np.ones(len(x), bool)
    usual = np.sort(counts)[(len(counts) - 1) // 2]
    # A slow and noisy ramp also pauses, but briefly, and with no jump on either side.
    jumps = np.abs(change[moves]) > 5 * SAME_RATE
    apart = np.r_[jumps, False] | np.r_[False, jumps] | (5 * counts > len(x))
    held = (apart & (counts >= max(_FEWEST_HELD, _LONGER * usual)))[stair]
    # A motor takes a reading or two to reach its speed.
    return held | (held.any() and np.count_nonzero(~held) < 3)


def _sweeps(x: Array) -> tuple[np.ndarray, np.ndarray]:
    """Cut the log rates at their turning points."""
    turns, far, way, reach = [0], 0, 0, _TURN * np.ptp(x)
    values, change = x.tolist(), np.diff(x)
    for row in [*(1 + np.flatnonzero(change[1:] * change[:-1] <= 0)).tolist(), len(x) - 1]:
        value = values[row]
        if not way and abs(value - values[0]) > reach:
            way = 1 if value > values[0] else -1
        if way * (value - values[far]) > 0:
            far = row
        elif way * (values[far] - value) > reach:
            # Where the last rate is read twice, the second reading starts the way back.
            turns.append(far)
            far, way = row, -way
    ends = np.array([*turns[1:], len(x) - 1])
    rising = x[ends] >= x[turns]
    leg = np.searchsorted(ends, np.arange(len(x)))
    # A jump back to the start is no sweep of its own.
    jump = (ends - turns == 1) & (ends < len(x) - 1)
    leg += jump[leg]
    return np.where(rising[leg], UP, DOWN), leg


def by_curve(rate: Array, stress: Array, curves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Classify each curve's readings. No two curves share the number of a step."""
    kinds, numbers, count = np.zeros(len(rate), int), np.zeros(len(rate), int), 0
    order = np.argsort(curves, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(curves[order])) + 1):
        kinds[rows], own = classify(rate[rows], stress[rows])
        numbers[rows], count = count + own, count + own[-1] + 1
    return kinds, numbers


def restarts(rate: Array, stress: Array) -> NDArray[np.bool_]:
    """Tell, between each reading and the next, whether a measurement may have begun afresh."""
    kinds, numbers = classify(rate, stress)
    fresh = np.diff(numbers) > 0
    jumps = np.abs(np.diff(np.log(np.maximum(np.abs(np.nan_to_num(rate)), _STILL))))
    if (moves := jumps > SAME_RATE).any():
        fresh |= jumps > 3 * np.median(jumps[moves])
    # The reading at a turning point may belong to either side.
    return fresh | np.r_[fresh[1:], False] | np.r_[False, fresh[:-1]] | (kinds == HOLD).all()
