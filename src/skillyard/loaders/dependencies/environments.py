"""Folders of installed packages. One never changes once it has its name, and a pack only points at it."""

import hashlib
import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from importlib.metadata import distributions
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from skillyard.loaders.dependencies import environments_in, installer, npm, pack_key
from skillyard.loaders.dependencies.pins import Pins
from skillyard.loaders.dependencies.requirements import parse_need
from skillyard.skills.disk import write_whole
from skillyard.skills.errors import SkillUnavailableError
from skillyard.skills.places import remove_tree

KEEP_UNUSED_SECONDS = 7 * 24 * 3600


class Wanted(NamedTuple):
    requirements: list[str]
    constraints: list[str]
    npm: list[str]

    def is_empty(self) -> bool:
        return not (self.requirements or self.npm)

    def prefix(self) -> str:
        # Environments on users' disks are named by this very text.
        python = f"Wanted(requirements={self.requirements!r}, constraints={self.constraints!r})"
        return f"env-{_digest(python, self.npm)}-"

    def is_met_by(self, libraries: str) -> bool:
        return not libraries if self.is_empty() else os.path.basename(libraries).startswith(self.prefix())


class Environments:
    """Makes, assigns and deletes environments for `PackDependencies`, which holds the install lock."""

    def __init__(self, lasting_folder: Path) -> None:
        self._home = Path(environments_in(lasting_folder))
        self._home.mkdir(parents=True, exist_ok=True)

    def provide(self, wanted: Wanted, build: Sequence[str], upgrade: bool, pins: Pins) -> Path:
        made = [path for path in self._home.glob(f"{wanted.prefix()}*/") if has_versions(str(path), pins)]
        if made and not upgrade:
            return max(made, key=os.path.getmtime)
        with self._scratch() as target:
            if wanted.requirements:
                _install_python(target, wanted, build, upgrade, pins.python_versions)
            if wanted.npm:
                npm.install_into(target, wanted.npm, pins.npm_tree)
            versions = _digest(repr(installed_in(str(target))), npm.tree_in(str(target)))
            environment = self._home / (wanted.prefix() + versions)
            if not environment.exists():
                target.rename(environment)
        os.utime(environment)
        return environment

    def obstacle_to(self, wanted: Wanted, build: Sequence[str]) -> str:
        """Why no versions can be found for the packages, or nothing. None is installed."""
        with self._scratch() as target:
            try:
                if wanted.requirements:
                    installer.install_into(
                        target, wanted.requirements, wanted.constraints, build, "--dry-run"
                    )
                if wanted.npm:
                    npm.resolve(target, wanted.npm)
            except SkillUnavailableError as error:
                return error.message.partition("\n")[2] or error.message
        return ""

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="partial-", dir=self._home) as scratch:
            (target := Path(scratch, "libraries")).mkdir()
            yield target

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
        for leftover in self._home.glob("partial-*"):
            remove_tree(str(leftover))


def installed_in(libraries: str) -> dict[str, str]:
    found = distributions(path=[libraries]) if libraries else ()
    return dict(sorted((canonicalize_name(one.name), one.version) for one in found if one.name))


def has_versions(libraries: str, pins: Pins) -> bool:
    """A package that only this system needs has no pin, and one that only another needs is not here."""
    installed = installed_in(libraries) if pins.python_versions else {}
    is_same_python = all(pins.python_versions.get(name, found) == found for name, found in installed.items())
    return is_same_python and (not pins.npm_tree or pins.npm_tree == npm.tree_in(libraries))


def _install_python(
    target: Path, wanted: Wanted, build: Sequence[str], upgrade: bool, versions: dict[str, str]
) -> None:
    pinned = [parse_need(f"{name}=={version}", "skillyard.lock").line() for name, version in versions.items()]
    install = partial(installer.install_into, target, wanted.requirements, wanted.constraints + pinned, build)
    if pinned:
        # The index has nothing to add if uv's cache holds these versions.
        with suppress(SkillUnavailableError):
            return install("--offline")
    return install("--upgrade") if upgrade else install()


def _digest(python: str, for_npm: object) -> str:
    return hashlib.sha256(f"{python}{for_npm or ''}".encode()).hexdigest()[:20]
