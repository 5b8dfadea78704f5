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
MAX_COERCED_VALUES = 100_000
"""Of one argument. The rest must already have the right types, since all other calls wait meanwhile."""
_MENDABLE = {str, list, tuple, dict}


class Expected:
    """What a schema asks of the value at one place. It remembers the places below, which lists repeat."""

    def __init__(self, schemas: list[Schema], root: Schema) -> None:
        self.schemas, self._root = schemas, root
        self.types = types_of(schemas)
        self.names = [name for each in schemas for name in each.get("properties", ())]
        self._prefix = max((len(each.get("prefixItems", ())) for each in schemas), default=0)
        self._members: dict[str | int | None, Expected] = {}

    @classmethod
    def of(cls, root: Schema) -> "Expected":
        return cls(branches([root], root), root)

    def member(self, key: str | int) -> "Expected":
        """All the items past a tuple's own are alike, and so are all the keys that have no name."""
        kind = min(key, self._prefix) if isinstance(key, int) else key if key in self.names else None
        if kind not in self._members:
            self._members[kind] = Expected(member_schemas(self.schemas, key, self._root), self._root)
        return self._members[kind]

    def at(self, path: list[str | int]) -> "Expected":
        return self.member(path[0]).at(path[1:]) if path else self


def coerce(value: Any, expected: Expected) -> Any:
    """A copy that is nearer to the schema. What cannot be mended is left for the validator to report."""
    room = MAX_COERCED_VALUES

    def mend(value: Any, here: Expected) -> Any:
        if not here.schemas:
            return value
        if isinstance(value, str):
            value = _from_text(value, here)
        if isinstance(value, list | tuple):
            return mend_items(list(value), here)
        return mend_members(dict(value), here) if isinstance(value, dict) else value

    def mend_items(items: list[Any], here: Expected) -> list[Any]:
        nonlocal room
        for index, item in enumerate(items):
            if room <= 0:
                break
            room -= 1
            if type(item) in _MENDABLE:
                items[index] = mend(item, here.member(index))
        return items

    def mend_members(members: dict[str, Any], here: Expected) -> dict[str, Any]:
        nonlocal room
        for key in list(members):
            if here is expected and key in here.names:
                room = MAX_COERCED_VALUES
            elif (room := room - 1) < 0:
                continue
            if _is_left_out(members[key], member := here.member(key)):
                del members[key]
            else:
                members[key] = mend(members[key], member)
        return members

    return mend(value, expected)


def _is_left_out(value: Any, expected: Expected) -> bool:
    """Strict-mode models must send every parameter, and say null for those that they would leave out."""
    types = expected.types
    is_null = value is None or (value == "null" and not types & {"string", "array"})
    return is_null and bool(types) and "null" not in types


def _from_text(text: str, expected: Expected) -> Any:
    types = expected.types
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
    items = expected.member(0)
    # A comma can be part of a text or an object, but not of a number or a listed choice.
    choices = [choice for item in items.schemas for choice in item.get("enum", ())]
    are_scalars = bool(items.types) and items.types <= {"integer", "number", "boolean", "null"}
    if (choices and word not in choices) or are_scalars:
        return [part.strip() for part in word.split(",")]
    return [text]
