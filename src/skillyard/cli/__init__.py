"""The `skillyard` command."""

from skillyard.cli.app import main

__all__ = ["main"]
