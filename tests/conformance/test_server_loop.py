"""The server runs on uvloop, which treats a socket's error otherwise than asyncio's own loop does."""

import asyncio

import psutil
import uvloop
from conformance.harness import PATIENCE, eventually

from skillyard import Runtime, SkillsConfig
from skillyard.sandbox.linux.supervised import SupervisorHandle
from skillyard.sandbox.messages import Rest


def test_a_supervisor_that_is_killed_with_orders_unread_is_known_to_be_gone(tmp_path, monkeypatch):
    (scripts := tmp_path / "hello/scripts").mkdir(parents=True)
    (scripts.parent / "SKILL.md").write_text("---\nname: hello\ndescription: Greets.\n---\nRun it.\n")
    (scripts / "greet.sh").write_text("echo Hello\n")
    (tmp_path / "workspace").mkdir()
    config = SkillsConfig(workspace=tmp_path / "workspace", skill_paths=[scripts.parent])
    spawn, used = SupervisorHandle.spawn, []
    monkeypatch.setattr(
        SupervisorHandle, "spawn", lambda self, *order: used.append(self) or spawn(self, *order)
    )

    async def main():
        async with Runtime(config) as runtime:
            assert (await runtime.executor.execute("hello.greet")).is_ok()
            first = psutil.Process(used[0]._process.pid)
            last = [first, *first.children()][-1]  # With namespaces, the first only waits for its child.
            last.suspend()
            assert eventually(lambda: last.status() == psutil.STATUS_STOPPED)
            used[0].send(Rest(0, True))
            last.kill()
            await asyncio.wait([used[0].gone], timeout=PATIENCE)
            was_noticed = used[0].gone.done()
            used[0].catch_up()  # Or a failure here would keep the runtime from closing.
            assert was_noticed
            assert (await runtime.executor.execute("hello.greet")).is_ok()

    uvloop.run(main())
