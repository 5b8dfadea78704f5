"""Machines that lack something: a free seccomp listener, descriptors, or room on a disk."""

import os
import resource
import subprocess
import sys

import psutil
import pytest
from conformance.harness import snapshot
from conformance.modes import LISTENER_TAKEN, MODES
from conformance.runners import BASIC, SCRIPT, STRICT


@pytest.mark.parametrize("mode", LISTENER_TAKEN, ids=lambda mode: mode.name)
def test_with_the_listener_taken_skills_run_confined_and_are_told_why_they_change_nothing(own_host, mode):
    host = own_host(mode, [STRICT, SCRIPT])
    assert host.open() == {}
    before = snapshot(host.workspace)
    assert host.value(SCRIPT, "read", path=host.workspace / "notes.txt") == "plain"
    for runner in (STRICT, SCRIPT):
        assert host.value(runner, "temporary_files") == "kept"
        host.value(runner, "leave_daemon")
        assert host.runaways() == []
        for path in (host.private_file, host.workspace / ".env"):
            assert host.call(runner, "read", path=path).code == "permission_denied"
        outcome = host.call(runner, "write", skill="edit", grant=".", path=host.workspace / "notes.txt")
        assert (outcome.code, "networkingMode=mirrored" in outcome.value) == ("permission_denied", True)
    assert snapshot(host.workspace) == before
    host.value(STRICT, "write", skill="produce", grant="made.txt", path="made.txt")
    assert (host.workspace / "made.txt").read_text() == "changed"


def test_with_the_listener_taken_unconfined_frees_only_the_calls_that_change_a_folder(own_host):
    host = own_host(LISTENER_TAKEN[0], [STRICT, SCRIPT])
    host.open(unconfined=True)
    assert host.call(STRICT, "read", path=host.private_file).code == "permission_denied"
    answer = host.execute("script.act", **SCRIPT.params("write", {"path": "notes.txt"}, None))
    assert answer["metadata"]["confined"] is False
    assert (host.workspace / "notes.txt").read_text() == "changed"


@pytest.mark.parametrize("who", ["host", "new supervisor", "running supervisor"])
def test_running_out_of_descriptors_is_named(own_host, who):
    host = own_host(MODES[-1], [BASIC])
    host.open()
    process = psutil.Process(host.pid)
    if who != "new supervisor":
        host.value(BASIC, "echo", value=1)
    if who == "running supervisor":
        process = host.workers()[0].parent()
    # A supervisor needs more than this for the files of the system alone.
    room = process.num_fds() + (12 if who == "new supervisor" else 1)
    process.rlimit(resource.RLIMIT_NOFILE, (room, room))
    outcome = host.call(BASIC, "echo", value=1, user="one who needs a new worker")
    assert (outcome.code, "ulimit -n" in outcome.value) == ("unavailable", True), outcome


_ON_A_SMALL_DISK = """
import asyncio, subprocess, sys
from skillyard import Runtime, SkillsConfig
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "small", sys.argv[1]], check=True)
async def main():
    async with Runtime(SkillsConfig(workspace=sys.argv[1], skill_paths=sys.argv[2:])) as runtime:
        print(await runtime.executor.execute("filler.fill", {"target": "large"}))
asyncio.run(main())
"""


@pytest.mark.parametrize("mode", [mode for mode in MODES if mode.namespaces][:1], ids=lambda mode: mode.name)
def test_a_full_disk_is_not_blamed_on_the_scratch_limit(mode, tmp_path):
    for name in ("disk", "filler"):
        (tmp_path / name).mkdir()
    (tmp_path / "filler/pack.yaml").write_text("name: filler\nmodule: tools.py")
    (tmp_path / "filler/tools.py").write_text(
        "from skillyard import OutputPath\n"
        "def fill(target: OutputPath) -> None: target.write_bytes(bytes(1 << 21))"
    )
    unshare = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    command = [*unshare, sys.executable, "-c", _ON_A_SMALL_DISK, tmp_path / "disk", tmp_path / "filler"]
    said = subprocess.check_output(command, text=True)
    assert f"no space left on the disk that holds {tmp_path / 'disk'}" in said
    assert "scratch" not in said
