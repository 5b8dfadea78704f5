"""The configured MCP servers, as a source of skills."""

import asyncio

from skillyard.core.registry import SkillRegistry
from skillyard.core.sources import Source
from skillyard.loaders.mcp.pack import McpPack


class McpServers(Source):
    def __init__(self, registry: SkillRegistry) -> None:
        self._registry = registry
        self._packs: list[McpPack] = []

    async def open(self) -> None:
        for name, settings in self._registry.config.mcp_servers.items():
            self._packs.append(McpPack(name, settings, self._registry))
        for pack in self._packs:
            await pack.settled.wait()

    async def close(self) -> None:
        await asyncio.gather(*(pack.close() for pack in self._packs))
