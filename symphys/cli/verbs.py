"""Each verb of the command line, as a few calls of the library."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np

import symphys
from symphys.cli.model_files import Opened, open_model
from symphys.cli.names import Names
from symphys.cli.outputs import (
    Outcome,
    audit_facts,
    brief,
    explanation_facts,
    fit_facts,
    fit_outcome,
    held_out_facts,
    result_writers,
    text_writer,
)
from symphys.cli.predictions import columns_to_predict, predicted_table, table_outcome
from symphys.data.columns import as_table
from symphys.errors import DataError, ModelError, optional
from symphys.model.model import Model
from symphys.model.net import Net
from symphys.model.values import Box
from symphys.proof import audit_or_abort
from symphys.symbolic.parser import parse_expression
from symphys.symbolic.printing import quote

_SECONDS = 60
_SHARE_OF_RANGE = 0.02
_MOST_FOR_COVER = 4


def fit(options: Namespace) -> Outcome:
    table, notes = as_table(options.table, options.sheet), list[str]()
    if options.model is None:
        opened, notes = _network_for(table, options)
    elif options.inputs:
        raise ModelError("--inputs is for a fit without a model file, which names its own.")
    else:
        opened = open_model(options.model)
        if isinstance(opened.content, symphys.Fit):
            opened = opened._replace(target=opened.content.target)
        if target := options.target:
            opened = opened._replace(target=_target(target, _names(opened.model, *table)))
    names = _names(opened.model)
    result = symphys.fit(
        opened.model,
        table,
        opened.target,
        names.in_rules([*opened.rules, *options.rule]),
        options.seed,
        weights=options.weights and Names(list(table))(options.weights),
        loss=options.loss,
        **_scope(options, names),
    )
    return fit_outcome(result, notes)


def _network_for(table: Any, options: Namespace) -> tuple[Opened, list[str]]:
    """A network from the other columns to the target's."""
    if options.target is None:
        raise ModelError(f"Name the column to predict with --target: {', '.join(table)}.")
    names = Names(list(table))
    target = _target(options.target, names)
    used = parse_expression(target).names
    if len(used) != 1:
        raise ModelError(f"Without a model file the target is a formula of one column: {target}.")
    taken = (*used, options.weights and names(options.weights))
    others = [name for name in table if name not in taken]
    # One number makes a column numeric, so that a stray word in it is an error and not a loss.
    numeric = [k for k in others if any(isinstance(v, float) and v == v for v in table[k])]
    inputs = list(map(names, options.inputs)) or numeric
    if not inputs or used[0] in inputs:
        raise DataError(f"A network needs numeric inputs other than the target, {used[0]!r}.")
    left = [] if options.inputs else [name for name in others if name not in numeric]
    notes = [f"Left out, as they hold no numbers: {', '.join(left)}."] if left else []
    return Opened(Model({used: Net(inputs)}), (), target), notes


def _target(typed: str, names: Names) -> str:
    """A target is a column's name, however awkward, or else a formula."""
    try:
        return quote(names(typed))
    except ModelError:
        return names.in_formula(typed)


def _names(model: Model, *columns: str) -> Names:
    own = [*model.inputs, *model.quantities, *model.params, *model.groups]
    return Names(list(dict.fromkeys([*own, *columns])), model.output)


def _scope(options: Namespace, names: Names) -> dict[str, Any]:
    return {
        "domain": names.domain(options.domain),
        "where": names.in_rules(options.where),
        "timeout": _SECONDS if options.timeout is None else options.timeout,
    }


def _opened(options: Namespace) -> Opened:
    return open_model(options.model, options.inputs, options.index)


def flow(options: Namespace) -> Outcome:
    from symphys.cli.flow import fit_flow

    return fit_flow(options)


def predict(options: Namespace) -> Outcome:
    opened = _opened(options)
    source = opened.function
    table = None if options.table is None else as_table(options.table, options.sheet)
    columns = columns_to_predict(source, table, options.at)
    predicted = predicted_table(source, opened.audit, columns, options.interval)
    return table_outcome(predicted, opened.audit, options)


def audit(options: Namespace) -> Outcome:
    opened = _opened(options)
    names = _names(opened.model)
    rules = names.in_rules(options.rule or opened.rules)
    scope = _scope(options, names) | {"data": options.data, "near": options.near}
    if not rules and (earlier := opened.audit) is not None:
        rules = [rule.text for rule in earlier.rules]
        scope = _as_before(earlier, scope, options)
    if not rules:
        raise ModelError(f"{options.model} holds no rules. Give one, as in --rule 'y > 0'.")
    result = audit_or_abort(opened.model, rules, **scope)
    shown = [brief(result, result.model)]
    return Outcome(shown, audit_facts(result), result_writers(result), result.verdict)


def _as_before(earlier: Any, scope: dict[str, Any], options: Namespace) -> dict[str, Any]:
    """The settings of a saved audit, except where the options give others."""
    return {
        "domain": earlier.domain | scope["domain"],
        "where": [*earlier.where, *scope["where"]],
        "timeout": earlier.timeout if options.timeout is None else options.timeout,
        "data": options.data or earlier.scope.rows,
        "near": earlier.scope.near if options.near is None else options.near,
    }


def explain(options: Namespace) -> Outcome:
    opened = _opened(options)
    model, names = opened.model, _names(opened.model)
    box = model.box(names.domain(options.domain))
    tol = _default_tolerance(model, box) if options.tol is None else options.tol
    found: symphys.Region | symphys.Cover
    saved: symphys.Polynomial | symphys.Cover
    if options.at or sum(low < high for low, high in box.values()) > _MOST_FOR_COVER:
        at = _typical(opened.content, box) | names.points(options.at)
        degree = 3 if options.degree is None else options.degree
        found = symphys.region(model, at, degree, tol, domain=box)
        saved = found.polynomial
    else:
        degrees = (2, 4) if options.degree is None else options.degree
        seconds = _SECONDS if options.timeout is None else options.timeout
        found = saved = symphys.cover(model, tol, box, degrees, timeout=seconds)
    explanation = found.explain(names.in_rules(options.rule or opened.rules))
    facts = {"tol": tol} | explanation_facts(explanation)
    shown = [brief(found, model), brief(explanation, model)]
    return Outcome(shown, facts, result_writers(saved, explanation))


def _typical(content: Any, box: Box) -> dict[str, Any]:
    """The median of each input in a fit's data, or else the middle of its range."""
    rows = content.observations.columns if isinstance(content, symphys.Fit) else box
    return {name: np.clip(np.median(rows[name]), *box[name]) for name in box}


def _default_tolerance(model: Model, box: Box) -> float:
    random = np.random.default_rng(0)
    (values,) = model.program().evaluate({k: random.uniform(*box[k], 4096) for k in box})
    values = values[np.isfinite(values)]
    # Quantiles, so that a pole does not set the scale.
    spread = float(np.ptp(np.quantile(values, [0.01, 0.99]))) if values.size else 0.0
    return float(f"{_SHARE_OF_RANGE * (spread or 1):.2g}")


def export(options: Namespace) -> Outcome:
    if not (language := _language(options)):
        raise ModelError("Choose a language with --to, or name a file such as --out law.c.")
    source = _opened(options).content
    code = symphys.export(source, language, gradient=options.gradient, name=options.name)
    return _document(code, options)


def derive(options: Namespace) -> Outcome:
    derivation, language = symphys.rheology.derive_quemada(), _language(options)
    text = symphys.export(derivation, language) if language else f"{derivation}\n"
    return _document(text, options)


def _language(options: Namespace) -> str | None:
    from symphys.interop.exporting import LANGUAGES

    ending = options.out and options.out.suffix.lower()
    return options.to or next((name for name in LANGUAGES if LANGUAGES[name] == ending), None)


def _document(content: str | bytes, options: Namespace) -> Outcome:
    if options.out:
        return Outcome([], {"file": options.out}, {"out": text_writer(content)})
    if isinstance(content, bytes):
        raise ModelError("That format is not text. Name a file for it with --out.")
    return Outcome([content], {"text": content}, is_document=True)


def demo(options: Namespace) -> Outcome:
    from symphys.demo import run

    result = run(options.folder)
    facts = fit_facts(result.fit) | {"held_out": held_out_facts(result.held_out)}
    return Outcome([result], facts, {}, result.fit.audit.verdict)


def study(options: Namespace) -> Outcome:
    if options.data and options.paper == "penn":
        raise ModelError("--data is for the taylor study. The penn study makes its own.")
    settings = {"data": options.data} if options.data else {}
    run = import_module(f"symphys.studies.{options.paper}").run
    with _workers(options.scheduler):
        files = run(options.folder, quick=options.quick, n_jobs=options.jobs, **settings)
    return Outcome(["\n".join(map(str, files))], {"files": files})


@contextmanager
def _workers(scheduler: str | None) -> Iterator[None]:
    if scheduler is None:
        yield
        return
    from joblib import parallel_config

    try:
        client = optional("distributed", "distributed").Client(scheduler)
    except (OSError, ValueError) as error:
        raise ModelError(f"Cannot reach the Dask scheduler {scheduler}: {error}") from None
    with client, parallel_config(backend="dask"):
        yield
