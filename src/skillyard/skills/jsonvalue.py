"""Python values as JSON, in the same way on both sides of the sandbox."""

import os
from collections.abc import Collection, Mapping
from typing import Any

import msgspec

from skillyard.skills.errors import SkillExecutionError


def _simplify(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    if hasattr(value, "isoformat"):
        return value.isoformat() if value == value else None  # pandas' missing time equals nothing.
    if hasattr(value, "to_dict"):  # A pandas object, whose labels a list would lose.
        raise TypeError(f"a {type(value).__name__} has several JSON forms: call its to_dict() or tolist()")
    if hasattr(value, "tolist"):
        is_time = getattr(getattr(value, "dtype", None), "kind", "") in ("M", "m")
        return (value.astype(str) if is_time else value).tolist()
    for plain in (str, int, float):
        if isinstance(value, plain):
            return plain(value)
    if isinstance(value, Collection):
        return dict(value) if isinstance(value, Mapping) else list(value)
    raise TypeError(f"a {type(value).__name__} has no JSON form")


encode = msgspec.json.Encoder(enc_hook=_simplify).encode
decode = msgspec.json.Decoder().decode


def as_json(value: Any) -> str:
    return encode(value).decode()


def as_text(value: Any) -> str:
    """Text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else as_json(value)


def plain(value: Any) -> Any:
    """The value as dicts, lists and scalars."""
    return msgspec.to_builtins(value, enc_hook=_simplify, str_keys=True)


def refuse_bytes(params: object) -> None:
    """They would become base64, which a text parameter would take as the text."""
    for name, value in params.items() if isinstance(params, dict) else ():
        if isinstance(value, bytes | bytearray):
            raise TypeError(f"{name!r} is bytes; decode it, or pass base64 text if the skill takes bytes")


def copy_output(value: Any, skill_name: str) -> Any:
    return decode(encode_output(value, skill_name))


def encode_output(value: Any, skill_name: str) -> bytes:
    try:
        return encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise SkillExecutionError(
            f"{skill_name} returned something that is not JSON ({error}). "
            "Return text, numbers, lists, dicts, dataclasses or pydantic models."
        ) from error
