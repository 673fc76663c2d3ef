"""Puts the sections of a report on one page."""

import os
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from importlib.resources import files
from typing import Any, TypeAlias

from symphys.design.experiments.result import Suggestion
from symphys.design.formulas.result import FormulaFit
from symphys.design.optima.floors import without_ends
from symphys.design.optima.result import Optimum
from symphys.errors import ModelError
from symphys.files import write_atomically
from symphys.proof.findings import Audit
from symphys.proof.membership import audit_of
from symphys.reports import sections
from symphys.training.result import Fit

Result: TypeAlias = Fit | Audit | Optimum | Suggestion
Section: TypeAlias = tuple[str, Iterable[str]]

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def report(
    result: Result | Sequence[Result],
    path: str | os.PathLike[str] | None = None,
    title: str | None = None,
) -> str | None:
    """Write a result as one HTML page for a reviewer; without a path, return the page.

    The page holds its figures and the saved model, runs no script and loads nothing.

    Parameters
    ----------
    result
        A fit, an audit, or the result of `optimize`, `suggest` or `to_formula`. A list holds one
        fit or audit, and decisions that came from it.

    Examples
    --------
    >>> import symphys
    >>> model = symphys.Model({"y": "x * exp(-x)"}, domain={"x": (0, 3)})
    >>> "1 proved" in report(symphys.audit(model, "y < 0.37"))
    True
    """
    subject, decisions = _sorted(list(result) if isinstance(result, list | tuple) else [result])
    for own in (subject, *decisions):
        if not isinstance(own, Suggestion) and (audit := audit_of(own)) is not None:
            _confirm(audit)
    heading = escape(title or _title(decisions[0] if subject is None else subject))
    body = "".join(
        f"<h2>{escape(name)}</h2>\n" * bool(name) + f"{content}\n"
        for name, parts in _sections(subject, decisions)
        if (content := "\n".join(parts))
    )
    style = files("symphys.reports").joinpath("style.css").read_text("utf-8")
    page = (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{heading}</title>\n<style>\n{style}</style>\n</head>\n<body>\n"
        f"<h1>{heading}</h1>\n{body}<footer>{sections.versions()}</footer>\n</body>\n</html>\n"
    )
    if path is None:
        return page
    write_atomically(path, page)
    return None


def _sorted(results: list[Any]) -> tuple[Fit | Audit | None, list[Any]]:
    """Return the fit or the audit that the page is about, and the decisions."""
    for own in results or [results]:
        if not isinstance(own, Fit | Audit | Optimum | Suggestion):
            raise ModelError(
                "A report is made of a fit or an audit, an optimum or a suggestion, "
                f"not {type(own).__name__}."
            )
    modelled = [own for own in results if isinstance(own, Fit | Audit)]
    plain = [own for own in modelled if not isinstance(own, FormulaFit)]
    if len(plain) > 1:
        raise ModelError(f"A report is about one fit or audit, not {len(plain)}. Write one each.")
    subject = next(iter(plain or modelled), None)
    for best in results:
        if isinstance(best, Optimum) and modelled and not any(_is_of(best, k) for k in modelled):
            raise ModelError(
                f"The optimum of {best.objective} was found for another model than the one beside "
                "it. Optimize this one, or report the optimum alone."
            )
    return subject, [own for own in results if own is not subject]


def _is_of(best: Optimum, result: Fit | Audit) -> bool:
    whole, part = without_ends(best.scope.model), result.model.rates()
    nodes, params = whole.to_dict()["nodes"], whole.params
    return all(node in nodes for node in part.to_dict()["nodes"]) and all(
        params.get(name) == own for name, own in part.params.items()
    )


def _confirm(audit: Audit) -> None:
    """A saved verdict is only text, and the model beside it may have been edited since."""
    for saved, fresh in zip(audit, audit.rerun(timeout=0), strict=True):
        if {saved.verdict, fresh.verdict} == {"proved", "refuted"}:
            raise ModelError(
                f"{saved.rule} is recorded as {saved.verdict}, but for this model it is "
                f"{fresh.verdict}. Audit the model again, and report that."
            )


def _title(result: Result) -> str:
    if isinstance(result, Suggestion):
        return "The next experiments"
    if isinstance(result, Optimum):
        return f"{'Greatest' if result.maximizes else 'Least'} {result.objective.replace('`', '')}"
    if isinstance(result, FormulaFit):
        return f"A formula for {result.name}"
    if isinstance(result, Audit):
        return f"Audit of {result.model.output}"
    measured = [name for target in result.observations.targets for name in target.measured]
    return f"Fit of {', '.join(dict.fromkeys(measured))}"


def _sections(subject: Fit | Audit | None, decisions: list[Any]) -> Iterator[Section]:
    fit, audit = subject if isinstance(subject, Fit) else None, audit_of(subject)
    solved = (without_ends(own.scope.model) for own in decisions if isinstance(own, Optimum))
    model = next(solved, None) if subject is None else subject.model
    if subject is not None:
        yield "", sections.trust(fit) if fit else ()
        yield "", sections.verdicts(audit)
    if isinstance(subject, FormulaFit):
        yield "Formula", sections.formula(subject)
    for own in decisions:
        name = "" if subject is None and own is decisions[0] else _title(own)
        if isinstance(own, Optimum):
            yield name, sections.optimum(own)
        elif isinstance(own, Suggestion):
            yield name, sections.suggestion(own, model)
        else:
            yield name, _beside(own)
    if model is None:
        return
    yield "Model", sections.equations(model, with_values=fit is None)
    yield "Fit", sections.fitted(fit) if fit else ()
    yield "Rules", () if audit is None else sections.evidence(audit)
    yield "Domain", sections.domain(audit, fit)
    yield "Check it yourself", sections.repeat(model if audit is None else audit)


def _beside(formula: FormulaFit) -> Iterator[str]:
    """A formula is a fit of its own, with its own error and verdicts."""
    audit = audit_of(formula)
    yield from sections.trust(formula)
    yield from () if audit is None else sections.verdicts(audit)
    yield from sections.formula(formula)
    yield from sections.fitted(formula)
    yield from () if audit is None else sections.evidence(audit)
    yield from sections.repeat(formula.model if audit is None else audit, "formula-")
