"""MCP servers as packs. Importing this imports the SDK."""

from skillyard.loaders.mcp.pack import McpPack

__all__ = ["McpPack"]
