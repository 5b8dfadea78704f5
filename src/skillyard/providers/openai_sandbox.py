"""Skillyard as a sandbox of the OpenAI Agents SDK, for `SandboxRunConfig(client=...)`."""

import io
import shlex
import uuid
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from skillyard.providers.sandbox_shell import SandboxShell
from skillyard.skills.errors import SkillError, SkillTimeoutError
from skillyard.skills.extras import lacking_extra

try:
    from agents.sandbox import errors
    from agents.sandbox.manifest import Manifest
    from agents.sandbox.session import (
        BaseSandboxClient,
        BaseSandboxSession,
        SandboxSession,
        SandboxSessionState,
    )
    from agents.sandbox.snapshot import NoopSnapshot, SnapshotBase, SnapshotSpec
    from agents.sandbox.types import ExecResult, User
except ModuleNotFoundError as error:
    raise lacking_extra("openai-agents", error) from None

if TYPE_CHECKING:
    from skillyard.runtime import Runtime


class SkillyardSessionState(SandboxSessionState):
    type: Literal["skillyard"] = "skillyard"


class SkillyardSandboxSession(BaseSandboxSession):
    """Runs one agent's commands and file operations in a session of `workspace.shell`."""

    def __init__(self, state: SandboxSessionState, shell: SandboxShell) -> None:
        self.state, self._shell = state, shell

    async def _exec_internal(self, *command: str | Path, timeout: float | None = None) -> ExecResult:
        words = list(map(str, command))
        if words[1:2] == ["-lc"]:
            # A login shell would reset PATH, which leads to the skill's packages.
            words[1] = "-c"
        variables = await self.state.manifest.environment.resolve()
        settings = [f"{name}={value}" for name, value in variables.items()]
        try:
            done = await self._shell.run(
                shlex.join(["env", "--", *settings, *words] if settings else words), timeout
            )
        except SkillTimeoutError as error:
            raise errors.ExecTimeoutError(command=command, timeout_s=timeout, cause=error) from error
        except SkillError as error:
            # A limit or a refusal is for the model to read, and must not end the run.
            return ExecResult(stdout=b"", stderr=error.with_code.encode(), exit_code=1)
        return ExecResult(stdout=done.stdout.encode(), stderr=done.stderr.encode(), exit_code=done.exit_code)

    async def read(self, path: Path, *, user: str | User | None = None) -> io.IOBase:
        _refuse_other_user(user)
        return io.BytesIO(await self._read(self.normalize_path(path)))

    async def _read_bounded(self, path: Path, *, max_bytes: int) -> bytes:
        return await self._read(self.normalize_path(path), max_bytes)

    async def write(self, path: Path, data: io.IOBase, *, user: str | User | None = None) -> None:
        _refuse_other_user(user)
        await self._write(self.normalize_path(path, for_write=True), data)

    async def running(self) -> bool:
        return (await self.exec("true", shell=False)).ok()

    async def persist_workspace(self) -> io.IOBase:
        """Closed secrets are not in the archive."""
        archive = Path(f"/tmp/.workspace-{uuid.uuid4().hex}.tar")
        skipped = [f"--exclude=./{path.as_posix()}" for path in self._persist_workspace_skip_relpaths()]
        # A closed secret may show as a device, so only files, folders and links are listed.
        listing = r"find . -mindepth 1 -printf '%M %p\0' | sed -zn 's/^[-dl][^ ]* //p'"
        pack = [
            "tar",
            "-cf",
            str(archive),
            "--ignore-failed-read",
            *skipped,
            "--no-recursion",
            "--null",
            "-T-",
        ]
        try:
            await self._exec_checked_nonzero("bash", "-c", f"{listing} | {shlex.join(pack)}")
            return io.BytesIO(await self._read(archive))
        finally:
            await self.exec("rm", "-f", archive, shell=False)

    async def hydrate_workspace(self, data: io.IOBase) -> None:
        await self._write(archive := Path(f"/tmp/.workspace-{uuid.uuid4().hex}.tar"), data)
        try:
            await self._exec_checked_nonzero("tar", "-xf", archive, "--no-same-owner", "--no-overwrite-dir")
        finally:
            await self.exec("rm", "-f", archive, shell=False)

    async def _read(self, path: Path, max_bytes: int | None = None) -> bytes:
        try:
            return await self._shell.read(str(path), max_bytes)
        except FileNotFoundError as error:
            raise errors.WorkspaceReadNotFoundError(path=path, cause=error) from error
        except OSError as error:
            raise errors.WorkspaceArchiveReadError(path=path, cause=error) from error

    async def _write(self, path: Path, data: io.IOBase) -> None:
        content = data.read()
        try:
            await self._shell.write(str(path), content.encode() if isinstance(content, str) else content)
        except OSError as error:
            raise errors.WorkspaceArchiveWriteError(path=path, cause=error, message=str(error)) from error


class SkillyardSandboxClient(BaseSandboxClient[None]):
    """Gives the SDK sessions in the runtime's workspace. With `skill`, they have its packages and hosts.

    The workspace is the user's own and outlasts every run. So no snapshot is taken of it, since the SDK
    empties a workspace to restore one, and `delete` deletes nothing.
    """

    backend_id = "skillyard"
    supports_default_options = True

    def __init__(self, runtime: "Runtime", *, skill: str | None = None, user_id: str | None = None) -> None:
        self._runtime, self._skill, self._user_id = runtime, skill, user_id

    async def create(
        self,
        *,
        snapshot: SnapshotSpec | SnapshotBase | None = None,
        manifest: Manifest | None = None,
        options: None = None,
    ) -> SandboxSession:
        manifest, identity = self._validate_manifest_for_create(manifest or Manifest()), uuid.uuid4()
        state = SkillyardSessionState(
            session_id=identity, manifest=manifest, snapshot=NoopSnapshot(id=identity.hex)
        )
        return self._open(state)

    async def resume(self, state: SandboxSessionState) -> SandboxSession:
        state.snapshot = NoopSnapshot(id=state.session_id.hex)
        return self._open(state, is_resumed=True)

    async def delete(self, session: SandboxSession) -> SandboxSession:
        return session

    def deserialize_session_state(self, payload: dict[str, object]) -> SandboxSessionState:
        return self._deserialize_session_state_payload(payload, SkillyardSessionState)

    def _open(self, state: SandboxSessionState, is_resumed: bool = False) -> SandboxSession:
        shell = SandboxShell(self._runtime, f"agents-{state.session_id.hex}", self._skill, self._user_id)
        if state.manifest.root not in (Manifest().root, shell.root):
            raise ValueError(
                f"The manifest's root is {state.manifest.root}, and the runtime's workspace is {shell.root}. "
                "Leave the root out."
            )
        state.manifest = state.manifest.model_copy(update={"root": shell.root})
        session = SkillyardSandboxSession(state, shell)
        # Otherwise the manifest's files would be written again, over what the agent has made of them.
        session._set_start_state_preserved(is_resumed)
        return self._wrap_session(session)


def _refuse_other_user(user: str | User | None) -> None:
    if user is not None:
        raise ValueError("A Skillyard sandbox has one account. Leave out `user` and `run_as`.")
