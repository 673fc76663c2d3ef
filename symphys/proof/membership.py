"""What an audit speaks of: which model, and which rows of a table."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from symphys.data.columns import Data, as_table, columns, labels
from symphys.data.names import known_label
from symphys.errors import ModelError
from symphys.model.model import Model
from symphys.proof.claims.scope import Scope
from symphys.proof.findings import Audit
from symphys.symbolic.atoms import Array


def audit_of(result: Any) -> Audit | None:
    """Return an audit itself, or the one that a fit holds. Anything else has none."""
    audit = getattr(result, "audit", result)
    return audit if isinstance(audit, Audit) and len(audit) else None


def bound_to(audit: Audit, model: Model) -> Audit:
    """Return the audit holding this very model, which must compute what the audited one does."""
    if audit.model is (model := model.rates()):
        return audit
    # The audit has a domain of its own, so the models' ranges may differ.
    audited, given = audit.model.to_dict(), model.to_dict()
    parts = {"nodes": "equations or weights", "params": "parameters", "requires": "requirements"}
    if changed := [words for part, words in parts.items() if audited[part] != given[part]]:
        raise ModelError(
            f"The fit's {' and '.join(changed)} are not those that were audited, so its verdicts "
            "do not apply. Fit again, or change a model with with_values and audit that."
        )
    return with_model(audit, model)


def with_model(audit: Audit, model: Model) -> Audit:
    """Hand the verdicts to a model that is known to equal the audited one on the whole domain."""
    scope = replace(audit.scope, model=model.rates())
    findings = tuple(replace(finding, scope=scope) for finding in audit)
    return replace(audit, findings=findings, scope=scope)


def proved_rows(audit: Audit, data: Data) -> np.ndarray:
    """Return whether each row lies where every rule of the audit is proved."""
    table = as_table(data)
    inputs = columns(table, audit.model.inputs)
    proved = np.zeros(1, bool)
    with np.errstate(all="ignore"):
        for chosen, scope in audit.scope.groups():
            inside = _inside(scope, inputs)
            for column, label in chosen.items():
                distinct, codes = labels(table, column)
                known = audit.model.groups[column]
                same = [known_label(written, known) == label for written in distinct]
                inside = inside & np.array(same, bool)[codes]
            proved = proved | inside
    return proved & (audit.verdict == "proved")


def _inside(scope: Scope, inputs: Mapping[str, Array]) -> np.ndarray:
    inside = np.ones(1, bool)
    for name, (low, high) in scope.box.items():
        inside = inside & (low <= inputs[name]) & (inputs[name] <= high)
    if parts := [part for rule in (*scope.where, *scope.model.requires) for part in rule.parts]:
        margins = scope.model.program(*(part.margin for part in parts)).evaluate(inputs)
        for part, margin in zip(parts, margins, strict=True):
            inside = inside & (margin > 0 if part.strict else margin >= 0)
    if scope.near is not None and scope.free:
        points = np.column_stack([inputs[name] for name in scope.free])
        near = np.zeros(len(points), bool)
        for low, high in scope.cells.transpose(2, 0, 1):
            near |= ((low <= points) & (points <= high)).all(axis=1)
        inside = inside & near
    return inside
