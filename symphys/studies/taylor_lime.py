"""The Taylor paper's comparison with LIME, run with the `lime` package."""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from symphys.display import Table, new_figure
from symphys.expansion.series.polynomial import Polynomial, term_name
from symphys.expansion.series.taylor import taylor
from symphys.model.model import Model
from symphys.studies.cells import Outputs

_RUNS = 20
_REACH = 0.4
_SETTINGS = ((100, 0.05), (500, 0.1))
"""The paper's numbers of samples, each with the variance of its kernel."""


def against_lime(model: Model) -> Outputs:
    """Figure 11: polynomials of degree 4 about the origin, from derivatives and from samples.

    LIME runs with its own ridge regression, and with none, since the paper does not say which.
    """
    from sklearn.linear_model import LinearRegression

    exact = taylor(model, {"x": 0.0, "y": 0.0}, 4)
    methods = {"Taylor": [exact]}
    for (samples, variance), ridge in product(_SETTINGS, (True, False)):
        name = f"LIME, {samples} samples, {'its ridge' if ridge else 'no ridge'}"
        methods[name] = [
            _lime(model, exact, samples, variance, None if ridge else LinearRegression(), seed)
            for seed in range(_RUNS)
        ]
    line = np.linspace(-_REACH, _REACH, 50)
    mesh = dict(zip("xy", np.reshape(np.meshgrid(line, line), (2, -1)), strict=True))
    values, near = model.predict(mesh), np.hypot(mesh["x"], mesh["y"]) < _REACH / 4
    figure, panels = new_figure(2, 3)
    summary, terms = [], []
    for (name, runs), axes in zip(methods.items(), panels, strict=False):
        errors = np.array([run.predict(mesh) - values for run in runs])
        found = np.array([run.coefficients for run in runs])
        flips = int(((found > 0).any(axis=0) & (found < 0).any(axis=0)).sum())
        worst = [float(np.median(abs(part).max(axis=1))) for part in (errors, errors[:, near])]
        above = float((errors[:, near] > 0).mean())
        summary.append((name, *worst, above, float(found.std(axis=0).max()), flips))
        for powers, column in zip(exact.exponents, found.T, strict=True):
            terms.append((name, term_name("xy", powers), column.mean(), column.std()))
        limit = abs(errors[0]).max()
        image = axes.pcolormesh(
            line, line, errors[0].reshape(50, 50), cmap="RdBu_r", vmin=-limit, vmax=limit
        )
        figure.colorbar(image, label="error")
        axes.set(title=name, xlabel="x", ylabel="y")
    panels[-1].set_axis_off()
    header = ("method", "worst error", "worst within 0.1", "share of those errors above 0")
    spread = ("greatest deviation of a coefficient", "terms whose sign varies")
    return {
        "lime": Table((*header, *spread), summary),
        "lime_coefficients": Table(("method", "term", "mean", "deviation"), terms),
        "lime_errors": figure,
    }


def _lime(
    model: Model, like: Polynomial, samples: int, variance: float, regressor: Any, seed: int
) -> Polynomial:
    """LIME's local model, with the monomials as its interpretable features."""
    from lime.lime_base import LimeBase

    points = np.random.default_rng(seed).uniform(-_REACH, _REACH, (2, samples))
    points[:, 0] = 0
    features = like.table.powers(points)[1:].T
    explainer = LimeBase(
        lambda distance: np.exp(-(distance**2) / (2 * variance)), random_state=seed
    )
    labels = model.predict(dict(zip("xy", points, strict=True)))[:, None]
    intercept, weights, *_ = explainer.explain_instance_with_data(
        features, labels, np.hypot(*points), 0, features.shape[1], "none", regressor
    )
    return replace(like, coefficients=np.array([intercept, *(w for _, w in sorted(weights))]))
