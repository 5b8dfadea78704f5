"""A skill's definition in the shape of a service."""

from copy import deepcopy
from typing import Any

from skillyard.core.entry import Entry
from skillyard.skills.definition import SkillDefinition
from skillyard.skills.hints import Schema
from skillyard.skills.schema import branches, member_schemas, types_of

_TYPES = ("string", "number", "boolean", "array", "object")


def service_name_of(definition: SkillDefinition) -> str:
    return definition.name.removeprefix(f"{definition.pack}.") if definition.pack else definition.name


def as_service(entry: Entry) -> dict[str, Any]:
    definition = entry.definition
    schema = definition.parameters_schema
    required = schema.get("required", ())
    return {
        "id": definition.name,
        "name": service_name_of(definition),
        "description": definition.description,
        "skill_id": definition.owner,
        "version": definition.version,
        "enabled": entry.enabled,
        "parameters": {
            name: _parameter(member, schema, name in required)
            for name, member in schema.get("properties", {}).items()
        },
        "execution": {
            "timeout": definition.timeout_seconds,
            "memory_limit_mb": definition.memory_limit_mb,
            "requires_network": definition.requires_network,
            "sandbox_level": definition.sandbox_level,
        },
        "capabilities": list(definition.capabilities),
        "supported_formats": list(definition.supported_formats),
        "tags": list(definition.tags),
    }


def _parameter(member: Any, root: Schema, required: bool) -> dict[str, Any]:
    schemas = branches([member], root)
    types = {"number" if name == "integer" else name for name in types_of(schemas)}
    described = {
        "type": "|".join([name for name in _TYPES if name in types] or _TYPES),
        "required": required,
        "description": _first("description", schemas) or "",
    }
    choices = _first("enum", schemas) or _first("enum", member_schemas(schemas, 0, root))
    optional = {"default": _first("default", schemas), "enum": choices}
    return described | {key: deepcopy(value) for key, value in optional.items() if value is not None}


def _first(keyword: str, schemas: list[Schema]) -> Any:
    return next((schema[keyword] for schema in schemas if keyword in schema), None)
