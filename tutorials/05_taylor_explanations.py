# %% [markdown]
# # Explain a network with Taylor polynomials
#
# A network that fits its data can still have learned the wrong physics between the points. Here
# one learns the amplitude of a driven oscillator. We read it as polynomials, find its resonance,
# and check two signs.

# %%
import numpy as np

import symphys
from symphys import Model, Net

oscillator = Model({"amplitude": "1 / sqrt((1 - frequency**2)**2 + (2*damping*frequency)**2)"})
random = np.random.default_rng(0)
data = {"frequency": random.uniform(0.1, 2, 300), "damping": random.uniform(0.1, 0.6, 300)}
data["amplitude"] = oscillator.predict(data) + random.normal(0, 0.02, 300)

net = Net(["frequency", "damping"], hidden=(15, 15), log=False, members=1)
model = symphys.fit(Model({"amplitude": net}), data).model

# %% [markdown]
# ## One point
#
# `taylor` gives every mixed derivative at once, exact for the network. The law itself is a `Model`
# too, so we can see how well the network has learned each. Slopes are learned well, and high
# derivatives poorly: they describe the network, and say little about the oscillator.

# %%
point = {"frequency": 0.6, "damping": 0.3}
series = symphys.taylor(model, point, degree=5)
law = symphys.taylor(oscillator, point, degree=5)
for order in range(6):
    learned, true = series.derivative(frequency=order), law.derivative(frequency=order)
    print(f"derivative {order} in frequency: network {learned:9.3f}, law {true:9.3f}")

# %% [markdown]
# ## How far does it reach?
#
# `region` finds the box in which the polynomial stays within a tolerance of the network. It takes
# the longest step along each axis alone, then bisects one scale of that box. The left panel shows
# what a higher degree buys, and the right one shows the bisection.

# %%
near = symphys.region(model, point, degree=3, tol=0.02)
print(near)
near.plot()

# %% [markdown]
# ## In words
#
# Coefficients in different units cannot be compared. `explain` ranks each term by how far it moves
# the output inside the box.

# %%
explanation = near.explain()
print(explanation)
explanation.plot()

# %% [markdown]
# ## The whole domain
#
# One point says little about the rest: past the resonance, the amplitude falls with frequency.
# `cover` tiles the domain with polynomials. Its cells shrink where the network changes fast, and
# it reports the sharpest place unasked.

# %%
tiles = symphys.cover(model, tol=0.005)
print(tiles)
tiles.plot()

# %% [markdown]
# ## Check the physics
#
# More damping never raises the amplitude, though the network was not told so. It is also tempting
# to think that a faster drive always raises it, as it does at our point. `explain` tries both rules
# region by region, and the hatching marks where one fails.

# %%
rules = ["d(amplitude, damping) <= 0", "d(amplitude, frequency) > 0"]
print(tiles.explain(rules))
tiles.plot(rules=rules)

# %% [markdown]
# A violation comes with a point that you can evaluate. But these checks only sample, so finding
# none proves nothing. `symphys.audit` proves or refutes a rule over the whole domain. If a true
# rule fails, `symphys.repair` retrains the network so that it holds.

# %%
print(symphys.audit(model, rules))
