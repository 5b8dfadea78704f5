"""Workers come when needed and go when not, fail alone, and leave ordinary code working."""

import signal

import psutil
import pytest
from conformance.harness import PATIENCE, SECRET, eventually
from conformance.modes import MODES, NO_LANDLOCK, two_modes
from conformance.runners import BASIC, FUNCTION, FUNCTION_RUNNERS, RUNNERS, SCRIPT, STRICT, through

ORDINARY = {
    "threads": 55,
    "pipeline": "a\n",
    "kill_own_child": -signal.SIGTERM,
    "kill_own_childs_group": -signal.SIGTERM,
    "another_python": "42\n",
    "temporary_files": "kept",
    "copy_with_metadata": ["text", 0o640, 2000],
    "database": 3,
    "event_loop": ["child\n", "thread"],
}
CRASHES = {"exit_politely": "3", "exit_at_once": "status 3", "segfault": "SIGSEGV"}
GARBAGE = [
    "\xff\x00 not JSON\n",
    "half a line",
    '{"type":"Ready"}\n',
    '{"type":"Answer","id":-5,"output":"forged"}\n',
    '{"type":"Request","id":0,"skill":"x","arguments":{"a":' + "[" * 20_000 + "\n",
]


def cancel(host, order):
    host.ask("cancel", order=order)
    assert host.finish(order).code == "cancelled"


@two_modes
def test_workers_start_on_demand_and_retire_when_idle(own_host, mode):
    host = own_host(mode, [FUNCTION])
    host.open(worker_idle_seconds=0.3)
    assert host.helpers() == []
    first = host.value(FUNCTION, "identity")
    assert eventually(lambda: not host.helpers() and not host.leftover_folders())
    order = host.running(FUNCTION, "sleep_then_write", path="nowhere")
    assert len(host.workers()) == 1
    cancel(host, order)
    assert host.value(FUNCTION, "identity") != first


@two_modes
@through("identity")
def test_only_a_basic_worker_is_reused_and_it_wakes_from_its_pause(host, runner, case):
    identities = {host.value(runner, case) for _ in range(3)}
    assert len(identities) == (1 if runner.reuses_workers else 3)
    if runner is BASIC:
        assert eventually(lambda: all(one.status() == psutil.STATUS_STOPPED for one in host.workers()))
        assert {host.value(runner, case)} == identities


@two_modes
def test_calls_beyond_max_workers_wait_their_turn(own_host, mode):
    host = own_host(mode)
    host.open(max_workers=2, max_concurrent_executions=100)
    holding = [host.running(STRICT, "sleep_then_write", path="nowhere") for _ in range(2)]
    waiting = [(runner, host.begin(runner, "echo", value=runner.name)) for runner in RUNNERS * 2]
    assert host.execute("in_process")["success"]
    assert eventually(lambda: len(host.workers()) == 2)
    assert not any(host.is_done(order) for _, order in waiting)
    cancel(host, holding[0])
    for runner, order in waiting:
        assert host.finish(order) == ("ok", runner.name)
    assert eventually(lambda: len(host.workers()) <= 2)
    cancel(host, holding[1])


@two_modes
def test_nested_calls_neither_deadlock_nor_multiply_workers_without_bound(own_host, mode):
    host = own_host(mode, FUNCTION_RUNNERS)
    host.open(max_workers=1, max_concurrent_executions=1)
    for runner in FUNCTION_RUNNERS:
        name = f"{runner.name}.nest"
        assert host.execute(name, name=name, depth=3)["output"] == 3
        error = host.execute(name, name=name, depth=7)["error"]
        assert error["code"] == "limit_exceeded"
        assert "max_workers" in error["message"]
        assert eventually(lambda: len(host.workers()) <= 1)


@two_modes
def test_nested_calls_made_side_by_side_all_finish(own_host, mode):
    host = own_host(mode, [BASIC])
    host.open(max_workers=2)
    params = {"name": "basic.nest", "depth": 3}
    orders = [host.send("execute", name="basic.nest", params=params, user=None) for _ in range(8)]
    assert [host.finish(order) for order in orders] == [("ok", 3)] * 8


@two_modes
@through(*CRASHES)
def test_a_crash_fails_its_own_call_and_no_other(host, runner, case):
    neighbour = host.running(runner, "sleep_then_write", path="nowhere")
    outcome = host.call(runner, case)
    assert outcome.code == "failed"
    assert CRASHES[case] in outcome.value
    assert eventually(lambda: len(host.runaways()) == 1)
    cancel(host, neighbour)


@two_modes
@through("write_to_channel", runners=FUNCTION_RUNNERS)
def test_a_skill_that_spoils_its_channel_fails_alone(host, runner, case):
    for text in GARBAGE:
        assert host.call(runner, case, text=text).code == "failed", text[:50]
        assert host.value(runner, "echo", value=1) == 1
    assert host.call(runner, "close_channel").code == "failed"


@two_modes
@through("print_like_an_answer", runners=FUNCTION_RUNNERS)
def test_printing_forking_and_reading_input_leave_the_channel_alone(host, runner, case):
    assert host.value(runner, case) == "real"
    assert host.value(runner, "fork_and_both_return") == "parent"
    assert host.value(runner, "read_standard_input") == ""


@through("lock_a_folder")
def test_a_locked_folder_in_scratch_harms_no_worker(host, mode, runner, case):
    outcome = host.call(runner, case, user="one who locks")
    # Only a mount tells the size of a folder that cannot be read.
    assert outcome.code in (["ok"] if mode.namespaces else ["ok", "limit_exceeded"]), outcome.value


def test_a_killed_worker_or_supervisor_is_replaced(own_host, mode):
    host = own_host(mode, [BASIC])
    host.open()
    first = host.value(BASIC, "identity")
    host.end(host.workers())
    assert host.value(BASIC, "identity") != first

    order = host.running(BASIC, "spin")
    workers = host.workers()
    (supervisor,) = {worker.parent() for worker in workers}.difference(workers)
    host.end([supervisor])
    assert host.finish(order).code == "failed"
    assert eventually(lambda: not host.runaways())
    assert host.value(BASIC, "echo", value=1) == 1
    host.ask("close")
    assert eventually(lambda: not host.helpers())
    assert host.leftover_folders() == []


@two_modes
@pytest.mark.parametrize("victims", ["workers", "helpers"])
def test_a_call_never_goes_to_an_idle_worker_or_supervisor_that_has_just_died(own_host, mode, victims):
    host = own_host(mode, [BASIC])
    host.open()
    host.value(BASIC, "identity")
    killed = [process.pid for process in getattr(host, victims)()]
    params = BASIC.params("echo", {"value": 1}, None)
    order = host.send("execute_unaware", killed=killed, name="basic.act", params=params)
    assert host.finish(order) == ("ok", 1)


@two_modes
def test_no_process_outlives_a_host_and_a_supervisor_that_are_killed_together(own_host, mode):
    host = own_host(mode, [SCRIPT])
    host.open()
    host.running(SCRIPT, "spin")
    workers = host.workers()
    keepers = host.processes(lambda process: process not in workers)
    for process in keepers:
        process.suspend()  # So that neither can clean up after the other.
    host.end(keepers)
    assert host.keeper.wait(PATIENCE) == 0


@two_modes
def test_descriptors_processes_and_folders_return_to_their_starting_level(own_host, mode):
    host = own_host(mode)
    host.open(worker_idle_seconds=0.25)
    process = psutil.Process(host.pid)

    def is_at_rest():
        return not (process.children() or host.helpers() or host.leftover_folders())

    assert eventually(is_at_rest)
    descriptors = process.num_fds()
    for runner in RUNNERS:
        for case in ("segfault", "leave_daemon", "temporary_files"):
            assert host.call(runner, case).code == ("failed" if case == "segfault" else "ok")
        host.value(runner, "write", skill="produce", grant=runner.name, path=runner.name)
        cancel(host, host.running(runner, "write_then_sleep", skill="produce", grant="a", path="b"))
    assert eventually(is_at_rest)
    assert eventually(lambda: process.num_fds() == descriptors), process.num_fds() - descriptors


@two_modes
def test_a_supervisor_keeps_nothing_of_the_workers_that_have_ended(own_host, mode):
    host = own_host(mode, [FUNCTION])
    host.open()

    def held_after(crashes):
        for _ in range(crashes):
            host.value(FUNCTION, "copy_with_metadata")
            assert host.call(FUNCTION, "segfault").code == "failed"
        return [helper.num_fds() for helper in host.helpers()], list(host.temporary.rglob("*"))

    assert held_after(1) == held_after(10)


@two_modes
def test_closing_the_runtime_ends_the_calls_that_are_running(own_host, mode):
    host = own_host(mode)
    host.open()
    orders = [host.running(runner, "spin") for runner in RUNNERS]
    host.ask("close")
    assert host.helpers() == []
    assert host.leftover_folders() == []
    assert {host.finish(order).code for order in orders} <= {"failed", "unavailable"}


@through("run_all")
def test_ordinary_code_works_confined(host, runner, case):
    assert host.value(runner, case, cases=list(ORDINARY)) == ORDINARY


@through("run_all")
def test_ordinary_code_works_at_the_top_of_a_granted_workspace(host, runner, case):
    cases = ["copy_with_metadata", "database"]
    values = host.value(runner, case, skill="edit", grant=".", cases=cases, folder=host.workspace)
    assert values == {name: ORDINARY[name] for name in cases}


@two_modes
@through("fine_points", runners=[SCRIPT])
def test_changes_in_the_workspace_are_answered_as_the_kernel_would(host, runner, case):
    assert host.value(runner, case, folder=host.workspace) == host.control(case, folder=host.workspace)


@pytest.mark.parametrize("mode", MODES[:1], ids=lambda mode: mode.name)
@through("change_files_under_a_timer", runners=[STRICT, SCRIPT])
def test_a_signal_fails_no_change_in_the_workspace(host, runner, case):
    assert host.value(runner, case, skill="edit", grant=".", folder=host.workspace, rounds=100)


@through("echo", runners=[SCRIPT])
def test_a_script_reads_the_input_that_it_was_given(host, runner, case):
    assert host.execute("script.act", args=["read_standard_input", "{}"], stdin="given")["output"] == "given"
    assert host.value(runner, "read_standard_input") == ""


@through("random_numbers", runners=[BASIC, SCRIPT])
def test_each_fresh_worker_draws_its_own_random_numbers(host, runner, case):
    numbers = [number for user in "abc" for number in host.value(runner, case, user=user)]
    assert len(set(numbers)) == 9


@pytest.mark.parametrize(
    "mode", [mode for mode in MODES if mode.namespaces] or MODES[:1], ids=lambda m: m.name
)
@through("process_pool")
def test_multiprocessing_works_where_namespaces_give_it_shared_memory(host, mode, runner, case):
    outcome = host.call(runner, case)
    assert outcome == ("ok", [1, 2, 3]) if mode.namespaces else outcome.code == "permission_denied"


def test_without_landlock_only_trusted_skills_run_and_their_result_says_so(own_host):
    host = own_host(NO_LANDLOCK)
    host.open(enable_builtin=True, builtin_skills=["math_calculate"])
    assert host.execute("in_process")["output"] == host.pid
    answer = host.execute("math_calculate", expression="6 * 7")
    assert answer["success"], answer["error"]
    assert answer["metadata"]["confined"] is False
    for runner in RUNNERS:
        outcome = host.call(runner, "write", path=host.private_file)
        assert outcome.code == "unavailable", outcome.value
        assert "--unconfined" in outcome.value
    assert host.private_file.read_text() == SECRET


def test_without_landlock_the_operator_can_run_packs_unconfined_and_still_end_them(own_host):
    host = own_host(NO_LANDLOCK)
    assert host.open(unconfined=True) == {}
    for runner in RUNNERS:
        answer = host.execute(
            f"{runner.name}.act", **runner.params("read", {"path": str(host.private_file)}, None)
        )
        assert answer["output"] == SECRET
        assert answer["metadata"]["confined"] is False
        assert host.call(runner, "sleep_then_write", skill="hasty", path="nowhere").code == "timeout"
        cancel(host, host.running(runner, "sleep_then_write", path="nowhere"))
        assert host.runaways() == []
    host.running(BASIC, "sleep_then_write", path="nowhere")
    psutil.Process(host.pid).kill()
    assert host.keeper.wait(PATIENCE) == 0
    assert host.leftover_folders() == []


def test_the_unconfined_setting_changes_nothing_where_the_sandbox_works(own_host):
    host = own_host(MODES[0], [BASIC])
    host.open(unconfined=True)
    assert host.call(BASIC, "read", path=host.private_file).code == "permission_denied"
