"""Figures of polynomials, regions, covers and explanations."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from symphys.display import describe_point, label, new_figure
from symphys.errors import ModelError
from symphys.expansion.bisection import reach
from symphys.expansion.checks import violations
from symphys.expansion.explanation import Explanation, patch_over
from symphys.expansion.gauge import Gauge, Patches, Sampler, embedded, scattered
from symphys.expansion.polynomial import Polynomial, evaluate
from symphys.expansion.region import Region, as_patch, points_inside
from symphys.expansion.tiling import Status, middle
from symphys.expansion.zones import Zone
from symphys.model.rules import Rules, as_rules
from symphys.model.values import Domain, as_box, one_of
from symphys.symbolic.atoms import Array

if TYPE_CHECKING:
    from symphys.expansion.piecewise import Cover

_GAP_COLOURS = {Status.SINGULAR: "#d62728", Status.UNDEFINED: "0.75", Status.UNRESOLVED: "#ff9f1c"}
_RULE_COLOURS = ("#c2189c", "#8c564b", "#17becf")
_HATCHES = ("////", "\\\\\\\\", "....")


def error_by_degree(polynomial: Polynomial, domain: Domain | None, tol: float | None) -> Figure:
    figure, (axes,) = new_figure()
    _draw_errors(axes, polynomial, patch_over(polynomial, domain), tol, relative=False)
    return figure


def region_figure(region: Region) -> Figure:
    figure, panels = new_figure(1, 2 if region.trials else 1)
    at, widths = region.polynomial.at, region.half_widths
    widths = widths if all(widths[k] for k in region.polynomial.variables) else dict(region.limits)
    around = {name: (at[name] - 2 * width, at[name] + 2 * width) for name, width in widths.items()}
    patch = as_patch(region.polynomial, around)
    _draw_errors(panels[0], region.polynomial, patch, region.tol, region.relative, extent=2)
    if region.trials:
        _draw_bisection(panels[1], region)
    return figure


def _draw_errors(
    axes: Any,
    polynomial: Polynomial,
    patch: Patches,
    tol: float | None,
    relative: bool,
    extent: float = 1,
) -> None:
    """In one variable, the error along it; in more, the worst on ever larger copies of a box."""
    if polynomial.model is None:
        raise ModelError("This polynomial has no model to be compared with. Call taylor again.")
    moving, gauge = polynomial.table.moving, Gauge(polynomial.model, 1, relative)
    if sum(moving) == 1:
        shares = embedded(moving, np.linspace(0, 1, 600)[None])
        points = patch.low.T[:, :, None] + (patch.high - patch.low).T[:, :, None] * shares
        distances = points[moving.index(True), 0]
        axes.set_xlabel(label(polynomial.variables[0]))
    else:
        rays = embedded(moving, (4 * scattered(sum(moving), 400)[:, 1:] - 2).clip(-1, 1))
        rays /= np.abs(rays).max(axis=0).clip(1e-9)
        steps = np.linspace(0, 1, 61)[1:]
        offsets = reach(patch).T[:, :, None] * rays * steps[:, None]
        points = (patch.centres.T[:, :, None] + offsets).reshape(len(moving), 1, -1)
        distances = extent * steps
        axes.set_xlabel("distance from the centre, in half-widths of the box")
    degrees = np.unique(np.linspace(min(1, polynomial.degree), polynomial.degree, 7).round())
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
    axes.set_ylabel(label(f"{'relative ' * relative}error in {polynomial.output}"))
    axes.legend(fontsize="small")


def _draw_bisection(axes: Any, region: Region) -> None:
    scales, _, passed = np.array(region.trials).T
    steps = np.arange(len(scales))
    passing = np.maximum.accumulate(scales * passed)
    failing = np.minimum.accumulate(np.where(passed, 1, scales))
    axes.fill_between(steps, passing, failing, step="post", color="0.9", label="undecided")
    for kept, marker, colour, name in (
        (1, "o", "#2a9d8f", "passed"),
        (0, "X", "#d62728", "failed"),
    ):
        axes.plot(steps[passed == kept], scales[passed == kept], marker, color=colour, label=name)
    for step, (scale, error, _) in enumerate(region.trials):
        axes.annotate(
            f"{error:.2g}", (step, scale), (0, 7), textcoords="offset points", ha="center", size=8
        )
    axes.set(xlabel="step, with its worst error", ylabel="scale of the axis limits")
    axes.set(xticks=steps, xlim=(-0.5, len(steps) - 0.5), ylim=(0, 1.1))
    axes.legend(fontsize="small")


def effect_bars(explanation: Explanation) -> Figure:
    figure, (axes,) = new_figure()
    effects = explanation.effects[:12]
    sizes, positive = (
        np.array([[e.size, e.positive / (e.positive + e.negative)] for e in effects])
        .reshape(-1, 2)
        .T
    )
    rows = np.arange(len(effects))
    axes.barh(rows, sizes * positive, color="#e76f51", label="positive")
    axes.barh(
        rows, sizes * (1 - positive), left=sizes * positive, color="#457b9d", label="negative"
    )
    axes.set_yticks(rows, [label(effect.term) for effect in effects])
    axes.invert_yaxis()
    axes.set_xlim(0, 1.05 * max(sizes, default=1))
    axes.set_xlabel(label(f"size of the effect on {explanation.output}"))
    axes.legend(fontsize="small")
    return figure


def cover_slice(cover: Cover, inputs: Sequence[str], at: Domain | None, rules: Rules) -> Figure:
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
    if not cover.zones and cover.sharpest:
        _draw_zone(axes, cover.sharpest, names, point)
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


def _draw_cells(axes: Any, cover: Cover, along: list[int], met: np.ndarray) -> list[Patch]:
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
