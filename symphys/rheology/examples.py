"""Measured families of flow curves, from the package rheopy-rheodata."""

from __future__ import annotations

from typing import TYPE_CHECKING

from symphys.errors import optional
from symphys.model.values import one_of

if TYPE_CHECKING:
    import pandas as pd

FAMILIES = (
    "dinkgreve2015_fig2",
    "mason1996_fig5",
    "petekidis2004_fig5",
    "caggioni_carbopol_glycerin_temp",
    "caggioni_wlm_polymer_temp_series",
    "ghosh2019_fig3",
    "pamvouxoglou2021_fig6",
    "paredes2013_fig1",
    "seth2011_S4a",
    "seth2011_S4b",
)
ZERO_CELSIUS = 273.15


def example_family(id: str = "dinkgreve2015_fig2") -> pd.DataFrame:
    """Return the flow curves of one material at several volume fractions or temperatures.

    The columns are ``curve``, ``phi`` or ``temperature`` (K), ``shear_rate`` (1/s), ``stress``
    (Pa) and ``viscosity`` (Pa s). ``attrs["title"]`` and ``attrs["source"]`` give the credit.

    Examples
    --------
    >>> example_family()["phi"].nunique()
    7
    """
    id = one_of(id, FAMILIES, "an example family")
    dataset = optional("rheodata", "rheopy-rheodata").load(id)
    names = {"sample_id": "curve", "shear_rate_1/s": "shear_rate", "stress_Pa": "stress"}
    data = dataset.df.rename(columns=names)[list(names.values())].reset_index(drop=True)
    samples = dataset.meta["samples"]
    if "volume_fraction" in samples[0]:
        column, values = "phi", {s["id"]: s["volume_fraction"] for s in samples}
    else:
        column, values = (
            "temperature",
            {s["id"]: s["temperature_C"] + ZERO_CELSIUS for s in samples},
        )
    data.insert(1, column, data["curve"].map(values).astype(float))
    data["viscosity"] = data["stress"] / data["shear_rate"]
    data.attrs = {"title": dataset.meta["title"], "source": dataset.meta["source"]}
    return data
