"""How packs word and describe their results. This module is light, so a `skills.py` can import it."""

import os
from typing import Any


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shown(name: str) -> str:
    """A file's name as JSON can carry it: bytes that are not UTF-8 appear as \\xNN."""
    return os.fsencode(name).decode(errors="backslashreplace")


def object_with(**properties: dict[str, Any]) -> dict[str, Any]:
    """The schema of an object that always has these properties."""
    return {"type": "object", "properties": properties, "required": list(properties)}


def list_of(items: dict[str, Any], description: str) -> dict[str, Any]:
    return {"type": "array", "items": items, "description": description}
