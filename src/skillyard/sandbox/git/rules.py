"""Which entries of a repository a worker may change: all but those that make git run a program.

The rules go by name, so they also hold for repositories that are nested, or made while the worker runs.
"""

import errno
import os
import re
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from skillyard.sandbox.git.config import MAX_FILE_BYTES, is_harmless_change, read_settings, read_text
from skillyard.sandbox.names import RUN_BY_GIT_NAMES
from skillyard.skills.places import within_any

_REBASE_PLAN = "git-rebase-todo"
_SETTINGS = frozenset(["config", "config.worktree", "hooks", "commondir"])
"""In a git folder, these name programs, or lead git to another folder's settings."""
_OBEYED = _SETTINGS | {"attributes", "alternates", "strategy", _REBASE_PLAN}
_NAMED_BY_USERS = ("refs", "logs")
"""Below these, `config` is only the name of a branch."""
_SYMLINK_PROBE = re.compile(r"t\w{6}")
"""`git init` makes such a link, to learn whether the file system has links."""
_PLAIN_REBASE_STEP = re.compile(r"\s*(?:#|$|(?:pick|reword|edit|squash|fixup|drop|noop|[presfd])(?:\s|$))")
_MAX_REMEMBERED_FOLDERS = 50_000


class GitRules:
    """One worker's rules. `Protection` asks them about real paths inside the folders that it guards."""

    def __init__(self) -> None:
        self._own: set[str] = set()
        """The git folders and worktree links that this worker made."""
        self._new_worktree = ""
        self._run_by_git: dict[str, tuple[str, ...]] = {}

    def protects(self, place: str) -> bool:
        """Whether the file or folder must keep its content and mode."""
        folder, name = os.path.split(place)
        if (inner := _below_dot_git(place)) is not None:
            if not inner:
                return not (place in self._own and os.path.isdir(place))
            return inner[0] not in _NAMED_BY_USERS and not _OBEYED.isdisjoint(inner)
        if RUN_BY_GIT_NAMES.match(name) and self._is_users_repository(folder):
            return True
        return within_any(place, self._run_from(folder)) or _is_setting_of_bare_repository(place)

    def may_replace(self, place: str, call: str) -> bool:
        """Whether the system call may make, open, move or remove the entry."""
        folder, name = os.path.split(place)
        inner = _below_dot_git(place)
        if call == "unlinkat" and (name == _REBASE_PLAN or within_any(place, self._own)):
            return True
        if call == "mkdirat" and inner == []:
            if not os.path.lexists(place):
                self._own.add(place)
            return True
        if call == "symlinkat" and inner is not None:
            return len(inner) == 1 and bool(_SYMLINK_PROBE.fullmatch(name))
        if call == "openat" and self.content_for(place):
            return True
        if call == "renameat2" and name in ("config", _REBASE_PLAN) and os.path.lexists(f"{place}.lock"):
            return True  # `moving` decides, by the content.
        if inner is None and name == "HEAD" and not os.path.lexists(place):
            # git would take this folder for a bare repository, and obey the settings that wait in it.
            return not any(os.path.lexists(f"{folder}/{setting}") for setting in _SETTINGS)
        if call == "openat" and inner and inner[0] == "worktrees" and inner[2:] == ["gitdir"]:
            self._new_worktree = folder
        return inner != [] and not self.protects(place)

    def content_for(self, place: str) -> bytes | None:
        """For the two links that `git worktree add` makes, the only text that they may have."""
        if not self._new_worktree or os.path.lexists(place):
            return None
        if place == f"{self._new_worktree}/commondir":
            self._own.add(place)
            return b"../..\n"
        if place.endswith("/.git") and read_text(f"{self._new_worktree}/gitdir").strip() == place:
            self._own.add(place)
            return os.fsencode(f"gitdir: {self._new_worktree}\n")
        return None

    @contextmanager
    def moving(self, old: str, new: str, folder: int, is_plain_rename: bool) -> Iterator[None]:
        """Surrounds a rename or a hard link, and refuses it with an OSError. `folder` holds `new`."""
        if _below_dot_git(old) is not None or _below_dot_git(new) is not None:
            # A folder could carry settings in or out, and a link could lead git to others.
            is_unusual = any(os.path.islink(each) or os.path.isdir(each) for each in (old, new))
            if is_unusual:
                raise OSError(errno.EXDEV, new)
        if self.protects(old):
            raise PermissionError(errno.EACCES, old)
        if not self.protects(new):
            yield
            return
        name = os.path.basename(new)
        if not (is_plain_rename and old == f"{new}.lock"):
            raise PermissionError(errno.EACCES, new)
        content, mode = _read_entry(folder, f"{name}.lock")
        if not self._is_harmless(new, os.fsdecode(content)):
            raise PermissionError(errno.EACCES, new)
        # The worker may still hold its file open, and another worker could swap it just before the move.
        _replace_entry(folder, f"{name}.lock", content, mode)
        yield
        _replace_entry(folder, name, content, mode)

    def _is_harmless(self, place: str, text: str) -> bool:
        folder, name = os.path.split(place)
        if name == _REBASE_PLAN:
            return all(map(_PLAIN_REBASE_STEP.match, text.split("\n")))
        if not os.path.isfile(f"{folder}/HEAD") and folder not in self._own:
            return False
        if os.path.basename(folder) != ".git" and not os.path.lexists(place):
            self._own.add(place)  # The first config of a bare repository
        return is_harmless_change(read_text(place), text, not self._own.isdisjoint((folder, place)))

    def _is_users_repository(self, folder: str) -> bool:
        return os.path.lexists(dot_git := f"{folder}/.git") and dot_git not in self._own

    def _run_from(self, folder: str) -> tuple[str, ...]:
        """The paths outside their git folders that this folder's repositories run or obey."""
        if (known := self._run_by_git.get(folder)) is None:
            if len(self._run_by_git) > _MAX_REMEMBERED_FOLDERS:
                self._run_by_git.clear()
            parent = os.path.dirname(folder)
            known = self._run_from(parent) if parent != folder else ()
            if self._is_users_repository(folder):
                known = (*known, *run_by_repository(folder))
            self._run_by_git[folder] = known
        return known


def git_folders_of(top: str) -> tuple[str, str]:
    """The git folder of the work tree at `top`, and the one that it shares with other worktrees."""
    own = f"{top}/.git"
    if pointer := read_text(own).removeprefix("gitdir:").strip():
        own = os.path.join(top, pointer)
    return os.path.realpath(own), os.path.realpath(os.path.join(own, read_text(f"{own}/commondir").strip()))


def run_by_repository(top: str) -> list[str]:
    """Real paths: hooks wherever they lie, included config files, and files that its settings name."""
    own, shared = git_folders_of(top)
    paths, hook_folders = [f"{top}/.husky", f"{top}/.githooks", f"{shared}/config"], [f"{shared}/hooks"]
    for key, value in (*read_settings(f"{shared}/config"), *read_settings(f"{own}/config.worktree")):
        if key == "core.hookspath":
            hook_folders.append(os.path.join(top, os.path.expanduser(value)))
        elif key == "include.path":
            paths.append(value)
        elif key.startswith(("filter.", "diff.", "merge.", "credential.", "core.", "gpg.")):
            named = (os.path.join(top, word.strip("!'")) for word in value.split())
            paths += filter(os.path.isfile, named)
    for folder in hook_folders:
        with suppress(OSError):
            paths += [entry.path for entry in os.scandir(folder) if entry.is_symlink()]
    return [path for path in map(os.path.realpath, paths + hook_folders) if path != top]


def _below_dot_git(place: str) -> list[str] | None:
    """The names after the first `.git` in the path, in lower case. None if there is no `.git` in it."""
    _, found, rest = f"{place.lower()}/".partition("/.git/")
    return rest.split("/")[:-1] if found else None


def _is_setting_of_bare_repository(place: str) -> bool:
    parts = place.split("/")
    if _SETTINGS.isdisjoint(parts):
        return False
    holders = ("/".join(parts[:at]) for at, name in enumerate(parts) if name in _SETTINGS)
    return any(os.path.lexists(f"{holder}/HEAD") for holder in holders)


def _read_entry(folder: int, name: str) -> tuple[bytes, int]:
    assert sys.platform == "linux"
    with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_FILE_BYTES:
            raise PermissionError(errno.EACCES, name)
        return file.read(MAX_FILE_BYTES), status.st_mode & 0o666


def _replace_entry(folder: int, name: str, content: bytes, mode: int) -> None:
    """With a new file, which no worker has had open."""
    assert sys.platform == "linux"
    fresh = f"{name}.{os.urandom(8).hex()}"
    with open(os.open(fresh, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder), "wb") as file:
        os.fchmod(file.fileno(), mode)
        file.write(content)
    os.rename(fresh, name, src_dir_fd=folder, dst_dir_fd=folder)
