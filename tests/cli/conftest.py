import json

import pytest

from symphys.cli import main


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
