"""Tools in the form that each model API takes as its `tools`."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from skillyard.providers.schemas import dialects
from skillyard.providers.schemas.flat import flatten
from skillyard.providers.schemas.grammars import for_grammars
from skillyard.providers.schemas.tools import Tool, finders_for, tool_for
from skillyard.skills.definition import SkillDefinition
from skillyard.skills.hints import Schema

MAX_TOOLS = {"openai": 128, "openai-responses": 128, "anthropic": 10_000, "gemini": 512}
"""By format. Anthropic's real bound is the context window."""


def check_format(format: str, strict: bool) -> None:
    if format not in MAX_TOOLS:
        raise ValueError(f"There is no format {format!r}. The formats are: {', '.join(MAX_TOOLS)}.")
    if strict and not format.startswith("openai"):
        raise ValueError(f"strict=True is for OpenAI's formats. Leave it out for {format}.")


def export_skills(skills: list[SkillDefinition], format: str | None, strict: bool) -> list[dict[str, Any]]:
    check_format(format or "openai", strict)
    too_many = format and len(skills) > MAX_TOOLS[format]
    return export(finders_for(skills) if too_many else map(tool_for, skills), format or "openai", strict)


def export(
    tools: Iterable[Tool], format: str, strict: bool, handle_schema: Schema | None = None
) -> list[dict[str, Any]]:
    """In strict mode, `handle_schema` is offered wherever a list or an object is."""
    if format == "anthropic":
        return [_named(tool) | {"input_schema": dialects.for_anthropic(_plain(tool))} for tool in tools]
    if format == "gemini":
        declarations = [_named(tool) | _gemini_parameters(flatten(tool.input_schema)) for tool in tools]
        return [{"function_declarations": declarations}] if declarations else []
    functions = [_named(tool) | _openai_parameters(tool, strict, handle_schema) for tool in tools]
    if format == "openai":
        return [{"type": "function", "function": function} for function in functions]
    # Responses would otherwise make the schema strict by itself.
    return [{"type": "function", "strict": False} | function for function in functions]


def strict_schema(tool: Tool, handle_schema: Schema | None) -> Schema | None:
    # Flattening has undone a choice between sets of parameters, and null could not say which is meant.
    if tool.input_schema.keys().isdisjoint(("anyOf", "oneOf", "if")):
        with suppress(dialects.Inexpressible):
            return dialects.for_strict_mode(_plain(tool), handle_schema)
    return None


def _plain(tool: Tool) -> Schema:
    """Local servers speak OpenAI's API and Anthropic's, and make a grammar of each schema."""
    return for_grammars(flatten(tool.input_schema))


def _named(tool: Tool) -> dict[str, Any]:
    return {"name": tool.name, "description": tool.description}


def _openai_parameters(tool: Tool, strict: bool, handle_schema: Schema | None) -> dict[str, Any]:
    if strict and (narrow := strict_schema(tool, handle_schema)):
        return {"parameters": narrow, "strict": True}
    return {"parameters": _plain(tool)} | ({"strict": False} if strict else {})


def _gemini_parameters(flat: Schema) -> dict[str, Any]:
    if not flat["properties"] and not flat.get("additionalProperties"):
        return {}
    try:
        return {"parameters": dialects.for_gemini(flat)}
    except dialects.Inexpressible:
        return {"parameters_json_schema": dialects.without_additional(flat)}
