"""Folders of installed packages. One never changes once it has its name, and a pack only points at it."""

import hashlib
import os
import tempfile
import time
from collections.abc import Sequence
from importlib.metadata import distributions
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from skillyard.loaders.dependencies import environments_in, pack_key
from skillyard.skills.places import remove_tree

KEEP_UNUSED_SECONDS = 7 * 24 * 3600


class Wanted(NamedTuple):
    requirements: list[str]
    constraints: list[str]

    def prefix(self) -> str:
        return f"env-{_digest(self)}-"

    def is_met_by(self, libraries: str) -> bool:
        return os.path.basename(libraries).startswith(self.prefix()) if self.requirements else not libraries


class Environments:
    """The caller holds the state folder's install lock."""

    def __init__(self, state_folder: Path) -> None:
        self._home = Path(environments_in(state_folder))
        self._home.mkdir(parents=True, exist_ok=True)

    def provide(self, wanted: Wanted, build: Sequence[str], upgrade: bool) -> Path:
        from skillyard.loaders.dependencies.installer import install_into

        if not upgrade and (made := list(self._home.glob(f"{wanted.prefix()}*/"))):
            return max(made, key=os.path.getmtime)
        with tempfile.TemporaryDirectory(prefix="partial-", dir=self._home) as scratch:
            (target := Path(scratch, "libraries")).mkdir()
            install_into(target, *wanted, build, upgrade)
            environment = self._home / (wanted.prefix() + _digest(installed_in(str(target))))
            if not environment.exists():
                target.rename(environment)
        os.utime(environment)
        return environment

    def assign(self, folder: Path, environment: Path | None) -> None:
        pointer = self._home / f"{pack_key(folder)}.pack"
        if environment:
            write_whole(pointer, environment.name.encode())
        else:
            pointer.unlink(missing_ok=True)

    def tidy(self) -> None:
        """An environment outlives its last pack for a while, since a running server may still read it."""
        used = {os.fsdecode(pointer.read_bytes()) for pointer in self._home.glob("*.pack")}
        for environment in list(self._home.glob("env-*/")):
            mark = self._home / f"unused-{environment.name}"
            if environment.name in used:
                mark.unlink(missing_ok=True)
            elif not mark.exists():
                mark.touch()
            elif time.time() - mark.stat().st_mtime > KEEP_UNUSED_SECONDS:
                mark.unlink()
                environment.rename(self._home / f"partial-{os.urandom(4).hex()}")
        for partial in self._home.glob("partial-*"):
            remove_tree(str(partial))


def installed_in(libraries: str) -> dict[str, str]:
    found = distributions(path=[libraries]) if libraries else ()
    return dict(sorted((canonicalize_name(one.name), one.version) for one in found if one.name))


def write_whole(file: Path, content: bytes) -> None:
    with (partial := file.with_suffix(".new")).open("wb") as opened:
        opened.write(content)
        opened.flush()
        os.fsync(opened.fileno())
    partial.replace(file)


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:20]
