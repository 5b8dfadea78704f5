"""Which pack answers at which virtual path.

A path belongs to the first of these: what the operator mounted there, the pack or lone skill of that name,
and the first pack that declared it. Default paths are worked out from names, so they need no table.
"""

import logging
from collections.abc import Iterator
from typing import NamedTuple, Protocol

from skillyard.core.entry import Entry
from skillyard.skills.definition import Pack
from skillyard.skills.errors import SkillNotFoundError, did_you_mean

ROOT = "/toolfs"
RESERVED = f"{ROOT}/skills"
MAX_SEGMENTS = 32
_MAX_PATHS_TO_COMPARE = 500

logger = logging.getLogger("skillyard")


class Mount(NamedTuple):
    """A pack, or a lone skill, at one path."""

    name: str
    version: str
    mount_path: str
    source: str


def segments_of(path: str) -> list[str]:
    """The parts of a virtual path after `/toolfs`. Raises ValueError for what is not one."""
    if path != ROOT and not path.startswith(f"{ROOT}/"):
        raise ValueError(f"it must start with {ROOT}/")
    segments = [segment for segment in path.split("/")[2:] if segment]
    if "." in segments or ".." in segments or not path.isprintable():
        raise ValueError("it cannot hold '.', '..' or control characters")
    if len(segments) > MAX_SEGMENTS:
        raise ValueError(f"it can have at most {MAX_SEGMENTS} parts")
    return segments


def mount_point(path: str) -> str:
    """The one spelling of a path at which something can be mounted. Raises ValueError for any other."""
    try:
        segments = segments_of(path)
        if not segments or segments[0] == "skills":
            raise ValueError(f"{ROOT} itself and {RESERVED} are reserved")
        if "?" in path or "%" in path or "#" in path:
            raise ValueError("it cannot hold '?', '%' or '#'")
    except ValueError as error:
        raise ValueError(f"{path[:200]!r} cannot be a mount path: {error}.") from None
    return "/".join([ROOT, *segments])


class _Registry(Protocol):
    """What the mounts need of the `SkillRegistry` that owns them."""

    packs: dict[str, Pack]
    broken_packs: dict[str, str]
    revision: int

    def get(self, name: str) -> object: ...

    def lookup(self, name: str) -> Entry: ...

    def entries(self, pack: str) -> Iterator[Entry]: ...

    def is_taken(self, name: str) -> bool: ...

    def lone_skills(self) -> list[str]: ...


class Mounts:
    def __init__(self, registry: _Registry) -> None:
        self._registry = registry
        # Both outlive the packs that they name, so that a reload changes no path.
        self._chosen: dict[str, str | None] = {}
        self._claims: dict[str, dict[str, None]] = {}
        self._hints: tuple[int, set[str]] = (-1, set())

    def declare(self, pack: Pack) -> None:
        """Note the path that a pack asks for. One that cannot be a mount path raises ValueError."""
        self._registry.revision += 1
        if not pack.mount_path:
            return
        claimants = self._claims.setdefault(path := mount_point(pack.mount_path), {})
        if pack.id not in claimants and (holder := self.holder(path)) not in (None, pack.id):
            logger.warning("%s is mounted at %s/%s, since %s has %s.", pack.id, ROOT, pack.id, holder, path)
        claimants[pack.id] = None

    def mount(self, name: str, path: str) -> None:
        """Give a pack or a skill a further path."""
        path = mount_point(path)
        if name not in self._registry.packs:
            name = self._registry.lookup(name).definition.name
        if (holder := self.holder(path)) not in (None, name):
            raise ValueError(f"{holder} is mounted at {path}. Unmount it first, or choose another path.")
        self._chosen[path] = name
        self._registry.revision += 1

    def unmount(self, path: str) -> None:
        """Leave a path empty. Its pack stays registered."""
        if self.holder(path := mount_point(path)) is None:
            raise self._nothing_at(path)
        self._chosen[path] = None
        self._registry.revision += 1

    def holder(self, path: str) -> str | None:
        """The name of what is mounted at exactly this path."""
        if path in self._chosen:
            chosen = self._chosen[path]
            return chosen if chosen and self._exists(chosen) else None
        if claimant := self._claimant(path):
            return claimant
        name = path[len(ROOT) + 1 :]
        if pack := self._registry.packs.get(name):
            is_elsewhere = pack.mount_path and self._claimant(mount_point(pack.mount_path)) == name
            return None if is_elsewhere or path == RESERVED else name
        return name if path != RESERVED and (self._is_lone(name) or self._is_broken(name)) else None

    def find(self, segments: list[str]) -> tuple[Mount, list[str]]:
        """The mount with the longest prefix of these segments, and the segments below it."""
        for length in range(len(segments), 0, -1):
            if name := self.holder(path := "/".join([ROOT, *segments[:length]])):
                return self._describe(name, path), segments[length:]
        raise self._nothing_at("/".join([ROOT, *segments]))

    def __iter__(self) -> Iterator[Mount]:
        registry = self._registry
        names = [*registry.packs, *registry.lone_skills()]
        for path in sorted({*self._chosen, *self._claims, *(f"{ROOT}/{name}" for name in names)}):
            name = self.holder(path)
            if name and not self._is_broken(name) and not self._is_emptied(name):
                yield self._describe(name, path)

    def operations(self, name: str) -> "dict[str, Entry]":
        """The skills of a mounted pack or skill, by the last segment of their path."""
        if name not in self._registry.packs:
            return {name: self._registry.lookup(name)}
        entries = self._registry.entries(name)
        return {entry.definition.name.removeprefix(f"{name}."): entry for entry in entries}

    def _claimant(self, path: str) -> str | None:
        if path not in self._claims:
            return None
        packs = self._registry.packs
        for name in self._claims[path]:
            wants_it = (pack := packs.get(name)) and pack.mount_path and mount_point(pack.mount_path) == path
            if wants_it and not self._is_default_of_another(path, name):
                return name if self._chosen.get(path) in (None, name) else None
        return None

    def _is_default_of_another(self, path: str, claimant: str) -> bool:
        name = path[len(ROOT) + 1 :]
        if owner := self._registry.packs.get(name):
            return name != claimant and (not owner.mount_path or mount_point(owner.mount_path) == path)
        return self._is_lone(name)

    def _describe(self, name: str, path: str) -> Mount:
        about = self._registry.packs.get(name) or self._registry.lookup(name).definition
        return Mount(name, about.version, path, about.source)

    def _exists(self, name: str) -> bool:
        return self._registry.is_taken(name) or self._is_broken(name) or bool(self._registry.get(name))

    def _is_broken(self, name: str) -> bool:
        return name in self._registry.broken_packs and not self._registry.is_taken(name)

    def _is_lone(self, name: str) -> bool:
        if not self._registry.is_taken(name) or name in self._registry.packs:
            return False
        definition = self._registry.lookup(name).definition
        return definition.name == name and definition.pack not in self._registry.packs

    def _is_emptied(self, name: str) -> bool:
        # Asking a SKILL.md folder would read all of its scripts.
        pack = self._registry.packs.get(name)
        return bool(pack and pack.source != "folder" and not any(self._registry.entries(name)))

    def _nothing_at(self, path: str) -> SkillNotFoundError:
        registry = self._registry
        if self._hints[0] != registry.revision:
            count = len(registry.packs) + len(self._chosen) + len(registry.lone_skills())
            mounts = self if count <= _MAX_PATHS_TO_COMPARE else ()
            self._hints = registry.revision, {mount.mount_path.split("/")[2] for mount in mounts}
        tops = self._hints[1]
        top = [*path.split("/"), ""][2]
        hint = "" if top in tops else did_you_mean(top, tops)
        return SkillNotFoundError(f"Nothing is mounted at {path[:200]!r}.{hint} {RESERVED} lists the mounts.")
