"""Walking a JSON Schema beside a value."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from skillyard.skills.hints import Schema

MAX_EXPANDED_SCHEMAS = 20_000
MAX_REFERENCE_DEPTH = 64
_MAX_OPAQUE_REFERENCES = 20
"""Those by anchor or address, which only the validator can follow."""
_TYPE_NAMES = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array", dict: "object"}
_PLAIN_POINTER = re.compile(r"#(/(?![0-9]+(/|$))[^%/]+)*")


def branches(schemas: list[Any], root: Schema) -> list[Schema]:
    """These schemas with all that they refer to or combine, since any of them may describe the value."""
    found: dict[int, Schema] = {}
    waiting = list(schemas)
    while waiting:
        schema = waiting.pop()
        if not isinstance(schema, dict) or id(schema) in found:
            continue
        found[id(schema)] = schema
        waiting.extend(_combined(schema, root))
    return list(found.values())


def _combined(schema: Schema, root: Schema) -> Iterator[Any]:
    for keyword in ("anyOf", "oneOf", "allOf"):
        yield from schema.get(keyword, ())
    yield schema.get("then")
    yield schema.get("else")
    reference = schema.get("$ref", "")
    if reference.startswith("#"):
        target: Any = root
        for step in reference.split("/")[1:]:
            target = (
                target.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
            )
        yield target


def check_expansion(root: Schema) -> None:
    """Raise ValueError for a schema whose references multiply, which could keep a validator busy."""
    room, opaque = MAX_EXPANDED_SCHEMAS, 0

    def expand(schema: Any, path: tuple[int, ...]) -> None:
        nonlocal room
        if isinstance(schema, dict) and id(schema) not in path:
            if (room := room - 1) < 0 or len(path) > MAX_REFERENCE_DEPTH:
                raise ValueError("the schema is not valid: its references expand too far")
            conditions = [schema.get("if"), schema.get("not"), *schema.get("dependentSchemas", {}).values()]
            for inner in (*_combined(schema, root), *conditions):
                expand(inner, (*path, id(schema)))

    waiting: list[Any] = [root]
    while waiting:
        if isinstance(node := waiting.pop(), dict | list):
            waiting += node.values() if isinstance(node, dict) else node
        if isinstance(node, dict) and isinstance(reference := node.get("$ref", node.get("$dynamicRef")), str):
            opaque += "$id" in node or not _PLAIN_POINTER.fullmatch(reference)
            with suppress(TypeError, AttributeError):  # Not a schema, which the validator will report.
                expand(node, ())
    if opaque > _MAX_OPAQUE_REFERENCES:
        raise ValueError("the schema is not valid: write its references as pointers, such as #/$defs/name")


def member_schemas(schemas: list[Schema], key: str | int, root: Schema) -> list[Schema]:
    """The schemas that may describe one property of an object, or one item of an array."""
    members = []
    for schema in schemas:
        if isinstance(key, int):
            prefix = schema.get("prefixItems", ())
            members.append(prefix[key] if key < len(prefix) else schema.get("items"))
        else:
            members.append(schema.get("properties", {}).get(key, schema.get("additionalProperties")))
    return branches(members, root)


def types_of(schemas: list[Schema]) -> set[str]:
    """The JSON types that any of these schemas names."""
    types: set[str] = set()
    for schema in schemas:
        stated = schema.get("type", ())
        types.update([stated] if isinstance(stated, str) else stated)
        if not stated:
            types.update(map(type_name, schema.get("enum", [schema["const"]] if "const" in schema else ())))
    return types


def type_name(value: Any) -> str:
    return _TYPE_NAMES.get(type(value), "null")
