"""A fit's data and errors as plain values, and back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from symphys.errors import StorageError
from symphys.model.model import Model
from symphys.training.rows.observations import Observations, observe
from symphys.training.uncertainty.bands import Calibrated
from symphys.training.uncertainty.spread import Spread


def saved_rows(rows: Observations) -> dict[str, Any]:
    texts, sigmas = [own.text for own in rows.targets], {**rows.sigmas, **rows.input_sigmas}
    return {
        "target": texts if len(texts) > 1 else texts[0],
        "data": {name: values.tolist() for name, values in rows.table().items()},
        "weights": None if rows.weights is None else rows.weights.tolist(),
        "sigma": {name: (own if np.ptp(own) else own[0]).tolist() for name, own in sigmas.items()},
        "batches": None if rows.batches is None else rows.batches.tolist(),
        "option_columns": dict(rows.option_columns),
    }


def loaded_rows(saved: Mapping[str, Any], model: Model) -> Observations:
    table, batches = dict(saved["data"]), saved["batches"]
    rows = observe(model, table, saved["target"], saved["weights"], saved["sigma"] or None)
    if batches is not None:
        batches = np.unique(np.array(batches, int), return_inverse=True)[1]
        if batches.shape != (len(rows),):
            raise StorageError("its batches do not match its data.")
    named = {str(key): str(name) for key, name in saved["option_columns"].items()}
    return replace(rows, batches=batches, option_columns=named, source=None)


def saved_spread(spread: Spread | Calibrated | None, model: Model, rows: Observations) -> Any:
    """A spread that was taken over from another fit brings that fit's model and rows."""
    if not isinstance(spread, Spread):
        return spread and spread.to_dict()
    saved = spread.to_dict()
    if spread.model.steps is not model.steps or spread.model.params != model.params:
        saved["model"] = spread.model.to_dict()
    if spread.rows is not rows:
        saved["rows"] = saved_rows(spread.rows)
    return saved


def loaded_spread(saved: Any, model: Model, rows: Observations) -> Spread | Calibrated | None:
    if saved is None:
        return None
    if "errors" in saved:
        return Calibrated.from_dict(saved)
    model = Model.from_dict(saved["model"]) if "model" in saved else model
    rows = loaded_rows(saved["rows"], model) if "rows" in saved else rows
    return Spread.from_dict(saved, model, rows)
