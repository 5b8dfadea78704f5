"""Keeps one connection to an MCP server working: it connects, notices a failure, and tries again."""

import asyncio
from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import Any

import mcp_types as types
from mcp.client import Client
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from skillyard.loaders.mcp.commands import Command
from skillyard.loaders.mcp.link import TransportOpener, quiet_sdk
from skillyard.loaders.mcp.settings import ServerSettings
from skillyard.loaders.mcp.tools import arguments_for, output_of
from skillyard.sandbox.gateway.gateway import Gateway
from skillyard.skills.call import Call
from skillyard.skills.errors import SkillExecutionError, SkillUnavailableError, only_cause

FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.5, 30
RELIST_SECONDS = 60
MAX_TOOLS = 5000
_MOST_PATIENCE = 8
_LEAST_PAUSE_SECONDS = 0.1


class Connection:
    """One task owns it, since the SDK's client must be entered and left by the same one.

    `on_tools` gets each listing, and may refuse it with a ValueError. `on_problem` is told of each failure.
    """

    def __init__(
        self,
        name: str,
        settings: ServerSettings,
        command: Command | None,
        gateway: Gateway,
        on_tools: Callable[[list[types.Tool]], None] = lambda tools: None,
        on_problem: Callable[[str], None] = lambda problem: None,
    ) -> None:
        self._name, self._settings, self.command = name, settings, command
        self._on_tools, self._on_problem = on_tools, on_problem
        self.link = TransportOpener(settings, command, gateway)
        self._client: Client | None = None
        self._problem = ""
        self._is_closed = self._must_restart = False
        self._needs_check = asyncio.Event()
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
            call.progress(progress, total, self.link.hide(message or ""))

        arguments = arguments_for(tool, call.arguments, self.link.hide)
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
                raise SkillExecutionError(f"{name} failed: {self.link.hide(cause)}") from None
            # It may have done the work first, so only a tool that can be repeated is.
            raise SkillUnavailableError(
                f"{name} lost its server, and may or may not have run. {self._problem}",
                retryable=call.definition.idempotent,
            ) from None
        finally:
            quiet_sdk.reset(quiet)
        return output_of(tool, result, call, self.link.hide)

    def _doubt(self) -> None:
        if not self._is_closed:
            self.settled.clear()
            self._needs_check.set()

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
                cause = self.link.explain(cause, at_start=self._client is None)
                self._problem = f"The MCP server {self._name} is not working: {cause}"
                self._on_problem(self._problem)
            else:
                continue
            was_up, self._client = self._client is not None, None
            if was_up:
                pause, patience = FIRST_PAUSE_SECONDS, 1
            self._needs_check.clear()
            self.settled.set()
            await self._wait_for_doubt(pause)
            pause = min(pause * 2, LONGEST_PAUSE_SECONDS)

    async def _hold_connection(self, seconds: float) -> None:
        """Until it fails or must restart. Listing the tools follows their changes and shows that it lives."""

        async def on_message(message: object) -> None:
            if isinstance(message, types.ToolListChangedNotification):
                self._needs_check.set()

        transport, now = self.link.open(self._doubt), asyncio.get_running_loop().time
        client = Client(transport, message_handler=on_message, cache=None, validate_tool_results=False)
        async with asyncio.timeout(seconds) as deadline, client, asyncio.TaskGroup() as listening:
            listener = listening.create_task(self._listen(client))
            self._must_restart = False
            while not self._must_restart:
                self._needs_check.clear()
                self._on_tools(await _all_tools(client))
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
                    self._needs_check.set()  # For a change between the first listing and now.
                    async for _ in changes:
                        self._needs_check.set()
            self._needs_check.set()

    async def _wait_for_doubt(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._needs_check.wait()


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
