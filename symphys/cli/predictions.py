"""Tables of predictions."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import symphys
from symphys.cli.names import Names
from symphys.cli.outputs import Outcome, text_writer
from symphys.data.columns import find_column
from symphys.errors import DataError, ModelError
from symphys.files import csv_text
from symphys.proof.claims.digits import describe_scope
from symphys.proof.membership import proved_rows


def columns_to_predict(source: Any, table: Any, settings: Sequence[str]) -> Any:
    """Return a table's rows with the inputs that ``--at`` fixes, or else the points of ``--at``."""
    import pandas as pd

    model = getattr(source, "model", None) or source
    groups = getattr(model, "groups", {})
    points = Names(list(dict.fromkeys([*model.inputs, *groups]))).points(settings, groups)
    if table is None:
        if missing := [name for name in (*model.inputs, *groups) if name not in points]:
            raise ModelError(f"Give a table, or --at NAME=VALUE for {', '.join(missing)}.")
        return pd.DataFrame(points, index=None if points else [0])
    for name, values in points.items():
        if len(values) > 1 or find_column(table, name, model.inputs) is not None:
            raise ModelError(f"Beside a table, --at gives one value to a column it lacks: {name}.")
        table[name] = values[0]
    return table


def predicted_table(source: Any, audit: Any, table: Any, level: float | None) -> Any:
    """Return the table with predictions added, a fit's bounds and flags, and an audit's."""
    name = getattr(source, "output", None) or source.model.output
    added = {f"predicted {name}": source.predict(table)}
    if isinstance(source, symphys.Fit):
        if level is not None:
            added[f"low {name}"], added[f"high {name}"] = source.interval(table, level)
        added["extrapolated"] = source.outside(table)
    elif level is not None:
        raise ModelError("--interval needs a saved fit. A model alone does not know its error.")
    if audit is not None:
        added["proved"] = proved_rows(audit, table)
    if taken := [column for column in added if column in table]:
        raise DataError(f"The table already has a column {taken[0]!r}. Rename or remove it.")
    return table.assign(**added)


def table_outcome(table: Any, audit: Any, options: Namespace) -> Outcome:
    facts = {name: table[name].to_numpy() for name in table}
    remarks = [] if audit is None else _unproved(audit, table["proved"])
    if options.out:
        return Outcome([], facts, {"out": text_writer(csv_text(table))}, remarks=remarks)
    shown = [] if options.json else [csv_text(table)]
    return Outcome(shown, facts, is_document=True, remarks=remarks)


def _unproved(audit: Any, proved: Any) -> list[str]:
    scope = describe_scope(audit.scope)
    if audit.verdict != "proved":
        return [f"{f.rule} is {f.verdict} over {scope}." for f in audit if f.verdict != "proved"]
    if proved.all():
        return []
    return [f"Rows outside the proved domain, {scope}: {(~proved).sum():,} of {len(proved):,}."]
