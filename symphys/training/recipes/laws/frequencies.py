"""Likely frequencies of a signal that is sampled evenly or not."""

import numpy as np

from symphys.symbolic.atoms import Array

_MOST_CYCLES = 2**14
_PEAKS = 8
_PADDING = 8
_SIGNIFICANT = 12.0
_HARMONICS = (1.0, 1.0, 1.0, 1.0, 1.0, 0.5, 0.5, 2.0)
"""A squared wave shows at twice its frequency."""
_BEATS = ((0.5, 0.5), (0.5, -0.5), (1.0, -1.0), (1.0, 0.0))
"""A product of waves shows at the sum and the difference of their frequencies."""


class Signals:
    """The ``values`` of some signals at a sample from so many ``rows``, and their periodograms."""

    def __init__(self, values: Array, rows: int) -> None:
        self.values, self.rows = values, rows
        self._known: dict[bytes, list[tuple[Array, Array]]] = {}

    def peaks(self, unit: Array, most: float) -> list[tuple[Array, Array]]:
        """Positions that differ by a factor, a sign or a shift share their peaks."""
        key = np.rint(1e7 * np.abs(unit - unit[0])).tobytes()
        if key not in self._known:
            self._known[key] = [_peaks(unit, signal, most) for signal in self.values]
        return self._known[key]


def cycles(positions: Array, signals: Signals, count: int, random: np.random.Generator) -> Array:
    """Draw numbers of cycles over the range of the positions, mostly at a periodogram's peaks."""
    unit, rows = (positions - positions.min()) / np.ptp(positions), signals.rows
    if not np.isfinite(unit).all():
        return np.ones(count)
    gaps = np.diff(np.sort(unit))
    gaps = gaps[gaps > 1e-9]
    # Even samples cannot tell a frequency past Nyquist's from its alias. Uneven ones can.
    most = min(0.5 / gaps.min(), max(4 * rows, 2 / np.median(gaps)), _MOST_CYCLES)
    most = max(most, 2.0)
    drawn = np.exp(random.uniform(np.log(0.2), np.log(most), count))
    # A wave along several inputs shows in no one periodogram, and has few cycles along each.
    few = random.uniform(0, min(np.sqrt(rows) / 2, most), count)
    drawn = np.where(random.random(count) < 0.6, few, drawn)
    sources = random.integers(3 * len(signals.values) + 1, size=count) // 3
    for source, (peaks, powers) in enumerate(signals.peaks(unit, most)):
        if len(peaks):
            trusted = random.random(count) < (1.0 if powers[0] > _SIGNIFICANT else 0.3)
            chosen = random.choice(peaks, count, p=powers / powers.sum())
            chosen = (chosen + random.normal(0, 0.08, count)) * random.choice(_HARMONICS, count)
            drawn = np.where((sources == source) & trusted & (chosen <= most), chosen, drawn)
        if len(peaks) > 1 and not source:
            # The same draws for every wave of the law, so that they can make a beat together.
            beats = np.abs(random.choice(_BEATS, len(drawn[::4])) @ peaks[:2])
            drawn[::4], sources[::4] = beats, -1
    return drawn


def _peaks(unit: Array, signal: Array, most: float) -> tuple[Array, Array]:
    """Return the highest peaks of the periodogram, and their powers over that of noise."""
    centred = unit - unit.mean()
    signal = signal - signal.mean() - centred * (centred @ signal) / (centred @ centred)
    cells = 2 ** int(np.ceil(np.log2(8 * most)))
    signal /= np.abs(signal).max()
    grid = np.bincount(np.rint(unit * cells).astype(int), signal)
    power = np.abs(np.fft.rfft(grid, _PADDING * cells)[: int(_PADDING * most) + 2]) ** 2
    peaks = 1 + np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] >= power[2:]))
    peaks = peaks[np.argsort(-power[peaks])[:_PEAKS]]
    return peaks / _PADDING, power[peaks] / (signal @ signal)
