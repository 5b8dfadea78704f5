"""`skillyard shell`, and where the pack is on."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import sys
import termios

import pytest

from skillyard.cli.parsing import parse
from skillyard.cli.startup import config_from

SKILLYARD = [sys.executable, "-m", "skillyard"]


def skillyard(*words, cwd, stdin=b""):
    return subprocess.run([*SKILLYARD, *words], cwd=cwd, input=stdin, capture_output=True)


def test_streams_and_the_exit_code_pass_straight_through(workspace):
    data = bytes(range(256)) * 10_000
    done = skillyard("shell", "--", "tee copy; echo trouble >&2; exit 9", cwd=workspace, stdin=data)
    assert (done.returncode, done.stdout == data, done.stderr) == (9, True, b"trouble\n")
    assert (workspace / "copy").read_bytes() == data
    assert skillyard("run", "workspace.undo", cwd=workspace).returncode == 0
    assert os.listdir(workspace) == []


def test_several_words_stay_words_and_no_words_read_the_input(workspace):
    assert skillyard("shell", "--", "printf", "%s|", "a b", "$HOME;", cwd=workspace).stdout == b"a b|$HOME;|"
    assert skillyard("shell", cwd=workspace, stdin=b"A=1\necho $A\n").stdout == b"1\n"


def test_with_a_terminal_it_is_interactive(workspace):
    terminal, far_end = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 31, 97, 0, 0))
    settings = termios.tcgetattr(far_end)
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), far_end)

    def see(text):
        shown = b""
        while text not in shown:
            assert select.select([terminal], [], [], 60)[0], shown
            shown += os.read(terminal, 4096)

    with subprocess.Popen([*SKILLYARD, "shell"], cwd=workspace, **streams) as shell:
        try:
            see(b"(skillyard) ")
            os.write(terminal, b"stty size; sh -c 'echo wait$((1))ing; exec sleep 600'\r")
            see(b"31 97\r\nwait1ing")
            os.write(terminal, b"\x03")
            see(b"(skillyard) ")
            os.write(terminal, b"echo $? > status; sleep 600 & exit 5\r")
            assert shell.wait(60) == 5
        finally:
            shell.kill()
    assert (workspace / "status").read_text() == "130\n"
    assert termios.tcgetattr(far_end) == settings
    os.close(terminal)
    os.close(far_end)


@pytest.mark.parametrize(
    ("words", "is_on"),
    [
        ("run x", True),
        ("shell", True),
        ("mcp --builtin code_execute", True),
        ("mcp --config few.yaml", False),
        ("serve", False),
        ("worker", False),
    ],
)
def test_the_pack_is_on_only_for_one_person(words, is_on, workspace, monkeypatch):
    monkeypatch.chdir(workspace)
    (workspace / "few.yaml").write_text("builtin_skills: [default]")
    config = config_from(parse(words.split())[1])
    assert ("workspace" in (config.builtin_skills or ())) == is_on
    assert ("workspace" in config.anonymous_permissions) == (words not in ("serve", "worker"))
