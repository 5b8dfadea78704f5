"""The files of one call: checked, granted, and written whole or not at all."""

import errno
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import islice
from typing import Any

from skillyard.core.arguments import OVERWRITE, map_paths
from skillyard.core.registry import Entry
from skillyard.skills import jsonvalue
from skillyard.skills.call import Call
from skillyard.skills.errors import (
    SkillExecutionError,
    SkillLimitError,
    SkillPermissionError,
    SkillValidationError,
)
from skillyard.skills.paths import STAGED_MODES, PathGrants, PathMode
from skillyard.skills.places import is_within, pinned, remove_tree, within_any

MAX_PATHS = 1000
_MAX_SINGLE_SYNCS = 200


class CallFiles:
    """Checks a call's path arguments, and replaces each with the real path that it names."""

    def __init__(self, entry: Entry, call: Call) -> None:
        self._entry, self._call = entry, call
        self._workspace = workspace = call.workspace
        # Only what the caller gave can ask to overwrite, or lie anywhere. A default is the pack's own choice.
        given = entry.validator.repair(call.request.params)[0] if entry.validator.names_paths else {}
        self._typed: set[tuple[str, PathMode]] = set()
        if call.request.paths_anywhere:
            map_paths(given, entry.validator.schema, self._note_typed)
        self._overwrite = given.get(OVERWRITE) is True
        held = call.bounded_by and call.bounded_by.grants
        self._real_path = workspace.checker(filter(os.path.isdir, [*held.read, *held.write]) if held else ())
        self._staging_name = ""
        self._staged: dict[str, str] = {}
        self._destinations: set[str] = set()
        self.inputs: list[str] = []
        self.outputs: list[str] = []
        self.edited: list[str] = []
        call.arguments = map_paths(call.arguments, entry.validator.schema, self._check)
        if entry.skill.edits_workspace:
            self._grant_workspace()
        for caller in call.parent.with_callers() if call.parent else ():
            covered = caller.grants.read if caller.grants else []
            if self.outputs or self.edited or not all(within_any(path, covered) for path in self.inputs):
                caller.is_cacheable = False

    def stage(self) -> None:
        """Grant the paths for one attempt. Outputs go to a private folder beside their place."""
        call = self._call
        self._staging_name = f".skillyard-{os.urandom(8).hex()}"
        self._staged = {}
        named = self.inputs or self.outputs or self.edited
        grants = call.attempt.grants = PathGrants(self.inputs, self.edited) if named else None
        for path in self.outputs:
            anchor = path if self._takes_additions(path) else os.path.dirname(path)
            while not os.path.lexists(anchor):
                anchor = os.path.dirname(anchor)
            staging, below = os.path.join(anchor, self._staging_name), os.path.relpath(path, anchor)
            try:
                with pinned(anchor) as folder:
                    os.makedirs(
                        os.path.join(folder, self._staging_name, os.path.dirname(below)), exist_ok=True
                    )
            except OSError as error:
                raise SkillValidationError(f"{path} cannot be written: {error.strerror}.") from error
            self._staged[path] = os.path.normpath(os.path.join(staging, below))
            if grants and staging not in grants.staging:
                grants.staging.append(staging)
        arguments = map_paths(call.arguments, self._entry.validator.schema, self._staged_name)
        if self._entry.adds_overwrite:
            del arguments[OVERWRITE]
        call.arguments = arguments

    def flush(self) -> None:
        """Or a power cut just after the move could leave an empty file in place of the old one."""
        for staged in self._staged.values():
            is_large = next(islice(_files_in(staged), _MAX_SINGLE_SYNCS, None), None)
            if is_large and sys.platform == "linux":
                _sync_file_system(os.path.dirname(staged))
                continue
            for file in _files_in(staged):
                with suppress(FileNotFoundError, PermissionError):
                    if stat.S_ISREG(os.lstat(file).st_mode):
                        with open(file, "rb+" if os.name == "nt" else "rb") as opened:
                            os.fsync(opened.fileno())

    def commit(self) -> None:
        """Move the outputs into place. Every process of the call must have ended."""
        with ExitStack() as folders:
            # All are checked before any is moved, so that a refusal changes nothing.
            moves = [move for output in self._staged.items() for move in self._prepare(*output, folders)]
            for path, source, target in moves:
                self._move(path, source, target)
        self._call.metadata["files"] = [move[0] for move in moves]

    def discard(self) -> None:
        for staging in self._call.grants.staging if self._call.grants else ():
            with suppress(OSError), pinned(os.path.dirname(staging)) as folder:
                remove_tree(os.path.join(folder, self._staging_name))

    def with_final_paths(self, value: Any) -> Any:
        """What a skill says of its outputs names their real place, not the private folder."""
        if not self._staged:
            return value
        private = jsonvalue.encode(os.sep + self._staging_name)[1:-1]
        return jsonvalue.decode(
            jsonvalue.encode_output(value, self._call.definition.name).replace(private, b"")
        )

    def _note_typed(self, text: str, mode: PathMode) -> str:
        self._typed.add((text, mode))
        return text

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
        grants = caller.grants or PathGrants()
        if not within_any(path, [*grants.write, *grants.staging, *(grants.read if mode == "input" else ())]):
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
            raise SkillValidationError(
                f"{path} already exists. Pass overwrite=true to replace it, or name another."
            )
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

    def _prepare(self, path: str, staged: str, folders: ExitStack) -> list[tuple[str, str, str]]:
        if not os.path.lexists(staged):
            return []
        if self._takes_additions(path):
            return self._prepare_additions(path, staged, folders)
        name = os.path.basename(path)
        source = os.path.join(folders.enter_context(pinned(os.path.dirname(staged))), name)
        if stat.S_IFMT(os.lstat(source).st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
            raise SkillExecutionError(f"{self._call.definition.name} left a link or a pipe as {path}.")
        self._refuse_to_replace(path)
        parent = folders.enter_context(pinned(_made_folder(os.path.dirname(path))))
        return [(path, source, os.path.join(parent, name))]

    def _prepare_additions(self, path: str, staged: str, folders: ExitStack) -> list[tuple[str, str, str]]:
        source, target = (folders.enter_context(pinned(folder)) for folder in (staged, path))
        moves = []
        for name in sorted(os.listdir(source)):
            added = os.path.join(path, name)
            if not stat.S_ISREG(os.lstat(os.path.join(source, name)).st_mode):
                raise SkillExecutionError(f"{self._call.definition.name} may add only files to {path}.")
            # The skill chose this name, so `overwrite` does not cover it.
            if os.path.lexists(added):
                raise SkillValidationError(f"{added} already exists. Move it, or name another folder.")
            self._real_path(added, "output", None)
            moves.append((added, os.path.join(source, name), os.path.join(target, name)))
        return moves

    def _move(self, path: str, source: str, target: str) -> None:
        if (self._overwrite and path in self._staged) or os.path.isdir(source):
            with suppress(FileNotFoundError):
                os.chmod(source, os.stat(target).st_mode & 0o777)  # A private file stays private.
            mode = os.stat(source).st_mode
            # A folder cannot move to another parent unless its own `..` may be written.
            if is_closed := stat.S_ISDIR(mode) and not mode & stat.S_IWUSR:
                os.chmod(source, mode | stat.S_IWUSR)
            os.replace(source, target)
            if is_closed:
                os.chmod(target, mode)
            return
        try:
            os.link(source, target)  # Unlike a rename, it fails if another call has just made the file.
        except OSError as error:
            self._refuse_to_replace(path)
            if error.errno == errno.EEXIST:
                raise
            os.rename(source, target)  # This file system has no hard links.


def _files_in(path: str) -> Iterator[str]:
    if os.path.islink(path) or not os.path.isdir(path):
        yield path
        return
    for folder, _, names in os.walk(path):
        yield from (os.path.join(folder, name) for name in names)


def _sync_file_system(folder: str) -> None:
    """One wait for the disk, where a large tree would otherwise take one for each file."""
    import ctypes

    with pinned(folder) as held:
        descriptor = os.open(held, os.O_RDONLY | os.O_DIRECTORY)
    try:
        if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), folder)
    finally:
        os.close(descriptor)


def _made_folder(folder: str) -> str:
    if not os.path.isdir(folder):
        with pinned(_made_folder(os.path.dirname(folder))) as parent, suppress(FileExistsError):
            os.mkdir(os.path.join(parent, os.path.basename(folder)))
    return folder
