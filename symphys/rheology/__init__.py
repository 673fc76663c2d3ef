"""Flow curves: the Quemada chain, flow laws, instrument files and formulation families."""

from symphys.rheology.baselines import interpolate_neighbours
from symphys.rheology.examples import example_family
from symphys.rheology.family import FamilyFit, fit_family
from symphys.rheology.kinetics import kinetic_model, simulate
from symphys.rheology.kinetics_derivation import derive_kinetics
from symphys.rheology.kinetics_fit import fit_kinetics
from symphys.rheology.kinetics_result import KineticFit
from symphys.rheology.law_fits import fit_law, flow_law
from symphys.rheology.laws import LAWS
from symphys.rheology.quemada_derivation import derive_quemada
from symphys.rheology.quemada_models import paper_suspension, quemada, quemada_case2
from symphys.rheology.ranking import Ranking, rank_laws
from symphys.rheology.reading import SkippedWarning, read

__all__ = [
    "FamilyFit",
    "KineticFit",
    "LAWS",
    "Ranking",
    "SkippedWarning",
    "derive_kinetics",
    "derive_quemada",
    "example_family",
    "fit_family",
    "fit_kinetics",
    "fit_law",
    "flow_law",
    "interpolate_neighbours",
    "kinetic_model",
    "paper_suspension",
    "quemada",
    "quemada_case2",
    "rank_laws",
    "read",
    "simulate",
]
