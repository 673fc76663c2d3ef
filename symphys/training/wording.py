"""What a fit says when it is printed: its faults first, then the error to expect on new rows."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from symphys.display import Table
from symphys.training.uncertainty.assessment import is_misfit

_MOST_LABELS, _MOST_NAMES, _MOST_CORRELATIONS = 40, 6, 6
_AS_THE_MEAN = 0.99


def faults(fit: Any) -> Iterator[tuple[str, str]]:
    """Yield each reason not to trust a fit, in a few words and in full."""
    if not fit.converged:
        yield "NOT CONVERGED", "NOT CONVERGED: the solver stopped before it reached a minimum."
    varying = any(np.ptp(fit.observations.columns[name]) for name in fit.model.inputs)
    for text, own in fit.errors.items():
        # With few rows, even a good law can miss one that it has not seen by much.
        counts = own.held_out_rmse is not None and (own.r2 < 0.5 or fit.model.nets)
        ratio = own.held_out_rmse / own.spread if counts and own.spread else math.sqrt(1 - own.r2)
        if varying and ratio > _AS_THE_MEAN:
            yield (
                "NO BETTER THAN THE MEAN",
                f"NO BETTER THAN THE MEAN: the mean of {text} misses by {own.spread:.4g}. "
                "Check the equations and the starting values.",
            )
    if fit.patterned:
        yield (
            "RESIDUALS ARE NOT NOISE",
            "RESIDUALS ARE NOT NOISE: neighbouring rows err alike. The model misses something, "
            "this is a wrong minimum, or the measurements drift or share errors. Look at plot(), "
            "and name any batches with by.",
        )
    if fit.chi_squared is not None and is_misfit(fit.chi_squared, fit.freedom):
        given = "counts should" if fit.loss == "poisson" else "sigma allows"
        yield (
            "SCATTER BEYOND THE GIVEN NOISE",
            f"SCATTER BEYOND THE GIVEN NOISE: the rows scatter "
            f"{math.sqrt(fit.chi_squared / fit.freedom):.3g} times as much as {given}. "
            "The intervals allow for that. The standard errors do not.",
        )
    short = f"UNDETERMINED: {_listed(fit.undetermined)}"
    if alone := [tangle[0] for tangle in fit.tangles if len(tangle) == 1]:
        cause = ", or a network can do the same work" if fit.model.nets else ""
        yield short, f"UNDETERMINED: the data do not fix {_listed(alone)}{cause}."
    for tangle in [tangle for tangle in fit.tangles if len(tangle) > 1][:_MOST_NAMES]:
        yield (
            short,
            f"UNDETERMINED: {_listed(tangle)} trade off against each other, so the data "
            "fix only combinations of them. Fix some of them, or measure something more.",
        )


def describe(fit: Any) -> list[str | Table]:
    """Return a fit's sentences and tables."""
    blocks: list[str | Table] = [". ".join([*fit.warnings, _headline(fit)])]
    if len(fit.errors) > 1:
        lines = [
            (text, _figure(own.held_out_rmse), _figure(own.rmse), own.r2, own.rows)
            for text, own in fit.errors.items()
        ]
        blocks.append(Table(("target", "error on new rows", "RMSE", "R²", "rows"), lines))
    if rows := list(_parameter_rows(fit)):
        blocks.append(Table(("parameter", "value", "std. error", ""), rows))
    nets = fit.model.nets
    blocks += [f"{', '.join(key)}: {nets[key[0]]}" for key in fit.model.nodes if key[0] in nets]
    if fit.chi_squared is not None:
        blocks.append(
            f"Chi-squared {fit.chi_squared:.5g} on {round(fit.freedom)} degrees of freedom"
        )
    blocks += [sentence for _, sentence in faults(fit)]
    strongest = sorted(fit.correlations.items(), key=lambda item: -abs(item[1]))
    if strongest := strongest[:_MOST_CORRELATIONS]:
        listed = ", ".join(f"{a} with {b} {value:+.4f}" for (a, b), value in strongest)
        blocks.append(f"Correlations: {listed}")
    blocks += fit.notes
    if fit.before:
        verdicts = zip(fit.before.audit, fit.audit, strict=True)
        rows = [(old.rule, old.verdict, new.verdict) for old, new in verdicts]
        rows.append(("RMSE", f"{fit.before.rmse:.4g}", f"{fit.rmse:.4g}"))
        blocks.append(Table(("", "before", "after"), rows))
    if len(fit.audit):
        blocks += fit.audit.blocks()
    if fit.suggested:
        points = np.column_stack(list(fit.suggested.values())).tolist()
        blocks += ["Worth measuring next:", Table(list(fit.suggested), points)]
    return blocks


def _headline(fit: Any) -> str:
    if len(fit.errors) > 1:
        return f"Fit of {', '.join(fit.errors)}"
    count, fitted = fit.observations.count, f"RMSE {fit.rmse:.4g}, R² {fit.r2:.6g}"
    if fit.held_out_rmse is None:
        return f"Fit of {fit.target} to {count} row{'s' * (count != 1)}: {fitted}"
    return (
        f"Fit of {fit.target}: expect an error of {fit.held_out_rmse:.4g} on new {fit.unseen}. "
        f"On its own {count} rows: {fitted}"
    )


def _parameter_rows(fit: Any) -> Iterator[Sequence[object]]:
    flagged = {"on a bound": set(fit.on_bound), "undetermined": set(fit.undetermined)}
    for name, param in fit.model.params.items():
        error = fit.stderr.get(name, {} if param.per else None)
        entries = [(name, param.start, error)]
        if param.per:
            entries = [(f"{name}[{k}]", v, error.get(k)) for k, v in param.values.items()]
        shown = entries if len(entries) <= _MOST_LABELS else entries[:_MOST_NAMES]
        for text, number, deviation in shown:
            flags = ["fixed"] * param.fixed + [k for k, names in flagged.items() if text in names]
            flags += [f"prior {param.prior[0]:g} ± {param.prior[1]:g}"] if param.prior else []
            yield text, number, _figure(deviation, 3), ", ".join(flags)
        if hidden := len(entries) - len(shown):
            yield f"{name}[...]", "", "", f"{hidden:,} more, in params and stderr"


def _figure(value: float | None, digits: int = 4) -> str:
    return f"{value:.{digits}g}" if value is not None and math.isfinite(value) else ""


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more:,} more" if more > 0 else "")
