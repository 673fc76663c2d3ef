# %% [markdown]
# # From rheometer files to an emulsion not yet made
#
# Paredes and others measured a dense emulsion at ten volume fractions
# (doi:10.1103/PhysRevLett.111.015701). We keep one emulsion back, predict its flow curve from the
# other nine, and then look. The data come with the package `rheopy-rheodata`.
#
# First we lay the curves out as a laboratory would have them: a file for each sample, with decimal
# commas and viscosity in mPa s, and a sheet that says what is in each sample.

# %%
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import symphys
from symphys import Param, rheology

measured = rheology.example_family("paredes2013_fig1")
kept_back = measured[measured["phi"] == 0.7]

scratch = tempfile.TemporaryDirectory()
folder = Path(scratch.name)
samples = {}
for number, (phi, curve) in enumerate(measured.drop(kept_back.index).groupby("phi"), 1):
    samples[name := f"emulsion {number}"] = phi
    table = pd.DataFrame(
        {"Shear rate (1/s)": curve["shear_rate"], "Viscosity (mPa s)": 1e3 * curve["viscosity"]}
    )
    table.to_csv(folder / f"{name}.csv", sep=";", decimal=",", index=False)
pd.Series(samples, name="phi").to_csv(folder / "samples.csv", index_label="file")

# %% [markdown]
# ## Read
#
# `read` gives one table in SI units, with the sheet joined to it.

# %%
data = rheology.read(folder, formulations=folder / "samples.csv")
print(data.head())

# %% [markdown]
# ## One curve
#
# Each law finds its own starting values. AICc ranks them, and charges for every parameter.

# %%
ranking = rheology.rank_laws(data[data["phi"] == 0.8])
print(ranking)
ranking.plot()

# %% [markdown]
# ## The family
#
# `fit_family` slides the curves on to one master curve, and learns how they move with the volume
# fraction. The form of its model lets the audit prove that stress rises with rate.

# %%
family = rheology.fit_family(data, by="phi")
print(family)
family.plot(new={"phi": 0.7})

# %% [markdown]
# ## The emulsion that we kept back

# %%
predicted = family.flow_curve(kept_back)
stress = kept_back["stress"].to_numpy()
inside = (predicted["stress_low"] <= stress) & (stress <= predicted["stress_high"])
print(f"Typical error: {np.median(np.abs(predicted['stress'] / stress - 1)):.1%}")
print(f"Readings inside the 90% band: {inside.mean():.0%}")
print(f"Yield stress: {family.yield_stress({'phi': 0.7})[0]:.3g} Pa")

# %% [markdown]
# Most of that error is the level of the whole curve. One viscometer reading on the new batch fixes
# it.

# %%
batch = family.given(kept_back.iloc[[len(kept_back) // 2]])
closer = batch.flow_curve(kept_back)["stress"] / stress
print(f"Typical error, given one reading: {np.median(np.abs(closer - 1)):.1%}")
print("Yield stress between", *np.round(batch.interval({"phi": 0.7}, of="yield_stress"), 2).flat)

# %% [markdown]
# One curve can be luck. Cross-validation holds out a third of the emulsions at a time, and scores
# interpolation between the neighbouring curves and a plain network on the same folds.

# %%
print(symphys.cross_validate(family, data, folds=3))

# %% [markdown]
# Beyond the measured range the bands widen, and `outside` flags the prediction.

# %%
print(family.flow_curve({"phi": [0.75, 0.85], "shear_rate": 1.0}).T)

# %% [markdown]
# ## Parameters against formulation
#
# The yield stress falls steeply towards jamming.

# %%
family.plot_parameters("herschel_bulkley")

# %% [markdown]
# That suggests an equation. Any parameter of a law can be one, and the fit then gives the jamming
# point with its standard error.

# %%
jamming = rheology.fit_law(
    data,
    "herschel_bulkley",
    yield_stress="G * (phi - phi_c)**delta",
    K="K0 * exp(b*(phi - 0.7))",
    params={"G": Param(500, log=True), "phi_c": 0.6, "delta": 2, "K0": Param(3, log=True), "b": 5},
)
print(jamming)

# %% [markdown]
# ## Keep it
#
# The saved fit holds its bands, its flags and its proof. The model also exports to other languages.

# %%
symphys.save(family, folder / "emulsions.json")
print(symphys.load(folder / "emulsions.json").yield_stress({"phi": [0.7, 0.75]}))
source = symphys.export(family.model, "c")
scratch.cleanup()
