"""``symphys fit``: the options, over what a model file says or a saved fit did."""

from argparse import Namespace
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

import symphys
from symphys.cli.model_files import Opened, open_model
from symphys.cli.names import Names, setting
from symphys.cli.outputs import Outcome, fit_outcome
from symphys.cli.settings import scope_of
from symphys.data.columns import as_table
from symphys.errors import DataError, ModelError
from symphys.model.model import Model
from symphys.model.net import Net
from symphys.symbolic.parser import parse_expression
from symphys.training.optimisers.marquardt import uncompiled
from symphys.training.settings import settings_of


def fit(options: Namespace) -> Outcome:
    table, notes = as_table(options.table, options.sheet), list[str]()
    columns = Names(list(table))
    given = {
        "weights": options.weights and columns(options.weights),
        "by": list(map(columns, options.by)),
        "loss": options.loss,
    }
    sigmas = _sigmas(options.sigma, columns)
    if options.model is None:
        taken = [given["weights"], *given["by"], *sigmas.values()]
        opened, notes = _network_for(table, options, taken)
    elif options.inputs:
        raise ModelError("--inputs is for a fit without a model file, which names its own.")
    else:
        opened = open_model(options.model)
    names, everything = opened.names(), opened.names(*table)
    settings, scope = dict(opened.settings), scope_of(options, names)
    if isinstance(opened.content, symphys.Fit):
        settings, notes = _as_fitted(opened.content, options)
    if given["weights"] or sigmas:
        settings |= {"weights": None, "sigma": None}
    given["target"] = list(map(everything.quantity, options.target))
    if given["target"] and settings.get("target") and settings.get("sigma") is not None:
        settings["sigma"], dropped = _sigmas_kept(settings, given["target"])
        notes += dropped
    settings |= {key: value for key, value in given.items() if value}
    if sigmas:
        named = {everything.quantity(k).strip("`"): v for k, v in sigmas.items() if k}
        settings["sigma"] = _for_each_target(sigmas.get(""), named, settings, opened.model)
    rules = names.in_rules([*opened.rules, *options.rule])
    if (earlier := opened.audit) is not None:
        rules = [*(rule.text for rule in earlier.rules), *rules]
        if not options.afresh:
            scope["domain"] = _stated_domain(opened) | scope["domain"]
            scope["where"] = [*earlier.where, *scope["where"]]
    rules = list(dict.fromkeys(rules))
    # One law takes fewer steps than would repay loading Numba, let alone compiling with it.
    with nullcontext() if opened.model.nets else uncompiled():
        result = symphys.fit(
            opened.model, table, rules=rules, seed=options.seed, **settings, **scope
        )
    return fit_outcome(result, notes)


def _sigmas(typed: Sequence[str], columns: Names) -> dict[str, float | str]:
    """Return each number or column by the name that was typed, or under "" if none was."""
    found: dict[str, float | str] = {}
    for text in typed:
        name, value = setting(text) if "=" in text and text not in columns.known else ("", text)
        if name in found:
            raise ModelError(
                f"--sigma gives {name or 'the targets'} two values. Write each as NAME=SD."
            )
        try:
            found[name] = float(value)
        except ValueError:
            try:
                found[name] = columns(value)
            except ModelError as error:
                raise ModelError(
                    f"--sigma takes a number such as 0.5, or a column. {error}"
                ) from None
    return found


def _for_each_target(
    common: float | str | None, named: dict[str, Any], settings: dict[str, Any], model: Model
) -> Any:
    """A sigma with no name is for every target that has none of its own."""
    if common is None or not named:
        return named or common
    targets = settings.get("target") or model.output
    listed = targets if isinstance(targets, list) else [targets]
    return {text.strip("`"): common for text in listed} | named


def _sigmas_kept(settings: dict[str, Any], targets: list[str]) -> tuple[Any, list[str]]:
    """Leave out the sigmas of targets that others have replaced, with a note if one has none."""
    earlier, sigmas = settings["target"], settings["sigma"]
    earlier = earlier if isinstance(earlier, list) else [earlier]
    if not isinstance(sigmas, dict):
        sigmas = dict.fromkeys(earlier, sigmas)
    gone = set(map(_spelling, earlier)) - set(map(_spelling, targets))
    kept = {name: value for name, value in sigmas.items() if _spelling(name) not in gone}
    bare = [text for text in targets if _spelling(text) not in map(_spelling, kept)]
    note = f"The model's sigma is for another target. Give --sigma for {', '.join(bare)}."
    return kept or None, [note] if bare and len(kept) < len(sigmas) else []


def _spelling(target: str) -> str:
    return target.replace("`", "").replace(" ", "")


def _as_fitted(earlier: Any, options: Namespace) -> tuple[dict[str, Any], list[str]]:
    """Return a saved fit's options, and notes on those that it has kept only as arrays."""
    settings = settings_of(earlier)
    lost = ["--by"] * (earlier.observations.batches is not None and not options.by)
    weights, sigmas = settings.pop("weights"), settings.pop("sigma")
    if not (options.weights or options.sigma):
        if isinstance(weights, np.ndarray):
            lost.append("--weights")
        elif any(isinstance(own, np.ndarray) for own in (sigmas or {}).values()):
            lost.append("--sigma")
        else:
            settings |= {"weights": weights, "sigma": sigmas}
    return settings, [f"The saved fit had {k}, and this one has not. Give it again." for k in lost]


def _stated_domain(opened: Opened) -> dict[str, Any]:
    """Return the audited ranges that were chosen. Those that came from data follow the new rows."""
    seen = {}
    if isinstance(earlier := opened.content, symphys.Fit):
        seen = earlier.model.domain | earlier.observations.ranges(earlier.model)
    return {name: ends for name, ends in opened.audit.domain.items() if ends != seen.get(name)}


def _network_for(table: Any, options: Namespace, taken: list[Any]) -> tuple[Opened, list[str]]:
    """A network for each target, from the columns that have no other role."""
    if not options.target:
        raise ModelError(f"Name the column to predict with --target: {', '.join(table)}.")
    names, measured = Names(list(table)), list[str]()
    for target in map(names.quantity, options.target):
        if len(used := parse_expression(target).names) != 1:
            raise ModelError(
                f"Without a model file the target is a formula of one column: {target}."
            )
        measured += used
    others = [name for name in table if name not in (*measured, *taken)]
    # One number makes a column numeric, so that a stray word in it is an error and not a loss.
    numeric = [k for k in others if any(isinstance(v, float) and v == v for v in table[k])]
    inputs = list(map(names, options.inputs)) or numeric
    if not inputs or set(measured) & set(inputs):
        listed = ", ".join(map(repr, measured))
        raise DataError(f"A network needs numeric inputs other than the target, {listed}.")
    left = [] if options.inputs else [name for name in others if name not in numeric]
    notes = [f"Left out, as they hold no numbers: {', '.join(left)}."] if left else []
    return Opened(Model({(name,): Net(inputs) for name in measured})), notes
