"""Asserts that a model obeys its rules, by proving them."""

from typing import Any

from symphys.errors import ModelError
from symphys.model.rules import Rule, Rules, as_rules
from symphys.model.values import Domain, as_box
from symphys.proof import Audit, audit_or_abort
from symphys.proof.claims.scope import sides_of
from symphys.proof.membership import audit_of


class RuleViolation(AssertionError):
    """A rule was not met. ``witness`` is a point at which it fails, or None if it is undecided."""

    def __init__(self, message: str, rule: Rule | None = None, witness: Any = None) -> None:
        super().__init__(message)
        self.rule, self.witness = rule, witness


def some_rules(rules: Rules) -> tuple[Rule, ...]:
    """A test with no rules could never fail."""
    if not (parsed := as_rules(rules)):
        raise ModelError("There are no rules to check. Pass some, as in ['d(y, x) > 0'].")
    return parsed


def assert_obeys(
    model: Any,
    rules: Rules | None = None,
    domain: Domain | None = None,
    where: Rules = (),
    timeout: float | None = 60,
    *,
    allow_undecided: bool = False,
) -> Audit:
    """Raise `RuleViolation`, with the witness, unless every rule is proved.

    The arguments are those of `symphys.audit`, whose result is returned. For a fit, ``rules`` are
    by default those that it was fitted under, and its domain and conditions stay: ``domain``
    replaces single ranges, and ``where`` adds conditions.

    Examples
    --------
    >>> from symphys import Model
    >>> model = Model({"y": "x * exp(-x)"}, domain={"x": (0, 3)})
    >>> assert_obeys(model, "y >= 0").verdict
    'proved'
    >>> try:
    ...     assert_obeys(model, "d(y, x) > 0")
    ... except AssertionError as failure:
    ...     failure.witness["x"] >= 1
    True
    """
    __tracebackhide__ = True
    data, near = None, None
    if (earlier := audit_of(model)) is not None:
        rules = earlier.rules if rules is None else rules
        domain = earlier.domain | as_box(domain, sides_of(earlier.model), unbounded=True)
        where = (*earlier.where, *as_rules(where or ()))
        data, near = earlier.scope.rows, earlier.scope.near
    checked = some_rules(() if rules is None else rules)
    result = audit_or_abort(model, checked, domain, where, timeout, data=data, near=near)
    failing = ("refuted",) if allow_undecided else ("refuted", "undecided")
    failed = [finding for verdict in failing for finding in result if finding.verdict == verdict]
    if not failed:
        return result
    lines = [f"{finding.verdict.capitalize()}: {finding.sentence()}" for finding in failed]
    if witness := failed[0].witness:
        lines.append(f"Witness: {witness!r}")
    else:
        lines.append("Raise the timeout, narrow the domain, or pass allow_undecided=True.")
    raise RuleViolation("\n".join(lines), failed[0].rule, witness)
