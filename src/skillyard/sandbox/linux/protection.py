"""Which files and folder entries one worker may change."""

import errno
import os
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property

from skillyard.sandbox.git.config import read_text
from skillyard.sandbox.git.rules import GitRules
from skillyard.sandbox.messages import Policy
from skillyard.sandbox.names import OBEYED_NAMES, SECRET_SETTINGS, instructs_agents, is_library
from skillyard.skills.paths import STAGING_NAME
from skillyard.skills.places import is_within, with_parents, within_any


class Protection:
    """A policy's rules for changes. The broker's file calls ask it about real paths that they hold open."""

    def __init__(self, policy: Policy, scratch: list[str], device: int | None) -> None:
        """`device` is that of the worker's own scratch file system, if it has one."""
        self._policy, self._scratch, self._device = policy, scratch, device
        self._granted = (*policy.write, *policy.staging)
        self._writable = (*self._granted, *scratch)
        self._git = GitRules()
        self._to_copy = "", ""
        """The protected file of a worktree that may be made next, and what it must be a copy of."""

    def may_change(self, place: str, opened: int) -> bool:
        """Whether the file or folder may get another size, mode or time."""
        if not self._is_granted(place, opened) or self._lies_elsewhere(place, opened):
            return False
        return not self._goes_by_name(place) or not (instructs_agents(place) or self._git.protects(place))

    def may_replace(self, place: str, opened_folder: int, call: str) -> bool:
        """Whether the system call may make, open, move or remove the entry. `read` opens it to read."""
        folder, name = os.path.split(place)
        if name in (".", "..") or place in self._fixed or not self._is_granted(place, opened_folder):
            return False
        if self._lies_elsewhere(folder, opened_folder):
            return False
        if not self._goes_by_name(place):
            return True
        is_at_top = folder in self._policy.guarded and not (name == ".git" and self._policy.allows_git)
        if is_at_top and (SECRET_SETTINGS.match(name) or OBEYED_NAMES.match(name)):
            return False
        if call == "read" or (not instructs_agents(place) and self._git.may_replace(place, call)):
            return True
        # A worktree could otherwise be neither made nor removed if its repository has a protected file.
        if not (twin := self._twin_of(place)):
            return False
        if os.path.isdir(twin):
            return call in ("mkdirat", "unlinkat") and not os.path.islink(place)
        if call == "openat":
            self._to_copy = place, twin
            return not os.path.lexists(place)
        return call == "unlinkat" and os.path.isfile(place) and read_text(place) == read_text(twin)

    def moving(
        self, old: str, new: str, new_folder: int, is_plain_rename: bool
    ) -> AbstractContextManager[None]:
        """Surrounds a rename or a hard link between entries that may each be replaced, and may refuse it."""
        if not (self._goes_by_name(old) or self._goes_by_name(new)):
            return nullcontext()
        # Names in a folder from elsewhere have not been checked. On EXDEV, `mv` copies it entry by entry.
        for source, target in [(old, new)] if is_plain_rename else [(old, new), (new, old)]:
            is_unchecked = not self._goes_by_name(source) or (is_library(source) and not is_library(target))
            if (
                is_unchecked
                and self._goes_by_name(target)
                and os.path.isdir(source)
                and not os.path.islink(source)
            ):
                raise OSError(errno.EXDEV, target)
            if is_library(target) and not is_library(source) and _holds_instructions(source):
                raise OSError(
                    errno.EXDEV, target
                )  # They could be changed there, and an undo brings them back.
        if self._is_opened_by_name(new) and (old == f"{new}.lock" or self._is_opened_by_name(old)):
            return nullcontext()
        return self._git.moving(old, new, new_folder, is_plain_rename)

    def dictated_content(self, place: str) -> bytes | None:
        """The text of a new file that the worker may make, but not fill as it likes."""
        if place == self._to_copy[0]:
            return os.fsencode(read_text(self._to_copy[1]))
        return self._git.content_for(place) if self._goes_by_name(place) else None

    def holds_a_secret(self, place: str) -> bool:
        return any(is_within(path, place) for path in self._policy.hidden)

    def _twin_of(self, place: str) -> str | None:
        """For a place in a worktree that lies inside a granted folder, the same in the main work tree."""
        worktree, main = self._git.worktree_around(place)
        if not main or worktree in self._policy.guarded or not within_any(worktree, self._policy.guarded):
            return None
        twin = main + place.removeprefix(worktree)
        is_readable = within_any(twin, self._policy.guarded) and not within_any(twin, self._policy.hidden)
        return twin if is_readable and os.path.exists(twin) and os.path.realpath(twin) == twin else None

    def _is_granted(self, place: str, opened: int) -> bool:
        # An absolute link leads into the supervisor's mounts, where the same names mean other folders.
        is_scratch = within_any(place, self._scratch) and not within_any(place, self._granted)
        if self._device and is_scratch and os.fstat(opened).st_dev != self._device:
            return False
        if not within_any(place, self._writable) or within_any(place, self._policy.hidden):
            return False
        if self._is_anothers_output(place):
            return False
        return not any(
            is_within(place, path) and not self._is_opened(place, below=path)
            for path in self._policy.read_only
        )

    def _lies_elsewhere(self, place: str, opened: int) -> bool:
        """Without namespaces, /proc leads into containers, where the same names mean other files."""
        if self._device:
            return False
        status = os.fstat(opened)
        try:
            return not os.path.samestat(status, os.lstat(place))
        except FileNotFoundError:  # A worker may go on using a file that it has removed.
            return not place.endswith(" (deleted)")

    def _is_anothers_output(self, place: str) -> bool:
        """Another call's private folder may lie in the workspace until that call ends."""
        if ".skillyard-" not in place or not STAGING_NAME.search(place):
            return False
        own = [path for path in self._granted if STAGING_NAME.search(path)]
        return within_any(place, self._policy.write) and not within_any(place, own)

    def _is_opened(self, place: str, below: str) -> bool:
        return any(is_within(place, path) and is_within(path, below) for path in self._policy.opened)

    def _goes_by_name(self, place: str) -> bool:
        """Names mean nothing in the worker's own folders, nor in a protected path that has been opened."""
        return within_any(place, self._policy.guarded) and not self._is_opened_by_name(place)

    def _is_opened_by_name(self, place: str) -> bool:
        return place in self._policy.opened or within_any(place, self._opened_git_folders)

    @cached_property
    def _opened_git_folders(self) -> list[str]:
        return [path for path in self._policy.opened if path.endswith("/.git") or self._git.protects(path)]

    @cached_property
    def _fixed(self) -> set[str]:
        """What is protected or granted, and every folder that holds such a thing."""
        return with_parents((*self._policy.hidden, *self._policy.read_only, *self._writable))


def _holds_instructions(top: str) -> bool:
    """A folder that cannot be listed may."""
    unlisted: list[OSError] = []
    walk = os.walk(top, onerror=unlisted.append) if os.path.isdir(top) and not os.path.islink(top) else ()
    found = any(instructs_agents(f"{folder}/{name}") for folder, _, names in walk for name in names)
    return found or bool(unlisted)
