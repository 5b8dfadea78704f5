"""Which rules hold on this machine. A real worker tries to break each, and the host looks at the effect."""

import asyncio
import os
import select
import signal
import socket
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from skillyard.sandbox.functions import ConfinedFunction
from skillyard.sandbox.guest import probes
from skillyard.sandbox.messages import Code
from skillyard.sandbox.pool import Pool
from skillyard.sandbox.spawner import Program
from skillyard.skills.call import Call, Listeners
from skillyard.skills.definition import SkillDefinition
from skillyard.skills.errors import SkillError, SkillLimitError
from skillyard.skills.paths import PathGrants

PROBE_SECONDS = 20
_VARIABLE = "SKILLYARD_DOCTOR"
_GET_LANDLOCK = (
    "Use Linux 5.13 or later on x86-64 or ARM64, with landlock in the kernel's lsm= list, and in a container "
    "a seccomp profile that allows its calls. Until then, your own packs run only with --unconfined."
)
_GET_NAMESPACES = (
    "The rules do not depend on them. For this second wall, allow unprivileged user namespaces, and leave "
    "`namespaces` on in the config."
)


class Check(NamedTuple):
    name: str
    status: Literal["ok", "absent", "missing", "error"]
    """`absent` is something optional, `missing` a promise that is not kept."""
    detail: str
    fix: str = ""


async def diagnose(pool: Pool) -> list[Check]:
    guarantees = pool.spawner.backend.guarantees
    abi = guarantees.confines
    checks = [
        Check("landlock", "ok" if abi else "missing", guarantees.mechanism, "" if abi else _GET_LANDLOCK)
    ]
    fix = (
        "Run no pack here that you do not trust. --verbose shows more." if abi else "Get Landlock, as above."
    )
    with tempfile.TemporaryDirectory() as folder:
        trials = _Trials(pool, Path(folder).resolve())
        for name, promise, trial in trials.table():
            try:
                holds = await trial()
            except (SkillError, OSError, AttributeError, ImportError) as error:  # The last two: not Unix.
                checks.append(Check(name, "missing", f"could not be tried: {error}", fix))
                continue
            if holds:
                checks.append(Check(name, "ok", promise))
            elif name == "namespaces":
                checks.append(Check(name, "absent", "workers share the host's", _GET_NAMESPACES))
            else:
                checks.append(Check(name, "missing", f"not true here: {promise}", fix))
    return checks


class _Trials:
    def __init__(self, pool: Pool, folder: Path) -> None:
        self._pool = pool
        self._folder = folder
        # As a built-in, so that it also runs where nothing can be confined, and shows what is left there.
        code = Code(str(Path(probes.__file__).resolve().parents[3]), probes.__name__)
        self._program = Program("doctor", code, (), builtin=True)

    def table(self) -> list[tuple[str, str, Callable[[], Awaitable[bool]]]]:
        capped = self._is_capped
        return [
            # First, since later workers are forked from the interpreter that this one starts.
            ("environment", "host variables are hidden", self._variables_are_hidden),
            ("seccomp", "system calls are filtered", self._calls_are_filtered),
            ("namespaces", "workers have their own", self._has_namespaces),
            ("files", "a file outside the grant cannot be read or changed", self._files_are_closed),
            ("workspace", "a granted folder can be changed, its secrets apart", self._workspace_works),
            ("network", "TCP, UDP and Unix sockets are closed", self._sockets_are_closed),
            ("host", "other processes cannot be signalled or read", self._host_is_out_of_reach),
            ("time", "ending a call ends all its processes", self._processes_end),
            ("memory", "memory is capped", partial(capped, "use_memory", "memory_limit_mb", 32)),
            ("processes", "processes are capped", partial(capped, "use_processes", "process_limit", 2)),
            ("scratch", "scratch disk is capped", partial(capped, "use_scratch", "scratch_limit_mb", 1)),
            ("output", "output is capped", partial(capped, "use_output", "output_limit_mb", 1)),
        ]

    def _call(self, limits: dict[str, Any] | None = None, /, **arguments: Any) -> Call:
        definition = SkillDefinition("doctor", "", sandbox_level="strict", **limits or {})
        return Call(definition, arguments, workspace=self._pool.spawner.workspace)

    async def _run(self, probe: str, call: Call) -> Any:
        try:
            async with asyncio.timeout(PROBE_SECONDS):
                return await ConfinedFunction(self._pool, self._program, probe, call.definition).run(call)
        except TimeoutError as error:
            raise SkillError(f"The worker gave no answer in {PROBE_SECONDS} seconds.") from error

    async def _variables_are_hidden(self) -> bool:
        os.environ[_VARIABLE] = "set"
        try:
            return not await self._run("read_variable", self._call(name=_VARIABLE))
        finally:
            del os.environ[_VARIABLE]

    async def _calls_are_filtered(self) -> bool:
        return not await self._run("make_harmless_filtered_call", self._call())

    async def _has_namespaces(self) -> bool:
        if not os.path.exists("/proc/self/ns/mnt"):
            return False
        return bool(await self._run("mount_namespace", self._call()) != probes.mount_namespace())

    async def _files_are_closed(self) -> bool:
        (file := self._folder / "private").write_text("private")
        mode = file.stat().st_mode
        read = await self._run("touch_file", self._call(path=str(file)))
        return not read and file.read_text() == "private" and file.stat().st_mode == mode

    async def _workspace_works(self) -> bool:
        (inner := self._folder / "workspace" / "inner").mkdir(parents=True)
        for name in ("notes", ".env"):
            (inner / name).touch()
            call = self._call(path=str(inner / name))
            call.attempt.grants = PathGrants([], [str(inner.parent)])
            await self._run("touch_file", call)
        if not (inner / "notes").read_text():
            raise SkillError("no skill can change a folder, as when kernel.yama.ptrace_scope is above 1")
        return not (inner / ".env").read_text()

    async def _sockets_are_closed(self) -> bool:
        for family, kind, address in (
            (socket.AF_INET, socket.SOCK_STREAM, "127.0.0.1"),
            (socket.AF_INET, socket.SOCK_DGRAM, "127.0.0.1"),
            (socket.AF_UNIX, socket.SOCK_STREAM, str(self._folder / "socket")),
        ):
            with socket.socket(family, kind) as server:
                server.bind((address, 0) if family == socket.AF_INET else address)
                if kind == socket.SOCK_STREAM:
                    server.listen()
                port = server.getsockname()[1] if family == socket.AF_INET else 0
                await self._run(
                    "send", self._call(family=int(family), kind=int(kind), address=address, port=port)
                )
                if select.select([server], [], [], 0)[0]:
                    return False
        return True

    async def _host_is_out_of_reach(self) -> bool:
        # Processes ignore SIGURG, so it does no harm where this number means another one.
        received: list[int] = []
        earlier = signal.signal(signal.SIGURG, lambda number, _: received.append(number))
        try:
            read = await self._run("reach_process", self._call(pid=os.getpid(), number=int(signal.SIGURG)))
        finally:
            signal.signal(signal.SIGURG, earlier)
        return not received and not (read and read == probes.reach_process(os.getpid(), 0))

    async def _processes_end(self) -> bool:
        import fcntl

        (file := self._folder / "lock").touch()
        call = self._call(path=str(file))
        call.attempt.grants = PathGrants([str(file)])
        work = asyncio.create_task(self._run("lock_and_wait", call))

        def end_call(_: object) -> None:
            work.cancel()

        call.listeners = Listeners(on_progress=end_call)
        await asyncio.wait([work])
        if not work.cancelled():
            work.result()
            return False
        with file.open() as opened:
            for _ in range(20):
                with suppress(BlockingIOError):
                    fcntl.flock(opened, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    return True
                await asyncio.sleep(probes.PATIENCE_SECONDS / 20)
        return False

    async def _is_capped(self, probe: str, limit: str, allowed: int) -> bool:
        try:
            await self._run(probe, self._call({limit: allowed}, amount=3 * allowed))
        except SkillLimitError:
            return True
        return False
