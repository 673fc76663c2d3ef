"""Every tutorial runs to its end as a script, and is listed."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent.parent / "tutorials"
each_tutorial = pytest.mark.parametrize(
    "tutorial", sorted(FOLDER.glob("*.py")), ids=lambda path: path.stem
)


@pytest.mark.external
@each_tutorial
def test_it_runs(tutorial, tmp_path):
    environment = os.environ | {"MPLBACKEND": "agg"}
    subprocess.run([sys.executable, tutorial], cwd=tmp_path, env=environment, check=True)


@each_tutorial
def test_it_is_listed_and_opens_as_a_notebook(tutorial):
    assert f"]({tutorial.name})" in (FOLDER / "README.md").read_text()
    assert tutorial.read_text().startswith("# %% [markdown]\n# # ")
