"""MCP servers as packs. Importing this imports the SDK."""
