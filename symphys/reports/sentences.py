"""What a reader is told first: a fit's error, and each verdict, in plain words."""

from collections.abc import Iterator

from symphys.display import describe_point
from symphys.model.rules import Inequality, Rule
from symphys.proof.claims.digits import percent
from symphys.proof.findings import Finding
from symphys.symbolic.atoms import Slope
from symphys.training.result import Fit

_TRENDS = {
    (1, True): "always rises",
    (1, False): "never falls",
    (-1, True): "always falls",
    (-1, False): "never rises",
}


def expectation(fit: Fit) -> Iterator[str]:
    """Yield the error to expect of each target on new rows."""
    new = fit.unseen
    for target, own in fit.errors.items():
        fitted = f"On its own {own.rows:,} rows the fit misses by {own.rmse:.3g}"
        if own.held_out_rmse is None:
            yield (
                f"The error of {target} on new {new} is not recorded; cross-validation measures "
                f"it. {fitted}, which is less than to expect."
            )
        else:
            yield f"Expect an error of {own.held_out_rmse:.3g} in {target} on new {new}. {fitted}."


def verdict(finding: Finding) -> str:
    """Return one sentence that says what was claimed, and what became of it."""
    claim = _in_words(finding.rule)
    if finding.verdict == "proved":
        conditions = [str(rule) for rule in finding.scope.where]
        place = f" where {' and '.join(conditions)}" if conditions else ""
        place += " near the data" * (finding.scope.near is not None)
        return f"Proved: {claim}, everywhere in the domain{place}."
    if finding.witness:
        return f"Refuted: the rule that {claim} fails at {describe_point(finding.witness)}."
    if finding.verdict == "refuted":
        return f"Refuted: the rule that {claim} fails."
    return f"Undecided: the rule that {claim} is proved on {percent(finding.share)} of the domain."


def _in_words(rule: Rule) -> str:
    """Put the sign of one first derivative into words. Any other rule is clearest as written."""
    if len(rule.parts) == 1 and isinstance(part := rule.parts[0], Inequality):
        sign, slope = part.margin.as_coeff_Mul()
        is_plain = isinstance(slope, Slope) and [a.is_Symbol for a in slope.args] == [True, True]
        if is_plain and (trend := _TRENDS.get((sign, part.strict))):
            return f"{slope.args[0].name} {trend} as {slope.args[1].name} grows"
    return rule.text
