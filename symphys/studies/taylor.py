"""Runs every experiment of the Taylor paper, and writes its tables and figures."""

from __future__ import annotations

from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from symphys.data.columns import columns
from symphys.errors import DataError
from symphys.model.model import Model
from symphys.studies import taylor_functions, taylor_tables
from symphys.studies.cells import Folder, run_cells, write_outputs
from symphys.studies.taylor_lime import against_lime
from symphys.studies.taylor_networks import FUNCTIONS, Columns, learn
from symphys.studies.taylor_tables import COLUMNS

_WHERE = (
    'Get "Yacht Hydrodynamics" and "Concrete Compressive Strength" from the UCI Machine Learning '
    "Repository. Save them in one folder with these header rows, and pass it as data (--data):\n"
    + "\n".join(f"  {name}.csv: {','.join(names)}" for name, names in COLUMNS.items())
)
_NO_LIME = "Left out the comparison with LIME, which needs: pip install lime"


def run(
    out: Folder, data: Folder | None = None, quick: bool = False, n_jobs: int | None = None
) -> list[Path]:
    """Write the study's CSV tables and PNG figures to a folder, and return the files.

    Parameters
    ----------
    out
        The folder. A run that was interrupted resumes from the work saved there.
    data
        A folder with ``yacht.csv`` and ``concrete.csv``. Without it, the study says where to get
        them and runs the rest.
    quick
        Train briefly, from fewer seeds.
    n_jobs
        Workers, as in joblib. The results do not depend on it.
    """
    tables = {} if data is None else _tables(Path(data))
    if not tables:
        print(f"Left out the yacht and concrete experiments. {_WHERE}")
    seeds = range(2 if quick else 8)
    learners = {"concrete": taylor_tables.learn_concrete, "yacht": taylor_tables.learn_yacht}
    cells: dict[Any, partial[Any]] = {
        (name, seed): partial(learners[name], rows, seed, quick)
        for name, rows in tables.items()
        for seed in seeds
    }
    saved = run_cells(cells | {k: partial(learn, k, quick) for k in FUNCTIONS}, out, n_jobs)
    networks = {name: Model.from_dict(saved[name]) for name in FUNCTIONS}
    compared = run_cells(taylor_functions.cover_cells(saved, quick), out, n_jobs)
    outputs = (
        taylor_functions.higher_derivatives(networks)
        | taylor_functions.error_against_degree(networks)
        | taylor_functions.one_variable_peak(networks)
        | taylor_functions.regions(networks)
        | taylor_functions.covers(networks, list(compared.values()))
        | taylor_functions.singularity(networks)
    )
    if find_spec("lime"):
        outputs |= against_lime(networks["noisy hill"])
    else:
        print(_NO_LIME)
    if tables:
        hulls = [Model.from_dict(saved["yacht", seed]) for seed in seeds]
        outputs |= taylor_tables.yacht(tables["yacht"], hulls)
        outputs |= taylor_tables.concrete(tables["concrete"], [saved["concrete", k] for k in seeds])
    return write_outputs(outputs, out)


def _tables(folder: Path) -> dict[str, Columns]:
    """Read both tables before any training, so that a mistake in them costs no time."""
    try:
        return {name: columns(folder / f"{name}.csv", names) for name, names in COLUMNS.items()}
    except DataError as error:
        raise DataError(f"{error}\n{_WHERE}") from None
