"""What every benchmark needs: a timer, the reference data and a table."""

import os
import time
from pathlib import Path

import numpy as np

from symphys.display import Table


def reference():
    """The folder of reference data. Without it the calling benchmark is skipped."""
    folder = os.environ.get("SYMPHYS_REFERENCE")
    if not folder:
        raise SystemExit("Skipped: SYMPHYS_REFERENCE does not name the folder of reference data.")
    return Path(folder)


def timed(call):
    """The result of one call, and its wall time in seconds."""
    start = time.perf_counter()
    result = call()
    return result, time.perf_counter() - start


def best_time(call, seconds=0.3, repeats=3):
    """The least wall time of a warm call, over at least `repeats` calls and `seconds`."""
    call()
    times = []
    end = time.perf_counter() + seconds
    while len(times) < repeats or time.perf_counter() < end:
        times.append(timed(call)[1])
    return min(times)


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(list(values)))))


def show(title, header, rows):
    rounded = [[float(f"{v:.3g}") if isinstance(v, float) else v for v in row] for row in rows]
    print(f"\n{title}\n{Table(header, rounded)}", flush=True)
