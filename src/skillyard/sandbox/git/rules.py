"""Which entries of a repository a worker may change: all but those that make git run a program.

The rules go by name, so they also hold for repositories that are nested, or made while the worker runs.
"""

import errno
import os
import re
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from skillyard.sandbox.git.config import MAX_FILE_BYTES, is_harmless_change, read_settings, read_text
from skillyard.sandbox.names import RUN_BY_GIT_NAMES
from skillyard.skills.places import is_within, within_any

_USERS_CONFIGS = ("~/.gitconfig", "~/.config/git/config")
_REBASE_PLAN = "git-rebase-todo"
_SETTINGS = frozenset(["config", "config.worktree", "hooks", "commondir"])
"""In a git folder, these name programs, or lead git to another folder's settings."""
_OBEYED = _SETTINGS | {"attributes", "alternates", "strategy", _REBASE_PLAN}
_NAMED_BY_USERS = ("refs", "logs")
"""Below these, `config` is only the name of a branch."""
_SYMLINK_PROBE = re.compile(r"t\w{6}")
"""`git init` makes such a link, to learn whether the file system has links."""
_PLAIN_REBASE_STEP = re.compile(r"\s*(?:#|$|(?:pick|reword|edit|squash|fixup|drop|noop|[presfd])(?:\s|$))")
_REMEMBERED_SECONDS = 1
"""The user may give a repository new hooks while a session is open."""


class GitRules:
    """One worker's rules. `Protection` asks them about real paths inside the folders that it guards."""

    def __init__(self) -> None:
        self._own: set[str] = set()
        """The git folders that this worker made."""
        self._new_worktree = ""
        self._leaving = "", ""
        """As `worktree_around` gave it, the worktree whose link was last removed. Its files go next."""
        self._run_by_git: dict[str, tuple[str, ...]] = {}
        self._known_until = 0.0

    def protects(self, place: str) -> bool:
        """Whether the file or folder must keep its content and mode."""
        folder, name = os.path.split(place)
        if (inner := _below_dot_git(place)) is not None:
            if not inner:
                return not (place in self._own and os.path.isdir(place))
            if inner[0] not in _NAMED_BY_USERS and not _OBEYED.isdisjoint(inner):
                return True
            return within_any(place, self._run_from(folder))
        if RUN_BY_GIT_NAMES.match(name) and self._is_users_repository(folder):
            return True
        return within_any(place, self._run_from(folder)) or _is_setting_of_bare_repository(place)

    def may_replace(self, place: str, call: str) -> bool:
        """Whether the system call may make, open, move or remove the entry."""
        folder, name = os.path.split(place)
        inner = _below_dot_git(place)
        if call == "unlinkat" and (name == _REBASE_PLAN or within_any(place, self._own)):
            return True
        if call == "unlinkat" and inner is not None and _is_link_of_worktree(place, inner):
            self._leaving = self._leaving if inner else _with_main_work_tree(folder)
            return True
        if call != "mkdirat" and any(path.startswith(f"{place}/") for path in self._run_from(folder)):
            return False  # Another folder in this one's place would bring its own hooks.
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
            return b"../..\n"
        if place.endswith("/.git") and read_text(f"{self._new_worktree}/gitdir").strip() == place:
            if os.listdir(os.path.dirname(place)):  # It could hold hooks that were written beforehand.
                return None
            self._run_by_git.clear()
            return os.fsencode(f"gitdir: {self._new_worktree}\n")
        return None

    def worktree_around(self, place: str) -> tuple[str, str]:
        """The linked worktree that holds a file, and the main work tree. Both are empty if none does."""
        if _below_dot_git(place) is not None:
            return "", ""
        if self._leaving[0] and is_within(place, self._leaving[0]):
            return self._leaving
        folder = os.path.dirname(place)
        while folder != "/" and not os.path.lexists(f"{folder}/.git"):
            folder = os.path.dirname(folder)
        return _with_main_work_tree(folder)

    @contextmanager
    def moving(self, old: str, new: str, folder: int, is_plain_rename: bool) -> Iterator[None]:
        """Surrounds a rename or a hard link, and refuses it with an OSError. `folder` holds `new`."""
        if _below_dot_git(old) is not None or _below_dot_git(new) is not None:
            # A folder could carry settings in or out, and a link could lead git to others.
            is_unusual = any(os.path.islink(each) or os.path.isdir(each) for each in (old, new))
            if is_unusual:
                raise OSError(errno.EXDEV, new)
        if os.path.isdir(old) or os.path.isdir(new):
            # What is known of a place must not pass to the repository that moves there.
            self._run_by_git.clear()
            moved = {new + path.removeprefix(old) for path in self._own if is_within(path, old)}
            self._own = {path for path in self._own if not within_any(path, (old, new))}
            self._own |= moved if is_plain_rename and not os.path.lexists(new) else set()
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
        if (now := time.monotonic()) > self._known_until:
            self._run_by_git, self._known_until = {}, now + _REMEMBERED_SECONDS
        if (known := self._run_by_git.get(folder)) is None:
            parent = os.path.dirname(folder)
            known = self._run_from(parent) if parent != folder else ()
            if os.path.lexists(f"{folder}/.git"):
                known = (*known, *run_by_repository(folder))
            if self._is_users_repository(folder):
                known = (*known, f"{folder}/.husky", f"{folder}/.githooks")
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
    paths, hook_folders = [f"{shared}/config"], [f"{shared}/hooks"]
    for key, value in (*read_settings(f"{shared}/config"), *read_settings(f"{own}/config.worktree")):
        if key == "core.hookspath":
            hook_folders.append(os.path.join(top, os.path.expanduser(value)))
        elif key == "include.path":
            paths.append(value)
        elif key.startswith(("filter.", "diff.", "merge.", "credential.", "core.", "gpg.")):
            named = (os.path.join(top, word.strip("!'")) for word in value.split())
            paths += filter(os.path.isfile, named)
    for file in _USERS_CONFIGS:
        stated = dict(read_settings(os.path.expanduser(file))).get("core.hookspath")
        hook_folders += [os.path.join(top, os.path.expanduser(stated))] if stated else []
    for folder in hook_folders:
        with suppress(OSError):
            paths += [entry.path for entry in os.scandir(folder) if entry.is_symlink()]
    found = map(os.path.realpath, paths + hook_folders)
    return [path for path in found if path != top]


def _with_main_work_tree(top: str) -> tuple[str, str]:
    own, shared = git_folders_of(top)
    return (top, os.path.dirname(shared)) if own != shared and shared.endswith("/.git") else ("", "")


def _is_link_of_worktree(place: str, inner: list[str]) -> bool:
    """`git worktree remove` removes these two. Without them git finds fewer settings, and never others."""
    if inner:
        return inner[0] == "worktrees" and inner[2:] == ["commondir"]
    return "/worktrees/" in read_text(place)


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
    if sys.platform != "linux":
        raise OSError(errno.ENOSYS, name)
    with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_FILE_BYTES:
            raise PermissionError(errno.EACCES, name)
        return file.read(MAX_FILE_BYTES), status.st_mode & 0o666


def _replace_entry(folder: int, name: str, content: bytes, mode: int) -> None:
    """With a new file, which no worker has had open."""
    if sys.platform != "linux":
        raise OSError(errno.ENOSYS, name)
    fresh = f"{name}.{os.urandom(8).hex()}"
    with open(os.open(fresh, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder), "wb") as file:
        os.fchmod(file.fileno(), mode)
        file.write(content)
    os.rename(fresh, name, src_dir_fd=folder, dst_dir_fd=folder)
