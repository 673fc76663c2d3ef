"""Revives idle units. Strong decay sends them to exactly zero, where they have no gradient."""

import math

import numpy as np

from symphys.symbolic.atoms import Array
from symphys.training.optimisers.interface import Space

IDLE = 1e-3


def jolted(
    vector: Array, space: Space, decay: float, random: np.random.Generator, idle: float = IDLE
) -> Array:
    """Move the weights that are smaller than ``idle`` at random, by less under weaker decay."""
    jolt = random.normal(0, min(0.1, math.sqrt(decay)), len(vector))
    return space.clip(vector + (space.is_weight & (np.abs(vector) < idle)) * jolt)
