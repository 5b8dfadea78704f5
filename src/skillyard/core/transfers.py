"""A user's own uploads, downloads and deletions, under the same path rules and undo as a skill's files."""

import errno
import os
import stat
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, BinaryIO

from skillyard.core import delivery
from skillyard.sandbox.changes.history import Change, ChangeHistory
from skillyard.sandbox.changes.recorder import Refused
from skillyard.sandbox.names import OBEYED_NAMES, is_secret_name
from skillyard.sandbox.workspace import Workspace
from skillyard.skills.definition import MEGABYTE
from skillyard.skills.disk import nearest_folder
from skillyard.skills.errors import (
    SkillLimitError,
    SkillNotFoundError,
    SkillPermissionError,
    SkillValidationError,
)
from skillyard.skills.paths import STAGING_NAME, PathMode, new_staging_name
from skillyard.skills.places import pinned, remove_tree, sizes_under

UPLOAD, DOWNLOAD, DELETE = "(upload)", "(download)", "(delete)"
"""They stand for a skill in changes and in the audit log. No skill can have such a name."""
_MEASURING_SHARE = 0.05
"""Measuring a workspace may take this share of the time. In between, uploads are added to the last figure."""


class Quota:
    """Bounds what uploads may bring one workspace to. Skills have limits of their own.

    Its closed folders do not count, since they hold other users' files or Skillyard's own.
    """

    def __init__(self, workspace: Workspace, limit_mb: float) -> None:
        self._root, self._closed, self._limit_mb = workspace.base, workspace.secrets, limit_mb
        self._used, self._good_until = 0, 0.0
        self._arriving = 0
        """The bytes of unfinished uploads, which a measurement does not find."""
        self._lock = threading.Lock()

    def check(self, size: int) -> None:
        """Raises unless so many more bytes fit."""
        with self._lock:
            limit = self._limit_mb * MEGABYTE
            # Files may have gone since the last measurement, so nothing is refused on an old one.
            if time.monotonic() >= self._good_until or self._used + self._arriving + size > limit:
                started = time.monotonic()
                self._used = sum(sizes_under(self._root, strict=False, left_out=self._closed))
                self._good_until = started + max(1, (time.monotonic() - started) / _MEASURING_SHARE)
            if self._used + self._arriving + size > limit:
                raise SkillLimitError(
                    f"The upload would take the workspace past its {self._limit_mb:g} MB. Delete some files, "
                    "or raise workspace_quota_mb."
                )

    def add(self, size: int) -> None:
        self.check(size)
        with self._lock:
            self._arriving += size

    def settle(self, size: int, is_kept: bool) -> None:
        """An upload of this size has ended."""
        with self._lock:
            self._arriving -= size
            self._used += size if is_kept else 0


class Upload:
    """A file that arrives in pieces. It appears whole at `finish`, or not at all. Its methods block.

    Until then it has no name, so that no call can read it. Where the file system cannot do that, it lies in
    a private folder.
    """

    def __init__(self, history: ChangeHistory, quota: Quota, user_id: str | None, path: str) -> None:
        self.path, self.size = path, 0
        self._history, self._quota = history, quota
        self._recorder = history.recorder(user_id, UPLOAD)
        self._holding = ExitStack()
        self._file: BinaryIO | None = None
        self._is_finished = self._has_a_name = False
        self._staging = os.path.join(nearest_folder(path), new_staging_name())

    def write(self, data: bytes) -> None:
        with _explained(self.path):
            file = self._file or self._open()
            self._quota.add(len(data))
            self.size += len(data)
            file.write(data)
            file.flush()

    def finish(self, may_replace: bool) -> Change | None:
        move = delivery.Move(os.path.join(self._staging, "upload"), self.path, may_replace)
        with _explained(self.path):
            with self._file or self._open() as file:
                os.fsync(file.fileno())
                if not self._has_a_name:
                    self._holding.callback(os.close, folder := os.open(self._private_folder(), os.O_RDONLY))
                    os.link(f"/proc/self/fd/{file.fileno()}", "upload", dst_dir_fd=folder)
            delivery.record(move, self._recorder)
            try:
                delivery.deliver(move)
            except (OSError, SkillValidationError):
                self._recorder.not_changed(self.path)
                raise
            self._holding.close()
            self._is_finished = True
            return self._history.end(self._recorder)[0]

    def close(self) -> None:
        self._quota.settle(self.size, self._is_finished)
        with suppress(OSError):
            self._holding.close()
        if not self._is_finished:
            self._history.end(self._recorder, roll_back=True)

    def _open(self) -> BinaryIO:
        if sys.platform == "linux":
            with suppress(OSError), pinned(os.path.dirname(self._staging)) as folder:
                self._file = open(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")  # noqa: SIM115
        if not self._file:
            self._file = open(os.path.join(self._private_folder(), "upload"), "xb")  # noqa: SIM115
            self._has_a_name = True
        return self._holding.enter_context(self._file)

    def _private_folder(self) -> str:
        self._recorder.note(staging=(self._staging,))  # So that the next start clears it away after a kill.
        parent = self._holding.enter_context(pinned(os.path.dirname(self._staging)))
        os.mkdir(folder := os.path.join(parent, os.path.basename(self._staging)), 0o700)
        self._holding.callback(remove_tree, folder)
        return self._holding.enter_context(pinned(self._staging))


class UserFiles:
    """The files of one user's workspace, by paths that are relative to it. Its methods block."""

    def __init__(self, workspace: Workspace, user_id: str | None) -> None:
        if workspace.root is None or workspace.history is None:
            raise SkillPermissionError("The server has no workspace. Start it with --workspace DIR.")
        self.root, self._history, self._user_id = workspace.root, workspace.history, user_id
        self.workspace = workspace
        self._checker = workspace.checker()

    def find(self, name: str) -> str:
        """The real path of a file or folder that may be read."""
        self._history.recover()  # What a kill has left half done must not be taken for a whole file.
        try:
            return self._check(name, "input")
        except SkillValidationError:
            raise SkillNotFoundError(f"The workspace has no file or folder {name[:200]!r}.") from None

    def entries(self, folder: str, offset: int, count: int) -> tuple[list[dict[str, Any]], bool]:
        """One page, and whether more follow.

        Folders come first. What no skill may read is left out, and a link is not followed.
        """
        closed = {
            os.path.basename(path) for path in self.workspace.secrets if os.path.dirname(path) == folder
        }
        page = []
        with _explained(folder), pinned(folder) as held, os.scandir(held) as entries:
            shown = [
                entry
                for entry in entries
                if not (
                    entry.name in closed or is_secret_name(entry.name) or STAGING_NAME.fullmatch(entry.name)
                )
            ]
            shown.sort(key=lambda entry: (not entry.is_dir(follow_symlinks=False), entry.name.casefold()))
            for entry in shown[offset : offset + count]:
                with suppress(FileNotFoundError):
                    status = entry.stat(follow_symlinks=False)
                    kind = _KINDS.get(stat.S_IFMT(status.st_mode), "other")
                    name = os.fsencode(entry.name).decode(errors="replace")
                    size = status.st_size if kind == "file" else None
                    page.append({"name": name, "kind": kind, "size": size, "modified_at": status.st_mtime})
        return page, len(shown) > offset + count

    def upload(self, name: str, quota: Quota, expected_size: int) -> Upload:
        self._history.recover()
        path = self._check(name, "output")
        if name.endswith("/") or (os.path.exists(path) and not os.path.isfile(path)):
            raise SkillValidationError(
                f"{name[:200]!r} is not a file's name. Add one, as in FOLDER/data.csv."
            )
        quota.check(expected_size)
        return Upload(self._history, quota, self._user_id, path)

    def delete(self, name: str) -> Change | None:
        """A folder goes with all that it holds, unless any of that is protected. A link's target stays."""
        folder, last = os.path.split(name.rstrip("/"))
        top = os.path.join(self.find(folder), last)
        if last in ("", ".", ".."):
            raise SkillValidationError("Name a file or folder in the workspace. It cannot be deleted itself.")
        if "\0" in last or not os.path.lexists(top):
            raise SkillNotFoundError(f"The workspace has no file or folder {name[:200]!r}.")
        with _explained(top):
            self._check_removal(top)
            doomed = [*_inside_first(top)]
            for path in reversed(doomed):  # A closed folder is refused before any name in it can be told.
                self._check_removal(path)
            with self._history.record(self._user_id, DELETE) as recorder:
                for path in doomed:
                    recorder.before_remove(path)
                    with pinned(os.path.dirname(path)) as parent:
                        entry = os.path.join(parent, os.path.basename(path))
                        (os.rmdir if stat.S_ISDIR(os.lstat(entry).st_mode) else os.unlink)(entry)
        return recorder.change

    def _check_removal(self, path: str) -> None:
        name = os.path.relpath(path, self.root)
        if not os.path.islink(path):
            self._check(name, "output")
            return
        # The check follows links, so a link is judged by its own name and by its folder.
        if is_secret_name(last := os.path.basename(path)) or OBEYED_NAMES.match(last):
            raise SkillPermissionError(f"{name} is protected, so it cannot be deleted from here.")
        self._check(f"{name}.{os.urandom(8).hex()}", "output")

    def _check(self, name: str, mode: PathMode) -> str:
        if any(map(STAGING_NAME.fullmatch, name.split("/"))):
            raise SkillPermissionError(f"{name[:200]!r} lies in a running call's private folder.")
        # A name that starts with ~ is a name like any other here.
        return self._checker(name if os.path.isabs(name) else f"./{name}", mode, [self.root])


_KINDS = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}


def _inside_first(top: str) -> Iterator[str]:
    if not os.path.islink(top):
        for folder, folders, files in os.walk(top, topdown=False):
            yield from (os.path.join(folder, name) for name in (*files, *folders))
    yield top


@contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        raise SkillLimitError(str(refusal.strerror)) from None
    except OSError as error:
        kind = SkillLimitError if error.errno in (errno.ENOSPC, errno.EDQUOT) else SkillValidationError
        raise kind(f"{os.path.basename(path)[:200]!r} cannot be used: {error.strerror}.") from error
