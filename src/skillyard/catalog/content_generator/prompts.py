"""Asks the model endpoint for text, or for JSON that fits a schema."""

import re
from itertools import islice
from typing import Any

import jsonschema_rs
import msgspec

from skillyard import SkillExecutionError, SkillValidationError, check_expansion
from skillyard.catalog.shared.language.endpoint import Endpoint

_ATTEMPTS = 2
_FENCED = re.compile(r"```(?:json)?\s*\n(.*)\n\s*```", re.DOTALL | re.IGNORECASE)


def with_context(prompt: str, context: Any) -> str:
    if context is None or context == "":
        return prompt
    return f"<context>\n{context if isinstance(context, str) else _json(context)}\n</context>\n\n{prompt}"


async def ask_for_json(
    endpoint: Endpoint, instructions: str | None, prompt: str, schema: dict[str, Any], options: dict[str, Any]
) -> Any:
    try:
        check_expansion(schema)
        validator = jsonschema_rs.validator_for(schema, validate_formats=True, offline=True)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise SkillValidationError(f"json_schema is not usable: {getattr(error, 'message', error)}") from None
    # OpenAI takes only an object's schema. Without `strict`, it takes every keyword.
    if schema.get("type") == "object":
        stated = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
        options = options | {"response_format": stated}
    # llama.cpp holds the model to the schema, but does not show it to the model.
    request = prompt = f"{prompt}\n\nReply with only JSON that fits this JSON Schema:\n{_json(schema)}"
    for _ in range(_ATTEMPTS):
        reply = await endpoint.ask(instructions, request, **options)
        fenced = not reply.startswith(("{", "[", '"')) and _FENCED.search(reply)
        try:
            value = endpoint.hide.within(msgspec.json.decode(fenced[1] if fenced else reply))
            faults = "; ".join(map(_described, islice(validator.iter_errors(value), 10)))
        except (ValueError, RecursionError):
            faults = "it is not JSON"
        if not faults:
            return value
        request = f"{prompt}\n\nYour last reply was:\n{reply}\n\nMend it, since {faults}."
    raise SkillExecutionError(
        f"The model's reply did not fit json_schema in {_ATTEMPTS} attempts: {faults}. "
        "Simplify the schema, or use a stronger model."
    )


def _described(fault: jsonschema_rs.ValidationError) -> str:
    return f"at /{'/'.join(map(str, fault.instance_path))}, {fault.message[-200:]}"


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()
