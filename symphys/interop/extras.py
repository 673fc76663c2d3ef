"""Packages that only some calls need."""

from importlib import import_module
from typing import Any

from symphys.errors import ModelError


def require(package: str, purpose: str, extra: str) -> Any:
    """Import the package of one of symphys's extras, or say how to get it."""
    try:
        return import_module(package)
    except ImportError as error:
        raise ModelError(f"{purpose} needs a package: pip install 'symphys[{extra}]'.") from error
