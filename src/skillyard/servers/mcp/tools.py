"""The toolbox's tools and results, in the protocol's form."""

import hashlib
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeAlias

import jsonschema_rs
from mcp.shared.inbound import X_MCP_HEADER_KEY

from skillyard.providers import Tool, ToolResult
from skillyard.providers.previews import CUT_KEY, METADATA_KEY
from skillyard.providers.schemas.flat import flatten
from skillyard.providers.schemas.grammars import for_grammars
from skillyard.skills import jsonvalue
from skillyard.skills.hints import Schema
from skillyard.skills.jsonvalue import as_text
from skillyard.skills.paths import PATH_KEYWORD

Wire: TypeAlias = dict[str, Any]

MAX_NAME = 48
"""Cursor allows 60 characters with the server's name. Claude's 64 include `mcp__skillyard__`."""


class ListedTool:
    def __init__(self, tool: Tool) -> None:
        self.definition = tool.definition
        self.name = tool.name
        """As the toolbox knows it. The listed name may be shorter."""
        schema = tool.output_schema
        # Before 2026-07-28, structured content had to be an object.
        self._wraps = bool(schema and schema.get("type") != "object")
        self._output_schema = _wrapping(schema) if schema and self._wraps else schema
        parameters = _for_any_model(tool.input_schema)
        self.mirrors_headers = X_MCP_HEADER_KEY.encode() in jsonvalue.encode(parameters)
        self.wire: Wire = {
            "name": _short_name(tool.name),
            "description": tool.description,
            "inputSchema": _with_object_members(parameters),
            "annotations": _hints(tool),
        }
        # Codex and Claude Code drop an image that has structured content beside it. A client that has seen
        # an output schema insists on that content.
        self._promises_structure = bool(self._output_schema) and not _may_give_images(tool)
        if self._output_schema and self._promises_structure:
            self.wire["outputSchema"] = _with_object_members(self._output_schema)

    def answer(self, result: ToolResult) -> Wire:
        reply = answer(result)
        if result.error or not self._output_schema:
            return reply
        structured = {"result": result.value} if self._wraps else result.value
        if self._wraps and result.cut:
            structured[CUT_KEY] = result.text.rpartition("\n")[2]
        if self._validator is None or self._validator.is_valid(structured):
            if self._promises_structure or not _shows_images(result):
                reply["structuredContent"] = _with_metadata(structured, result)
            return reply
        # A client would raise on such a result, and the output of finished work would be lost.
        reason = next(self._validator.iter_errors(structured)).message[:200]
        note = (
            f"failed: {self.wire['name']} ran, but its output does not fit its schema: {reason}. It follows."
        )
        return {"content": [_text(note), *reply["content"]], "isError": True}

    @cached_property
    def _validator(self) -> jsonschema_rs.Validator | None:
        with suppress(ValueError, jsonschema_rs.ReferencingError):
            return jsonschema_rs.validator_for(self._output_schema or {}, mask="a value", offline=True)
        return None


def answer(result: ToolResult) -> Wire:
    content = _attachments(result) or [_text(result.text)]
    if result.metadata:
        content.append(_text(result.full_text.removeprefix(f"{result.text}\n")))
    for image in result.images:
        if image.is_raster:  # A client hands images to a model's API, which refuses an SVG.
            content.append({"type": "image", "data": image.base64, "mimeType": image.mime_type})
    reply = {"content": content, "isError": result.error is not None}
    if isinstance(result.value, dict) and not _shows_images(result):
        reply["structuredContent"] = _with_metadata(result.value, result)
    return reply


def _short_name(name: str) -> str:
    """Keeps both ends, which name the pack and the function."""
    if len(name) <= MAX_NAME:
        return name
    end = (MAX_NAME - 8) // 2
    return f"{name[:end]}_{hashlib.sha256(name.encode()).hexdigest()[:6]}_{name[-end:]}"


def _shows_images(result: ToolResult) -> bool:
    return any(image.is_raster for image in result.images)


def _may_give_images(tool: Tool) -> bool:
    """It writes files, or a part of its output has a `mime_type` or is an object of unstated keys."""
    if tool.definition and tool.definition.runs_programs:
        return True
    stated = tool.definition and tool.definition.output_schema
    writes = f'"{PATH_KEYWORD}":"output"'.encode() in jsonvalue.encode(tool.input_schema)
    return writes or b'"mime_type"' in jsonvalue.encode(stated) or _has_unstated_objects(stated)


def _has_unstated_objects(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return schema is True
    members = [each for key in ("properties", "$defs") for each in schema.get(key, {}).values()]
    if any(map(_has_unstated_objects, [*members, *schema.get("anyOf", ()), *schema.get("prefixItems", ())])):
        return True
    if schema.get("type") == "array":
        return _has_unstated_objects(schema.get("items", "prefixItems" not in schema))
    is_mapping = schema.get("type") == "object" and "properties" not in schema
    return not schema or (is_mapping and _has_unstated_objects(schema.get("additionalProperties", True)))


def _with_metadata(structured: Wire, result: ToolResult) -> Wire:
    """Some clients show a model only the structured content, and metadata tells what was left out."""
    if not result.metadata or METADATA_KEY in structured:
        return structured
    return {**structured, METADATA_KEY: result.metadata}


def _attachments(result: ToolResult) -> list[Wire]:
    """The output part by part, if it is audio or a resource or lists one."""
    if result.cut or '"mime_type"' not in result.text:
        return []
    parts = result.value if isinstance(result.value, list) else [result.value]
    blocks = list(map(_attachment, parts))
    if not any(blocks):
        return []
    return [block or _text(part) for block, part in zip(blocks, parts, strict=True)]


def _attachment(value: Any) -> Wire | None:
    match value:
        case {"mime_type": str(kind), "data": str(data), **rest} if kind.startswith("audio/") and not rest:
            return {"type": "audio", "data": data, "mimeType": kind}
        case {"uri": str(uri), "mime_type": str(kind), "text": str(text), **rest} if not rest:
            return {"type": "resource", "resource": {"uri": uri, "mimeType": kind, "text": text}}
    return None


def _text(value: Any) -> Wire:
    return {"type": "text", "text": as_text(value)}


def _for_any_model(schema: Schema) -> Schema:
    """Clients pass a schema on to a model's API, which refuses a whole request over a rule at the root.

    The protocol allows such rules, so a schema that names its dialect keeps them.
    """
    is_plain = schema.keys().isdisjoint(("allOf", "anyOf", "oneOf", "if"))
    return for_grammars(schema if is_plain or "$schema" in schema else flatten(schema))


def _wrapping(schema: Schema) -> Schema | None:
    if b'"$ref":"#"' in jsonvalue.encode(schema):
        return None  # It would come to mean the wrapper.
    shared: Schema = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
    own = {key: value for key, value in schema.items() if key not in shared}
    return {"type": "object", "properties": {"result": own}, "required": ["result"], **shared}


def _with_object_members(schema: Schema) -> Schema:
    """Older clients refuse the whole listing over a property whose schema is `true` or `false`."""
    members = schema.get("properties", {})
    spelled: Schema = {
        name: {} if one else {"not": {}} for name, one in members.items() if isinstance(one, bool)
    }
    return schema | {"properties": members | spelled} if spelled else schema


def _hints(tool: Tool) -> Wire:
    skill = tool.definition
    is_closed = (skill.sandbox_level != "none" and not skill.requires_network) if skill else tool.read_only
    return {
        "readOnlyHint": tool.read_only,
        "destructiveHint": not tool.read_only,
        "idempotentHint": tool.idempotent or tool.read_only,
        "openWorldHint": not is_closed,
    }
