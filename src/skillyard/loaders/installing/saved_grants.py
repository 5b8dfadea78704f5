"""The hosts and keys that a person has granted in `setup`. They lie in the user's own config folder."""

import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from skillyard.loaders.installing.project import Project, locked_entry
from skillyard.loaders.stored import FORMAT, Stored, read_stored, write_stored
from skillyard.skills.config import SkillsConfig, own_config_folder
from skillyard.skills.disk import make_private_folder
from skillyard.skills.errors import SkillUnavailableError
from skillyard.skills.grants import GivenGrants
from skillyard.skills.hosts import parse_host


class SavedGrants(Struct, omit_defaults=True):
    """Those of the pack in one folder."""

    source: str
    """They hold only while the pack comes from there. Empty for one that `add` did not install."""
    hosts: list[str] = []
    keys: dict[str, str] = {}
    """By variable, the one host that gets its real value."""
    variables: list[str] = []
    """Those whose real values the pack gets."""
    hash: str = ""
    """Of an installed skill's files. Any change but `update`'s or `sync`'s may be somebody else's code."""

    def __post_init__(self) -> None:
        for host in (*self.hosts, *self.keys.values()):
            parse_host(host)

    def in_force(self, config: SkillsConfig) -> GivenGrants:
        """A key whose variable is not set is left out, so that scripts which can do without it still run."""
        closed = config.own_variables()
        keys = tuple(pair for pair in self.keys.items() if os.environ.get(pair[0]) and pair[0] not in closed)
        return GivenGrants((*self.hosts, *self.keys.values()), keys, tuple(self.variables))


class _File(Stored):
    packs: dict[str, SavedGrants]
    """By the pack's real folder. A name would not do, since any project can hold a pack of any name."""


def grants_file() -> Path:
    return own_config_folder() / "grants.json"


def all_saved_grants() -> dict[str, SavedGrants]:
    stored = read_stored(grants_file(), _File, "Mend it, or delete it and run `skillyard setup` again.")
    return stored.packs if stored else {}


def saved_grants(folder: Path, everyones: dict[str, SavedGrants] | None = None) -> SavedGrants:
    """Empty if they were given to a pack from another source, or to one that has been edited since."""
    source = locked.source if (locked := locked_entry(folder)) else ""
    saved = (all_saved_grants() if everyones is None else everyones).get(str(folder))
    if saved and saved.source == source and not (saved.hash and saved.hash != _installed_hash(folder)):
        return saved
    return SavedGrants(source)


def grants_in_force(folders: Iterable[str], config: SkillsConfig) -> dict[str, GivenGrants]:
    """By folder, for those of the packs that have any."""
    everyones = all_saved_grants()
    given = {one: saved_grants(Path(one), everyones).in_force(config) for one in folders if one in everyones}
    return {folder: grants for folder, grants in given.items() if any(grants)}


def drop_other_sources_grants(places: Iterable[tuple[Path, str]]) -> None:
    """For folders that now get files from these sources. A lock that changed back would revive the grants."""
    everyones = all_saved_grants()
    sources = {place.parent.resolve() / place.name: source for place, source in places if everyones}
    for saved_for, saved in everyones.items():
        folder = Path(saved_for)
        if any(sources.get(top, saved.source) != saved.source for top in (folder, *folder.parents)):
            save_grants(folder, None)


def keep_grants_through_update(places: Collection[Path]) -> None:
    """For folders that have just got a new version from their own source."""
    tops = {place.parent.resolve() / place.name for place in places}
    for saved_for, saved in all_saved_grants().items():
        if not tops.isdisjoint((folder := Path(saved_for), *folder.parents)):
            save_grants(folder, saved)


def save_grants(folder: Path, grants: SavedGrants | None) -> None:
    """They hold for the folder as it is now."""
    if grants is None and str(folder) not in all_saved_grants():
        return
    from filelock import FileLock

    if grants and grants.source:
        grants = replace(grants, hash=_installed_hash(folder))
    file = grants_file()
    try:
        make_private_folder(file.parent)
        with FileLock(file.with_suffix(".lock")):
            others = {key: saved for key, saved in all_saved_grants().items() if key != str(folder)}
            write_stored(file, _File(FORMAT, others | ({str(folder): grants} if grants else {})))
    except OSError as error:
        raise SkillUnavailableError(f"The grants could not be saved in {file}: {error.strerror}.") from error


def _installed_hash(folder: Path) -> str:
    with suppress(OSError):
        if held := Project.holding(folder):
            return held[0].hash_of(held[1])
    return "unreadable"
