"""Turns text into the types that a schema asks for: command lines, query strings, models' arguments."""

import math
import re
from typing import Any

from skillyard.skills import jsonvalue
from skillyard.skills.hints import Schema
from skillyard.skills.schema import branches, member_schemas, type_name, types_of

_BOOLEANS = {"true": True, "yes": True, "on": True, "1": True}
_BOOLEANS |= {"false": False, "no": False, "off": False, "0": False}
_INTEGER = re.compile(r"[+-]?[0-9]{1,4000}")
_NUMBER = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")


def coerce(value: Any, root: Schema) -> Any:
    """A copy that is nearer to the schema. What cannot be mended is left for the validator to report."""
    return _coerce(value, branches([root], root), root)


def _coerce(value: Any, schemas: list[Schema], root: Schema) -> Any:
    if not schemas:
        return value
    if isinstance(value, str):
        value = _from_text(value, schemas, root)
    if isinstance(value, list | tuple):
        return [_coerce(item, member_schemas(schemas, index, root), root) for index, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    mended = {}
    for key, item in value.items():
        members = member_schemas(schemas, key, root)
        types = types_of(members)
        # Strict-mode models must send every parameter, and say null for those that they would leave out.
        is_null = item is None or (item == "null" and not types & {"string", "array"})
        if is_null and types and "null" not in types:
            continue
        mended[key] = _coerce(item, members, root)
    return mended


def _from_text(text: str, schemas: list[Schema], root: Schema) -> Any:
    types = types_of(schemas)
    if not types or "string" in types:
        return text
    word = text.strip()
    if types & {"integer", "number"} and _INTEGER.fullmatch(word):
        return int(word)
    if types & {"integer", "number"} and _NUMBER.fullmatch(word) and math.isfinite(float(word)):
        return float(word)
    if "boolean" in types and word.lower() in _BOOLEANS:
        return _BOOLEANS[word.lower()]
    try:
        decoded = jsonvalue.decode(word)
    except ValueError:
        pass
    else:
        if type_name(decoded) in types:
            return decoded
    if "array" not in types or not word or word.startswith("["):
        return text
    items = member_schemas(schemas, 0, root)
    # A comma can be part of a text or an object, but not of a number or a listed choice.
    choices = [choice for item in items for choice in item.get("enum", ())]
    if (choices and word not in choices) or {"integer", "number", "boolean", "null"} >= (
        types_of(items) or {"any"}
    ):
        return [part.strip() for part in word.split(",")]
    return [text]
