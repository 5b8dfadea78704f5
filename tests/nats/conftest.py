import asyncio
from contextlib import AsyncExitStack

import nats
import pytest
from parity.cluster import NatsServer

from skillyard import Runtime, SkillsConfig
from skillyard.servers.nats import Worker


@pytest.fixture(autouse=True)
def private_temporary_folder(tmp_path, monkeypatch):
    (folder := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    return folder


@pytest.fixture
def server(request, tmp_path):
    with NatsServer(tmp_path / "nats", **getattr(request, "param", {})) as server:
        yield server


class Team:
    """Workers and callers in this process, each with a workspace of its own."""

    def __init__(self, server, tmp_path, workspace):
        self.server, self.workspace, self.far_workspace = server, workspace, tmp_path / "far"
        self.far_workspace.mkdir()
        self.stack = AsyncExitStack()

    async def worker(self, *skills, confirm=None, **settings):
        config = SkillsConfig(**{"workspace": self.far_workspace, "nats": self.server.url, **settings})
        runtime = await self.stack.enter_async_context(Runtime(config, confirm=confirm, remote_skills=False))
        for one in skills:
            runtime.registry.register(one)
        worker = await Worker(runtime).__aenter__()
        self.stack.push_async_callback(worker.close)
        worker.runtime = runtime
        return worker

    async def caller(self, confirm=None, **settings):
        config = SkillsConfig(**{"workspace": self.workspace, "nats": self.server.url, **settings})
        return await self.stack.enter_async_context(Runtime(config, confirm=confirm))

    async def client(self):
        client = await nats.connect(self.server.url, allow_reconnect=False)
        self.stack.push_async_callback(client.close)
        return client

    async def stored_bytes(self):
        """Of objects' content. A deleted object leaves a short note."""
        jetstream = (await self.client()).jetstream()
        info = await jetstream.stream_info("OBJ_skillyard", subjects_filter="$O.skillyard.C.>")
        return info.state.bytes if info.state.subjects else 0

    @staticmethod
    async def until(condition):
        async with asyncio.timeout(40):
            while not (await found if asyncio.iscoroutine(found := condition()) else found):
                await asyncio.sleep(0.02)

    async def until_nothing_is_stored(self):
        async def is_empty():
            return not await self.stored_bytes()

        await self.until(is_empty)


@pytest.fixture
async def team(server, tmp_path, workspace):
    team = Team(server, tmp_path, workspace)
    async with team.stack:
        yield team
