"""Walking a JSON Schema beside a value."""

from collections.abc import Iterator
from typing import Any

from skillyard.skills.hints import Schema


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
    names = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array", dict: "object"}
    return names.get(type(value), "null")
