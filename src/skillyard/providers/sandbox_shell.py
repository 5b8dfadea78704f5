"""The workspace's shell in the form that agent frameworks expect of a sandbox: commands and whole files."""

import base64
import errno
import gzip
import os
import posixpath
from dataclasses import replace
from shlex import quote
from typing import TYPE_CHECKING, NamedTuple

from skillyard.skills.config import WORKSPACE_PACK, SkillsConfig
from skillyard.skills.errors import SkillError

if TYPE_CHECKING:
    from skillyard.runtime import Runtime

MAX_FILE_BYTES = 256 << 20
_PIECE_BYTES = 600_000
"""As base64, it fits in one command, and in what the shell keeps of one command's output."""
_KNOWN_ERRORS = (errno.ENOENT, errno.EISDIR, errno.ENOTDIR, errno.EACCES, errno.EROFS, errno.EPERM)


class Finished(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str


def with_workspace_pack(config: SkillsConfig) -> SkillsConfig:
    """For a runtime that exists only to be one agent's sandbox."""
    permissions = [*config.anonymous_permissions, WORKSPACE_PACK]
    return replace(
        config, enable_builtin=True, builtin_skills=[WORKSPACE_PACK], anonymous_permissions=permissions
    )


class SandboxShell:
    """One session of `workspace.shell`, for the deepagents and openai-agents adapters.

    Files move through the shell too. So they follow the rules of commands, and can lie in the session's /tmp.
    """

    def __init__(self, runtime: "Runtime", session: str, skill: str | None, user_id: str | None) -> None:
        self.root = runtime.executor.workspaces.of(user_id).base
        self._runtime, self._user_id = runtime, user_id
        self._arguments = {"session": session} | ({"skill": skill} if skill else {})

    async def run(self, command: str, timeout: float | None = None, merged: bool = False) -> Finished:
        """Each command starts afresh in the workspace, as frameworks assume. Raises SkillError."""
        text = f"(cd {quote(self.root)} && eval {quote(command)}){' 2>&1' if merged else ''}"
        arguments = {"command": text, **self._arguments, **({"timeout": timeout} if timeout else {})}
        outcome = await self._runtime.executor.execute(
            f"{WORKSPACE_PACK}.shell", arguments, user_id=self._user_id
        )
        if outcome.is_err():
            raise outcome.unwrap_err()
        result = outcome.unwrap()
        advice = f"\n{result.metadata['advice']}" if "advice" in result.metadata else ""
        return Finished(result.output["exit_code"], result.output["stdout"], result.output["stderr"] + advice)

    async def read(self, path: str, max_bytes: int | None = None) -> bytes:
        """Raises OSError, as `write` does."""
        content, mark = bytearray(), os.urandom(8).hex()
        most = MAX_FILE_BYTES + 1 if max_bytes is None else min(max_bytes, MAX_FILE_BYTES + 1)
        while size := min(_PIECE_BYTES, most - len(content)):
            done = len(content) // _PIECE_BYTES
            piece = f"dd if={quote(path)} bs={_PIECE_BYTES} skip={done} count=1 status=none"
            # What background processes print comes on the same stream, so the piece is marked off.
            printed = await self._must(
                f'set -o pipefail; p=$({piece} | base64) && printf {mark}%s{mark} "$p"', path
            )
            content += (data := base64.b64decode(printed.split(mark)[1])[:size])
            if len(data) < size:
                break
        if len(content) > MAX_FILE_BYTES:
            raise OSError(errno.EFBIG, f"It is larger than {MAX_FILE_BYTES >> 20} MB", path)
        return bytes(content)

    async def write(self, path: str, content: bytes) -> None:
        """The file itself is written by one command, so it is one change to undo."""
        spool = f"/tmp/.upload-{os.urandom(8).hex()}"
        packed = gzip.compress(content, 1)  # bash takes in a command at only a few megabytes a second.
        *first, last = [packed[at : at + _PIECE_BYTES] for at in range(0, len(packed), _PIECE_BYTES)]
        for piece in first:
            await self._must(f"{_printing(piece)} >> {spool}", path)
        folder = quote(posixpath.dirname(path) or ".")
        steps = f"{_printing(last)} >> {spool} && mkdir -p -- {folder} && gzip -d < {spool} > {quote(path)}"
        await self._must(f"trap 'rm -f {spool}' EXIT; {steps}", path)

    async def _must(self, command: str, path: str) -> str:
        try:
            done = await self.run(f"export LC_ALL=C; {command}")
        except SkillError as error:
            raise OSError(errno.EIO, error.with_code, path) from error
        if done.exit_code:
            number = next((known for known in _KNOWN_ERRORS if os.strerror(known) in done.stderr), errno.EIO)
            raise OSError(errno.EACCES if number == errno.EROFS else number, done.stderr.strip(), path)
        return done.stdout


def _printing(data: bytes) -> str:
    return f"printf %s {base64.b64encode(data).decode()} | base64 -d"
