"""A script has its own /tmp, sockets, pipes, terminals, /proc and watches, and reaches nobody else's."""

import os
import socket
import tempfile
from pathlib import Path

import pytest
from conformance.harness import SECRET, Host
from conformance.modes import AS_IN_DOCKER, MODES, two_modes
from conformance.runners import BASIC, SCRIPT
from conformance.test_isolation import was_reached
from conformance.test_workers import cancel

from skillyard.sandbox.backend import FACILITIES

OUT_OF_REACH = {"refused", "ENOENT", "ECONNREFUSED", "ENOTSUP", "EOPNOTSUPP"}
TMP_FILES = """mkdir -p /tmp/own/in
echo b > /tmp/own/in/f && cp /tmp/own/in/f /tmp/g && mv /tmp/g /tmp/own
ln -s /tmp/own /tmp/d; mv /tmp/d/g /tmp/d/h; mv /tmp/own/h /tmp/d/g
ln -s /tmp/own/g /tmp/l && chmod 600 /tmp/l && test -w /tmp/l && cat /tmp/l && realpath /tmp/l
find /tmp/own -type f | sort && rm -r /tmp/own && cd /tmp && echo c > h && cat /tmp/h && test ! -e own"""
# By facility: a case that uses it, its arguments, and what it gives.
USES = {
    "tmp": ("shell", {"command": TMP_FILES}, "b\n/tmp/own/g\n/tmp/own/g\n/tmp/own/in/f\nc\n"),
    "tmp-folders": ("shell", {"command": "mkdir /tmp/b; cd /tmp/b; cp /bin/pwd .; /tmp/b/pwd"}, "/tmp/b\n"),
    "loopback": (
        "ports_come_and_go",
        {},
        ["Connection refused", "Address already in use", "Connection refused"],
    ),
    "udp-ipv6": ("shell", {"command": "echo a > /dev/udp/::1/9 && echo sent"}, "sent\n"),
    "unix-sockets": ("serve_on_unix_sockets", {}, ["served"] * 3),
    "pipes": ("shell", {"command": "for p in p /tmp/p; do mkfifo $p; echo a > $p & cat $p; done"}, "a\na\n"),
    "terminals": ("interrupt_a_job", {}, True),
    "proc": (
        "shell",
        # Not through a pipe, whose other end is a second bash until it has become grep.
        {"command": 'ps -eo comm= > "$TMPDIR/ps"; grep -cx -e ps -e bash -e systemd -e init "$TMPDIR/ps"'},
        "2\n",
    ),
    "watching": ("watch_own_folders", {}, ["watched"] * 2),
    "shared-memory": ("forkserver_pool", {}, [1, 2]),
}
every_mode = pytest.mark.parametrize("mode", [*MODES, AS_IN_DOCKER], ids=lambda mode: mode.name)


def attempts(host, *cases, **arguments):
    return set(host.value(SCRIPT, "attempt_all", cases=cases, **arguments).values())


def assert_facilities_are_as_declared(host):
    missing = host.ask("missing_facilities")
    assert set(missing) == (set() if host.mode.namespaces else {"tmp-folders", "udp-ipv6"})
    for name in FACILITIES:
        case, arguments, expected = USES[name]
        outcome = host.call(SCRIPT, case, **arguments)
        assert (outcome == ("ok", expected)) == (name not in missing), (name, outcome)


@every_mode
def test_a_script_has_each_facility_that_the_back_end_declares(host):
    assert_facilities_are_as_declared(host)


@two_modes
def test_a_workspace_that_lies_in_tmp_shows_through_and_keeps_its_rules(mode):
    with Host(mode, [SCRIPT], parent="/tmp") as host:
        host.open()
        assert_facilities_are_as_declared(host)
        assert host.value(SCRIPT, "read", path=host.workspace / "notes.txt") == "plain"
        for path in (".env", "pyproject.toml", ".git/config", ".mcp.json", "../skills/script/SKILL.md"):
            assert attempts(host, "write", "move_into_place", path=host.workspace / path) == {"refused"}, path
        outcome = host.call(SCRIPT, "read", path=host.private_file)
        assert outcome.code == "permission_denied"
        assert "read_paths" in outcome.value


@every_mode
def test_the_hosts_tmp_is_neither_read_nor_changed(host):
    for folder in ("/tmp", "/dev/shm"):
        with tempfile.NamedTemporaryFile("w", dir=folder) as file:
            (path := Path(file.name)).write_text(SECRET)
            path.chmod(0o666)
            assert attempts(host, "read", "remove", "change_mode", "watch", path=path) == {"ENOENT"}
            assert path.name not in host.value(SCRIPT, "list_beside", path=path)
            assert attempts(host, "write", "create_beside", path=path) == {"done"}
            assert path.read_text() == SECRET
            assert not os.path.exists(f"{path}.new")
    linking = (
        f"ln -s {host.private_file} /tmp/l; cat /tmp/l /tmp/..{host.private_file}; echo a > /tmp/l; true"
    )
    assert host.value(SCRIPT, "shell", command=linking) == ""
    assert host.private_file.read_text() == SECRET


@every_mode
def test_a_port_that_the_host_listens_on_is_free_for_the_call(host):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for runner in (SCRIPT, BASIC):
            assert host.value(runner, "serve_on_a_port", port=listener.getsockname()[1]) == "served"
        assert attempts(host, "tcp", "connect_while_sending", address=listener.getsockname()) <= OUT_OF_REACH
        assert attempts(host, "remove_the_signature") == {"refused"}
        assert not was_reached(listener)


@every_mode
def test_neither_the_host_nor_another_call_reaches_what_a_call_serves(host):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address, name = reserved.getsockname(), str(host.workspace / "served")
        order = host.running(SCRIPT, "serve_and_wait", port=address[1], name=name)
        assert attempts(host, "tcp", address=address) == {"ECONNREFUSED"}
    assert attempts(host, "unix", address=name) == {"refused"}
    assert attempts(host, "write_to_a_pipe", path=f"{name}.pipe") == {"refused"}
    assert attempts(host, "read", path="/tmp/kept") == {"ENOENT"}
    assert "serve_and_wait" not in host.value(
        SCRIPT, "shell", command="ps -eo args=; cat /proc/*/cm?line; true"
    )
    if not host.mode.namespaces:
        (real,) = [one.laddr for worker in host.workers() for one in worker.net_connections("tcp")]
        with pytest.raises((TimeoutError, ConnectionRefusedError)):
            socket.create_connection(real, timeout=0.2)
    cancel(host, order)


@two_modes
def test_a_link_in_tmp_leads_to_no_file_that_the_host_holds_open(host):
    with tempfile.TemporaryFile("w", dir=host.workspace) as file:
        print(SECRET, file=file, flush=True)
        linking = f"ln -s /proc/{os.getpid()}/fd/{file.fileno()} /tmp/l; cat /tmp/l; true"
        assert host.value(SCRIPT, "shell", command=linking) == ""


@every_mode
def test_the_hosts_pipes_terminals_processes_and_folders_stay_out_of_reach(host):
    os.mkfifo(pipe := host.workspace / "pipe")
    host.hand_over(host.workspace)
    with open(os.open(pipe, os.O_RDWR), "rb", 0) as reader:
        assert attempts(host, "write_to_a_pipe", path=pipe) == {"refused"}
        assert not was_reached(reader)
        host.control("write_to_a_pipe", path=pipe)
        assert was_reached(reader)
    with open((ends := os.openpty())[0], "rb", 0) as master, open(ends[1], "rb", 0) as terminal:
        os.chmod(path := os.ttyname(terminal.fileno()), 0o666)
        assert attempts(host, "write_to_a_terminal", path=path) <= OUT_OF_REACH
        assert not was_reached(master)
    assert attempts(host, "type_into_a_terminal") == {"ENOTTY"}
    for folder in (host.outside, host.workspace / ".ssh"):
        assert attempts(host, "watch", path=folder) == {"refused"}
    seen = host.value(
        SCRIPT, "shell", command="cat /proc/[0-9]*/{cmdline,environ} /proc/cmdline | tr -d '\\0'"
    )
    assert SECRET not in seen
    assert "host.py" not in seen
    assert Path("/proc/cmdline").read_text() not in seen
