"""A worker as an ordinary subprocess, for systems that cannot confine one."""

import asyncio
import os
import sys
import tempfile
from collections.abc import Mapping
from typing import Self, cast

from skillyard.sandbox.backend import FACILITIES, RULES, Backend, Guarantees, Program
from skillyard.sandbox.gateway.link import Link
from skillyard.sandbox.messages import Code, Ended, Policy
from skillyard.sandbox.process import Process, kill_group, python_command, worker_environment
from skillyard.skills.definition import SkillDefinition
from skillyard.skills.places import remove_tree

_GET_LANDLOCK = (
    "Use Linux 5.13 or later on x86-64 or ARM64, with landlock in the kernel's lsm= list, and in a container "
    "a seccomp profile that allows its calls. Until then, your own packs run only with --unconfined."
)
_STILL_HOLD = ("environment", "time", "output")


class UnconfinedBackend(Backend):
    guarantees = Guarantees(
        "this system has no Landlock", {rule: _GET_LANDLOCK for rule in RULES if rule not in _STILL_HOLD}
    )

    async def start(
        self, program: Program, definition: SkillDefinition, policy: Policy, link: Link
    ) -> Process:
        environment = worker_environment(link.variables | link.without_a_wall())
        if definition.runs_programs:
            environment["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
        return await UnconfinedProcess.start(program.code, environment)

    async def missing_facilities(self) -> Mapping[str, str]:
        return dict.fromkeys(FACILITIES, _GET_LANDLOCK)


class UnconfinedProcess(Process, asyncio.SubprocessProtocol):
    confined = False
    _transport: asyncio.SubprocessTransport
    _scratch: str

    @classmethod
    async def start(cls, code: Code, environment: dict[str, str]) -> Self:
        process = cls()
        scratch = process._scratch = tempfile.mkdtemp(prefix="skillyard-")
        homes = dict.fromkeys(("HOME", "TMPDIR", "USERPROFILE", "TEMP"), scratch)
        await asyncio.get_running_loop().subprocess_exec(
            lambda: process,
            *python_command("skillyard.sandbox.guest.unconfined"),
            env=environment | homes,
            cwd=scratch,
            start_new_session=True,
        )
        process.send(code)
        return process

    def write(self, data: bytes) -> None:
        if not self._stdin().is_closing():
            self._stdin().write(data)

    def close_input(self) -> None:
        self._stdin().close()

    def kill(self) -> None:
        if self._transport.get_returncode() is not None:
            return
        if sys.platform == "win32":
            self._transport.kill()
        else:
            kill_group(self._transport.get_pid())

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        (self.on_stdout if fd == 1 else self.on_stderr)(cast(bytes, data))

    def pause_writing(self) -> None:
        self.drained.clear()

    def resume_writing(self) -> None:
        self.drained.set()

    def process_exited(self) -> None:
        if sys.platform != "win32":
            kill_group(self._transport.get_pid())
        # A process that left the group may hold the pipes open for ever.
        asyncio.get_running_loop().call_later(1, self._transport.close)

    def connection_lost(self, exc: Exception | None) -> None:
        self._transport.close()
        remove_tree(self._scratch)
        self.ended.set_result(Ended(0, self._transport.get_returncode() or 0))

    def _stdin(self) -> asyncio.WriteTransport:
        return cast(asyncio.WriteTransport, self._transport.get_pipe_transport(0))
