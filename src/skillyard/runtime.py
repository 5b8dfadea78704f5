"""The only place where the parts are wired together."""

import asyncio
import logging
from contextlib import AsyncExitStack
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Self

from skillyard.core.executor import SkillExecutor
from skillyard.core.registry import SkillRegistry
from skillyard.loaders.dependencies import environments_in
from skillyard.loaders.packs import Changes, PackLoader
from skillyard.sandbox.functions import HostFunctions
from skillyard.sandbox.pool import Pool
from skillyard.sandbox.spawner import INSPECTION, Spawner
from skillyard.sandbox.workspace import Workspace, real_path
from skillyard.skills.call import Confirm
from skillyard.skills.config import DEFAULT_BUILTINS, SkillsConfig
from skillyard.skills.errors import did_you_mean

if TYPE_CHECKING:
    from skillyard.loaders.watching import Watcher

_CATALOG = Path(__file__).resolve().parent / "catalog"

logger = logging.getLogger("skillyard")
OPT_IN = {"code_execute", "http_request"}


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
        self.registry = SkillRegistry(config, HostFunctions(self.pool).confine)
        self.executor = SkillExecutor(self.registry, self.workspace, confirm)
        self.loader = PackLoader(self.registry, self.pool, list(map(real_path, config.skill_paths)))
        self.closing = AsyncExitStack()
        """What else ends with this runtime, such as connections."""
        self._watcher: Watcher | None = None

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
        for root in self.config.skill_paths:
            if not Path(root).expanduser().is_dir():
                raise ValueError(f"The skills folder {root} does not exist. Make it, or name another.")
        for name in OPT_IN:
            self.registry.hints[name] = (
                f"It is a built-in that is off. Pass --builtin {name}, or set enable_builtin and "
                f"builtin_skills: [{DEFAULT_BUILTINS}, {name}]."
            )
        if self.config.enable_builtin:
            await self._load_builtins()
        if self.config.auto_discover:
            from skillyard.loaders.discover import discover_roots

            self.loader.roots = [*dict.fromkeys([*self.loader.roots, *discover_roots(self.workspace.base)])]
        await self.loader.load()
        await self.pool.spawner.close(only_group=INSPECTION)
        if self.config.mcp_servers:
            await self._connect_servers()
        if self.config.nats and self._remote_skills:
            await self._connect_workers()
        logger.info("%s has started, with %d packs.", self.config.name, len(self.registry.packs))

    async def reload(self) -> Changes:
        """Pick up added, changed and removed packs, and new libraries. Running calls are left to end."""
        return await self.loader.reload()

    async def watch(self) -> None:
        """Until `close`, reload as files change. A broken edit leaves the last good version running."""
        if self._watcher or not self.loader.roots:
            return
        from skillyard.loaders.snapshots import Snapshots
        from skillyard.loaders.watching import Watcher

        state = self.config.state_folder()
        self.loader.builder.snapshots = Snapshots(state)
        self._watcher = Watcher(self.loader, environments_in(state))
        await self._watcher.start()

    async def close(self) -> None:
        """End every worker. Calls that are still running in one fail."""
        watcher, self._watcher = self._watcher, None
        if watcher:
            await watcher.stop()
        await self.closing.aclose()
        await self.pool.close()
        await self.executor.close()
        if watcher and self.loader.builder.snapshots:
            self.loader.builder.snapshots.close()

    async def _connect_servers(self) -> None:
        from skillyard.loaders.mcp import McpPack

        packs: list[McpPack] = []
        self.closing.push_async_callback(lambda: asyncio.gather(*(pack.close() for pack in packs)))
        for name, settings in self.config.mcp_servers.items():
            packs.append(McpPack(name, settings, self.registry))
        for pack in packs:
            await pack.settled.wait()

    async def _connect_workers(self) -> None:
        from skillyard.remote.caller.fleet import Fleet
        from skillyard.skills.nats import nats_settings

        fleet = Fleet(nats_settings(self.config.nats), self.executor)
        self.closing.push_async_callback(fleet.close)
        await fleet.start()

    async def _load_builtins(self) -> None:
        # By name, as a user's would be: the catalogue depends on this package, not the other way round.
        self.registry.register(import_module("skillyard.catalog.clock").current_datetime)
        wanted = self.config.builtin_skills
        loader = PackLoader(self.registry, self.pool, [str(_CATALOG)], builtin=True)
        loader.left_out = {str(_CATALOG / name) for name in OPT_IN.difference(wanted or ())}
        await loader.load()
        if wanted is None:
            return
        names = {
            entry.definition.name: {
                entry.definition.name,
                entry.definition.pack or "",
                *entry.definition.aliases,
                DEFAULT_BUILTINS,
            }
            for entry in self.registry.entries()
            if entry.definition.pack in self.registry.packs or entry.definition.name == "current_datetime"
        }
        known = OPT_IN.union(*names.values())
        for name in set(wanted) - known:
            hint = did_you_mean(name, known)
            raise ValueError(f"builtin_skills: there is no built-in {name!r}.{hint}")
        for name, called in names.items():
            if called.isdisjoint(wanted):
                self.registry.remove(name)
