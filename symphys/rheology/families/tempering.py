"""Sequential Monte Carlo, from standard normal draws to their posterior."""

from collections.abc import Callable

import numpy as np

from symphys.symbolic.atoms import Array


def posterior(
    log_evidence: Callable[[Array], Array], draws: Array, random: np.random.Generator
) -> tuple[Array, Array]:
    """Temper standard normal draws to their posterior. Return them with their weights."""
    scores, reached, count = log_evidence(draws), 0.0, len(draws)
    while True:
        step = 1 - reached
        while True:
            weights = np.exp(step * (scores - scores.max()))
            weights /= weights.sum()
            if 1 / (weights**2).sum() > min(count / 3, 120):
                break
            step *= 0.7
        if step == 1 - reached:
            return draws, weights
        reached += step
        chosen = resample(weights, count)
        draws, scores = draws[chosen], scores[chosen]
        for _ in range(4):
            difference = draws[random.permutation(count)] - draws[random.permutation(count)]
            moved = random.random(draws.shape) < 0.3
            trial = draws + moved * (0.6 * difference + 0.05 * random.normal(size=draws.shape))
            trial = np.clip(trial, -4.5, 4.5)
            found = log_evidence(trial)
            gain = reached * (found - scores) + (draws**2 - trial**2).sum(axis=1) / 2
            accepted = np.log(random.random(count)) < gain
            draws[accepted], scores[accepted] = trial[accepted], found[accepted]


def resample(weights: Array, count: int) -> np.ndarray:
    return np.searchsorted(np.cumsum(weights), (np.arange(count) + 0.5) / count)
