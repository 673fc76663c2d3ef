"""Writes OpenFOAM's ``constant/transportProperties``, as a table that needs no compiler."""

import math

import numpy as np

from symphys.errors import ModelError
from symphys.interop.solvers.fluid import Fluid, positive

_ROWS_A_DECADE = 40
"""OpenFOAM joins the rows by straight lines, which then stray by under 0.1% from 1/rate."""
_ABOVE_DATA = 1e3


def to_openfoam(fluid: Fluid, density: float | None) -> str:
    """Return the dictionary of a ``strainRateFunction`` viscosity model."""
    if density is None:
        raise ModelError(
            "OpenFOAM takes the kinematic viscosity, so it needs the density in kg/m3, as in "
            "density=1000."
        )
    density = positive(density, "density")
    highest = _ABOVE_DATA * max(fluid.rates[1], fluid.rest_rate)
    count = math.ceil(_ROWS_A_DECADE * math.log10(highest / fluid.rest_rate)) + 1
    rates = np.geomspace(fluid.rest_rate, highest, count)
    kinematic = (fluid.viscosity(rates) / density).tolist()
    rows = zip([0.0, *rates.tolist()], [kinematic[0], *kinematic], strict=True)
    lines = [
        "// Exported by symphys. Save as constant/transportProperties.",
        *(f"// {remark}" for remark in fluid.remarks),
        f"// Above {highest:g} 1/s it also stays as it is.",
        f"// Each row is a shear rate in 1/s and the viscosity over {density:g} kg/m3, in m2/s.",
        "",
        "FoamFile",
        "{",
        "    version 2.0;",
        "    format ascii;",
        "    class dictionary;",
        "    object transportProperties;",
        "}",
        "",
        "transportModel strainRateFunction;",
        "",
        "strainRateFunctionCoeffs",
        "{",
        "    function table",
        "    (",
        *(f"        ({rate!r} {value!r})" for rate, value in rows),
        "    );",
        "}",
    ]
    return "\n".join(lines) + "\n"
