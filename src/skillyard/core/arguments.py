"""Finds the paths among a call's arguments."""

from collections.abc import Callable
from typing import Any

from skillyard.skills import jsonvalue
from skillyard.skills.hints import Schema
from skillyard.skills.paths import PATH_KEYWORD, STAGED_MODES, PathMode
from skillyard.skills.schema import branches, member_schemas

OVERWRITE = "overwrite"
_OVERWRITE_SCHEMA = {
    "type": "boolean",
    "default": False,
    "description": "Replace an output that already exists.",
}


def with_overwrite(schema: Schema) -> Schema | None:
    """The schema with an `overwrite` parameter, if it names an output and has none."""
    properties = schema.get("properties", {})
    marks = (f'"{PATH_KEYWORD}":"{mode}"'.encode() for mode in STAGED_MODES)
    if OVERWRITE in properties or not any(map(jsonvalue.encode(schema).__contains__, marks)):
        return None
    return schema | {"properties": properties | {OVERWRITE: _OVERWRITE_SCHEMA}}


def map_paths(
    arguments: dict[str, Any], root: Schema, change: Callable[[str, PathMode], str]
) -> dict[str, Any]:
    """A copy in which `change` has replaced each path, however deep it lies."""

    def visit(value: Any, schemas: list[Schema]) -> Any:
        if not schemas:
            return value
        if isinstance(value, dict):
            names = branches([schema.get("propertyNames") for schema in schemas], root)
            return {
                visit(key, names): visit(item, member_schemas(schemas, key, root))
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [visit(item, member_schemas(schemas, index, root)) for index, item in enumerate(value)]
        modes = {schema.get(PATH_KEYWORD) for schema in schemas}
        # Where a union leaves a doubt, the path gets the least access.
        for mode in ("input", "output", "destination", "in_place"):
            if mode in modes and isinstance(value, str):
                return change(value, mode)
        return value

    changed: dict[str, Any] = visit(arguments, branches([root], root))
    return changed


def paths_in(arguments: dict[str, Any], root: Schema) -> list[tuple[str, PathMode]]:
    found = []

    def note(path: str, mode: PathMode) -> str:
        found.append((path, mode))
        return path

    map_paths(arguments, root, note)
    return found
