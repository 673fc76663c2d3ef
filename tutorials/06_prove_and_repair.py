# %% [markdown]
# # Prove, refute and repair an imported network
#
# A colleague has trained a scikit-learn network on 80 noisy measurements of a pump's efficiency.
# It fits them well. Before it goes into a controller, we check it against what we know of pumps.

# %%
import numpy as np
import pandas as pd
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import symphys


def rig(flow, viscosity):
    """The truth, which the network never sees without noise."""
    return 0.85 * flow / 60 * (2 - flow / 60) / (1 + (viscosity / 400) ** 2)


random = np.random.default_rng(0)
rows = pd.DataFrame({"flow": random.uniform(10, 90, 80), "viscosity": random.uniform(1, 300, 80)})
efficiency = rig(**rows) + random.normal(0, 0.02, 80)
data = rows.assign(efficiency=efficiency)

mlp = MLPRegressor(
    hidden_layer_sizes=(12, 12), activation="tanh", solver="lbfgs", tol=2e-4, max_iter=5000
)
pipeline = make_pipeline(StandardScaler(), mlp.set_params(random_state=0)).fit(rows, efficiency)

# %% [markdown]
# ## Import
#
# `convert` folds the scaler into the weights, so the model speaks our units. It checks itself
# against the pipeline's own predictions, and takes its domain from the data.

# %%
model = symphys.convert(pipeline, output="efficiency", data=rows)
print(model)

# %% [markdown]
# ## Prove and refute
#
# An efficiency lies between 0 and 1, and a thicker fluid never raises it. The first rule is proved
# for every point of the domain, rounding included. The second is refuted.

# %%
rules = ["0 < efficiency < 1", "d(efficiency, viscosity) < 0"]
audit = symphys.audit(model, rules, data=rows)
print(audit)
audit[1].plot()

# %% [markdown]
# A refutation comes with a witness. There is no need to trust symphys here: ask the original.

# %%
witness = audit[1].witness
pair = pd.DataFrame([witness, witness | {"viscosity": witness["viscosity"] + 1}])
print(pair.assign(efficiency=pipeline.predict(pair)))

# %% [markdown]
# If the controller only ever meets thick oils near the best flow, the network may do as it is.

# %%
print(symphys.audit(model, rules, domain={"flow": (50, 70), "viscosity": (150, 280)}))

# %% [markdown]
# ## Repair
#
# `repair` retrains on the same rows with the rules built in. The error on those rows may rise,
# since the original had fitted some of their noise. The result also lists where one more
# measurement would tell most.

# %%
repaired = symphys.repair(model, data, rules)
print(repaired)

# %% [markdown]
# ## With a simulator
#
# Given an oracle, `repair` takes those measurements itself, where a rule fails or the network
# bends sharply. Here we know the truth, so we can score all three models on new points.

# %%
consulted = symphys.repair(model, data, rules, oracle=rig, points=30)
new = {name: random.uniform(*ends, 2000) for name, ends in model.domain.items()}
for name, candidate in {"imported": model, "repaired": repaired, "with oracle": consulted}.items():
    error = np.sqrt(np.mean((candidate.predict(new) - rig(**new)) ** 2))
    print(f"{name:12} RMSE {error:.4f}, rules {symphys.audit(candidate, rules).verdict}")

# %% [markdown]
# The repaired ensemble is one `Model`. It gives intervals for new measurements, and
# `symphys.export(consulted.model, "c")` writes it out for the controller.

# %%
low, high = repaired.interval({"flow": 60, "viscosity": 100})
print(f"90% of measurements at flow 60 and viscosity 100: {low[0]:.3f} to {high[0]:.3f}")
