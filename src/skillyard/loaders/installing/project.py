"""A project's installed skills and its lock, which change together or not at all."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self

from msgspec.structs import replace

from skillyard.loaders.dependencies import pack_key
from skillyard.loaders.dependencies.pins import Pins
from skillyard.loaders.installing.contents import Contents, check_path, hash_of_folder
from skillyard.loaders.installing.lock import LOCK, Lock, Locked, read_lock
from skillyard.loaders.stored import FORMAT, Stored, read_stored, write_stored
from skillyard.skills.disk import make_private_folder, release_lock, take_lock
from skillyard.skills.errors import SkillUnavailableError, SkillValidationError
from skillyard.skills.places import remove_tree

_PLUGIN_CODE = "plugin-code"
_STAGING = ".installing"


class _Receipts(Stored):
    """What was last installed here. The lock cannot say, since a teammate may have changed it since."""

    folder: str
    hashes: dict[str, str]


class InstalledFolders(NamedTuple):
    """The real folders of an installed skill. They differ if it comes with its plugin's code."""

    top: Path
    pack: Path


class Project:
    """Knows where a project's skills and lock lie. The home folder is the project of `--global`."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.agents = root / ".agents"
        self.skills = self.agents / "skills"
        self.lock_file = (self.agents if root == Path.home().resolve() else root) / LOCK

    @classmethod
    def holding(cls, folder: Path) -> tuple[Self, str] | None:
        """The project that would have installed a pack's real folder, and the pack's name there."""
        for root in (*folder.parents, Path.home().resolve()):
            # People link .agents/skills to another agent's folder, or to their dotfiles.
            for kind in ("skills", _PLUGIN_CODE) if (root / ".agents").is_dir() else ():
                if (top := (root / ".agents" / kind).resolve()) in folder.parents:
                    return cls(root), folder.relative_to(top).parts[0]
        return None

    def folder_of(self, name: str) -> Path:
        """The real folder of the pack, by which its packages and grants are kept."""
        return (self.skills / name).resolve()

    def folders_of(self, name: str) -> InstalledFolders:
        skill, with_plugin = self.places_of(name)
        return InstalledFolders((with_plugin if skill.is_symlink() else skill).resolve(), skill.resolve())

    def places_of(self, name: str) -> tuple[Path, Path]:
        """A skill with its plugin's code lies in the second, and the first is a link to it."""
        return self.skills / name, self.agents / _PLUGIN_CODE / name

    def hash_of(self, name: str) -> str:
        """Of what is there now, or nothing."""
        skill, with_plugin = self.places_of(name)
        is_ours = skill.is_symlink() and skill.resolve().is_relative_to(with_plugin.resolve())
        folders = [place for place in (with_plugin, skill)[: 1 if is_ours else 2] if os.path.lexists(place)]
        if len(folders) > 1 or any(place.is_symlink() or not place.is_dir() for place in folders):
            return "not what was installed"
        return hash_of_folder(str(folders[0])) if folders else ""

    @contextmanager
    def changing(self, lasting_folder: Path) -> Iterator["ProjectEdit"]:
        """One command at a time. Whatever has not been committed on the way out leaves no trace."""
        try:
            self._check_links()
            with _exclusively(self.root), ExitStack() as cleaning:
                for folder in (self.agents, self.skills, self.agents / _PLUGIN_CODE):
                    if not os.path.lexists(folder) or folder.name == _PLUGIN_CODE:
                        cleaning.callback(_remove_if_empty, folder)
                remove_tree(staging := str(self.agents / _STAGING))
                cleaning.callback(remove_tree, staging)
                yield ProjectEdit(self, lasting_folder / "installed" / f"{pack_key(self.root)}.json")
        except BrokenPipeError:
            raise
        except OSError as error:
            raise SkillUnavailableError(
                f"Nothing was changed, since a file could not be used: {error}."
            ) from error

    def _check_links(self) -> None:
        """A cloned project brings its links along with its lock, and could aim them at any folder."""
        if self.root == Path.home().resolve():
            return
        for folder in (self.agents, self.skills, self.agents / _PLUGIN_CODE):
            real = Path(os.path.realpath(folder))
            is_inside = real.is_relative_to(self.root)
            if not is_inside or ".git" in map(str.lower, real.relative_to(self.root).parts):
                raise SkillValidationError(
                    f"Nothing was changed, since {folder} is a link to {real}, which is not among the "
                    "project's files. Remove the link. For skills in every project, pass --global."
                )


class ProjectEdit:
    """New versions of skills wait in a staging folder, where no server looks, until `commit`."""

    def __init__(self, project: Project, receipts_file: Path) -> None:
        self.project = project
        self._lock = read_lock(project.lock_file)
        self.locked = dict(self._lock.skills)
        """The lock's skills as they will be."""
        self._receipts_file = receipts_file
        receipts = read_stored(receipts_file, _Receipts, "Delete it.")
        self.receipts = dict(receipts.hashes) if receipts else {}
        self._old_receipts = dict(self.receipts)
        self._staging = project.agents.resolve() / _STAGING
        self._staged: dict[str, str | None] = {}
        """By name, the `inner` of its new contents, or None if it is to go."""
        self._replaces: dict[str, str] = {}

    def is_edited(self, name: str, present_hash: str) -> bool:
        locked = self._lock.skills.get(name)
        return present_hash not in ("", locked and locked.hash, self.receipts.get(name))

    def stage(self, name: str, contents: Contents, present_hash: str) -> InstalledFolders:
        """Gives the folders in which the new version can be looked at."""
        contents.write(str(folder := self._staging / "new" / name))
        self._staged[name], self._replaces[name] = contents.inner and check_path(contents.inner), present_hash
        self.receipts[name] = contents.hash
        return InstalledFolders(folder, folder / contents.inner)

    def stage_removal(self, name: str, present_hash: str) -> None:
        self._staged[name], self._replaces[name] = None, present_hash
        self.locked.pop(name, None)
        self.receipts.pop(name, None)

    def commit(self) -> list[Path]:
        """Gives the real folders that held a pack and no longer do."""
        gone_or_replaced = [
            name for name in self._staged if self._replaces[name] or self._staged[name] is None
        ]
        earlier = [self.project.folder_of(name) for name in gone_or_replaced]
        for name, expected in self._replaces.items():
            if self.project.hash_of(name) != expected:
                raise SkillUnavailableError(f"{name} was edited just now, so nothing was changed.")
        with ExitStack() as undo:
            for name, inner in self._staged.items():
                self._swap(name, inner, undo.callback)
            if self.locked != self._lock.skills:
                write_stored(self.project.lock_file, Lock(FORMAT, self.locked))
            undo.pop_all()
        if self.receipts != self._old_receipts:
            # Without receipts, `sync` only takes more skills for edited than are.
            with suppress(OSError):
                make_private_folder(self._receipts_file.parent)
                write_stored(
                    self._receipts_file, _Receipts(FORMAT, self.project.root.as_uri(), self.receipts)
                )
        return [folder for folder in earlier if not folder.is_dir()]

    def _swap(self, name: str, inner: str | None, on_failure: Callable[..., object]) -> None:
        def move(source: Path, target: Path) -> None:
            if not target.parent.is_dir():
                target.parent.mkdir(parents=True)
            source.rename(target)
            on_failure(target.rename, source)

        skill, with_plugin = places = self.project.places_of(name)
        for place in filter(os.path.lexists, places):
            move(place, self._staging / "old" / place.parent.name / name)
        if inner is not None:
            move(self._staging / "new" / name, with_plugin if inner else skill)
        if inner:
            link = self._staging / "new" / name
            link.symlink_to(os.path.relpath(with_plugin.resolve() / inner, skill.parent.resolve()), True)
            move(link, skill)


def locked_entry(folder: Path) -> Locked | None:
    """What the lock says of the installed skill that is, or holds, a pack's real folder."""
    if not (held := Project.holding(folder)):
        return None
    return read_lock(held[0].lock_file).skills.get(held[1])


def pin_packages(folder: Path, pins: Pins, lasting_folder: Path) -> None:
    """Note a pack's packages in the lock that pins the pack, if there is one."""
    if held := Project.holding(folder):
        project, name = held
        if project.folder_of(name) == folder and locked_entry(folder):
            with project.changing(lasting_folder) as change:
                if name in change.locked:
                    change.locked[name] = replace(
                        change.locked[name], packages=None if pins == Pins() else pins
                    )
                    change.commit()


@contextmanager
def _exclusively(folder: Path) -> Iterator[None]:
    """The folder itself is locked, so that no file is left in the project for it."""
    with ExitStack() as stack:
        with suppress(OSError):  # Some network file systems lock only files.
            stack.callback(release_lock, take_lock(folder, wait=True))
        yield


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
