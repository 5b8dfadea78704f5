"""An MCP server's tools as definitions, and their results as outputs."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias

import mcp_types as types

from skillyard.loaders.mcp.settings import ServerSettings
from skillyard.skills import jsonvalue
from skillyard.skills.call import Call
from skillyard.skills.definition import SkillDefinition
from skillyard.skills.errors import SkillExecutionError
from skillyard.skills.hints import Schema
from skillyard.skills.paths import PATH_KEYWORD
from skillyard.skills.validation import validator_for

Hide: TypeAlias = Callable[[Any], Any]


def definition_of(tool: types.Tool, pack: str, settings: ServerSettings, hide: Hide) -> SkillDefinition:
    """Raises ValueError for a schema that cannot be used."""
    # The server's paths are its own: it must not make the executor resolve or stage files for it.
    encoded = jsonvalue.encode(hide(tool.input_schema))
    parameters = jsonvalue.decode(encoded.replace(f'"{PATH_KEYWORD}":'.encode(), b'"x-remote-path":'))
    validator_for(parameters)
    hints, guarded = tool.annotations or types.ToolAnnotations(), settings.requires_confirmation
    return SkillDefinition(
        name=f"{pack}." + re.sub(r"[^\w.-]", "_", hide(tool.name)),
        description=hide(tool.description or tool.title or tool.name),
        parameters_schema=parameters,
        output_schema=hide(_output_schema(tool)),
        pack=pack,
        source="mcp",
        tags=["mcp"],
        permissions=settings.permissions,
        requires_confirmation=guarded if isinstance(guarded, bool) else tool.name in guarded,
        cacheable=tool.name in settings.cacheable,
        read_only=bool(hints.read_only_hint),
        idempotent=bool(hints.idempotent_hint or hints.read_only_hint),
        # The server's grants are its own, so a skill that has no network may not act through it.
        requires_network=True,
    )


def arguments_for(tool: types.Tool, arguments: dict[str, Any], hide: Hide) -> dict[str, Any]:
    """Without two kinds of default: a null, which many servers state and refuse, and a hidden one."""
    given = dict(arguments)
    for key, member in tool.input_schema.get("properties", {}).items():
        if key in given and isinstance(member, dict) and "default" in member:
            shown = hide(member["default"])
            if given[key] == shown and (shown is None or shown != member["default"]):
                del given[key]
    return given


def output_of(tool: types.Tool, result: types.CallToolResult, call: Call, hide: Hide) -> Any:
    parts = [hide(_part(block)) for block in result.content]
    texts = [part for part in parts if isinstance(part, str)]
    if result.is_error:
        reason = "\n".join(texts) or "its server gave no reason."
        raise SkillExecutionError(f"{call.definition.name} failed: {reason}")
    media = [part for part in parts if not isinstance(part, str)]
    structured, is_wrapped = hide(result.structured_content), _is_wrapper(tool.output_schema)
    has_room = isinstance(structured, dict) and not is_wrapped and "attachments" not in structured
    if structured is None or (media and not has_room):
        return "\n".join(texts) if not media else parts[0] if len(parts) == 1 else parts
    output = structured.get("result") if is_wrapped and isinstance(structured, dict) else structured
    if said := _beyond(texts, structured, output):
        call.metadata["text"] = "\n".join(said)
    return structured | {"attachments": media} if media else output


def _beyond(texts: list[str], structured: Any, output: Any) -> list[str]:
    """The texts that do not just repeat the output, as the SDKs do: whole, or a list item by item."""
    items = output if isinstance(output, list) else []
    whole = [structured, output]
    if isinstance(output, dict):
        whole.append({key: member for key, member in output.items() if key != "_metadata"})

    def repeats(text: str, values: list[Any]) -> bool:
        with suppress(ValueError, RecursionError):
            return text in values or jsonvalue.decode(text) in values
        return False

    return [text for at, text in enumerate(texts) if not repeats(text, whole + items[at : at + 1])]


def _part(block: types.ContentBlock) -> Any:
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent() | types.AudioContent():
            return {"mime_type": block.mime_type, "data": block.data}
        case types.EmbeddedResource():
            return block.resource.model_dump(mode="json", exclude={"meta"}, exclude_none=True)
    return block.model_dump(mode="json", include={"uri", "name", "mime_type"}, exclude_none=True)


def _is_wrapper(schema: Schema | None) -> bool:
    """The SDKs put a value that is no object under the one key `result`."""
    members = (schema or {}).get("properties")
    return isinstance(members, dict) and list(members) == ["result"] == (schema or {}).get("required")


def _output_schema(tool: types.Tool) -> Schema | None:
    if not (schema := tool.output_schema):
        return None
    if _is_wrapper(schema) and isinstance(inner := schema["properties"]["result"], dict):
        schema = inner | {key: schema[key] for key in ("$defs", "definitions") if key in schema}
    try:
        validator_for(schema)
    except ValueError:
        return None  # The tool works without one.
    return schema
