"""Cross-validation that sets a family of flow curves beside what needs no physics."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from symphys.data.columns import Data
from symphys.errors import ModelError
from symphys.model.model import Model, as_model
from symphys.model.rules import Rule, Rules, as_rules
from symphys.rheology.families.baselines import neighbours, plain_network
from symphys.rheology.families.forecast import forecast
from symphys.rheology.instruments.measurements import (
    TARGET,
    By,
    Measurements,
)
from symphys.rheology.instruments.sweeps import flow_curves
from symphys.symbolic.atoms import Array
from symphys.symbolic.printing import source_text
from symphys.training.fit import fit
from symphys.training.rows.observations import observe
from symphys.training.validation import CrossValidation, Method, Refit, compare, split

Predictor = Callable[[Measurements, Mapping[str, Array]], Array]
"""Given the training rows and some inputs, returns the viscosity at those."""


def _family(
    rising: bool, seed: int, rules: Sequence[Rule], train: Measurements, test: Mapping[str, Array]
) -> Array:
    return forecast(train, rising, seed, rules).model.predict(test)


def _plain_network(seed: int, train: Measurements, test: Mapping[str, Array]) -> Array:
    def numeric(table: Mapping[str, Array]) -> dict[str, Array]:
        flags = {
            f"{name} {code}": (table[name] == label).astype(float)
            for name, own in train.levels.items()
            for code, label in enumerate(own[1:])
        }
        return {name: table[name] for name in table if name not in train.levels} | flags

    known = numeric(train.named)
    inputs = [name for name in known if name not in ("shear_rate", "viscosity")]
    return fit(plain_network(inputs), known, TARGET, seed=seed).predict(numeric(test))


@dataclass(frozen=True)
class OnCurves:
    """The method that scores a predictor of viscosity on a formula of viscosity or stress."""

    predictor: Predictor
    rows: Measurements
    target: str = TARGET

    def __call__(self, train: np.ndarray, test: np.ndarray) -> Array:
        held = {k: v for k, v in self.rows.take(test).named.items() if k != "viscosity"}
        viscosity = self.predictor(self.rows.take(train), held)
        return _scored(self.target, held | {"viscosity": viscosity})


def _scored(target: str, table: Mapping[str, Array]) -> Array:
    return Model({"stress": "viscosity*shear_rate", "the target": target}).predict(table)


def cross_validate_family(
    data: Data,
    formulation: By,
    by: By | None = None,
    *,
    rising: bool = True,
    rules: Rules = (),
    batch: str | None = None,
    target: Any = None,
    folds: int | None = None,
    seed: int = 0,
    baselines: Mapping[str, Model] | None = None,
    n_jobs: int | None = None,
    **options: Any,
) -> CrossValidation:
    """Fit a family afresh without each group of curves, beside neighbours and a plain network."""
    if options:
        raise ModelError(f"A family's fit takes no {next(iter(options))}.")
    rows = flow_curves(data, formulation, categories=True).in_batches(batch)
    target = source_text(TARGET if target is None else target)
    family = partial(_family, rising, seed, as_rules(rules))
    methods: dict[str, Method] = {"model": OnCurves(family, rows, target)}
    for name, other in (baselines or {}).items():
        own = observe(as_model(other), rows.with_stress | rows.named, target)
        methods[name] = Refit.of(as_model(other), own, seed=seed)
    for name, predictor in (
        ("neighbours", neighbours),
        ("plain network", partial(_plain_network, seed)),
    ):
        methods.setdefault(name, OnCurves(predictor, rows, target))
    by = by or batch or ()
    held = held_out_curves(rows, [by] if isinstance(by, str) else by, folds, seed)
    result = compare(target, _scored(target, rows.table), held, methods, n_jobs)
    return replace(result, notes=rows.notes + result.notes)


def held_out_curves(
    rows: Measurements, groups: Sequence[str], folds: int | None, seed: int
) -> dict[Any, np.ndarray]:
    """Return each fold's rows: by some columns, or else by formulation."""
    places, owner = rows.formulations
    table = rows.labelled([name for name in groups if name not in rows.table])
    table |= {name: places[owner, k] for k, name in enumerate(rows.by) if name not in rows.levels}
    return split(table, len(rows), groups or rows.by, folds, seed)
