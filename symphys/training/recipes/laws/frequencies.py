"""Likely frequencies of a signal that is sampled evenly or not."""

import numpy as np

from symphys.symbolic.atoms import Array

_MOST_CYCLES = 2**14
_PEAKS = 8
_PADDING = 8
_MIXES = ((1, 0),) * 8 + ((0.5, 0), (0.5, 0), (2, 0), (0.5, 0.5), (0.5, -0.5), (1, -1))
"""Shares of two peaks. A square shows at twice its frequency, a product at sum and difference."""


def cycles(
    positions: Array, signals: Array, rows: int, count: int, random: np.random.Generator
) -> Array:
    """Draw numbers of cycles over the range of the positions, mostly at a periodogram's peaks.

    The positions may be a sample from so many ``rows``.
    """
    unit = (positions - positions.min()) / np.ptp(positions)
    if not np.isfinite(unit).all():
        return np.ones(count)
    gaps = np.diff(np.sort(unit))
    gaps = gaps[gaps > 1e-9]
    # Even samples cannot tell a frequency past Nyquist's from its alias. Uneven ones can.
    most = min(0.5 / gaps.min(), max(4 * rows, 2 / np.median(gaps)), _MOST_CYCLES)
    most = max(most, 2.0)
    drawn = np.exp(random.uniform(np.log(0.2), np.log(most), count))
    sources = random.integers(3 * len(signals) + 1, size=count) // 3
    for source, signal in enumerate(signals):
        peaks, powers = _peaks(unit, signal, most)
        if len(peaks):
            pairs = random.choice(peaks, (count, 2), p=powers / powers.sum())
            pairs += random.normal(0, 0.08, pairs.shape)
            chosen = np.abs((pairs * random.choice(_MIXES, count)).sum(axis=1))
            drawn = np.where((sources == source) & (chosen <= most), chosen, drawn)
    return drawn


def _peaks(unit: Array, signal: Array, most: float) -> tuple[Array, Array]:
    """Return the highest peaks of the periodogram, from the signal laid on a fine grid."""
    centred = unit - unit.mean()
    signal = signal - signal.mean() - centred * (centred @ signal) / (centred @ centred)
    cells = 2 ** int(np.ceil(np.log2(8 * most)))
    grid = np.bincount(np.rint(unit * cells).astype(int), signal / np.abs(signal).max())
    power = np.abs(np.fft.rfft(grid, _PADDING * cells)[: int(_PADDING * most) + 2]) ** 2
    peaks = 1 + np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] >= power[2:]))
    peaks = peaks[np.argsort(-power[peaks])[:_PEAKS]]
    return peaks / _PADDING, power[peaks]
