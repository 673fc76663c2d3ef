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
_QUANTITIES = ("shear_rate", "stress", "viscosity", "log_stress", "yield_stress")
_LEVEL = 0.9


def fit_flow(options: Namespace) -> Outcome:
    if (options.curve or options.given) and not options.at:
        option = "--curve" if options.curve else "--given"
        raise ModelError(f"{option} needs the formulation to predict, as in --at phi=0.7.")
    if options.list and any((options.at, options.out, options.report, options.plot, options.check)):
        raise ModelError("--list only lists the curves. Leave it out to fit them.")
    data = _read(options)
    notes = data.attrs["notes"]
    if options.list:
        return _listing(data, notes)
    batch = options.batch and Names(list(data))(options.batch)
    by = _formulation_columns(data, options.by, batch)
    points = _points(data, by, options.at)
    readings = _readings(by, points, options.given)
    rules = Names([*by, *_QUANTITIES]).in_rules(options.rule)
    result = rheology.fit_family(data, by=by, batch=batch, rules=rules)
    shown: list[object] = []
    facts, writers = {}, {}
    if options.check:
        held_out = symphys.cross_validate(result, data, by=batch or by, n_jobs=-1)
        shown.append(held_out)
        facts["held_out"] = held_out_facts(held_out)
    if options.shifts:
        shown.append(shifts := result.superpose())
        facts["shifts"] = shifts.factors.to_dict("records")
    if readings:
        result = result.given(readings)
    if points:
        curve = result.flow_curve(points, _LEVEL)
        places = curve[by].drop_duplicates()
        low, high = result.interval(places, _LEVEL, of="yield_stress")
        places = places.assign(**{"yield stress": result.yield_stress(places)})
        places = places.assign(**{"yield stress low": low, "yield stress high": high})
        shown += [
            f"Predicted in SI units, with {_LEVEL:.0%} bands\n{_table(curve)}",
            _table(places),
        ]
        facts |= {"curve": curve.to_dict("list"), "formulations": places.to_dict("records")}
        writers["curve"] = text_writer(csv_text(curve))
    outcome = fit_outcome(result, notes)
    return outcome._replace(
        shown=[*outcome.shown, *shown],
        facts={**outcome.facts, **facts},
        writers={**outcome.writers, **writers},
    )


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


def _formulation_columns(data: Any, typed: list[str], batch: str | None) -> list[str]:
    if typed:
        return list(map(Names(list(data)), typed))
    varying = [name for name in _described(data) if data[name].nunique() > 1 and name != batch]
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
        "steps": ("step", lambda steps: ", ".join(map(str, steps.unique()))),
    } | {name: (name, "mean") for name in _described(data)}
    curves = data.groupby("curve", sort=False).agg(**summary).reset_index()
    return Outcome([_table(curves), *notes], {"curves": curves.to_dict("records"), "notes": notes})


def _points(data: Any, by: list[str], settings: list[str]) -> dict[str, list[Any]]:
    labels = {name: set(data[name]) for name in by if data[name].dtype.kind not in "fiub"}
    points = Names([*by, "shear_rate"]).points(settings, labels)
    if settings and (missing := [name for name in by if name not in points]):
        raise ModelError(f"--at needs a value for {missing[0]} too, as in {missing[0]}=1.")
    return points


def _readings(by: list[str], points: dict[str, list[Any]], typed: list[str]) -> dict[str, Any]:
    if not typed:
        return {}
    if any(len(set(points[name])) > 1 for name in by):
        raise ModelError("--given holds readings on one batch, so --at must be one formulation.")
    try:
        rate, viscosity = zip(*(map(float, setting(text)) for text in typed), strict=True)
    except ValueError:
        raise ModelError(
            f"--given takes a rate and its viscosity, as in 10=4.2, not {' '.join(typed)}."
        ) from None
    return {name: points[name][0] for name in by} | {"shear_rate": rate, "viscosity": viscosity}


def _table(frame: Any) -> Table:
    return Table(list(frame), list(frame.itertuples(index=False)))
