"""Makes Ctrl-C end a command, whatever the code that it lands in does with the exception."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from symphys.cli.arguments import INTERRUPTED

_SECONDS_TO_UNWIND = 2.0


@contextmanager
def interruptible(owns_process: bool) -> Iterator[None]:
    """End with ``KeyboardInterrupt`` if Ctrl-C was pressed, even if that was caught inside.

    Callbacks from C drop the exception, compiled modules turn it into others, and busy threads
    hold up the exit. So a process that is ours is ended outright if it has not stopped soon.
    """
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return

    def on_interrupt(*_: object) -> None:
        if owns_process:
            timer = threading.Timer(_SECONDS_TO_UNWIND, os._exit, [INTERRUPTED])
            timer.daemon = True
            timer.start()
        pressed.append(True)
        raise KeyboardInterrupt

    pressed: list[bool] = []
    signal.signal(signal.SIGINT, on_interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if pressed:
            raise KeyboardInterrupt
