"""Run in a private mount namespace: the workspace, the state and the audit log share one small disk."""

import asyncio
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from changes.trees import fill, tree

from skillyard import Runtime, SkillsConfig
from skillyard.observe.audit.reader import Query
from skillyard.skills.errors import SkillLimitError


def fill_up(disk):
    with suppress(OSError), open(disk / "ballast", "wb", buffering=0) as file:
        while True:
            file.write(bytes(4096))


async def main(disk, skills):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", disk], check=True)
    fill(workspace := disk / "workspace", {"a": "a" * 50_000, "dir/b": "b" * 50_000, "c": "c"})
    before = tree(workspace)
    config = SkillsConfig(
        workspace=workspace, skill_paths=[skills], state_dir=disk / "state", namespaces=False
    )
    async with Runtime(config) as runtime:

        def sh(command):
            return runtime.executor.execute("do.sh", {"args": [command]})

        flood = "rm a; mv dir other; echo > c; cat /dev/zero > flood"
        assert (await sh(f"{flood}; kill -9 $$")).unwrap_err().metadata["rolled_back"]
        assert tree(workspace) == before

        assert len((await sh(flood)).unwrap_err().metadata["changes"]) == 5
        after = tree(workspace)
        with suppress(SkillLimitError):
            runtime.changes.undo()
        assert tree(workspace) == after
        assert (runtime.changes.undo(discard=True).left, tree(workspace)) == ({}, before)

        fill_up(disk)
        error = (await sh("echo > a; rm -r dir")).unwrap_err()
        assert ("state_dir" in error.message, tree(workspace)) == (True, before), error

    audited = SkillsConfig(workspace=workspace, audit_dir=disk / "audit", enable_builtin=True)
    for has_room in (False, False, False, True, True):
        if has_room:
            with suppress(FileNotFoundError):
                os.unlink(disk / "ballast")
        async with Runtime(audited) as runtime:
            (await runtime.executor.execute("current_datetime")).unwrap()
    [lost] = Query(outcome="lost").lines_in(disk / "audit")
    assert b'"count":3' in lost


asyncio.run(main(*map(Path, sys.argv[1:])))
