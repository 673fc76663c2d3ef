"""Follows scikit-learn's MLPRegressor, and the pipelines and scalers round it."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from symphys.errors import ModelError
from symphys.interop.imports.layers import FUNCTIONS, Original, clip, rescaled, unknown
from symphys.interop.imports.signals import Signal, joined
from symphys.symbolic.atoms import Array

_KNOWN = (
    "MLPRegressor and linear regressors, also in a Pipeline, a TransformedTargetRegressor or a "
    "search; StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler, PCA and ColumnTransformer; "
    "and a FunctionTransformer of a NumPy function such as log"
)
_LINEAR = ("LinearRegression", "Ridge", "RidgeCV", "Lasso", "LassoCV", "ElasticNet", "ElasticNetCV")


def read(estimator: Any) -> Original:
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    try:
        check_is_fitted(estimator)
    except (NotFittedError, TypeError):
        raise ModelError(f"This {type(estimator).__name__} has not been fitted yet.") from None
    names = getattr(estimator, "feature_names_in_", None)

    def predict(rows: Array) -> Any:
        import pandas as pd

        with warnings.catch_warnings(action="ignore"):
            return estimator.predict(rows if names is None else pd.DataFrame(rows, columns=names))

    first = estimator.steps[0][1] if _kind(estimator) == "Pipeline" else estimator
    extremes = (
        np.array([first.data_min_, first.data_max_]) if _kind(first) == "MinMaxScaler" else None
    )
    return Original(
        lambda signal: _follow(estimator, signal),
        predict,
        # With single-precision data, scikit-learn also keeps its scales in single precision.
        np.float32,
        getattr(estimator, "n_features_in_", None),
        None if names is None else list(names),
        extremes,
    )


def _kind(estimator: Any) -> str:
    """A subclass may compute anything, so only scikit-learn's own classes are known."""
    own = type(estimator).__module__.startswith("sklearn.")
    return type(estimator).__name__ if own else f"your own {type(estimator).__name__}"


def _follow(step: Any, signal: Signal) -> Signal:
    if step is None or (isinstance(step, str) and step == "passthrough"):
        return signal
    kind = _kind(step)
    if kind == "Pipeline":
        for _, inner in step.steps:
            signal = _follow(inner, signal)
        return signal
    if kind == "MLPRegressor":
        names = [step.activation] * (len(step.coefs_) - 1) + [step.out_activation_]
        for weights, bias, name in zip(step.coefs_, step.intercepts_, names, strict=True):
            signal = FUNCTIONS["sigmoid" if name == "logistic" else name](signal @ weights + bias)
        return signal
    if kind in _LINEAR:
        return signal @ np.atleast_2d(step.coef_).T + step.intercept_
    if kind in ("GridSearchCV", "RandomizedSearchCV") and step.refit:
        return _follow(step.best_estimator_, signal)
    if kind == "TransformedTargetRegressor":
        return _undo(step.transformer_, _follow(step.regressor_, signal))
    if kind == "ColumnTransformer":
        return _by_columns(step, signal)
    if kind == "FunctionTransformer":
        return _function(step.func, step.kw_args)(signal)
    if kind == "PCA":
        spread = np.sqrt(step.explained_variance_)
        scale = spread.clip(np.finfo(spread.dtype).eps) if step.whiten else 1.0
        return (signal - step.mean_) @ step.components_.T / scale
    scaled = rescaled(signal, *_scaling(step))
    if not getattr(step, "clip", False):
        return scaled
    return clip(scaled, *getattr(step, "feature_range", (-1, 1)))


def _undo(step: Any, signal: Signal) -> Signal:
    if _kind(step) == "Pipeline":
        for _, inner in reversed(step.steps):
            signal = _undo(inner, signal)
        return signal
    if _kind(step) == "FunctionTransformer":
        return _function(step.inverse_func, step.inv_kw_args)(signal)
    scale, shift = _scaling(step)
    return (signal - shift) / scale


def _scaling(scaler: Any) -> tuple[Any, Any]:
    """Return what a scaler multiplies by, and what it then adds."""
    match _kind(scaler):
        case "MinMaxScaler":
            return scaler.scale_, scaler.min_
        case "StandardScaler":
            centre, spread = scaler.mean_ if scaler.with_mean else None, scaler.scale_
        case "RobustScaler":
            centre, spread = scaler.center_, scaler.scale_
        case "MaxAbsScaler":
            centre, spread = None, scaler.scale_
        case other:
            unknown(other, _KNOWN)
    scale = 1.0 if spread is None else 1 / np.asarray(spread, float)
    return scale, 0.0 if centre is None else -np.asarray(centre, float) * scale


def _function(function: Any, options: Any) -> Callable[[Signal], Signal]:
    name = "identity" if function is None else getattr(function, "__name__", repr(function))
    if options or name not in FUNCTIONS or not isinstance(function, np.ufunc | None):
        unknown(f"a FunctionTransformer of {name}", _KNOWN)
    return FUNCTIONS[name]


def _may_overwrite(step: Any) -> bool:
    options = step.get_params() if hasattr(step, "get_params") else {}
    return any(key.split("__")[-1] == "copy" and not value for key, value in options.items())


def _by_columns(transformer: Any, signal: Signal) -> Signal:
    parts, overwritten = [], set[int]()
    for name, step, _ in transformer.transformers_:
        # Only this attribute has resolved every way of choosing columns.
        columns = transformer._transformer_to_input_indices[name]
        if len(columns) and step != "drop":
            if overwritten.intersection(columns):
                unknown(f"{name!r}, whose columns a step with copy=False may overwrite", _KNOWN)
            if _may_overwrite(step):
                overwritten.update(columns)
            weight = (transformer.transformer_weights or {}).get(name, 1.0)
            parts.append(_follow(step, signal.take([columns])) * weight)
    return joined(parts)
