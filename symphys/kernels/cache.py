"""Numba's decorators, with a disk cache that no change to a kernel's sources can outlive.

Numba's own cache watches only the file that defines a function, though the machine code holds
its helpers and constants too. Here a digest of them all is part of the cache file's name.
"""

import hashlib
import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from numbers import Number
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import njit, types
from numba.core.caching import FunctionCache, NullCache

_njit: Callable[..., Any] = njit


def compiled(signature: str | None = None, **options: Any) -> Callable[[Any], Any]:
    """Return a decorator that compiles and caches a kernel: at once if it has a signature."""

    def decorate(function: Any) -> Any:
        dispatcher = _njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(
            function
        )
        dispatcher._cache = _DigestCache(function)
        if signature:
            dispatcher.compile(signature)
            dispatcher.disable_compile()
        return dispatcher

    return decorate


kernel = compiled()
"""Compiles a function that Python calls, and caches it on disk."""
helper_with = partial(
    _njit, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False
)
helper = helper_with()
"""Compiles a function that only kernels call. It cannot allocate, and counts no references."""


class _DigestCache(NullCache):
    """With no folder to write in, or a full disk, each process compiles the kernel for itself."""

    def __init__(self, function: Any) -> None:
        self._function = function
        # Read at import, since an upgrade may replace the files before the first call.
        modules = sources(sys.modules[function.__module__])
        self._contents = [(_file_digest(module), _constants(module)) for module in modules]

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(OSError):
            return self._files(sig).load_overload(sig, target_context)
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        with suppress(OSError):
            self._files(sig).save_overload(sig, cres)

    def _files(self, signature: Any) -> Any:
        digest = hashlib.sha256(repr((self._contents, _layout(signature))).encode()).hexdigest()
        named = FunctionType(self._function.__code__, self._function.__globals__)
        named.__qualname__ = f"{self._function.__name__}_{digest[:16]}"
        try:
            return FunctionCache(named)
        except RuntimeError:  # Numba found no folder that it can write in.
            return NullCache()


def sources(module: ModuleType) -> list[ModuleType]:
    """Return this module, a kernel's own, and all whose compiled code that one can reach."""
    package = module.__name__.partition(".")[0]
    found = [module]
    for user in found:
        for value in list(vars(user).values()):
            if type(value).__module__.startswith("numba."):
                value = inspect.getmodule(inspect.unwrap(value))
            inside = inspect.ismodule(value) and value.__name__.partition(".")[0] == package
            if inside and value not in found:
                found.append(value)
    return [sys.modules[__name__], *found]


@cache
def _file_digest(module: ModuleType) -> str:
    return hashlib.sha256(inspect.getsource(module).encode()).hexdigest()


def _constants(module: ModuleType) -> list[tuple[str, Any]]:
    """Return the numbers that Numba would freeze into the code, whichever file they came from."""

    def frozen(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(frozen, value))
        if isinstance(value, np.ndarray):
            return value.tolist()
        return value if isinstance(value, Number | str) else None

    named = ((name, frozen(value)) for name, value in vars(module).items() if name[:2] != "__")
    return [(name, value) for name, value in named if value is not None]


def _layout(kind: Any) -> Any:
    """Describe argument types. Code reads a named tuple by position, so its fields count."""
    parts: Any = kind
    if isinstance(kind, types.BaseNamedTuple):
        owner = parts.instance_class
        return owner.__module__, owner.__qualname__, owner._fields, _layout(tuple(parts))
    return [*map(_layout, parts)] if isinstance(kind, tuple | types.BaseTuple) else str(kind)
