"""Plots of a family's curves, and of a law's parameters against the formulation."""

from contextlib import suppress
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from symphys.display import describe_point, label, new_figure
from symphys.errors import DataError, FitError
from symphys.rheology.figures import finish, spaced
from symphys.rheology.laws.fits import determined, fit_plain

_MOST_CURVES, _MOST_FITTED = 12, 200
_MARKERS = "os^Dv<>P"
_UNITS = {"yield_stress": "Pa", "stress_c": "Pa", "K": "Pa sⁿ", "tau": "s", "rate_c": "1/s"}
_UNITS |= dict.fromkeys(("eta", "eta_0", "eta_inf"), "Pa s")


def plot_family(family: Any, new: Any, y: str) -> Figure:
    """Each curve runs over its own rates. A band that would hide another is left out."""
    figure, (axis, residuals) = new_figure(1, 2)
    figure.set_size_inches(12, 5.2)
    rows, space, windows = family.known.rows, family.known.space, family.known.windows
    (places, owner), rate = rows.formulations, rows.table["shear_rate"]
    sweeps = owner if rows.sweeps is None else rows.sweeps
    banded: list[np.ndarray] = []

    def draw(place: np.ndarray, colour: Any, style: str, prefix: str = "") -> None:
        point, ends = space.point(place), windows(space.scaled(place[None]))[0]
        curve = family.flow_curve(point | {"shear_rate": np.logspace(ends[0], ends[1], 60)})
        name = prefix + describe_point(point) + " (outside)" * bool(curve["outside"].all())
        axis.plot(curve["shear_rate"], curve[y], style, color=colour, label=label(name))
        band = curve[[f"{y}_low", f"{y}_high"]].to_numpy()
        middle = band[len(band) // 2]
        if prefix or all(middle[0] > high or middle[1] < low for low, high in banded):
            banded.append(middle)
            axis.fill_between(curve["shear_rate"], *band.T, color=colour, alpha=0.15, linewidth=0)
            axis.plot(curve["shear_rate"], band, color=colour, linewidth=0.5)

    shown, replicated = spaced(len(places), _MOST_CURVES), False
    for k, colour in zip(shown, colormaps["viridis"](np.linspace(0, 0.9, len(shown))), strict=True):
        draw(places[k], colour, "-")
        for sweep, marker in zip(np.unique(sweeps[owner == k]), cycle(_MARKERS), strict=False):
            own, replicate = (owner == k) & (sweeps == sweep), marker != _MARKERS[0]
            style = {
                "color": colour,
                "markersize": 3.5,
                "fillstyle": "none" if replicate else "full",
            }
            axis.plot(rate[own], rows.with_stress[y][own], marker, **style)
            residuals.plot(rate[own], family.residuals[own], f"{marker}-", linewidth=0.5, **style)
            replicated |= replicate
    for place in new:
        draw(place, "crimson", "--", "new: ")
    finish(axis, residuals, y)
    some = f", {len(shown)} of {len(places)} shown" * (len(places) > len(shown))
    apart = " where they fit" * (len(banded) < len(shown) + len(new))
    axis.set_title(f"Flow curves, with 90% bands{apart}{some}")
    residuals.set_title("Residuals")
    hollow = Line2D([], [], color="0.3", marker="s", fillstyle="none", linestyle="")
    hollow.set_label("replicates")
    handles = [*axis.get_legend_handles_labels()[0], *[hollow] * replicated]
    figure.legend(handles=handles, loc="outside right center", fontsize="small")
    return figure


def _measured(family: Any, law: str) -> list[tuple[dict[str, Any], dict[str, float], Any]]:
    """Return the formulation, the parameters and their standard errors, of each measured sweep."""
    rows, found = family.known.rows, []
    places, owner = rows.formulations
    numbers = np.unique(owner if rows.sweeps is None else rows.sweeps, return_inverse=True)[1]
    for own in (numbers == k for k in spaced(numbers.max() + 1, _MOST_FITTED)):
        with suppress(DataError, FitError):
            fit = fit_plain(law, rows.table["shear_rate"][own], rows.table["viscosity"][own])
            found.append((family.known.space.point(places[owner[own][0]]), determined(fit), fit))
    return found


def plot_parameters(family: Any, law: str, along: str) -> Figure:
    space, table, measured = family.known.space, family.known.rows.table, _measured(family, law)
    others = {a.name: float(np.median(table[a.name])) for a in space.numeric if a.name != along}
    path, lines = np.linspace(table[along].min(), table[along].max(), 30), []
    for codes in space.categories:
        labels = {name: space.levels[name][code] for name, code in codes.items()}
        lines.append((labels, family.law_parameters(labels | others | {along: path}, law)))
    names = [name for name in lines[0][1] if name not in (*family.by, "rmse")]
    figure, axes = new_figure(1, len(names))
    figure.set_figwidth(max(3.6 * len(names), 6))
    for axis, name in zip(axes, names, strict=True):
        for number, (labels, predicted) in enumerate(lines):
            where = f" at {describe_point(labels | others)}" * bool(labels | others)
            axis.plot(path, predicted[name], f"C{number}", label=label(f"predicted{where}"))
            own = [entry for entry in measured if labels.items() <= entry[0].items()]
            axis.errorbar(
                [point[along] for point, _, _ in own],
                [values[name] for _, values, _ in own],
                np.nan_to_num([fit.stderr.get(name, 0) for _, _, fit in own], posinf=0),
                fmt=f"C{number}o",
                markersize=4,
                capsize=3,
                label=None if number else "measured ± standard error",
            )
        shown = np.r_[[values[name] for _, values, _ in measured], lines[0][1][name]]
        if len(shown := shown[np.isfinite(shown)]) and 0 < 20 * shown.min() < shown.max():
            axis.set_yscale("log")
        unit = f" ({_UNITS[name]})" if name in _UNITS else ""

        axis.set(xlabel=label(along), ylabel=name.replace("_stress", " stress") + unit)
    axes[0].legend(fontsize="small")
    figure.suptitle(law.replace("_", " ").title())
    return figure
