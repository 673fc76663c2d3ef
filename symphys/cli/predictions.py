"""Tables of predictions."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import symphys
from symphys.cli.names import Names
from symphys.cli.outputs import Outcome, text_writer
from symphys.errors import DataError, ModelError
from symphys.files import csv_text
from symphys.model.columns import find_column


def columns_to_predict(source: Any, table: Any, settings: Sequence[str]) -> Any:
    """Return a table's rows with the inputs that ``--at`` fixes, or else the points of ``--at``."""
    import pandas as pd

    model = getattr(source, "model", None) or source
    groups = list(getattr(model, "groups", ()))
    points = Names([*model.inputs, *groups]).points(settings, groups)
    if table is None:
        if missing := [name for name in (*model.inputs, *groups) if name not in points]:
            raise ModelError(f"Give a table, or --at NAME=VALUE for {', '.join(missing)}.")
        return pd.DataFrame(points, index=None if points else [0])
    for name, values in points.items():
        if len(values) > 1 or find_column(table, name, model.inputs) is not None:
            raise ModelError(f"Beside a table, --at gives one value to a column it lacks: {name}.")
        table[name] = values[0]
    return table


def predicted_table(source: Any, table: Any, level: float | None) -> Any:
    """Return the table with predictions added, and a fit's bounds and flags."""
    name = getattr(source, "output", None) or source.model.output
    added = {f"predicted {name}": source.predict(table)}
    if isinstance(source, symphys.Fit):
        if level is not None:
            added[f"low {name}"], added[f"high {name}"] = source.interval(table, level)
        added["extrapolated"] = source.outside(table)
    elif level is not None:
        raise ModelError("--interval needs a saved fit. A model alone does not know its error.")
    if taken := [column for column in added if column in table]:
        raise DataError(f"The table already has a column {taken[0]!r}. Rename or remove it.")
    return table.assign(**added)


def table_outcome(table: Any, options: Namespace) -> Outcome:
    facts = {name: table[name].to_numpy() for name in table}
    if options.out:
        return Outcome([], facts, {"out": text_writer(csv_text(table))})
    return Outcome([] if options.json else [csv_text(table)], facts)
