"""The Taylor paper's experiments on measured data: yachts and concrete."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from symphys.display import Table, new_figure
from symphys.errors import RuleWarning
from symphys.expansion.regions.region import STRATEGIES
from symphys.expansion.series.polynomial import term_name
from symphys.expansion.series.taylor import taylor
from symphys.model.model import Model
from symphys.model.net import Net
from symphys.proof.covers import cover
from symphys.studies.cells import Outputs
from symphys.studies.taylor_networks import QUICK_STEPS, Columns, papers_network, trained
from symphys.training.fit import fit
from symphys.training.repair import repair

_HEADERS = {
    "concrete": "cement slag fly_ash water superplasticizer coarse fine age strength",
    "yacht": "buoyancy prismatic length_displacement beam_draught length_beam froude resistance",
}
COLUMNS = {name: header.split() for name, header in _HEADERS.items()}
METHODS = ("plain", "paper's loss", "repair", "default network, no rule")
_RULE = "d(strength, superplasticizer) > 0"
_WIDTH = 20
_TEST_SHARE = 0.15
_HULL = ((-2.6, -2.4), (0.545, 0.55), (4.75, 4.79), (3, 3.06), (3, 3.06), (0.418, 0.42))
_PAPERS_SLOPES = (0.12178, -0.08827, 0.26720, -0.45277, -0.58052, 4.92001)
_REGION_A = (-2.45, 0.5475, 4.77, 3.03, 3.03, 0.419)


def split(data: Columns, seed: int) -> tuple[Columns, Columns]:
    """Return the rows to learn from, and the rows to test on."""
    order = np.random.default_rng(seed).permutation(len(next(iter(data.values()))))
    test, training = np.split(order, [round(_TEST_SHARE * len(order))])
    return {k: v[training] for k, v in data.items()}, {k: v[test] for k, v in data.items()}


def learn_yacht(data: Columns, seed: int, quick: bool) -> dict[str, Any]:
    return trained(split(data, seed)[0], _WIDTH, quick, seed=seed).to_dict()


def yacht(data: Columns, networks: Sequence[Model]) -> Outputs:
    """The paper's explanation of one hull, from networks that differ in seed and split."""
    model = networks[0]
    at = dict(zip(model.inputs, _REGION_A, strict=True))
    box = dict(zip(model.inputs, _HULL, strict=True))
    series = [taylor(network, at, 2) for network in networks]
    scaled = np.array([polynomial.standardised(data).coefficients for polynomial in series])
    published = ["", *_PAPERS_SLOPES, *[""] * len(scaled.T)]
    terms = [
        (term_name(model.inputs, powers), paper, column.min(), np.median(column), column.max())
        for powers, paper, column in zip(series[0].exponents, published, scaled.T, strict=False)
    ]
    explanation = series[0].explain(box, "d(resistance, froude) > 0")
    cells = [(way, len(cover(model, 0.1, box, 2, strategy=way))) for way in STRATEGIES]
    distances = np.sqrt(sum(((data[k] - at[k]) / data[k].std()) ** 2 for k in model.inputs))
    errors = [_rmse(network, split(data, seed)[1]) for seed, network in enumerate(networks)]
    facts = [
        ("median test RMSE", np.median(errors)),
        ("standard deviations to the nearest tested hull", distances.min()),
        *((f"cells of the {way} strategy at 0.1", count) for way, count in cells),
    ]
    return {
        "yacht": Table(("quantity", "value"), facts),
        "yacht_coefficients": Table(("term", "paper", "least", "median", "greatest"), terms),
        "yacht_effects": explanation.plot(),
        "yacht_sentences": Table(
            ("size", "effect"), [(e.size, e.sentence) for e in explanation.effects]
        ),
    }


def learn_concrete(data: Columns, seed: int, quick: bool) -> dict[str, Any]:
    """Return a network, the same after the paper's loss, and after our repair, with verdicts."""
    rows = split(data, seed)[0]
    with warnings.catch_warnings():
        # The verdicts are the result.
        warnings.simplefilter("ignore", RuleWarning)
        model, steps = papers_network(rows, _WIDTH), QUICK_STEPS if quick else None
        options: dict[str, Any] = {"seed": seed, "steps": steps, "timeout": 10 if quick else 60}
        plain = fit(model, rows, rules=_RULE, enforce="none", **options)
        pushed = fit(model, rows, rules=_RULE, enforce="mean-derivative", **options)
        # Repair trains the default network, so this shows what is owed to that and not the rule.
        default = Model({model.output: Net(model.inputs)})
        control = fit(default, rows, rules=_RULE, enforce="none", **options)
        results = (plain, pushed, repair(plain, rows, _RULE, **options), control)
    return {
        name: {"model": result.model.to_dict(), "verdict": str(finding.verdict)}
        for name, result in zip(METHODS, results, strict=True)
        for finding in result.audit
    }


def concrete(data: Columns, runs: Sequence[Mapping[str, Any]]) -> Outputs:
    """Figures 14 and 15, and the slopes at the mean, before and after each cure."""
    figure, panels = new_figure(2, 2)
    mean, rows, slopes = {name: column.mean() for name, column in data.items()}, [], []
    for name, axes in zip(METHODS, panels, strict=True):
        for seed, run in enumerate(runs):
            model, test = Model.from_dict(run[name]["model"]), split(data, seed)[1]
            wrong = np.mean(taylor(model, data, 1).derivative(superplasticizer=1) <= 0)
            rows.append((name, seed, _rmse(model, test), float(wrong), run[name]["verdict"]))
            line = taylor(model, mean, 1).standardised(data)
            slopes.append((name, seed, *(line.coefficient({k: 1}) for k in list(data)[:-1])))
            axes.plot(test["strength"], model.predict(test), ".", markersize=3)
        axes.axline((0, 0), slope=1, color="0.3", linewidth=1)
        axes.set(title=name, xlabel="measured strength of test rows (MPa)", ylabel="predicted")
    header = ("network", "seed", "test RMSE", "share of rows with the wrong sign", "audit")
    return {
        "concrete": Table(header, rows),
        "concrete_slopes": Table(("network", "seed", *list(data)[:-1]), slopes),
        "concrete_predictions": figure,
    }


def _rmse(model: Model, data: Columns) -> float:
    return float(np.sqrt(np.mean((model.predict(data) - data[model.output]) ** 2)))
