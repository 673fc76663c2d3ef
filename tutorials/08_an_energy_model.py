# %% [markdown]
# # An energy model
#
# A rubber's stress is the derivative of its stored energy. A network for the stress knows nothing
# of a test that it has not seen, but one energy serves every test. Here we learn the energy from
# two kinds of test, prove it convex, predict a third kind, and export the stress and its tangent.

# %%
import numpy as np
from matplotlib import pyplot as plt

import symphys
from symphys import Model, Net

# %% [markdown]
# ## Three tests, one formula
#
# A sheet is stretched by L in one direction and by L**k in the other, and keeps its volume. So k is
# -1/2 in a uniaxial test, 1 in a biaxial one and 0 in pure shear. The energy W depends on two
# invariants of the stretch, and P is the force on each unit of original area.

# %%
mechanics = {
    "I1": "L**2 + L**(2*k) + L**(-2 - 2*k)",
    "I2": "L**-2 + L**(-2*k) + L**(2 + 2*k)",
    "P": "2*(L - L**(-3 - 2*k)) * (d(W, I1) + L**(2*k) * d(W, I2))",
}

# %% [markdown]
# The data come from an energy that the fit will not see: Gent's, whose chains lock as they
# straighten, with Mooney's term. The noise is 0.01 MPa.

# %%
nature = Model({"W": "-0.15*60*log(1 - (I1 - 3)/60) + 0.004*(I2 - 3)"} | mechanics)
tests = {
    "L": np.r_[np.linspace(1.05, 5.5, 25), np.linspace(1.05, 3.8, 20)],
    "k": np.repeat([-0.5, 1.0], [25, 20]),
}
tests["P"] = nature.predict(tests) + np.random.default_rng(0).normal(0, 0.01, 45)

# %% [markdown]
# ## Fit under rules
#
# Nobody measures W: the fit sees only its derivatives. We ask that it rises with the first
# invariant and is convex in the two together, as is usual for a stable material. The result says
# what was proved.

# %%
rubber = Model({"W": Net(["I1", "I2"], hidden=(4,))} | mechanics)
result = symphys.fit(rubber, tests, rules=["d(W, I1) > 0", "convex(W, I1, I2)"])
print(result)

# %% [markdown]
# ## A test that was never run
#
# The band is for the true stress in pure shear, without the noise of a measurement.

# %%
shear = {"L": np.linspace(1.05, 5, 60), "k": 0.0}
low, high = result.interval(shear, level=0.9, noise=False)
print(f"Largest error in shear: {abs(result.predict(shear) - nature.predict(shear)).max():.3f} MPa")

figure, axes = plt.subplots(figsize=(4.8, 3.8), layout="constrained")
for k, label, marker in (1, "biaxial, measured", "x"), (-0.5, "uniaxial, measured", "."):
    rows = tests["k"] == k
    axes.plot(tests["L"][rows], tests["P"][rows], marker, color="C0", label=label)
axes.plot(shear["L"], result.predict(shear), "C1", label="shear, predicted")
axes.plot(shear["L"], nature.predict(shear), "k:", label="shear, true")
axes.fill_between(shear["L"], low, high, color="C1", alpha=0.2)
axes.set(xlabel="stretch", ylabel="nominal stress (MPa)")
axes.legend()
plt.show()

# %% [markdown]
# ## The stress and its tangent, as code
#
# A solver that uses Newton's method needs the tangent dP/dL, which holds second derivatives of the
# network. `gradient=True` writes it exactly. The top of the file says what was proved, and where.

# %%
source = symphys.export(result, "c", name="stress", gradient=True)
print(source[: source.index("#include")])

# %% [markdown]
# In C the call is `P = stress_gradient(x, slopes)`. The Python export has the same functions, so we
# use it to find how far a load of 1 MPa stretches the sheet in shear.

# %%
code = {}
exec(symphys.export(result, "python", name="stress", gradient=True), code)
along = code["stress_inputs"].index("L")
stretch = 1.5
for _ in range(6):
    stress, slopes = code["stress_gradient"]({"L": stretch, "k": 0})
    print(f"L = {stretch:.6f}, P = {stress[0]:.6f} MPa, tangent = {slopes[0, along]:.4f} MPa")
    stretch -= (stress[0] - 1) / slopes[0, along]
assert abs(result.predict({"L": stretch, "k": 0})[0] - 1) < 1e-9
