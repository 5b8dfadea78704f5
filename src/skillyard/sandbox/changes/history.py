"""One workspace's changes, as programs, commands and servers use them."""

import builtins
import dataclasses
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple, NoReturn, TypeAlias

from msgspec.structs import replace

from skillyard.sandbox.changes import recovery, store
from skillyard.sandbox.changes.diffs import diff_of, shown_path
from skillyard.sandbox.changes.disk import Disk
from skillyard.sandbox.changes.items import Item, Kind, items_of, listed
from skillyard.sandbox.changes.journal import JOURNAL, Journal
from skillyard.sandbox.changes.recorder import Recorder, Refused
from skillyard.sandbox.changes.store import ROLLED_BACK, STEPS, UNDONE, Store, Stored, short_hash
from skillyard.skills.definition import MEGABYTE
from skillyard.skills.errors import SkillLimitError, SkillNotFoundError, as_unicode
from skillyard.skills.paths import Recording
from skillyard.skills.places import is_within

Status: TypeAlias = Literal["applied", "undone", "rolled_back"]
Loaded: TypeAlias = tuple[Journal, list[Item]]
MAX_LISTED = 5000
_PRUNE_SECONDS = 600
_PRUNE_SHARE = 0.01
"""Old changes are pruned at that interval, and whenever this share of the limit has been added."""
_PRUNING_TURN = threading.Lock()
"""Each pruning lists all users' changes. Several at once would multiply that memory for no gain."""


class FileChange(NamedTuple):
    path: str
    """Relative to the workspace if it lies inside it."""
    kind: Kind


@dataclass(frozen=True)
class Change:
    """What one call did to the workspace."""

    id: str
    time: datetime
    user_id: str | None
    skill: str
    title: str
    status: Status
    undoes: str | None
    changes: list[FileChange]

    def to_dict(self, limit: int = MAX_LISTED) -> dict[str, Any]:
        described = {"id": self.id, "time": self.time.isoformat(timespec="seconds"), "user": self.user_id}
        described |= {"skill": self.skill, "title": self.title, "status": self.status, "undoes": self.undoes}
        return described | listing(self.changes, limit)


@dataclass(frozen=True)
class Undone:
    """What an undo did. `change_id` is its own, and None if it changed nothing."""

    undone: str
    change_id: str | None
    changes: list[FileChange]
    left: dict[str, str] = field(default_factory=dict)
    """By path, why it was not restored."""

    def to_dict(self, limit: int = MAX_LISTED) -> dict[str, Any]:
        left = [{"path": path, "reason": why} for path, why in self.left.items()]
        return {
            "undone": self.undone,
            "change_id": self.change_id,
            "left": left,
            **listing(self.changes, limit),
        }


def listing(changes: list[FileChange], limit: int = MAX_LISTED) -> dict[str, Any]:
    shown: dict[str, Any] = {"changes": [{"path": path, "kind": kind} for path, kind in changes[:limit]]}
    return shown | {"changes_not_listed": len(changes) - limit} if len(changes) > limit else shown


Concluded: TypeAlias = tuple[Change | None, dict[str, str]]


class HostRecorder(Recorder):
    change: Change | None = None
    """Set when `ChangeHistory.record` ends, if anything has changed."""


class ChangeHistory:
    """Lists, shows, undoes and records the changes to one workspace. Each `Workspace` has one.

    A user reaches only their own changes. All methods block, and any number of threads and processes may
    call them at once.
    """

    def __init__(
        self,
        root: str,
        workspace: str,
        limit_mb: float,
        days: float,
        find_secrets: Callable[[], Callable[[str], bool]],
    ) -> None:
        """`find_secrets` gives a test of whether a path is closed to skills at this moment."""
        self._find_secrets = find_secrets
        self._store = Store(root, workspace)
        self._limit_mb, self._days = limit_mb, days
        self._next_prune, self._unpruned_bytes = 0.0, 0
        self.left_out = [os.path.dirname(root)]
        """Folders whose changes are not recorded, since they hold none of the user's files."""

    def list(self, user_id: str | None = None, limit: int = 20) -> builtins.list[Change]:
        """The newest first."""
        self.recover()
        return [change for stored in self._own(user_id)[: max(limit, 0)] if (change := self._whole(stored))]

    def get(self, change_id: str, user_id: str | None = None) -> Change:
        stored = self._find(change_id, user_id)
        return self._whole(stored) or self._missing(change_id)

    def diff(self, change_id: str, user_id: str | None = None) -> str:
        """Text files as a unified diff, and a line for each other change."""
        steps = self._store.with_steps(self._find(change_id, user_id))
        loaded = [one for step in steps if (one := recovery.load(step, self._store.workspace))]
        is_secret = self._find_secrets()
        return "".join(diff_of(*one, is_secret) for one in loaded or self._missing(change_id))

    def undo(
        self,
        change_id: str | None = None,
        user_id: str | None = None,
        *,
        force: bool = False,
        discard: bool = False,
    ) -> Undone:
        """Take back a change, by default the latest that is still applied and is not itself an undo.

        `force` also restores files that have changed since. With `discard`, the undo is not recorded, so it
        needs no room and cannot be undone.
        """
        target = self._latest(user_id) if change_id is None else self._find(change_id, user_id)
        disk = Disk()
        recording = replace(self.recording(user_id, "undo"), undoes=target.id, forced=force)
        with self._ending(HostRecorder(recording, disk), " Or undo with --discard.") as recorder:
            restorations = recovery.undo(
                self._store, target, None if discard else recorder, disk, force=force, resuming=discard
            ) or self._missing(target.id)
        own, workspace = recorder.change, self._store.workspace
        opposite: dict[Kind | None, Kind] = {"added": "removed", "removed": "added"}
        changes = _net(
            FileChange(shown_path(workspace, item.path), opposite.get(item.kind, "changed"))
            for restoration in restorations
            for item in listed(restoration.restored)
        )
        left = {path: why for restoration in restorations for path, why in restoration.left.items()}
        return Undone(target.id, own.id if own else None, changes, self._shown(left))

    def join(self, change_ids: Sequence[str], user_id: str | None) -> None:
        """Have the last of a call's changes stand for them all, so that one undo takes the call back."""
        last = self._store.find(change_ids[-1]) if len(change_ids) > 1 else None
        if last and last.owner == short_hash(_storable(user_id)):
            with suppress(OSError), open(os.path.join(last.folder, STEPS), "w") as file:
                file.write("\n".join(change_ids[:-1]))

    def recording(self, user_id: str | None, skill: str, *, rolls_back: bool = True) -> Recording:
        """What a supervisor needs to record a worker's changes."""
        root, workspace = self._store.root, self._store.workspace
        if not os.path.isdir(root):
            with suppress(OSError):  # The sandbox can close only a folder that exists.
                os.makedirs(root, 0o700, exist_ok=True)
        left_out = tuple(folder for folder in self.left_out if not is_within(workspace, folder))
        return Recording(root, workspace, _storable(user_id), skill, self._limit_mb, rolls_back, left_out)

    @contextmanager
    def record(self, user_id: str | None, skill: str) -> Iterator[HostRecorder]:
        """Record what the host itself changes in the block. An exception or a kill takes all of it back."""
        with self._ending(self.recorder(user_id, skill)) as recorder:
            yield recorder

    def recorder(self, user_id: str | None, skill: str, adding_to: str = "") -> HostRecorder:
        """As `record`, for a caller that calls `end` itself. It can add to a worker's finished change."""
        recorder = HostRecorder(self.recording(user_id, skill))
        if adding_to:
            self._reopen(adding_to, recorder)
        return recorder

    def end(self, recorder: Recorder, *, roll_back: bool = False) -> Concluded:
        """The change, and the paths that its rollback had to leave."""
        left = {}
        try:
            if roll_back:
                left = recovery.roll_back(recorder)
            else:
                recorder.finish()
        except OSError:
            # The caller hears of a failure, so the files must not stay until the next recovery.
            if recorder.id and not (roll_back or recorder.recording.undoes):
                with suppress(OSError):
                    self.conclude(recorder.id)
            raise
        finally:
            recorder.close()
        if not (recorder.id and (journal := recorder.journal)):
            return None, {}
        return self._added(store.stored_at(journal.folder), (journal, items_of(journal))), self._shown(left)

    def conclude(self, change_id: str, *, roll_back: bool = False) -> Concluded:
        """As `end`, for the change of a worker that has ended. One that was left open is rolled back."""
        recording, left = self.recording(None, ""), {}
        if roll_back and self._reopen(change_id, recorder := Recorder(recording)):
            recorder.close()
        if os.path.exists(folder := self._store.open_folder(change_id)):
            left = recovery.recover(recording, folder, is_own=True)
        return self._added(self._store.find(change_id)), self._shown(left)

    def finished_if_small(self, change_id: str, journal_bytes: int) -> Change | None:
        """As `conclude`, but only where that takes next to no time."""
        stored = self._store.find(change_id)
        if not stored or self._is_time_to_prune(stored):
            return None
        is_small = os.stat(os.path.join(stored.folder, JOURNAL)).st_size <= journal_bytes
        return self._added(stored) if is_small else None

    def needs_recovery(self) -> bool:
        """Quick enough to ask before every call."""
        for folder in self._store.unfinished():
            with suppress(OSError):
                if (locked := store.lock(folder, wait=False)) is not None:
                    store.unlock(locked)
                    return True
        return False

    def recover(self) -> None:
        """Finish what a kill cut short: a rollback, an undo, or the record of a shell command."""
        if self._store.unfinished():
            recovery.recover_all(self.recording(None, ""))

    @contextmanager
    def _ending(self, recorder: HostRecorder, advice: str = "") -> Iterator[HostRecorder]:
        try:
            yield recorder
        except BaseException as error:
            with suppress(OSError):  # The change stays open, and the next start tries again.
                self.end(recorder, roll_back=True)
            if isinstance(error, Refused):
                raise SkillLimitError(f"{error.strerror}{advice}") from None
            raise
        recorder.change = self.end(recorder)[0]

    def _shown(self, left: dict[str, str]) -> dict[str, str]:
        return {shown_path(self._store.workspace, path): why for path, why in sorted(left.items())}

    def _is_time_to_prune(self, added: Stored) -> bool:
        is_much = self._unpruned_bytes + added.size > self._limit_mb * MEGABYTE * _PRUNE_SHARE
        return is_much or time.monotonic() >= self._next_prune

    def _reopen(self, change_id: str, recorder: Recorder) -> bool:
        stored = self._store.find(change_id)
        if not stored or store.is_marked(stored.folder, ROLLED_BACK):
            return False
        if (locked := store.lock(stored.folder, wait=True)) is None:
            return False
        try:
            os.rename(stored.folder, folder := self._store.open_folder(change_id))
            if journal := Journal.read(folder, self._store.workspace):
                recorder.resume(journal, locked)
                return True
        except BaseException:
            store.unlock(locked)
            raise
        store.unlock(locked)
        return False

    def _added(self, stored: Stored | None, loaded: Loaded | None = None) -> Change | None:
        if not stored:
            return None
        change, must_prune = self._read(stored, loaded), self._is_time_to_prune(stored)
        self._unpruned_bytes += stored.size
        if must_prune:
            self._next_prune, self._unpruned_bytes = time.monotonic() + _PRUNE_SECONDS, 0
            with _PRUNING_TURN, suppress(OSError):
                self._store.prune(int(self._limit_mb * MEGABYTE), self._days)
        return change

    def _own(self, user_id: str | None) -> builtins.list[Stored]:
        owner, oldest = short_hash(_storable(user_id)), time.time_ns() - self._days * 86_400e9
        return [
            stored for stored in self._store.finished() if stored.owner == owner and stored.ended >= oldest
        ]

    def _find(self, change_id: str, user_id: str | None) -> Stored:
        self.recover()
        wanted = change_id.strip().lower()
        found = [stored for stored in self._own(user_id) if len(wanted) >= 4 and stored.id.startswith(wanted)]
        return found[0] if len(found) == 1 else self._missing(change_id)

    def _latest(self, user_id: str | None) -> Stored:
        self.recover()
        for stored in self._own(user_id):
            if _status(stored.folder) == "applied" and (change := self._read(stored)) and not change.undoes:
                return stored
        raise SkillNotFoundError(
            f"There is no change of yours left to undo in {self._store.workspace}. If the call ran in "
            "another workspace or for another user, name that one."
        )

    def _whole(self, stored: Stored) -> Change | None:
        """With the files of its earlier steps."""
        *earlier, last = map(self._read, self._store.with_steps(stored))
        if not (last and earlier):
            return last
        changes = _net(one for step in (*earlier, last) if step for one in step.changes)
        return dataclasses.replace(last, changes=changes)

    def _read(self, stored: Stored, loaded: Loaded | None = None) -> Change | None:
        if not (loaded := loaded or recovery.load(stored, self._store.workspace)):
            return None
        journal, items = loaded
        header, when = journal.header, datetime.fromtimestamp(stored.ended / 1e9, UTC)
        changes = [
            FileChange(shown_path(journal.workspace, item.path), item.kind)
            for item in listed(items)
            if item.kind
        ]
        status, undoes = _status(stored.folder), header.undoes or None
        return Change(stored.id, when, header.user, header.skill, journal.title, status, undoes, changes)

    def _missing(self, change_id: str) -> NoReturn:
        raise SkillNotFoundError(
            f"You have no change {change_id[:50]!r} in {self._store.workspace}. `skillyard changes` lists "
            f"them. They are kept for {self._days:g} days, and up to undo_limit_mb."
        )


def _net(in_order: Iterable[FileChange]) -> list[FileChange]:
    """Each path once, with what became of it over several steps."""
    was_there: dict[str, bool] = {}
    is_there: dict[str, bool] = {}
    for path, kind in in_order:
        was_there.setdefault(path, kind != "added")
        is_there[path] = kind != "removed"
    return [
        FileChange(path, "removed" if not is_there[path] else "changed" if before else "added")
        for path, before in was_there.items()
        if before or is_there[path]
    ]


def _status(folder: str) -> Status:
    if store.is_marked(folder, ROLLED_BACK):
        return "rolled_back"
    return "undone" if store.is_marked(folder, UNDONE) else "applied"


def _storable(text: str | None) -> str | None:
    return text and as_unicode(text)
