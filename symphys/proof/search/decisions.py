"""What is known of one rule, at any moment of an audit."""

from dataclasses import dataclass, field
from typing import Any

from symphys.display import abbreviated
from symphys.model.rules import Rule
from symphys.model.values import Domain, as_box
from symphys.proof.claims.scope import Scope

VERDICTS = ("refuted", "undecided", "proved")
"""From worst to best."""

Point = dict[str, Any]


@dataclass(frozen=True, repr=False)
class Decision:
    """The facts of a `Finding`, which says what they mean."""

    rule: Rule
    verdict: str
    argument: str
    share: float
    worst: Point | None
    margin: float | None
    boxes: int
    seconds: float = field(compare=False)
    scope: Scope = field(compare=False)

    def __bool__(self) -> bool:
        return self.verdict == "proved"

    @property
    def witness(self) -> Point | None:
        """For a refuted rule, inputs at which it fails, with any labels of their group."""
        return dict(self.worst) if self.worst is not None and self.verdict == "refuted" else None

    def shortened(self, text: str) -> str:
        """Leave out the units and remarks in long names."""
        model = self.scope.model
        return str(abbreviated([text], (*model.inputs, *model.quantities))[0])

    def group_scope(self, domain: Domain | None = None) -> Scope:
        """Return the scope of the worst point's group, or of the first that is in ``domain``."""
        groups = list(
            self.scope.narrowed(as_box(domain, self.scope.model.inputs, unbounded=True)).groups()
        )
        worst = (self.worst or {}).items()
        return next((own for labels, own in groups if labels.items() <= worst), groups[0][1])
