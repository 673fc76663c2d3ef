"""Every real job with default settings: the held-out error of a hybrid and of three rivals.

Name some jobs to run only those: ``bench_jobs.py tanks flow``.
"""

import sys
import warnings
from pathlib import Path

import jobs
import numpy as np
import pandas as pd
from baselines import gaussian_process
from harness import reference, show

from symphys import Model, Net, Param, fit, rheology

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/dynamics"))
import problems


def compare(name, inputs, observed, folds, physics, unit=1.0):
    """``physics`` takes the held-out rows, and gives both models' predictions and the audit."""
    plain, errors, verdicts = Model({"measured": Net(list(inputs))}), [], []
    for held in map(np.asarray, folds):
        train, test = inputs[~held], inputs[held]
        *predictions, audit = physics(held)
        predictions.append(gaussian_process(train, test, observed[~held])[0])
        predictions.append(fit(plain, train.assign(measured=observed[~held])).predict(test))
        errors.append(np.array(predictions) - observed[held])
        verdicts += [finding.verdict for finding in audit]
    sizes = unit * np.sqrt((np.hstack(errors) ** 2).mean(axis=1))
    return name, *sizes.tolist(), f"{verdicts.count('proved')} of {len(verdicts)}"


def steady(job):
    target = job.target if isinstance(job.target, str) else job.target[0]

    def physics(held):
        train, test = job.data[~held], job.data[held]
        hybrid, law = fit(job.hybrid, train, job.target, job.rules), fit(job.law, train, job.target)
        return hybrid.model.evaluate(target, test), law.model.evaluate(target, test), hybrid.audit

    observed = Model({"measured": target}).predict(job.data)
    return compare(job.name, job.data[job.inputs], observed, job.folds, physics, job.unit)


def tanks():
    """The last quarter is simulated. Rivals with no states see five running means of the pump."""
    data = pd.read_csv(reference() / "data/dynamics/cascaded_tanks.csv")

    def physics(held):
        hybrid = fit(problems.tanks(True), data[~held], rules="d(level, lower) >= 0")
        law = fit(problems.tanks(False), data[~held])
        return hybrid.predict(data)[held], law.predict(data)[held], hybrid.audit

    past = pd.DataFrame({f"pump_{n}": data.pump.ewm(span=n).mean() for n in (3, 10, 30, 100, 300)})
    return compare("tanks (V)", past, data.level.to_numpy(), [data.index >= 768], physics)


def flow():
    """The demo's emulsion, without each inner curve. The law is Herschel-Bulkley past jamming."""
    data, target = rheology.example_family(), "log10(viscosity)"
    equations = {"viscosity": "(Y*(phi - phi_c)**m + K*exp(b*phi)*shear_rate**n)/shear_rate"}
    params = dict.fromkeys("YmK", Param(1, log=True)) | {"b": 1, "n": 0.5}
    scaling = Model(equations, params | {"phi_c": Param(0.6, bounds=(0, 0.649))})

    def physics(held):
        family, law = rheology.fit_family(data[~held], by="phi"), fit(scaling, data[~held], target)
        return *(np.log10(own.predict(data[held])) for own in (family, law)), family.audit

    folds = [data.phi == phi for phi in np.unique(data.phi)[1:-1]]
    inputs = pd.DataFrame({"phi": data.phi, "log_rate": np.log10(data.shear_rate)})
    return compare(
        "emulsion (log10 Pa s)", inputs, np.log10(data.viscosity.to_numpy()), folds, physics
    )


JOBS = {
    "rubber": lambda: [steady(jobs.rubber()), steady(jobs.rubber(convex=True))],
    "pipes": lambda: [steady(jobs.pipes())],
    "butane": lambda: [steady(jobs.butane())],
    "graphite": lambda: [steady(jobs.graphite())],
    "ethanol": lambda: [steady(jobs.ethanol_water()), steady(jobs.ethanol_water(["x"]))],
    "tanks": lambda: [tanks()],
    "flow": lambda: [flow()],
}


def main():
    warnings.simplefilter("ignore")
    rows = [row for name in sys.argv[1:] or JOBS for row in JOBS[name]()]
    header = ("job", "hybrid", "law", "Gaussian process", "plain network", "rules proved")
    show("RMSE on held-out rows", header, rows)


if __name__ == "__main__":
    main()
