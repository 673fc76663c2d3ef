"""The study of physics-encoded neural networks (doi:10.1038/s41598-024-65304-w).

It runs the paper's protocol, and then the harder trials that the paper left out.
"""

from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

from symphys.errors import ModelError
from symphys.model.values import as_number
from symphys.studies import penn_figures, penn_tables
from symphys.studies.cells import Folder, run_cells, write_outputs
from symphys.studies.penn_data import Sample
from symphys.studies.penn_methods import (
    ALL_INPUTS,
    CORRECTED,
    DEFAULT_NETWORK,
    PAPERS_NETWORKS,
    PAPERS_PENN,
    PENN,
    SMOOTH_NETWORKS,
    Method,
    trial,
)
from symphys.training.optimisers.descent import DESCENTS

Trials = list[tuple[Sample, Method]]

_CASES = (1, 2)
_PRINTED_RADIUS = 5e-9


def run(
    out: Folder, quick: bool = False, n_jobs: int | None = None, radius: float = 5e-6
) -> list[Path]:
    """Write the study's CSV tables and PNG figures to a folder, and return the files.

    Parameters
    ----------
    out
        The folder. A run that was interrupted resumes from the work saved there.
    quick
        Use only the small data sets, one seed and a short sweep. Each model is trained in full.
    n_jobs
        Workers, as in joblib. The results do not depend on it.
    radius
        Of the particles, in metres. The paper prints 5 nm, at which the viscosity hardly depends
        on the rate.
    """
    if as_number(radius, "radius") <= 0:
        raise ModelError(f"radius must be positive, not {radius}.")
    experiments = plan(quick, float(radius))
    wanted = {pair for trials in experiments.values() for pair in trials}
    # The largest go first, so that no worker is left alone with one at the end.
    order = sorted(
        wanted, key=lambda pair: (-(pair[0].case ** 2) * pair[0].n * pair[0].N, str(pair))
    )
    examples = experiments.pop("examples")
    cells = {pair: partial(trial, *pair, keep=pair in examples) for pair in order}
    results = run_cells(cells, out, n_jobs)
    scores = penn_tables.scores(experiments, results)
    outputs = penn_tables.tables(scores) | penn_figures.summaries(scores)
    for number, (sample, method) in enumerate(examples, 4):
        outputs[f"figure_{number}"] = penn_figures.example(sample, method, results[sample, method])
    return write_outputs(outputs, out)


def plan(quick: bool, radius: float) -> dict[str, Trials]:
    """Return the trials of each experiment. One that two of them share is run once."""
    sample = partial(Sample, radius=radius)
    sizes = (20, 50) if quick else (20, 50, 100, 300, 500)
    seeds, N = range(1 if quick else 3), 20
    small, large = PAPERS_NETWORKS
    shown = [(1, large), (1, PAPERS_PENN), (2, small), (2, PAPERS_PENN)]
    grid = [sample(*size) for size in product(_CASES, (3, 5, 7), sizes)]
    harder = {
        "noise": [sample(case, 5, N, noise=size) for case in _CASES for size in (0.01, 0.05)],
        "extrapolation": [sample(case, 5, N, most_phi=0.15) for case in _CASES],
        "formulations": [sample(2, 5, N, levels=levels) for levels in (2, 3)],
        "wrong law": [sample(1, 5, N, exponent=power) for power in (0.99, 0.9, 0.7)],
    }
    counts = (3,) if quick else (3, 5, 7)
    printed = [Sample(case, n, N, _PRINTED_RADIUS) for case in _CASES for n in counts]
    experiments = {
        "grid": [(own, Method(name)) for own in grid for name in _rivals(own, quick, not quick)],
        "5 nm": [(own, Method(name)) for own in printed for name in (*PAPERS_NETWORKS, PENN)],
        "sweep": list(product([sample(2, 3, N)], _sweep(quick))),
        "examples": [(sample(case, 3, 50 if quick else 300), Method(name)) for case, name in shown],
    }
    for title, samples in harder.items():
        experiments[title] = [
            (own._replace(seed=seed), Method(name))
            for own, seed in product(samples, seeds)
            for name in _rivals(own, quick, False)
        ]
    return experiments


def _rivals(sample: Sample, quick: bool, by_adam: bool) -> Iterator[str]:
    yield from (*PAPERS_NETWORKS, *SMOOTH_NETWORKS, PENN)
    if sample.N <= 50 and not quick:
        yield DEFAULT_NETWORK
    if sample.case == 2:
        yield ALL_INPUTS
    if sample.exponent != 1:
        yield CORRECTED
    if by_adam:
        yield PAPERS_PENN


def _sweep(quick: bool) -> Iterator[Method]:
    yield Method(PENN)
    rates = (1e-3,) if quick else (1e-2, 1e-3, 1e-4)
    activations = ("relu", "tanh") if quick else ("relu", "tanh", "sigmoid")
    for optimiser, rate in product(DESCENTS.values(), rates):
        solver = optimiser(rate=rate, epochs=Method(PENN).solver.epochs)
        if not quick:
            yield Method(PAPERS_PENN, solver)
        yield from (Method(name, solver, a) for name, a in product(PAPERS_NETWORKS, activations))
