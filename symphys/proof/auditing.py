"""The calls that audit a model."""

from __future__ import annotations

import math
from inspect import signature
from typing import Any

import numpy as np

from symphys.data.columns import Data
from symphys.model.rules import RuleLike, Rules, as_rules
from symphys.model.values import Domain, as_count
from symphys.proof.claims.claim import Claim
from symphys.proof.claims.scope import Scope
from symphys.proof.clocks import WorkClock, as_timeout
from symphys.proof.findings import Audit
from symphys.proof.search.counterexamples import Search
from symphys.symbolic.atoms import Array


def audit(
    model: Any,
    rules: Rules,
    domain: Domain | None = None,
    where: Rules = (),
    timeout: float | None = 60,
    *,
    data: Data = None,
    near: float | None = None,
    n_jobs: int = -1,
) -> Audit:
    """Prove each rule over a domain, or find a point at which it fails.

    "Proved" holds at every real point of the domain, rounding included. "Refuted" comes with a
    witness. Anything else is "undecided", with the cause and the share of the domain proved.

    Parameters
    ----------
    model
        A `Model` or a fit. With parameters per group, every group is audited.
    rules
        Inequalities such as ``"d(y, x) > 0"``.
    domain
        Ranges in place of the model's. A single number fixes an input.
    where
        Conditions such as ``"a + b <= 1"``, outside which the rules need not hold.
    timeout
        Seconds for all rules together, or None. Then, or on Ctrl-C, what is known is returned.
    data
        Rows of inputs. Each finding then says how far its worst point is from the nearest.
    near
        Audit only within this share of each input's range round some row of ``data``.
    n_jobs
        How many of joblib's workers share a hard proof; by default all. They are threads, unless
        ``joblib.parallel_config`` names another backend. The result does not depend on them.

    Examples
    --------
    >>> from symphys import Model
    >>> model = Model({"y": "x * exp(-x)"}, domain={"x": (0, 3)})
    >>> [finding.verdict for finding in audit(model, ["0 <= y < 0.37", "d(y, x) > 0"])]
    ['proved', 'refuted']
    >>> audit(model, "d(y, x) > 0", where="x < 1").verdict
    'proved'
    """
    scope = Scope.of(model, domain, where, data, near, unbounded=True)
    return Audit.of(scope, rules, as_timeout(timeout), n_jobs, ended_by=(KeyboardInterrupt,))


def audit_or_abort(*arguments: Any, effort: float | None = None, **options: Any) -> Audit:
    """Run `audit` as one step of a larger job, which Ctrl-C must stop as a whole.

    ``effort`` takes the place of ``timeout``: it allows the work that an idle core does in about
    so many seconds. No clock is read in deciding, so a busy machine gives the same findings.
    """
    given = signature(audit).bind(*arguments, **options)
    given.apply_defaults()
    rules, timeout, n_jobs = map(given.arguments.pop, ("rules", "timeout", "n_jobs"))
    scope = Scope.of(**given.arguments, unbounded=True)
    if effort is None:
        return Audit.of(scope, rules, as_timeout(timeout), n_jobs)
    return Audit.of(scope, rules, as_timeout(effort, "effort"), n_jobs, WorkClock())


def worst_points(
    model: Any,
    rule: RuleLike,
    domain: Domain | None = None,
    where: Rules = (),
    *,
    count: int = 100,
    seed: int = 0,
) -> tuple[dict[str, Array], Array]:
    """Search for the points at which a rule has the least margin. This proves nothing.

    Returns
    -------
    columns, margins
        Up to ``count`` distinct valid points, worst first. A negative margin is a violation.

    Examples
    --------
    >>> from symphys import Model
    >>> points, margins = worst_points(Model({"y": "x**2"}), "y > 1", {"x": (0, 2)}, count=1)
    >>> points, margins
    ({'x': array([0.])}, array([-1.]))
    """
    scope = Scope.of(model, domain, where, unbounded=True)
    with scope.working():
        claim = Claim(scope, as_rules(rule), -math.inf)
        points, margins = Search(claim, as_count(seed, "seed", 0), refuting=False).explore(math.inf)
    distinct = np.unique(np.vstack([margins, points])[:, margins < np.inf], axis=1)
    worst = distinct[:, : as_count(count, "count")]
    found = scope.columns(worst[1:])
    return {name: found[name] + np.zeros(worst.shape[1]) for name in scope.box}, worst[0]
