"""Chooses the writer for a flow solver."""

from collections.abc import Mapping
from typing import Any

from symphys.errors import ModelError
from symphys.interop.solvers.fluent import to_fluent
from symphys.interop.solvers.fluid import Fluid
from symphys.interop.solvers.openfoam import to_openfoam
from symphys.model.model import as_model

SOLVERS = {"openfoam": "", "fluent": ".c"}
"""Each solver, and the suffix of its file."""


def for_solver(
    thing: Any,
    solver: str,
    name: str = "predict",
    at: Mapping[str, Any] | None = None,
    density: float | None = None,
    rest_rate: float | None = None,
) -> str:
    """Return the file that gives a flow solver the viscosity of the formulation ``at``."""
    fluid = Fluid.of(as_model(thing), at, rest_rate)
    if solver == "openfoam":
        return to_openfoam(fluid, density)
    if density is not None:
        raise ModelError("Fluent takes the dynamic viscosity. Leave density out, and set it there.")
    return to_fluent(fluid, name)
