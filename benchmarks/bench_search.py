"""How often a fit finds the minimum when every parameter starts at 1.

A fit has found it if its sum of squares is at most 1.01 times that of SciPy's least squares started
at the true constants. With --full, lmfit's default runs beside it, and on the first draws SciPy's
differential evolution. The latter needs bounds. It gets a generous hint:
each constant within ten times the largest size that it could have been drawn with.
"""

import sys
import time
import warnings

import numpy as np
import search_laws
import sympy
from harness import show
from scipy.optimize import differential_evolution, least_squares

from symphys import Model, Root, SymphysError, fit

DRAWS = 10
EVOLUTION_DRAWS = 2


def equations_of(law):
    return {"y": law.equations} if isinstance(law.equations, str) else law.equations


def numpy_function(law, inputs):
    """The law in plain NumPy, with roots by bisection, so that symphys does not judge itself."""
    names = [*inputs, *law.constants, *equations_of(law)]
    symbols = {name: sympy.Symbol(name) for name in names}
    lines = [
        (name, text, None) if isinstance(text, str) else (name, *text)
        for name, text in equations_of(law).items()
    ]
    lines = [
        (
            name,
            sympy.lambdify(
                list(symbols.values()),
                sympy.sympify(text, symbols),
                modules=["scipy", {"relu": lambda v: np.maximum(v, 0)}],
                dummify=True,
            ),
            ends,
        )
        for name, text, ends in lines
    ]

    def evaluate(constants):
        values = (
            dict.fromkeys(names, 0.0) | inputs | dict(zip(law.constants, constants, strict=True))
        )
        for name, function, ends in lines:
            if ends is None:
                values[name] = function(*values.values())
                continue
            low, high = (np.full(len(inputs["x"]), float(end)) for end in ends)
            sign = np.sign(function(*(values | {name: low}).values()))
            for _ in range(60):
                values[name] = (low + high) / 2
                below = np.sign(function(*values.values())) == sign
                low, high = np.where(below, values[name], low), np.where(below, high, values[name])
        return np.log(values["y"]) if law.log else values["y"]

    return evaluate


class Case:
    """One draw of a law's constants and noise."""

    def __init__(self, law, seed):
        random = np.random.default_rng(seed)
        self.law, self.inputs = law, law.inputs(random)
        truth = np.array(
            [
                np.exp(random.uniform(*np.log(ends)))
                if isinstance(ends, search_laws.decades)
                else random.uniform(*ends)
                for ends in law.constants.values()
            ]
        )
        self.function = numpy_function(law, self.inputs)
        clean = self.function(truth)
        self.observed = random.normal(clean, law.noise * (1 if law.log else clean.std()))
        best = least_squares(lambda u: self.errors(u * truth) / clean.std(), np.ones(len(truth)))
        self.least = self.cost(best.x * truth)

    def errors(self, constants):
        errors = self.function(np.asarray(constants, float)) - self.observed
        return np.nan_to_num(errors, nan=1e100).clip(-1e100, 1e100)

    def cost(self, constants):
        return float(np.sum(self.errors(constants) ** 2))

    def by_symphys(self):
        equations = {
            name: text if isinstance(text, str) else Root(*text)
            for name, text in equations_of(self.law).items()
        }
        model = Model(equations, params=dict.fromkeys(self.law.constants, 1))
        data = self.inputs | {"y": np.exp(self.observed) if self.law.log else self.observed}
        found = fit(model, data, "log(y)" if self.law.log else "y").params
        return [found[name] for name in self.law.constants]

    def by_lmfit(self):
        import lmfit

        starts = lmfit.create_params(**{f"p{n}": 1.0 for n in range(len(self.law.constants))})
        found = lmfit.minimize(lambda p: self.errors(list(p.valuesdict().values())), starts)
        return list(found.params.valuesdict().values())

    def by_evolution(self):
        reach = [(10 * max(map(abs, ends)), min(ends) < 0) for ends in self.law.constants.values()]
        bounds = [(-size if signed else 0, size) for size, signed in reach]
        return differential_evolution(self.cost, bounds, seed=0).x

    def trial(self, method):
        """Whether a method finds the minimum, and its CPU time."""
        start = time.process_time()
        try:
            found = method(self)
        except SymphysError:
            return False, time.process_time() - start
        seconds = time.process_time() - start
        return self.cost(found) <= 1.01 * self.least, seconds


def score(title, laws, draws, peers):
    methods = {"symphys": (Case.by_symphys, draws)}
    if peers:
        methods["lmfit"] = Case.by_lmfit, draws
        methods["evolution"] = Case.by_evolution, EVOLUTION_DRAWS
    rows, totals = [], {name: [] for name in methods}
    for name, law in laws.items():
        cases = [Case(law, [seed, *name.encode()]) for seed in range(draws)]
        rows.append([name])
        for key, (method, count) in methods.items():
            trials = [case.trial(method) for case in cases[:count]]
            totals[key] += trials
            rows[-1] += summary(trials)
    rows.append(["all", *(cell for trials in totals.values() for cell in summary(trials))])
    show(title, ("", *(text for name in methods for text in (name, "median ms"))), rows)


def summary(trials):
    found, seconds = zip(*trials, strict=True)
    return [f"{sum(found)} of {len(found)}", 1e3 * float(np.median(seconds))]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    full = "--full" in sys.argv
    score("Laws on which the search was developed", search_laws.FIRST, DRAWS, full)
    score("Laws written afterwards", search_laws.SECOND, DRAWS, full)
