"""The yield stress that a flow curve shows at its lowest measured rates."""

import numpy as np

from symphys.symbolic.atoms import Array

_DECADES, _POINTS = 3, 19
_EXPONENTS = np.geomspace(0.15, 1.5, 60)
_LEVELLED = 0.4
"""A curve has begun to level off once its flow index is under this."""
_TURNING = 0.15
"""A liquid's flow index rises by this much as the rate falls towards its plateau."""
_LEAST_SHARE = 0.2
EXTRAPOLATION = 0.3


def plateaus(x: Array, curves: Array, ends: Array) -> tuple[Array, Array]:
    """Return each curve's log10 stress at its lowest rate, and the yield stress's share of that.

    The share is that of a Herschel-Bulkley law through the lowest three decades. It is negative
    for a liquid, and moves without jumps from curve to curve, so that a network can copy it.
    """
    spans = np.clip(ends[:, 1] - ends[:, 0], 0.1, _DECADES)
    rates = spans[:, None] * np.linspace(0, 1, _POINTS)
    sampled = zip(ends[:, :1] + rates, curves, strict=True)
    y = np.array([np.interp(at, x, curve) for at, curve in sampled])
    lowest, y = y[:, 0], y - y[:, :1]
    best, share = np.full(len(y), np.inf), np.zeros(len(y))
    flat = np.exp(-np.log(10) * y)
    flats, squares = flat.sum(axis=1), np.vecdot(flat, flat)
    for exponent in _EXPONENTS:
        # The normal equations of the two scales, for relative errors.
        power = flat * np.exp(np.log(10) * exponent * rates)
        powers, mixed, own = power.sum(axis=1), np.vecdot(flat, power), np.vecdot(power, power)
        scale = (flats * own - powers * mixed) / (squares * own - mixed**2)
        errors = scale[:, None] * flat + ((powers - scale * mixed) / own)[:, None] * power - 1
        misfit = np.vecdot(errors, errors)
        share, best = np.where(misfit < best, scale, share), np.minimum(misfit, best)
    indices = np.diff(y[:, ::3]) / np.diff(rates[:, ::3])
    limits = [
        3 * (share - _LEAST_SHARE),
        20 * (_LEVELLED - indices[:, 0]),
        20 * (_TURNING - indices[:, 0] + indices.min(axis=1)),
    ]
    return lowest, np.clip(np.min([share, *limits], axis=0), -0.3, 1)


def bounds(
    yield_stress: Array, lowest: Array, band: tuple[Array, Array], level: float
) -> tuple[Array, Array]:
    """Return bounds on a yield stress, from the band of the stress at the lowest rate.

    The drop from that stress to the yield stress is not measured, so a share of it is in doubt.
    """
    from scipy.special import ndtri

    share = np.minimum(yield_stress / lowest, 1)
    doubt = min(EXTRAPOLATION * ndtri(0.5 + level / 2), 1) * (1 - share)
    return band[0] * np.maximum(share - doubt, 0), np.maximum(
        band[1] * (share + doubt), yield_stress
    )
