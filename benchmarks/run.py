"""Runs every benchmark, or those named, each in its own process: ``run.py [fit proof ...]``."""

import subprocess
import sys
from pathlib import Path

from harness import timed


def main(topics):
    folder = Path(__file__).parent
    scripts = [folder / f"bench_{topic}.py" for topic in topics] or sorted(
        folder.glob("bench_*.py")
    )
    incomplete = []
    for script in scripts:
        print(f"\n=== {script.stem} ===", flush=True)
        process, seconds = timed(lambda script=script: subprocess.run([sys.executable, script]))
        print(f"\n({seconds:.0f} s)", flush=True)
        if process.returncode:
            incomplete.append(script.stem)
    return f"Did not finish: {', '.join(incomplete)}" if incomplete else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
