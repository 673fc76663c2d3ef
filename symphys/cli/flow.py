"""``symphys flow``: from instrument files to the curve of a new formulation."""

import warnings
from argparse import Namespace
from collections.abc import Iterable
from typing import Any

import symphys
from symphys import rheology
from symphys.cli.names import Names, setting
from symphys.cli.outputs import Outcome, fit_outcome, held_out_facts, text_writer
from symphys.display import Table
from symphys.errors import ModelError
from symphys.files import csv_text
from symphys.rheology.instruments.reading import SkippedWarning

_READINGS = ("curve", "shear_rate", "stress", "viscosity", "time", "usable", "file")
_LEVEL = 0.9


def fit_flow(options: Namespace) -> Outcome:
    if options.curve and not options.at:
        raise ModelError("--curve needs the formulation to predict, as in --at phi=0.7.")
    if options.list and any((options.at, options.out, options.report, options.plot, options.check)):
        raise ModelError("--list only lists the curves. Leave it out to fit them.")
    data = _read(options)
    notes = data.attrs["notes"]
    if options.list:
        return _listing(data, notes)
    by = _formulation_columns(data, options.by)
    points = _points(by, options.at)
    result = rheology.fit_family(data, by=by)
    outcome = fit_outcome(result, notes)
    shown, facts, writers = list(outcome.shown), dict(outcome.facts), dict(outcome.writers)
    if options.check:
        held_out = symphys.cross_validate(result, data, by="curve", n_jobs=-1)
        shown.append(held_out)
        facts["held_out"] = held_out_facts(held_out)
    if points:
        curve = result.flow_curve(points, _LEVEL)
        places = curve[by].drop_duplicates()
        places["yield stress"] = result.yield_stress(places)
        shown.append(f"Predicted in SI units, with {_LEVEL:.0%} bands\n{_table(curve)}")
        shown += [_table(found)] if len(found := places.dropna()) else []
        facts |= {"curve": curve.to_dict("list"), "formulations": places.to_dict("records")}
        writers["curve"] = text_writer(csv_text(curve))
    return Outcome(shown, facts, writers, outcome.verdict)


def _read(options: Namespace) -> Any:
    def pairs(settings: Iterable[str]) -> dict[str, str]:
        return dict(setting(text, first=True) for text in settings)

    with warnings.catch_warnings():
        # The notes say the same.
        warnings.simplefilter("ignore", SkippedWarning)
        return rheology.read(
            options.files,
            options.formulations,
            pairs(options.columns),
            pairs(options.units),
            pairs(options.patterns),
        )


def _described(data: Any) -> list[str]:
    return [name for name in data.select_dtypes("number") if name not in _READINGS]


def _formulation_columns(data: Any, typed: list[str]) -> list[str]:
    if typed:
        return list(map(Names(list(data)), typed))
    varying = [name for name in _described(data) if data[name].nunique() > 1]
    if len(varying) != 1:
        choices = f"--by and some of {', '.join(varying)}" if varying else "--formulations"
        raise ModelError(f"Say how the curves differ, with {choices}. --list shows the curves.")
    return varying


def _listing(data: Any, notes: list[str]) -> Outcome:
    summary = {
        "rows": ("usable", "size"),
        "usable": ("usable", "sum"),
        "lowest rate": ("shear_rate", "min"),
        "highest rate": ("shear_rate", "max"),
    } | {name: (name, "mean") for name in _described(data)}
    curves = data.groupby("curve", sort=False).agg(**summary).reset_index()
    return Outcome([_table(curves), *notes], {"curves": curves.to_dict("records"), "notes": notes})


def _points(by: list[str], settings: list[str]) -> dict[str, list[float]]:
    points = Names([*by, "shear_rate"]).points(settings)
    if settings and (missing := [name for name in by if name not in points]):
        raise ModelError(f"--at needs a value for {missing[0]} too, as in {missing[0]}=1.")
    return points


def _table(frame: Any) -> Table:
    return Table(list(frame), list(frame.itertuples(index=False)))
