"""Rewriting a JSON Schema, without mistaking a property's name or a default for a keyword."""

from collections.abc import Callable
from typing import Any

from skillyard.skills.hints import Schema

_BY_NAME = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
_DIRECT = {"items", "prefixItems", "additionalItems", "contains", "unevaluatedItems", "propertyNames"}
_DIRECT |= {"additionalProperties", "unevaluatedProperties", "anyOf", "oneOf", "allOf", "not"}
_DIRECT |= {"if", "then", "else"}


def map_subschemas(schema: Schema, change: Callable[[Schema, str], Schema]) -> Schema:
    """A copy in which `change(subschema, keyword)` has replaced each schema directly inside this one."""

    def changed(value: Any, keyword: str) -> Any:
        if isinstance(value, list):
            return [changed(item, keyword) for item in value]
        return change(value, keyword) if isinstance(value, dict) else value

    copy = dict(schema)
    for keyword, value in schema.items():
        if keyword in _BY_NAME:
            copy[keyword] = {name: changed(member, keyword) for name, member in value.items()}
        elif keyword in _DIRECT:
            copy[keyword] = changed(value, keyword)
    return copy
