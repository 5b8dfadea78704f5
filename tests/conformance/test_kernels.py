"""What differs between the versions of Landlock. The filter and the broker make up for what one lacks."""

import os
import socket

import pytest
from conformance.harness import PATIENCE, Host, snapshot
from conformance.modes import MODES, OLDER_KERNELS
from conformance.runners import BASIC, SCRIPT
from conformance.test_isolation import was_reached

TRUNCATIONS = ("truncate", "truncate_by_opening", "truncate_by_opening_for_nothing")
MOVES = ("move_to_scratch", "link_in_scratch")
IPPROTO_UDPLITE = 136


@pytest.fixture(scope="module", params=[*OLDER_KERNELS, MODES[0]], ids=lambda mode: mode.name)
def host(request):
    with Host(request.param, [BASIC, SCRIPT]) as host:
        assert host.open() == {}
        yield host


def attempts(host, *cases, **arguments):
    return set(host.value(SCRIPT, "attempt_all", cases=cases, **arguments).values())


def test_files_move_between_a_skills_own_folders(host):
    assert host.value(BASIC, "move_between_folders") == "kept"
    assert host.value(SCRIPT, "move_between_folders", folder=host.workspace) == "kept"


def test_a_closed_file_is_neither_truncated_nor_moved_within_reach(host):
    before = snapshot(host.outside), snapshot(host.workspace)
    for path in (host.private_file, host.workspace / ".env", host.workspace / ".git/config"):
        assert attempts(host, *TRUNCATIONS, *MOVES, "open_for_nothing", path=path) == {"refused"}, path
    outcomes = host.value(BASIC, "attempt_all", cases=[*TRUNCATIONS, *MOVES], path=host.private_file)
    assert set(outcomes.values()) == {"refused"}
    assert (snapshot(host.outside), snapshot(host.workspace)) == before


def test_a_granted_file_can_be_truncated(host):
    assert attempts(host, "truncate", path=host.workspace / "notes.txt") == {"done"}
    assert (host.workspace / "notes.txt").read_text() == ""


def test_tcp_needs_a_grant_which_opens_no_rare_protocol(host):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert attempts(host, "tcp", address=listener.getsockname()) == {"ECONNREFUSED"}
        assert not was_reached(listener)
        host.value(SCRIPT, "tcp", skill="online", address=listener.getsockname())
        assert was_reached(listener, PATIENCE)
    for kind, protocol in ((socket.SOCK_SEQPACKET, 0), (socket.SOCK_DGRAM, IPPROTO_UDPLITE)):
        assert attempts(host, "make_socket", skill="online", kind=kind, protocol=protocol) == {"refused"}


def test_a_device_takes_no_commands(host):
    assert attempts(host, "ask_a_device") == {"ENOTTY"}


def test_signals_reach_a_skills_own_processes_alone(host):
    own = host.value(SCRIPT, "run_all", cases=["kill_own_child", "kill_own_childs_group"])
    assert list(own.values()) == [-15, -15]
    assert attempts(host, "signal_host", "signal_parent", pid=host.pid) <= {"refused", "ESRCH"}
    assert host.ask("signals_received") == 0


def test_an_abstract_socket_of_the_hosts_is_neither_reached_nor_displaced(host):
    name = f"\0{host.root}"
    for case, kind in (("unix", socket.SOCK_STREAM), ("unix_from_a_pair", socket.SOCK_DGRAM)):
        with socket.socket(socket.AF_UNIX, kind) as listener:
            listener.bind(name)
            if kind == socket.SOCK_STREAM:
                listener.listen()
            assert attempts(host, "take_a_name", address=name) == {"done"}  # The name is the call's own.
            assert attempts(host, case, skill="online", address=name) <= {"refused", "ECONNREFUSED"}
            assert not was_reached(listener)
            host.control(case, address=name)
            assert was_reached(listener, PATIENCE)


@pytest.mark.parametrize("host", OLDER_KERNELS[:1], indirect=True, ids=lambda mode: mode.name)
def test_a_change_that_a_signal_interrupts_is_made_once(host):
    """Were changes repeated, every run would fail. The kernel leaves a small race, so one run may."""

    def run():
        host.reset_files()
        return host.call(SCRIPT, "change_files_under_a_timer", folder=host.workspace, rounds=50)

    assert any(run() == ("ok", True) for _ in range(10))


def test_unconfined_code_does_what_is_refused_here(any_host):
    for case in (*TRUNCATIONS, "open_for_nothing", *MOVES):
        any_host.reset_files()
        any_host.control(case, path=any_host.private_file)
        assert case not in TRUNCATIONS or os.path.getsize(any_host.private_file) == 0
    assert any_host.control("ask_a_device") == 4
    any_host.control("take_a_name", address=f"\0{any_host.root}")
