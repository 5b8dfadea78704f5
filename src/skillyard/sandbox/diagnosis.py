"""Which rules hold on this machine. A real worker tries to break each, and the host looks at the effect."""

import asyncio
import os
import select
import signal
import socket
import sys
import tempfile
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from skillyard.sandbox.backend import FACILITIES, RULES, Program
from skillyard.sandbox.functions import ConfinedFunction
from skillyard.sandbox.guest import probes
from skillyard.sandbox.messages import Code
from skillyard.sandbox.pool import Pool
from skillyard.skills.call import Call, Listeners
from skillyard.skills.definition import SkillDefinition
from skillyard.skills.errors import SkillError, SkillLimitError
from skillyard.skills.paths import PathGrants

PROBE_SECONDS = 20
_VARIABLE = "SKILLYARD_DOCTOR"
_UNEXPECTED = "Run no pack here that you do not trust. --verbose shows more."


class Check(NamedTuple):
    name: str
    status: Literal["ok", "absent", "missing", "error"]
    """`absent` is something optional, `missing` a promise that is not kept."""
    detail: str
    fix: str = ""


async def diagnose(pool: Pool) -> list[Check]:
    """What the back end declares gives the way to mend a gap. Only a trial says whether there is one."""
    backend = pool.spawner.backend
    guarantees = backend.guarantees
    status: Literal["ok", "missing"] = "ok" if guarantees.confines else "missing"
    checks = [Check("landlock", status, guarantees.mechanism, guarantees.gaps.get("files", ""))]
    with tempfile.TemporaryDirectory() as folder:
        trials = _Trials(pool, Path(folder).resolve())
        for name, trial in trials.table().items():
            fix = guarantees.gaps.get(name, _UNEXPECTED)
            try:
                holds = await trial()
            except (SkillError, OSError, AttributeError, ImportError) as error:  # The last two: not Unix.
                checks.append(Check(name, "missing", f"could not be tried: {error}", fix))
                continue
            broken = Check(name, "missing", f"not true here: {RULES[name]}", fix)
            checks.append(Check(name, "ok", RULES[name]) if holds else broken)
        if guarantees.confines:
            checks += await _facilities(trials, await backend.missing_facilities())
    return checks


async def _facilities(trials: "_Trials", declared_missing: Mapping[str, str]) -> list[Check]:
    try:
        has_namespaces, failing = await trials.has_namespaces(), await trials.failing_facilities()
    except SkillError as error:
        return [Check("facilities", "missing", f"could not be tried: {error}", _UNEXPECTED)]
    fix = declared_missing.get("tmp-folders", "")
    checks = [
        Check("namespaces", "ok", "workers have their own")
        if has_namespaces
        else Check("namespaces", "absent", "workers share the host's, on which no rule depends", fix)
    ]
    for name, facility in FACILITIES.items():
        lacking = Check(name, "absent", f"scripts lack {facility}", declared_missing.get(name, fix))
        checks.append(lacking if name in failing else Check(name, "ok", f"scripts have {facility}"))
    return checks


class _Trials:
    """Runs the probes of `guest/` against files and sockets that it makes in `folder`."""

    def __init__(self, pool: Pool, folder: Path) -> None:
        self._pool = pool
        self._folder = folder
        # As a built-in, so that it also runs where nothing can be confined, and shows what is left there.
        code = Code(str(Path(probes.__file__).resolve().parents[3]), probes.__name__)
        self._program = Program("doctor", code, (), builtin=True)

    def table(self) -> dict[str, Callable[[], Awaitable[bool]]]:
        """For each of the `RULES`, a trial that says whether it holds."""
        capped = self._is_capped
        return {
            # First, since later workers are forked from the interpreter that this one starts.
            "environment": self._variables_are_hidden,
            "seccomp": self._calls_are_filtered,
            "files": self._files_are_closed,
            "workspace": self._workspace_works,
            "network": self._sockets_are_closed,
            "host": self._host_is_out_of_reach,
            "time": self._processes_end,
            "memory": partial(capped, "use_memory", "memory_limit_mb", 32),
            "processes": partial(capped, "use_processes", "process_limit", 2),
            "scratch": partial(capped, "use_scratch", "scratch_limit_mb", 1),
            "output": partial(capped, "use_output", "output_limit_mb", 1),
        }

    async def failing_facilities(self) -> list[str]:
        return list(await self._run("failing_facilities", self._call({"runs_programs": True})))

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

    async def has_namespaces(self) -> bool:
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
            if "workspace" in self._pool.spawner.backend.guarantees.gaps:
                return False
            raise SkillError("no skill can change a folder, as when kernel.yama.ptrace_scope is above 1")
        return not (inner / ".env").read_text()

    async def _sockets_are_closed(self) -> bool:
        if sys.platform == "win32":
            return False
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
        if sys.platform == "win32":
            return False
        # Processes ignore SIGURG, so it does no harm where this number means another one.
        received: list[int] = []
        earlier = signal.signal(signal.SIGURG, lambda number, _: received.append(number))
        try:
            read = await self._run("reach_process", self._call(pid=os.getpid(), number=int(signal.SIGURG)))
        finally:
            signal.signal(signal.SIGURG, earlier)
        return not received and not (read and read == probes.reach_process(os.getpid(), 0))

    async def _processes_end(self) -> bool:
        if sys.platform == "win32":
            raise SkillError("the trial needs Unix file locks")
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
