"""The supervisor's part in recording what one worker changes."""

import os
import time
from collections.abc import Callable
from contextlib import suppress

from skillyard.sandbox.changes.recorder import Recorder
from skillyard.sandbox.changes.recovery import recover
from skillyard.sandbox.messages import Policy
from skillyard.skills.paths import Recording
from skillyard.skills.places import within_any

LINGER_SECONDS = 3
"""How long the processes that a script leaves behind may take to finish the files that they are writing."""


class WorkerChanges:
    """Holds the worker's current `Recorder`, which the broker asks before each change.

    `on_begin` gets the id of each change before its first file is touched.
    """

    def __init__(self, policy: Policy, recording: Recording, on_begin: Callable[[str], None]) -> None:
        self._policy, self.recording, self._on_begin = policy, recording, on_begin
        self._recorder = self._new_recorder()
        self._linger_until = 0.0
        self.unfinished = ""
        """A file that a process was still writing when its time to linger ran out."""

    @property
    def has_begun(self) -> bool:
        return bool(self._recorder.id)

    @property
    def refusal(self) -> str:
        return self._recorder.refusal

    @property
    def must_stop(self) -> bool:
        """A call cannot go on once a change is refused. In a session only that change fails."""
        return bool(self.refusal or self.unfinished) and self.recording.rolls_back

    def recorder_for(self, place: str) -> Recorder | None:
        """None for what is no part of the user's files, such as a scratch folder or a staged output."""
        policy = self._policy
        is_users = within_any(place, policy.write) and not within_any(place, policy.staging)
        return self._recorder if is_users and self.recording.covers(place) else None

    def start(self) -> None:
        """Landlock lets the worker write a single granted file without the broker, so it is copied now."""
        for path in self._policy.write:
            if path not in self._policy.guarded and self.recorder_for(path) and os.path.isfile(path):
                self._recorder.before_unwatched_changes(path)

    def tick(self) -> bool:
        """Call it at short intervals. Says whether the worker's processes must now be killed."""
        self._recorder.settle()
        if self._linger_until:
            writing = self._recorder.open_files(certainly=True)
            if writing and time.monotonic() >= self._linger_until:
                self.unfinished = writing[0].encode(errors="replace").decode()
            return not writing or self.must_stop
        return self.must_stop

    def lingers(self) -> bool:
        """Once the first process has exited by itself: whether others are still writing, as `tee` may be."""
        if self.recording.rolls_back and self._recorder.open_files(certainly=True):
            self._linger_until = time.monotonic() + LINGER_SECONDS
        return bool(self._linger_until)

    def checkpoint(self, title: str) -> tuple[str, str, str]:
        """Close the change. Gives its id, any refusal, and the id of one that open files begin."""
        closing = self._recorder
        refusal, closing.refusal = closing.refusal, ""
        still_open = closing.open_files()
        if still_open and not closing.has_changed():
            return "", refusal, closing.id  # The copies that it holds are still right.
        with suppress(OSError):
            if closing.journal and title:
                closing.note(title)
        with suppress(OSError):  # It stays in `open/`, where the host finishes it.
            closing.finish()
        self._recorder = self._new_recorder()
        for path in still_open:
            self._recorder.carry_over(path)
        with suppress(OSError):
            self.start()
        return closing.id, refusal, self._recorder.id

    def end(self, *, is_stopped: bool) -> None:
        """Every process has ended. The change of a stopped call stays open, for whoever rolls it back."""
        with suppress(OSError):
            self._recorder.finish(keep_open=(is_stopped or self.must_stop) and self.recording.rolls_back)

    def abandon(self) -> None:
        """As `end`, when the host has gone, and so cannot roll the change back."""
        self.end(is_stopped=True)
        if self._recorder.id:
            with suppress(OSError):
                recover(self.recording, self._recorder.store.open_folder(self._recorder.id), is_own=True)

    def _new_recorder(self) -> Recorder:
        recorder = Recorder(self.recording)
        recorder.on_begin = self._on_begin
        return recorder
