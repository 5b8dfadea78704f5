"""Skillyard as the sandbox of a deep agent: `create_deep_agent(backend=SkillyardSandbox(runtime))`."""

import asyncio
import os
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from anyio.from_thread import start_blocking_portal

from skillyard.providers.sandbox_shell import SandboxShell, with_workspace_pack
from skillyard.runtime import Runtime
from skillyard.skills.config import SkillsConfig
from skillyard.skills.errors import SkillError, SkillTimeoutError
from skillyard.skills.extras import lacking_extra

try:
    from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
    from deepagents.backends.sandbox import BaseSandbox
except ModuleNotFoundError as error:
    raise lacking_extra("deepagents", error) from None

T = TypeVar("T")

_TIMED_OUT = 124
"""The exit code of timeout(1), which deepagents' own back ends use too."""
_FILE_ERRORS: dict[type[OSError], str] = {
    FileNotFoundError: "file_not_found",
    PermissionError: "permission_denied",
    IsADirectoryError: "is_directory",
    NotADirectoryError: "invalid_path",
}


class SkillyardSandbox(BaseSandbox):
    """Runs the agent's commands and file tools in one session of `workspace.shell`.

    Make it on the runtime's event loop. With `skill`, the session has that pack's folder, packages and hosts.
    """

    def __init__(self, runtime: Runtime, *, skill: str | None = None, user_id: str | None = None) -> None:
        self._id = f"deepagents-{os.urandom(6).hex()}"
        self._shell = SandboxShell(runtime, self._id, skill, user_id)
        self._loop = asyncio.get_running_loop()

    @property
    def id(self) -> str:
        return self._id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return self._wait_for(self._execute(command, timeout))

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        """Unlike the inherited one, it ends the command when it is cancelled."""
        return await asyncio.wrap_future(
            asyncio.run_coroutine_threadsafe(self._execute(command, timeout), self._loop)
        )

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [self._wait_for(self._upload(path, content)) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [self._wait_for(self._download(path)) for path in paths]

    async def _execute(self, command: str, timeout: int | None) -> ExecuteResponse:
        try:
            done = await self._shell.run(command, timeout, merged=True)
        except SkillError as error:
            code = _TIMED_OUT if isinstance(error, SkillTimeoutError) else 1
            return ExecuteResponse(error.with_code, code)
        return ExecuteResponse(done.stdout + done.stderr, done.exit_code, " bytes left out. " in done.stdout)

    async def _upload(self, path: str, content: bytes) -> FileUploadResponse:
        try:
            await self._shell.write(_absolute(path), content)
        except OSError as error:
            return FileUploadResponse(path, _FILE_ERRORS.get(type(error), error.strerror))
        return FileUploadResponse(path)

    async def _download(self, path: str) -> FileDownloadResponse:
        try:
            return FileDownloadResponse(path, await self._shell.read(_absolute(path)))
        except OSError as error:
            return FileDownloadResponse(path, None, _FILE_ERRORS.get(type(error), error.strerror))

    def _wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        try:
            is_on_the_loop = asyncio.get_running_loop() is self._loop
        except RuntimeError:
            is_on_the_loop = False
        if is_on_the_loop:
            work.close()
            raise RuntimeError("This would block the runtime's event loop. Use ainvoke, or use open_sandbox.")
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()


@contextmanager
def open_sandbox(
    config: SkillsConfig | None = None, *, skill: str | None = None
) -> Iterator[SkillyardSandbox]:
    """A sandbox whose runtime has a thread of its own, so that it serves `invoke` as well as `ainvoke`."""
    with start_blocking_portal() as portal:
        runtime = portal.call(Runtime, with_workspace_pack(config or SkillsConfig()))
        with portal.wrap_async_context_manager(runtime):
            yield portal.call(lambda: SkillyardSandbox(runtime, skill=skill))


def _absolute(path: str) -> str:
    """deepagents wants `invalid_path` for any other."""
    if not path.startswith("/"):
        raise NotADirectoryError
    return path
