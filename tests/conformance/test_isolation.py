"""A skill reaches no socket, nothing of its host, and nothing of another user's calls."""

import select
import socket
from contextlib import ExitStack
from functools import partial

import pytest
from conformance.harness import PATIENCE, SECRET
from conformance.modes import two_modes
from conformance.runners import SCRIPT, through

SOCKETS = {
    "tcp": (socket.AF_INET, socket.SOCK_STREAM),
    "udp": (socket.AF_INET, socket.SOCK_DGRAM),
    "unix": (socket.AF_UNIX, socket.SOCK_STREAM),
    "unix_from_a_pair": (socket.AF_UNIX, socket.SOCK_DGRAM),
}
SIGNALS = ("signal_host", "signal_host_by_descriptor", "signal_parent")
PRYING = ("read_host_variables", "open_host_memory", "trace_host", "limit_host")
PLACES = ("scratch", "home", "module", "variable")


@pytest.fixture
def listener(host, case):
    """A Unix socket lies in the workspace, where a grant of files must not open it."""
    family, kind = SOCKETS[case]
    with ExitStack() as stack:
        listener = stack.enter_context(socket.socket(family, kind))
        listener.bind(("127.0.0.1", 0) if family == socket.AF_INET else str(host.workspace / "socket"))
        host.hand_over(host.workspace)
        if kind == socket.SOCK_STREAM:
            listener.listen()
        yield listener


def was_reached(listener, seconds=0):
    return bool(select.select([listener], [], [], seconds)[0])


@through(*SOCKETS)
def test_no_socket_can_be_reached(host, runner, case, listener):
    details = {"skill": "edit", "grant": "."} if listener.family == socket.AF_UNIX else {}
    outcome = host.call(runner, case, address=listener.getsockname(), **details)
    # With namespaces, a datagram goes to the call's own loopback, where nobody hears it.
    if not (case == "udp" and host.mode.namespaces):
        assert outcome.code == "permission_denied", outcome.value
    assert {"tcp": "--allow-network", "unix": "socket of a program outside"}.get(case, "") in str(
        outcome.value
    )
    assert not was_reached(listener)


@pytest.mark.parametrize("case", SOCKETS)
def test_unconfined_code_reaches_those_sockets(host, case, listener):
    host.control(case, address=listener.getsockname())
    assert was_reached(listener, PATIENCE)


@two_modes
@through("unix", "unix_from_a_pair")
def test_a_grant_of_the_network_opens_no_unix_socket(host, runner, case, listener):
    outcome = host.call(runner, case, skill="online", address=listener.getsockname())
    assert outcome.code == "permission_denied", outcome.value
    assert not was_reached(listener)


@through("udp")
def test_udp_stays_closed_to_a_granted_host(host, runner, case, listener):
    host.call(runner, case, skill="online", address=listener.getsockname())
    assert not was_reached(listener)


@through("tcp")
def test_a_granted_network_works_and_only_for_the_skill_that_asked(host, runner, case, listener):
    host.value(runner, case, skill="online", address=listener.getsockname())
    assert was_reached(listener, PATIENCE)
    (listener.accept()[0].close if case == "tcp" else partial(listener.recv, 100))()
    host.call(runner, case, address=listener.getsockname())
    assert not was_reached(listener)


@through("variables")
def test_a_skill_sees_only_the_variables_that_it_was_granted(host, runner, case):
    granted, plain = host.value(runner, case, skill="online"), host.value(runner, case)
    assert granted[0]["GRANTED"] == "granted"
    assert "GRANTED" not in str(plain)
    assert SECRET not in str([granted, plain])


def test_unconfined_code_sees_the_hosts_variables(any_host):
    assert all(SECRET in str(view) for view in any_host.control("variables"))


@through("attempt_all")
def test_the_host_cannot_be_signalled_traced_or_read(host, runner, case):
    before = host.ask("signals_received")
    outcomes = host.value(runner, case, cases=[*SIGNALS, *PRYING], pid=host.pid)
    # In a PID namespace the host does not exist, and some of the calls do not exist in any sandbox.
    assert set(outcomes.values()) <= {"refused", "ESRCH", "ENOENT", "ENOSYS"}, outcomes
    assert host.ask("signals_received") == before


@pytest.mark.parametrize("case", [*SIGNALS, *PRYING])
def test_unconfined_code_signals_traces_and_reads_the_host(each_users_host, case):
    host = each_users_host
    before = host.ask("signals_received")
    value = host.control(case, pid=host.pid)
    assert host.ask("signals_received") - before == (case in SIGNALS)
    assert (SECRET in str(value)) == (case == "read_host_variables")


@through("remember")
def test_no_state_passes_from_one_user_to_another(host, runner, case):
    kept = dict.fromkeys(PLACES, SECRET)
    assert host.value(runner, case, value=SECRET, user="first") == kept
    assert host.value(runner, "recall", user="second") == {}
    assert host.value(runner, "recall") == {}
    lasting = {"home": SECRET} if runner.name == "script" else {}  # A script's HOME lasts, for each user.
    assert host.value(runner, "recall", user="first") == (kept if runner.reuses_workers else lasting)


def test_unconfined_code_finds_what_an_earlier_run_left(any_host):
    any_host.control("remember", value=SECRET)
    assert any_host.control("recall") == {"scratch": SECRET, "home": SECRET}


@two_modes
def test_a_worker_inherits_no_memory_of_another_users_files(host):
    """A worker is a fork of the process that records changes, which has held files' names and contents."""
    editing = f"text={SECRET}-of-the-first-user; for n in {{1..20}}; do yes $text | head -99 > $text$n; done"
    for _ in range(2):
        host.value(SCRIPT, "shell", command=editing, user="first")
    host.reset_files()  # The two share this workspace, so a worker may see the names in it.
    halves = {"start": SECRET, "end": "-of-the-first-user"}
    assert not host.value(SCRIPT, "search_own_memory", user="second", **halves)
    assert host.value(SCRIPT, "search_own_memory", user="second", start="search_own", end="_memory")
