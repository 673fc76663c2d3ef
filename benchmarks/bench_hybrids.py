"""The energy and the root of `jobs`, beside Levenberg-Marquardt in JAX with Optimistix, compiled.

The peer is given much: the logarithms and scales, a weight decay that suits, and the median time
of several starts. `fit` finds all of those within its time.
"""

import warnings

import jax
import jax.numpy as jnp
import jobs
import numpy as np
import optimistix
from harness import best_time, show, timed

from symphys import fit

jax.config.update("jax_enable_x64", True)
STARTS, UNITS = 7, 4


def network(weights, features):
    first, last = weights[: -UNITS - 1].reshape(-1, UNITS), weights[-UNITS - 1 :]
    return jnp.tanh(features @ first[:-1] + first[-1]) @ last[:-1] + last[-1]


def stress(weights, row):
    L, k = row

    def energy(invariants):
        features = jnp.array([(invariants[0] - 20) / 17, (jnp.log(invariants[1]) - 2.5) / 1.3])
        return 3 * network(weights, features)

    squares = jnp.array([L**2, L ** (2 * k), L ** (-2 - 2 * k)])
    slopes = jax.grad(energy)(jnp.array([squares.sum(), (1 / squares).sum()]))
    return 2 * (L - L ** (-3 - 2 * k)) * (slopes[0] + L ** (2 * k) * slopes[1])


def log_friction(weights, row):
    Re, rk = row

    def balance(log_f, weights):
        log_kplus = jnp.log(Re / (2 * rk)) + (log_f - jnp.log(8)) / 2
        closure = 1.7 + 0.5 * network(weights, (log_kplus[None] - 3.5) / 1.7)
        return jnp.exp(-log_f / 2) - 2 * jnp.log10(rk) - closure

    newton = optimistix.Newton(rtol=1e-10, atol=1e-10)
    return optimistix.root_find(balance, newton, jnp.log(0.03), weights, throw=False).value


def compare(job, function, features, decay):
    held = np.asarray(job.folds[len(job.folds) // 2])
    train, test = job.data[~held], job.data[held]
    observed = np.log(job.data.f.to_numpy()) if "f" in job.data else job.data.P.to_numpy()
    rows, predict = jnp.asarray(job.data[job.inputs].to_numpy()), jax.vmap(function, (None, 0))

    def residuals(weights, _):
        misses = (predict(weights, rows[~held]) - observed[~held]) / observed[~held].std()
        return jnp.concatenate([misses, decay**0.5 * weights])

    @jax.jit
    def peer(start):
        solver = optimistix.LevenbergMarquardt(rtol=1e-4, atol=1e-4)
        return optimistix.least_squares(residuals, solver, start, max_steps=500, throw=False).value

    def error(predicted):
        return float(np.sqrt(np.mean((predicted - observed[held]) ** 2)))

    starts = 0.5 * np.random.default_rng(0).normal(size=(STARTS, (features + 2) * UNITS + 1))
    compiling = timed(lambda: peer(starts[0]).block_until_ready())[1]
    times = [best_time(lambda s=s: peer(s).block_until_ready(), 0, 2) for s in starts]
    errors = [error(predict(peer(start), rows[held])) for start in starts]
    found = []
    for label, options in (("default", {}), ("starts=1", {"starts": 1})):
        result = fit(job.hybrid, train, job.target, **options)
        seconds = best_time(lambda options=options: fit(job.hybrid, train, job.target, **options))
        ours = error(result.model.evaluate(job.target, test))
        theirs = float(np.median(times)), float(np.median(errors)), compiling
        found.append((f"{job.name}, {label}", seconds, ours, *theirs, theirs[0] / seconds))
    return found


def main():
    warnings.simplefilter("ignore")
    rows = compare(jobs.rubber(), stress, 2, 1e-3) + compare(jobs.pipes(), log_friction, 1, 1e-2)
    header = ("fit", "s", "held-out RMSE", "peer's s", "peer's RMSE", "its compiling", "speed-up")
    show("Networks inside a derivative and a root", header, rows)


if __name__ == "__main__":
    main()
