"""The code's value, as its caller gets it."""

import dataclasses
import math
import sys
from binascii import b2a_base64
from datetime import date, time
from typing import Any

from skillyard.toolkit.images import image_type

_MAX_DEPTH = 100
_LARGEST_JSON_INTEGER_BITS = 13_000  # Python's own JSON readers refuse integers of over 4,300 digits.


def plain(value: Any) -> Any:
    """JSON values, with a repr for each part that has no JSON form."""
    try:
        return _plain(value, _MAX_DEPTH)
    except RecursionError:
        return _encodable(repr(value))


def _plain(value: Any, room: int) -> Any:
    if not room:
        raise RecursionError
    match value:
        case None | bool():
            return value
        case str():
            return _encodable(str.__str__(value))
        case int() if value.bit_length() > _LARGEST_JSON_INTEGER_BITS:
            sys.set_int_max_str_digits(0)
        case int():
            return int(value)
        case float():
            return float(value) if math.isfinite(value) else repr(float(value))
        case list() | tuple():
            return [_plain(item, room - 1) for item in value]
        case {"mime_type": str(), "data": bytes() | bytearray() | memoryview() as data}:
            return _plain({**value, "data": b2a_base64(data, newline=False).decode()}, room)
        case bytes() | bytearray() | memoryview() if mime_type := image_type(bytes(value)):
            return _plain({"mime_type": mime_type, "data": value}, room)
        case dict():
            members = {str(_plain(key, room - 1)): _plain(item, room - 1) for key, item in value.items()}
            if len(members) == len(value):  # Otherwise two keys read alike, as 1 and "1" do.
                return members
        case date() | time():
            return value.isoformat()
        # Not a pandas Series, whose list would lack its labels.
        case _ if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
            if value.dtype.kind in "biufUO" and type(listed := value.tolist()) is not type(value):
                return _plain(listed, room - 1)
        case _ if dataclasses.is_dataclass(type(value)):
            return _plain({each.name: getattr(value, each.name) for each in dataclasses.fields(value)}, room)
    return _encodable(repr(value))


def _encodable(text: str) -> str:
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
