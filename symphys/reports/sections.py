"""The sections of a report."""

import platform
from collections import Counter
from collections.abc import Iterator
from hashlib import sha256
from importlib.metadata import version

import symphys
from symphys.design.experiments.result import Suggestion
from symphys.design.formulas.result import FormulaFit
from symphys.design.optima.result import Optimum
from symphys.display import Table, html_of
from symphys.model.model import Model
from symphys.proof.claims.digits import exact
from symphys.proof.findings import Audit
from symphys.proof.search.decisions import VERDICTS
from symphys.reports import sentences
from symphys.reports.markup import banner, brief, embedded, image
from symphys.reports.mathml import definition
from symphys.storage import to_json
from symphys.training.result import Fit

_MEANINGS = (
    "“Proved” holds at every real point of the domain, rounding included. “Refuted” comes with a "
    "point at which the rule fails. “Undecided” is neither."
)
_MOST_EQUATIONS = 30
_TONES = {"optimal": "proved", "infeasible": "refuted"}


def trust(fit: Fit) -> Iterator[str]:
    doubts = list(fit.warnings)
    if isinstance(fit, FormulaFit) and not fit.as_good:
        doubts.insert(0, "NO SHORT FORMULA FITS AS WELL AS THE NETWORK")
    if doubts:
        yield banner([f"{'. '.join(doubts)}."], "refuted", fit.model)
    yield banner(sentences.expectation(fit), "", fit.model)


def verdicts(audit: Audit | None) -> Iterator[str]:
    if audit is None:
        yield banner(["No rules were given, so nothing is proved about the fit."], "", None)
        return
    counts = Counter(finding.verdict for finding in audit)
    tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS if counts[verdict])
    yield banner([f"Rules: {tally}.", *map(sentences.verdict, audit)], audit.verdict, audit.model)


def optimum(best: Optimum) -> Iterator[str]:
    question, answer, *rest = best.blocks()
    tone = _TONES.get(best.verdict, "undecided")
    yield brief([question], best.scope.model)
    yield banner([str(answer)], "undecided" if best.outside else tone, best.scope.model)
    yield brief(rest, best.scope.model)
    if is_drawable(best):
        yield image(best.plot(), "The objective along each input, through the best point")


def is_drawable(best: Optimum) -> bool:
    """Whether there is a point, and an input along which to plot through it."""
    return any(name in (best.at or ()) for name in best.scope.free)


def suggestion(plan: Suggestion, model: Model | None) -> Iterator[str]:
    yield brief(plan.blocks(), model)
    yield image(plan.plot(), "The experiments among those already made, and what each adds")


def formula(result: FormulaFit) -> Iterator[str]:
    usual = Fit.blocks(result)
    yield f'<div class="formula">{definition((result.name,), result.formula)}</div>'
    said = [*usual, f"{result.name} = {result.formula}"]
    yield brief([block for block in result.blocks() if block not in said], result.model)
    yield image(result.plot(), "The formula beside the network, and error against length")


def equations(model: Model, with_values: bool) -> Iterator[str]:
    time = model.timing.time if model.timing else ""
    written = [
        f'<div class="formula">{definition(names, node, time)}</div>'
        for names, node in model.nodes.items()
    ]
    if len(written) > _MOST_EQUATIONS:
        middle, summary = "".join(written[6:-6]), f"{len(written) - 12} more equations"
        written[6:-6] = [f"<details><summary>{summary}</summary>{middle}</details>"]
    yield from written
    yield html_of([str(model.timing)] if model.timing else [])
    yield html_of([f"Valid where {rule}." for rule in model.requires])
    if with_values and model.params:
        rows = [
            (f"{name}[{label}]" if param.values else name, value)
            for name, param in model.params.items()
            for label, value in (param.values or {"": param.value}).items()
        ]
        yield html_of([Table(("parameter", "value"), rows)])


def fitted(fit: Fit) -> Iterator[str]:
    # A formula's own blocks and figure have their section.
    kind = Fit if isinstance(fit, FormulaFit) else type(fit)
    shown = fit.audit.blocks() if len(fit.audit) else []
    yield brief([block for block in kind.blocks(fit) if block not in shown], fit.model)
    along = "in time" if fit.model.states else "along each input"
    yield image(kind.plot(fit), f"The fit {along}, beside the data")


def evidence(audit: Audit) -> Iterator[str]:
    yield brief([*audit.blocks()[1:], _MEANINGS], audit.model)
    witnesses = {str(finding.rule): finding.witness for finding in audit if finding.witness}
    if witnesses:
        names = list(next(iter(witnesses.values())))
        # Every digit, so that the reader can evaluate the very point.
        rows = [[name, *(str(point[name]) for point in witnesses.values())] for name in names]
        yield brief(["The witnesses, in full:", Table(["input", *witnesses], rows)], audit.model)
    if audit.scope.free:
        yield image(audit.plot(), "Each rule, on a slice through its worst point")


def domain(audit: Audit | None, fit: Fit | None) -> Iterator[str]:
    boxes = {} if audit is None else {"audited": audit.domain}
    boxes |= {"in the data": fit.observations.ranges(fit.model)} if fit else {}
    rows = [
        [k, *(" to ".join(map(exact, dict.fromkeys(box.get(k, ())))) for box in boxes.values())]
        for k in dict.fromkeys(name for box in boxes.values() for name in box)
    ]
    if rows:
        yield html_of(
            [Table(["input or state" if fit and fit.model.states else "input", *boxes], rows)]
        )
    if audit is not None:
        yield html_of([f"Only where {rule}." for rule in audit.where])
        if (near := audit.scope.near) is not None:
            yield html_of([f"Only within {100 * near:g}% of each input's range of a data row."])


def repeat(saved: Audit | Model, stem: str = "") -> Iterator[str]:
    content, audited = to_json(saved).encode(), isinstance(saved, Audit)
    name = stem + ("audit.json" if audited else "model.json")
    holds = "the model, rules, domain and time limit" if audited else "the model"
    link = f'<a download="{name}" href="{embedded(content, "application/json")}">{name}</a>'
    yield f"<p>This page holds {link}: {holds}, to the last digit. Save it, and run</p>"
    rule = "" if audited else " --rule RULE"
    yield f"<pre>symphys audit {name}{rule}</pre>"
    yield f"<p>Its SHA-256 is <code>{sha256(content).hexdigest()}</code>.</p>"


def versions() -> str:
    used = ", ".join(f"{package} {version(package)}" for package in ("numpy", "sympy", "numba"))
    return html_of(
        [f"Written by symphys {symphys.__version__} on Python {platform.python_version()}, {used}."]
    )
