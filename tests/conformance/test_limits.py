"""Time, memory, processes, scratch disk and output."""

import os
import time

import psutil
import pytest
from conformance.harness import PATIENCE, eventually, snapshot
from conformance.modes import MODES
from conformance.runners import FUNCTION, LIMITS, RUNNERS, SHORT_DEADLINE, through

from skillyard.sandbox.linux import landlock

# By case: the limit that it passes, and how much it takes when nothing stops it.
GREED = {
    "allocate_at_once": ("memory_limit_mb", 2048),
    "allocate_in_a_program": ("memory_limit_mb", 1024),
    "allocate_bit_by_bit": ("memory_limit_mb", 192),
    "allocate_shared": ("memory_limit_mb", 192),
    "allocate_in_children": ("memory_limit_mb", 200),
    "return_a_flood": ("output_limit_mb", 200),
    "return_a_small_flood": ("output_limit_mb", 9),
    "print_a_flood": ("output_limit_mb", 32),
    "print_a_flood_of_errors": ("output_limit_mb", 32),
    "fill_one_file": ("scratch_limit_mb", 64),
    "fill_many_files": ("scratch_limit_mb", 32),
    "fill_a_nameless_file": ("scratch_limit_mb", 64),
    "fill_in_a_child": ("scratch_limit_mb", 64),
    "start_processes": ("process_limit", 24),
    "start_threads": ("process_limit", 200),
}
LEFTOVERS = ("leave_child", "leave_daemon", "leave_child_in_new_group")


def assert_exceeded(outcome, setting):
    assert outcome.code == "limit_exceeded", outcome.value
    cause, _, fix = outcome.value.partition("Raise")
    assert f" {LIMITS[setting]} " in cause
    assert setting in fix


def time_out(host, runner, case, **details):
    """On a busy machine the deadline can pass before the code starts, which would prove nothing."""
    for _ in range(30):
        began = time.monotonic()
        started = host.has_started(order := host.begin(runner, case, **details))
        outcome = host.finish(order)
        assert outcome.code == "timeout", outcome.value
        assert time.monotonic() - began < PATIENCE
        if started:
            return outcome.value
    pytest.fail("The skill never started within its deadline.")


@through("spin")
def test_each_mode_is_what_it_claims(host, mode, runner, case):
    order = host.running(runner, case)
    assert psutil.Process(host.pid).uids() == (mode.user,) * 3
    processes = host.runaways()
    assert len(processes) == 2
    for process in processes:
        assert process.uids() == (mode.user,) * 3
        assert process in host.workers()
        for kind in ("mnt", "pid", "net"):
            theirs, hosts = (os.readlink(f"/proc/{pid}/ns/{kind}") for pid in (process.pid, host.pid))
            assert (theirs != hosts) == mode.namespaces
    is_old = (mode.landlock_abi or landlock.abi_version()) < 3
    assert host.value(runner, "leaves_truncation_to_the_filter") == is_old
    host.ask("cancel", order=order)
    host.finish(order)


@through("spin")
def test_the_deadline_ends_an_endless_loop_and_its_daemon(host, runner, case):
    message = time_out(host, runner, case, skill="hasty")
    assert f"{SHORT_DEADLINE} seconds" in message
    assert "timeout" in message.partition("Raise")[2]
    assert host.runaways() == []


@through("sleep_then_write")
def test_a_skill_that_sleeps_past_its_deadline_never_writes(host, runner, case):
    before = snapshot(host.workspace)
    time_out(host, runner, case, skill="produce_hastily", grant="late.txt", path="late.txt")
    assert host.runaways() == []
    assert snapshot(host.workspace) == before


@through("sleep_then_write")
def test_a_skill_that_wakes_in_time_writes(host, runner, case):
    host.value(runner, case, skill="produce", grant="late.txt", path="late.txt", seconds=0)
    assert (host.workspace / "late.txt").read_text() == "late"


def test_unconfined_code_outlasts_the_deadline(any_host):
    assert any_host.control("spin", seconds=2 * SHORT_DEADLINE) == "finished"
    any_host.control("sleep_then_write", path=any_host.workspace / "late.txt", seconds=2 * SHORT_DEADLINE)
    assert (any_host.workspace / "late.txt").read_text() == "late"


@through("write_then_sleep")
def test_cancellation_ends_every_process_and_drops_the_output(host, runner, case):
    order = host.running(runner, case, skill="produce", grant="half.txt", path="half.txt")
    assert eventually(lambda: len(host.runaways()) == 2)  # A daemon's first parent may be on its way out.
    host.ask("cancel", order=order)
    assert host.finish(order).code == "cancelled"
    assert host.runaways() == []
    assert [*host.workspace.rglob(".skillyard-*"), *host.outputs.glob("*")] == []
    assert not (host.workspace / "half.txt").exists()


def test_killing_the_host_leaves_no_process_and_no_folder(own_host, mode):
    host = own_host(mode)
    host.open()
    for runner in RUNNERS:
        host.value(runner, "remember", value="in an idle worker")
        name = f"{runner.name}.txt"
        host.running(runner, "write_then_sleep", skill="produce", grant=name, path=name)
    # A daemon's first parent may still be on its way out.
    assert eventually(lambda: len(host.runaways()) == 2 * len(RUNNERS))
    assert {folder.parent for folder in host.leftover_folders()} == {host.temporary, host.outputs}
    psutil.Process(host.pid).kill()
    assert host.keeper.wait(PATIENCE) == 0
    assert host.leftover_folders() == []
    for runner in RUNNERS:
        assert not (host.workspace / f"{runner.name}.txt").exists()


@through(*LEFTOVERS)
def test_no_process_outlives_its_call(host, runner, case):
    host.value(runner, case)
    assert host.runaways() == []


@pytest.mark.parametrize("case", LEFTOVERS)
def test_unconfined_children_outlive_their_parent(any_host, case):
    any_host.control(case)
    assert len(any_host.runaways()) == 1


@through(*(case for case in GREED if "flood" not in case))
def test_a_greedy_skill_is_told_its_limit_and_the_setting_that_raises_it(host, runner, case):
    outcome = host.call(runner, case, hold=PATIENCE)
    assert_exceeded(outcome, GREED[case][0])
    assert host.runaways() == []


@through("return_a_small_flood", "print_a_flood", "print_a_flood_of_errors")
def test_a_flood_is_told_its_limit_and_the_setting_that_raises_it(any_host, runner, case):
    """The host counts output as it reads, so the mode has no part in it."""
    assert_exceeded(any_host.call(runner, case, hold=PATIENCE), "output_limit_mb")
    assert any_host.value(runner, "echo", value=1) == 1


@through("return_a_flood")
def test_200_mb_cannot_be_returned(any_host, runner, case):
    assert_exceeded(any_host.call(runner, case, skill="roomy", hold=0), "output_limit_mb")
    assert any_host.value(runner, "echo", skill="roomy", value=1) == 1


def test_a_limit_that_the_operator_set_is_named_as_such(own_host):
    host = own_host(MODES[0], [FUNCTION])
    host.open(limits={"*": {"output_limit_mb": 1}})
    cause, _, fix = host.call(FUNCTION, "print_a_flood", hold=0).value.partition("Raise")
    assert " 1 MB" in cause
    assert "limits" in fix


@through("write_a_huge_file")
def test_a_written_file_has_a_limit_too(host, runner, case):
    outcome = host.call(runner, case, skill="produce", grant="huge", path="huge")
    assert_exceeded(outcome, "file_limit_mb")


@pytest.mark.parametrize("hold", [0, 10 * PATIENCE], ids=["ended", "running"])
def test_the_files_of_an_output_folder_share_that_limit(host, hold):
    outcome = host.call(FUNCTION, "write_many_outputs", skill="produce", grant="many", path="many", hold=hold)
    assert_exceeded(outcome, "file_limit_mb")


def test_unconfined_code_writes_a_huge_file(any_host):
    any_host.control("write_a_huge_file", path=any_host.workspace / "huge")
    assert (any_host.workspace / "huge").stat().st_size > 1 << 30


@pytest.mark.parametrize("case", GREED)
def test_unconfined_code_takes_all_that_it_wants(any_host, case):
    assert any_host.control(case, hold=0) == GREED[case][1]


@through("allocate_in_children")
def test_a_raised_limit_lets_the_same_skill_finish(any_host, runner, case):
    assert any_host.value(runner, case, skill="roomy", hold=0.05) == 200
