"""Every real job with default settings: the held-out error of a hybrid and of three rivals."""

import warnings

import jobs
import numpy as np
from harness import show
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from symphys import Model, Net, fit


def gaussian_process(inputs, observed, fresh):
    """A Matérn 5/2 kernel on standardised inputs, as logarithms where they span decades."""
    wide = (inputs.min(axis=0) > 0) & (inputs.max(axis=0) > 30 * inputs.min(axis=0))
    inputs, fresh = (np.log(x, out=x.astype(float), where=wide) for x in (inputs, fresh))
    centre, size = inputs.mean(axis=0), inputs.std(axis=0)
    kernel = ConstantKernel() * Matern(np.ones(len(size)), nu=2.5) + WhiteKernel(1e-2, (1e-9, 1))
    process = GaussianProcessRegressor(kernel, normalize_y=True)
    return process.fit((inputs - centre) / size, observed).predict((fresh - centre) / size)


def score(job):
    target = job.target if isinstance(job.target, str) else job.target[0]
    observed = Model({"measured": target}).predict(job.data)
    plain = Model({"measured": Net(job.inputs)})
    errors, verdicts = [], []
    for held in map(np.asarray, job.folds):
        train, test = job.data[~held], job.data[held]
        hybrid = fit(job.hybrid, train, job.target, job.rules)
        law = fit(job.law, train, job.target).model if job.law.params else job.law
        columns = (rows[job.inputs].to_numpy() for rows in (train, test))
        predictions = [
            hybrid.model.evaluate(target, test),
            law.evaluate(target, test),
            gaussian_process(next(columns), observed[~held], next(columns)),
            fit(plain, train.assign(measured=observed[~held])).predict(test),
        ]
        errors.append(np.array(predictions) - observed[held])
        verdicts += [finding.verdict for finding in hybrid.audit]
    sizes = job.unit * np.sqrt((np.hstack(errors) ** 2).mean(axis=1))
    return job.name, *sizes.tolist(), f"{verdicts.count('proved')} of {len(verdicts)}"


def main():
    warnings.simplefilter("ignore")
    every = [jobs.rubber(), jobs.rubber(convex=True), jobs.pipes(), jobs.butane(), jobs.graphite()]
    every += [jobs.ethanol_water(), jobs.ethanol_water(["x"])]
    header = ("job", "hybrid", "law", "Gaussian process", "plain network", "rules proved")
    show("RMSE on held-out rows", header, list(map(score, every)))


if __name__ == "__main__":
    main()
