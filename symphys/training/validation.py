"""Cross-validation, with whole groups of rows held out."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from inspect import signature
from typing import TYPE_CHECKING, Any

import numpy as np

from symphys.data.columns import Data, as_table, labels
from symphys.display import Displayed, Table, progress
from symphys.errors import DataError, FitError, ModelError, RequirementError
from symphys.model.dynamics.runs import Schedule
from symphys.model.model import Model, as_model
from symphys.model.values import as_count
from symphys.symbolic.atoms import Array
from symphys.training.fit import fit
from symphys.training.recipes.choice import as_options, solve
from symphys.training.result import Fit
from symphys.training.rows.observations import Observations, observe
from symphys.training.rows.points import deal
from symphys.training.rows.targets import Targets
from symphys.training.rules.construction import construct
from symphys.training.settings import inherited

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Method = Callable[[np.ndarray, np.ndarray], Array]
"""Given the positions of the training rows and of the test rows, predicts the test rows' target."""

_MOST_GROUPS = 20
_LEAST_BATCHES = 3
_BATCH = "`batch"
_OF_ROWS = ("weights", "sigma", "by")
_OF_SOLVER = {
    name: signature(fit).parameters[name].default
    for name in ("seed", "starts", "solver", "loss", "steps", "n_jobs")
}


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Displayed):
    """Each row's target as predicted without its group, by the model and by any baselines.

    A fold that a method could not predict is NaN, and so is that method's overall error. With
    several targets this is the first one's result, and ``others`` has the rest by their text.
    """

    target: str
    observed: Array
    folds: Mapping[Any, np.ndarray]
    methods: Mapping[str, Array]
    notes: tuple[str, ...] = ()
    others: Mapping[str, CrossValidation] = field(default_factory=dict)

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
        errors = (predicted - self.observed)[rows][np.isfinite(self.observed[rows])]
        return float(np.sqrt(np.mean(errors**2))) if len(errors) else np.nan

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
        others = [block for other in self.others.values() for block in other.blocks()]
        return [f"RMSE of {self.target} on held-out rows", table, *others, *self.notes]

    def plot(self) -> Figure:
        """Draw each method's predictions against the observations."""
        from symphys.training.figures import plot_held_out

        return plot_held_out(self.target, self.observed, self.methods)


def split(
    table: Any, rows: int, by: Any, folds: int | None, seed: int, clusters: np.ndarray | None = None
) -> dict[Any, np.ndarray]:
    """Return the positions of each fold's rows. Without ``by``, each cluster stays together."""
    codes = np.arange(rows) if clusters is None else clusters
    names: Sequence[Any] = np.unique(codes, return_index=True)[1].tolist()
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
    dealt = deal(codes, folds, np.random.default_rng(seed))
    return {f"fold {number}": np.sort(fold) for number, fold in enumerate(dealt, 1)}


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
    predictions, notes = {name: np.full(observed.shape, np.nan) for name in methods}, []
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
    rows: Observations
    options: Mapping[str, Any]

    @classmethod
    def of(cls, model: Model, rows: Observations, **options: Any) -> Refit:
        return cls(model, replace(rows, source=None), options)

    def __call__(self, train: np.ndarray, test: np.ndarray) -> Array:
        """With several targets, return a column for each."""
        kept, needed = self._leading_to(train), self._leading_to(test)
        rows, targets = self.rows.take(kept), [target.text for target in self.rows.targets]
        table, options = rows.table(), {"weights": rows.weights, **self.options}
        if self.model.states:
            # Rows that are held out still drive their runs, but their measurements are not seen.
            for name in {name for target in rows.targets for name in target.measured}:
                table[name] = np.where(np.isin(kept, train), table[name], np.nan)
        if rows.sigmas or rows.input_sigmas:
            options["sigma"] = {**rows.sigmas, **rows.input_sigmas}
        if rows.batches is not None and len(np.unique(rows.batches)) >= _LEAST_BATCHES:
            options["by"], table[_BATCH] = _BATCH, rows.batches
        fitted = _fitted(self.model, table, targets, options)
        held = self.rows.take(needed).table()
        predicted = np.column_stack([fitted.evaluate(target, held) for target in targets])
        predicted = predicted[np.searchsorted(needed, test)] if self.model.states else predicted
        return predicted if len(targets) > 1 else predicted[:, 0]

    def _leading_to(self, chosen: np.ndarray) -> np.ndarray:
        if not self.model.timing:
            return chosen
        return Schedule.of(self.model.timing, self.rows.columns, self.rows.groups).leading_to(
            chosen
        )


def _fitted(model: Model, table: Any, targets: Targets, options: Mapping[str, Any]) -> Model:
    """Return the model that `fit` would. With no rules, its errors need not be worked out."""
    if options.keys() - {*_OF_ROWS, *_OF_SOLVER}:
        return fit(model, table, targets, **options).model
    chosen = as_options(*(options.get(name, default) for name, default in _OF_SOLVER.items()))
    rows = observe(model, table, targets, *map(options.get, _OF_ROWS))
    return solve(construct(model, ()).model if model.nets else model, rows, chosen).model


def cross_validate(
    model: Any,
    data: Data,
    by: str | Sequence[str] | None = None,
    *,
    target: Targets = None,
    folds: int | None = None,
    seed: int = 0,
    weights: Any = None,
    sigma: Any = None,
    baselines: Mapping[str, Model] | None = None,
    n_jobs: int | None = None,
    **options: Any,
) -> CrossValidation:
    """Measure a model's error on rows that it was not fitted to.

    Parameters
    ----------
    model
        A model or a fit, which is fitted afresh on each fold. With no ``target``, a fit brings its
        own, with its loss, sigmas, weights and rules. For a family of flow curves, the
        result of `fit_family`, or that function itself with ``by`` naming the formulation. A
        family is set beside interpolation between the neighbouring curves.
    by
        One or several columns. Rows that agree in them are held out together. Without it, rows
        are held out at random, those with equal inputs together, and a family's formulations in
        turn. A model with states has its runs held out, or stretches of them if there is only
        one or each has its own parameters.
    folds
        By default, one for each group up to 20 groups, ten for more, and five without groups.
    baselines
        Other models to fit on the same folds, by name.
    n_jobs
        Workers, as in joblib. The result does not depend on it.
    target, seed, weights, sigma, options
        As in `fit`.

    Examples
    --------
    >>> line = Model({"y": "a*x"}, params={"a": 1})
    >>> data = {"x": [1, 2, 3, 4], "y": [2, 4, 6, 9], "run": ["A", "A", "B", "B"]}
    >>> round(cross_validate(line, data, by="run").errors["B"], 3)
    0.707
    """
    seed = as_count(seed, "seed", least=0)
    if own_way := getattr(model, "cross_validate", None):
        given = {"weights": weights, "sigma": sigma}
        options |= {name: value for name, value in given.items() if value is not None}
        options |= {"target": target, "folds": folds, "seed": seed, "baselines": baselines}
        return own_way(data, by, n_jobs=n_jobs, **options)
    settings, ruled = inherited(model, table := as_table(data), target, weights, sigma), {}
    options = {"loss": settings.pop("loss", "squared"), **options}
    if isinstance(model, Fit) and target is None and len(model.audit) and "rules" not in options:
        ruled = {"rules": model.audit.rules, "where": model.audit.where}
    rows = observe(model := as_model(model), table, **settings)
    if shared := set(model.groups) & set([by] if isinstance(by, str) else by or ()):
        raise ModelError(
            f"The parameters differ by {shared.pop()!r}, so a held-out group would have no values."
        )
    runs = model.timing and model.timing.by
    if by is None and runs and runs not in model.groups and len(rows.groups[runs][0]) > 1:
        by = runs
    # Neighbouring stretches go to different folds, so that every run is left some rows to fit.
    clusters = rows.clusters % as_count(folds or 5, "folds") if model.states else rows.clusters
    held = split(table, len(rows), by, folds, seed, clusters)
    if model.states and by is None:
        held = {f"fold {number}": own for number, own in enumerate(held.values(), 1)}
    methods: dict[str, Method] = {}
    for name, candidate in {"model": model, **(baselines or {})}.items():
        own = observe(as_model(candidate), table, by=None if model.states else by, **settings)
        chosen = ruled | options if name == "model" else options
        methods[name] = Refit.of(as_model(candidate), own, seed=seed, **chosen)
    if len(rows.targets) == 1:
        return compare(rows.target.text, rows.observed, held, methods, n_jobs)
    together = compare("", rows.measured.T, held, methods, n_jobs)
    first, *others = (
        CrossValidation(
            own.text, observed, held, {k: v[:, place] for k, v in together.methods.items()}
        )
        for place, (own, observed) in enumerate(zip(rows.targets, rows.measured, strict=True))
    )
    return replace(first, notes=together.notes, others={other.target: other for other in others})
