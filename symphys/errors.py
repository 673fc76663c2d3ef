"""The errors that symphys raises on purpose. Each names the cause and the way out."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from typing import Any


class SymphysError(ValueError):
    """Base of every error about a user's input."""


class ExpressionError(SymphysError):
    """An equation or rule cannot be read."""


class ModelError(SymphysError):
    """A model, domain or option does not make sense as given."""


class DataError(SymphysError):
    """A table, column or cell cannot be used."""


class RequirementError(SymphysError):
    """A model was evaluated where it is not valid or has no finite value."""


class LimitError(SymphysError):
    """An input is past a stated limit."""


class FitError(SymphysError):
    """No usable fit exists for this model and data."""


class StorageError(SymphysError):
    """A saved file cannot be written or read."""


class RuleWarning(UserWarning):
    """A fit was returned with a rule that is broken, or not proved."""


def suggestion(name: str, candidates: Iterable[str]) -> str:
    """Return a sentence offering the candidate nearest to a misspelt name, if any is near."""
    folded = {candidate.casefold(): candidate for candidate in candidates}
    nearest = get_close_matches(name.casefold(), folded, n=1)
    return f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""


def optional(module: str, package: str) -> Any:
    """Import a module that only an extra installs."""
    try:
        return import_module(module)
    except ImportError as error:
        raise SymphysError(f"This needs one more package: pip install {package}") from error
