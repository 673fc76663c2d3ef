"""Write the physics you know as equations, let a network learn the rest, and prove the result."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from symphys.errors import SymphysError
from symphys.model.graph import Root
from symphys.model.model import Model
from symphys.model.net import Net
from symphys.model.param import Param
from symphys.model.rules import Rule

__version__ = "0.1.0"

# These load on first use, so that importing symphys costs little more than importing SymPy.
_HOMES = {
    "fit": "training.fit",
    "repair": "training.repair",
    "MeanDerivative": "training.penalties",
    "RuleWarning": "errors",
    "Fit": "training.result",
    "Adam": "training.descent",
    "AdamW": "training.descent",
    "Nadam": "training.descent",
    "Lion": "training.descent",
    "cross_validate": "rheology.validation",
    "FamilyFit": "rheology.family",
    "audit": "proof.auditing",
    "Audit": "proof.findings",
    "Finding": "proof.findings",
    "guaranteed_range": "proof.ranges",
    "Range": "proof.ranges",
    "cover": "proof.covers",
    "taylor": "expansion.taylor",
    "Polynomial": "expansion.polynomial",
    "region": "expansion.region",
    "Region": "expansion.region",
    "Cover": "expansion.piecewise",
    "report": "reports",
    "read_table": "model.tables",
    "convert": "interop.converting",
    "export": "interop.exporting",
    "save": "storage",
    "load": "storage",
}
_SUBMODULES = ("rheology", "sklearn", "testing", "studies")

__all__ = ["Model", "Net", "Param", "Root", "Rule", "SymphysError"]


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"symphys.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'symphys' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"symphys.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES, *_SUBMODULES})
