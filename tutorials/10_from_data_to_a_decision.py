# %% [markdown]
# # From data to a decision
#
# An enzyme works faster when warm, and too much substrate slows it. We know the first law and not
# the second. We have 24 runs, time for 12 more, and must then name the coolest setting that reaches
# a rate of 5.

# %%
import numpy as np
import pandas as pd

import symphys
from symphys import Model, Net

random = np.random.default_rng(0)


def truth(s, T):
    return 4 * s / (1 + s + s**2 / 12) * np.exp(3000 * (1 / 300 - 1 / T))


def measure(settings):
    """The laboratory, with 1% noise."""
    return settings.assign(rate=truth(**settings) * random.lognormal(0, 0.01, len(settings)))


data = measure(pd.DataFrame({"s": random.uniform(0.1, 2, 24), "T": random.uniform(290, 335, 24)}))
possible = {"s": (0.1, 10), "T": (290, 335)}

model = Model({"g": Net(["s"], hidden=4), "rate": "g*exp(E*(1/300 - 1/T))"}, params={"E": 2000})
options = {"target": "log(rate)", "rules": ["d(rate, T) > 0"]}
first = symphys.fit(model, data, **options)
print(first)

# %% [markdown]
# ## Ask too early
#
# `optimize` proves what is best *for the model*. Every run so far had little substrate, and the
# result warns that its answer lies where we have not looked.

# %%
print(symphys.optimize(first, minimize="T", where="rate >= 5", domain=possible))

# %% [markdown]
# ## Choose the next runs
#
# `suggest` spends them where they most reduce the error of the predictions, and says what it
# expects to gain. Two batches of six let the second learn from the first.

# %%
learned = first
for _ in range(2):
    plan = symphys.suggest(learned, n=6, domain=possible)
    print(plan)
    data = pd.concat([data, measure(plan)], ignore_index=True)
    learned = symphys.fit(model, data, **options)
plan.plot().savefig("next_runs.png")

# %% [markdown]
# ## Read the network
#
# `to_formula` looks for the short equation that fits the data best in the network's place. It
# refits `E` along with the new constants, and proves the rule again.

# %%
law = symphys.to_formula(learned, "g")
print(law)
law.plot().savefig("formula.png")
print(symphys.export(law, "latex"))

# %% [markdown]
# ## Decide
#
# With `level`, the rate must reach 5 even at the low end of its 95% interval. The bound is a proof
# that no cooler setting does.

# %%
best = symphys.optimize(law, minimize="T", where="rate >= 5", domain=possible, level=0.95)
print(best)
best.plot().savefig("decision.png")
print(f"The true rate there is {truth(**best.at):.3f}.")

# %% [markdown]
# A target that cannot be met is refused with a proof too, so nobody need go on searching for it.

# %%
print(symphys.optimize(law, minimize="T", where="rate >= 9", domain=possible))
