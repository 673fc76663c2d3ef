"""Finds a law's starting values: a grid for its shape, and least squares for its scales."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import sympy

from symphys.rheology.laws.catalogue import GAS_CONSTANT, law_of
from symphys.symbolic.atoms import Array, symbol
from symphys.symbolic.compiler import compile_expressions

_MOST_ROWS = 60
_LEAST_SHARE = 1e-3
"""A term starts at no less than this share of the stress, where it matters most."""


class _Search(NamedTuple):
    linear: tuple[str, ...]
    gridded: tuple[str, ...]
    terms: Callable[..., list[Any]]


@cache
def _search(name: str) -> _Search:
    """Find the parameters in which a law is linear, and compile the term that each multiplies."""
    law = law_of(name)
    fixed = {symbol(k): sympy.Rational(p.value) for k, p in law.model.params.items() if p.fixed}
    viscosity, *margins = (formula.subs(fixed) for formula in (law.viscosity, *law.margins))
    free = [key for key, param in law.model.params.items() if not param.fixed]
    terms: dict[str, sympy.Expr] = {}
    for key in sorted(free, key=lambda key: not key.startswith("eta")):
        term = viscosity.diff(symbol(key))
        if not term.has(*map(symbol, (key, *terms))):
            terms[key] = term
    gridded = tuple(key for key in free if key not in terms)
    arguments = ("rate", "stress", "phi", *gridded)
    compiled = compile_expressions(arguments, (*(terms.values() or [viscosity]), *margins))
    return _Search(tuple(terms), gridded, compiled)


def _grid(name: str, rate: Array, stress: Array, phi: Array) -> Array:
    def across(values: Array, reach: float, count: int) -> Array:
        return np.exp(
            np.linspace(np.log(values.min() / reach), np.log(values.max() * reach), count)
        )

    most = max(phi.max(), 1e-9)
    grids: dict[str, Callable[[], Any]] = {
        "n": lambda: [0.05, 0.2, 0.35, 0.5, 0.7, 0.9, 1.3, 2],
        "m": lambda: [0.3, 0.5, 0.7, 0.9],
        "a": lambda: [0.6, 2],
        "p": lambda: [0.3, 0.5, 1],
        "tau": lambda: across(1 / rate, 10, 9),
        "rate_c": lambda: across(rate, 30, 12),
        "stress_c": lambda: across(stress, 30, 9),
        "yield_stress": lambda: stress.min() * np.array([1e-3, 0.05, 0.3, 0.6, 0.85, 0.99]),
        "eta_inf": lambda: (stress / rate).min() * np.array([1e-3, 0.03, 0.15, 0.4, 0.7, 1]),
        "chi": lambda: [1e-4, 1e-3, 0.01, 0.05, 0.2, 0.6, 2],
        "C": lambda: [0.02, 0.05, 0.1, 0.2, 0.4, 0.8, 1.5, 3],
        "phi_m": lambda: most * np.array([1.01, 1.05, 1.12, 1.25, 1.5, 2, 3, 5]),
        "k_0": lambda: np.array([0.5, 1, 1.5, 1.9, 2.5, 3]) / most,
        "k_inf": lambda: np.array([0.2, 0.5, 0.8, 1.2, 1.6]) / most,
    }
    return np.array(grids[name](), float)


def starting_values(name: str, rate: Array, viscosity: Array, phi: Any = 0.0) -> dict[str, float]:
    """Return values of a law's free parameters at which it is already near the data."""
    search = _search(name)
    rows = slice(None, None, 1 + len(rate) // _MOST_ROWS)
    phi, stress = np.full(len(rate), phi), rate * viscosity
    axes = np.meshgrid(*(_grid(key, rate, stress, phi) for key in search.gridded))
    points = [axis.reshape(-1, 1) for axis in axes]
    blank = np.zeros((axes[0].size if axes else 1, len(rate[rows])))
    count = len(search.linear) or 1
    with np.errstate(all="ignore"):
        found = search.terms(rate[rows], stress[rows], phi[rows], *points)
        terms = np.stack([term / viscosity[rows] + blank for term in found[:count]], axis=-1)
        scales = _scales(terms) if search.linear else np.ones((len(blank), 1))
        errors = np.log(terms @ scales[..., None])[..., 0]
        for margin in found[count:]:
            errors = np.where(margin > 0, errors, np.nan)
        if search.linear:
            # Relative errors favour low values, so a last common factor centres the logarithms.
            scales *= np.exp(-errors.mean(axis=1, keepdims=True))
            errors -= errors.mean(axis=1, keepdims=True)
        costs = np.nan_to_num((errors**2).sum(axis=1), nan=np.inf)
    if not np.isfinite(costs[best := int(costs.argmin())]):
        return {}
    values = {key: float(axis[best, 0]) for key, axis in zip(search.gridded, points, strict=True)}
    return values | dict(zip(search.linear, scales[best].tolist(), strict=False))


def _scales(terms: Array) -> Array:
    """Return positive multiples of the terms that bring their sum near one, at each grid point."""
    sizes = np.abs(terms).max(axis=1)
    unit = np.nan_to_num(terms / sizes[:, None], posinf=0, neginf=0)
    gram = unit.transpose(0, 2, 1) @ unit + 1e-9 * np.eye(terms.shape[2])
    shares = np.linalg.solve(gram, unit.sum(axis=1)[..., None])[..., 0]
    return np.maximum(shares, _LEAST_SHARE) / sizes


def shift_values(shift: str, table: Mapping[str, Array]) -> dict[str, float]:
    """Start a temperature shift from the slope of log viscosity at a fixed rate."""
    temperature = table["temperature"]
    middle = round(float(temperature.min() + temperature.max()) / 2, 2)
    terms = np.column_stack([temperature - middle, np.log(table["shear_rate"]), temperature**0])
    slope, thinning, _ = np.linalg.lstsq(terms, np.log(table["viscosity"]))[0]
    fall = -slope / max(1 + thinning, 0.1)
    if shift == "arrhenius":
        return {"T_ref": middle, "activation_energy": fall * GAS_CONSTANT * middle**2 or 1.0}
    distance = 150 + float(np.ptp(temperature))
    return {"T_ref": middle, "C1": max(fall, 1e-4) * distance / np.log(10), "C2": distance}
