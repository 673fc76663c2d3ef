"""The ``symphys`` command: runs one verb, and turns its outcome into an exit code."""

import atexit
import gc
import io
import os
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from importlib import import_module
from typing import TextIO

from symphys.cli.arguments import (
    BAD_INPUT,
    CRASHED,
    EXIT_CODES,
    INTERRUPTED,
    PIPE_CLOSED,
    build_parser,
)
from symphys.cli.interrupts import interruptible
from symphys.errors import RuleWarning, SymphysError

_MODULES = {"fit": "fitting", "predict": "predictions"}
"""The verbs that need not wait for what the others import."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return _run(argv)
    except SymphysError as error:
        return _fail(_with_option(str(error)), BAD_INPUT)
    except KeyboardInterrupt:
        return _fail("Interrupted.", INTERRUPTED)
    except BrokenPipeError:
        _drop_unwritten(sys.stdout)
        return PIPE_CLOSED
    except OSError as error:
        _drop_unwritten(sys.stdout)
        place = f"{error.filename}: " if error.filename else ""
        return _fail(f"Cannot finish: {place}{error.strerror or error}.", BAD_INPUT)
    except Exception as error:
        # Python's own exit code would read as "refuted".
        if sys.flags.dev_mode:
            raise
        return _fail(
            f"A fault in symphys, {type(error).__name__}: {error}. "
            "Run python -X dev -m symphys for the traceback.",
            CRASHED,
        )


def _run(argv: Sequence[str] | None) -> int:
    with interruptible(owns_process=argv is None):
        try:
            options = build_parser().parse_args(argv)
        finally:
            # argparse hides a failure to print the help.
            print(end="", flush=True)
        # Only now, so that --help need not wait for SymPy.
        with _uncollected() if argv is None else nullcontext():
            from symphys.cli.outputs import check_outputs, deliver, render

            check_outputs(options)
            verbs = import_module(f"symphys.cli.{_MODULES.get(options.verb, 'verbs')}")
        with warnings.catch_warnings():
            # The result and the exit code say this already.
            warnings.simplefilter("ignore", RuleWarning)
            outcome = getattr(verbs, options.verb)(options)
        contents = render(outcome, options)
    deliver(outcome, contents, options)
    return EXIT_CODES[outcome.verdict]


@contextmanager
def _uncollected() -> Iterator[None]:
    """Spare the collector what imports make, and what is left at exit: neither holds much waste."""
    atexit.register(gc.freeze)
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        # Numba, SciPy and Matplotlib load later, and would set off a dozen full collections.
        gc.set_threshold(5000, 10, 100)
        gc.enable()


def _with_option(message: str) -> str:
    """The library's advice names Python's keywords, which are options here."""
    named = re.search(r"\b(at|columns|density|domain|index|inputs|patterns|sheet|units)=", message)
    return f"{message} On the command line, that is --{named[1]}." if named else message


def _fail(message: str, code: int) -> int:
    with suppress(OSError):
        print("symphys:", *message.split("\n"), file=sys.stderr)
    _drop_unwritten(sys.stderr)
    return code


def _drop_unwritten(stream: TextIO) -> None:
    """Python flushes again as it exits, and a failure then would replace the exit code."""
    try:
        print(end="", file=stream, flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
