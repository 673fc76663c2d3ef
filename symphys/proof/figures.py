"""Slices through a domain that show where a rule holds and where it fails."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from symphys.display import describe_point, label, new_figure
from symphys.errors import ModelError
from symphys.model.values import one_of
from symphys.proof.claims.claim import Claim
from symphys.proof.claims.scope import Scope
from symphys.proof.search.decisions import Decision
from symphys.proof.search.dividing import divide
from symphys.symbolic.atoms import Array

_COLOURS = {"holds": "#b7d7ec", "fails": "#f0996b", "invalid": "0.55", "open": "#f3eec2"}
_MEANINGS = {"holds": "proved", "fails": "fails", "invalid": "model invalid", "open": "open"}
_BOXES = 4000
_SECONDS = 3.0
_COLUMNS = 3


class _Slice(NamedTuple):
    scope: Scope
    corners: Array
    states: np.ndarray


def plot_findings(findings: Sequence[Decision], x: str | None, y: str | None) -> Figure:
    findings = [replace(finding, scope=_window(finding)) for finding in findings]
    if not findings or not findings[0].scope.free:
        raise ModelError("A slice needs a rule, and an input that is not fixed.")
    figure, panels = new_figure(math.ceil(len(findings) / _COLUMNS), min(len(findings), _COLUMNS))
    for panel in panels[len(findings) :]:
        panel.remove()
    with np.errstate(all="ignore"):
        for finding, panel in zip(findings, panels, strict=False):
            _draw(panel, finding, x, y)
    return figure


def _window(finding: Decision) -> Scope:
    """Return the worst point's group, with any range that has no end cut short."""
    scope = finding.group_scope()
    for side, origin in scope.unbounded.items():
        name = scope.free[side]
        reach = 10 * (abs(origin) or 1)
        reach = max(reach, 1.1 * abs(float((finding.witness or {}).get(name, origin)) - origin))
        low, high = np.clip(scope.box[name], origin - reach, origin + reach).tolist()
        scope = scope.narrowed({name: (low, high)})
    return scope


def _draw(axes: Any, finding: Decision, x: str | None, y: str | None) -> None:
    scope = finding.scope
    centre = scope.named(scope.inside(scope.cells[:, :, :1], 0.5)[:, 0])
    at = {
        name: float(np.clip(float((finding.worst or centre)[name]), *scope.box[name]))
        for name in centre
    }
    names = [
        one_of(name, scope.free, "an input that varies") for name in (x, y) if name is not None
    ]
    if len(set(names)) < len(names):
        raise ModelError(f"A slice needs two different inputs, not {x!r} twice.")
    names = names or _most_telling(finding, at)
    held = {name: at[name] for name in scope.free if name not in names}
    part = scope.narrowed({name: (value, value) for name, value in held.items()})
    # A proof has left nothing to map, so its margin takes the place of the boxes.
    boxes = (part.cells[:, :, :0], np.array([], str))
    found = _Slice(part, *(boxes if finding else divide(part, finding.rule, _BOXES, _SECONDS)))
    claim = Claim(found.scope, [finding.rule], -math.inf)
    order = [found.scope.free.index(name) for name in names]
    (_draw_line if len(names) == 1 else _draw_plane)(axes, found, claim, order)
    for position, name, axis in zip(order, names, "xy", strict=False):
        scale = "log" if found.scope.offsets.get(position) == 0 else "linear"
        axes.set(
            **{
                f"{axis}scale": scale,
                f"{axis}label": label(finding.shortened(name)),
                f"{axis}lim": scope.box[name],
            }
        )
    handles: list[Any] = [
        Patch(color=_COLOURS[state], label=_MEANINGS[state])
        for state in _COLOURS
        if state in found.states
    ]
    if finding.worst and all(at[name] == finding.worst[name] for name in at):
        height = at[names[1]] if len(names) > 1 else finding.margin
        meaning = "witness" if finding.witness else "least margin seen"
        handles += axes.plot(at[names[0]], height, "kx", label=meaning, clip_on=False, zorder=5)
    below = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.17), "ncols": 3}
    rest = finding.shortened(describe_point({k: f"{v:.3g}" for k, v in held.items()}))
    note = label(textwrap.fill(f"at {rest}", 72, max_lines=2, placeholder=" ...")) if held else None
    sizes = {"fontsize": "small", "title_fontsize": "x-small"}
    axes.legend(handles=handles, title=note, frameon=False, **sizes, **below)
    title = f"{finding.verdict.capitalize()}: {finding.shortened(finding.rule.text)}"
    lines = textwrap.wrap(title, 52, max_lines=2, placeholder=" ...")
    axes.set_title(label("\n".join(lines)), fontsize="medium")


def _most_telling(finding: Decision, at: dict[str, float]) -> list[str]:
    """Return the two inputs along which the margin changes most."""
    scope = finding.scope
    if len(scope.free) <= 2:
        return list(scope.free)
    claim = Claim(scope, [finding.rule], -math.inf)
    sides, line = len(scope.free), _along(scope, 33)
    point = np.array([[[at[name]]] for name in scope.free])
    points = np.where(np.eye(sides, dtype=bool)[:, :, None], line[:, None], point)
    margins = np.nan_to_num(claim.sample(points.reshape(sides, -1))[0]).reshape(sides, -1)
    return [scope.free[k] for k in sorted(np.argsort(-np.ptp(margins, axis=1), kind="stable")[:2])]


def _along(scope: Scope, count: int) -> Array:
    return scope.inside(scope.whole, np.linspace(0, 1, count))


def _margins(claim: Claim, points: Array) -> Array:
    margins, inside, valid = claim.sample(points)
    return np.where(inside & valid & np.isfinite(margins), margins, np.nan)


def _draw_line(axes: Any, found: _Slice, claim: Claim, order: list[int]) -> None:
    for state, colour in _COLOURS.items():
        low, high = found.corners[:, 0, found.states == state]
        bars = list(zip(low, high - low, strict=True))
        axes.broken_barh(bars, (0, 1), color=colour, transform=axes.get_xaxis_transform())
    points = _along(found.scope, 600)
    # Rounding can put a margin that is proved to touch zero just below it.
    margins = np.maximum(_margins(claim, points), -np.inf if found.states.size else 0)
    axes.plot(points[0], margins, color="#12395b")
    if len(sizes := np.abs(margins[np.abs(margins) > 0])) and sizes.max() > 100 * np.median(sizes):
        usual = max(np.median(sizes), 1e-12 * sizes.max())
        axes.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(usual)))
    axes.axhline(0, color="0.3", linewidth=0.7)
    axes.set_ylabel("margin")


def _draw_plane(axes: Any, found: _Slice, claim: Claim, order: list[int]) -> None:
    # Boxes round data rows overlap, and what is certain is drawn last.
    for state, colour in reversed(_COLOURS.items()):
        (left, bottom), (right, top) = found.corners[:, order][:, :, found.states == state]
        outlines = np.array([[left, bottom], [right, bottom], [right, top], [left, top]])
        axes.add_collection(PolyCollection(list(outlines.transpose(2, 0, 1)), color=colour, lw=0.3))
    grid = np.array(np.meshgrid(*_along(found.scope, 60)))
    margins = np.ma.masked_invalid(_margins(claim, grid.reshape(2, -1)).reshape(grid.shape[1:]))
    if margins.count() and not found.states.size:
        margins = np.ma.maximum(margins, 0)
        scale = PowerNorm(0.5, 0, margins.max() or 1)
        shades = axes.pcolormesh(*grid[order], margins, norm=scale, shading="gouraud")
        axes.figure.colorbar(shades, ax=axes, label="margin")
    elif margins.count() > 9 and margins.min() < margins.max():
        levels = {
            float(f"{level:.2g}") for level in np.quantile(margins.compressed(), [0.2, 0.5, 0.8])
        }
        lines = axes.contour(*grid[order], margins, sorted(levels), colors="0.35", linewidths=0.6)
        axes.clabel(lines, fmt="%.2g", fontsize="x-small")
