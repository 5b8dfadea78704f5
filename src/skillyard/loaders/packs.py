"""Keeps the registry in step with folders of packs. One that is broken never stops the others."""

import asyncio
import logging
import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from skillyard.core.registry import SkillRegistry
from skillyard.loaders.build import LoadedPack, PackBuilder
from skillyard.loaders.header import Header, read_header
from skillyard.loaders.manifest import PackError
from skillyard.loaders.scan import PackFolder, find_packs
from skillyard.runners.pool import Pool
from skillyard.skills.places import is_within

MAX_PROTECTED_PATHS = 32
_BUILDS_BETWEEN_PAUSES = 20

logger = logging.getLogger("skillyard")


class Changes(NamedTuple):
    """The names of the packs that a reload touched."""

    added: list[str]
    changed: list[str]
    removed: list[str]
    broken: list[str]


@dataclass(slots=True)
class _Tracked:
    version: tuple[str, str] = ("", "")
    """The stamp and libraries that were last tried."""
    wanted: str = ""
    name: str = ""
    running: PackFolder | None = None


class _Candidate(NamedTuple):
    folder: PackFolder
    header: Header
    version: tuple[str, str]


class PackLoader:
    def __init__(self, registry: SkillRegistry, pool: Pool, roots: list[str], builtin: bool = False) -> None:
        self.roots = roots
        self.builder = PackBuilder(registry, pool)
        self._registry = registry
        self._workspace = pool.spawner.workspace
        self._builtin = builtin
        self._tracked: dict[str, _Tracked] = {}
        self._syncing = asyncio.Lock()

    async def load(self) -> None:
        await self._apply(*self._survey(None, everything=True))

    async def reload(
        self, on_folder: Callable[[str], None] | None = None, everything: bool = False
    ) -> Changes:
        async with self._syncing:
            return await self._apply(*await asyncio.to_thread(self._survey, on_folder, everything))

    def _survey(
        self, on_folder: Callable[[str], None] | None, everything: bool
    ) -> tuple[list[_Candidate], set[str]]:
        """The packs that are new or changed, and the folders of those that are gone."""
        folders = find_packs(self.roots, on_folder)
        versions = {folder: (folder.stamp, self.builder.libraries(folder)) for folder in folders}
        gone = self._tracked.keys() - {folder.path for folder in folders}
        if not everything:
            folders = [
                each for each in folders if self._tracked.get(each.path, _Tracked()).version != versions[each]
            ]
        headers = self._remembered_headers(folders) if everything else list(map(read_header, folders))
        return [_Candidate(*pair, versions[pair[0]]) for pair in zip(folders, headers, strict=True)], gone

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
        for candidate in candidates:
            path = candidate.folder.path
            self._install(candidate, names[path], outcomes[path], changes)
        self._protect([candidate.folder for candidate in candidates])
        return changes

    def _choose_names(self, candidates: list[_Candidate], gone: set[str]) -> dict[str, str]:
        """A running pack keeps its name, since grants go by name. Of new rivals, all but one get a number."""
        freed = {self._tracked[path].name for path in gone}
        holders = {each.name: path for path, each in self._tracked.items() if path not in gone}
        names: dict[str, str] = {}

        def claim(name: str, path: str) -> bool:
            is_foreign = name not in holders and name not in freed and self._registry.is_taken(name)
            if is_foreign or holders.setdefault(name, path) != path:
                return False
            names[path] = name
            return True

        def rank(candidate: _Candidate) -> tuple[object, ...]:
            folder, header, _ = candidate
            is_misplaced = os.path.basename(folder.path) != header.name
            return bool(header.problem), self.roots.index(folder.root), is_misplaced

        outranked = []
        for folder, header, _ in sorted(candidates, key=rank):
            tracked = self._tracked.get(folder.path)
            if tracked and (header.problem or tracked.wanted == header.name):
                names[folder.path] = tracked.name
            elif not claim(header.name, folder.path):
                outranked.append((folder.path, header))
        numbers: dict[str, count[int]] = {}
        for path, header in outranked:
            numbered = (f"{header.name}-{number}" for number in numbers.setdefault(header.name, count(2)))
            name = next(name for name in numbered if claim(name, path))
            if not header.problem:
                holder = holders.get(header.name, "a registered skill")
                logger.warning(
                    "%s is loaded as %s, because %s has the name %s.", path, name, holder, header.name
                )
        return names

    async def _build_all(
        self, candidates: list[_Candidate], names: dict[str, str]
    ) -> dict[str, LoadedPack | PackError]:
        outcomes: dict[str, LoadedPack | PackError] = {}

        async def build(folder: PackFolder, header: Header) -> None:
            try:
                self._refuse_broken_edit(folder)
                outcomes[folder.path] = await self.builder.build(
                    folder, header, names[folder.path], self._builtin
                )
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

    def _refuse_broken_edit(self, folder: PackFolder) -> None:
        running = self._tracked.get(folder.path, _Tracked()).running
        for path, stamp in folder.code.items() if running else ():
            if running and running.code.get(path) != stamp:
                from skillyard.loaders.entry_scripts import syntax_error

                if problem := syntax_error(folder.path, path):
                    raise PackError(f"{folder.path}/{path}: {problem}")

    def _install(
        self, candidate: _Candidate, name: str, outcome: LoadedPack | PackError, changes: Changes
    ) -> None:
        registry = self._registry
        tracked = self._tracked.setdefault(candidate.folder.path, _Tracked())
        is_retry = tracked.version == candidate.version
        tracked.version = candidate.version
        if isinstance(outcome, LoadedPack):
            try:
                registry.add_pack(outcome.pack, outcome.skills, replace_pack=True, deferred=outcome.deferred)
            except ValueError as error:
                outcome = PackError(f"{candidate.folder.path}: {error}")
        if tracked.running and isinstance(outcome, PackError):
            name = tracked.name
        elif tracked.name != name:
            registry.remove_pack(tracked.name)
            tracked.name, tracked.wanted = name, candidate.header.name
        if isinstance(outcome, LoadedPack):
            (changes.changed if tracked.running else changes.added).append(name)
            tracked.running = candidate.folder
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
            logger.warning("The pack %s did not load. %s", name, reason)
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
