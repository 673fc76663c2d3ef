"""Calls out of the machine, for the power and the rows of the table that are not instructions.

Our own elementary functions are compiled when first used. Of the other rows, one that C spells as
a single function goes to the C library, and any other goes back to Python.
"""

import ctypes
import threading
from functools import cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numpy as np

from symphys.kernels.evaluator.elementary import ELEMENTARY
from symphys.kernels.evaluator.machine import machine, vector_function
from symphys.symbolic.operators import OPERATORS, Operator

_BLOCK = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.POINTER(ctypes.c_double)] * 3)
_compiling = threading.Lock()
_interrupted: dict[int, BaseException] = {}


class Foreign(NamedTuple):
    """The instruction that calls a function, its address, and what keeps it in memory."""

    instruction: str
    address: int
    owner: Any = None


@cache
def _compiled(name: str) -> Foreign:
    return Foreign("vector", *vector_function(ELEMENTARY[name]))


def foreign(name: str) -> Foreign:
    # Tapes hold bare addresses, so a function that two threads both compile must not be dropped.
    with _compiling:
        return _compiled(name) if name in ELEMENTARY else _borrowed(OPERATORS[name])


@cache
def _borrowed(row: Operator) -> Foreign:
    machine()  # Compiling is what shows LLVM the symbols of the process.
    name = row.spelling.get("c")
    if isinstance(name, str) and name.isidentifier() and (address := llvm.address_of_symbol(name)):
        return Foreign("unary" if row.arity == 1 else "binary", address)

    def call(rows: int, *places: Any) -> None:
        result, *arguments = (np.ctypeslib.as_array(place, (rows,)) for place in places)
        try:
            with np.errstate(all="ignore"):
                result[:] = row.evaluate(*arguments[: row.arity])
        except BaseException as error:
            # No exception can pass through machine code, not even Ctrl-C.
            result[:] = np.nan
            _interrupted[threading.get_ident()] = error

    callback = _BLOCK(call)
    return Foreign("block", ctypes.cast(callback, ctypes.c_void_p).value or 0, callback)


def raise_if_interrupted() -> None:
    """Raise what a call back to Python has raised in this thread."""
    if _interrupted and (error := _interrupted.pop(threading.get_ident(), None)):
        raise error
