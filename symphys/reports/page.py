"""The sections of a report."""

import os
import platform
from base64 import b64encode
from collections import Counter
from collections.abc import Iterator
from hashlib import sha256
from html import escape
from importlib.metadata import version
from importlib.resources import files
from typing import Any

import symphys
from symphys.display import Table, abbreviated, html_of, png
from symphys.errors import ModelError
from symphys.files import write_atomically
from symphys.model.model import Model
from symphys.proof.claims.digits import exact
from symphys.proof.findings import Audit
from symphys.proof.search.decisions import VERDICTS
from symphys.reports.mathml import definition
from symphys.storage import to_json
from symphys.training.result import Fit

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_MEANINGS = (
    "“Proved” holds at every real point of the domain, rounding included. “Refuted” comes with a "
    "point at which the rule fails. “Undecided” is neither."
)


def report(
    result: Fit | Audit, path: str | os.PathLike[str] | None = None, title: str | None = None
) -> str | None:
    """Write a fit or an audit as one HTML page for a reviewer; without a path, return the page.

    The page holds its figures and the saved model, runs no script and loads nothing.

    Examples
    --------
    >>> model = Model({"y": "x * exp(-x)"}, domain={"x": (0, 3)})
    >>> "1 proved" in report(symphys.audit(model, "y < 0.37"))
    True
    """
    if not isinstance(result, Fit | Audit):
        raise ModelError(f"A report is made of a fit or an audit, not {type(result).__name__}.")
    fit, audit = (result, result.audit) if isinstance(result, Fit) else (None, result)
    model = result.model
    if len(audit):
        _confirm(audit)
    heading = escape(title or f"{'Fit' if fit else 'Audit'} of {model.output}")
    sections = {
        "Rules": _rules(audit) if len(audit) else (),
        "Model": _equations(model, with_values=fit is None),
        "Fit": _fit(fit) if fit else (),
        "Domain": _domain(model, audit, fit),
        "Check it yourself": _repeat(audit if len(audit) else model),
    }
    body = "".join(
        f"<h2>{name}</h2>\n{content}\n"
        for name, parts in sections.items()
        if (content := "\n".join(parts))
    )
    style = files("symphys.reports").joinpath("style.css").read_text("utf-8")
    page = (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{heading}</title>\n<style>\n{style}</style>\n</head>\n<body>\n"
        f"<h1>{heading}</h1>\n{_summary(audit, fit)}\n{body}</body>\n</html>\n"
    )
    if path is None:
        return page
    write_atomically(path, page)
    return None


def _confirm(audit: Audit) -> None:
    """A saved verdict is only text, and the model beside it may have been edited since."""
    for saved, fresh in zip(audit, audit.rerun(timeout=0), strict=True):
        if {saved.verdict, fresh.verdict} == {"proved", "refuted"}:
            raise ModelError(
                f"{saved.rule} is recorded as {saved.verdict}, but for this model it is "
                f"{fresh.verdict}. Audit the model again, and report that."
            )


def _summary(audit: Audit, fit: Fit | None) -> str:
    counts = Counter(finding.verdict for finding in audit)
    tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS if counts[verdict])
    text = f"Rules: {tally}." if len(audit) else "No rules were given, so nothing is proved."
    if fit:
        text += f" RMSE {fit.rmse:.4g} in {fit.target} on the {fit.observations.count} fitted rows."
        text += "" if fit.converged else " The fit did not converge."
        text += f" Undetermined: {', '.join(fit.undetermined)}." if fit.undetermined else ""
    return f'<p class="verdict {audit.verdict if len(audit) else ""}">{escape(text)}</p>'


def _rules(audit: Audit) -> Iterator[str]:
    yield _brief([*audit.blocks()[1:], _MEANINGS], audit.model)
    witnesses = {str(finding.rule): finding.witness for finding in audit if finding.witness}
    if witnesses:
        names = list(next(iter(witnesses.values())))
        # Every digit, so that the reader can evaluate the very point.
        rows = [[name, *(str(point[name]) for point in witnesses.values())] for name in names]
        yield _brief(["The witnesses, in full:", Table(["input", *witnesses], rows)], audit.model)
    if audit.scope.free:
        yield _image(audit.plot(), "Where each rule holds, on a slice through its worst point")


def _equations(model: Model, with_values: bool) -> Iterator[str]:
    for names, node in model.nodes.items():
        yield f'<div class="formula">{definition(names, node)}</div>'
    yield html_of([f"Valid where {rule}." for rule in model.requires])
    if with_values and model.params:
        rows = [
            (f"{name}[{label}]" if param.values else name, value)
            for name, param in model.params.items()
            for label, value in (param.values or {"": param.value}).items()
        ]
        yield html_of([Table(("parameter", "value"), rows)])


def _fit(fit: Fit) -> Iterator[str]:
    shown = fit.audit.blocks() if len(fit.audit) else []
    yield _brief([block for block in fit.blocks() if block not in shown], fit.model)
    yield _image(fit.plot(), "The fit beside the data, and its residuals")


def _domain(model: Model, audit: Audit, fit: Fit | None) -> Iterator[str]:
    boxes = {"audited": audit.domain} if len(audit) else {}
    boxes |= {"in the data": fit.observations.ranges(model)} if fit else {}
    rows = [
        [name, *(" to ".join(map(exact, dict.fromkeys(box[name]))) for box in boxes.values())]
        for name in model.inputs
    ]
    if rows:
        yield html_of([Table(["input", *boxes], rows)])
    if len(audit):
        yield html_of([f"Only where {rule}." for rule in audit.where])
        if (near := audit.scope.near) is not None:
            yield html_of([f"Only within {100 * near:g}% of each input's range of a data row."])


def _repeat(saved: Audit | Model) -> Iterator[str]:
    content, audited = to_json(saved).encode(), isinstance(saved, Audit)
    name = "audit.json" if audited else "model.json"
    holds = "the model, rules, domain and time limit" if audited else "the fitted model"
    link = f'<a download="{name}" href="{_embedded(content, "application/json")}">{name}</a>'
    yield f"<p>This page holds {link}: {holds}, to the last digit. Save it, and run</p>"
    rule = "" if audited else " --rule RULE"
    yield f"<pre>symphys audit {name}{rule}</pre>"
    yield f"<p>Its SHA-256 is <code>{sha256(content).hexdigest()}</code>.</p>"
    used = ", ".join(f"{package} {version(package)}" for package in ("numpy", "sympy", "numba"))
    yield html_of(
        [f"Written by symphys {symphys.__version__} on Python {platform.python_version()}, {used}."]
    )


def _brief(blocks: list[str | Table], model: Model) -> str:
    """The equations and the domain give each name in full."""
    return html_of(abbreviated(blocks, (*model.inputs, *model.quantities)))


def _image(figure: Any, description: str) -> str:
    return f'<img alt="{description}" src="{_embedded(png(figure), "image/png")}">'


def _embedded(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{b64encode(content).decode()}"
