"""An MCP server that the config names, as a pack. One that fails does so alone, and is tried again."""

import asyncio
import logging
import re
from contextlib import nullcontext, suppress
from typing import Any

import mcp_types as types
from mcp.client import Client
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from skillyard.core.registry import SkillRegistry
from skillyard.core.toolnames import names_of
from skillyard.loaders.mcp.commands import UNCONFINED, Command, ConfinedCommand, PlainCommand
from skillyard.loaders.mcp.link import Link, quiet_sdk
from skillyard.loaders.mcp.settings import ServerSettings
from skillyard.loaders.mcp.tools import arguments_for, definition_of, output_of
from skillyard.sandbox.pool import Pool
from skillyard.sandbox.workspace import Workspace
from skillyard.skills.base import Skill
from skillyard.skills.call import Call
from skillyard.skills.definition import Pack, SkillDefinition
from skillyard.skills.errors import SkillExecutionError, SkillUnavailableError, only_cause
from skillyard.skills.reach import Reach

FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.5, 30
RELIST_SECONDS = 60
MAX_TOOLS = 5000
_MOST_PATIENCE = 8
_LEAST_PAUSE_SECONDS = 0.1

logger = logging.getLogger("skillyard")


class McpPack:
    """One task owns the connection, since the SDK's client must be entered and left by the same one."""

    def __init__(
        self, name: str, settings: ServerSettings, registry: SkillRegistry, pool: Pool, workspace: Workspace
    ) -> None:
        if not re.fullmatch(r"\w[\w-]{0,63}", name) or registry.is_taken(name):
            raise ValueError(
                f"mcp_servers: {name!r} is taken, or is not letters, digits, - and _. Rename it."
            )
        self._pack = Pack(name, source="mcp", description=f"The tools of the MCP server {name}.")
        self._settings, self._registry = settings, registry
        self.command: Command | None = None
        if settings.command:
            self.command = (
                ConfinedCommand(name, settings, pool, workspace)
                if settings.confined
                else PlainCommand(settings)
            )
        self._link = Link(settings, self.command, pool.spawner.gateway)
        self._client: Client | None = None
        self._tools: list[types.Tool] | None = None
        self._problem = ""
        self._is_closed = self._must_restart = False
        self._in_doubt = asyncio.Event()
        self.settled = asyncio.Event()
        """Clear while it is not known whether the server works."""
        self._keeper = asyncio.create_task(self._keep())

    async def close(self) -> None:
        self._is_closed, self._client, self._problem = True, None, "The runtime has closed."
        self._keeper.cancel()
        await asyncio.wait([self._keeper])
        self.settled.set()

    async def call(self, tool: types.Tool, call: Call) -> Any:
        await self.settled.wait()
        if self._client is None:
            self._doubt()
            await self.settled.wait()
        if self._client and self.command and await self.command.is_outdated():
            self._must_restart = True
            self._doubt()
            await self.settled.wait()
        if (client := self._client) is None:
            raise SkillUnavailableError(self._problem)
        try:
            async with self.command.serving(call) if self.command else nullcontext():
                return await self._call_tool(client, tool, call)
        except SkillExecutionError as error:
            advice = self.command.advice(error.message) if self.command else ""
            raise SkillExecutionError(f"{error.message}\n{advice}".strip(), metadata=call.metadata) from None

    async def _call_tool(self, client: Client, tool: types.Tool, call: Call) -> Any:
        async def report(progress: float, total: float | None, message: str | None) -> None:
            call.progress(progress, total, self._link.hide(message or ""))

        arguments = arguments_for(tool, call.arguments, self._link.hide)
        name, quiet = call.definition.name, quiet_sdk.set(True)
        try:
            result = await client.call_tool(
                tool.name, arguments, None, report if call.listeners.on_progress else None
            )
        except asyncio.CancelledError:
            self._doubt()
            raise
        except Exception as error:
            self._doubt()
            await self.settled.wait()
            cause = _worded(error)
            if self._client is client:
                raise SkillExecutionError(f"{name} failed: {self._link.hide(cause)}") from None
            # It may have done the work first, so only a tool that can be repeated is.
            raise SkillUnavailableError(
                f"{name} lost its server, and may or may not have run. {self._problem}",
                retryable=call.definition.idempotent,
            ) from None
        finally:
            quiet_sdk.reset(quiet)
        return output_of(tool, result, call, self._link.hide)

    def _doubt(self) -> None:
        if not self._is_closed:
            self.settled.clear()
            self._in_doubt.set()

    async def _keep(self) -> None:
        quiet_sdk.set(True)
        pause, patience = FIRST_PAUSE_SECONDS, 1
        while not self._is_closed:
            seconds = self._settings.start_timeout * patience
            try:
                await self._hold_connection(seconds)
            except Exception as raised:
                cause = _worded(raised)
                if isinstance(only_cause(raised), TimeoutError):
                    cause = (
                        f"it gave no answer in {seconds:g} seconds. If it is slow, raise its start_timeout."
                    )
                    patience = min(patience * 2, _MOST_PATIENCE)  # A first start may have to download.
                if self._is_closed:
                    return
                self._report(self._link.explain(cause, at_start=self._client is None))
            else:
                continue
            was_up, self._client = self._client is not None, None
            if was_up:
                pause, patience = FIRST_PAUSE_SECONDS, 1
            self._in_doubt.clear()
            self.settled.set()
            await self._wait_for_doubt(pause)
            pause = min(pause * 2, LONGEST_PAUSE_SECONDS)

    async def _hold_connection(self, seconds: float) -> None:
        """Until it fails or must restart. Listing the tools follows their changes and shows that it lives."""

        async def on_message(message: object) -> None:
            if isinstance(message, types.ToolListChangedNotification):
                self._in_doubt.set()

        transport, now = self._link.open(self._doubt), asyncio.get_running_loop().time
        client = Client(transport, message_handler=on_message, cache=None, validate_tool_results=False)
        async with asyncio.timeout(seconds) as deadline, client, asyncio.TaskGroup() as listening:
            listener = listening.create_task(self._listen(client))
            self._must_restart = False
            while not self._must_restart:
                self._in_doubt.clear()
                self._install(await _all_tools(client))
                deadline.reschedule(None)
                self._client = client
                self.settled.set()
                await asyncio.sleep(_LEAST_PAUSE_SECONDS)  # A server may announce a change at every listing.
                await self._wait_for_doubt(RELIST_SECONDS)
                deadline.reschedule(now() + self._settings.start_timeout)
            self._client = None
            listener.cancel()

    async def _listen(self, client: Client) -> None:
        offered = client.server_capabilities.tools
        if client.protocol_version in MODERN_PROTOCOL_VERSIONS and offered and offered.list_changed:
            with suppress(Exception):
                async with client.listen(tools_list_changed=True) as changes:
                    self._in_doubt.set()  # For a change between the first listing and now.
                    async for _ in changes:
                        self._in_doubt.set()
            self._in_doubt.set()

    async def _wait_for_doubt(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._in_doubt.wait()

    def _install(self, tools: list[types.Tool]) -> None:
        registry, name = self._registry, self._pack.id
        if registry.packs.get(name, self._pack) is not self._pack:
            raise ValueError("another pack has taken its name. Rename one")
        if tools != self._tools:
            skills: list[Skill] = []
            taken: set[str] = set()
            for tool in tools:
                try:
                    definition = definition_of(tool, name, self._settings, self._link.hide)
                    if not taken.isdisjoint(names_of(definition)):
                        raise ValueError("another of its tools has that name")
                except (ValueError, RecursionError) as error:
                    reason = self._link.hide(f"{tool.name!r} of the MCP server {name} is left out: {error}")
                    logger.warning("The tool %s.", reason[:500])
                else:
                    taken |= names_of(definition)
                    skills.append(_RemoteSkill(definition, tool, self))
            guarded = self._settings.requires_confirmation
            for listed in {*self._settings.cacheable, *(guarded if isinstance(guarded, list) else ())}:
                if all(tool.name != listed for tool in tools):
                    # A slip here would leave the tool that was meant unguarded.
                    raise ValueError(f"it has no tool {listed!r}, which its config names. Correct the config")
            registry.add_pack(self._pack, skills, replace_pack=True)
            self._tools = tools
        registry.broken_packs.pop(name, None)

    def _report(self, cause: str) -> None:
        name = self._pack.id
        self._problem = f"The MCP server {name} is not working: {cause}"
        if name not in self._registry.broken_packs:
            logger.warning("%s", self._problem)
        self._registry.broken_packs[name] = self._problem


class _RemoteSkill(Skill):
    settings = ("mcp_servers",)

    def __init__(self, definition: SkillDefinition, tool: types.Tool, pack: McpPack) -> None:
        self.definition, self._tool, self._pack = definition, tool, pack

    def reach(self, definition: SkillDefinition) -> Reach:
        return self._pack.command.reach() if self._pack.command else UNCONFINED

    async def run(self, call: Call) -> Any:
        return await self._pack.call(self._tool, call)


async def _all_tools(client: Client) -> list[types.Tool]:
    """An empty cursor is a cursor. A server that means the end by it starts over, and repeats a cursor."""
    tools: dict[str, types.Tool] = {}
    cursor, followed = None, set[str | None]()
    while cursor not in followed:
        followed.add(cursor)
        page = await client.list_tools(cursor=cursor)
        tools |= {tool.name: tool for tool in page.tools}
        if len(tools) > MAX_TOOLS:
            raise ValueError(f"it lists over {MAX_TOOLS:,} tools")
        cursor = page.next_cursor
    return list(tools.values())


def _worded(error: BaseException) -> str:
    error = only_cause(error)
    if isinstance(error, ValidationError):  # Its own text quotes part of the input.
        first = error.errors(include_input=False)[0]
        return f"its answer breaks the protocol at {'.'.join(map(str, first['loc']))}: {first['msg']}."
    text = error.message if isinstance(error, MCPError) else str(error)
    return f"{text.rstrip('.') or type(error).__name__}."
