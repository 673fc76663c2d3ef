"""Cross-validation, with whole groups of rows held out."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from symphys.data.columns import Data, labels
from symphys.display import Displayed, Table, progress
from symphys.errors import DataError, FitError, ModelError, RequirementError
from symphys.model.model import Model, as_model
from symphys.model.values import as_count
from symphys.symbolic.atoms import Array
from symphys.training.fit import fit
from symphys.training.problem.observations import Observations, observe

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Method = Callable[[np.ndarray, np.ndarray], Array]
"""Given the positions of the training rows and of the test rows, predicts the test rows' target."""

_MOST_GROUPS = 20


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Displayed):
    """Each row's target as predicted without its group, by the model and by any baselines.

    A fold that a method could not predict is NaN, and so is that method's overall error.
    """

    target: str
    observed: Array
    folds: Mapping[Any, np.ndarray]
    methods: Mapping[str, Array]
    notes: tuple[str, ...] = ()

    @property
    def predictions(self) -> Array:
        return next(iter(self.methods.values()))

    @property
    def rmse(self) -> float:
        """The model's error over all rows, in the target's units."""
        return self._error(self.predictions, self._held)

    @property
    def errors(self) -> dict[Any, float]:
        """The model's error on each held-out group."""
        return {name: self._error(self.predictions, rows) for name, rows in self.folds.items()}

    @property
    def scores(self) -> dict[str, float]:
        """Each method's error over all rows."""
        return {name: self._error(values, self._held) for name, values in self.methods.items()}

    @property
    def _held(self) -> np.ndarray:
        return np.concatenate(list(self.folds.values()))

    def _error(self, predicted: Array, rows: Any) -> float:
        return float(np.sqrt(np.mean((predicted - self.observed)[rows] ** 2)))

    def blocks(self) -> list[str | Table]:
        rows = [
            (
                name,
                len(self.observed[held]),
                *(f"{self._error(p, held):.3g}" for p in self.methods.values()),
            )
            for name, held in [*self.folds.items(), ("all", self._held)]
        ]
        table = Table(("held out", "rows", *self.methods), rows)
        return [f"RMSE of {self.target} on held-out rows", table, *self.notes]

    def plot(self) -> Figure:
        """Draw each method's predictions against the observations."""
        from symphys.training.figures import plot_held_out

        return plot_held_out(self.target, self.observed, self.methods)


def split(table: Any, rows: int, by: Any, folds: int | None, seed: int) -> dict[Any, np.ndarray]:
    """Return the positions of each fold's rows."""
    names: Sequence[Any] = range(rows)
    codes = np.arange(rows)
    if by is not None:
        found = [labels(table, column) for column in ([by] if isinstance(by, str) else by)]
        stacked = np.column_stack([np.full(rows, own) for _, own in found])
        distinct, codes = np.unique(stacked, axis=0, return_inverse=True)
        names = [tuple(own[i] for (own, _), i in zip(found, key, strict=True)) for key in distinct]
        names = [name[0] if len(name) == 1 else name for name in names]
    if len(names) < 2:
        raise DataError(
            f"Cross-validation needs at least two {'rows' if by is None else 'groups'}."
        )
    if folds is None:
        folds = 5 if by is None else len(names) if len(names) <= _MOST_GROUPS else 10
    if (folds := as_count(folds, "folds", least=2)) >= len(names):
        return {name: np.flatnonzero(codes == code) for code, name in enumerate(names)}
    dealt = (np.random.default_rng(seed).permutation(len(names)) % folds)[codes]
    return {f"fold {fold + 1}": np.flatnonzero(dealt == fold) for fold in range(folds)}


def compare(
    target: str,
    observed: Array,
    folds: Mapping[Any, np.ndarray],
    methods: Mapping[str, Method],
    n_jobs: int | None = None,
) -> CrossValidation:
    """Run every method on every fold. The first method is the model."""
    from joblib import Parallel, delayed

    every = np.arange(len(observed))
    tasks = [(name, fold) for name in methods for fold in folds]
    results = Parallel(n_jobs)(
        delayed(_attempt)(methods[name], np.delete(every, folds[fold]), folds[fold])
        for name, fold in progress(tasks, "folds")
    )
    predictions, notes = {name: np.full(len(observed), np.nan) for name in methods}, []
    for (name, fold), result in zip(tasks, results, strict=True):
        if isinstance(result, str):
            notes.append(f"{name} failed with {fold} held out: {result}")
        else:
            predictions[name][folds[fold]] = result
    return CrossValidation(target, observed, folds, predictions, tuple(notes))


def _attempt(method: Method, train: np.ndarray, test: np.ndarray) -> Array | str:
    try:
        return method(train, test)
    except (RequirementError, FitError, DataError) as error:
        return str(error)


@dataclass(frozen=True)
class Refit:
    """The method that fits a model afresh on each fold."""

    model: Model
    target: str
    table: Mapping[str, np.ndarray]
    weights: Array | None
    options: Mapping[str, Any]

    @classmethod
    def of(cls, model: Model, rows: Observations, **options: Any) -> Refit:
        return cls(model, rows.target.text, rows.table(), rows.weights, options)

    def __call__(self, train: np.ndarray, test: np.ndarray) -> Array:
        kept, held = ({k: v[rows] for k, v in self.table.items()} for rows in (train, test))
        weights = None if self.weights is None else self.weights[train]
        fitted = fit(self.model, kept, self.target, weights=weights, **self.options).model
        return fitted.evaluate(self.target, held)


def cross_validate(
    model: Model,
    data: Data,
    by: str | Sequence[str] | None = None,
    *,
    target: Any = None,
    folds: int | None = None,
    seed: int = 0,
    weights: Any = None,
    baselines: Mapping[str, Model] | None = None,
    n_jobs: int | None = None,
    **options: Any,
) -> CrossValidation:
    """The part of `symphys.cross_validate` that serves any model. The arguments are its own."""
    model = as_model(model)
    rows = observe(model, data, target, weights)
    if shared := set(model.groups) & set([by] if isinstance(by, str) else by or ()):
        raise ModelError(
            f"The parameters differ by {shared.pop()!r}, so a held-out group would have no values."
        )
    methods: dict[str, Method] = {}
    for name, candidate in {"model": model, **(baselines or {})}.items():
        own = observe(as_model(candidate), rows.source, target, weights)
        methods[name] = Refit.of(as_model(candidate), own, seed=seed, **options)
    held = split(rows.source, len(rows), by, folds, seed)
    return compare(rows.target.text, rows.observed, held, methods, n_jobs)
