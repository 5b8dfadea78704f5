"""An MCP server that the config names, as a pack. One that fails does so alone, and is tried again."""

import asyncio
import logging
import re
from functools import partial
from typing import Any

import mcp_types as types

from skillyard.core.registry import SkillRegistry
from skillyard.core.toolnames import names_of
from skillyard.loaders.mcp.commands import UNCONFINED, Command, PlainCommand
from skillyard.loaders.mcp.confined import ConfinedCommand
from skillyard.loaders.mcp.connection import Connection
from skillyard.loaders.mcp.settings import ServerSettings, moved_to
from skillyard.loaders.mcp.tools import definition_of
from skillyard.loaders.mcp.users import UserConnections
from skillyard.sandbox.pool import Pool
from skillyard.sandbox.workspace import Workspace
from skillyard.skills.base import Skill
from skillyard.skills.call import Call
from skillyard.skills.definition import Pack, SkillDefinition
from skillyard.skills.reach import Reach

logger = logging.getLogger("skillyard")


class McpPack:
    """Keeps a server's tools in the registry, and takes each call to the right connection.

    The first connection lists the tools. Each further user gets a connection of their own, and a command is
    started again for them, or users would meet in the server's session, memory, files and HOME.
    """

    def __init__(
        self, name: str, settings: ServerSettings, registry: SkillRegistry, pool: Pool, workspace: Workspace
    ) -> None:
        if not re.fullmatch(r"\w[\w-]{0,63}", name) or registry.is_taken(name):
            raise ValueError(
                f"mcp_servers: {name!r} is taken, or is not letters, digits, - and _. Rename it."
            )
        self._pack = Pack(name, source="mcp", description=f"The tools of the MCP server {name}.")
        self._settings, self._registry, self._pool, self._workspace = settings, registry, pool, workspace
        self._tools: list[types.Tool] | None = None
        self._by_user = UserConnections(settings.idle_timeout)
        self._is_closed = False
        command = self._command_for(settings, workspace, None)
        self.first = Connection(name, settings, command, pool.spawner.gateway, self._install, self._report)
        # A confined server has the HOME and the changes of the user that it was started for.
        self._first_is_for: list[str | None] = [None] if isinstance(command, ConfinedCommand) else []
        """The one user whom the first connection serves, once that is decided."""

    async def close(self) -> None:
        self._is_closed = True
        await asyncio.gather(self.first.close(), self._by_user.close())

    async def call(self, tool: types.Tool, call: Call) -> Any:
        has_own_files = bool(self._settings.command) and call.workspace.is_personal
        if not (self._first_is_for or has_own_files):
            self._first_is_for = [call.user_id]
        if self._is_closed or self._settings.shared or call.user_id in self._first_is_for:
            return await self.first.call(tool, call)
        with self._by_user.using(call.user_id, partial(self._connect, call)) as connection:
            return await connection.call(tool, call)

    def _connect(self, call: Call) -> Connection:
        settings = self._settings
        if settings.command and call.workspace.is_personal:
            settings = moved_to(settings, self._workspace.base, call.workspace.base)
        command = self._command_for(settings, call.workspace, call.user_id)
        return Connection(self._pack.id, settings, command, self._pool.spawner.gateway)

    def _command_for(
        self, settings: ServerSettings, workspace: Workspace, user_id: str | None
    ) -> Command | None:
        if not settings.command:
            return None
        if not settings.confined:
            return PlainCommand(settings, workspace.base if workspace.is_personal else None)
        return ConfinedCommand(self._pack.id, settings, self._pool, workspace, user_id)

    def _install(self, tools: list[types.Tool]) -> None:
        registry, name = self._registry, self._pack.id
        if registry.packs.get(name, self._pack) is not self._pack:
            raise ValueError("another pack has taken its name. Rename one")
        if tools != self._tools:
            skills: list[Skill] = []
            taken: set[str] = set()
            for tool in tools:
                try:
                    definition = definition_of(tool, name, self._settings, self.first.link.hide)
                    if not taken.isdisjoint(names_of(definition)):
                        raise ValueError("another of its tools has that name")
                except (ValueError, RecursionError) as error:
                    reason = self.first.link.hide(
                        f"{tool.name!r} of the MCP server {name} is left out: {error}"
                    )
                    logger.warning("The tool %s.", reason[:500])
                else:
                    taken |= names_of(definition)
                    skills.append(_ToolSkill(definition, tool, self))
            guarded = self._settings.requires_confirmation
            for listed in {*self._settings.cacheable, *(guarded if isinstance(guarded, list) else ())}:
                if all(tool.name != listed for tool in tools):
                    # A slip here would leave the tool that was meant unguarded.
                    raise ValueError(f"it has no tool {listed!r}, which its config names. Correct the config")
            registry.add_pack(self._pack, skills, replace_pack=True)
            self._tools = tools
        registry.broken_packs.pop(name, None)

    def _report(self, problem: str) -> None:
        if self._pack.id not in self._registry.broken_packs:
            logger.warning("%s", problem)
        self._registry.broken_packs[self._pack.id] = problem


class _ToolSkill(Skill):
    settings = ("mcp_servers",)

    def __init__(self, definition: SkillDefinition, tool: types.Tool, pack: McpPack) -> None:
        self.definition, self._tool, self._pack = definition, tool, pack

    def reach(self, definition: SkillDefinition) -> Reach:
        return self._pack.first.command.reach() if self._pack.first.command else UNCONFINED

    async def run(self, call: Call) -> Any:
        return await self._pack.call(self._tool, call)
