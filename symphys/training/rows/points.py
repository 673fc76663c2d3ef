"""The rows at which a model is evaluated, and the one way of holding some of them out."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from symphys.data.columns import Label
from symphys.model.model import Model
from symphys.symbolic.atoms import Array


class Points(NamedTuple):
    """Columns of numbers, and for each column of labels the labels and each row's place in them."""

    rows: int
    columns: Mapping[str, Array]
    groups: Mapping[str, tuple[list[Label], np.ndarray]]

    def take(self, rows: Any) -> Points:
        return Points(
            len(range(self.rows)[rows] if isinstance(rows, slice) else np.arange(self.rows)[rows]),
            {name: values[rows] for name, values in self.columns.items()},
            {name: (labels, codes[rows]) for name, (labels, codes) in self.groups.items()},
        )

    def table(self) -> dict[str, np.ndarray]:
        """Return the columns, labels included, as `Model.predict` takes them."""
        named = {k: np.array(labels, object)[codes] for k, (labels, codes) in self.groups.items()}
        return named | dict(self.columns)

    def values(self, model: Model, free: Iterable[str] = ()) -> dict[str, Any]:
        """Return the inputs, and the value at each row of every parameter that is not ``free``."""
        names = (*model.inputs, *model.states)
        values: dict[str, Any] = {k: self.columns[k] for k in names if k in self.columns}
        for name, param in model.params.items():
            if name in free:
                continue
            if param.per:
                labels, codes = self.groups[param.per]
                values[name] = np.array([param.value_for(label) for label in labels])[codes]
            else:
                values[name] = np.float64(param.start)
        return values


def equal_rows(columns: Iterable[np.ndarray], rows: int) -> np.ndarray:
    """Number the distinct rows from zero, in order of appearance."""
    codes = None
    for column in columns:
        in_order = not np.count_nonzero(column[1:] < column[:-1])
        ordered = column if in_order else np.sort(column)
        if np.count_nonzero(steps := ordered[1:] != ordered[:-1]) == rows - 1:
            return np.arange(rows)
        if in_order and codes is None:
            steps.cumsum(out=(codes := np.zeros(rows, int))[1:])
            continue
        import pandas as pd

        own, distinct = pd.factorize(column)
        codes = own if codes is None else pd.factorize(codes * len(distinct) + own)[0]
    return np.zeros(rows, int) if codes is None else codes


def firsts_of(clusters: np.ndarray) -> np.ndarray:
    """Return the first row of each cluster, or the number of rows for a number that none has."""
    firsts = np.full(clusters.item(clusters.argmax()) + 1, len(clusters))
    np.minimum.at(firsts, clusters, np.arange(len(clusters)))
    return firsts


def _shuffled(clusters: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows with their clusters in random order, and the rank of each one's cluster."""
    distinct, codes = np.unique(clusters, return_inverse=True)
    rank = np.argsort(random.permutation(len(distinct)))[codes]
    order = np.argsort(rank, kind="stable")
    return order, rank[order]


def deal(clusters: np.ndarray, folds: int, random: np.random.Generator) -> list[np.ndarray]:
    """Return the rows of each fold. Rows of one cluster stay together.

    If there are fewer clusters than folds, the last folds are empty.
    """
    order, ranks = _shuffled(clusters, random)
    sizes = [len(part) for part in np.array_split(np.arange(ranks[-1] + 1), folds)]
    return np.split(order, np.searchsorted(ranks, np.cumsum(sizes[:-1])))


def hold_out(
    clusters: np.ndarray, share: float, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of at least this share of the clusters, and the other rows."""
    order, ranks = _shuffled(clusters, random)
    cut = np.searchsorted(ranks, share * (ranks[-1] + 1))
    return order[:cut], order[cut:]
