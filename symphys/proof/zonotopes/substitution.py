"""Back-substitution through the ReLUs that can switch in one box, for 16 quantities at a time.

Such a ReLU is ``slope*z + gap*(1 + u)``, which defines an unknown u in [-1, 1]. It is also above
every line through the origin with a slope from 0 to 1, so a positive multiple of u can be traded
for a multiple of z. docs/soundness.md derives the bound.
"""

import math

from symphys.kernels.cache import helper
from symphys.kernels.lanes import if_less, least, load, most, muladd, repeated, size, store
from symphys.proof.zonotopes.relaxations import TINY
from symphys.symbolic.atoms import Array

# Notes on each switch: its slope, just under 1/gap, and the slack, radius and terms of its z.
SLOPE, SCALE, DOUBT, RADIUS, TERMS = range(5)
# Lanes of coefficients: as asked, after substitution and the best so far. Then for each switch the
# line chosen, the multiple of z, and where the bound is reached.
ASKED, TRADED, BEST, TILT, SHARE, PLACE = range(6)
# These choose among lines, all of which are sound. They were found by measurement.
_STRIDE, _SLOWING = 0.4, 0.8


@helper
def _substitute(
    lanes: Array, switches: Array, notes: Array, given: int, count: int, rounding: float
) -> None:
    """Trade away every switch, the last first, and keep the line if its least value is the best."""
    extent = repeated(0.0)
    for term in range(count):
        store(lanes, (TRADED, term), load(lanes, (ASKED, term)))
        extent += size(load(lanes, (ASKED, term)))
    lost = muladd(extent, rounding, TINY)
    end = count
    while end > given:
        # The switches of one layer have the same terms, and none is a term of another.
        first = int(notes[end - 1, TERMS])
        for own in range(first, end):
            weight = load(lanes, (TRADED, own))
            share = most(0.0, weight) * load(lanes, (TILT, own)) * notes[own, SCALE]
            lost += muladd(size(share) + TINY, notes[own, DOUBT], size(weight))
            store(lanes, (SHARE, own), share)
        for one in range(0, first, 2):
            two = min(one + 1, first - 1)
            left, right = load(lanes, (TRADED, one)), load(lanes, (TRADED, two))
            for own in range(first, end):
                share = load(lanes, (SHARE, own))
                left = muladd(share, switches[own, one], left)
                right = muladd(share, switches[own, two], right)
            store(lanes, (TRADED, one), left)
            store(lanes, (TRADED, two), right)
        end = first
    offset = load(lanes, (TRADED, 0)) - muladd(lost, rounding, lost)
    store(lanes, (TRADED, 0), offset)
    reach = repeated(0.0)
    for term in range(1, given):
        reach += size(load(lanes, (TRADED, term)))
    bound, best = offset - muladd(reach + size(offset), rounding, reach), load(lanes, (BEST, count))
    store(lanes, (TRADED, count), bound)
    for term in range(count + 1):
        kept = if_less(best, bound, load(lanes, (TRADED, term)), load(lanes, (BEST, term)))
        store(lanes, (BEST, term), kept)


@helper
def _tilt(
    lanes: Array, switches: Array, notes: Array, given: int, count: int, stride: float
) -> None:
    """Turn each switch's line towards the side of the kink on which the bound is reached."""
    store(lanes, (PLACE, 0), 1.0)
    for term in range(1, given):
        store(lanes, (PLACE, term), if_less(load(lanes, (TRADED, term)), 0.0, 1.0, -1.0))
    for own in range(given, count):
        slope, terms = notes[own, SLOPE], int(notes[own, TERMS])
        # Two sums, so that neither waits for its last addition.
        z, rest = repeated(switches[own, 0] * (terms % 2)), repeated(0.0)
        for term in range(terms % 2, terms, 2):
            z = muladd(load(lanes, (PLACE, term)), switches[own, term], z)
            rest = muladd(load(lanes, (PLACE, term + 1)), switches[own, term + 1], rest)
        z += rest
        tilt = load(lanes, (TILT, own))
        below = muladd(tilt * z, notes[own, SCALE], -1.0)
        store(lanes, (PLACE, own), if_less(load(lanes, (TRADED, own)), 0.0, 1.0, below))
        tilt += if_less(z, 0.0, -stride, stride)
        store(lanes, (TILT, own), least(1 - slope, most(-slope, tilt)))


@helper
def lower_lines(
    lanes: Array,
    switches: Array,
    notes: Array,
    given: int,
    count: int,
    rounding: float,
    rounds: int,
) -> None:
    """Bound the ``count`` terms in ASKED below, by a line in the first ``given``.

    BEST then holds the line, the weight that each switch had, and last the line's least value,
    which is minus infinity if there is no line.
    """
    store(lanes, (BEST, count), -math.inf)
    for own in range(given, count):
        slope = notes[own, SLOPE]
        store(lanes, (TILT, own), min(1.0, max(0.0, 2 * slope - 0.5)) - slope)
    for turn in range(rounds if count > given else 1):
        if turn:
            _tilt(lanes, switches, notes, given, count, _STRIDE * _SLOWING ** (turn - 1))
        _substitute(lanes, switches, notes, given, count, rounding)
