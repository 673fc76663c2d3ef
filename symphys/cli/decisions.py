"""The verbs that turn a model into a decision: a setting, an experiment or a formula."""

from argparse import Namespace
from typing import Any

import symphys
from symphys.cli.model_files import Opened, open_model
from symphys.cli.outputs import (
    Outcome,
    attributes,
    brief,
    fit_outcome,
    result_writers,
    text_writer,
)
from symphys.cli.settings import opened_by, seconds_of
from symphys.data.columns import as_table
from symphys.errors import ModelError
from symphys.files import csv_text

_VERDICTS = {"infeasible": "refuted", "undecided": "undecided"}


def optimize(options: Namespace) -> Outcome:
    from symphys.reports.sections import is_drawable

    opened = opened_by(options)
    aims = (options.minimize, options.maximize)
    least, greatest = (aim and opened.names().quantity(aim) for aim in aims)
    best = symphys.optimize(
        opened.function,
        least,
        greatest,
        **_region(opened, options),
        level=options.level,
        near=options.near,
        tol=options.tol,
        timeout=seconds_of(options),
    )
    facts = attributes(best, "objective maximizes verdict at value bound gap outside notes")
    writers, remarks = result_writers(best, beside=opened.content), []
    if options.plot and not is_drawable(best):
        # The verdict must still set the exit code.
        remarks.append(f"There is nothing to draw, so {options.plot} was not written.")
        options.plot = None
    verdict = _VERDICTS.get(best.verdict, "proved")
    return Outcome([brief(best, opened.model)], facts, writers, verdict, remarks=remarks)


def suggest(options: Namespace) -> Outcome:
    opened = _saved_fit(options)
    plan = symphys.suggest(
        opened.content,
        options.n,
        **_region(opened, options),
        candidates=options.candidates and as_table(options.candidates),
        aim=options.aim,
    )
    facts = attributes(plan, "aim gain gains") | {"experiments": plan.to_dict("records")}
    writers = result_writers(plan, beside=opened.content)
    if options.out and options.out.suffix.lower() == ".csv":
        writers["out"] = text_writer(csv_text(plan))
    return Outcome([brief(plan, opened.model)], facts, writers)


def to_formula(options: Namespace) -> Outcome:
    opened = _saved_fit(options)
    name = options.name and opened.names()(options.name)
    limit = {} if options.constants is None else {"constants": options.constants}
    result = symphys.to_formula(opened.content, name, timeout=seconds_of(options), **limit)
    outcome = fit_outcome(result, ())
    facts = attributes(result, "name formula equation gap gap_domain as_good network_rmse")
    facts["alternatives"] = [attributes(a, "constants formula rmse") for a in result.alternatives]
    return outcome._replace(
        facts={**facts, **outcome.facts},
        writers=result_writers(result, beside=opened.content),
        verdict=outcome.verdict if result.as_good or outcome.verdict == "refuted" else "undecided",
    )


def _saved_fit(options: Namespace) -> Opened:
    if not isinstance((opened := open_model(options.model)).content, symphys.Fit):
        raise ModelError(
            f"{options.model} holds no fit, and this verb needs its data. "
            "Save one with symphys fit ... --out fit.json."
        )
    return opened


def _region(opened: Opened, options: Namespace) -> dict[str, Any]:
    names, model = opened.names(), opened.model
    groups = {name: labels for name, labels in model.groups.items() if name not in model.inputs}
    domain = names.domain(options.domain, groups)
    return {"domain": domain or None, "where": names.in_rules(options.where)}
