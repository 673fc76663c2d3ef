"""A residual that is zero only in floating point has no root there."""

import pytest

from symphys import Model, Root, SymphysError


@pytest.mark.parametrize(
    ("residual", "bracket", "a", "root"),
    [
        ("exp(-8000/r)*(1 - r/a)", (1, 2000), 300, 300),
        ("exp(-8000/r)*(1 - r/a)", (0, 2000), 2000, 2000),
        ("exp(-r)*(r - a)", (0, 1e6), 7, 7),
        ("exp(-r**2)*(r - a)", (-100, 100), 1.5, 1.5),
        ("exp(-r**2)*(r - a)", (-100, 100), 0, 0),
        ("r**3 - a", (0, 1e30), 0, 0),
        ("r**3 - a", (-1, 1), 0, 0),
        ("r - sin(r) - a", (0, 3), 0, 0),
        ("r**2 - a", (0, "a"), 0, 0),
        ("(r - a)**2", (2, 5), 2, 2),
    ],
)
def test_the_true_root_is_found(residual, bracket, a, root):
    assert Model({"r": Root(residual, bracket)}).predict({"a": a}) == pytest.approx(root, 1e-12)


@pytest.mark.parametrize(
    ("residual", "bracket", "a"),
    [
        ("exp(-8000/r)*(1 - r/a)", (1, 2000), 3000),
        ("exp(-8000/r)*(1 - r/a)", (1, 2000), 5),
        ("exp(-8000/r)*(1 - r/a)", (1, 8), 5),
        ("exp(-r) - a", (0, 1000), 0),
        ("exp(-1/(r**2 + 1e-9))*(r - a)", (-9, 9), 5),
    ],
)
def test_underflow_is_no_root(residual, bracket, a):
    with pytest.raises(SymphysError, match="root"):
        Model({"r": Root(residual, bracket)}).predict({"a": a})
