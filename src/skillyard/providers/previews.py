"""Smaller values of the same shape, and output schemas that such values still satisfy."""

from typing import Any

from skillyard.skills import jsonvalue
from skillyard.skills.hints import Schema
from skillyard.skills.schema import branches, member_schemas
from skillyard.skills.subschemas import map_subschemas

CUT_KEY = "_cut"
METADATA_KEY = "_metadata"
CUT_MARK = "[cut]"
_NEVER_CUT = 100
"""Text up to this length stays whole, so that names, dates and listed choices do."""
_MAX_DEPTH = 20
_UNHARMED = {"type", "title", "description", "properties", "required", "additionalProperties", "items"}
_UNHARMED |= {"prefixItems", "anyOf", "allOf", "$ref", "$defs", "definitions", "enum", "const", "maxItems"}
_UNHARMED |= {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}


def allowing_cuts(schema: Schema) -> Schema:
    """The schema without the rules that a preview could break, such as `minItems` and `pattern`."""
    loose = _loosened(schema, False)
    for branch in branches([loose], loose):
        if branch.get("additionalProperties", True) is not True:
            added = {CUT_KEY: {"type": "string"}, METADATA_KEY: {"type": "object"}}
            branch["properties"] = {**branch.get("properties", {}), **added}
    return loose


def _loosened(schema: Schema, is_referred_to: bool) -> Schema:
    kept = {key: value for key, value in schema.items() if key in _UNHARMED}
    if "oneOf" in schema:
        kept.setdefault("anyOf", schema["oneOf"])
    if isinstance(kept.get("items"), list):  # An older draft's tuple, which needs that draft's `$schema`.
        del kept["items"]
    if "patternProperties" in schema:
        kept.pop("additionalProperties", None)
    for key, choices in (("enum", kept.get("enum", ())), ("const", [kept.get("const")])):
        if any(isinstance(choice, list | dict) or len(str(choice)) > _NEVER_CUT for choice in choices):
            del kept[key]
    if not str(kept.get("$ref", "#")).startswith(("#/$defs/", "#/definitions/")) and kept.get("$ref") != "#":
        kept.pop("$ref", None)
    # What can hold itself has no smallest form while its members are required.
    if (b'"$ref"' if is_referred_to else b'"$ref":"#"') in jsonvalue.encode(kept):
        kept.pop("required", None)
    return map_subschemas(kept, lambda sub, key: _loosened(sub, is_referred_to or "def" in key))


def preview(value: Any, size: int, root: Schema | None = None) -> Any:
    """About `size` bytes of JSON: the start of each long text and list, and every required member."""
    root = root or {}
    return _shrunk(value, size, branches([root], root), root, _MAX_DEPTH)


def _shrunk(value: Any, size: int, schemas: list[Schema], root: Schema, depth: int) -> Any:
    if isinstance(value, str):
        if len(value) <= _NEVER_CUT or (len(value) < size and _size(value) <= size):
            return value
        start = value[: max(size, 0)]
        while start and (length := _size(start) + len(CUT_MARK)) > size:
            start = start[: len(start) * max(size, 0) // length]
        return start + CUT_MARK
    if not isinstance(value, list | dict) or _size(value) <= size:
        return value
    if not depth:
        size = 0

    def shrink(key: Any, room: int) -> Any:
        return _shrunk(value[key], room, member_schemas(schemas, key, root), root, depth - 1)

    if isinstance(value, list):
        items: list[Any] = []
        for item in value:
            if (length := _size(item) + 1) > size:
                if size > 2 * _NEVER_CUT and (not items or length > size * 2):
                    items.append(shrink(len(items), size))
                break
            items.append(item)
            size -= length
        return items
    required = {name for schema in schemas for name in schema.get("required", ())}
    sizes, spare = {}, size
    for key, item in value.items():
        if key in required or spare > len(key) + _NEVER_CUT:
            sizes[key] = _size(item)
            spare -= _size(key) + 2 + min(sizes[key], _NEVER_CUT + 2)
    size -= sum(_size(key) + 2 for key in sizes)
    members = {}
    # The small members first, so that the large ones share what those leave.
    for done, key in enumerate(sorted(sizes, key=sizes.__getitem__)):
        members[key] = shrink(key, size // (len(sizes) - done))
        size -= _size(members[key])
    return {key: members[key] for key in sizes}


def _size(value: Any) -> int:
    return len(jsonvalue.encode(value))
