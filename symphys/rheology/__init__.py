"""Flow curves: the Quemada chain, flow laws, instrument files and formulation families."""

from symphys.rheology.baselines import interpolate_neighbours
from symphys.rheology.examples import example_family
from symphys.rheology.quemada_derivation import derive_quemada
from symphys.rheology.quemada_models import paper_suspension, quemada, quemada_case2
from symphys.rheology.reading import SkippedWarning, read

__all__ = [
    "SkippedWarning",
    "derive_quemada",
    "example_family",
    "interpolate_neighbours",
    "paper_suspension",
    "quemada",
    "quemada_case2",
    "read",
]
