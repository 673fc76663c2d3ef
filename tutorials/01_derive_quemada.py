# %% [markdown]
# # Derive the Quemada chain
#
# A suspension thins as it is sheared, because shear breaks up the clusters that Brownian motion
# builds. We go from that sentence to a flow curve in SymPy, make the result a model, and find
# where it stops being physical.

# %%
import numpy as np
import sympy
from matplotlib import pyplot as plt

import symphys
from symphys import Model
from symphys.rheology import derive_quemada

# %% [markdown]
# ## Structure in steady flow
#
# S is the share of particles that sit in clusters. It relaxes towards S0 in a time tau, and shear
# pulls it towards S_inf. In steady flow the two balance.

# %%
S, S0, S_inf, tau, rate = sympy.symbols("S S0 S_inf tau rate", real=True)
change = (S0 - S) / tau - rate * (S - S_inf)
(structure,) = sympy.solve(change, S)
print("S =", structure)

# %% [markdown]
# ## From structure to viscosity
#
# Clusters trap fluid, so the particles fill more room than their own volume fraction phi.
# Viscosity diverges when that effective fraction reaches the maximum packing phi_m.
#
# A `Model` takes SymPy expressions and text alike. Past phi_m the last formula is finite and
# wrong, so we state where it applies. The values are for spheres of 5 µm in water.

# %%
model = Model(
    {"S": structure, "phi_e": "phi * (1 + C*S)", "eta": "eta_f / (1 - phi_e/phi_m)**2"},
    params={"tau": 582, "S0": 1, "S_inf": 0, "C": 2, "phi_m": 0.64, "eta_f": 1e-3},
    requires=["phi_e < phi_m"],
    domain={"phi": (0.01, 0.205), "rate": (1e-5, 1e3)},
)
print(model)

try:
    model.predict({"phi": 0.3, "rate": 1e-4})
except symphys.SymphysError as error:
    print(error)

# %% [markdown]
# Every link of the chain has a name, so we can look at each, or at any formula of them.

# %%
rates = np.logspace(-5, 1, 200)
figure, panels = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
for axes, quantity in zip(panels, ("phi_e", "eta", "eta*rate"), strict=True):
    for phi in (0.05, 0.15, 0.19, 0.205):
        axes.loglog(rates, model.evaluate(quantity, {"phi": phi, "rate": rates}), label=phi)
    axes.set(xlabel="shear rate (1/s)", ylabel=quantity)
panels[1].legend(title="phi")
plt.show()

# %% [markdown]
# ## Where the law goes wrong
#
# In the right panel the densest sample's stress falls for a while as the rate rises. No uniform
# flow is stable there. The audit proves the first two rules at every point of the domain, and
# gives a point that breaks the third.

# %%
rules = ["d(eta, phi) > 0", "d(eta, rate) <= 0", "d(eta*rate, rate) > 0"]
print(symphys.audit(model, rules))

# %% [markdown]
# SymPy finds the limit. The package's own derivation collapses the chain to one formula in
# theta = tau·rate and chi, the square root of the ratio of the two plateaus. Stress is flat where
# a quadratic in theta vanishes, and that quadratic has positive roots only for chi under 1/9.

# %%
derivation = derive_quemada()
theta, chi = sympy.symbols("theta chi", real=True)
slope = sympy.factor(sympy.diff(theta * derivation["collapsed"], theta))
(quadratic,) = (part for part in sympy.numer(slope).args if sympy.degree(part, theta) == 2)
print("eta =", derivation["collapsed"])
print("slope of the stress =", slope)
print("double root at chi =", sympy.solve(sympy.discriminant(quadratic, theta), chi))

# %% [markdown]
# So the law holds while the plateaus differ less than 81-fold, which here means phi under 0.1969.
# Below that the rule is proved.

# %%
print(symphys.audit(model, rules[2], domain={"phi": (0.01, 0.196)}))

# %% [markdown]
# ## The whole derivation
#
# `derive_quemada` holds every step with its reason, including the stress-driven form that dense
# emulsions need. `symphys.rheology.quemada()` is assembled from it, and `to_latex` typesets it.

# %%
print(derivation)
