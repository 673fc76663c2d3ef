# %% [markdown]
# # Dynamics
#
# Predators and prey share a tank. We know how the prey multiply when left alone, and that predators
# die at some rate and grow by what they eat. We do not know how much they eat. A network learns
# that term from counts in time, although nobody ever measures it.

# %%
import numpy as np
from matplotlib import pyplot as plt

import symphys
from symphys import Model, Net, Param, State

# %% [markdown]
# ## Write the rates
#
# A `State` has a rate and an initial value. Each tank is a run, stocked as its own columns say.


# %%
def tank(eaten, **params):
    equations = {
        "eaten": eaten,
        "prey": State("prey - eaten", initial="prey_0"),
        "predators": State("gain*eaten - death*predators", initial="predators_0"),
    }
    return Model(equations, params, time="week", by="tank")


# %% [markdown]
# ## Three tanks
#
# The counts come from a law that the fits will not see, in which a crowd of predators gets in its
# own way. They are taken at irregular times, with 5% noise, and some are missing.

# %%
nature = tank("prey**1.08 * predators**0.95", gain=0.6, death=1.2)
random = np.random.default_rng(0)
counts = {
    "tank": np.repeat(["A", "B", "C"], 40),
    "prey_0": np.repeat([1.0, 3.0, 2.0], 40),
    "predators_0": np.repeat([1.0, 0.5, 2.0], 40),
    "week": np.sort(random.uniform(0, 12, (3, 40))).ravel(),
}
exact = nature.trace(counts)
for name in ("prey", "predators"):
    counts[name] = exact[name] * random.lognormal(0, 0.05, 120)
counts["predators"][::5] = np.nan
targets = ["log(prey)", "log(predators)"]

# %% [markdown]
# ## The textbook law
#
# Lotka and Volterra's predators eat in proportion to both numbers. Every constant starts at 1, and
# the fit still finds the cycles, because it begins on the first weeks and lengthens its horizon.

# %%
unknown = {"gain": Param(1, log=True), "death": Param(1, log=True)}
textbook = symphys.fit(tank("attack*prey*predators", attack=1, **unknown), counts, targets)
print(textbook)

# %% [markdown]
# Its cycles never fade, and the real ones do, so the residuals are not noise.
#
# ## Let a network say what is eaten

# %%
eaten = Net(["prey", "predators"], bounds=(0, None), log=True)
learned = symphys.fit(tank(eaten, **unknown), counts, targets)
print(learned)
learned.plot().savefig("tanks.png")

# %% [markdown]
# The true gain is 0.6 and the true death rate 1.2. Given states and no time, the model reads the
# learned term at those states.

# %%
visited = {name: exact[name] for name in ("prey", "predators")}
figure, axes = plt.subplots(figsize=(4.8, 3.8), layout="constrained")
for label, result in (("textbook", textbook), ("learned", learned)):
    axes.plot(exact["eaten"], result.model.evaluate("eaten", visited), ".", label=label)
axes.axline((1, 1), slope=1, color="0.5", linewidth=1)
axes.set(xlabel="truly eaten each week", ylabel="fitted")
axes.legend()
plt.show()

# %% [markdown]
# ## A new tank, for twice as long

# %%
new = {"week": np.linspace(0, 24, 200), "prey_0": 2.5, "predators_0": 0.7}
figure, axes = plt.subplots(figsize=(4.8, 3.8), layout="constrained")
axes.fill_between(new["week"], *learned.interval(new, noise=False), color="C1", alpha=0.25)
axes.plot(new["week"], textbook.predict(new), label="textbook")
axes.plot(new["week"], learned.predict(new), label="learned, with its 90% band")
axes.plot(new["week"], nature.predict(new), "k:", label="true")
axes.set(xlabel="week", ylabel="predators")
axes.legend()
plt.show()

# %% [markdown]
# ## Prove something about the rates
#
# In an audit the states are sides of the domain, here the ranges that the fitted runs covered, and
# `d(x, week)` is a rate. The first rule says that eating only turns prey into predators. The second
# is about what the network learned: more predators are always worse for the prey.

# %%
rules = ["d(prey + predators/gain, week) < prey", "d(d(prey, week), predators) < 0"]
print(symphys.audit(learned, rules))
