"""Ctrl-C, code pages, full disks, and files that must not be replaced."""

import errno
import io
import os
import signal
import stat
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest

import symphys
from symphys import Model
from symphys.cli import main
from symphys.errors import StorageError

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files or signals")
MODEL = Model({"η": "exp(x)"}, domain={"x": (1, 2)})
AUDIT = ["audit", "m.json", "--rule", "η > 0"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    symphys.save(MODEL, "m.json")
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_predict_says_where_the_proof_holds(capsys):
    assert main([*AUDIT, "--where", "x < 1.5", "--out", "a.json"]) == 0
    capsys.readouterr()
    assert main(["predict", "a.json", "--at", "x=0.5", "x=1.2", "x=1.7"]) == 0
    out, err = capsys.readouterr()
    assert pd.read_csv(io.StringIO(out))["proved"].tolist() == [False, True, False]
    assert "x in [1, 2], where x < 1.5: 2 of 3" in err


@pytest.mark.parametrize("swallowed", [False, True])
def test_ctrl_c_in_the_last_output_leaves_every_old_one(monkeypatch, swallowed):
    def report(_):
        with suppress(*[KeyboardInterrupt] * swallowed):
            signal.raise_signal(signal.SIGINT)
        return "new"

    monkeypatch.setattr(symphys, "report", report)
    for name in ("a.json", "a.html"):
        Path(name).write_text("old")
    assert main([*AUDIT, "--out", "a.json", "--report", "a.html"]) == 130
    assert Path("a.json").read_text() == Path("a.html").read_text() == "old"


def test_ctrl_c_ends_a_process_that_ignores_it():
    script = """
import contextlib, signal, time
from symphys.cli.interrupts import interruptible
signal.signal(signal.SIGINT, signal.default_int_handler)
with interruptible(owns_process=True):
    with contextlib.suppress(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)
    time.sleep(600)
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=120).returncode == 130


@pytest.mark.parametrize("encoding", ["cp1252", "cp437", "cp932", "ascii"])
def test_any_code_page(monkeypatch, encoding):
    def printed(*line):
        monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), encoding))
        assert main(line) == 0
        return stream.buffer.getvalue()

    assert "proved" in printed(*AUDIT).decode(encoding)
    assert "predicted η" in printed("predict", "m.json", "--at", "x=1").decode()


@pytest.mark.parametrize("line", [AUDIT, [*AUDIT, "--json"], ["--help"]])
def test_a_full_disk_is_exit_2(monkeypatch, capsys, line):
    class Full(io.FileIO):
        def write(self, content):
            if os.path.sameopenfile(self.fileno(), same.fileno()):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return super().write(content)

    with open("out", "w") as same, io.TextIOWrapper(io.BufferedWriter(Full("out", "w"))) as stream:
        monkeypatch.setattr(sys, "stdout", stream)
        assert main(line) == 2
    assert os.strerror(errno.ENOSPC) in capsys.readouterr().err


@posix
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o755])
def test_a_save_keeps_permissions_and_links(mode):
    Path("m.json").chmod(mode)
    Path("link.json").symlink_to("m.json")
    symphys.save(Model({"z": "x"}), "link.json")
    assert stat.S_IMODE(os.stat("m.json").st_mode) == mode and symphys.load("m.json").output == "z"


@posix
def test_what_must_not_be_replaced_is_refused(capsys):
    Path("kept.json").touch(0o444)
    os.mkfifo("pipe.json")
    os.mkdir("folder.json")
    for name, cause in {"kept": "protected", "pipe": "regular", "folder": "a folder"}.items():
        before = os.stat(path := f"{name}.json")
        with pytest.raises(StorageError, match=cause):
            symphys.save(MODEL, path)
        assert main([*AUDIT, "--out", path]) == 2
        out, err = capsys.readouterr()
        assert cause in err and not out and os.stat(path) == before
