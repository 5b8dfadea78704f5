"""The configured folders of packs, as a source of skills."""

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING

from skillyard.core.registry import SkillRegistry
from skillyard.core.sources import Changes, Source
from skillyard.loaders.dependencies import environments_in, packages_folder
from skillyard.loaders.packs import PackLoader
from skillyard.loaders.scan import is_usual_folder
from skillyard.sandbox.pool import Pool
from skillyard.sandbox.spawner import INSPECTION
from skillyard.sandbox.workspace import real_path
from skillyard.skills.config import own_config_folder

if TYPE_CHECKING:
    from skillyard.loaders.watching import Watcher

logger = logging.getLogger("skillyard")


class FolderSource(Source):
    """Loads the packs under `skill_paths`, and with `auto_discover` those in the usual places."""

    def __init__(self, registry: SkillRegistry, pool: Pool) -> None:
        self._config, self._pool = registry.config, pool
        self.loader = PackLoader(registry, pool, list(map(real_path, self._config.skill_paths)))
        self._watcher: Watcher | None = None

    async def open(self) -> None:
        for root in self._config.skill_paths:
            if not (Path(root).expanduser().is_dir() or is_usual_folder(os.path.abspath(root))):
                raise ValueError(f"The skills folder {root} does not exist. Make it, or name another.")
        if self._config.auto_discover:
            from skillyard.loaders.discover import discover_roots

            found = discover_roots(self._pool.spawner.workspace.base)
            self.loader.roots = [*dict.fromkeys([*self.loader.roots, *found])]
        packages_folder(self._config)
        await self.loader.load()
        await self._pool.spawner.close(only_group=INSPECTION)

    async def reload(self) -> Changes:
        return await self.loader.reload()

    async def watch(self) -> None:
        if self._watcher or not self.loader.roots:
            return
        from skillyard.loaders.snapshots import Snapshots
        from skillyard.loaders.watching import Watcher

        # Not in the cache folder, which people clear at any time.
        state = self._config.lasting_folder()
        try:
            self.loader.builder.snapshots = Snapshots(state)
        except OSError as error:
            logger.warning(
                "%s cannot be written: %s. A broken edit will stop its pack, and skills that change the "
                "workspace are refused, since that could not be undone. Set state_dir or XDG_STATE_HOME.",
                state,
                error.strerror,
            )
        for_grants = [str(own_config_folder())] if self._config.saved_grants else []
        self._watcher = Watcher(self.loader, [environments_in(state), *for_grants])
        await self._watcher.start()

    async def close(self) -> None:
        watcher, self._watcher = self._watcher, None
        if watcher:
            await watcher.stop()
        if watcher and self.loader.builder.snapshots:
            self.loader.builder.snapshots.close()
