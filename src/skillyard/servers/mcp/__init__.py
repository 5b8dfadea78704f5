"""Skills over the Model Context Protocol. Importing this imports the SDK."""

from skillyard.servers.mcp.stdio import serve_stdio

__all__ = ["serve_stdio"]
