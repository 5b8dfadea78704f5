"""Finds packs and loads each by its kind. One that is broken never stops the others."""

import asyncio
import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from skillyard.core.registry import SkillRegistry
from skillyard.loaders.manifest import MANIFEST, PackError, read_manifest
from skillyard.loaders.python import load_functions
from skillyard.loaders.store import Store
from skillyard.runners.pool import Pool
from skillyard.skills.base import Skill
from skillyard.skills.definition import Pack

MAX_SEARCH_DEPTH = 6

logger = logging.getLogger("skillyard")


class LoadedPack(NamedTuple):
    pack: Pack
    skills: list[Skill]


class BrokenPack(NamedTuple):
    name: str
    reason: str


class PackLoader:
    def __init__(self, registry: SkillRegistry, pool: Pool) -> None:
        self._registry = registry
        self._pool = pool
        self._store = Store(registry.config.state_folder() / "packs")
        self._importing = asyncio.Semaphore(os.cpu_count() or 1)

    async def add(self, folders: Iterable[Path], builtin: bool = False) -> None:
        """Load side by side, and register in the order given, so that the same name always wins."""
        for outcome in await asyncio.gather(*(self.load(folder, builtin) for folder in folders)):
            if isinstance(outcome, LoadedPack):
                outcome = self._register(outcome) or outcome
            if isinstance(outcome, BrokenPack):
                logger.warning("The pack %s did not load. %s", *outcome)
                self._registry.broken_packs[outcome.name] = outcome.reason

    async def load(self, folder: Path, builtin: bool = False) -> LoadedPack | BrokenPack:
        name = folder.name
        try:
            manifest = read_manifest(folder)
            name = manifest.name
            if manifest.module is None:
                raise PackError(f"{folder / MANIFEST} names no code. Add a line such as `module: tools.py`.")
            pack = Pack(
                name,
                manifest.version,
                "python",
                manifest.description,
                folder,
                manifest.mount_path,
                manifest.default_skill,
                builtin,
            )
            async with self._importing:
                return LoadedPack(pack, await load_functions(pack, manifest, self._pool, self._store))
        except PackError as error:
            return BrokenPack(name, str(error))
        except (OSError, ValueError, TypeError) as error:
            return BrokenPack(name, f"{folder}: {error}")

    def _register(self, loaded: LoadedPack) -> BrokenPack | None:
        try:
            self._registry.add_pack(*loaded)
        except ValueError as error:
            return BrokenPack(loaded.pack.id, f"{loaded.pack.folder}: {error}")
        self._pool.spawner.workspace.protect(str(loaded.pack.folder))
        return None


def find_packs(root: Path, depth: int = 0) -> Iterator[Path]:
    """The folder itself if it is a pack, or else the packs below it."""
    if (root / MANIFEST).is_file():
        yield root.resolve()
    elif depth < MAX_SEARCH_DEPTH and os.access(root, os.R_OK | os.X_OK):
        for child in sorted(root.iterdir()):
            if child.is_dir() and not child.name.startswith(".") and child.name != "node_modules":
                yield from find_packs(child, depth + 1)
