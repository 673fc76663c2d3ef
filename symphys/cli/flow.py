"""``symphys flow``: from instrument files to the curve of a new formulation."""

import warnings
from argparse import Namespace
from collections.abc import Iterable
from typing import Any

import numpy as np

import symphys
from symphys import rheology
from symphys.cli.names import Names, setting
from symphys.cli.outputs import Outcome, fit_outcome, held_out_facts, text_writer
from symphys.cli.predictions import columns_to_predict, predicted_table
from symphys.display import Table
from symphys.errors import ModelError
from symphys.files import csv_text
from symphys.rheology.reading import SkippedWarning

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
    # A slip in --at should show before the fit, not after it.
    Names([*by, "shear_rate"]).points(options.at)
    result = rheology.fit_family(data, by=by)
    outcome = fit_outcome(result, notes)
    shown, facts, writers = list(outcome.shown), dict(outcome.facts), dict(outcome.writers)
    if options.check:
        held_out = symphys.cross_validate(result, data, by="curve")
        shown.append(held_out)
        facts["held_out"] = held_out_facts(held_out)
    if options.at:
        curve = _curve(result, options.at)
        shown.append(f"Predicted in SI units, with {_LEVEL:.0%} bands\n{_table(curve)}")
        facts["curve"] = curve.to_dict("list")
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
    described = {name: (name, "mean") for name in _described(data)}
    curves = data.groupby("curve", sort=False).agg(
        points=("usable", "size"),
        usable=("usable", "sum"),
        **{"lowest rate": ("shear_rate", "min"), "highest rate": ("shear_rate", "max")},
        **{name: how for name, how in described.items() if name != "points"},
    )
    curves = curves.reset_index()
    return Outcome([_table(curves), *notes], {"curves": curves.to_dict("records"), "notes": notes})


def _curve(result: Any, settings: list[str]) -> Any:
    names = Names(result.model.inputs)
    if "shear_rate" not in names.points(settings):
        low, high = result.model.domain["shear_rate"]
        settings = [*settings, f"shear_rate={low!r}:{high!r}"]
    curve = predicted_table(result, columns_to_predict(result, None, settings), _LEVEL)
    stress = np.asarray(curve["predicted viscosity"] * curve["shear_rate"])
    curve.insert(len(result.model.inputs), "predicted stress", stress)
    return curve


def _table(frame: Any) -> Table:
    return Table(list(frame), list(frame.itertuples(index=False)))
