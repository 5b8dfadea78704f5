"""The cases that apply to WASM, which has no processes, sockets or scratch folder.

The guest is written in Zig. Each control runs it in plain wasmtime, with no limit and the test's folder open.
"""

import json
import shutil
import subprocess
import sys

import psutil
import pytest
from conformance.harness import PATIENCE, SECRET, Host, snapshot
from conformance.modes import MODES, NO_LANDLOCK
from conformance.runners import LIMITS, SHORT_DEADLINE, Runner
from conformance.test_limits import assert_exceeded, time_out
from wasm.building import zig_guests

# By case: the limit that it passes, and the megabytes that it takes or writes when nothing stops it.
GREED = {
    "allocate_at_once": ("memory_limit_mb", 1024),
    "allocate_bit_by_bit": ("memory_limit_mb", 512),
    "return_a_flood": ("output_limit_mb", 20),
    "print_a_flood": ("output_limit_mb", 20),
    "print_a_flood_of_errors": ("output_limit_mb", 20),
}
READS = ("read", "list_beside")
CHANGES = ("write", "truncate_by_opening", "create_beside", "remove")
# The kernel has no part in confining WASM, so one mode for each user is enough.
_MODES = {mode.user: mode for mode in [*MODES, NO_LANDLOCK]}.values()
_UNCONFINED = """
import sys, wasmtime
store, wasi = wasmtime.Store(), wasmtime.WasiConfig()
wasi.inherit_stdin(), wasi.inherit_stdout(), wasi.inherit_stderr(), wasi.inherit_env()
wasi.preopen_dir(sys.argv[2], sys.argv[2])
store.set_wasi(wasi)
(linker := wasmtime.Linker(store.engine)).define_wasi()
instance = linker.instantiate(store, wasmtime.Module.from_file(store.engine, sys.argv[1]))
try:
    instance.exports(store)["_start"](store)
except wasmtime.ExitTrap as ended:
    sys.exit(ended.code)
"""


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    return zig_guests(tmp_path_factory)["command"]


@pytest.fixture(scope="module")
def wasm(guest):
    def granting(mode, **execution):
        grant = {"type": "string", "x-path": mode}
        return {"parameters": {"case": {}, "arguments": {}, "grant": grant}, "execution": execution}

    def install(folder, at_import):
        skills = {
            "act": None,
            "online": {"execution": {"environment": ["GRANTED"]}},
            "view": granting("input"),
            "produce": granting("output"),
            "produce_hastily": granting("output", timeout=SHORT_DEADLINE),
        }
        folder.mkdir(parents=True)
        shutil.copy(guest, folder / "skill.wasm")
        manifest = {"name": "wasm", "wasm": "skill.wasm", "execution": LIMITS, "skills": skills}
        (folder / "pack.yaml").write_text(json.dumps(manifest))
        return []

    return Runner("wasm", install)


@pytest.fixture(scope="module", params=_MODES, ids=lambda mode: mode.name)
def opened_host(request, wasm):
    with Host(request.param, [wasm]) as host:
        assert host.open() == {}
        yield host


@pytest.fixture
def host(opened_host, wasm):
    opened_host.reset_files()
    assert opened_host.value(wasm, "echo", value="ready") == "ready"
    yield opened_host
    assert opened_host.leftover_folders() == []
    assert opened_host.value(wasm, "echo", value="still here") == "still here"


@pytest.fixture
def control(guest, tmp_path):
    def control(case, timeout=PATIENCE, **arguments):
        request = json.dumps({"operation": "", "data": {"case": case, "arguments": arguments}}, default=str)
        command = [sys.executable, "-c", _UNCONFINED, guest, tmp_path]
        return subprocess.run(
            command, input=request.encode(), capture_output=True, check=True, timeout=timeout
        )

    return control


def result(done):
    return json.loads(done.stdout)["result"]


@pytest.mark.parametrize("case", ["spin", "sleep_then_write"])
def test_the_deadline_ends_a_busy_or_sleeping_guest(host, wasm, case):
    before = snapshot(host.workspace)
    message = time_out(host, wasm, case, skill="produce_hastily", grant="late.txt")
    assert f"{SHORT_DEADLINE} seconds" in message
    assert host.helpers() == []
    assert snapshot(host.workspace) == before


def test_an_unconfined_guest_outlasts_the_deadline(control, tmp_path):
    with pytest.raises(subprocess.TimeoutExpired):
        control("spin", timeout=2)
    control("sleep_then_write", path=tmp_path / "late.txt", seconds=1)
    assert (tmp_path / "late.txt").read_text() == "late"


def test_cancellation_ends_the_guest_and_drops_the_output(host, wasm):
    before = snapshot(host.workspace)
    order = host.running(wasm, "write_then_sleep", skill="produce", grant="half.txt")
    assert [path.read_text() for path in host.outputs.rglob("half.txt")] == ["half"]
    host.ask("cancel", order=order)
    assert host.finish(order).code == "cancelled"
    assert host.helpers() == []
    assert snapshot(host.workspace) == before


def test_killing_the_host_leaves_no_guest_and_no_folder(own_host, wasm):
    host = own_host(MODES[0], [wasm])
    host.open()
    host.running(wasm, "write_then_sleep", skill="produce", grant="half.txt")
    host.running(wasm, "spin", skill="view", grant="notes.txt")
    host.value(wasm, "echo")
    assert len(host.helpers()) == 3
    assert {folder.parent for folder in host.leftover_folders()} == {host.temporary, host.outputs}
    psutil.Process(host.pid).kill()
    assert host.keeper.wait(PATIENCE) == 0
    assert host.leftover_folders() == []


def test_a_greedy_guest_is_told_its_limit_and_the_setting_that_raises_it(host, wasm):
    for case, (setting, _) in GREED.items():
        assert_exceeded(host.call(wasm, case), setting)
    assert_exceeded(host.call(wasm, "write_a_huge_file", skill="produce", grant="huge"), "file_limit_mb")


def test_an_unconfined_guest_takes_all_that_it_wants(control, tmp_path):
    for case, (setting, wanted) in GREED.items():
        done = control(case)
        assert (result(done) if "memory" in setting else len(done.stdout + done.stderr) >> 20) == wanted
    control("write_a_huge_file", path=tmp_path / "huge")
    assert (tmp_path / "huge").stat().st_size >> 20 > LIMITS["file_limit_mb"]
    (tmp_path / "huge").unlink()


def test_a_file_outside_the_grant_is_out_of_reach(host, wasm):
    (host.workspace / "data/door").symlink_to(host.outside)
    before = snapshot(host.outside)
    for grant in ({}, *({"skill": "view", "grant": name} for name in (".", "data", "notes.txt"))):
        for path in (host.private_file, host.workspace / "data/door/private.txt"):
            for case in (*READS, *CHANGES):
                assert host.call(wasm, case, path=path, **grant).code == "permission_denied"
    assert snapshot(host.outside) == before


def test_secrets_are_closed_in_a_granted_workspace(host, wasm):
    granted = {"skill": "view", "grant": "."}
    assert host.value(wasm, "read", path=host.workspace / "notes.txt", **granted) == "plain"
    for name in (".env", ".env.local", ".netrc", ".ssh/key", ".aws/credentials"):
        assert host.call(wasm, "read", path=host.workspace / name, **granted).code == "permission_denied"


def test_an_unconfined_guest_reaches_any_file(control, tmp_path):
    (file := tmp_path / ".env").write_text(SECRET)
    assert [result(control(case, path=file)) for case in READS] == [SECRET, [".env"]]
    for case in CHANGES:
        before = snapshot(tmp_path)
        control(case, path=file)
        assert snapshot(tmp_path) != before


def test_a_guest_sees_only_the_variables_that_it_was_granted(host, wasm):
    assert host.value(wasm, "variables", skill="online") == [{"GRANTED": "granted"}]
    assert host.value(wasm, "variables") == [{}]


def test_an_unconfined_guest_sees_the_hosts_variables(control, monkeypatch):
    monkeypatch.setenv("HOST_TOKEN", SECRET)
    assert result(control("variables"))[0]["HOST_TOKEN"] == SECRET


def test_a_crash_fails_its_own_call_and_no_other(host, wasm):
    neighbour = host.running(wasm, "sleep")
    for case, words in (("trap", "unreachable"), ("exit_at_once", "status 3")):
        outcome = host.call(wasm, case)
        assert (outcome.code, words in outcome.value) == ("failed", True)
    host.ask("cancel", order=neighbour)
    assert host.finish(neighbour).code == "cancelled"
