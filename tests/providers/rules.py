"""What each vendor documents of its tools, as assertions, on top of the types in its SDK."""

import json
import re

import jsonschema_rs
from anthropic.types import ToolParam
from google.genai import types as gemini
from openai.types.chat import ChatCompletionFunctionToolParam
from openai.types.responses import FunctionToolParam
from pydantic import TypeAdapter

EXPORTS = [("openai", False), ("openai", True), ("openai-responses", False), ("openai-responses", True)]
EXPORTS += [("anthropic", False), ("gemini", False)]
_STRICT_KEYWORDS = {"type", "description", "properties", "required", "additionalProperties", "items", "anyOf"}
_STRICT_KEYWORDS |= {"enum", "pattern", "format", "minimum", "maximum", "exclusiveMinimum"}
_STRICT_KEYWORDS |= {"exclusiveMaximum", "multipleOf", "minItems", "maxItems"}
_ADAPTERS = {}


def assert_fits(kind, value):
    """A TypedDict ignores unknown keys and checks an Iterable late, so the checked copy must be equal."""

    def settled(checked):
        if isinstance(checked, dict):
            return {key: settled(item) for key, item in checked.items()}
        is_sequence = isinstance(checked, list) or hasattr(checked, "__next__")
        return [settled(item) for item in checked] if is_sequence else checked

    if kind not in _ADAPTERS:
        _ADAPTERS[kind] = TypeAdapter(kind)
    assert settled(_ADAPTERS[kind].validate_python(value)) == value


def nodes(schema):
    if isinstance(schema, dict):
        yield schema
        for inner in (*schema.get("properties", {}).values(), schema.get("items"), *schema.get("anyOf", ())):
            yield from nodes(inner)


def functions(tools, format):
    if format == "gemini":
        return [declaration for tool in tools for declaration in tool["function_declarations"]]
    return [tool.get("function", tool) for tool in tools]


def parameters(function):
    keys = ("parameters", "input_schema", "parameters_json_schema")
    return next((function[key] for key in keys if key in function), None)


def assert_accepted(tools, format):
    json.dumps(tools)
    kinds = {"openai": ChatCompletionFunctionToolParam, "openai-responses": FunctionToolParam}
    for tool in tools:
        if format == "gemini":
            gemini.Tool.model_validate(tool)
        else:
            assert_fits(kinds.get(format, ToolParam), tool)
    for function in functions(tools, format):
        assert re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", function["name"])
        if (schema := parameters(function)) is None:
            assert format == "gemini"
            continue
        assert schema["type"] == "object"
        assert schema.keys().isdisjoint(["anyOf", "oneOf", "allOf", "enum", "not"])
        jsonschema_rs.meta.validate(schema)
        for node in nodes(schema):
            assert node.keys().isdisjoint(["$ref", "$defs", "x-path"])
            assert "items" in node or "array" not in node.get("type", "")
            if function.get("strict"):
                _assert_strict(node)
            if format == "gemini":
                assert "additionalProperties" not in node
                if "parameters" in function:
                    _assert_openapi(node)
        if format == "anthropic":
            assert all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name) for name in schema["properties"])


def _assert_strict(node):
    assert node.keys() <= _STRICT_KEYWORDS
    assert "type" in node or node["anyOf"]
    assert "(?=" not in node.get("pattern", "")
    assert node.get("format") not in ("uri", "path")
    if node.get("type") == "object":
        assert node["additionalProperties"] is False
        assert node["required"] == list(node["properties"])


def _assert_openapi(node):
    assert node["type"] in ("string", "number", "integer", "boolean", "array", "object")
    assert "enum" not in node or (node["type"] == "string" and all(node["enum"]))
    if node["type"] == "object":
        assert node["properties"]
        assert set(node.get("required", ())) <= node["properties"].keys()
        assert all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,63}", name) for name in node["properties"])
