"""A fit's data and errors as plain values, and back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from symphys.errors import StorageError
from symphys.model.model import Model
from symphys.training.problem.coordinates import Coordinates
from symphys.training.problem.observations import Observations, observe
from symphys.training.uncertainty.bands import Calibrated
from symphys.training.uncertainty.covariance import Covariance
from symphys.training.uncertainty.scatter import Noise
from symphys.training.uncertainty.spread import Spread


def saved_rows(rows: Observations) -> dict[str, Any]:
    texts, sigmas = [own.text for own in rows.targets], {**rows.sigmas, **rows.input_sigmas}
    return {
        "target": texts if len(texts) > 1 else texts[0],
        "data": {name: values.tolist() for name, values in rows.table().items()},
        "weights": None if rows.weights is None else rows.weights.tolist(),
        **present(
            sigma={name: (own if np.ptp(own) else own[0]).tolist() for name, own in sigmas.items()},
            batches=None if rows.batches is None else rows.batches.tolist(),
            option_columns=dict(rows.option_columns),
        ),
    }


def present(**entries: Any) -> dict[str, Any]:
    """Return the entries that say anything."""
    return {key: value for key, value in entries.items() if value not in (None, {})}


def loaded_rows(saved: Mapping[str, Any], model: Model) -> Observations:
    table, batches = dict(saved["data"]), saved.get("batches")
    rows = observe(model, table, saved["target"], saved["weights"], saved.get("sigma"))
    if batches is not None:
        batches = np.unique(np.array(batches, int), return_inverse=True)[1]
        if batches.shape != (len(rows),):
            raise StorageError("its batches do not match its data.")
    named = {str(key): str(name) for key, name in saved.get("option_columns", {}).items()}
    return replace(rows, batches=batches, option_columns=named, source=None)


def saved_spread(spread: Spread | Calibrated | None, model: Model, rows: Observations) -> Any:
    """A spread that was taken over from another fit brings that fit's model and rows."""
    if not isinstance(spread, Spread):
        return spread and spread.to_dict()
    saved = spread.to_dict() if spread.noises[0].weighted else _as_format_1(spread)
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
    return (_of_format_1 if "slots" in saved else Spread.from_dict)(saved, model, rows)


def _as_format_1(spread: Spread) -> dict[str, Any]:
    assert spread.covariance
    return {
        "slots": [[s.name, s.label] for s in Coordinates(spread.model, spread.rows.points).slots],
        "factor": spread.covariance.factor.tolist(),
        "sigma": spread.noises[0].size,
        "freedom": spread.freedom,
    }


def _of_format_1(saved: Mapping[str, Any], model: Model, rows: Observations) -> Spread:
    """Such a law has one size of noise whatever the weights, and names its covariance's rows."""
    places = {(name, label): place for place, (name, label) in enumerate(saved["slots"])}
    slots = [(slot.name, slot.label) for slot in Coordinates(model, rows.points).slots]
    factor = np.array(saved["factor"], float, ndmin=2)[: len(places)]
    if set(slots) != set(places) or factor.ndim != 2 or len(factor) != len(slots):
        raise StorageError("its covariance does not match its parameters.")
    noise = Noise(float(saved["sigma"]), float(saved["freedom"]), weighted=False)
    covariance = Covariance(factor[[places[slot] for slot in slots]])
    return Spread(model, rows, (noise,), "squared", covariance, noise.freedom)
