"""The one path check: what a path argument may name, and what stays closed inside a granted folder."""

import asyncio
import os
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import PurePath
from typing import NamedTuple

from skillyard.sandbox.changes.history import ChangeHistory
from skillyard.sandbox.git.credentials import without_credentials
from skillyard.sandbox.git.rules import GitRules
from skillyard.sandbox.names import CONFIG_NAMES, OBEYED_NAMES, SECRET_NAMES, instructs_agents, is_secret_name
from skillyard.sandbox.secret_search import SecretSearch
from skillyard.sandbox.system import interpreter_paths
from skillyard.skills.config import Location, SkillsConfig
from skillyard.skills.errors import SkillPermissionError, SkillValidationError
from skillyard.skills.paths import STAGED_MODES, PathMode
from skillyard.skills.places import around, is_within, within_any


class Closed(NamedTuple):
    """The exceptions inside some grants. `Policy` explains each."""

    hidden: tuple[str, ...]
    read_only: tuple[str, ...]
    guarded: tuple[str, ...]


def real_path(path: Location, base: str = "") -> str:
    return os.path.realpath(os.path.join(base, os.path.expanduser(path)))


class Workspace:
    """The folder in which a user's calls work, with the other paths that are open or closed to them."""

    def __init__(self, config: SkillsConfig, part_of: "Workspace | None" = None) -> None:
        self.is_personal = part_of is not None
        """Whether it is one user's part of a server's workspace. Nothing above it is that user's."""
        self.base = real_path(config.workspace or os.curdir)
        """Where relative paths start."""
        if not os.path.isdir(self.base):
            raise ValueError(f"The workspace {self.base} is not a folder. Make it, or name another.")
        self._home = real_path("~")
        too_wide = config.workspace is None and is_within(self._home, self.base)
        self.root = None if too_wide else self.base
        self.opened = tuple(map(real_path, config.write_paths))
        """A protected path that the operator has named here is not protected."""
        # A file in the workspace needs no grant of its own, and with one it could not be replaced.
        more = [
            path for path in self.opened if too_wide or os.path.isdir(path) or not is_within(path, self.base)
        ]
        self.writable = [*filter(None, [self.root]), *more]
        self.readable = [*self.writable, *map(real_path, config.read_paths)]
        self.secrets = [str(config.cache_home()), *map(real_path, config.closed_paths())]
        if config.audit_dir is not None and is_within(self.base, str(config.audit_folder())):
            raise ValueError(f"audit_dir is closed to skills, so it cannot hold the workspace {self.base}.")
        self.unfinished_outputs = str(config.lasting_folder() / "outputs")
        """Where calls make their outputs, so that no other call sees them."""
        records = str(config.lasting_folder() / "changes")
        self.history: ChangeHistory | None = ChangeHistory(
            records, self.base, config.undo_limit_mb, config.undo_days, self._find_secrets
        )
        """None for a temporary workspace, whose changes are not recorded."""
        self.history.left_out.append(str(config.cache_home()))  # Each script's HOME lies there.
        self._prefix = real_path(sys.prefix)
        self._search = SecretSearch(config.secret_depth, self.secrets)
        self._unchangeable: set[str] = part_of._unchangeable if part_of else set()
        self.made_by_agent: set[str] = set()
        """Files such as a Makefile that the `workspace` pack made. They are not yet the user's own."""
        self.editing = threading.Lock()
        """Held while a file is read in order to be written back."""
        for path in (*interpreter_paths(), self._prefix, *map(real_path, config.skill_paths)):
            self.protect(path)

    def protect(self, folder: str) -> None:
        """Keep skills from changing a folder of code, unless it is where they are meant to work."""
        covering = {folder, *map(str, PurePath(folder).parents)}
        if covering.isdisjoint(self._unchangeable) and not is_within(self.base, folder):
            self._unchangeable.add(folder)

    def note_made(self, paths: Iterable[str]) -> None:
        self.made_by_agent.update(path for path in paths if CONFIG_NAMES.match(os.path.basename(path)))

    def roots_for(self, mode: PathMode) -> list[str]:
        """Where a path argument may lie."""
        return self.readable if mode == "input" else self.writable

    def private_folders(self) -> list[str]:
        """What must stay closed even if it lies in a system folder, as /usr/src/app does."""
        return [
            path for path in (*self.readable, self.base, self._home, *self.secrets) if path.count("/") > 1
        ]

    def checker(
        self, more_tops: Iterable[str] = (), *, for_agent: bool = False, staging: Sequence[str] = ()
    ) -> Callable[[str, PathMode, list[str] | None], str]:
        """Gives, for one call, the real path that an argument names. With no roots, it may lie anywhere.

        `for_agent` is for the `workspace` pack, which may change by path what its shell may change.
        `staging` holds the private folders of the call's callers, which are open wherever they lie.
        """
        return partial(self._check, [*self.readable, *more_tops], cache(self._protected), for_agent, staging)

    def _check(
        self,
        all_tops: list[str],
        protected: Callable[[tuple[str, ...]], tuple[list[str], list[str]]],
        for_agent: bool,
        staging: Sequence[str],
        text: str,
        mode: PathMode,
        roots: list[str] | None,
    ) -> str:
        try:
            path = real_path(text, self.base)
        except ValueError as error:
            raise SkillValidationError(f"{text!r} is not a path: {error}.") from error
        if roots is not None and not within_any(path, (*roots, *staging)):
            raise SkillPermissionError(self._outside(text, mode))
        tops = (*self.readable, *self.opened, *staging)
        named = max((top for top in tops if is_within(path, top)), key=len, default="")
        parts = path.removeprefix(named).split(os.sep)
        hidden, read_only = protected((*(top for top in all_tops if is_within(path, top)), self._home))
        # A folder that the operator named is open, even under a name such as ~/.local.
        read_only = [place for place in read_only if not is_within(named, place)]
        is_hidden = within_any(path, hidden) or (path != named and without_credentials(path) is not None)
        if (is_hidden and named not in staging) or any(map(SECRET_NAMES.match, parts)):
            raise SkillPermissionError(
                f"{text} holds secrets, so no skill may use it. Pass a copy of what it needs."
            )
        if for_agent:
            read_only = [place for place in read_only if place not in self.made_by_agent]
        if mode != "input" and (within_any(path, read_only) or _is_obeyed(path, named, for_agent)):
            raise SkillPermissionError(
                f"{text} is code or configuration, which no skill may change. Write elsewhere, or open it "
                "by naming it in write_paths."
            )
        if mode == "output" and path in all_tops:
            raise SkillValidationError(f"{text} cannot be an output as a whole. Name a file or folder in it.")
        if mode not in STAGED_MODES and not (os.path.isfile(path) or os.path.isdir(path)):
            raise SkillValidationError(
                f"There is no file or folder {text}. Relative paths start at {self.base}."
            )
        return path

    async def find_closed(self, read: list[str], write: list[str], code: Sequence[str] = ()) -> Closed:
        """As `closed_within`, but the search of a large tree holds up no other call."""
        if all(self._search.is_quick(path) or not os.path.isdir(path) for path in (*read, *write)):
            return self.closed_within(read, write, code)
        return await asyncio.to_thread(self.closed_within, read, write, code)

    def quick_version(self, granted: list[str]) -> object:
        """Changes whenever what is closed in these paths may have. None if that takes time to tell."""
        if not all(map(self._search.is_quick, folders := list(filter(os.path.isdir, granted)))):
            return None
        watched = [*folders, *(secret for top in folders for secret in self._search.below(top))]
        watched += [path for path in self.secrets if within_any(path, folders)]
        return len(self._unchangeable), [(path, _identity(path)) for path in watched]

    def closed_within(self, read: Iterable[str], write: Iterable[str], code: Iterable[str] = ()) -> Closed:
        """`code` is read too. It is a pack's own, or its libraries, so it is searched only at the top."""
        read, write = list(read), list(write)
        searched = {path for path in (*read, *write) if os.path.isdir(path)}
        found = [secret for top in searched for secret in self._search.below(top)]
        read += code
        folders = [path for path in (*read, *write) if os.path.isdir(path)]
        tops = [top for top in (*self.readable, self._home) if within_any(top, folders)]
        enclosing = [top for top in self.readable if any(is_within(path, top) for path in write)]
        hidden, read_only = self._protected({*folders, *tops, *enclosing})
        # Some people name a virtual environment `.env`.
        hidden += [path for path in found if not is_within(self._prefix, path) and path not in self.opened]
        for path in _outermost(path for path in hidden if within_any(path, folders)):
            # A pack's libraries lie in Skillyard's own folder, which is otherwise closed.
            if opened := [inner for inner in read if inner != path and is_within(inner, path)]:
                hidden = [other for other in hidden if other != path] + around(path, opened)
                read_only.append(path)
        hidden = _outermost(path for path in hidden if within_any(path, folders))
        read_only = _outermost(path for path in read_only if within_any(path, write))
        guarded = {path for path in (*folders, *tops) if within_any(path, write)}
        return Closed(tuple(hidden), tuple(read_only), tuple(sorted(guarded)))

    def _find_secrets(self) -> Callable[[str], bool]:
        """By name too, since a file that has been removed is no longer found."""
        folders = list(filter(os.path.isdir, self.writable))
        hidden = [
            *self._protected(folders)[0],
            *(path for top in folders for path in self._search.below(top)),
        ]
        hidden = [path for path in hidden if not is_within(self.base, path)]

        def is_secret(path: str) -> bool:
            top = max(
                (top for top in (*self.writable, *self.opened) if is_within(path, top)), key=len, default=""
            )
            return within_any(path, hidden) or any(
                map(SECRET_NAMES.match, path.removeprefix(top).split(os.sep))
            )

        return is_secret

    def _protected(self, folders: Iterable[str]) -> tuple[list[str], list[str]]:
        """Real paths, since a link such as `.env -> settings/live` makes its target the secret."""
        hidden, read_only = [], list(self._unchangeable)
        for folder in folders:
            with suppress(OSError):
                for name in os.listdir(folder):
                    if is_secret_name(name):
                        hidden.append(os.path.realpath(os.path.join(folder, name)))
                    elif OBEYED_NAMES.match(name) or CONFIG_NAMES.match(name):
                        read_only.append(os.path.realpath(os.path.join(folder, name)))
        hidden, read_only = (
            [path for path in each if path not in self.opened] for each in (hidden, read_only)
        )
        return [*self.secrets, *hidden], read_only

    def _outside(self, text: str, mode: PathMode) -> str:
        setting = "read_paths" if mode == "input" else "write_paths"
        if self.root is None:
            return (
                f"{text} is closed to skills: {self.base} is too wide for a workspace unless it is named. "
                f"Pass --workspace DIR, or add the path to {setting}."
            )
        return f"{text} leads outside the workspace {self.root}. Move it there, or add it to {setting}."


def _identity(path: str) -> tuple[int, int] | None:
    with suppress(OSError):
        return (status := os.stat(path)).st_ino, status.st_ctime_ns
    return None


def _is_obeyed(path: str, top: str, only_as_in_the_shell: bool) -> bool:
    """Whether other programs act on a path, by its names below `top`."""
    if path == top:
        return False
    names = path.removeprefix(top).lstrip(os.sep).split(os.sep)
    if any(map(OBEYED_NAMES.match, names[:1] if only_as_in_the_shell else names)):
        return True
    if ".git" in top.split(os.sep):
        return False  # The operator has opened this part of a git folder.
    return (
        ".git" in map(str.lower, names)
        or instructs_agents(path)
        or not GitRules().may_replace(path, "openat")
    )


def _outermost(paths: Iterable[str]) -> list[str]:
    kept: list[str] = []
    for path in sorted(set(paths), key=lambda path: path.split(os.sep)):
        if not within_any(path, kept[-1:]) and os.path.exists(path):
            kept.append(path)
    return kept
