"""The files of one call: checked, granted, and written whole or not at all."""

import asyncio
import os
import re
import stat
import threading
import weakref
from contextlib import nullcontext
from functools import partial
from typing import Any

from skillyard.core import delivery
from skillyard.core.arguments import OVERWRITE, map_paths, paths_in
from skillyard.core.delivery import Move
from skillyard.core.entry import Entry
from skillyard.core.staging import Staging
from skillyard.sandbox.cancellation import to_its_end
from skillyard.sandbox.changes.calls import note_change
from skillyard.sandbox.changes.history import ChangeHistory
from skillyard.sandbox.changes.recorder import Recorder, Refused
from skillyard.skills import jsonvalue
from skillyard.skills.call import Call
from skillyard.skills.disk import nearest_folder
from skillyard.skills.errors import (
    SkillExecutionError,
    SkillLimitError,
    SkillPermissionError,
    SkillValidationError,
)
from skillyard.skills.paths import STAGED_MODES, STAGING_NAME, PathGrants, PathMode
from skillyard.skills.places import is_within, pinned, within_any

MAX_PATHS = 1000
_MAX_NAMED = 10
_DESTINATION_TURN = threading.Lock()
"""Calls that make the same new folder at once take turns, so that the later ones add to it."""


class CallFiles:
    """Checks a call's path arguments, and replaces each with the real path that it names.

    The executor makes one for a call. Each attempt then goes `stage`, `find_outputs`, `commit` and `discard`.
    """

    def __init__(self, entry: Entry, call: Call) -> None:
        self._entry = entry
        self._call: Call = weakref.proxy(call)  # The call owns this. A cycle would keep its arguments alive.
        self._workspace = workspace = call.workspace
        # Only what the caller gave can ask to overwrite, or lie anywhere. A default is the pack's own choice.
        given = entry.validator.repair(call.request.params)[0] if entry.validator.names_paths else {}
        self._typed = set(paths_in(given, entry.validator.schema) if call.request.paths_anywhere else ())
        self._overwrite = given.get(OVERWRITE) is True
        held = call.bounded_by and call.bounded_by.grants
        callers = list(call.parent.with_callers()) if call.parent else []
        self._real_path = workspace.checker(
            filter(os.path.isdir, [*held.read, *held.write]) if held else (),
            staging=[folder for caller in callers if caller.grants for folder in caller.grants.staging],
        )
        self._staging: Staging | None = None
        self._staged: dict[str, str] = {}
        self._suffixed: dict[str, tuple[str, str]] = {}
        """By a file that was written with a suffix added, the path that was given, and where it will go."""
        self._moves: list[Move] = []
        self._destinations: set[str] = set()
        self.inputs: list[str] = []
        self.outputs: list[str] = []
        self.edited: list[str] = []
        # What a kill has left half done must not be read, or stand in the way of a second try.
        if workspace.history and workspace.history.needs_recovery():
            workspace.history.recover()
        if entry.validator.names_paths:
            call.arguments = map_paths(call.arguments, entry.validator.schema, self._check)
        if entry.skill.edits_workspace:
            self._grant_workspace()
        for caller in callers:
            covered = caller.grants.read if caller.grants else []
            if self.outputs or self.edited or not all(within_any(path, covered) for path in self.inputs):
                caller.is_cacheable = False

    def stage(self) -> None:
        """Grant the paths for one attempt. Outputs go to a private folder."""
        call = self._call
        self._staging = staging = Staging(self._workspace.unfinished_outputs)
        self._staged, self._suffixed, call.change = {}, {}, {}
        named = self.inputs or self.outputs or self.edited
        grants = call.attempt.grants = PathGrants(self.inputs, self.edited) if named else None
        if grants and self.edited and self._workspace.history:
            grants.recording = self._workspace.history.recording(call.user_id, call.definition.name)
        for path in self.outputs:
            anchor = path if self._takes_additions(path) else nearest_folder(path)
            try:
                self._staged[path] = staging.prepare(path, anchor, hide=self._can_hide(path))
            except OSError as error:
                raise SkillValidationError(f"{path} cannot be written: {error.strerror}.") from error
        if grants:
            grants.staging += staging.folders.values()
        if not self._entry.validator.names_paths:
            return
        arguments = map_paths(call.arguments, self._entry.validator.schema, self._staged_name)
        if self._entry.adds_overwrite:
            del arguments[OVERWRITE]
        call.arguments = arguments

    def find_outputs(self) -> None:
        """See what the skill has made. Every process of the call must have ended.

        All are checked before any is moved, so that a refusal changes nothing.
        """
        self._moves = [move for output in self._staged.items() for move in self._prepare(*output)]

    async def commit(self) -> None:
        """Move the outputs into place, as one change that a failure or a kill takes back whole."""
        call, history = self._call, self._workspace.history
        for staged in {*self._staged.values(), *self._suffixed}:
            await asyncio.to_thread(delivery.flush, staged)
        if history and self._moves:
            earlier = call.change.get("change_id", "")
            recorder = history.recorder(call.user_id, call.definition.name, adding_to=earlier)
            try:
                await to_its_end(partial(self._deliver_as_a_change, history, recorder))
            except asyncio.CancelledError:  # As by the deadline. The thread went on, but the call has failed.
                if recorder.id:
                    await to_its_end(
                        lambda: note_change(call, *history.conclude(recorder.id, roll_back=True))
                    )
                raise
        else:
            await to_its_end(partial(self._deliver, None))
        call.metadata["files"] = [move.path for move in self._moves]

    def discard(self) -> None:
        if self._staging:
            self._staging.remove()

    def with_final_paths(self, value: Any) -> Any:
        """What a skill says of its outputs names their real place, not the private folder."""
        if not (self._staged and self._staging):
            return value
        encoded = jsonvalue.encode_output(value, self._call.definition.name)
        for written, (given, meant) in self._suffixed.items():
            # The skill may have named the file as it was given, or as it was written.
            either = b"|".join(re.escape(jsonvalue.encode(path)[1:-1]) for path in (written, given))
            final = jsonvalue.encode(meant)[1:-1].replace(b"\\", b"\\\\")
            encoded = re.sub(rb"(?:%b)(?![\w-]|\.\w)" % either, final, encoded)
        for private in (self._staging.holder, os.sep + self._staging.name):
            encoded = encoded.replace(jsonvalue.encode(private)[1:-1], b"")
        return jsonvalue.decode(encoded)

    def _can_hide(self, output: str) -> bool:
        """Inside a granted folder the state folder is closed as a whole, to this call too."""
        workspace = self._workspace
        is_closed = within_any(
            workspace.unfinished_outputs, (*workspace.readable, *self.inputs, *self.edited)
        )
        return within_any(output, workspace.readable) and not (is_closed or self._is_passed_on(output))

    def _check(self, text: str, mode: PathMode) -> str:
        workspace = self._workspace
        if len(self.inputs) + len(self.outputs) + len(self.edited) >= MAX_PATHS:
            raise SkillLimitError(f"A call can name at most {MAX_PATHS} paths. Name their folder.")
        roots = workspace.roots_for(mode)
        caller = self._call.bounded_by
        anywhere = caller or (text, mode) in self._typed
        is_earlier_result = mode == "input" and text in self._call.request.earlier_results
        path = text if is_earlier_result else self._real_path(text, mode, None if anywhere else roots)
        if caller:
            self._require_of_caller(caller, path, mode)
        if mode == "destination":
            self._destinations.add(path)
        if mode in STAGED_MODES:
            self._refuse_to_replace(path)
        listed = {"input": self.inputs, "in_place": self.edited}.get(mode, self.outputs)
        if path not in listed:
            listed.append(path)
        return path

    def _grant_workspace(self) -> None:
        workspace = self._workspace
        if workspace.root is None:
            raise SkillPermissionError(
                f"{self._call.definition.name} works in the workspace, and {workspace.base} is too wide "
                "for that unless it is named. Run it in a project's folder, or pass --workspace DIR."
            )
        if self._call.bounded_by:
            self._require_of_caller(self._call.bounded_by, workspace.root, "in_place")
        self.inputs += () if self._call.bounded_by else self._call.request.earlier_results
        self.edited += filter(os.path.exists, workspace.writable)
        self.inputs += [
            path for path in workspace.readable if path not in self.edited and os.path.exists(path)
        ]

    def _require_of_caller(self, caller: Call, path: str, mode: PathMode) -> None:
        if not (caller.grants and caller.grants.allows(path, mode)):
            raise SkillPermissionError(
                f"{caller.definition.name} was not granted {path}, so it cannot pass it to "
                f"{self._call.definition.name}. Make it a path parameter: InputPath, OutputPath or "
                f"InPlacePath in Python, or `x-path: {mode}` in pack.yaml."
            )

    def _takes_additions(self, path: str) -> bool:
        return path in self._destinations and os.path.isdir(path)

    def _refuse_to_replace(self, path: str) -> None:
        if os.path.isdir(path):
            if path not in self._destinations and os.listdir(path):
                raise SkillValidationError(f"{path} is a folder with files in it. Name a new file or folder.")
        elif os.path.lexists(path) and not (self._overwrite and os.path.isfile(path)):
            raise delivery.already_exists(path)
        if any(
            other != path and (is_within(path, other) or is_within(other, path)) for other in self.outputs
        ):
            raise SkillValidationError(
                f"{path} and another output lie one inside the other. Keep them apart."
            )

    def _staged_name(self, path: str, mode: PathMode) -> str:
        if mode in STAGED_MODES and path not in self._staged:
            raise SkillPermissionError(f"{path} became an output after the call's paths were checked.")
        return self._staged[path] if mode in STAGED_MODES else path

    def _prepare(self, path: str, staged: str) -> list[Move]:
        name = self._call.definition.name
        if not os.path.lexists(staged):
            if not (written := self._written_instead(path, staged)):
                return []
            # `np.save` and `make_archive` add a suffix, even to a name that already has it.
            suffix = written.removeprefix(staged)
            if not (path.endswith(suffix) or self._is_passed_on(path)):
                path = self._real_path(path + suffix, "output", None)
            self._suffixed[written], staged = (staged, path), written
        elif self._takes_additions(path):
            return self._prepare_additions(path, staged)
        if stat.S_IFMT(os.lstat(staged).st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
            raise SkillExecutionError(f"{name} left a link or a pipe as {path}.")
        self._refuse_to_replace(path)
        return [Move(staged, path, self._overwrite)]

    def _is_passed_on(self, path: str) -> bool:
        """Whether another call or machine will look for the output under exactly this name."""
        history = self._workspace.history
        return bool(STAGING_NAME.search(path) or (history and within_any(path, history.left_out)))

    def _written_instead(self, path: str, staged: str) -> str | None:
        """For an output that is missing: the same name with a suffix, or None if nothing was written."""
        name, folder = self._call.definition.name, os.path.dirname(staged)
        if self._takes_additions(path) or not os.path.isdir(folder):
            raise SkillExecutionError(
                f"The private folder in which {name} was making {path} was removed meanwhile. Call it again."
            )
        expected = self._staged.values()
        others = [
            other
            for other in sorted(os.path.join(folder, entry) for entry in os.listdir(folder))
            if not any(is_within(output, other) for output in expected)
        ]
        suffixed = [other for other in others if other.startswith(f"{staged}.")]
        if len(suffixed) == 1:
            return suffixed[0]
        strays = [other for other in others if not any(other.startswith(f"{out}.") for out in expected)]
        if strays := suffixed or strays:
            names = ", ".join(ascii(os.path.basename(other)) for other in strays[:_MAX_NAMED])
            raise SkillExecutionError(
                f"{name} did not write {path}. It wrote {names} beside it, which is not kept. Name that "
                "file as the output, or have the skill write to the path that it is given."
            )
        return None

    def _prepare_additions(self, path: str, staged: str) -> list[Move]:
        moves = []
        with pinned(staged) as source:
            for name in sorted(os.listdir(source)):
                added = os.path.join(path, name)
                if not stat.S_ISREG(os.lstat(os.path.join(source, name)).st_mode):
                    raise SkillExecutionError(f"{self._call.definition.name} may add only files to {path}.")
                # The skill chose this name, so `overwrite` does not cover it.
                if os.path.lexists(added):
                    raise SkillValidationError(f"{added} already exists. Move it, or name another folder.")
                self._real_path(added, "output", None)
                moves.append(Move(os.path.join(staged, name), added, may_replace=False))
        return moves

    def _deliver_as_a_change(self, history: ChangeHistory, recorder: Recorder) -> None:
        is_whole = False
        try:
            self._deliver(recorder)
            is_whole = True
        except Refused as refusal:
            raise SkillLimitError(str(refusal.strerror)) from None
        finally:
            note_change(self._call, *history.end(recorder, roll_back=not is_whole))

    def _deliver(self, recorder: Recorder | None) -> None:
        with _DESTINATION_TURN if self._destinations else nullcontext():
            self._moves = [each for move in self._moves for each in self._as_of_now(move)]
            self._move_into_place(recorder)

    def _as_of_now(self, move: Move) -> list[Move]:
        """Another call may have made the destination folder since this move was prepared."""
        if self._takes_additions(move.path) and os.path.isdir(move.staged):
            return self._prepare_additions(move.path, move.staged)
        return [move]

    def _move_into_place(self, recorder: Recorder | None) -> None:
        if recorder and any(recorder.recording.covers(move.path) for move in self._moves):
            recorder.note(staging=tuple(self._call.grants.staging if self._call.grants else ()))
        for move in self._moves:
            if recorder:
                delivery.record(move, recorder)
            try:
                delivery.deliver(move)
            except (OSError, SkillValidationError):
                if recorder:
                    recorder.not_changed(move.path)
                raise
