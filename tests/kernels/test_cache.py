import os
import subprocess
import sys
from pathlib import Path

import pytest

import symphys
from symphys.expansion.series import layers
from symphys.kernels.cache import sources

FILES = {
    "__init__": "",
    "constants": "OFFSET = 1\n",
    "records": "from collections import namedtuple\nPair = namedtuple('Pair', 'a b')\n",
    "unrelated": "def describe(): return 1\n",
    "inner": "from symphys.kernels.cache import helper\n@helper\ndef scale(x): return 2 * x\n",
    "outer": "from symphys.kernels.cache import helper\nfrom toy.inner import scale\n"
    "@helper\ndef through(x): return scale(x)\n",
    "main": "from symphys.kernels.cache import kernel\nfrom toy.constants import OFFSET\n"
    "from toy.outer import through\nfrom toy.unrelated import describe\n"
    "@kernel\ndef total(pair): return through(pair.a) + OFFSET\n",
}
CALL = """from toy.main import total
from toy.records import Pair
print(total(Pair(a=10, b=100)), len(total.stats.cache_hits))"""


@pytest.fixture
def toy(tmp_path):
    (tmp_path / "toy").mkdir()
    for name, text in FILES.items():
        (tmp_path / "toy" / f"{name}.py").write_text(text)
    return tmp_path / "toy"


def run(toy, **settings):
    """Return the kernel's answer in a new process, and whether it came from the cache."""
    path = os.pathsep.join(map(str, [toy.parent, Path(symphys.__file__).parents[1]]))
    env = os.environ | {"PYTHONPATH": path, "NUMBA_CACHE_DIR": ""} | settings
    output = subprocess.check_output([sys.executable, "-B", "-c", CALL], env=env)
    return tuple(map(int, output.split()))


def test_the_cache_ends_with_a_change_to_what_the_kernel_uses_and_no_other(toy):
    assert run(toy) == (21, 0)
    for name, old, new, expected in [
        ("unrelated", "1", "2", (21, 1)),
        ("inner", "2 *", "3 *", (31, 0)),
        ("constants", "1", "5", (35, 0)),
        ("records", "a b", "b a", (35, 0)),
    ]:
        (toy / f"{name}.py").write_text(FILES[name].replace(old, new))
        assert run(toy) == expected


def test_a_kernel_runs_with_nowhere_to_write(toy):
    # A file in a folder's place stops even root.
    (blocked := toy / "__pycache__").touch()
    assert run(toy, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == (21, 0)


def test_intrinsics_count_as_sources_and_plain_python_does_not():
    names = {module.__name__.rpartition(".")[2] for module in sources(layers)}
    assert {"lanes", "activations", "cache"} <= names
    assert not names & {"steps", "errors", "atoms"}


def test_no_kernel_uses_numbas_own_cache():
    files = Path(symphys.__file__).parent.rglob("*.py")
    assert [file.name for file in files if "njit" in file.read_text("utf-8")] == ["cache.py"]
