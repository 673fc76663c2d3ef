"""The figure of a slice through a cover."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from symphys.display import describe_point, label, new_figure
from symphys.errors import ModelError
from symphys.expansion.covers.layout import CoverLayout
from symphys.expansion.covers.tiling import Status, middle
from symphys.expansion.covers.zones import Zone
from symphys.expansion.regions.region import points_inside
from symphys.expansion.series.error_search import Sampler
from symphys.expansion.series.monomials import evaluate
from symphys.expansion.series.rule_checks import violations
from symphys.model.rules import Rules, as_rules
from symphys.model.values import Domain, as_box, one_of
from symphys.symbolic.atoms import Array

_GAP_COLOURS = {Status.SINGULAR: "#d62728", Status.UNDEFINED: "0.75", Status.UNRESOLVED: "#ff9f1c"}
_RULE_COLOURS = ("#c2189c", "#8c564b", "#17becf")
_HATCHES = ("////", "\\\\\\\\", "....")


def cover_slice(
    cover: CoverLayout,
    inputs: Sequence[str],
    at: Domain | None,
    rules: Rules,
    outlined: Zone | None,
) -> Figure:
    free = [cover.inputs[axis] for axis in cover.table.axes]
    held = as_box(at, cover.inputs)
    names = [one_of(name, free, "an input that varies") for name in inputs]
    names = names or [name for name in free if name not in held][:2]
    if len(set(names)) != len(names) or len(names) not in (1, 2):
        raise ModelError(f"A slice runs along one or two different inputs, not {names}.")
    point = {name: middle(*np.array(ends)) for name, ends in (cover.domain | held).items()}
    lines = [np.linspace(*cover.domain[name], 4000 if len(names) == 1 else 300) for name in names]
    mesh = dict(zip(names, (line.ravel() for line in np.meshgrid(*lines)), strict=True))
    points = points_inside(point | mesh, cover.domain, "cover's domain")
    cells = cover.locate(points)
    values = evaluate(points, cells, cover.centres, cover.coefficients, cover.table)
    values[~cover.covered[cells]] = np.nan
    # A cell narrower than the mesh is still drawn.
    along = [cover.inputs.index(name) for name in names]
    low, high, where = (np.delete(a, along, axis=-1) for a in (cover.low, cover.high, points[:, 0]))
    met = ((low <= where) & ((where < high) | (high == high.max(axis=0)))).all(axis=1)
    broken = {rule.text: violations(cover.model, rule, points)[0] for rule in as_rules(rules)}
    figure, (axes,) = new_figure()
    figure.set_size_inches(6, 4.8)
    if len(names) == 1:
        axes.plot(
            lines[0], Sampler(cover.model)(points)[0], color="0.7", linewidth=4, label="model"
        )
        axes.plot(lines[0], values, color="#264653", linewidth=1.2, label="cover")
        if np.isfinite(values).any():
            # The model's own range may run off to a pole.
            least, most = np.nanmin(values), np.nanmax(values)
            margin = 0.15 * (most - least) or 1
            axes.set_ylim(least - margin, most + margin)
        _draw_line_marks(axes, lines[0], broken)
        axes.set_ylabel(label(cover.output))
    else:
        image = axes.pcolormesh(*lines, values.reshape(300, 300), cmap="YlGnBu", rasterized=True)
        figure.colorbar(image, label=label(cover.output))
        _draw_area_marks(axes, lines, broken)
        axes.set(ylabel=label(names[1]), ylim=cover.domain[names[1]])
    if outlined:
        _draw_zone(axes, outlined, names, point)
    handles = axes.get_legend_handles_labels()[0] + _draw_cells(axes, cover, along, met)
    for k, text in enumerate(broken):
        style = {"edgecolor": _RULE_COLOURS[k % 3], "hatch": _HATCHES[k % 3], "fill": False}
        verdict = "fails" if broken[text].any() else "holds on this slice's mesh"
        handles.append(Patch(label=label(f"{text} {verdict}"), **style))  # type: ignore[arg-type]
    others = {name: float(value) for name, value in point.items() if name not in names}
    axes.set(xlabel=label(names[0]), xlim=cover.domain[names[0]])
    axes.set_title(label(describe_point(others)), size="small", wrap=True)
    if handles:
        columns = 2 if max(len(str(handle.get_label())) for handle in handles) < 35 else 1
        figure.legend(handles=handles, loc="outside lower center", ncols=columns, fontsize="small")
    return figure


def _draw_cells(axes: Any, cover: CoverLayout, along: list[int], met: np.ndarray) -> list[Patch]:
    """Outline the cells that a slice meets, fill its gaps, and return the gaps' legend."""
    handles = []
    for status in Status:
        chosen = met & (cover.status == status)
        low, high = cover.low[chosen][:, along].T, cover.high[chosen][:, along].T
        flat = len(along) == 1
        bottom, top = (0 * low[0], 0 * low[0] + 1) if flat else (low[1], high[1])
        corners = np.array([[low[0], high[0], high[0], low[0]], [bottom, bottom, top, top]]).T
        colour = _GAP_COLOURS.get(status)
        outlines = PolyCollection(
            list(corners),
            facecolors=colour or "none",
            edgecolors=colour or "0.35",
            linewidths=1 if colour else 0.4,
            alpha=0.7,
            zorder=3 if colour else 1,
            transform=axes.get_xaxis_transform() if flat else axes.transData,
        )
        axes.add_collection(outlines, autolim=False)
        if colour and chosen.any():
            handles.append(Patch(color=colour, alpha=0.7, label=status.name.lower()))
    return handles


def _draw_zone(axes: Any, zone: Zone, names: Sequence[str], point: Mapping[str, Any]) -> None:
    """Outline a zone, if the slice meets it."""
    if not all(low <= point[k] <= high for k, (low, high) in zone.box.items() if k not in names):
        return
    (left, right), (bottom, top) = [*(zone.box[name] for name in names), (0, 1)][:2]
    axes.fill(
        [left, right, right, left],
        [bottom, bottom, top, top],
        fill=False,
        edgecolor=_GAP_COLOURS[Status.SINGULAR],
        linestyle="--",
        linewidth=1.5,
        label=zone.kind,
        transform=axes.get_xaxis_transform() if len(names) == 1 else axes.transData,
    )


def _draw_line_marks(axes: Any, line: Array, broken: dict[str, np.ndarray]) -> None:
    for k, marks in enumerate(broken.values()):
        style = {"edgecolor": _RULE_COLOURS[k % 3], "hatch": _HATCHES[k % 3], "facecolor": "none"}
        axes.fill_between(line, 0, 0.06, marks, transform=axes.get_xaxis_transform(), **style)


def _draw_area_marks(axes: Any, lines: list[Array], broken: dict[str, np.ndarray]) -> None:
    for k, marks in enumerate(broken.values()):
        if marks.any():
            mask = marks.reshape(len(lines[1]), -1) * 1.0
            area = axes.contourf(*lines, mask, [0.5, 1.5], colors="none", hatches=[_HATCHES[k % 3]])
            area.set_edgecolor(_RULE_COLOURS[k % 3])
