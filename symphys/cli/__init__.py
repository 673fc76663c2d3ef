"""The ``symphys`` command: runs one verb, and turns its outcome into an exit code."""

import os
import re
import sys
import warnings
from collections.abc import Sequence

from symphys.cli.arguments import BAD_INPUT, CRASHED, EXIT_CODES, build_parser
from symphys.errors import RuleWarning, SymphysError

_INTERRUPTED, _PIPE_CLOSED = 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit code."""
    try:
        options = build_parser().parse_args(argv)
        # Only now, so that --help need not wait for SymPy.
        from symphys.cli import verbs
        from symphys.cli.outputs import check_outputs, deliver

        check_outputs(options)
        with warnings.catch_warnings():
            # The result and the exit code say this already.
            warnings.simplefilter("ignore", RuleWarning)
            outcome = getattr(verbs, options.verb)(options)
        deliver(outcome, options)
    except SymphysError as error:
        return _fail(_with_option(str(error)), BAD_INPUT)
    except KeyboardInterrupt:
        return _fail("Interrupted.", _INTERRUPTED)
    except BrokenPipeError:
        # Python flushes again as it exits, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except Exception as error:
        # Python's own exit code would read as "refuted".
        if sys.flags.dev_mode:
            raise
        return _fail(
            f"A fault in symphys, {type(error).__name__}: {error}. "
            "Run python -X dev -m symphys for the traceback.",
            CRASHED,
        )
    return EXIT_CODES[outcome.verdict]


def _with_option(message: str) -> str:
    """The library's advice names Python's keywords, which are options here."""
    named = re.search(r"\b(columns|domain|index|inputs|patterns|sheet|units)=", message)
    return f"{message} On the command line, that is --{named[1]}." if named else message


def _fail(message: str, code: int) -> int:
    print("symphys:", *message.split("\n"), file=sys.stderr)
    return code
