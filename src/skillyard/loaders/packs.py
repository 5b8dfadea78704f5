"""Keeps the registry in step with folders of packs. One that is broken never stops the others."""

import asyncio
import logging
import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from skillyard.core.registry import SkillRegistry
from skillyard.core.sources import Changes
from skillyard.loaders.build import LoadedPack, PackBuilder
from skillyard.loaders.header import Header, read_header
from skillyard.loaders.manifest import PackError
from skillyard.loaders.names import choose_names
from skillyard.loaders.scan import PackFolder, find_packs
from skillyard.sandbox.pool import Pool
from skillyard.skills.config import own_config_folder
from skillyard.skills.errors import SkillError
from skillyard.skills.grants import GivenGrants
from skillyard.skills.places import is_within, within_any

MAX_PROTECTED_PATHS = 32
MAX_WARNINGS = 10
_BUILDS_BETWEEN_PAUSES = 20

logger = logging.getLogger("skillyard")


class _Version(NamedTuple):
    """A pack is built again when any of these changes."""

    stamp: str
    libraries: str
    grants: GivenGrants | None


@dataclass(slots=True)
class _Tracked:
    version: _Version | None = None
    """The one that was last tried."""
    wanted: str = ""
    name: str = ""
    running: PackFolder | None = None


class _Candidate(NamedTuple):
    folder: PackFolder
    header: Header
    version: _Version


class PackLoader:
    def __init__(self, registry: SkillRegistry, pool: Pool, roots: list[str], builtin: bool = False) -> None:
        self.roots = roots
        self.left_out: set[str] = set()
        """The folders of packs that are not to be loaded."""
        self.builder = PackBuilder(registry, pool)
        self._registry = registry
        self._workspace = pool.spawner.workspace
        self._builtin = builtin
        self._own_folders = [str(registry.config.cache_home()), str(registry.config.lasting_folder())]
        self._tracked: dict[str, _Tracked] = {}
        self._unread: set[str] = set()
        self._warnings: list[str] = []
        self._syncing = asyncio.Lock()

    async def load(self) -> None:
        await self._apply(*self._survey(None, everything=True))

    async def reload(
        self, on_folder: Callable[[str], None] | None = None, everything: bool = False
    ) -> Changes:
        async with self._syncing:
            if (snapshots := self.builder.snapshots) and snapshots.are_lost():
                snapshots.start_again()
                everything = True
            return await self._apply(*await asyncio.to_thread(self._survey, on_folder, everything))

    def has_lost_its_copies(self) -> bool:
        """Whether someone has cleared the folder from which watched packs run. A reload mends that."""
        return bool(self.builder.snapshots and self.builder.snapshots.are_lost())

    async def read_scripts(self) -> None:
        """Do a pack at a time what the first listing would otherwise do at once, holding up every call."""
        while self._unread:
            self._registry.entries(self._unread.pop())
            await asyncio.sleep(0)

    def _survey(
        self, on_folder: Callable[[str], None] | None, everything: bool
    ) -> tuple[list[_Candidate], set[str]]:
        """The packs that are new or changed, and the folders of those that are gone."""
        folders = list(filter(self._is_wanted, find_packs(self.roots, on_folder)))
        grants = self._saved_grants(folders)
        versions = {
            one: _Version(one.stamp, self.builder.libraries(one), grants.get(one.path)) for one in folders
        }
        gone = self._tracked.keys() - {folder.path for folder in folders}
        if not everything:
            folders = [
                each for each in folders if self._tracked.get(each.path, _Tracked()).version != versions[each]
            ]
        headers = self._remembered_headers(folders) if everything else list(map(read_header, folders))
        return [_Candidate(*pair, versions[pair[0]]) for pair in zip(folders, headers, strict=True)], gone

    def _is_wanted(self, folder: PackFolder) -> bool:
        """Skillyard's own folders hold copies of packs, and may lie inside a folder of skills."""
        is_copy = within_any(folder.path, self._own_folders) and not within_any(
            folder.root, self._own_folders
        )
        return not (is_copy or folder.path in self.left_out)

    def _saved_grants(self, folders: list[PackFolder]) -> dict[str, GivenGrants]:
        config = self._registry.config
        if self._builtin or not (folders and config.saved_grants and own_config_folder().is_dir()):
            return {}
        from skillyard.loaders.installing.saved_grants import grants_in_force

        try:
            return grants_in_force((folder.path for folder in folders), config)
        except SkillError as error:
            logger.warning("No pack has its grants from `setup`. %s", error.message)
            return {}

    def _remembered_headers(self, folders: list[PackFolder]) -> list[Header]:
        if not folders:
            return []
        store, subject = self.builder.store, f"packs in {self.roots}"
        known = {header.stamp: header for header in store.read(subject, "", list[Header]) or ()}
        headers = [known.get(folder.stamp) or read_header(folder) for folder in folders]
        good = [header for header in headers if not header.problem]
        if known.keys() != {header.stamp for header in good}:
            store.write(subject, "", good)
        return headers

    async def _apply(self, candidates: list[_Candidate], gone: set[str]) -> Changes:
        names = self._choose_names(candidates, gone)
        outcomes = await self._build_all(candidates, names)
        # Nothing is awaited from here on, so no call finds a pack missing between two versions.
        changes = Changes([], [], [], [])
        for path in sorted(gone):
            changes.removed.append(name := self._tracked.pop(path).name)
            self._registry.remove_pack(name)
            self._registry.grants.given.pop(name, None)
        for candidate in candidates:
            path = candidate.folder.path
            self._install(candidate, names[path], outcomes[path], changes)
        self._protect([candidate.folder for candidate in candidates])
        warnings, self._warnings = self._warnings, []
        for warning in warnings[:MAX_WARNINGS]:
            logger.warning("%s", warning)
        if (more := len(warnings) - MAX_WARNINGS) > 0:
            logger.warning("%d more packs are broken or share a name. `skillyard check` lists them.", more)
        return changes

    def _choose_names(self, candidates: list[_Candidate], gone: set[str]) -> dict[str, str]:
        """A running pack keeps its name, since grants go by name."""
        holders = {each.name: path for path, each in self._tracked.items()}
        kept = {
            folder.path: tracked.name
            for folder, header, _ in candidates
            if (tracked := self._tracked.get(folder.path))
            and (header.problem or tracked.wanted == header.name)
        }

        def is_taken(name: str, path: str) -> bool:
            holder = holders.get(name)
            return (holder != path and holder not in gone) if holder else self._registry.is_local(name)

        new = [(folder, header) for folder, header, _ in candidates if folder.path not in kept]
        names = choose_names(new, self.roots, is_taken)
        holders |= {name: path for path, name in names.items()}
        for folder, header in new:
            if (name := names[folder.path]) != header.name and not header.problem:
                rival = holders.get(header.name, "another skill")
                self._warnings.append(f"{folder.path} is loaded as {name}, since {rival} has its name.")
        return kept | names

    async def _build_all(
        self, candidates: list[_Candidate], names: dict[str, str]
    ) -> dict[str, LoadedPack | PackError]:
        outcomes: dict[str, LoadedPack | PackError] = {}

        async def build(folder: PackFolder, header: Header) -> None:
            running = self._tracked.get(folder.path, _Tracked()).running
            edited = [
                path for path, stamp in folder.code.items() if running and running.code.get(path) != stamp
            ]
            name = names[folder.path]
            try:
                loaded = await self.builder.build(folder, header, name, self._builtin, edited)
                if running and running.stamp != folder.stamp:
                    await self.builder.check_replacement(loaded)
                outcomes[folder.path] = loaded
            except PackError as error:
                outcomes[folder.path] = error.with_traceback(None)

        async with asyncio.TaskGroup() as imports:
            for number, (folder, header, _) in enumerate(candidates):
                if folder.has_manifest:
                    imports.create_task(build(folder, header))
                else:
                    await build(folder, header)
                if self._tracked and not number % _BUILDS_BETWEEN_PAUSES:
                    await asyncio.sleep(0)
        return outcomes

    def _install(
        self, candidate: _Candidate, name: str, outcome: LoadedPack | PackError, changes: Changes
    ) -> None:
        registry = self._registry
        tracked = self._tracked.setdefault(candidate.folder.path, _Tracked())
        is_retry = tracked.version == candidate.version
        tracked.version = candidate.version
        # Grants go by name from here on, so they must not stay with a name that the pack gives up.
        registry.grants.given.pop(tracked.name, None)
        if candidate.version.grants and isinstance(outcome, LoadedPack):
            registry.grants.given[name] = candidate.version.grants
        if isinstance(outcome, LoadedPack):
            try:
                registry.add_pack(
                    outcome.pack,
                    outcome.skills,
                    replace_pack=True,
                    deferred=outcome.deferred,
                    hash_content=outcome.hash_content,
                )
            except ValueError as error:
                outcome = PackError(f"{candidate.folder.path}: {error}")
                registry.grants.given.pop(name, None)
        if tracked.running and isinstance(outcome, PackError):
            name = tracked.name
            if candidate.version.grants:
                registry.grants.given[name] = candidate.version.grants
        elif tracked.name != name:
            registry.remove_pack(tracked.name)
            tracked.name, tracked.wanted = name, candidate.header.name
        if isinstance(outcome, LoadedPack):
            (changes.changed if tracked.running else changes.added).append(name)
            tracked.running = candidate.folder
            if outcome.deferred:
                self._unread.add(name)
            return
        reason = str(outcome)
        if tracked.running:
            kept = (
                "still runs"
                if self.builder.snapshots
                else "stays registered, and reads the files as they are"
            )
            reason += f" Its last good version {kept}."
        if not is_retry:
            self._warnings.append(f"The pack {name} did not load. {reason}")
        registry.broken_packs[name] = reason
        changes.broken.append(name)

    def _protect(self, folders: list[PackFolder]) -> None:
        """Each path is a rule in every sandbox, so many packs are covered by the folders that hold them."""
        base = self._workspace.base
        paths = {
            each.root if is_within(each.path, each.root) and not is_within(base, each.root) else each.path
            for each in folders
        }
        while len(paths) > MAX_PROTECTED_PATHS:
            parents = Counter(
                parent for path in paths if not is_within(base, parent := os.path.dirname(path))
            )
            if not parents:
                break
            crowded = {parent for parent, packs in parents.items() if packs > 1} or parents.keys()
            paths = {parent if (parent := os.path.dirname(path)) in crowded else path for path in paths}
        for path in sorted(paths):
            self._workspace.protect(path)
