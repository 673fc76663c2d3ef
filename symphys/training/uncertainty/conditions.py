"""The errors that each condition has of its own, which no smooth function would foresee.

A curve that was measured at one level of an input may be shifted, tilted or bent as a whole. Each
term is a narrow bump along that input, times a constant or a slow wave along one of the others.
"""

from __future__ import annotations

import numpy as np

from symphys.symbolic.atoms import Array
from symphys.training.networks.scaling import coarseness, gaps_of, scale_of

_COARSE = 1.5
_PER_GAP, _MOST_BUMPS = 2, 30
_WIDTH = 0.6
"""In the bumps' spacings. Neighbouring levels then share almost none."""
_MOST_WAVES, _MOST_TERMS = 3, 300


class Conditions:
    """The terms for some ``inputs``, in shape (inputs, rows). There may be none.

    Attributes
    ----------
    frequencies
        One row, with the half periods in each term's wave.
    """

    def __init__(self, inputs: Array) -> None:
        self.scale = scale_of(inputs)
        standard = self.scale.standard(inputs)
        gaps, self.low, self.span = gaps_of(standard), standard.min(axis=1), np.ptp(standard, 1)
        coarse = coarseness(standard, gaps) > _COARSE
        self.fine, self.centres = np.flatnonzero(~coarse), {}
        for place in np.flatnonzero(coarse):
            low, span = self.low[place] - gaps[place], self.span[place] + 2 * gaps[place]
            count = min(round(_PER_GAP * span / gaps[place]), _MOST_BUMPS)
            self.centres[place] = np.linspace(low, low + span, count)
        bumps = sum(map(len, self.centres.values()))
        waves = min(_MOST_TERMS // (bumps * len(self.fine) or 1), _MOST_WAVES)
        self.waves = np.arange(1.0, waves + 1)
        self.frequencies = np.tile([0, *np.tile(self.waves, len(self.fine))], (1, bumps))

    def __call__(self, inputs: Array) -> Array:
        """Return the terms' values, in shape (rows, terms)."""
        standard = self.scale.standard(inputs).T
        shares = np.clip((standard - self.low) / self.span, 0, 1)[:, self.fine, None]
        waves = np.cos(np.pi * shares * self.waves).reshape(len(standard), -1)
        shapes = np.hstack([np.ones((len(standard), 1)), waves])
        bumps = np.hstack([_bumps(standard[:, k], own) for k, own in self.centres.items()])
        return (bumps[:, :, None] * shapes[:, None]).reshape(len(standard), -1)


def _bumps(values: Array, centres: Array) -> Array:
    """Return bumps whose squares sum to one everywhere, so that any new level is as doubtful."""
    distances = np.clip(values, centres[0], centres[-1])[:, None] - centres
    bumps = np.exp(-((distances / (_WIDTH * (centres[1] - centres[0]))) ** 2) / 2)
    return bumps / np.linalg.norm(bumps, axis=1, keepdims=True)
