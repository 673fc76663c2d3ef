"""Networks under rules on three public tables, beside scikit-learn's MLP and monotone boosting.

The default run takes 2 of the 20 standard splits. `--full` takes all 20.
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from harness import reference, show, timed
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import symphys
from symphys import Model, Net

CASES = [
    ("yacht", {"froude": 1}, 0.48),
    ("concrete", {}, 4.15),
    ("concrete", {"cement": 1, "water": -1, "age": 1}, 4.4),
    ("power_plant", {"temperature": -1}, 3.8),
]


def standard_splits(name, count):
    """The splits behind the published figures: nine tenths of the rows train."""
    table = pd.read_csv(reference() / "data" / "regression" / f"{name}.csv")
    random, rows = np.random.RandomState(1), len(table)
    for _ in range(count):
        train, test = np.split(random.choice(range(rows), rows, replace=False), [round(0.9 * rows)])
        yield table.iloc[train], table.iloc[test]


def rmse(predicted, table):
    return float(np.sqrt(np.mean((predicted - table.iloc[:, -1]) ** 2)))


def rules_for(output, signs):
    return [f"d({output}, {name}) {'>' if sign > 0 else '<'} 0" for name, sign in signs.items()]


def all_proved(result):
    return all(finding.verdict == "proved" for finding in result.audit)


def fit_mlp(train):
    mlp = MLPRegressor(
        hidden_layer_sizes=(20, 20, 20), activation="tanh", max_iter=2000, tol=1e-5, random_state=0
    )
    scaled = TransformedTargetRegressor(
        make_pipeline(StandardScaler(), mlp), transformer=StandardScaler()
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return scaled.fit(train.iloc[:, :-1], train.iloc[:, -1])


def accuracy(train, test, signs):
    *inputs, output = train.columns
    model, rules = Model({output: Net(inputs)}), rules_for(output, signs)
    start = time.process_time()
    result, seconds = timed(lambda: symphys.fit(model, train, rules=rules))
    cpu = time.process_time() - start
    low, high = result.interval(test, 0.9)
    boosting = HistGradientBoostingRegressor(
        max_iter=500, monotonic_cst=signs or None, random_state=0
    )
    boosting.fit(train[inputs], train[output])
    return (
        rmse(result.predict(test), test),
        rmse(fit_mlp(train).predict(test[inputs]), test),
        rmse(boosting.predict(test[inputs]), test),
        np.mean((low <= test[output]) & (test[output] <= high)),
        seconds,
        cpu,
        all_proved(result),
    )


def repairs(train, test):
    *inputs, output = train.columns
    rules = rules_for(output, {"superplasticizer": 1, "age": 1})
    for original in (
        symphys.convert(fit_mlp(train), inputs, output),
        symphys.fit(Model({output: Net(inputs)}), train),
    ):
        result = symphys.repair(original, train, rules)
        yield (
            rmse(original.predict(test), test),
            rmse(result.predict(test), test),
            all_proved(result),
        )


def accuracy_table(splits):
    rows = []
    for name, signs, target in CASES:
        runs = np.array([accuracy(*split, signs) for split in standard_splits(name, splits)])
        ours, *others, _ = runs.mean(axis=0).tolist()
        proved = f"{runs[:, -1].sum():.0f} of {splits}" if signs else ""
        error = float(runs[:, 0].std() / splits**0.5)
        rows.append((name, ", ".join(signs) or "none", target, ours, error, *others, proved))
    header = ["table", "rules", "target", "symphys", "±", "MLP", "boosting"]
    header += ["in 90% interval", "fit (s)", "fit (CPU s)", "proved"]
    show(f"Mean test RMSE on {splits} standard splits", header, rows)


def repair_table(splits):
    runs = np.array([list(repairs(*split)) for split in standard_splits("concrete", splits)])
    rows = [
        (
            name,
            *own[:, :2].mean(axis=0).tolist(),
            f"{(own[:, 1] <= 1.1 * own[:, 0]).sum()} of {splits}",
            f"{own[:, 2].sum():.0f} of {splits}",
        )
        for name, own in zip(("scikit-learn MLP", "symphys"), runs.swapaxes(0, 1), strict=True)
    ]
    title = "Concrete, repaired to rise with superplasticizer and age: mean test RMSE"
    show(title, ("original", "before", "after", "within 10%", "proved"), rows)


def main(splits=2):
    accuracy_table(splits)
    repair_table(splits)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="all 20 splits: about 20 minutes")
    main(20 if parser.parse_args().full else 2)
