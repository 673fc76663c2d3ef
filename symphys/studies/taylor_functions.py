"""The Taylor paper's experiments on networks that have learned known functions."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from symphys.display import Table, new_figure
from symphys.expansion.covers.cover import Cover
from symphys.expansion.regions.region import STRATEGIES, Region, region
from symphys.expansion.series.taylor import taylor
from symphys.model.model import Model
from symphys.proof.covers import cover
from symphys.studies.cells import Outputs
from symphys.studies.taylor_networks import FUNCTIONS
from symphys.symbolic.atoms import Array

Networks = Mapping[str, Model]

_FRESH_POINTS = 50_000


def higher_derivatives(networks: Networks) -> Outputs:
    """Figure 3: a network's derivatives are smooth, and drift from the function's as they rise."""
    figure, panels = new_figure(2, 3)
    at, rows = {"x": np.linspace(-4, 4, 801)}, []
    for name, row in (("sine", panels[:3]), ("square", panels[3:])):
        learned, true = (taylor(model, at, 7) for model in (networks[name], FUNCTIONS[name].truth))
        for order in range(8):
            gap = learned.derivative(x=order) - true.derivative(x=order)
            rows.append(
                (FUNCTIONS[name].equation, order, _rms(gap), _rms(true.derivative(x=order)))
            )
        for axes, order in zip(row, (1, 3, 5), strict=True):
            axes.plot(at["x"], true.derivative(x=order), color="0.7", linewidth=4, label="function")
            axes.plot(at["x"], learned.derivative(x=order), label="network")
            axes.set(title=f"derivative {order} of {FUNCTIONS[name].equation}", xlabel="x")
    panels[0].legend()
    return {
        "derivatives": figure,
        "derivative_errors": Table(
            ("function", "order", "RMS error", "RMS of the true derivative"), rows
        ),
    }


def error_against_degree(networks: Networks) -> Outputs:
    """Figure 4: how far the polynomials of sin(x)/x reach from zero."""
    model, at = networks["sinc"], {"x": 0.0}
    rows = [
        (degree, *(region(model, at, degree, tol).half_widths["x"] for tol in (0.02, 0.05)))
        for degree in (1, 2, 3, 4, 5, 6, 7, 9, 11, 15, 20, 25)
    ]
    return {
        "error_against_degree": taylor(model, at, 7).plot(tol=0.02),
        "reach_against_degree": Table(("degree", "half-width at 0.02", "half-width at 0.05"), rows),
    }


def one_variable_peak(networks: Networks) -> Outputs:
    """Figures 5 and 6: polynomials of degree 7 far from a peak, near it and on it."""
    model, x = networks["peak"], np.linspace(-4, 4, 1601)
    figure, (top, errors) = new_figure(1, 2)
    data, values, rows = FUNCTIONS["peak"].sample(), model.predict({"x": x}), []
    top.plot(data["x"], data["t"], ".", color="0.5", label="data")
    top.plot(x, values, label="network")
    for centre in (-2.0, 0.4, 1.0):
        found = region(model, {"x": centre}, 7, 0.05)
        errors.semilogy(
            x, abs(found.polynomial.predict({"x": x}) - values), label=f"about {centre:g}"
        )
        rows.append((centre, found.half_widths["x"]))
    errors.axhline(0.05, color="0.3", linestyle="--", linewidth=1)
    errors.set(xlabel="x", ylabel="error of degree 7", ylim=(1e-6, 10))
    top.set(xlabel="x", ylabel="t")
    top.legend()
    errors.legend()
    return {"peak": figure, "peak_reach": Table(("centre", "half-width at 0.05"), rows)}


def regions(networks: Networks) -> Outputs:
    """Figure 9 and Table 1: the bisection in two and five variables, and the error really left."""
    outputs: Outputs = {}
    rows = []
    for name, centre, degree, tol in (
        ("hill", 0.0, 5, 0.005),
        ("hill", 0.0, 5, 0.05),
        ("five", 0.5, 3, 0.01),
    ):
        model = networks[name]
        for strategy in STRATEGIES:
            found = region(
                model, dict.fromkeys(model.inputs, centre), degree, tol, strategy=strategy
            )
            steps = "".join("P" if passed else "F" for _, _, passed in found.trials)
            sizes = (_listed(found.limits), steps, _listed(found.half_widths))
            rows.append((name, tol, strategy, *sizes, _fresh_error(model, found, found.box) / tol))
        outputs.setdefault(f"region_{name}", found.plot())
    header = (
        "function",
        "tol",
        "strategy",
        "axis limits",
        "steps",
        "half-widths",
        "fresh error / tol",
    )
    return outputs | {"regions": Table(header, rows)}


def cover_cells(saved: Mapping[Any, Any], quick: bool) -> dict[int, partial[Any]]:
    """Table 4's cover of a small box, then whole domains, as cells of the study."""
    cases = (
        ("five", (0.4, 0.6), 0.01, (2, 3)),
        ("sine", None, 0.005, (2, 4)),
        ("sine, relu", None, 0.005, (2, 4)),
        ("square", None, 0.005, (2, 4)),
        ("sinc", None, 0.005, (2, 4)),
        ("peak", None, 0.05, (2, 4)),
        ("hill", None, 0.005, (2, 4)),
        ("five", None, 0.1, (2, 4)),
        ("five peak", None, 2.0 if quick else 0.5, (2, 4)),
    )
    return {k: partial(both_covers, saved[case[0]], *case) for k, case in enumerate(cases)}


def both_covers(
    saved: dict[str, Any], name: str, side: Any, tol: float, degree: tuple[int, int]
) -> list[Any]:
    """Return the cells that each strategy needs, and the error that it really leaves."""
    model = Model.from_dict(saved)
    domain = side and dict.fromkeys(model.inputs, side)
    both = [cover(model, tol, domain, degree, strategy=way) for way in STRATEGIES]
    errors = [_fresh_error(model, tiles, tiles.domain) / tol for tiles in both]
    place = f"{side[0]} to {side[1]}" if side else "whole"
    return [name, place, tol, *map(len, both), len(both[1].unresolved), *errors]


def covers(networks: Networks, rows: Sequence[Sequence[Any]]) -> Outputs:
    header = ("function", "domain", "tol", "our cells", "paper's cells", "of them unresolved")
    return {
        "covers": Table((*header, "our fresh error / tol", "paper's fresh error / tol"), rows),
        "cover_hill": cover(networks["hill"], 0.005).plot(rules="d(t, x) > 0"),
    }


def singularity(networks: Networks) -> Outputs:
    """The regions on and off the five-variable peak, and the zone that a cover finds unaided."""
    model, rows = networks["five peak"], []
    for centre in (0.49, 0.8):
        found = region(model, dict.fromkeys(model.inputs, centre), 3, 0.01, strategy="paper")
        rows.append((centre, _listed(found.limits), _listed(found.half_widths)))
    tiles = cover(model, 0.5)
    zone = tiles.sharpest
    zones = [(k, *ends, k in zone.axes) for k, ends in zone.box.items()] if zone else []
    return {
        "singularity_regions": Table(("centre", "axis limits", "half-widths"), rows),
        "singularity_zone": Table(("input", "low", "high", "responsible"), zones),
        "singularity": tiles.plot("x4", "x5"),
    }


def _fresh_error(
    model: Model, estimate: Region | Cover, box: Mapping[str, tuple[float, float]]
) -> float:
    random = np.random.default_rng(1)
    points = {name: random.uniform(*ends, _FRESH_POINTS) for name, ends in box.items()}
    return float(np.abs(estimate.predict(points) - model.predict(points)).max())


def _listed(widths: Mapping[str, float]) -> str:
    return " ".join(f"{width:.3g}" for width in widths.values())


def _rms(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))
