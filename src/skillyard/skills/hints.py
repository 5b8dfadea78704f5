"""Type hints as JSON Schema, and JSON values as the hinted types.

Hints that JSON can say directly are read here. The rest go to pydantic, which takes longer to import than a
whole command takes to run, and so is loaded only for a skill that needs it.
"""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeAlias, Union, get_args, get_origin

import msgspec

from skillyard.skills import jsonvalue
from skillyard.skills.paths import PathMarker

Schema: TypeAlias = dict[str, Any]

_JSON_TYPES = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    NoneType: "null",
    list: "array",
    dict: "object",
}


class _NeedsPydantic(Exception):
    pass


def schema_of(hint: Any, definitions: Schema, *, output: bool = False) -> Schema:
    """The schema of a hint. Named types that it refers to are added to `definitions`."""
    try:
        return _direct_schema(hint)
    except _NeedsPydantic:
        schema: Schema = _adapter(hint).json_schema(mode="serialization" if output else "validation")
    for name, named in schema.pop("$defs", {}).items():
        if definitions.setdefault(name, _closed(named)) != named:
            raise TypeError(f"two different types are both named {name}; rename one")
    return _closed(schema)


def converter_for(hint: Any) -> Callable[[Any], Any]:
    """A function from a valid JSON value to the hinted type. It raises ValueError with the reason."""
    try:
        _direct_schema(hint)
    except _NeedsPydantic:
        return _by_pydantic(hint)
    if _is_wide_union(hint):
        return _by_member(hint)
    if _holds_wide_union(hint):
        return _by_pydantic(hint)
    return lambda value: msgspec.convert(value, hint, strict=False, dec_hook=_as_class)


def _as_class(kind: type[Any], value: Any) -> Any:
    """For the classes that msgspec does not know: `Path`, and `object`, which takes any value as it is."""
    return value if kind is object else kind(value)


def _by_pydantic(hint: Any) -> Callable[[Any], Any]:
    adapter = cache(lambda: _adapter(hint))
    # From JSON, as even a strict model then takes a date as text.
    return lambda value: adapter().validate_json(jsonvalue.encode(value))


def _by_member(union: Any) -> Callable[[Any], Any]:
    """A value's JSON type usually leaves one member of a union. Where it does not, pydantic chooses."""
    members = get_args(union)
    kinds = [_direct_schema(member).get("type") for member in members]
    converters = {
        kind: converter_for(member)
        for kind, member in zip(kinds, members, strict=True)
        # A float can take the whole number that a Literal does not list.
        if kinds.count(kind) == 1 and None not in kinds and (kind != "integer" or member is int)
    }
    choose = _by_pydantic(union)
    return lambda value: converters.get(_JSON_TYPES.get(type(value), ""), choose)(value)


def _is_wide_union(hint: Any) -> bool:
    """One that is more than `X | None`. msgspec converts only some of those."""
    return get_origin(hint) in (Union, UnionType) and sum(each is not NoneType for each in get_args(hint)) > 1


def _holds_wide_union(hint: Any) -> bool:
    return _is_wide_union(hint) or any(map(_holds_wide_union, get_args(hint)))


def _direct_schema(hint: Any) -> Schema:
    origin, arguments = get_origin(hint), get_args(hint)
    if _holds_wide_union(hint) and "msgspec.Meta" in repr(hint):
        raise _NeedsPydantic
    if hint is Any or hint is object:
        return {}
    if hint is Path:
        return {"type": "string"}
    if not arguments and (origin or hint) in _JSON_TYPES:
        return {"type": _JSON_TYPES[origin or hint]}
    if origin is Annotated:
        return _annotated_schema(arguments[0], arguments[1:])
    if origin is list:
        return {"type": "array", "items": _direct_schema(arguments[0])}
    if origin is dict and arguments[0] is str:
        return {"type": "object", "additionalProperties": _direct_schema(arguments[1]) or True}
    if origin is Literal and {type(choice) for choice in arguments} in ({str}, {int}):
        return {"type": _JSON_TYPES[type(arguments[0])], "enum": list(arguments)}
    if origin in (Union, UnionType):
        return {"anyOf": [_direct_schema(member) for member in arguments]}
    raise _NeedsPydantic


def _annotated_schema(hint: Any, notes: tuple[Any, ...]) -> Schema:
    schema = _direct_schema(hint)
    for note in notes:
        if isinstance(note, PathMarker):
            schema |= note.schema()
        elif isinstance(note, str):
            schema["description"] = note
        elif isinstance(note, msgspec.Meta):
            schema = msgspec.json.schema(Annotated[get_origin(hint) or hint, note]) | schema
        else:
            raise _NeedsPydantic
    return schema


def _closed(schema: Schema) -> Schema:
    # pydantic would drop a mistyped field without a word, and the skill would run on its default.
    if "properties" in schema:
        schema.setdefault("additionalProperties", False)
    return schema


def _adapter(hint: Any) -> Any:
    import pydantic

    if "msgspec.Meta" in repr(hint):
        raise TypeError("msgspec.Meta constrains only plain JSON types; use pydantic.Field for this one")
    # Bytes go in as they come out. A model or a dataclass has settings of its own, and takes none.
    base64 = pydantic.ConfigDict(val_json_bytes="base64", ser_json_bytes="base64")
    try:
        return pydantic.TypeAdapter(hint, config=base64 if re.search(r"\bbytes\b", repr(hint)) else None)
    except pydantic.PydanticUserError as error:
        if error.code == "typed-dict-version":
            raise TypeError("on Python 3.11, import TypedDict from typing_extensions") from error
        raise TypeError(f"{hint!r} has no JSON form; use a dataclass, a model or a plain type") from error
