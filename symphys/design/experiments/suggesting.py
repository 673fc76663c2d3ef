"""The public `suggest`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from symphys.data.columns import Data, as_table
from symphys.design.experiments.candidates import Region
from symphys.design.experiments.exchange import Criterion
from symphys.design.experiments.result import Suggestion
from symphys.design.experiments.sources import Source, source_for
from symphys.design.settings import split_domain
from symphys.errors import DataError, LimitError, ModelError
from symphys.kernels.threads import one_blas_thread
from symphys.model.rules import Rules
from symphys.model.values import Domain, as_count, one_of
from symphys.proof.claims.scope import Scope
from symphys.training.result import Fit

MAX_EXPERIMENTS, MAX_CANDIDATES = 200, 20_000
_REACHES = (1 / 8, 1 / 32, 1 / 256, 1 / 2048)


def suggest(
    fit: Fit,
    n: int = 1,
    domain: Domain | None = None,
    where: Rules = (),
    *,
    candidates: Data = None,
    aim: str | None = None,
) -> Suggestion:
    """Choose the experiments that together teach a fit most, given what it has seen already.

    Parameters
    ----------
    n
        How many. A setting appears twice if it is best measured twice.
    domain, where
        The settings that can be made, as in `optimize`. By default, the ranges of the data.
    candidates
        A table of the experiments that are possible. Each is chosen at most once, and keeps its
        index and its other columns.
    aim
        "parameters" shrinks their joint confidence region (D-optimality), and is the default for a
        law. "predictions" shrinks their mean variance over the domain or the candidates
        (I-optimality), and is the default for a model with a network and for a family.

    Examples
    --------
    >>> import symphys
    >>> decay = symphys.Model({"c": "c0*exp(-k*t)"}, params={"c0": 1, "k": 1})
    >>> result = symphys.fit(decay, {"t": [4, 5, 6], "c": [1.36, 0.81, 0.50]})
    >>> plan = suggest(result, n=2, domain={"t": (0, 10)})
    >>> plan["t"].round().tolist(), round(plan.gain, 1)
    ([0.0, 2.0], 0.9)
    """
    if not isinstance(fit, Fit):
        raise ModelError(f"suggest needs the uncertainty of a fit, not a {type(fit).__name__}.")
    if as_count(n, "n") > MAX_EXPERIMENTS:
        raise LimitError(f"{n} experiments are past the limit of {MAX_EXPERIMENTS} at a time.")
    source = source_for(fit)
    aim = one_of(aim or source.aims[0], source.aims, "something that this fit can be taught")
    with one_blas_thread(), np.errstate(all="ignore"):
        ranges, allowed = split_domain(source.model, domain)
        region = Region(
            Scope.of(source.model, ranges, where), allowed, source.inputs, source.reading
        )
        if (listed := source.listed if candidates is None else candidates) is None:
            shown, criterion, chosen = _from_region(source, region, n, aim)
        else:
            table = source.read(listed := as_table(listed))
            kept = _allowed(region, table, [k for k in source.inputs if k in (ranges or ())], n)
            criterion = source.criterion(table, aim, kept)
            chosen = criterion.best(n, repeats=candidates is None)
            shown = _whole(listed, len(table))[kept].iloc[chosen]
        gains = [1 - criterion.left(chosen[: count + 1]) for count in range(n)]
    return Suggestion.of(shown, aim, gains, source.measured)


def _whole(listed: Any, count: int) -> pd.DataFrame:
    """Return candidates as they were given, with every column."""
    if isinstance(listed, pd.DataFrame):
        return listed
    given = {name: np.asarray(listed[name]) for name in listed}
    if wrong := [name for name, own in given.items() if own.shape not in ((), (1,), (count,))]:
        raise DataError(
            f"Column {wrong[0]!r} does not have one value for each of {count} candidates."
        )
    return pd.DataFrame({name: np.broadcast_to(own, count) for name, own in given.items()})


def _from_region(
    source: Source, region: Region, n: int, aim: str
) -> tuple[pd.DataFrame, Criterion, list[int]]:
    table = region.scattered()
    criterion = source.criterion(table, aim)
    chosen = criterion.best(n, repeats=True)
    # The best settings for parameters are sharp, so the search closes in on them.
    for reach in _REACHES if aim == "parameters" else ():
        table = region.around(table.iloc[chosen], reach)
        criterion = source.criterion(table, aim)
        chosen = criterion.best(n, repeats=True, start=range(n))
    return table.iloc[chosen].reset_index(drop=True), criterion, chosen


def _allowed(region: Region, table: pd.DataFrame, limited: Sequence[str], n: int) -> np.ndarray:
    if len(table) > MAX_CANDIDATES:
        raise LimitError(f"{len(table):,} candidates are past the limit of {MAX_CANDIDATES:,}.")
    if (kept := region.allows(table, limited)).sum() < n:
        raise DataError(
            f"{kept.sum()} of the {len(table)} candidates are allowed, too few to choose {n}. "
            "List a setting several times if it may be repeated."
        )
    return kept
