"""An MCP server that the config names, as a pack. One that fails does so alone, and is tried again."""

import asyncio
import logging
import re
from typing import Any

import mcp_types as types

from skillyard.core.registry import SkillRegistry
from skillyard.core.toolnames import names_of
from skillyard.loaders.mcp.commands import UNCONFINED, Command, ConfinedCommand, PlainCommand
from skillyard.loaders.mcp.connection import Connection
from skillyard.loaders.mcp.settings import ServerSettings, moved_to
from skillyard.loaders.mcp.tools import definition_of
from skillyard.sandbox.pool import Pool
from skillyard.sandbox.workspace import Workspace
from skillyard.skills.base import Skill
from skillyard.skills.call import Call
from skillyard.skills.definition import Pack, SkillDefinition
from skillyard.skills.reach import Reach

logger = logging.getLogger("skillyard")


class McpPack:
    """Keeps a server's tools in the registry, and takes each call to the right connection.

    The shared connection lists the tools. A user with a workspace of their own gets a confined server of
    their own too, or users would meet in its files, its HOME and its memory.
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
        self._by_user: dict[str | None, Connection] = {}
        self._is_closed = False
        command: Command | None = None
        if settings.command:
            command = (
                ConfinedCommand(name, settings, pool, workspace)
                if settings.confined
                else PlainCommand(settings)
            )
        self.shared = Connection(name, settings, command, pool.spawner.gateway, self._install, self._report)

    async def close(self) -> None:
        self._is_closed = True
        await asyncio.gather(*(each.close() for each in (self.shared, *self._by_user.values())))

    def connection_for(self, call: Call) -> Connection:
        is_confined = isinstance(self.shared.command, ConfinedCommand)
        if self._is_closed or not (is_confined and call.workspace.is_personal):
            return self.shared
        if call.user_id not in self._by_user:
            name, pool = self._pack.id, self._pool
            settings = moved_to(self._settings, self._workspace.base, call.workspace.base)
            command = ConfinedCommand(name, settings, pool, call.workspace, call.user_id)
            self._by_user[call.user_id] = Connection(name, settings, command, pool.spawner.gateway)
        return self._by_user[call.user_id]

    def _install(self, tools: list[types.Tool]) -> None:
        registry, name = self._registry, self._pack.id
        if registry.packs.get(name, self._pack) is not self._pack:
            raise ValueError("another pack has taken its name. Rename one")
        if tools != self._tools:
            skills: list[Skill] = []
            taken: set[str] = set()
            for tool in tools:
                try:
                    definition = definition_of(tool, name, self._settings, self.shared.link.hide)
                    if not taken.isdisjoint(names_of(definition)):
                        raise ValueError("another of its tools has that name")
                except (ValueError, RecursionError) as error:
                    reason = self.shared.link.hide(
                        f"{tool.name!r} of the MCP server {name} is left out: {error}"
                    )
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

    def _report(self, problem: str) -> None:
        if self._pack.id not in self._registry.broken_packs:
            logger.warning("%s", problem)
        self._registry.broken_packs[self._pack.id] = problem


class _RemoteSkill(Skill):
    settings = ("mcp_servers",)

    def __init__(self, definition: SkillDefinition, tool: types.Tool, pack: McpPack) -> None:
        self.definition, self._tool, self._pack = definition, tool, pack

    def reach(self, definition: SkillDefinition) -> Reach:
        return self._pack.shared.command.reach() if self._pack.shared.command else UNCONFINED

    async def run(self, call: Call) -> Any:
        return await self._pack.connection_for(call).call(self._tool, call)
