"""The only place where the parts are wired together."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import AsyncExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Self

from skillyard.core.registry import SkillRegistry
from skillyard.core.sources import Changes, Source
from skillyard.loaders.builtins import Builtins
from skillyard.loaders.folders import FolderSource
from skillyard.loaders.settings import check_pack_settings
from skillyard.observe.executor import ObservedExecutor
from skillyard.sandbox.changes.history import ChangeHistory
from skillyard.sandbox.functions import HostFunctions
from skillyard.sandbox.pool import Pool
from skillyard.sandbox.spawner import Spawner
from skillyard.sandbox.workspace import Workspace
from skillyard.skills.call import Confirm
from skillyard.skills.config import SkillsConfig

if TYPE_CHECKING:
    from skillyard.jobs.runner import Jobs

logger = logging.getLogger("skillyard")


class Runtime:
    """A registry, an executor and their workers. Use it as `async with Runtime(config) as runtime`."""

    def __init__(
        self,
        config: SkillsConfig | None = None,
        *,
        confirm: Confirm | None = None,
        remote_skills: bool = True,
    ) -> None:
        """`remote_skills=False` is for a worker, whose `nats` says where it serves and adds no skills."""
        self._remote_skills = remote_skills
        self.config = config = config or SkillsConfig()
        self.workspace = Workspace(config)
        self.pool = Pool(config, Spawner(config, self.workspace))
        self.registry = SkillRegistry(
            config, HostFunctions(self.pool).confine, self.pool.spawner.gateway.grants
        )
        self.executor = ObservedExecutor(self.registry, self.workspace, confirm)
        self._folders = FolderSource(self.registry, self.pool)
        self.loader = self._folders.loader
        self._sources: list[Source] = []
        self.closing = AsyncExitStack()
        """What else ends with this runtime, such as connections. It is closed before the workers are."""

    @property
    def changes(self) -> ChangeHistory:
        """What calls have changed in the workspace, and the way to undo it."""
        assert self.workspace.history
        return self.workspace.history

    @cached_property
    def jobs(self) -> "Jobs":
        """The calls that outlive their request. Nothing is loaded or opened for them until they are used."""
        from skillyard.jobs.runner import Jobs

        jobs = Jobs(self.executor)
        self.closing.push_async_callback(jobs.close)
        return jobs

    async def __aenter__(self) -> Self:
        try:
            await self.start()
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def start(self) -> None:
        """Load the configured packs. Those that fail are in `registry.broken_packs`."""
        if self.changes.needs_recovery():
            await asyncio.to_thread(self.changes.recover)
        for source in self._configured_sources():
            self._sources.append(source)
            self.closing.push_async_callback(source.close)
            await source.open()
        if self.config.pack_settings:
            check_pack_settings(self.registry)
        logger.info("%s has started, with %d packs.", self.config.name, len(self.registry.packs))

    async def reload(self) -> Changes:
        """Pick up added, changed and removed packs, and new libraries. Running calls are left to end."""
        changes = Changes([], [], [], [])
        for source in self._sources:
            for names, more in zip(changes, await source.reload(), strict=True):
                names += more
        return changes

    async def watch(self) -> None:
        """Until `close`, reload as files change. A broken edit leaves the last good version running."""
        for source in self._sources:
            await source.watch()

    async def close(self) -> None:
        """End every worker, whatever else fails to close. Calls that are still running in one fail."""
        async with AsyncExitStack() as last:
            last.push_async_callback(self.executor.close)
            last.push_async_callback(self.pool.close)
            await self.closing.aclose()

    def _configured_sources(self) -> Iterator[Source]:
        """An earlier source keeps a name that a later one also wants. The last two import large libraries."""
        yield Builtins(self.registry, self.pool, self.executor.permissions)
        yield self._folders
        if self.config.mcp_servers:
            from skillyard.loaders.mcp.servers import McpServers

            yield McpServers(self.registry, self.pool, self.executor.workspaces.of(None))
        if self.config.nats and self._remote_skills:
            from skillyard.remote.caller.source import RemoteWorkers

            yield RemoteWorkers(self.executor)
