"""``symphys predict``: tables of predictions."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import symphys
from symphys.cli.model_files import Opened
from symphys.cli.names import Names
from symphys.cli.outputs import Outcome, text_writer
from symphys.cli.settings import opened_by
from symphys.data.columns import as_table, find_column
from symphys.errors import DataError, LimitError, ModelError
from symphys.files import csv_text
from symphys.symbolic.printing import quote

MAX_RUNS = 1000


def predict(options: Namespace) -> Outcome:
    import pandas as pd

    opened = opened_by(options)
    if options.no_noise and options.interval is None:
        raise ModelError("--no-noise changes the bounds, so give their level: --interval 0.9.")
    if options.interval is not None and not isinstance(opened.content, symphys.Fit):
        raise ModelError("--interval needs a saved fit. A model alone does not know its error.")
    # A saved polynomial has no model, but has its inputs.
    model = getattr(opened.function, "model", None) or opened.function
    wanted = _wanted(opened, options.of)
    if options.table is None:
        tables = _points(model, options.at)
    else:
        tables = [_completed(model, as_table(options.table, options.sheet), options.at)]
    predicted = pd.concat([_predicted(opened, table, wanted, options) for table in tables])
    return _outcome(predicted, opened.audit, options)


def _wanted(opened: Opened, typed: Sequence[str]) -> dict[str, str | None]:
    """Return each column's title and its expression, which is None for the output."""
    source = opened.function
    output = getattr(source, "output", None) or source.model.output
    texts = list(map(quote, opened.outputs or [output]))
    if typed:
        texts = list(map(opened.names().quantity, typed))
    elif isinstance(source, symphys.Fit) and len(targets := source.observations.targets) > 1:
        known = source.model.quantities
        texts = [quote(k) if k in known else k for own in targets for k in own.measured]
    return {text.replace("`", ""): None if text == quote(output) else text for text in texts}


def _settings(model: Any, typed: Sequence[str]) -> dict[str, list[Any]]:
    groups, timing = getattr(model, "groups", {}), getattr(model, "timing", None)
    if timing and timing.by:
        groups = {timing.by: [], **groups}
    return Names(list(dict.fromkeys([*model.inputs, *groups]))).points(typed, groups)


def _points(model: Any, typed: Sequence[str]) -> list[Any]:
    """Return the points of ``--at``. With states, each setting but the time is a run of its own."""
    import pandas as pd

    points = _settings(model, typed)
    if missing := [k for k in (*model.inputs, *getattr(model, "groups", ())) if k not in points]:
        raise ModelError(f"Give a table, or --at NAME=VALUE for {', '.join(missing)}.")
    table = pd.DataFrame(points, index=None if points else [0])
    if not (timing := getattr(model, "timing", None)):
        return [table]
    others = [name for name in table if name != timing.time]
    runs = table.groupby(others or (lambda _: 0), sort=False)
    if runs.ngroups > MAX_RUNS:
        raise LimitError(f"{runs.ngroups:,} runs are past the limit of {MAX_RUNS:,}. Use a table.")
    unnamed = [timing.by] if timing.by and timing.by not in table else []
    return [
        run.sort_values(timing.time).assign(**dict.fromkeys(unnamed, number))
        for number, (_, run) in enumerate(runs, 1)
    ]


def _completed(model: Any, table: Any, typed: Sequence[str]) -> Any:
    for name, values in _settings(model, typed).items():
        if len(values) > 1 or find_column(table, name, model.inputs) is not None:
            raise ModelError(f"Beside a table, --at gives one value to a column it lacks: {name}.")
        table[name] = values[0]
    return table


def _predicted(
    opened: Opened, table: Any, wanted: dict[str, str | None], options: Namespace
) -> Any:
    """Return the table with predictions added, a fit's bounds and flags, and an audit's."""
    source, added = opened.function, {}
    for title, text in wanted.items():
        added[f"predicted {title}"] = _values(opened, text, table)
        if options.interval is not None:
            bounds = source.interval(table, options.interval, of=text, noise=not options.no_noise)
            added[f"low {title}"], added[f"high {title}"] = bounds
    if is_fit := isinstance(source, symphys.Fit):
        added["extrapolated"] = source.outside(table)
    if opened.audit is not None:
        from symphys.proof.membership import proved_rows

        added["proved"] = source.proved(table) if is_fit else proved_rows(opened.audit, table)
    if taken := [column for column in added if column in table]:
        raise DataError(f"The table already has a column {taken[0]!r}. Rename or remove it.")
    return table.assign(**added)


def _values(opened: Opened, text: str | None, table: Any) -> Any:
    if text is None:
        return opened.function.predict(table)
    if isinstance(opened.content, symphys.Fit):
        return opened.content.predict(table, text)
    return opened.model.evaluate(text, table)


def _outcome(table: Any, audit: Any, options: Namespace) -> Outcome:
    facts = {name: table[name].to_numpy() for name in table}
    remarks = [] if audit is None else _unproved(audit, table["proved"])
    if options.out:
        return Outcome([], facts, {"out": text_writer(csv_text(table))}, remarks=remarks)
    shown = [] if options.json else [csv_text(table)]
    return Outcome(shown, facts, is_document=True, remarks=remarks)


def _unproved(audit: Any, proved: Any) -> list[str]:
    from symphys.proof.claims.digits import describe_scope

    scope = describe_scope(audit.scope)
    if audit.verdict != "proved":
        return [f"{f.rule} is {f.verdict} over {scope}." for f in audit if f.verdict != "proved"]
    if proved.all():
        return []
    return [f"Rows outside the proved domain, {scope}: {(~proved).sum():,} of {len(proved):,}."]
