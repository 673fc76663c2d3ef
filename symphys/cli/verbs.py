"""Each verb of the command line, as a few calls of the library."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np

import symphys
from symphys.cli.decisions import optimize as optimize
from symphys.cli.decisions import suggest as suggest
from symphys.cli.decisions import to_formula as to_formula
from symphys.cli.model_files import converted
from symphys.cli.names import Names
from symphys.cli.outputs import (
    Outcome,
    attributes,
    audit_facts,
    brief,
    explanation_facts,
    fit_facts,
    held_out_facts,
    result_writers,
    text_writer,
)
from symphys.cli.settings import opened_by, scope_of, seconds_of
from symphys.errors import ModelError, optional
from symphys.model.model import Model
from symphys.model.values import Box
from symphys.proof import audit_or_abort

_SHARE_OF_RANGE = 0.02
_MOST_FOR_COVER = 4


def flow(options: Namespace) -> Outcome:
    from symphys.cli.flow import fit_flow

    return fit_flow(options)


def audit(options: Namespace) -> Outcome:
    opened = opened_by(options)
    names, earlier = opened.names(), opened.audit
    rules = names.in_rules(options.rule or opened.rules)
    scope = scope_of(options, names) | {"data": options.data, "near": options.near}
    if earlier is not None:
        if not options.afresh and (not rules or isinstance(opened.content, symphys.Fit)):
            scope = _as_before(earlier, scope, options)
        rules = rules or [rule.text for rule in earlier.rules]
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
    opened = opened_by(options)
    model, names = opened.model.rates(), opened.names()
    if options.of:
        model = model.part(_explained(opened.model, names(options.of)))
    elif len(opened.outputs) > 1:
        raise ModelError(f"Choose the output to explain with --of: {', '.join(opened.outputs)}.")
    given = names.domain(options.domain)
    box = model.box({k: v for k, v in given.items() if k in model.inputs or not options.of})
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
        found = saved = symphys.cover(model, tol, box, degrees, timeout=seconds_of(options))
    explanation = found.explain(names.in_rules(options.rule or opened.rules))
    facts = {"tol": tol} | explanation_facts(explanation)
    shown = [brief(found, model), brief(explanation, model)]
    return Outcome(shown, facts, result_writers(saved, explanation))


def _explained(model: Model, name: str) -> str:
    """At one instant a state is an input, so its rate stands for it."""
    return model.flow.rates.get(name, name) if model.flow else name


def _typical(content: Any, box: Box) -> dict[str, Any]:
    """The median of each input in a fit's data, or else the middle of its range."""
    rows: dict[str, Any] = dict(box)
    if isinstance(content, symphys.Fit):
        rows |= content.observations.columns
    return {name: np.clip(np.nanmedian(rows[name]), *box[name]) for name in box}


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
    opened = opened_by(options)
    at = opened.names().points(options.at, opened.model.groups) if options.at else {}
    if any(len(values) > 1 for values in at.values()):
        raise ModelError("--at gives one formulation to export, so one value for each name.")
    given = attributes(options, "gradient name density rest_rate")
    given["at"] = {name: values[0] for name, values in at.items()} or None
    code = symphys.export(
        opened.content, language, **{k: v for k, v in given.items() if v is not None}
    )
    return _document(code, options)


def convert(options: Namespace) -> Outcome:
    network = options.model, options.inputs, options.outputs, options.index
    domain = Names(converted(*network).model.inputs).domain(options.domain)
    opened = converted(*network, domain=domain, data=options.data)
    facts = attributes(opened.model, "inputs domain") | {"outputs": opened.outputs}
    return Outcome([opened.model], facts, result_writers(opened.model))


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
