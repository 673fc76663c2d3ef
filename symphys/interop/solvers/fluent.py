"""Writes a user-defined function for Ansys Fluent, round the exported C."""

from symphys.interop.exports.languages.c import CWriter
from symphys.interop.exports.languages.writer import sections
from symphys.interop.exports.lowering.models import add_model
from symphys.interop.exports.lowering.statements import Listing
from symphys.interop.solvers.fluid import Fluid


def to_fluent(fluid: Fluid, name: str) -> str:
    """Return a ``DEFINE_PROPERTY`` of the dynamic viscosity, which needs no density."""
    listing = Listing(f"{name}_curve")
    add_model(listing, listing.name, fluid.model, False)
    values = [
        f"fmax(C_STRAIN_RATE_MAG(cell, thread), {fluid.rest_rate!r})"
        if column == fluid.rate
        else repr(fluid.settings[column])
        for column in fluid.model.inputs
    ]
    return sections(
        [
            "/* A Fluent UDF. Compile it, as it cannot be interpreted, and choose",
            f" * {name}_viscosity as the material's viscosity, in Pa s.",
            *(f" * {remark}" for remark in fluid.remarks),
            " * It is tested with a C compiler, and not in Fluent itself.",
            " */",
        ],
        CWriter(listing).source().rstrip(),
        # Last, since its hundreds of macros could take one of the names above.
        '#include "udf.h"',
        [
            f"DEFINE_PROPERTY({name}_viscosity, cell, thread)",
            "{",
            f"    const double inputs[] = {{{', '.join(values)}}};",
            f"    return (real){listing.name}(inputs);",
            "}",
        ],
    )
