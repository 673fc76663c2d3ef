"""Every real job with default settings: the held-out error of a hybrid and of three rivals."""

import warnings

import jobs
import numpy as np
from baselines import gaussian_process
from harness import show

from symphys import Model, Net, fit


def score(job):
    target = job.target if isinstance(job.target, str) else job.target[0]
    observed = Model({"measured": target}).predict(job.data)
    plain = Model({"measured": Net(job.inputs)})
    errors, verdicts = [], []
    for held in map(np.asarray, job.folds):
        train, test = job.data[~held], job.data[held]
        hybrid = fit(job.hybrid, train, job.target, job.rules)
        law = fit(job.law, train, job.target).model
        predictions = [
            hybrid.model.evaluate(target, test),
            law.evaluate(target, test),
            gaussian_process(train[job.inputs], test[job.inputs], observed[~held])[0],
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
