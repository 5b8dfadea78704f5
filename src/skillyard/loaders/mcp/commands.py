"""The process of an MCP server that Skillyard starts, and the kind that runs unconfined."""

import asyncio
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from skillyard.loaders.mcp.settings import ServerSettings
from skillyard.sandbox.process import describe_exit, kill_group
from skillyard.skills.call import Call
from skillyard.skills.reach import Reach, Rule

GRACE_SECONDS = 1
UNCONFINED = Reach(
    False, [Rule("Runs", "Not confined, on an MCP server. It can reach all that the server can.")]
)


class Command(ABC):
    """Starts a server, and again after it has ended. `TransportOpener` speaks MCP over its pipes."""

    stdout: asyncio.StreamReader

    def __init__(self, settings: ServerSettings) -> None:
        self._settings = settings

    @abstractmethod
    async def start(
        self, args: list[str], variables: dict[str, str], on_stderr: Callable[[bytes], None], limit: int
    ) -> None:
        """`limit` is the longest line that `stdout` takes."""

    @abstractmethod
    async def write(self, data: bytes) -> None: ...

    @abstractmethod
    async def ending(self) -> str:
        """Waits for its end, and says how that came."""

    @abstractmethod
    async def stop(self) -> None: ...

    def stand_ins(self) -> dict[str, str]:
        """By variable, what the server gets in place of the host's value."""
        return {}

    def real_values(self) -> dict[str, str]:
        """The variables that the operator has granted it, beside those of its own `env`."""
        return {}

    def reach(self) -> Reach:
        return UNCONFINED

    def advice(self, said: str, at_start: bool = False) -> str:
        """What to grant, if the sandbox may be why the server has failed."""
        return ""

    async def is_outdated(self) -> bool:
        return False

    @asynccontextmanager
    async def serving(self, call: Call) -> AsyncIterator[None]:
        yield

    def _program_path(self, variables: dict[str, str]) -> str:
        command = os.path.expanduser(self._settings.command)
        if os.path.dirname(command):
            return os.path.abspath(os.path.join(self._settings.cwd or "", command))
        if not (found := shutil.which(command, path=variables.get("PATH"))):
            raise ValueError(f"there is no program {command!r} on PATH. Install it, or give its whole path")
        return found


class PlainCommand(Command):
    """For `confined: false`. The SDK's own transport adds variables of the host's, and shares stderr."""

    def __init__(self, settings: ServerSettings, usual_folder: str | None) -> None:
        super().__init__(settings)
        self._folder = settings.cwd or usual_folder

    async def start(
        self, args: list[str], variables: dict[str, str], on_stderr: Callable[[bytes], None], limit: int
    ) -> None:
        pipe = asyncio.subprocess.PIPE
        self._process = process = await asyncio.create_subprocess_exec(
            self._program_path(variables),
            *args,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            env=variables,
            cwd=self._folder,
            limit=limit,
            start_new_session=True,
        )
        assert process.stdin
        assert process.stdout
        assert process.stderr
        self._stdin, self.stdout, stderr = process.stdin, process.stdout, process.stderr

        async def overhear() -> None:
            while text := await stderr.read(1 << 16):
                on_stderr(text)

        self._overhearing = asyncio.create_task(overhear())

    async def write(self, data: bytes) -> None:
        self._stdin.write(data)
        with suppress(OSError):  # The reader reports its end.
            await self._stdin.drain()

    async def ending(self) -> str:
        return f"it {describe_exit(await self._process.wait())}."

    async def stop(self) -> None:
        self._overhearing.cancel()
        self._stdin.close()
        try:
            await asyncio.wait([self._overhearing])
            with suppress(TimeoutError):
                await asyncio.wait_for(self._process.wait(), GRACE_SECONDS)
        finally:
            kill_group(self._process.pid)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._process.communicate(), GRACE_SECONDS)
