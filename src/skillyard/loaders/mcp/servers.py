"""The configured MCP servers, as a source of skills."""

import asyncio
import logging

from skillyard.core.registry import SkillRegistry
from skillyard.core.sources import Source
from skillyard.loaders.mcp.pack import McpPack
from skillyard.loaders.mcp.settings import read_settings
from skillyard.sandbox.pool import Pool
from skillyard.sandbox.workspace import Workspace

logger = logging.getLogger("skillyard")


class McpServers(Source):
    def __init__(self, registry: SkillRegistry, pool: Pool, workspace: Workspace) -> None:
        """`workspace` is that of a caller with no user."""
        self._registry, self._pool, self._workspace = registry, pool, workspace
        self._packs: list[McpPack] = []

    async def open(self) -> None:
        registry = self._registry
        for name, written in registry.config.mcp_servers.items():
            settings, problem = read_settings(name, written, self._workspace.base)
            if settings.disabled:
                continue
            if problem:
                registry.broken_packs[name] = f"The MCP server {name} cannot be used: {problem}"
                logger.warning("%s", registry.broken_packs[name])
            else:
                self._packs.append(McpPack(name, settings, registry, self._pool, self._workspace))
        for pack in self._packs:
            await pack.first.settled.wait()

    async def close(self) -> None:
        await asyncio.gather(*(pack.close() for pack in self._packs))
