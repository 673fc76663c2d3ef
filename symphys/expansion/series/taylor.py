"""All the Taylor coefficients of a model, at one point or many."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from symphys.data.columns import Data, all_true, matrix, row_name
from symphys.display import describe_point
from symphys.errors import LimitError, RequirementError
from symphys.expansion.series.arithmetic import obstacle, output_program
from symphys.expansion.series.cancellation import expand_twice, restore_digits
from symphys.expansion.series.polynomial import Polynomial, table_for
from symphys.model.model import as_model

_MOST_COEFFICIENTS = 2**27


def taylor(
    model: Any,
    at: Data,
    degree: int,
    *,
    wrt: Sequence[str] | str | None = None,
    of: str | None = None,
) -> Polynomial:
    """Return the Taylor polynomial of a model, with any digits that cancel restored.

    Parameters
    ----------
    model
        A `Model` or a fit.
    at
        A number for each input, or columns of them for many polynomials at once.
    degree
        The greatest total degree.
    wrt
        The inputs to expand in; by default, all. The others are held at their values.
    of
        An expression to expand in place of the output, such as ``"log(eta)"`` or ``"d(y, x)"``.

    Raises
    ------
    RequirementError
        At a point outside the model's ``requires``, or on a kink or a pole.
    LimitError
        If the coefficients would not fit in memory, or their digits cannot be restored.

    Examples
    --------
    >>> from symphys import Model
    >>> series = taylor(Model({"z": "exp(x) * y**2"}), {"x": 0, "y": 3}, degree=3)
    >>> print(series.coefficient({"x": 2, "y": 1}), series.derivative({"x": 2, "y": 1}))
    3.0 6.0
    """
    model = as_model(model).rates()
    table = table_for(model.inputs, wrt, degree)
    program = output_program(model) if of is None else model.program(of)
    data, points, many = matrix(at, model.inputs)
    if (count := points.shape[1]) * len(table) > _MOST_COEFFICIENTS:
        raise LimitError(
            f"{len(table):,} coefficients at each of {count:,} points would not fit in memory. "
            f"Pass at most {_MOST_COEFFICIENTS // len(table):,} points at a time."
        )
    if model.requires:
        model.predict(data)
    coefficients, errors = expand_twice(program, points, table)
    if not all_true(np.isfinite(coefficients)):
        model.predict(data) if of is None else model.evaluate(of, data)
        row = int(np.isfinite(coefficients).all(axis=0).argmin())
        place = describe_point(dict(zip(model.inputs, points[:, row].tolist(), strict=True)))
        raise RequirementError(
            f"{of or model.output} has no Taylor polynomial of degree {degree} at "
            f"{f'{row_name(data, row)} ({place})' if many else place}: "
            f"{obstacle(program, points[:, row], table)}.\n"
            "Expand about a point to one side, or to a lower degree."
        )
    name = model.output if of is None else str(of).replace("`", "")
    if errors is not None:
        restore_digits(name, program, points, table, coefficients, errors)
    source = model if of is None else None
    centre, coefficients = (
        (points.T, coefficients.T) if many else (points[:, 0], coefficients[:, 0])
    )
    return Polynomial(model.inputs, name, centre, coefficients, table, source)
