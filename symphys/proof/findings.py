"""The result of an audit."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from symphys.data.columns import as_label
from symphys.display import Displayed, Table, describe_point
from symphys.errors import ModelError
from symphys.model.model import Model
from symphys.model.rules import Rule, Rules, as_rules
from symphys.model.values import Box, as_count, as_jobs, as_number, one_of
from symphys.proof.claims.digits import describe_scope, percent
from symphys.proof.claims.scope import Scope
from symphys.proof.clocks import REAL_TIME, Clock, as_timeout
from symphys.proof.maps import RuleMap, map_rule
from symphys.proof.search.deciding import decide
from symphys.proof.search.decisions import VERDICTS, Decision

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Finding(Decision, Displayed):
    """What an audit found for one rule. It is true only if the rule is proved.

    Attributes
    ----------
    verdict
        "proved" for the whole domain, "refuted" at the witness, or "undecided".
    argument
        How the verdict was reached, or what stood in the way.
    share
        The share of the domain on which the rule was proved before the audit stopped.
    worst, margin
        The point with the least margin that was seen, and by how much the rule is met there.
    boxes
        How many boxes were bounded.
    """

    @property
    def nearest_row(self) -> int | None:
        """The position of the row of data closest to the worst point, if data were given."""
        return self._nearest[0]

    @property
    def distance(self) -> float | None:
        """The greatest gap in one input from that row to the worst point, as a share of range."""
        return self._nearest[1]

    @property
    def _nearest(self) -> tuple[int, float] | tuple[None, None]:
        with np.errstate(all="ignore"):
            return (self.scope.nearest_row(self.worst) if self.worst else None) or (None, None)

    def map(self, domain: Any = None, boxes: int = 20_000, timeout: float | None = 60) -> RuleMap:
        """Divide the domain into boxes on which the rule holds, fails or is open.

        ``domain`` narrows it first, and at most about ``boxes`` boxes are bounded.
        """
        return map_rule(self, domain, boxes, timeout)

    def plot(self, x: str | None = None, y: str | None = None) -> Figure:
        """Show where the rule holds and fails on a slice through the worst point."""
        from symphys.proof.figures import plot_findings

        return plot_findings([self], x, y)

    def sentence(self) -> str:
        """Say what was found, with long names cut short."""
        method, _, chain = self.argument.partition(": ")
        text = f"{self.rule}: {self.argument}."
        if self.verdict == "proved" and "(by the weights" in chain:
            text = f"{self.rule}: {method}, from the weights."
        elif self.verdict == "proved" and ("..." in chain or self.shortened(chain) != chain):
            text = f"{self.rule}: {method}."
        if self.verdict == "undecided" and self.worst:
            text += f" The least margin seen is at {describe_point(self.worst)}."
        if self.verdict == "refuted" and self.distance is not None:
            text += (
                f" The nearest data row, {self.nearest_row}, is {self.distance:.0%} "
                "of an input's range away."
            )
        return self.shortened(text)

    def blocks(self) -> list[str | Table]:
        return _blocks([self])

    def to_dict(self) -> dict[str, Any]:
        saved = {name: value for name, value in vars(self).items() if name != "scope"}
        return saved | {"rule": self.rule.text}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any], scope: Scope) -> Finding:
        worst, margin = saved["worst"], saved["margin"]
        if worst is not None:
            labels = {name: as_label(worst[name]) for name in scope.model.groups}
            inputs = [name for name in scope.box if name not in labels]
            worst = {name: as_number(worst[name], "A point's value") for name in inputs} | labels
        verdict = one_of(saved["verdict"], VERDICTS, "a verdict")
        if verdict == "refuted" and worst is None:
            raise ModelError("A refuted rule is saved with its witness.")
        return cls(
            Rule(saved["rule"]),
            verdict,
            str(saved["argument"]),
            min(max(as_number(saved["share"], "The share proved"), 0.0), 1.0),
            worst,
            None if margin is None else as_number(margin, "A margin"),
            as_count(saved["boxes"], "The number of boxes", least=0),
            as_number(saved["seconds"], "The time"),
            scope,
        )


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Displayed, Sequence[Finding]):
    """One `Finding` for each rule, and what is needed to run the audit again.

    It is true only if it has a rule, and every rule is proved.
    """

    findings: tuple[Finding, ...]
    scope: Scope
    timeout: float

    @classmethod
    def of(
        cls,
        scope: Scope,
        rules: Rules,
        seconds: float,
        n_jobs: int = -1,
        clock: Clock = REAL_TIME,
        ended_by: tuple[type[BaseException], ...] = (),
    ) -> Audit:
        """Decide some rules over a scope."""
        decisions = decide(scope, as_rules(rules), seconds, as_jobs(n_jobs), clock, ended_by)
        return cls(tuple(Finding(**vars(decision)) for decision in decisions), scope, seconds)

    @overload
    def __getitem__(self, index: int) -> Finding: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Finding]: ...
    def __getitem__(self, index: int | slice) -> Finding | Sequence[Finding]:
        return self.findings[index]

    def __len__(self) -> int:
        return len(self.findings)

    def __bool__(self) -> bool:
        return self.verdict == "proved"

    @property
    def verdict(self) -> str:
        """The worst verdict among the rules. With no rules, nothing is decided."""
        return min((finding.verdict for finding in self), key=VERDICTS.index, default="undecided")

    @property
    def rules(self) -> tuple[Rule, ...]:
        return tuple(finding.rule for finding in self)

    @property
    def model(self) -> Model:
        return self.scope.model

    @property
    def domain(self) -> Box:
        return dict(self.scope.box)

    @property
    def where(self) -> tuple[Rule, ...]:
        return self.scope.where

    def rerun(self, model: Any = None, timeout: float | None = None) -> Audit:
        """Audit the same rules over the same domain again, for this model or another."""
        scope, limit = self.scope, self.timeout if timeout is None else timeout
        subject = scope.model if model is None else model
        again = Scope.of(subject, scope.box, scope.where, scope.rows, scope.near, unbounded=True)
        return Audit.of(again, self.rules, as_timeout(limit))

    def plot(self, x: str | None = None, y: str | None = None) -> Figure:
        """Show where each rule holds and fails on a slice through its worst point."""
        from symphys.proof.figures import plot_findings

        return plot_findings(self.findings, x, y)

    def blocks(self) -> list[str | Table]:
        return [f"Audit over {describe_scope(self.scope)}", *_blocks(self.findings)]

    def to_dict(self) -> dict[str, Any]:
        timeout = self.timeout if math.isfinite(self.timeout) else None
        findings = [finding.to_dict() for finding in self]
        return self.scope.to_dict() | {"timeout": timeout, "findings": findings}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Audit:
        scope = Scope.from_dict(saved)
        findings = tuple(Finding.from_dict(finding, scope) for finding in saved["findings"])
        return cls(findings, scope, as_timeout(saved["timeout"]))


def _blocks(findings: Sequence[Finding]) -> list[str | Table]:
    rows = [
        (
            finding.shortened(finding.rule.text),
            finding.verdict,
            "" if finding.verdict == "refuted" else percent(finding.share),
            "" if finding.margin is None else f"{finding.margin:.3g}",
            f"{finding.seconds:.2f}",
        )
        for finding in findings
    ]
    header = ("rule", "verdict", "proved on", "least margin seen", "seconds")
    return [Table(header, rows), *(finding.sentence() for finding in findings)]
