"""Draws how a polynomial's error grows with distance, for each degree."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from symphys.display import label
from symphys.errors import ModelError
from symphys.expansion.series.error_search import Gauge, Patches, embedded, reach, scattered
from symphys.model.model import Model


def draw_errors(
    axes: Any,
    patch: Patches,
    inputs: Sequence[str],
    output: str,
    model: Model | None,
    tol: float | None,
    relative: bool = False,
    extent: float = 1,
) -> None:
    """In one variable, the error along it; in more, the worst on ever larger copies of a box."""
    from matplotlib import colormaps

    if model is None:
        raise ModelError("This polynomial has no model to be compared with. Call taylor again.")
    moving, gauge = patch.table.moving, Gauge(model, 1, relative)
    if sum(moving) == 1:
        shares = embedded(moving, np.linspace(0, 1, 600)[None])
        points = patch.low.T[:, :, None] + (patch.high - patch.low).T[:, :, None] * shares
        distances = points[moving.index(True), 0]
        axes.set_xlabel(label(inputs[moving.index(True)]))
    else:
        rays = embedded(moving, (4 * scattered(sum(moving), 400)[:, 1:] - 2).clip(-1, 1))
        rays /= np.abs(rays).max(axis=0).clip(1e-9)
        steps = np.linspace(0, 1, 61)[1:]
        offsets = reach(patch).T[:, :, None] * rays * steps[:, None]
        points = (patch.centres.T[:, :, None] + offsets).reshape(len(moving), 1, -1)
        distances = extent * steps
        axes.set_xlabel("distance from the centre, in half-widths of the box")
    degrees = np.unique(np.linspace(min(1, patch.table.degree), patch.table.degree, 7).round())
    for degree, shade in zip(degrees, np.linspace(0.85, 0, len(degrees)), strict=True):
        errors = gauge.errors(patch.truncated(int(degree)), points).reshape(len(distances), -1)
        worst = np.where(np.isfinite(errors), errors, 0).max(axis=1)
        shown = np.where(worst > 0, worst, np.nan)
        axes.plot(distances, shown, color=colormaps["viridis"](shade), label=f"degree {degree:g}")
    if tol:
        axes.axhline(tol, color="0.3", linestyle="--", linewidth=1, label="tolerance")
    if tol or axes.dataLim.ymax > 0:
        top = 3 * max(axes.dataLim.ymax, tol or 0)
        axes.set_ylim((tol or top * 1e-5) * 1e-4, top)
        axes.set_yscale("log")
    axes.set_ylabel(label(f"{'relative ' * relative}error in {output}"))
    axes.legend(fontsize="small")
