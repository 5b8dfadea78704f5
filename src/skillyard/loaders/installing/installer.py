"""What `add`, `sync`, `update` and `remove` do to a project's skills. Packages are the caller's next step."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from skillyard.loaders.installing.addresses import Address
from skillyard.loaders.installing.contents import ContentCache, Contents
from skillyard.loaders.installing.lock import Locked
from skillyard.loaders.installing.offers import Offer, OpenSource, open_source
from skillyard.loaders.installing.project import InstalledFolders, Project, ProjectEdit
from skillyard.loaders.installing.saved_grants import drop_other_sources_grants, keep_grants_through_update
from skillyard.skills.config import SkillsConfig
from skillyard.skills.errors import (
    SkillNotFoundError,
    SkillUnavailableError,
    SkillValidationError,
    did_you_mean,
)


@dataclass
class Summary:
    """The names of the skills that a command dealt with."""

    installed: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    edited: list[str] = field(default_factory=list)
    """Left as they are, since the user has changed them."""
    vacated: list[Path] = field(default_factory=list)
    """The real folders that no longer hold a pack."""


class Update(NamedTuple):
    name: str
    before: Locked
    after: Locked
    old: InstalledFolders
    new: InstalledFolders
    """Still in the staging folder."""


class Installer:
    """Changes one project's skills for the command line. `tell` hears of whatever the user should know."""

    def __init__(self, project: Project, config: SkillsConfig, tell: Callable[[str], object]) -> None:
        self.project = project
        self._lasting = config.lasting_folder()
        self._cache = ContentCache(config.cache_home())
        self._tell = tell

    def add(self, source: OpenSource, offers: Sequence[Offer]) -> Summary:
        outcome, origin = Summary(), self._as_locked(source.address)
        with self.project.changing(self._lasting) as change:
            for name, path, _, _ in offers:
                contents, present, old = (
                    source.contents_of(path),
                    self.project.hash_of(name),
                    change.locked.get(name),
                )
                if old and old.source != origin:
                    raise SkillValidationError(
                        f"Nothing was added: {name} is already installed, from {old.source}. To replace it, "
                        f"first run `skillyard remove {name}`."
                    )
                if present != contents.hash and change.is_edited(name, present):
                    reason = "you have edited" if old else "there is already a"
                    raise SkillValidationError(
                        f"Nothing was added: {reason} {self.project.skills / name}. Move it away, or add "
                        "only the other skills."
                    )
                new = Locked(
                    origin, path, contents.hash, source.address.ref, source.commit_holding(path, contents)
                )
                change.locked[name] = replace(new, packages=old.packages) if old else new
                self._cache.put(origin, contents)
                self._install(change, name, contents, present, outcome)
            outcome.vacated = self._commit(change, outcome.installed)
        return outcome

    def sync(self) -> Summary:
        outcome = Summary()
        with self.project.changing(self._lasting) as change:
            present = {name: self.project.hash_of(name) for name in {*change.locked, *change.receipts}}
            wanted = {}
            for name in sorted(present):
                locked = change.locked.get(name)
                if locked and self._is_in_place(name, present[name], locked.hash):
                    outcome.unchanged.append(name)
                    change.receipts[name] = locked.hash
                elif not change.is_edited(name, present[name]):
                    if locked:
                        wanted[name] = locked
                    else:
                        change.stage_removal(name, present[name])
                        outcome.removed += [name] if present[name] else []
                elif locked:
                    outcome.edited.append(name)
            for name, contents in self._pinned_contents(wanted):
                self._install(change, name, contents, present[name], outcome)
            outcome.vacated = self._commit(change, outcome.installed)
        return outcome

    def update(self, names: Sequence[str], approve: Callable[[list[Update]], None]) -> Summary:
        """`approve` sees what would change, and raises to stop it."""
        outcome, updates = Summary(), []
        with self.project.changing(self._lasting) as change:
            chosen = self._chosen(change, names or sorted(change.locked))
            for source, name in self._by_source(chosen, lambda locked: locked.ref):
                before, present = chosen[name], self.project.hash_of(name)
                if (path := _present_path(source, name, before.path)) is None:
                    self._tell(f"{name} is no longer in {before.source}, so it stays as it is.")
                    outcome.unchanged.append(name)
                    continue
                contents = source.contents_of(path)
                if contents.hash == before.hash:
                    outcome.unchanged.append(name)
                elif present != contents.hash and change.is_edited(name, present):
                    outcome.edited.append(name)
                else:
                    commit = source.commit_holding(path, contents)
                    after = change.locked[name] = replace(
                        before, path=path, hash=contents.hash, commit=commit
                    )
                    self._cache.put(before.source, contents)
                    folders = self.project.folders_of(name), change.stage(name, contents, present)
                    updates.append(Update(name, before, after, *folders))
            if updates:
                approve(updates)
                outcome.installed = [update.name for update in updates]
                outcome.vacated = self._commit(change, outcome.installed)
        return outcome

    def remove(self, names: Sequence[str], even_if_edited: bool) -> Summary:
        with self.project.changing(self._lasting) as change:
            for name in (chosen := self._chosen(change, names)):
                if change.is_edited(name, present := self.project.hash_of(name)) and not even_if_edited:
                    raise SkillValidationError(
                        f"Nothing was removed: you have edited {self.project.skills / name}. To lose your "
                        "edits, pass --force."
                    )
                change.stage_removal(name, present)
            return Summary(removed=list(chosen), vacated=change.commit())

    def _commit(self, change: ProjectEdit, installed: list[str]) -> list[Path]:
        drop_other_sources_grants(
            (place, change.locked[name].source)
            for name in installed
            for place in self.project.places_of(name)
        )
        vacated = change.commit()
        keep_grants_through_update([place for name in installed for place in self.project.places_of(name)])
        return vacated

    def _install(
        self, change: ProjectEdit, name: str, contents: Contents, present: str, outcome: Summary
    ) -> None:
        if self._is_in_place(name, present, contents.hash):
            change.receipts[name] = present
            outcome.unchanged.append(name)
        else:
            change.stage(name, contents, present)
            outcome.installed.append(name)

    def _is_in_place(self, name: str, present_hash: str, wanted_hash: str) -> bool:
        return present_hash == wanted_hash and (self.project.skills / name).is_dir()

    def _pinned_contents(self, wanted: dict[str, Locked]) -> Iterator[tuple[str, Contents]]:
        missing = {}
        for name, locked in wanted.items():
            if contents := self._cache.get(locked.source, locked.hash):
                yield name, contents
            else:
                missing[name] = locked
        for source, name in self._by_source(missing, lambda locked: locked.commit):
            locked = missing[name]
            if (contents := source.contents_of(locked.path)).hash != locked.hash:
                raise SkillUnavailableError(
                    f"Nothing was changed: the files of {name} in {locked.source} do not have the hash "
                    f"that the lock pins. If you trust them as they are now, run `skillyard update {name}`."
                )
            self._cache.put(locked.source, contents)
            yield name, contents

    def _by_source(
        self, skills: dict[str, Locked], ref_of: Callable[[Locked], str]
    ) -> Iterator[tuple[OpenSource, str]]:
        """Each name with its source, which is fetched once for all of its skills."""
        groups: dict[Address, list[str]] = defaultdict(list)
        for name, locked in skills.items():
            groups[locked.address(self.project.root, ref_of(locked))].append(name)
        for address, names in groups.items():
            if address.is_local and not os.path.isdir(address.location):
                raise SkillNotFoundError(
                    f"{names[0]} comes from the folder {address.location}, which is not there."
                )
            with open_source(address, self._tell) as source:
                yield from ((source, name) for name in names)

    def _chosen(self, change: ProjectEdit, names: Iterable[str]) -> dict[str, Locked]:
        for name in names:
            if name not in change.locked:
                hint = did_you_mean(name, change.locked) or " For one of your own user's, pass --global."
                raise SkillNotFoundError(f"{self.project.lock_file} has no skill {name[:200]!r}.{hint}")
        return {name: change.locked[name] for name in names}

    def _as_locked(self, address: Address) -> str:
        """A folder inside the project is named from there, so that the lock holds in every clone."""
        root = self.project.root
        if address.is_local and (folder := Path(address.location)).is_relative_to(root):
            return f"./{folder.relative_to(root).as_posix()}"
        return address.location


def _present_path(source: OpenSource, name: str, path: str) -> str | None:
    """Authors move skills around in their repositories."""
    usable = [offer for offer in source.offers if not offer.problem]
    matches = [one for one in usable if one.path == path] or [one for one in usable if one.name == name]
    return matches[0].path if matches else None
