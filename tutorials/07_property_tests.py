# %% [markdown]
# # Property tests for your own model
#
# A test at three chosen points checks three points. A property test states what must hold
# everywhere, and searches for the exception. Here we test a law for the drag on a sphere, first as
# the Python function that a simulation already uses, and then as a model. Each `test_` function can
# go into a pytest file as it stands.

# %%
from hypothesis import given, settings

import symphys
from symphys import Model
from symphys.testing import RuleViolation, assert_obeys, check_function, points, values


def drag(Re):
    """The drag coefficient: Stokes's law, Schiller and Naumann's correction, then a constant."""
    if Re < 1:
        return 24 / Re
    return 24 / Re * (1 + 0.15 * Re**0.687) if Re < 1000 else 0.44


domain = {"Re": (0.01, 1e5)}
rules = ["Cd > 0", "d(Cd*Re**2, Re) > 0", "d(Cd, Re) <= 0"]

# %% [markdown]
# ## Any function, by sampling
#
# The force goes as `Cd*Re**2` and must rise with speed, and below the drag crisis we expect the
# coefficient never to rise. `check_function` only calls the function. It finds that the pieces do
# not meet, and reports the place in round numbers. A jump like this can stall a flow solver.

# %%
try:
    check_function(drag, rules, domain, output="Cd")
except RuleViolation as failure:
    print(failure)

# %% [markdown]
# ## A model, by proof
#
# Finding no failure would have proved nothing. Once the law is a `Model`, `assert_obeys` passes
# only on a proof for the whole domain. We keep the correction at every speed, and join it to the
# constant with `max`.

# %%
model = Model(
    {"Cd": "max(24/Re * (1 + a*Re**n), plateau)"},
    params={"a": 0.15, "n": 0.687, "plateau": 0.44},
    requires="Re > 0",
    domain=domain,
)


def test_the_law_obeys_its_rules():
    print(assert_obeys(model, rules))


test_the_law_obeys_its_rules()

# %% [markdown]
# Suppose that a later refit moves the exponent above one. The test then fails with a witness, a
# point that you can evaluate.

# %%
refitted = model.with_values({"n": 1.1})
try:
    assert_obeys(refitted, rules)
except RuleViolation as failure:
    print(failure)
    print("slope there:", refitted.evaluate("d(Cd, Re)", failure.witness))

# %% [markdown]
# ## Properties that are not inequalities
#
# `points` is a Hypothesis strategy for valid inputs, spread here over all seven decades. Use it for
# anything that a rule cannot say: that the new law stays near the old one, or that the code which
# you ship agrees with the model.

# %%
shipped = {}
exec(symphys.export(model, "python"), shipped)
quick = settings(deadline=None, database=None, derandomize=True)


@quick
@given(points(model))
def test_the_shipped_code_is_the_model_and_near_the_old_law(point):
    value = model.predict(point)[0]
    assert abs(shipped["predict"](point)[0] / value - 1) < 1e-12
    assert abs(value / drag(**point) - 1) < 0.16


test_the_shipped_code_is_the_model_and_near_the_old_law()

# %% [markdown]
# ## Every plausible fit
#
# Draw the parameters too, and prove the rules for each draw. This tells you which bounds to give
# `Param`, so that no refit can break them.


# %%
@settings(quick, max_examples=10)
@given(a=values(0.05, 0.3), n=values(0.4, 0.95))
def test_any_exponent_below_one_is_safe(a, n):
    assert_obeys(model.with_values({"a": a, "n": n}), rules)


test_any_exponent_below_one_is_safe()
print("All properties hold.")
