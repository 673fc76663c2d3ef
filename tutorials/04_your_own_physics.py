# %% [markdown]
# # Your own physics
#
# Nothing in symphys is tied to rheology. Here a catalyst's reaction rate follows Arrhenius's law in
# temperature, and depends on concentration in a way that we cannot write down. We learn that
# factor at the bench, and then reuse it, frozen, in a model of a reactor.

# %%
import numpy as np
from matplotlib import pyplot as plt

import symphys
from symphys import Model, Net, Param

# %% [markdown]
# ## At the bench
#
# Sixty rates with 3% noise, from a law that the fit will not see: the reactant crowds the
# catalyst's surface, so the rate levels off.

# %%
arrhenius = "exp(-E/8.314 * (1/T - 1/350))"
nature = Model({"r": f"0.9*c / (1 + 2*sqrt(c))**2 * {arrhenius}"}, params={"E": 55_000})
random = np.random.default_rng(0)
bench = {"T": random.uniform(320, 380, 60), "c": np.geomspace(0.02, 3, 60)}
bench["r"] = nature.predict(bench) * random.lognormal(0, 0.03, 60)

# %% [markdown]
# ## Write what you know
#
# The unknown factor is a network of c alone. We do know that it is positive and never falls with
# c, and both hold by construction. It has no constant in front, because the data could not tell
# such a constant from the network.

# %%
kinetics = Model(
    {
        "f": Net(["c"], hidden=(4,), bounds=(0, None), monotone={"c": +1}, log=["c"]),
        "r": f"f * {arrhenius}",
    },
    params={"E": Param(10_000, log=True)},
)
learned = symphys.fit(kinetics, bench, target="log(r)")
print(learned)

# %%
line = {"c": np.geomspace(0.02, 3, 100), "T": 350}
at_350 = bench["r"] * learned.predict(bench | {"T": 350}) / learned.predict(bench)
figure, axes = plt.subplots(figsize=(4.8, 3.8), layout="constrained")
axes.plot(bench["c"], at_350, ".", label="measured, moved to 350 K")
axes.plot(line["c"], learned.predict(line), label="learned")
axes.plot(line["c"], nature.predict(line), "k:", label="true")
axes.fill_between(line["c"], *learned.interval(line, level=0.9), color="C1", alpha=0.2)
axes.set(xlabel="concentration (mol/L)", ylabel="rate (mol/L/min)")
axes.legend()
plt.show()

# %% [markdown]
# The activation energy comes with a standard error, and the true one is 55,000 J/mol.
#
# ## In the plant
#
# A reactor recirculates its contents through a small bed of the same catalyst, as pellets of which
# only a part takes effect. Each pass converts so little that the rate hardly changes on the way:
#
#     conversion = effectiveness · residence · r(c, T) / c
#
# A fitted model can stand as a node of a larger one, where it is frozen. `rename` connects its
# inputs to the plant's own quantities. Only the effectiveness is left to fit, so five runs will do.


# %%
def reactor(rate_law, effectiveness):
    equations = {
        "kelvin": "celsius + 273.15",
        "r": rate_law.rename({"T": "kelvin", "c": "feed"}),
        "conversion": "effectiveness * residence * r / feed",
    }
    return Model(equations, params={"effectiveness": effectiveness})


plant = reactor(nature, 0.6)
runs = {
    "celsius": np.array([55, 65, 75, 85, 95]),
    "feed": np.array([0.5, 2.0, 1.0, 2.5, 1.5]),
    "residence": np.array([0.5, 0.5, 0.3, 0.3, 0.2]),
}
runs["conversion"] = plant.predict(runs) * random.lognormal(0, 0.03, 5)

calibrated = symphys.fit(reactor(learned.model, Param(1, log=True)), runs, "log(conversion)")
print(calibrated)

# %% [markdown]
# The true effectiveness is 0.6. Its standard error takes the frozen part as exact. Five runs could
# never have given the curves below, but the bench has already paid for their shape.

# %%
figure, axes = plt.subplots(figsize=(4.8, 3.8), layout="constrained")
for celsius in (55, 75, 95):
    line = {"celsius": celsius, "feed": np.linspace(0.3, 3, 28), "residence": 0.2}
    (drawn,) = axes.plot(line["feed"], calibrated.predict(line), label=f"{celsius} °C")
    axes.plot(line["feed"], plant.predict(line), ".", color=drawn.get_color())
axes.set(xlabel="feed (mol/L)", ylabel="conversion in a pass (dots: the truth)")
axes.legend()
plt.show()

# %% [markdown]
# ## Prove it before anyone relies on it
#
# A controller may count on heat raising the conversion, and on a richer feed lowering it. Nothing
# in the model's form promises the second: it depends on what the network learned. The audit works
# through the frozen network, at every point of the plant's range.

# %%
rules = ["d(conversion, celsius) > 0", "d(conversion, feed) < 0"]
print(symphys.audit(calibrated.model, rules))
