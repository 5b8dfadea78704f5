"""skillyard.lock: where each installed skill came from. It may come from anyone, with a cloned project."""

import os
import re
from pathlib import Path

from msgspec import Struct

from skillyard.loaders.dependencies.pins import Pins
from skillyard.loaders.installing.addresses import Address, check_ref, is_url
from skillyard.loaders.manifest import PACK_NAME
from skillyard.loaders.stored import FORMAT, Stored, read_stored

LOCK = "skillyard.lock"


class Locked(Struct, omit_defaults=True):
    source: str
    """A git URL, or a folder. One inside the project starts with `./`."""
    path: str
    """The skill's folder in the source."""
    hash: str
    """`sha256:`, then the SHA-256 of what `sha256sum` prints for all its files, in the order of their
    paths."""
    ref: str = ""
    """What `update` follows. With none, the default branch."""
    commit: str = ""
    """Absent for a plain folder or uncommitted changes. `sync` then needs the folder as it was, or the
    cache."""
    packages: Pins | None = None
    """The packages that were installed for it, beyond those that its own files declare."""

    def __post_init__(self) -> None:
        if not (is_url(self.source) or self.source.startswith("./") or os.path.isabs(self.source)):
            raise ValueError("`source` must be a git URL or a folder")
        if not re.fullmatch(r"([0-9a-f]{40}|[0-9a-f]{64})?", self.commit):
            raise ValueError("`commit` must be a whole commit id")

    def address(self, project: Path, ref: str) -> Address:
        location = self.source if is_url(self.source) else os.path.realpath(project / self.source)
        return Address(location, check_ref(ref))


class Lock(Stored):
    skills: dict[str, Locked]

    def __post_init__(self) -> None:
        for name in self.skills:
            if not PACK_NAME.fullmatch(name):
                raise ValueError(f"{name[:200]!r} cannot name a skill")


def read_lock(file: Path) -> Lock:
    repair = "Mend it, or take it from version control. After a merge, look for conflict markers."
    return read_stored(file, Lock, repair) or Lock(FORMAT, {})
