"""`workspace.read_file`, `write_file` and `edit_file`. They run in the host, behind the one path check."""

import asyncio
import base64
import io
import os
import shlex
import stat
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import islice
from typing import Annotated, Any, cast

from msgspec import Meta

from skillyard.loaders.workspace.reading import MAX_READ_MB, encoding_of, shown_part
from skillyard.sandbox.changes.calls import note_change
from skillyard.sandbox.shell.sessions import Sessions
from skillyard.skills.call import Call, Context
from skillyard.skills.config import WORKSPACE_PACK
from skillyard.skills.definition import MEGABYTE
from skillyard.skills.disk import NO_LINK_OR_PIPE, missing_folders, open_file
from skillyard.skills.errors import (
    SkillLimitError,
    SkillPermissionError,
    SkillValidationError,
)
from skillyard.skills.function import skill
from skillyard.skills.paths import PathMode
from skillyard.skills.places import is_within, pinned, within_any

MAX_EDIT_MB = 64
_MAX_LINES_NAMED = 10


class FileSkills:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions

    @skill(
        read_only=True,
        examples=["Show me this source file", "Look at the screenshot"],
        category=WORKSPACE_PACK,
        permissions=[WORKSPACE_PACK],
    )
    async def read_file(
        self,
        path: str,
        context: Context,
        offset: Annotated[int, Meta(ge=0)] = 0,
        limit: Annotated[int, Meta(ge=1)] | None = None,
    ) -> Any:
        """Read a text file exactly as it is on disk, or look at an image.

        Args:
            path: A file in the workspace, or one that the shell left in its /tmp.
            offset: How many lines to skip.
            limit: The most lines to give. The metadata has `next_offset` if more follow.
        """
        call = cast(Call, context)
        try:
            real = _checked(call, path, "input")
        except (SkillPermissionError, SkillValidationError):
            if (content := await self._from_a_session(call, path)) is None:
                raise
            return shown_part(io.BytesIO(content), path, offset, limit, call)

        def read() -> Any:
            with _explained(path, "read"), io.BufferedReader(open_file(real)) as file:
                return shown_part(file, path, offset, limit, call)

        return await asyncio.to_thread(read)

    @skill(
        idempotent=True,
        examples=["Save this text as a file", "Create a script"],
        category=WORKSPACE_PACK,
        permissions=[WORKSPACE_PACK],
    )
    def write_file(self, path: str, content: str, context: Context) -> str:
        """Make or replace a text file in the workspace, with any folders that it needs. It can be undone.

        Args:
            path: Where to write.
            content: The whole text, which is saved as UTF-8.
        """
        call = cast(Call, context)
        real = _checked(call, path, "output")
        with _explained(path, "written"):
            _write(call, real, data := content.encode())
        return f"Wrote {len(data):,} bytes to {path}."

    @skill(
        examples=["Change this line in the file", "Fix the typo in the source code"],
        category=WORKSPACE_PACK,
        permissions=[WORKSPACE_PACK],
    )
    def edit_file(self, path: str, old: str, new: str, context: Context) -> str:
        """Replace one passage of a text file in the workspace, and leave the rest as it is. It can be undone.

        Args:
            path: The file to change.
            old: The text to replace. It must occur exactly once, so include enough around it.
            new: The text to put in its place.
        """
        call = cast(Call, context)
        real = _checked(call, path, "in_place")
        if not old:
            raise SkillValidationError("`old` is empty. Give the text to replace, or use write_file.")
        # Two edits of one file at once would each write back a text without the other's change.
        with _explained(path, "edited"), call.workspace.editing:
            with open_file(real) as file:
                data = file.read(MAX_EDIT_MB * MEGABYTE + 1)
            if len(data) > MAX_EDIT_MB * MEGABYTE:
                raise SkillLimitError(f"{path} is over {MAX_EDIT_MB} MB. Edit it with sed in the shell.")
            encoding = encoding_of(data, path)
            text = data.decode(encoding, "surrogateescape")
            if "\r\n" in text and text.count("\r\n") == text.count("\n"):
                old, new = (each if "\r" in each else each.replace("\n", "\r\n") for each in (old, new))
            start = _only_place_of(old, text, path)
            edited = text[:start] + new + text[start + len(old) :]
            _write(call, real, edited.encode(encoding, "surrogateescape"))
        return f"Changed {path} at line {_line_at(text, start)}."

    async def _from_a_session(self, call: Call, path: str) -> bytes | None:
        """A session's /tmp is its own, so only the session can read it. The latest used is asked first."""
        if "\0" in path or call.bounded_by or not is_within(os.path.normpath(path), "/tmp"):
            return None
        quoted = shlex.quote(path)
        command = f"[[ -f {quoted} ]] && head -c {MAX_READ_MB * MEGABYTE + 1} <{quoted} | base64"
        places = self._sessions.of_user(call.user_id, call.workspace.base)
        for place in sorted(places, key=lambda each: -each.last_used):
            # The workspace may itself lie in /tmp, and what the path check closes there stays closed.
            if place.session and not place.turn.locked() and not _is_in_workspace(call, path):
                async with place.turn:
                    if encoded := await place.session.ask(command, 2 * MAX_READ_MB * MEGABYTE):
                        with suppress(ValueError):
                            return base64.b64decode(encoded.replace("\n", ""), validate=True)
        return None


def _is_in_workspace(call: Call, path: str) -> bool:
    return within_any(os.path.realpath(path), call.workspace.readable)


def _checked(call: Call, path: str, mode: PathMode) -> str:
    workspace = call.workspace
    roots = None if call.request.paths_anywhere and mode == "input" else workspace.roots_for(mode)
    real = workspace.checker(for_agent=True)(path, mode, roots)
    if os.path.isdir(real) or path.endswith("/"):
        raise SkillValidationError(f"{path} is a folder. Name a file, or list the folder with the shell.")
    if (caller := call.bounded_by) and not (caller.grants and caller.grants.allows(real, mode)):
        raise SkillPermissionError(f"{caller.definition.name} was not granted {path}.")
    call.keep_out_of_cache()
    return real


@contextmanager
def _explained(path: str, verb: str) -> Iterator[None]:
    try:
        yield
    except UnicodeEncodeError as error:
        letters = error.object[error.start : error.end]
        raise SkillValidationError(f"{path} is in {error.encoding}, which has no {letters!r}.") from error
    except OSError as error:
        raise SkillValidationError(f"{path} cannot be {verb}: {error.strerror}.") from error
    except ValueError as error:
        raise SkillValidationError(f"{path}: {error}") from error


def _only_place_of(old: str, text: str, path: str) -> int:
    starts = list(islice(_places_of(old, text), _MAX_LINES_NAMED + 1))
    if len(starts) == 1:
        return starts[0]
    if starts:
        lines = ", ".join(str(_line_at(text, start)) for start in starts[:_MAX_LINES_NAMED])
        times = f"over {_MAX_LINES_NAMED}" if len(starts) > _MAX_LINES_NAMED else len(starts)
        raise SkillValidationError(
            f"`old` occurs {times} times in {path}, at lines {lines}. Include more of the text around it."
        )
    differs_in_space = old.split() and " ".join(old.split()) in " ".join(text.split())
    hint = "It is there with other spaces, tabs or line ends. " if differs_in_space else ""
    raise SkillValidationError(
        f"`old` does not occur in {path}. {hint}Read the file, and copy the text exactly."
    )


def _places_of(old: str, text: str) -> Iterator[int]:
    """Also those that overlap, as `aa` does twice in `aaa`."""
    start = -1
    while (start := text.find(old, start + 1)) >= 0:
        yield start


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def _write(call: Call, real: str, data: bytes) -> None:
    """In place, so that the file keeps its mode, its owner and its other names."""
    if len(data) > call.definition.file_limit_mb * MEGABYTE:
        raise call.definition.exceeded("file_limit_mb")
    with suppress(FileNotFoundError):
        mode = os.lstat(real).st_mode
        if not stat.S_ISREG(mode) or not mode & 0o222:
            raise ValueError("it is read-only, or no regular file.")
    is_new, history = not os.path.lexists(real), call.workspace.history
    with history.record(call.user_id, call.definition.name) if history else nullcontext() as recorder:
        for made in missing_folders(real):
            with pinned(os.path.dirname(made)) as parent, suppress(FileExistsError):
                if recorder:
                    recorder.before_create(made)
                os.mkdir(os.path.join(parent, os.path.basename(made)))
        with pinned(os.path.dirname(real)) as parent:
            if recorder:
                recorder.before_write(real)
            place = os.path.join(parent, os.path.basename(real))
            with open(
                place, "wb", opener=lambda at, flags: os.open(at, flags | NO_LINK_OR_PIPE, 0o666)
            ) as file:
                file.write(data)
    note_change(call, recorder.change if recorder else None)
    call.workspace.note_made([real] if is_new else [])
