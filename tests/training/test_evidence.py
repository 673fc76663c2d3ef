"""The likeliest priors and correlations, against the dense formulas that they stand for."""

import numpy as np
import pytest

from symphys.training.rows.curves import Chain
from symphys.training.uncertainty.evidence import _Whole
from symphys.training.uncertainty.sharing import Serial


def test_units_of_low_rank_give_the_same_posterior_from_few_rows():
    random = np.random.default_rng(0)
    units, values = random.normal(size=(50, 6)) @ random.normal(size=(6, 30)), random.random(50)
    sizes = np.exp(random.normal(size=30))
    covariance = np.linalg.inv(np.eye(30) + (units * sizes).T @ (units * sizes))
    few = _Whole(units.T @ units, units.T @ values).condensed()
    mean, narrowed, volume = few.given(sizes)
    assert len(few.rows) == 6
    assert mean == pytest.approx(covariance @ (values @ units * sizes))
    assert narrowed == pytest.approx(1 - covariance.diagonal())
    assert volume == pytest.approx(-np.linalg.slogdet(covariance)[1])


def test_the_deviance_along_two_curves():
    rows, columns = np.arange(12), np.random.default_rng(0).normal(size=(3, 12))
    serial = Serial(Chain(rows, rows % 7 > 0), 0.8, 0.6)
    remembered = 0.6 ** np.abs(rows - rows[:, None]) * (rows // 7 == rows[:, None] // 7)
    correlations = 0.2 * np.eye(12) + 0.8 * remembered
    gram = columns @ np.linalg.solve(correlations, columns.T)
    whole, fitted, volume = (np.linalg.slogdet(m)[1] for m in (gram, gram[:2, :2], correlations))
    assert serial.surprise(columns) == pytest.approx(volume + fitted + 10 * (whole - fitted))
    assert serial.between(columns.T) == pytest.approx(columns @ correlations @ columns.T)
