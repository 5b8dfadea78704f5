import fcntl
import json
import os
import pty
import select
import shlex
import struct
import subprocess
import sys
import termios
from typing import NamedTuple

import pytest

from skillyard.cli import main


class Finished(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def home(tmp_path, workspace, monkeypatch):
    """Each test starts in an empty project, with an empty home folder and `skillyard` on the path."""
    (folder := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    monkeypatch.chdir(workspace)
    return folder


@pytest.fixture
def cli(capsys):
    def cli(*words):
        return Finished(main([str(word) for word in words]), *capsys.readouterr())

    return cli


@pytest.fixture
def shell():
    def shell(line, stdin=b""):
        done = subprocess.run(["bash", "-o", "pipefail", "-c", line], input=stdin, capture_output=True)
        return Finished(done.returncode, done.stdout.decode(), done.stderr.decode())

    return shell


@pytest.fixture
def without_landlock(shell):
    """The command in a process of its own, to which the kernel seems to offer no Landlock."""
    start = (
        "from skillyard.sandbox.linux import landlock; landlock.abi_version = lambda: 0; "
        "from skillyard.cli import main; raise SystemExit(main())"
    )
    return lambda *words: shell(shlex.join([sys.executable, "-c", start, *words]))


@pytest.fixture
def skills_folder(workspace):
    (folder := workspace / ".agents" / "skills").mkdir(parents=True)
    return folder


class Terminal:
    """The command, with a pseudo-terminal as its controlling terminal and all three of its streams."""

    def __init__(self, words, columns):
        self.near, far = pty.openpty()
        fcntl.ioctl(far, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
        start = "import os, sys; os.login_tty(0); from skillyard.cli import main; sys.exit(main())"
        environment = os.environ | {"TERM": "xterm", "COLUMNS": str(columns)}
        self.process = subprocess.Popen(
            [sys.executable, "-c", start, *words], stdin=far, stdout=far, stderr=far, env=environment
        )
        os.close(far)
        self._seen = b""

    @property
    def text(self):
        return self._seen.decode(errors="replace").replace("\r\n", "\n")

    def _read(self):
        assert select.select([self.near], [], [], 60)[0], f"Nothing came after: {self.text}"
        try:
            data = os.read(self.near, 65536)
        except OSError:
            data = b""
        self._seen += data
        return data

    def expect(self, text):
        while text not in self.text:
            assert self._read(), f"{text!r} is not in: {self.text}"

    def type(self, keys):
        os.write(self.near, keys.encode())

    def finish(self):
        while self._read():
            pass
        return self.process.wait()


@pytest.fixture
def terminal():
    opened = []

    def terminal(*words, columns=80):
        opened.append(Terminal(words, columns))
        return opened[-1]

    yield terminal
    for one in opened:
        one.process.kill()
        one.process.wait()
        os.close(one.near)
