"""The fronts that other programs reach: HTTP, MCP, NATS and a mounted folder."""
