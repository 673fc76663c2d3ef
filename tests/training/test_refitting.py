"""A fit that is repaired or cross-validated keeps what it was told of its rows."""

import numpy as np
import pytest

from symphys import Model, Param, cross_validate, fit, repair
from symphys.errors import DataError

T = np.arange(0.0, 30, 2)
DECAY = Model({"n": "a*exp(-t/tau) + b"}, params={"a": 40, "tau": 5, "b": 3})
DATA = {"t": T, "n": np.random.default_rng(0).poisson(60 * np.exp(-T / 6) + 6), "s": 5 - T / 8}
OPTIONS = [
    {"target": "log(n)"},
    {"loss": "poisson"},
    {"sigma": {"n": "s", "t": 0.1}},
    {"weights": 1 + T},
]


@pytest.mark.parametrize("options", [*OPTIONS, {"rules": "b >= 9"}])
def test_a_fit_is_cross_validated_as_it_was_fitted(options):
    of_fit = cross_validate(fit(DECAY, DATA, **options), DATA, folds=2)
    spelled, plain = (cross_validate(DECAY, DATA, folds=2, **own) for own in (options, {}))
    assert of_fit.predictions == pytest.approx(spelled.predictions, rel=1e-3)
    assert of_fit.predictions != pytest.approx(plain.predictions, rel=1e-3)


@pytest.mark.parametrize("options", OPTIONS)
def test_a_fit_is_repaired_as_it_was_fitted(options):
    first = fit(DECAY, DATA, **options)
    repaired, ruled = repair(first, DATA, "b >= 9"), fit(DECAY, DATA, rules="b >= 9", **options)
    assert repaired.params == pytest.approx(ruled.params, rel=0.01)
    unchanged = repair(first, DATA, "n > 0")
    assert (unchanged.stderr, unchanged.held_out) == (first.stderr, first.held_out)


def test_weights_by_position_are_not_put_on_other_rows():
    first, others = fit(DECAY, DATA, weights=1 + T), {k: v[::-1] for k, v in DATA.items()}
    with pytest.raises(DataError, match="Give weights again"):
        cross_validate(first, others)
    again = [cross_validate(own, others, weights=1 + T[::-1]).rmse for own in (first, DECAY)]
    assert again[0] == pytest.approx(again[1], rel=1e-3)


def test_a_fit_with_groups_is_repaired_and_knows_the_range_of_each():
    line = Model({"y": "a*x + b"}, params={"a": Param(1, per="lot"), "b": 0})
    x = np.array([1.0, 2, 3, 1, 5, 9])
    data = {"x": x, "lot": [*"pppqqq"], "y": [0.9, 3.1, 5, 1.9, 14, 26.1]}
    result = fit(line, data)
    assert result.outside({"x": 8, "lot": ["p", "q", "new"]}).tolist() == [True, False, True]
    assert result.outside({"x": [2, 8], "lot": "p"}).tolist() == [False, True]
    assert repair(result, data, "y >= 1.2*x").audit.verdict == "proved"
