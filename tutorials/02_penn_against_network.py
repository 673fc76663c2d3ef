# %% [markdown]
# # A PeNN against a plain network
#
# A physics-encoded neural network (PeNN) is a chain of known equations, with a network only where
# the physics is unknown. We give one and a plain network the same noisy flow curves, and ask both
# about samples that nobody measured.

# %%
import numpy as np
from matplotlib import pyplot as plt

import symphys
from symphys import Model, Net, Param
from symphys.rheology import paper_suspension

# %% [markdown]
# ## The measurements
#
# A known suspension stands in for the laboratory. Two settings of the recipe, p1 and p2, decide
# how clustered it is at rest and at high shear. We measure nine recipes at three volume fractions
# and ten shear rates, with 2% noise.

# %%
truth, random = paper_suspension(case=2), np.random.default_rng(0)
grid = np.meshgrid([0, 0.5, 1], [0, 0.5, 1], [0.05, 0.1, 0.15], np.logspace(-5, 1, 10))
data = {name: g.ravel() for name, g in zip(("p1", "p2", "phi", "rate"), grid, strict=True)}
data["eta"] = truth.predict(data) * random.lognormal(0, 0.02, 270)

# %% [markdown]
# ## Two models
#
# We know how structure gives viscosity, but not how the recipe gives structure. So the PeNN's
# network sees p1 and p2 alone. C and phi_m are fixed, since the network could absorb them.
# The plain network has to learn everything. The target makes both fit relative errors.

# %%
penn = Model(
    {
        "S0, S_inf": Net(["p1", "p2"], hidden=(6,), bounds=(0, 1)),
        "S": "(S0 + tau*rate*S_inf) / (1 + tau*rate)",
        "phi_e": "phi * (1 + C*S)",
        "eta": "eta_f / (1 - phi_e/phi_m)**2",
    },
    params={
        "tau": Param(1, log=True),
        "eta_f": Param(1, log=True),
        "C": Param(2, fixed=True),
        "phi_m": Param(0.64, fixed=True),
    },
    requires=["phi_e < phi_m"],
)
plain = Model({"eta": Net(["p1", "p2", "phi", "rate"], log=["rate"])})

fits = {"PeNN": symphys.fit(penn, data, "log10(eta)")}
fits["plain network"] = symphys.fit(plain, data, "log10(eta)")
print(fits["PeNN"])

# %% [markdown]
# The PeNN's parameters mean something: the true tau is 582 s and the solvent's viscosity 1 mPa s.
#
# ## Samples that nobody measured
#
# Between the measured volume fractions both models do well. Beyond them, the plain network cannot
# know that the suspension is about to jam.

# %%
new = {"p1": random.random(2000), "p2": random.random(2000)}
new["rate"] = 10 ** random.uniform(-5, 1, 2000)
for low, high in ((0.05, 0.15), (0.15, 0.2)):
    new["phi"] = random.uniform(low, high, 2000)
    for name, result in fits.items():
        error = np.sqrt(np.mean(np.log(result.predict(new) / truth.predict(new)) ** 2))
        print(f"phi from {low} to {high}: the {name} is off by {error:.1%}")

figure, panels = plt.subplots(1, 2, figsize=(9.6, 3.8), sharey=True, layout="constrained")
for axes, (name, result) in zip(panels, fits.items(), strict=True):
    for phi in (0.05, 0.125, 0.18, 0.2):
        curve = {"p1": 0.8, "p2": 0.3, "phi": phi, "rate": np.logspace(-5, 1, 25)}
        (line,) = axes.loglog(curve["rate"], result.predict(curve), label=f"phi = {phi}")
        axes.loglog(curve["rate"], truth.predict(curve), ".", color=line.get_color())
    axes.set(title=f"{name} (dots: the truth)", xlabel="shear rate (1/s)")
panels[0].set_ylabel("viscosity (Pa s)")
panels[0].legend()
plt.show()

# %% [markdown]
# ## Look inside
#
# The network's outputs are physical quantities that were never measured. `part` cuts one out as a
# model of its own.

# %%
recipes = {"p1": np.linspace(0, 1, 21), "p2": np.linspace(0, 1, 21)}
figure, axes = plt.subplots(figsize=(4.8, 3.8), layout="constrained")
for name in ("S0", "S_inf"):
    (line,) = axes.plot(recipes["p1"], fits["PeNN"].model.part(name).predict(recipes), label=name)
    axes.plot(recipes["p1"], truth.part(name).predict(recipes), ".", color=line.get_color())
axes.set(xlabel="p1 = p2", ylabel="structure (dots: the truth)")
axes.legend()
plt.show()

# %% [markdown]
# ## The catch
#
# These data came from the PeNN's own equations, which is the kindest possible test. With real
# data there is no truth to compare with, so hold out whole samples, here one volume fraction at a
# time. A wrong law shows up as errors well above the noise, which is 0.009 in log10. The plain
# network is scored on the same folds.

# %%
rivals = {"plain network": plain}
print(symphys.cross_validate(penn, data, by="phi", target="log10(eta)", baselines=rivals))

# %% [markdown]
# `symphys study penn` repeats this comparison over many sizes of data, and with a wrong law.
