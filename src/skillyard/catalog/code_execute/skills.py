"""Imported by its full name, the skill is loaded once in the warm interpreter, and not in every call."""

from skillyard.catalog.code_execute.interpreter import code_execute

__all__ = ["code_execute"]
