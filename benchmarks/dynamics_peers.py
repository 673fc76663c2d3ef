"""The four reference problems in time, as SciPy, CasADi and Diffrax would be given them.

Each solver takes a problem and returns a call that fits the logarithms of the parameters from the
problem's start, and gives the sum of squares.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.integrate import odeint
from scipy.optimize import least_squares

TOLERANCE = 1e-8


class Problem(NamedTuple):
    """Arrays have a row for each run. ``slots`` says which parameters each run's rates take."""

    rates: Callable
    seen: Callable
    initial: np.ndarray
    slots: np.ndarray
    times: np.ndarray
    observed: np.ndarray
    sigmas: np.ndarray
    start: np.ndarray
    stiff: bool = False


def _one_run(rates, seen, initial, table, sigmas, start, stiff=False):
    times, observed = table["time"].to_numpy()[None], table[list(sigmas)].to_numpy()[None]
    sizes, slots = np.array(list(sigmas.values())), np.arange(len(start))[None]
    return Problem(
        rates, seen, np.array([initial], float), slots, times, observed, sizes, np.log(start), stiff
    )


def pinene(table, sigmas, start):
    def rates(t, y, k, lib):
        lost, back = k[3] * y[2], k[4] * y[4]
        formed = k[1] * y[0] - k[2] * y[2] - lost + back
        return [-(k[0] + k[1]) * y[0], k[0] * y[0], formed, k[2] * y[2], lost - back]

    return _one_run(
        rates, lambda y: [y[k] for k in range(5)], [100, 0, 0, 0, 0], table, sigmas, start
    )


def gas_oil(table, sigmas, start):
    def rates(t, y, k, lib):
        return [-(k[0] + k[2]) * y[0] ** 2, k[0] * y[0] ** 2 - k[1] * y[1]]

    return _one_run(rates, lambda y: [y[0], y[1]], [1, 0], table, sigmas, start)


def theophylline(table, sigmas, start):
    def rates(t, y, k, lib):
        return [-k[0] * y[0], k[0] * y[0] / k[2] - k[1] * y[1]]

    runs = table["subject"].nunique()
    doses, times, observed = (
        table[k].to_numpy().reshape(runs, -1) for k in ("dose", "time", "conc")
    )
    slots = np.array([[run, runs, runs + 1] for run in range(runs)])
    initial, start = doses[:, :1] * [1, 0], np.log([*[start[0]] * runs, *start[1:]])
    return Problem(
        rates, lambda y: [y[1]], initial, slots, times, observed[..., None], np.ones(1), start
    )


def stat5(table, sigmas, start):
    def rates(t, y, k, lib):
        A, B, AA, BB, AB, nAA, nBB, nAB = (y[place] for place in range(8))
        eo, ih, eh, io, v = k[1], k[2], 1e-5, 1e5, 0.45 / 1.4
        E = k[3] * 1.25e-7 * lib.exp(-k[0] * t)
        return [
            -E * A * (2 * A + B) + v * (2 * eo * nAA + eh * nAB),
            -E * B * (2 * B + A) + v * (2 * eo * nBB + eh * nAB),
            E * A**2 - io * AA,
            E * B**2 - io * BB,
            E * A * B - ih * AB,
            io * AA / v - eo * nAA,
            io * BB / v - eo * nBB,
            ih * AB / v - eh * nAB,
        ]

    def seen(y):
        a, b = y[4] + 0.107 * (y[0] + 2 * y[2]), y[4] + 0.893 * (y[1] + 2 * y[3])
        return [100 * (y[4] + 0.214 * y[2]) / a, 100 * (y[4] + 1.786 * y[3]) / b, 100 * a / (a + b)]

    initial = [207.6 * 0.693, 207.6 * 0.307, 0, 0, 0, 0, 0, 0]
    return _one_run(rates, seen, initial, table, sigmas, start, stiff=True)


def _floor(problem):
    return TOLERANCE * 1e-2 * problem.initial.max()


def scipy(problem):
    def residuals(logs):
        found = []
        for initial, slots, times in zip(
            problem.initial, problem.slots, problem.times, strict=True
        ):
            options = {
                "rtol": TOLERANCE,
                "atol": _floor(problem),
                "tfirst": True,
                "mxstep": 100_000,
            }
            states = odeint(
                problem.rates, initial, [0, *times], (np.exp(logs[slots]), np), **options
            )
            found.append(np.transpose(problem.seen(states[1:].T)))
        return ((found - problem.observed) / problem.sigmas).ravel()

    return lambda: (
        2 * least_squares(residuals, problem.start, diff_step=1e-5 * problem.stiff or None).cost
    )


def casadi(problem):
    import casadi as ca

    t, y, k = (
        ca.SX.sym("t"),
        ca.SX.sym("y", problem.initial.shape[1]),
        ca.SX.sym("k", problem.slots.shape[1]),
    )
    system = {"t": t, "x": y, "p": k, "ode": ca.vertcat(*problem.rates(t, y, k, ca))}
    seen = ca.Function("seen", [y], [ca.vertcat(*problem.seen(y))])
    options = {"reltol": TOLERANCE, "abstol": _floor(problem)}
    if not problem.stiff:
        options |= {"linear_multistep_method": "adams"}
    logs, parts = ca.MX.sym("logs", len(problem.start)), []
    for initial, slots, times, observed in zip(*problem[2:6], strict=True):
        run = ca.integrator("run", "cvodes", system, 0, list(times), options)
        states = run(x0=initial, p=ca.exp(logs[list(slots)]))["xf"]
        parts.append(ca.vec(ca.diag(1 / problem.sigmas) @ (seen(states) - observed.T)))
    values = ca.Function("values", [logs], [ca.vertcat(*parts)], {"ad_weight": 0})
    slopes = values.factory("slopes", ["i0"], ["jac:o0:i0"])

    def fit():
        found = least_squares(
            lambda x: values(x).full().ravel(), problem.start, lambda x: slopes(x).full()
        )
        return 2 * found.cost

    return fit


def diffrax(problem):
    import diffrax as dx
    import jax
    import jax.numpy as jnp
    import optimistix as optx

    jax.config.update("jax_enable_x64", True)
    term = dx.ODETerm(lambda t, y, k: jnp.stack(problem.rates(t, y, k, jnp)))

    def run(initial, constants, times):
        states = dx.diffeqsolve(
            term,
            dx.Kvaerno5() if problem.stiff else dx.Tsit5(),
            0.0,
            times[-1],
            None,
            initial,
            constants,
            saveat=dx.SaveAt(ts=times),
            stepsize_controller=dx.PIDController(TOLERANCE, _floor(problem)),
            adjoint=dx.ForwardMode(),
            throw=False,
        ).ys
        return jnp.stack(problem.seen(states.T), axis=1)

    def residuals(logs, _):
        given = problem.initial, jnp.exp(logs[problem.slots]), problem.times
        found = (
            jax.vmap(run)(*given)
            if len(problem.times) > 1
            else run(*(jnp.array(v[0]) for v in given))
        )
        return ((found - problem.observed) / problem.sigmas).ravel()

    @jax.jit
    def fit(start):
        solver = optx.LevenbergMarquardt(TOLERANCE**0.5, TOLERANCE**0.5)
        logs = optx.least_squares(residuals, solver, start, throw=False).value
        return (residuals(logs, None) ** 2).sum()

    return lambda: float(fit(problem.start))


def casadi_tanks(table, steps=60):
    """Return a call that takes so many steps on the hybrid tanks, by one Runge-Kutta step a row."""
    import casadi as ca

    y, pump, p = ca.SX.sym("y", 2), ca.SX.sym("pump"), ca.SX.sym("p", 38)

    def factor(x, first):
        w = p[first : first + 10]
        return ca.exp(ca.dot(w[6:9], ca.tanh(w[0:3] * x + w[3:6])) + w[9])

    h, spill, k = ca.fmin(y, 10), ca.fmax(y - 10, 0), ca.exp(p[0:4])
    roots = ca.sqrt(ca.fmax(h, 1e-9))
    flow = k[0] * roots[0] * factor((h[0] - 5) / 3, 18)
    upper = k[3] * pump * factor(pump - 3, 8) - flow - spill[0]
    lower = k[1] * flow + p[4] * spill[0] - k[2] * roots[1] * factor((h[1] - 5) / 3, 28) - spill[1]
    rates = ca.Function("rates", [y, pump, p], [4 * ca.vertcat(upper, lower)])
    stages = [rates(y, pump, p)]
    for share in (0.5, 0.5, 1):
        stages.append(rates(y + share * stages[-1], pump, p))
    step = ca.Function("step", [y, pump, p], [y + (sum(stages) + stages[1] + stages[2]) / 6])
    x = ca.MX.sym("x", 38)
    states = step.mapaccum(len(table) - 1)(x[5:7], table["pump"].to_numpy()[None, 1:], x)
    levels = ca.fmin(ca.horzcat(x[6], states[1, :]), 10).T + x[7]
    values = ca.Function("values", [x], [ca.vertcat(levels - table["level"].to_numpy(), x[8:])])
    slopes = values.factory("slopes", ["i0"], ["jac:o0:i0"])
    start = [
        *np.log([0.05, 1, 0.05, 0.05]),
        0.5,
        5,
        5,
        0,
        *np.random.default_rng(0).normal(0, 0.1, 30),
    ]
    never = {"ftol": None, "gtol": None, "xtol": 1e-15, "max_nfev": steps}
    return lambda: least_squares(
        lambda v: values(v).full().ravel(), start, lambda v: slopes(v).full(), **never
    )
