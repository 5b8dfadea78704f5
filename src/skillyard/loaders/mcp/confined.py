"""An MCP server that Skillyard starts inside the sandbox."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from skillyard.loaders.mcp.commands import GRACE_SECONDS, UNCONFINED, Command
from skillyard.loaders.mcp.settings import ServerSettings
from skillyard.sandbox.backend import Program
from skillyard.sandbox.changes.calls import checkpoint
from skillyard.sandbox.gateway.granting import describe_grants
from skillyard.sandbox.messages import Code, RunScript
from skillyard.sandbox.pool import Pool
from skillyard.sandbox.process import Process, describe_exit
from skillyard.sandbox.reach import reach_of_worker
from skillyard.sandbox.refusals import advice_for
from skillyard.sandbox.workspace import Workspace, real_path
from skillyard.skills.call import Call
from skillyard.skills.definition import PROGRAM_DEFAULTS, SkillDefinition
from skillyard.skills.paths import PathGrants
from skillyard.skills.places import is_within, within_any
from skillyard.skills.reach import Reach, Rule
from skillyard.skills.request import Request

_SET_BY_THE_SANDBOX = ("HOME", "TMPDIR")


class ConfinedCommand(Command):
    """A long-lived worker with a script's walls and grants. Each tool call's changes are recorded as one."""

    def __init__(
        self, name: str, settings: ServerSettings, pool: Pool, workspace: Workspace, user_id: str | None
    ) -> None:
        super().__init__(settings)
        self._name, self._pool, self._workspace = name, pool, workspace
        granted = pool.spawner.gateway.grants.of(name)
        self._definition = SkillDefinition(
            name,
            "",
            pack=name,
            source="mcp",
            sandbox_level="strict",
            requires_network=granted.has_network,
            environment=list(granted.variables),
            **PROGRAM_DEFAULTS | pool.config.limits_for(name),
        )
        self._program = Program(name, Code(os.path.dirname(__file__)), ())
        self._process: Process | None = None
        self._life = Call(self._definition, {}, Request(name, {}, user_id), workspace=workspace)
        """Stands for the server's whole life, in what expects a call."""

    async def start(
        self, args: list[str], variables: dict[str, str], on_stderr: Callable[[bytes], None], limit: int
    ) -> None:
        command = [self._program_path(variables), *args]
        life = self._life = Call(self._definition, {}, self._life.request, workspace=self._workspace)
        grants = life.attempt.grants = self._path_grants(*command)
        if history := grants.write and self._workspace.history:
            grants.recording = structs.replace(history.recording(life.user_id, self._name), rolls_back=False)
        policy, environment = await self._pool.environments.prepare(self._program, life)
        own = {name: value for name, value in variables.items() if name not in _SET_BY_THE_SANDBOX}
        folder = real_path(self._settings.cwd or self._workspace.base)
        environment = structs.replace(
            environment,
            folder=folder if within_any(folder, [*grants.read, *grants.write]) else "/",
            variables=environment.variables | own,
        )
        process = self._process = await self._pool.spawner.spawn(self._program, self._definition, policy)
        stdout = self.stdout = _Output(limit, process)
        process.on_stdout, process.on_stderr = stdout.take, on_stderr
        process.ended.add_done_callback(lambda _: stdout.feed_eof())
        process.link.attach(life)
        process.send(RunScript(self._name, command, False, environment, ""))

    async def write(self, data: bytes) -> None:
        if (process := self._process) and not process.ended.done():
            process.write(data)
            await process.drained.wait()

    async def ending(self) -> str:
        assert self._process
        ended = await self._process.wait()
        if ended.exceeded:
            return f"it was stopped: {self._definition.exceeded(ended.exceeded).message}"
        return f"it {describe_exit(ended.status)}."

    async def stop(self) -> None:
        if process := self._process:
            try:
                process.close_input()
                await asyncio.wait([process.ended], timeout=GRACE_SECONDS)
            finally:
                await process.stop()

    def stand_ins(self) -> dict[str, str]:
        return dict(self._pool.spawner.gateway.access_for(self._definition, builtin=False).stand_ins)

    def real_values(self) -> dict[str, str]:
        return self._pool.spawner.gateway.real_values(self._definition)

    def reach(self) -> Reach:
        grants = self._life.grants or PathGrants()
        write, config, is_shared = grants.write, self._pool.config, self._settings.shared
        where = f"an MCP server that {'all callers share' if is_shared else 'is started for each user'}"
        if config.user_tokens and not (config.shared_workspace or is_shared):
            write = ["the caller's workspace" if path == self._workspace.root else path for path in write]
        rules = [
            Rule("Reads", "Everything but secrets in:", [*grants.read, *write]),
            Rule("Changes", "It writes and deletes in:" if write else "No folder.", write),
        ]
        reach = reach_of_worker(self._pool.spawner, self._program, where, rules, changes_folders=True)
        granted = (
            describe_grants(self._pool.spawner.gateway.grants, self._definition, builtin=False)
            if reach.confined
            else ()
        )
        return replace(reach, rules=[*reach.rules, *granted], limits=UNCONFINED.limits, includes_grants=True)

    def advice(self, said: str, at_start: bool = False) -> str:
        found = [advice_for(self._life, self._process, said)] if self._process else []
        if at_start:
            found += list(self._life.traffic.refused.values())[:3] if self._life.traffic else []
            found.append(
                f"It runs confined. Under mcp_servers.{self._name}, read_paths and write_paths open more "
                "folders, and confined: false lifts the sandbox."
            )
        return " ".join(filter(None, found))

    async def is_outdated(self) -> bool:
        """Whether a secret has appeared that its walls, which were built at its start, leave open."""
        grants, process = self._life.grants, self._process
        if not (grants and process and process.policy and process.confined):
            return False
        closed = await self._workspace.find_closed(grants.read, grants.write)
        return not {*closed.hidden} <= {*process.policy.hidden}

    @asynccontextmanager
    async def serving(self, call: Call) -> AsyncIterator[None]:
        assert self._process
        process = self._process
        await checkpoint(process, None)  # What it did between calls is no part of this one.
        call.metadata |= {} if process.confined else {"confined": False}
        process.link.also_for.append(call)
        try:
            yield
        finally:
            process.link.also_for.remove(call)
            await checkpoint(process, call, title=call.definition.name)

    def _path_grants(self, program: str, *args: str) -> PathGrants:
        settings, workspace = self._settings, self._workspace
        base = settings.cwd or workspace.base
        write = [*workspace.writable, *(real_path(path, base) for path in settings.write_paths)]
        read = [*workspace.readable, *(real_path(path, base) for path in settings.read_paths)]
        for path in (*settings.read_paths, *settings.write_paths):
            if not os.path.exists(real_path(path, base)):
                raise ValueError(f"its config names {path}, which does not exist")
        # A folder among the arguments is not granted by that: a filesystem server is often given the home.
        files = filter(os.path.isfile, (os.path.join(base, os.path.expanduser(word)) for word in args))
        code = [real_path(base), *(folder for file in (program, *files) for folder in _installation_of(file))]
        home = real_path("~")
        read += [path for path in code if not (is_within(home, path) or within_any(path, workspace.secrets))]
        write = [*dict.fromkeys(filter(os.path.exists, write))]
        read = [*dict.fromkeys(path for path in read if os.path.exists(path) and not within_any(path, write))]
        return PathGrants(read, write)


class _Output(asyncio.StreamReader):
    """A confined process cannot be made to wait for its reader, so one that floods it is ended."""

    def __init__(self, limit: int, process: Process) -> None:
        super().__init__(limit)
        self._process, self._room = process, 4 * limit

    def take(self, data: bytes) -> None:
        self._room -= len(data)
        if self._room < 0:
            self._process.kill()
        else:
            self.feed_data(data)

    async def readline(self) -> bytes:
        self._room += len(line := await super().readline())
        return line


def _installation_of(file: str) -> Iterator[str]:
    """A program's or script's file, and the folders that hold the code which it loads."""
    written, real = Path(real_path(os.path.dirname(file)), os.path.basename(file)), Path(real_path(file))
    yield str(real)
    for path in (written, real):
        prefix = path.parent.parent
        if (prefix / "pyvenv.cfg").is_file():
            yield str(prefix)
            python = (prefix / "bin" / "python").resolve()
            yield from (
                str(folder) for folder in (python.parent, python.parent.parent / "lib") if _is_own(folder)
            )
    packages = [folder for folder in real.parents if folder.name == "node_modules"]
    projects = [folder for folder in real.parents[:2] if (folder / "package.json").is_file()]
    if _is_own(real):
        yield str((packages[-1:] or projects or [real.parent])[0])


def _is_own(path: Path) -> bool:
    """The system's folders are open to every worker."""
    return not within_any(str(path), ("/usr", "/bin", "/lib"))
