"""The first study's scores as tables: every trial, the ratios to the PeNN, and the rank tests."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from symphys.display import Table
from symphys.studies.cells import Outputs
from symphys.studies.penn_data import Sample
from symphys.studies.penn_methods import (
    DEFAULT_NETWORK,
    PAPERS_NETWORKS,
    PAPERS_PENN,
    PENN,
    SMOOTH_NETWORKS,
    Method,
)

BEST = "NN best"
"""The least error of any plain network, picked afterwards on each set: no user could do better."""

HARDER = {
    "noise": ("noise", "test"),
    "extrapolation": ("most_phi", "beyond"),
    "formulations": ("levels", "unseen p"),
    "wrong law": ("exponent", "test"),
}
"""For each harder experiment, what it varies and the set that judges it."""

_NETWORKS = (*PAPERS_NETWORKS, *SMOOTH_NETWORKS, DEFAULT_NETWORK)


def scores(
    experiments: Mapping[str, Sequence[tuple[Sample, Method]]], results: Mapping[Any, Any]
) -> pd.DataFrame:
    """Return one row for each trial and set."""
    return pd.DataFrame(
        {
            "experiment": title,
            **sample._asdict(),
            "method": method.name,
            "optimiser": type(method.solver).__name__ if result["epochs"] else "",
            "rate": method.solver.rate if result["epochs"] else "",
            "activation": method.activation if method.name in PAPERS_NETWORKS else "",
            "epochs": result["epochs"],
            "set": name,
            "mse": error,
            "r2": result["r2"][name],
        }
        for title, trials in experiments.items()
        for sample, method in trials
        for result in [results[sample, method]]
        for name, error in result["mse"].items()
    )


def errors(scores: pd.DataFrame, experiment: str, judge: str = "test") -> pd.DataFrame:
    """Return the MSE on one set, with a row for each sample and a column for each method."""
    rows = scores[(scores["experiment"] == experiment) & (scores["set"] == judge)]
    wide = rows.pivot(index=list(Sample._fields), columns="method", values="mse")
    wide = wide[rows["method"].unique()]
    return wide.assign(**{BEST: wide.filter(_NETWORKS).min(axis=1)})


def harder(scores: pd.DataFrame, experiment: str) -> pd.DataFrame:
    """Return the median MSE over the seeds, for each case and value of what is varied."""
    varied, judge = HARDER[experiment]
    return errors(scores, experiment, judge).groupby(["case", varied]).median()


def sweep(scores: pd.DataFrame) -> pd.DataFrame:
    rows = scores[(scores["experiment"] == "sweep") & (scores["set"] == "test")]
    return rows[["method", "optimiser", "rate", "activation", "epochs", "mse", "r2"]]


def tables(scores: pd.DataFrame) -> Outputs:
    def by_size(experiment: str) -> pd.DataFrame:
        return errors(scores, experiment).groupby(["case", "n", "N"]).first()

    grid = by_size("grid")
    frames = {"test_errors": grid, "test_errors_5_nm": by_size("5 nm")}
    frames |= {title.replace(" ", "_"): harder(scores, title) for title in HARDER}
    return {
        "scores": _table(scores),
        "sweep": _table(sweep(scores)),
        **{stem: _table(frame.reset_index()) for stem, frame in frames.items()},
        "ratios": Table(
            ("case", "PeNN", "against", "least", "median", "cells", "over 100", "over 1000"),
            list(_ratios(grid)),
        ),
        "rank_tests": Table(("case", "test", "methods", "p"), list(_rank_tests(grid))),
    }


def _ratios(grid: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    """How many times larger the networks' test MSE is, over the cells of the grid."""
    for case, cells in grid.groupby("case"):
        rivals = {"the better of the paper's": cells[list(PAPERS_NETWORKS)].min(axis=1)}
        for penn in cells.dropna(axis=1).filter(like=PENN):
            for name, rival in (rivals | {BEST: cells[BEST]}).items():
                ratios = rival / cells[penn]
                counts = len(ratios), (ratios >= 100).sum(), (ratios >= 1000).sum()
                yield case, penn, name, ratios.min(), ratios.median(), *counts


def _rank_tests(grid: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    """Friedman's and Wilcoxon's tests on the test MSE, with the cells of the grid as blocks."""
    from scipy.stats import friedmanchisquare, wilcoxon

    for case, cells in grid.groupby("case"):
        penns = list(cells.filter([PENN, PAPERS_PENN]))
        for names in ([*PAPERS_NETWORKS, penn] for penn in penns):
            p = friedmanchisquare(*np.transpose(cells[names].to_numpy())).pvalue
            yield case, "Friedman", " / ".join(names), p
        pairs = [*combinations([*PAPERS_NETWORKS, *penns], 2), (BEST, PENN)]
        for first, second in pairs:
            p = wilcoxon(cells[first], cells[second]).pvalue
            yield case, "Wilcoxon", f"{first} / {second}", p


def _table(frame: pd.DataFrame) -> Table:
    return Table(list(frame), list(frame.itertuples(index=False)))
