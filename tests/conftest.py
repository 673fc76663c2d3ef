import json
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from symphys.cli import main

settings.register_profile(
    "symphys",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("symphys")


@pytest.fixture(scope="session")
def reference():
    """The folder of reference data, which is not part of the project."""
    folder = os.environ.get("SYMPHYS_REFERENCE")
    if not folder:
        pytest.skip("SYMPHYS_REFERENCE does not name the folder of reference data")
    return Path(folder)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command in an empty folder. Return its output, or for bad input its one line."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more, code=0):
        returned = main([*line.split(), *more])
        out, err = capsys.readouterr()
        assert returned == code, err or out
        if code == 2:
            assert err.count("\n") == 1 and not out
            return err
        return json.loads(out) if "--json" in line else out

    return run
